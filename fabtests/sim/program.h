/*
 * What each simulated host's application does. All race on host 0's elements, for the history
 * checker. Each also draws tickets from every host, writes and reads back, and sends messages,
 * where it can tell by itself what must come out even if operations fail. A host's window may be a
 * mapped region, which also has an ordinary key. Such a host has a second, that it often replaces.
 */
#ifndef FABTESTS_SIM_PROGRAM_H
#define FABTESTS_SIM_PROGRAM_H

#include "fabtests/sim/simulator.h"
#include "util/consistency/shape.h"
#include "util/consistency/workload.h"

enum {
	PROGRAM_WINDOW = 48,
	BULK_MAX = 600 * 1024,
	MESSAGES_MAX = 512,
};

enum pending_kind {
	PENDING_FREE,
	PENDING_RACE,
	PENDING_TICKET,
	PENDING_FLEETING,
	PENDING_WRITE,
	PENDING_READ,
	PENDING_SEND,
	PENDING_RECEIVE,
};

/* An operation in flight. */
struct pending_op {
	enum pending_kind kind;
	unsigned int peer;
	uint64_t number;
	uint64_t posted_at;
	uint8_t *buffer;
	size_t size;
	/* Of a strided read's buffer, or else its `places` are NULL. */
	struct shape shape;
	/* The region that it names had closed when it was posted. */
	bool is_too_late;
	struct request request;
};

/* Between a program and one host. */
struct peer_state {
	uint64_t tickets_asked;
	uint64_t tickets_got;
	uint64_t last_write;
	size_t last_write_size;
	/* The seed of its layout, or 0 if it was contiguous. */
	uint64_t last_write_shape;
	uint64_t sent;
	uint64_t received;
	/* By number: the sends that have completed or were injected, and the messages that came. */
	bool is_promised[MESSAGES_MAX];
	bool has_arrived[MESSAGES_MAX];
	uint64_t sums_injected;
	bool is_receiving;
	/* The first error, as a positive number. */
	int error;
};

/* What a host opens to its peers. */
struct window {
	/* So that a vector of counters lies in two stripes. */
	uint8_t lead[RT_MAPPED_STRIPE_SIZE - VECTOR_MAX / 2 * sizeof(uint64_t)];
	uint64_t elements[ELEMENT_COUNT];
	uint64_t tickets[HOSTS_MAX];
	uint64_t injected[HOSTS_MAX];
	uint8_t bulk[HOSTS_MAX][BULK_MAX];
};

struct program {
	struct host *host;
	struct window *window;
	struct rt_region region;
	/* These two have no `mapped` unless the window is a mapped region. */
	struct rt_region mapped;
	struct rt_region fleeting;
	/* Counts the fleeting regions. Peers store in each only its own number. */
	uint64_t generation;
	uint64_t closed_key;
	uint64_t strided_posts;
	uint64_t closed_region_errors;
	/* Its polls after which its progress thread slept on. */
	uint64_t rearming_polls;
	/* With one bound, the provider may queue what is injected. */
	struct rt_counter counter;
	bool races;
	struct workload workload;
	struct pending_op pending_ops[PROGRAM_WINDOW + HOSTS_MAX];
	struct peer_state with[HOSTS_MAX];
};

extern struct program programs[HOSTS_MAX];
extern struct verdict program_verdict;

/* Records the first violation of the run. */
#define violation(...) \
	((void)(program_verdict.outcome == OUTCOME_PASS && \
		verdict_violation(&program_verdict, __VA_ARGS__)))

void program_open(struct program *program, struct host *host, bool is_mapped);

/* Closes the fleeting region, and allocates the next. */
void program_replace_region(struct program *program);

/* Posts one operation, if there is room. */
void program_post(struct program *program);
void program_post_ticket(struct program *program, unsigned int peer);
void program_post_fleeting(struct program *program, unsigned int peer);

/* Posts what leaves nothing to wait for: an inject, or a send that completes as it leaves. */
void program_post_parting(struct program *program);

/* Drives the engine, judges the completions, and posts receives for messages that were sent. */
void program_poll(struct program *program);

/* When its oldest operation to the peer was posted, or RT_NEVER. Receives do not count. */
uint64_t program_waiting_since(const struct program *program, unsigned int peer);

/* The engine has been closed. */
void program_close(struct program *program);

#endif
