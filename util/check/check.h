/* fi_ratchet_check: the plan of a run, and its tests. */
#ifndef UTIL_CHECK_CHECK_H
#define UTIL_CHECK_CHECK_H

#include <rdma/fi_domain.h>

#include "util/consistency/history.h"
#include "util/consistency/settings.h"

enum {
	TARGETS_MAX = 8,
	THREADS_MAX = 16,
};

/* What every rank must agree on. Rank 0's goes to the others. */
struct plan {
	uint64_t seed;
	int64_t duration;
	int64_t timeout;
	uint32_t ranks;
	uint32_t threads;
	uint32_t domains;
	/* An fi_ep_type and an fi_progress; unspecified leaves the choice to the provider. */
	uint32_t endpoint_type;
	uint32_t progress;
	/* An fi_hmem_iface: where the target's memory is. */
	uint32_t iface;
};

enum role {
	/* Every rank is a child of this process. */
	ROLE_ALONE,
	ROLE_SERVER,
	ROLE_CLIENT,
};

struct options {
	struct plan plan;
	const char *provider;
	const char *domain_names[TARGETS_MAX];
	size_t domain_name_count;
	const char *source;
	/* The most elements in a call, or 0. */
	size_t count_limit;
	/* At rank 0, those of the generated tests' features that have failed by themselves. */
	uint32_t failed_features;

	enum role role;
	const char *server;
	const char *port;
	/* Set if a launcher started this process. Ranks that have no address meet through it. */
	const char *meeting_file;

	struct report_settings settings;
};

void options_parse(int argc, char **argv, struct options *options);

enum rival_kind {
	RIVAL_NONE,
	RIVAL_PROCESSOR,
	RIVAL_KERNEL,
};

/* What a test wants of the provider and of the ranks. Zero is the usual. */
struct needs {
	/* Only rank 1 is an origin, with one thread. */
	bool solo;
	/* Each origin has one thread. */
	bool unthreaded;
	/* The target has several domains over its memory, or several endpoints in one. */
	bool domains;
	bool endpoints;
	/* The target is an origin too. */
	bool own;
	bool host_memory;
	/* An origin's endpoint is for several threads, and has counters to sleep on. */
	bool sleepers;
	bool automatic_progress;
	/* Ratchet's own calls, on host memory. */
	bool extensions;
	/* The target's memory is a mapped region, to which the origins take different paths. */
	bool mapped;
	/* What else updates the target's memory. */
	enum rival_kind rival;
};

struct preset;
struct rank;

struct test {
	const char *name;
	const char *description;
	/* Every rank runs this. It returns unless it has found a failure. */
	void (*run)(struct rank *self);
	/* That of a generated test, which opens its own endpoints. */
	const struct preset *preset;
	/* For another test, the generated one that is likeliest to fail with it, or NULL. */
	const struct preset *kin;
	/* For `run`: the ingredients of a race. */
	unsigned int variant;
	struct needs needs;
	/* It has a standalone form of its own. */
	bool is_standalone;
	/* It checks something that libfabric does not promise, so it runs only if named. */
	bool on_request;
};

extern const struct test tests[];
extern const size_t test_count;

void test_once(struct rank *self);
void test_race(struct rank *self);
void test_rival(struct rank *self);
void test_duel(struct rank *self);
void test_programs(struct rank *self);
void test_queries(struct rank *self);
void test_reads(struct rank *self);
void test_real_time(struct rank *self);
void test_wakeups(struct rank *self);
void test_additions(struct rank *self);
void test_progress(struct rank *self);
void test_busy(struct rank *self);
void test_layouts(struct rank *self);
void test_killed(struct rank *self);

#endif
