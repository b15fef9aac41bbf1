/* Cuts a failing program down. It is plain data, so it outlives the processes that a trial ends. */
#ifndef UTIL_PROGRAM_SHRINK_H
#define UTIL_PROGRAM_SHRINK_H

#include "util/consistency/verdict.h"
#include "util/program/generate.h"

struct shrinker {
	/* The smallest program that is known to fail, and how it did. */
	struct program best;
	struct verdict verdict;
	uint32_t original_steps;
	/* The next way to make it smaller, and whether any has worked since the first was tried. */
	uint32_t move;
	bool has_gained;
};

/* For one failure. A standalone program is worth more of it than a report alone. */
static inline int64_t shrink_time(int64_t timeout, bool is_for_program)
{
	return is_for_program ? 4 * timeout : timeout / 4;
}

void shrink_start(struct shrinker *shrinker, const struct program *failed,
		  const struct verdict *verdict);

/* Gives the next smaller program to try. Returns false when none is left. */
bool shrink_propose(struct shrinker *shrinker, const struct subject *subject,
		    struct program *candidate);

/* The candidate failed. It is kept, unless a wrong value has become a crash or the like. */
void shrink_note_failure(struct shrinker *shrinker, const struct program *candidate,
			 const struct verdict *verdict);

/* Adds the smallest program's calls to its verdict. `form` names the function that makes a step. */
void shrink_describe(const struct shrinker *shrinker, const char *(*form)(const struct step *step),
		     struct verdict *verdict);

#endif
