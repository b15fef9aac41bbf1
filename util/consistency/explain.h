/* Puts into words why a history has no serial order. Each function returns false. */
#ifndef UTIL_CONSISTENCY_EXPLAIN_H
#define UTIL_CONSISTENCY_EXPLAIN_H

#include "util/consistency/history.h"

struct inquiry {
	const struct history *history;
	struct verdict *verdict;
};

bool explain_fetched_new(struct inquiry inquiry, const struct operation *operation);

/* Two updates replaced the same value. */
bool explain_fork(struct inquiry inquiry, const struct operation *first,
		  const struct operation *second);

/* Nothing wrote `value`. `witness` saw it, or is NULL if it is the element's final value. */
bool explain_stray_value(struct inquiry inquiry, unsigned int element, uint64_t value,
			 const struct operation *witness);

/* The element's final value is not what its last update wrote. `last` is NULL if it has none. */
bool explain_final(struct inquiry inquiry, unsigned int element, const struct operation *last);

bool explain_cycle(struct inquiry inquiry, const struct operation *operation,
		   const struct operation *predecessor);

/* `later` was made after `earlier`, by the same origin, and yet took effect before it. */
bool explain_order(struct inquiry inquiry, const struct operation *earlier,
		   const struct operation *later);

bool explain_tally(struct inquiry inquiry, unsigned int element, uint64_t expected);

#endif
