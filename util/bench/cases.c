/* What can be measured. */
#include "util/bench/bench.h"

#include <rdma/fabric.h>

#define MIB ((size_t)1 << 20)

const struct bench_case bench_cases[] = {
	{"fetch-add", "8-byte fetch-add, one at a time", ACTION_FETCH_ADD, METRIC_LATENCY, 8,
	 .window = 1},
	{"fetch-add-64", "8-byte fetch-adds, 64 in flight", ACTION_FETCH_ADD, METRIC_RATE, 8,
	 .window = 64},
	{"sum-64", "8-byte sums, 64 in flight", ACTION_SUM, METRIC_RATE, 8, .window = 64},
	{"sum-1024", "8-byte sums, 1,024 in flight", ACTION_SUM, METRIC_RATE, 8, .window = 1024},
	{"sum-inject", "a stream of injected 8-byte sums", ACTION_SUM, METRIC_RATE, 8, .window = 1,
	 .is_injected = true},
	{"sum-1m", "sums of 1 MiB of doubles, 64 calls in flight", ACTION_SUM_DOUBLES,
	 METRIC_BANDWIDTH, MIB, .window = 64},
	{"sum-1m-int", "a sum of 1 MiB of 64-bit integers, one at a time", ACTION_SUM,
	 METRIC_BANDWIDTH, MIB, .window = 1},
	{"write", "8-byte write, one at a time", ACTION_WRITE, METRIC_LATENCY, 8, .window = 1},
	{"write-1m", "1 MiB writes, 4 in flight", ACTION_WRITE, METRIC_BANDWIDTH, MIB, .window = 4},
	{"read", "8-byte read, one at a time", ACTION_READ, METRIC_LATENCY, 8, .window = 1},
	{"read-1m", "1 MiB reads, 4 in flight", ACTION_READ, METRIC_BANDWIDTH, MIB, .window = 4},
	{"tagged", "8-byte tagged message, half a round trip", ACTION_PING_PONG, METRIC_LATENCY, 8,
	 .window = 1},
	{"tagged-64", "8-byte tagged messages, 64 in flight", ACTION_SEND, METRIC_RATE, 8,
	 .window = 64},
	{"tagged-1m", "1 MiB tagged messages, 4 in flight", ACTION_SEND, METRIC_BANDWIDTH, MIB,
	 .window = 4},
	{"send-64", "as tagged-64, but complete once the buffer is free", ACTION_SEND, METRIC_RATE,
	 8, .window = 64, .completion_level = FI_INJECT_COMPLETE},
	{"send-1m", "the same for tagged-1m", ACTION_SEND, METRIC_BANDWIDTH, MIB, .window = 4,
	 .completion_level = FI_INJECT_COMPLETE},
	{"transmit-1m", "as tagged-1m, with FI_TRANSMIT_COMPLETE", ACTION_SEND, METRIC_BANDWIDTH,
	 MIB, .window = 4, .completion_level = FI_TRANSMIT_COMPLETE},
	{"sum-rows", "a strided sum of 512 rows of 16 doubles, one at a time", ACTION_SUM_DOUBLES,
	 METRIC_BANDWIDTH, MIB / 16, .window = 1, .has_rows = true},
	{"sum-rows-16", "the same, 16 in flight", ACTION_SUM_DOUBLES, METRIC_BANDWIDTH, MIB / 16,
	 .window = 16, .has_rows = true},
	{"busy", "fetch-add, while the target computes for 1 ms between polls", ACTION_FETCH_ADD,
	 METRIC_LATENCY, 8, .window = 1, .activity = ACTIVITY_COMPUTE},
	{"busy-spaced", "the same, at random moments 1 to 2 ms apart", ACTION_FETCH_ADD,
	 METRIC_LATENCY, 8, .window = 1, .activity = ACTIVITY_COMPUTE, .is_spaced = true},
	{"busy-bursts", "as busy-spaced, but the target polls for 0.1 ms each time",
	 ACTION_FETCH_ADD, METRIC_LATENCY, 8, .window = 1, .activity = ACTIVITY_BURSTS,
	 .is_spaced = true},
	{"idle", "the target's share of a core in the second after a fetch-add", ACTION_FETCH_ADD,
	 METRIC_LOAD, 8, .window = 1, .activity = ACTIVITY_SLEEP},
	{"sums", "at each size: sums of doubles", ACTION_SUM_DOUBLES, .is_swept = true},
	{"writes", "at each size: writes", ACTION_WRITE, .is_swept = true},
	{"reads", "at each size: reads", ACTION_READ, .is_swept = true},
	{"messages", "at each size: tagged messages", ACTION_SEND, .is_swept = true},
	{"ping-pongs", "at each size: a tagged message, half a round trip", ACTION_PING_PONG,
	 .is_swept = true},
};

const size_t bench_case_count = sizeof(bench_cases) / sizeof(bench_cases[0]);

_Static_assert(sizeof(bench_cases) / sizeof(bench_cases[0]) <= CASES_MAX, "the options have room");

/* A stream has 4 MiB in flight, but at least 2 calls and at most 64. */
struct bench_case bench_case_at_size(const struct bench_case *swept, size_t size)
{
	struct bench_case sized = *swept;
	size_t calls = 4 * MIB / size;

	sized.size = size;
	sized.metric = swept->action == ACTION_PING_PONG ? METRIC_LATENCY : METRIC_BANDWIDTH;
	sized.window = swept->action == ACTION_PING_PONG ? 1
		       : calls < 2			 ? 2
		       : calls > 64			 ? 64
							 : calls;
	return sized;
}
