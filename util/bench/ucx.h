/* UCX as a contender: each of its rounds is one run of ucx_perftest, found by PATH. */
#ifndef UTIL_BENCH_UCX_H
#define UTIL_BENCH_UCX_H

#include "util/bench/worker.h"

/* In place of worker_main. */
_Noreturn void ucx_main(const struct options *options, const struct contender *contender,
			const struct bench_case *bench_case, struct team team, int parent);

#endif
