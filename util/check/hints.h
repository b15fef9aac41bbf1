/* What a test asks of the provider, settling for less where it may. */
#ifndef UTIL_CHECK_HINTS_H
#define UTIL_CHECK_HINTS_H

#include "util/check/rank.h"

/* With every order that is granted. Skips the test if a need cannot be met. */
struct fi_info *hints_make(struct rank *self, const struct needs *needs);

bool hints_are_met(const struct rank *self, const struct fi_info *hints);

/* Adds each order that the provider grants to the hints. */
void hints_ask_for_orders(struct fi_info *hints, const char *source);

/* Both names of an order: for atomics, and for RMA too. */
uint64_t hints_order_bits(enum order order);

/* Calls that are smaller keep that order. It is 0 if the order was not granted. */
size_t hints_order_size(const struct fi_info *info, enum order order);

#endif
