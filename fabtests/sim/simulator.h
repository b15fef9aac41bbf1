/*
 * The provider's real engines in a simulator. The clock, entropy, the allocator, the progress
 * thread, the network and its datagrams are replaced at link time, so one seed always gives one
 * run.
 */
#ifndef FABTESTS_SIM_SIMULATOR_H
#define FABTESTS_SIM_SIMULATOR_H

#include "atomics/mapped.h"
#include "prov/state/engine.h"
#include "util/common/fatal.h"
#include "util/common/random.h"

enum {
	HOSTS_MAX = 4,
	/* A plane is a network to which each host has one rail. */
	PLANES_MAX = 3,
	MAPPED_MAX = 4,
};

/* What a faulty network does to one frame, to show that the judge notices. */
enum frame_fault {
	FRAME_FAULT_NONE,
	FRAME_FAULT_LOSE,
	FRAME_FAULT_ALTER,
};

struct host {
	struct rt_engine engine;
	struct rt_plan plan;
	struct rt_regions regions;
	struct rt_av_table av_table;
	struct rt_completions queue;
	struct rt_rail *rails[PLANES_MAX];
	unsigned int index;
	/* It is killed, or its engine is closed or closing, so nothing else may drive it. */
	bool is_halted;
	bool is_killed;
	bool is_closed;
	/* Neither its program nor its progress thread runs until then. */
	uint64_t stopped_until;
	uint64_t thread_due;
	/* What arrives wakes its progress thread. A poll ends that, as it does on real rails. */
	bool is_armed;
	/* NULL until it has a mapped region. Those hosts that are near it map these two. */
	struct rt_arena *arena;
	struct rt_mapped_file *file;
	struct rt_presence *presence;
	const struct rt_mapped_region *mapped[MAPPED_MAX];
	bool is_near[HOSTS_MAX];
	/* Packets to and from it wait until then, as TCP's do. */
	uint64_t cut_until[PLANES_MAX];
	/* Connection attempts to and from it fail until then, as they do without a route or an ARP
	 * answer. */
	uint64_t unreachable_until;
};

struct simulator {
	uint64_t seed;
	uint64_t now;
	struct host hosts[HOSTS_MAX];
	unsigned int host_count;
	unsigned int plane_count;
	uint64_t delays[PLANES_MAX];
	/* Frames that a link takes before it is full. */
	size_t link_depth;
	bool has_rdma;
	/* As on iWARP, a write ends before its bytes are in place. Here they wait for its flush. */
	bool writes_end_early;
	/* One in this many registrations fails, or none if it is 0. */
	uint64_t registration_odds;
	uint64_t failed_registrations;
	uint64_t failed_calls;
	/* For how long an RDMA transfer outlives its link, as on a connectionless rail. */
	uint64_t rdma_afterlife;
	enum frame_fault frame_fault;
	/* One in this many of the provider's allocations fails, or none if it is 0. */
	uint64_t allocation_odds;
	uint64_t failed_allocations;
	bool in_provider;
	/* The stray ones went where nobody listens, or with a wrong secret. */
	uint64_t nudges;
	uint64_t stray_nudges;
	/* If set, it runs the other hosts' programs while an engine naps. */
	void (*meanwhile)(void);
	/* Of all that crossed the network, and when. */
	uint64_t digest;
	bool is_traced;
};

extern struct simulator simulator;

static inline uint64_t roll(uint64_t bound)
{
	return bound ? random_below(&simulator.seed, bound) : 0;
}

static inline bool one_in(uint64_t odds)
{
	return !roll(odds);
}

/* Runs a call into the provider, whose allocations may then fail. */
#define IN_PROVIDER(call) \
	do { \
		simulator.in_provider = true; \
		call; \
		simulator.in_provider = false; \
	} while (0)

/* Zeroed memory for free(), which the simulation's own parts can always have. */
void *simulator_allocate(size_t size);

void simulator_trace(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Forgets the last run. The caller then sets the fields that describe this one. */
void simulator_begin(uint64_t seed);

/* Starts a host's engine with these options, of which the plan and the regions are filled in. */
struct host *simulator_add_host(struct rt_engine_options options);

/* Gives every host the address of each, at its index. */
void simulator_introduce(void);

/* Runs the network and the progress threads up to this time. */
void simulator_run_until(uint64_t time);

void simulator_close_host(struct host *host);
void simulator_end(void);

/* Whether the thread will wake, or be woken, for all that its engine awaits. */
bool simulator_thread_is_watchful(struct host *host);

/* node.c */

/* It lasts until it is freed, or the run ends. The caller registers it. */
const struct rt_mapped_region *node_allocate(struct host *host, size_t length, unsigned int rights);
void node_free(struct host *host, const struct rt_mapped_region *region);
struct rt_region node_describe(const struct rt_mapped_region *mapped);

/* As an origin does that is stopped in mid-update, and then killed. */
void node_hold_stripe(const struct rt_mapped_region *region, size_t stripe, uint64_t until);

/* As the kernel does when a progress thread ends. */
void node_note_end(struct host *host);
void node_close(struct host *host);

/* network.c */

/* When the next thing is due to reach the host, or RT_NEVER. */
uint64_t network_next_arrival(const struct host *host);

/* Whether the two have a link on this plane that both take to be up, and that is not cut. */
bool network_connects(const struct host *first, const struct host *second, unsigned int plane);

/* Ends the links between the two on this plane, losing part of what they carry. Both are told. */
void network_reset(struct host *first, struct host *second, unsigned int plane);

/* Ends the host's links whose initiators have had no answer yet. */
void network_break_calls(struct host *host);

/* Holds up some of the host's links on this plane, as congestion does. */
void network_stall(struct host *host, unsigned int plane, uint64_t until);

/* As a kernel does for a process that has died. */
void network_kill(struct host *host);

/* Any link of the host on this plane, or NULL. */
struct rt_link *network_link(const struct host *host, unsigned int plane);

void network_end(void);

#endif
