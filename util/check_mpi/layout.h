/* Derived datatypes, from every constructor that can describe some ranges. */
#ifndef UTIL_CHECK_MPI_LAYOUT_H
#define UTIL_CHECK_MPI_LAYOUT_H

#include "util/check_mpi/job.h"

enum {
	/* A choice is a local buffer's shape and a constructor's style. 0 needs no derived type. */
	LAYOUT_SHAPES = 4,
	LAYOUT_STYLES = 12,
	LAYOUT_CHOICES = LAYOUT_SHAPES * LAYOUT_STYLES,
};

struct actor;

/* Runs of elements, in their order. Only one that is alone may have a stride. */
struct layout {
	struct range ranges[RANGES_MAX];
	uint32_t range_count;
	/* Of each range's first element from the first range's. */
	MPI_Aint displacements[RANGES_MAX];
	uint32_t style;
	/* The elements that a local one spans. */
	uint32_t span;
};

/* A datatype and a count, as a call takes them. */
struct typed {
	MPI_Datatype type;
	int count;
	bool is_derived;
	/* In C: the variable, or the predefined type. */
	char name[32];
};

struct layout layout_of_buffer(uint32_t count, size_t size, uint8_t choice);
struct layout layout_of_target(const struct program *program, const struct step *step,
			       uint8_t choice);

/* The type has its first element `shift` bytes from its start. `slot` keeps three apart in C. */
struct typed layout_make_type(struct actor *actor, const struct layout *layout,
			      const struct zone *zone, MPI_Aint shift, const char *shift_text,
			      int slot);
void layout_free_type(struct actor *actor, struct typed *typed);

#endif
