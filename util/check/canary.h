/*
 * A counter that origins raise by a read and then a write, in among a race's calls. If it loses
 * nothing, a provider that was no more atomic would have passed too.
 */
#ifndef UTIL_CHECK_CANARY_H
#define UTIL_CHECK_CANARY_H

#include "util/check/rank.h"

/* Collective: each origin reads it, so that no race spends its time on first contact. */
void canary_warm_up(struct rank *self);

/* Makes the origin's next call on it, unless one is in flight. */
void canary_step(struct origin *origin);
void canary_finish(struct origin *origin);

/* Collective: without a loss, rank 0's pass is inconclusive. */
void canary_weigh(struct rank *self);

#endif
