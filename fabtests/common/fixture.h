/*
 * Ratchet endpoints in the test's own process, each with its own fabric and domain. Waiting on one
 * drives them all. FI_RATCHET_RAILS, set by the runner, chooses the rail between them.
 */
#ifndef FABTESTS_COMMON_FIXTURE_H
#define FABTESTS_COMMON_FIXTURE_H

#include <rdma/fi_collective.h>
#include <rdma/fi_ext_ratchet.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include "fabtests/common/test.h"
#include "util/common/endpoint.h"

enum {
	NODE_REGIONS_MAX = 16
};

#define REMOTE_ACCESS (FI_REMOTE_READ | FI_REMOTE_WRITE)

/* libfabric 2.x warns of its FI_ name. */
#define OLD_REG_MR (UINT64_C(1) << 59)

/* Zero gives the default for each. */
struct node_options {
	uint32_t api_version;
	uint64_t transmit_flags;
	uint64_t orders;
	size_t transmit_depth;
	enum fi_progress progress;
	enum fi_cq_format cq_format;
	enum fi_av_type av_type;
	int mr_mode;
	/* Of its address vector. */
	int context_bits;
	bool selective;
	/* It has no counters, so an inject leaves it nothing to wait for. */
	bool uncounted;
	/* It has `remote_reads` and `remote_writes`. */
	bool counts_requests;
	bool hmem;
	/* It has an event queue. */
	bool collectives;
	/* Its statistics can be had from node_close_with_stats. */
	bool stats;
	/* In place of the runner's FI_RATCHET_RAILS. */
	const char *rails;
	const char *domain;
	/* Of the endpoint, and of its domain. */
	const char *auth_key;
	const char *domain_auth_key;
	/* Another node, whose domain this one uses. */
	struct node *host_node;
	/* Where to listen. */
	const char *host;
	const char *service;
};

struct node {
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_cntr *sends, *receives, *reads, *writes, *remote_reads, *remote_writes;
	struct fid_eq *eq;
	struct fid_ep *ep;
	struct fid_mc *group;
	struct fid_mr *regions[NODE_REGIONS_MAX];
	size_t region_count;
	bool is_guest;
	bool has_stats;
	/* Waiting on other nodes does not drive this one. */
	bool paused;
};

/* The usual two nodes, and how each addresses the other. */
extern struct node *origin, *target;
extern fi_addr_t to_target, to_origin;

struct fi_info *fixture_hints(void);

/* The node lasts until fixture_close. Options may be NULL. */
struct node *node_open(const struct node_options *options);
void node_leave_group(struct node *node);
void node_close_endpoint(struct node *node);
/* Closes the endpoint. The line lasts until the next capture. */
const char *node_close_with_stats(struct node *node);
/* The sum of the line's values whose keys end like this. There must be one. */
uint64_t stat_of(const char *line, const char *key);
void node_close_last_region(struct node *node);
struct endpoint_name node_name(struct node *node);
fi_addr_t node_add_name(struct node *node, const struct endpoint_name *name);
fi_addr_t node_add(struct node *node, struct node *peer);

/* Registers memory and returns its key. Peers address it from 0. */
uint64_t node_register(struct node *node, void *memory, size_t size, uint64_t access);

/* Zeroed memory that lasts until fixture_close. */
void *fixture_memory(size_t size);
/* Reads a word that a progress thread may be writing, as an application that polls memory does. */
uint64_t fixture_peek(const uint64_t *word);
void *fixture_shared_memory(size_t size);

void fixture_open_pair(const struct node_options *options);
int fixture_open(void **state);
int fixture_close(void **state);

#define fixture_test(function) \
	cmocka_unit_test_setup_teardown(function, fixture_open, fixture_close)
#define bare_test(function) cmocka_unit_test_teardown(function, fixture_close)

void fixture_progress(void);
void fixture_progress_for(int64_t duration);

/* Each of these fails the test if the node's next completion is not of the kind named. */
struct fi_cq_tagged_entry await_completion(struct node *node);
struct fi_cq_tagged_entry await_completion_from(struct node *node, fi_addr_t *source);
void await_completions(struct node *node, size_t count);
struct fi_cq_err_entry await_error(struct node *node, int error);
void await_count(struct fid_cntr *counter, uint64_t count);
void assert_quiet(struct node *node);

/* Returns the error of the node's next completion, or 0 if it is a success. */
int await_outcome(struct node *node);

/* The refusal comes from the call if the rail knows at once, and as a completion otherwise. */
void assert_unreachable(struct node *node, fi_addr_t address);

void assert_in_time(int64_t start);

/* Posts, driving every node for as long as the call says to try again. */
#define POST(call) \
	do { \
		int64_t post_start = clock_now(); \
		ssize_t post_result; \
\
		while ((post_result = (call)) == -FI_EAGAIN) { \
			assert_in_time(post_start); \
			fixture_progress(); \
		} \
		assert_ok(post_result); \
	} while (0)

/* A 64-bit fetch-add from start to completion. */
uint64_t fetch_add(struct node *node, fi_addr_t peer, uint64_t address, uint64_t key,
		   uint64_t addend);

extern const struct fi_ratchet_question one_fetch_add;
struct fi_ratchet_query_ops *query_of(struct node *node);

/* Collects what is written to stderr in between. The text lasts until the next capture. */
void capture_begin(void);
const char *capture_end(void);

#endif
