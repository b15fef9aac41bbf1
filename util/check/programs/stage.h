/* One rank's endpoints and memory in a generated test. Rank 0 directs it, and has the servers. */
#ifndef UTIL_CHECK_PROGRAMS_STAGE_H
#define UTIL_CHECK_PROGRAMS_STAGE_H

#include "util/check/programs/terms.h"
#include "util/check/rank.h"
#include "util/common/child.h"
#include "util/program/model.h"

enum {
	/* The canary is the first word of the first memory. */
	CANARY_OFFSET = 0,
	/* The calls that are no step of a program: one for each thread of a rank. */
	SIDE_CALLS = 2,
	SIDE_BUFFER_SIZE = 64,
};

struct server_address {
	struct endpoint_name name;
	struct remote_memory memories[MEMORY_KINDS];
};

struct server {
	struct stage *stage;
	struct endpoint endpoint;
	/* With a device, this is a copy of the first memory, which is there. */
	uint8_t *memories[MEMORY_KINDS];
	uint8_t *device_memory;
	struct registration standing[MEMORY_KINDS];
	struct fid_cntr *region_counter;
	/* Two threads may poll it, and only one may take a connection. */
	atomic_flag is_accepting;
	pthread_t thread;
	/* Its pid is 0 unless the server is a process of its own. */
	struct child child;
};

/* Shared by the servers' threads and processes. */
struct server_board {
	atomic_bool is_lazy;
	/* Lazy servers keep out of the provider until every origin's calls are waiting. */
	atomic_bool is_held;
	atomic_bool is_stopping;
	/* Each turn in the provider adds to both, and to the second without an atomic. */
	_Atomic uint64_t turns;
	_Atomic uint64_t careless_turns;
};

/* By whether the call fetches. With one counter for both, only the first is used. */
struct port_counts {
	_Atomic uint64_t posted[2];
	_Atomic uint64_t failed[2];
};

struct port {
	struct endpoint *endpoint;
	struct endpoint own_endpoint;
	const struct port_terms *terms;
	struct registration registration;
	fi_addr_t peers[TARGETS_MAX];
	/* Itself, or its twin, which then has the next two. */
	struct port *owner;
	struct port_counts counts;
	_Atomic uint32_t entries_awaited;
};

struct stage {
	struct rank *rank;
	const struct preset *preset;
	struct fi_info *hints;
	struct terms terms;
	struct server_address addresses[TARGETS_MAX];

	/* At rank 0. */
	struct server servers[TARGETS_MAX];
	struct server_board *board;
	pthread_t second_poller;
	int shared_file;

	/* At an origin. With a device, the provider is given that copy of the buffers. */
	struct port ports[PORTS_MAX];
	uint32_t port_count;
	uint8_t *buffers;
	uint8_t *device_buffers;

	struct program program;
	struct model model;
	/* Where each zone is, as its step's server knows it. */
	struct zone_address zones[TARGETS_MAX][ZONES_MAX];
};

/* What a rank reports when it has made its calls. */
struct account {
	uint64_t balance;
	uint64_t canary_updates;
	/* A call that was not marked as wrong has failed. */
	bool has_casualty;
	bool has_false_success;
	/* An error has left the endpoint unable to go on. */
	bool is_spent;
	int error;
};

/* stage.c. Both are collective. */
void stage_open(struct stage *stage, struct rank *self);
void stage_close(struct stage *stage);

/* Returns as fi_getinfo, or with the error of opening what it found. */
int stage_open_endpoint(const struct stage *stage, struct endpoint *endpoint,
			const struct wish *wish, struct endpoint *host, size_t domain,
			bool listens);
/* Removes a port's addresses, and inserts them the other way round from the last time. */
void stage_renew_addresses(struct stage *stage, struct port *port);

size_t stage_memory_size(const struct stage *stage);

/* Finds the hints, and what a server asks for. */
void stage_prepare_servers(struct stage *stage);

/* servers.c. Processes start before this one has called libfabric. */
void servers_start_processes(struct stage *stage);
void servers_open(struct stage *stage);
void servers_add_peer(struct stage *stage, const struct endpoint_name *name);
void servers_start(struct stage *stage);
void servers_stop(struct stage *stage);
void servers_close(struct stage *stage);

/* Lets the servers of this thread make progress. */
void servers_poll(struct stage *stage);

/* The same in a race, at the pace of the other servers. */
void servers_take_turn(struct stage *stage);

/* Returns at the next instant at which lazy servers poll. */
void servers_await_pulse(void);

/* execute.c */
void execute_prepare(struct stage *stage);
void execute_program(struct stage *stage, struct account *account);

/* Reads a port's queue, which between programs must stay empty. */
void execute_poll(struct stage *stage, struct port *port);

/* direct.c */

/* From the origin: has the region of the wrong call closed. Returns false if it cannot be. */
bool direct_close_region(struct stage *stage);

/* From an origin of a race whose servers are held: its first calls have been made. */
void direct_note_posts(struct stage *stage);

#endif
