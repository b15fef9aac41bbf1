/* An origin and a target, each a process on a core of its own, that time fetch-adds on request. */
#ifndef FABTESTS_BENCH_DUET_H
#define FABTESTS_BENCH_DUET_H

#include "util/common/child.h"
#include "util/common/station.h"

enum pastime {
	PASTIME_POLL,
	PASTIME_SLEEP,
	PASTIME_COMPUTE,
};

/* How to reach an endpoint's word. */
struct card {
	struct station_name name;
	struct remote_memory word;
};

struct duet {
	/* The origin, then the target. */
	struct child children[2];
	struct card cards[2];
};

/* An endpoint with a word that peers may add to. `station` is zeroed but for its `host`. */
struct card open_endpoint(struct station *station, enum fi_progress progress);
void fetch_add(struct station *station, fi_addr_t peer, const struct card *card);
fi_addr_t add_peer(struct station *station, const struct card *card);

struct duet duet_start(enum fi_progress progress);

/* The median latency of a round, in microseconds, with a pause of `gap` before each fetch-add. */
double duet_measure(const struct duet *duet, enum pastime pastime, int64_t gap);

/* The median over alternating rounds of the first's latency over the second's. Prints all three. */
void duet_compare(const char *name, const struct duet *first, const struct duet *second);

void duet_end(struct duet *duet);

#endif
