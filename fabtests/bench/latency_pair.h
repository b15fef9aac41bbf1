/* An origin and a target, each a process on a core of its own, that time fetch-adds on request. */
#ifndef FABTESTS_BENCH_LATENCY_PAIR_H
#define FABTESTS_BENCH_LATENCY_PAIR_H

#include "util/common/child.h"
#include "util/common/endpoint.h"

enum activity {
	ACTIVITY_POLL,
	ACTIVITY_SLEEP,
	ACTIVITY_COMPUTE,
};

/* How to reach an endpoint's word. */
struct target_address {
	struct endpoint_name name;
	struct remote_memory word;
};

struct latency_pair {
	/* The origin, then the target. */
	struct child children[2];
	struct target_address addresses[2];
};

/* An endpoint with a word that peers may add to. `endpoint` is zeroed but for its `host`. */
struct target_address open_endpoint(struct endpoint *endpoint, enum fi_progress progress);
void fetch_add(struct endpoint *endpoint, fi_addr_t peer, const struct target_address *address);
fi_addr_t add_peer(struct endpoint *endpoint, const struct target_address *address);

struct latency_pair latency_pair_start(enum fi_progress progress);

/* The median latency of a round, in microseconds, with a pause of `gap` before each fetch-add. */
double latency_pair_measure(const struct latency_pair *pair, enum activity activity, int64_t gap);

/* The median over alternating rounds of the first's latency over the second's. Prints all three. */
void latency_pair_compare(const char *name, const struct latency_pair *first,
			  const struct latency_pair *second);

void latency_pair_end(struct latency_pair *pair);

#endif
