/* fi_ratchet_bench: what its parts share. */
#ifndef UTIL_BENCH_BENCH_H
#define UTIL_BENCH_BENCH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "util/common/clock.h"

enum {
	CONTENDERS_MAX = 8,
	CASES_MAX = 64,
	LABEL_SIZE = 1024,
	ROUNDS_MAX = 1000,
	PROBLEM_SIZE = 160,
	SWEEP_MIN = 8,
	SWEEP_MAX = 64 << 20,
};

enum action {
	ACTION_FETCH_ADD,
	ACTION_SUM,
	ACTION_SUM_DOUBLES,
	ACTION_WRITE,
	ACTION_READ,
	ACTION_PING_PONG,
	ACTION_SEND,
};

enum metric {
	/* Microseconds for each operation; lower is better. */
	METRIC_LATENCY,
	/* Millions of operations a second. */
	METRIC_RATE,
	/* 10^9 bytes a second. */
	METRIC_BANDWIDTH,
	/* Percent of a core that the target's other threads use; lower is better. */
	METRIC_LOAD,
};

/* What the target does during a round. */
enum activity {
	ACTIVITY_POLL,
	/* It computes for COMPUTE_TIME, and then polls once. */
	ACTIVITY_COMPUTE,
	/* The same, but it polls for a tenth of that time, as if it waited for something. */
	ACTIVITY_BURSTS,
	/* It sleeps, once it has served one operation. */
	ACTIVITY_SLEEP,
};

#define COMPUTE_TIME MILLISECOND

struct bench_case {
	const char *name;
	const char *description;
	enum action action;
	enum metric metric;
	size_t size;
	/* Calls in flight. */
	size_t window;
	/* Of its sends, in place of FI_DELIVERY_COMPLETE. */
	uint64_t completion_level;
	enum activity activity;
	/* Each call comes after an untimed pause of random length. */
	bool is_spaced;
	/* Its bytes are rows of a wider matrix, at both ends. */
	bool has_rows;
	/* Its sums leave nothing to wait for. */
	bool is_injected;
	/* It runs at each size of the sweep, which sets `size`, `window` and `metric`. */
	bool is_swept;
};

extern const struct bench_case bench_cases[];
extern const size_t bench_case_count;

struct bench_case bench_case_at_size(const struct bench_case *swept, size_t size);

/* In place of a provider. */
#define COPY_BACK "copy-back"

enum limit {
	LIMIT_NONE,
	LIMIT_MEMORY,
	LIMIT_TCP,
	LIMIT_LOOP,
};

/* How a contender differs from the plain use of its provider. */
enum variant {
	VARIANT_CONNECTED,
	VARIANT_AUTOMATIC,
	VARIANT_MANUAL,
	VARIANT_MAPPED,
	VARIANT_HANDLE,
	VARIANT_CONTIGUOUS,
	VARIANT_NIC,
	VARIANT_COUNT,
};

struct contender {
	/* As the user wrote it: PROVIDER[/VARIANT]...[@PATH[@PATH]]. */
	const char *label;
	const char *provider;
	bool variants[VARIANT_COUNT];
	bool is_ucx;
	/* It is the machine's own limit, and no rival. */
	enum limit limit;
	/* Each side's FI_RATCHET_RAILS, UCX_TLS or, for another provider, domain. May be NULL. */
	const char *paths[2];
};

/* Keeps `argument` as the label. Ends the process if it is malformed. */
void contender_parse(struct contender *contender, char *argument);
void contender_list_variants(void);

struct options {
	struct contender contenders[CONTENDERS_MAX];
	size_t contender_count;
	bool chosen[CASES_MAX];
	const char *source;
	const char *target_namespace;
	size_t rounds;
	int64_t round_time;
	bool shared_memory;
	/* The target's memory is on a GPU. */
	bool cuda;
	bool automatic_progress;
	bool json;
	bool judges_first;
	bool sweeps;
	size_t least_size;
	size_t most_size;

	/* The origins are on another host. */
	bool is_server;
	/* On that host: the server's address. */
	const char *server;
	const char *port;
};

enum outcome {
	OUTCOME_MEASURED,
	OUTCOME_UNSUPPORTED,
	OUTCOME_FAILED,
};

struct result {
	enum outcome outcome;
	char problem[PROBLEM_SIZE];
	double rounds[ROUNDS_MAX];
};

/* Measures the contenders in turn, round after round, so that they share the machine's moods. */
void contest_run(const struct options *options, const struct bench_case *bench_case,
		 struct result results[]);

/* Medians, in microseconds. */
struct skews {
	double harmonized;
	double barrier;
};

bool skew_measure(struct skews *skews);

void report_begin(const struct options *options);
void report_case(const struct options *options, const struct bench_case *bench_case,
		 const struct result results[], bool first);
/* `skews` is NULL across hosts. */
void report_end(const struct options *options, const struct skews *skews);

#endif
