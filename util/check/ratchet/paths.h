/* Ratchet's extensions, and the paths by which its origins reach one mapped region. */
#ifndef UTIL_CHECK_RATCHET_PATHS_H
#define UTIL_CHECK_RATCHET_PATHS_H

#include "util/check/rank.h"

/* Skips the test if the provider lacks one of them. */
void extensions_open(struct rank *self, struct endpoint *endpoint);

/* Makes the rank's memory a mapped region, with a second key of its own in `address`. */
void paths_allocate(struct rank *self, struct target *target, struct target_address *address);

/* Finds an origin's endpoint, as endpoint_find does, but without the local rail if it should. */
int paths_find_endpoint(struct origin *origin, const struct fi_info *hints);

/* Asks Ratchet which paths the origin has, and ends the test if those are not what they must be. */
void paths_verify(struct origin *origin);

/* The origin's next calls go this way, or in frames if it cannot map the region. */
void paths_take(struct origin *origin, enum path path);

/* Collective: says in a passing verdict how many origins took each path. */
void paths_report(struct rank *self);

/* Makes a strided call, or one through a handle. Returns as fi_atomic. */
ssize_t paths_try_call(struct origin *origin, struct call *call);

#endif
