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
	/* The runs that a candidate gets to fail in, and the most that they may grow to. */
	uint64_t tries;
	uint64_t tries_max;
	bool is_for_program;
	/* The latest candidate's failures in a row, and whether it is to be tried again. */
	uint32_t failures;
	bool is_retrial;
};

/* For one failure. A standalone program is worth more of it than a report alone. */
static inline int64_t shrink_time(int64_t timeout, bool is_for_program)
{
	return is_for_program ? 4 * timeout : timeout / 4;
}

void shrink_start(struct shrinker *shrinker, const struct program *failed,
		  const struct verdict *verdict);

/*
 * The program that shrinking starts from has failed again, in so many runs. A report wants the
 * smallest that can fail, and a standalone program one that fails often.
 */
void shrink_note_recurrence(struct shrinker *shrinker, uint64_t runs, bool is_for_program);

/* Gives the next smaller program to try. Returns false when none is left. */
bool shrink_propose(struct shrinker *shrinker, const struct subject *subject,
		    struct program *candidate);

/*
 * The candidate failed in so many runs. It is kept, unless a wrong value has become a crash or the
 * like, or a race has another diagnosis. If its failure may have been luck, it is first proposed
 * again.
 */
void shrink_note_failure(struct shrinker *shrinker, const struct program *candidate,
			 const struct verdict *verdict, uint64_t runs);

/* Adds the smallest program's calls to its verdict. `form` names the function that makes a step. */
void shrink_describe(const struct shrinker *shrinker, const char *(*form)(const struct step *step),
		     struct verdict *verdict);

#endif
