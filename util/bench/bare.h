/*
 * The machine's own limits: a fetch-add and a large sum with no provider, through memory or TCP,
 * or by the origin alone.
 */
#ifndef UTIL_BENCH_BARE_H
#define UTIL_BENCH_BARE_H

#include "util/bench/worker.h"

/* What the two processes share, made before they fork. */
struct bare_channel {
	/* NULL for TCP. */
	struct bare_memory *memory;
	int sockets[ROLE_COUNT];
	/* For the plain loop: the target's memory, of the same kind as a mapped region. */
	void *sums;
	size_t sums_size;
};

void bare_open(struct bare_channel *channel, const struct contender *contender, size_t size);
void bare_close(struct bare_channel *channel);

/* In place of worker_main. */
_Noreturn void bare_main(const struct options *options, const struct bench_case *bench_case,
			 const struct bare_channel *channel, enum role role, int parent);

#endif
