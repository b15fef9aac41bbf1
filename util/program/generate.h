/* Draws programs from a seed, over all that a provider or an MPI library offers. */
#ifndef UTIL_PROGRAM_GENERATE_H
#define UTIL_PROGRAM_GENERATE_H

#include "util/program/program.h"

enum {
	KINDS_MAX = 48,
	MARKS_MAX = 8,
	/* A zone's and a step's share of memory, beyond their elements. */
	ZONE_OVERHEAD = 3 * 4096,
	STEP_OVERHEAD = 512,
};

/* A datatype, and the most elements in each call on it: 0 for a call that is not offered. */
struct kind {
	uint32_t datatype;
	uint32_t limits[CALL_CLASSES][REFERENCE_OPS];
};

struct offer {
	uint32_t kind_count;
	struct kind kinds[KINDS_MAX];
	/* Sizes in bytes at which the subject says that something changes, or 0. */
	uint64_t marks[MARKS_MAX];
};

enum pattern {
	PATTERN_FREE,
	/* One program for each offered pair of datatype and operation. */
	PATTERN_PAIRS,
	/* Program after program doubles in size, before sizes are drawn freely. */
	PATTERN_SIZES,
	/* Most programs have one pair, on one single element after another. */
	PATTERN_EDGES,
	/* Twos and threes of long and short calls that share an element, each on fresh memory. */
	PATTERN_LITMUS,
	PATTERN_RACE,
	/* A race of single sums, on one shared element and one for each origin. */
	PATTERN_NEIGHBOURS,
};

/* The part of the space that a test draws from. */
struct recipe {
	enum pattern pattern;
	enum palette palette;
	/* The most steps, and the most bytes in one. */
	uint32_t steps;
	uint32_t bytes;
	/* In a race, the most times that an origin makes its calls. */
	uint32_t laps;
	/* Only sums, plain writes and reads, and mostly on 64-bit integers. */
	bool is_basic;
};

/* A provider or an MPI library, as the generator and the shrinker see it. */
struct subject {
	const struct offer *offer;
	uint32_t origins;
	uint32_t targets;
	uint32_t memories;
	/* The most ranges in a step. */
	uint32_t ranges;
	bool has_strides;
	/* A complex number is aligned to its size, as in CUDA, and not to its parts' as in C. */
	bool aligns_to_size;
	/* Different operations may race on one element. */
	bool mixes_ops;

	/* Chooses the fields of a new step that are the subject's. */
	void (*dress)(const struct subject *subject, struct program *program, struct step *step,
		      uint64_t *seed);
	/* Decides what a step must wait for. Returns false if it may not be made. */
	bool (*plan)(const struct subject *subject, struct program *program, uint32_t index);
	/* Whether the end of a planned program can be judged. NULL if it always can. */
	bool (*is_sound)(const struct subject *subject, const struct program *program);
};

/* How much the zones of a recipe's programs need, and the buffers of their steps. */
size_t recipe_memory_size(const struct recipe *recipe);
size_t recipe_buffer_size(const struct recipe *recipe);

/*
 * Draws a test's program of that number. `manner` is kept. Returns false if there is none: nothing
 * is offered, or the pairs are through. It may have no steps.
 */
bool program_generate(struct program *program, const struct subject *subject,
		      const struct recipe *recipe, uint64_t test_seed, uint32_t number);

/* Adds a step if the subject allows it. */
bool program_append(struct program *program, const struct subject *subject,
		    const struct step *step);

/* Plans every step again. Returns whether the program may be run. */
bool program_plan(struct program *program, const struct subject *subject);

#endif
