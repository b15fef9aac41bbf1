/* The target's endpoints in a generated test, and the threads and processes that poll them. */
#include <errno.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "util/check/programs/stage.h"
#include "util/common/clock.h"
#include "util/common/fatal.h"

enum {
	POLLS_PER_TURN = 4,
	POLLS_PER_PULSE = 24,
};

/* Lazy servers sleep while calls pile up, wake a little early, and spin until one instant. */
#define PULSE_PERIOD (200 * MICROSECOND)
#define PULSE_LEAD (50 * MICROSECOND)

static void *map(size_t size, int flags, int file)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, file, 0);

	if (memory == MAP_FAILED)
		fatal(EXIT_MISUSE, "cannot map %zu bytes: %s", size, strerror(errno));
	return memory;
}

/* The target makes no call of its own here, so an entry is one that nothing has caused. */
static void poll_server(struct server *server, int polls)
{
	struct stage *stage = server->stage;

	if (stage->terms.is_connected && !atomic_flag_test_and_set(&server->is_accepting)) {
		rank_require(stage->rank, &server->endpoint,
			     endpoint_poll_connections(&server->endpoint));
		atomic_flag_clear(&server->is_accepting);
	}
	while (polls--) {
		if (stage->port_count && server == stage->servers)
			execute_poll(stage, &stage->ports[0]);
		else
			rank_serve_queue(stage->rank, server->endpoint.cq);
	}
}

void servers_await_pulse(void)
{
	int64_t pulse = ((clock_now() + PULSE_LEAD) / PULSE_PERIOD + 1) * PULSE_PERIOD,
		waking = pulse - PULSE_LEAD;

	clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
			&(struct timespec){waking / SECOND, waking % SECOND}, NULL);
	while (clock_now() < pulse)
		continue;
}

static void take_turn(struct server *server)
{
	struct server_board *board = server->stage->board;
	bool is_lazy = atomic_load(&board->is_lazy);
	uint64_t turns;

	if (is_lazy)
		servers_await_pulse();
	if (atomic_load(&board->is_held))
		return;
	turns = atomic_load(&board->careless_turns);
	poll_server(server, is_lazy ? POLLS_PER_PULSE : POLLS_PER_TURN);
	atomic_store(&board->careless_turns, turns + 1);
	atomic_fetch_add(&board->turns, 1);
	if (!is_lazy)
		sched_yield();
}

void servers_take_turn(struct stage *stage)
{
	take_turn(&stage->servers[0]);
}

void servers_poll(struct stage *stage)
{
	for (uint32_t i = 0; i < (stage->terms.races ? 1 : stage->terms.server_count); i++)
		poll_server(&stage->servers[i], 1);
}

/* Two servers on one processor would never be in the provider at once. */
static void *serve(void *argument)
{
	struct server *server = argument;
	unsigned int index = (unsigned int)(server - server->stage->servers);

	child_bind_processor(index ? index : 1);
	while (!atomic_load(&server->stage->board->is_stopping))
		take_turn(server);
	return NULL;
}

/* What lies before it is only reserved. */
static uint8_t *map_far(struct stage *stage, size_t size)
{
	uint8_t *start = mmap(NULL, stage->terms.lead + size, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (start == MAP_FAILED)
		rank_skip(stage->rank, "cannot reserve 4 GiB of addresses: %s", strerror(errno));
	return start + stage->terms.lead;
}

static void count_on_region(struct stage *stage, struct server *server)
{
	if (fi_cntr_open(server->endpoint.domain,
			 &(struct fi_cntr_attr){.events = FI_CNTR_EVENTS_COMP},
			 &server->region_counter, NULL) ||
	    !FI_CHECK_OP(server->standing[0].mr->fid.ops, struct fi_ops, bind) ||
	    fi_mr_bind(server->standing[0].mr, &server->region_counter->fid, FI_REMOTE_WRITE))
		rank_skip(stage->rank, "a counter cannot be bound to a region");
}

/* Each process maps the memory anew, so that its address differs. */
static void give_memory(struct stage *stage, struct server *server, uint32_t index)
{
	size_t size = stage_memory_size(stage);
	const struct server *first = stage->servers;

	if (stage->terms.arrangement == SERVERS_PROCESSES) {
		server->memories[0] =
			(uint8_t *)map(size + (size_t)index * 4096, MAP_SHARED, stage->shared_file);
	} else if (index && stage->terms.races) {
		memcpy(server->memories, first->memories, sizeof(first->memories));
		server->device_memory = first->device_memory;
	} else {
		server->memories[0] = stage->terms.lead
					      ? map_far(stage, size)
					      : map(size, MAP_PRIVATE | MAP_ANONYMOUS, -1);
		if (stage->terms.is_on_device)
			server->device_memory = rank_allocate_on_device(stage->rank, size);
		else if (stage->terms.features & FEATURE_SHARED_MEMORY)
			server->memories[1] = map(size, MAP_SHARED | MAP_ANONYMOUS, -1);
	}
}

static void open_server(struct stage *stage, uint32_t index)
{
	struct server *server = &stage->servers[index];
	struct endpoint *endpoint = &server->endpoint;
	struct endpoint *host = index && stage->terms.arrangement == SERVERS_ENDPOINTS
					? &stage->servers[0].endpoint
					: NULL;
	struct rank *self = stage->rank;

	server->stage = stage;
	rank_require(self, endpoint,
		     stage_open_endpoint(stage, endpoint, &stage->terms.server_wish, host,
					 stage->terms.races && !host ? index : 0, true));
	rank_require(self, endpoint, endpoint_name(endpoint, &stage->addresses[index].name));
	if ((stage->terms.features & FEATURE_FAR) &&
	    (stage->terms.is_on_device ||
	     (endpoint->info->domain_attr->mr_mode & (FI_MR_ALLOCATED | OLD_MR_BASIC))))
		rank_skip(self, "a region needs memory behind all of it");
	stage->terms.lead =
		stage->terms.features & FEATURE_FAR
			? (UINT64_C(1) << 32) - stage_memory_size(stage) / 32 / 4096 * 4096
			: 0;
	give_memory(stage, server, index);
	for (size_t i = 0; i < MEMORY_KINDS && server->memories[i]; i++) {
		rank_require(self, endpoint,
			     endpoint_register(endpoint,
					       server->device_memory
						       ? server->device_memory
						       : server->memories[i] - stage->terms.lead,
					       stage->terms.lead + stage_memory_size(stage),
					       self->options->plan.iface,
					       FI_REMOTE_READ | FI_REMOTE_WRITE,
					       &server->standing[i]));
		stage->addresses[index].memories[i] = server->standing[i].remote;
		stage->addresses[index].memories[i].address += stage->terms.lead;
	}
	if (stage->terms.features & FEATURE_REGION_COUNTER)
		count_on_region(stage, server);
}

static void add_peer(struct server *server, const struct endpoint_name *name)
{
	fi_addr_t ignored;

	rank_require(server->stage->rank, &server->endpoint,
		     endpoint_add_peer(&server->endpoint, name, &ignored));
}

static void close_server(struct server *server)
{
	for (size_t i = 0; i < MEMORY_KINDS && server->standing[i].mr; i++)
		fi_close(&server->standing[i].mr->fid);
	if (server->region_counter)
		fi_close(&server->region_counter->fid);
	endpoint_close(&server->endpoint);
}

/* It sends its address, takes its peers' names up to an empty one, and serves. */
static _Noreturn void run_process(struct stage *stage, uint32_t index, int parent)
{
	static const struct endpoint_name nobody;
	struct endpoint_name name;

	stage_prepare_servers(stage);
	open_server(stage, index);
	socket_send(parent, &stage->addresses[index], sizeof(*stage->addresses));
	while (socket_receive(parent, &name, sizeof(name), NO_DEADLINE) &&
	       memcmp(&name, &nobody, sizeof(name)) != 0)
		add_peer(&stage->servers[index], &name);
	socket_send(parent, "", 1);
	serve(&stage->servers[index]);
	socket_receive(parent, &name, 1, NO_DEADLINE);
	close_server(&stage->servers[index]);
	_exit(0);
}

void servers_start_processes(struct stage *stage)
{
	prctl(PR_SET_TIMERSLACK, 1);
	stage->board = map(sizeof(*stage->board), MAP_SHARED | MAP_ANONYMOUS, -1);
	if (stage->terms.arrangement != SERVERS_PROCESSES)
		return;
	if (stage->terms.is_on_device)
		rank_skip(stage->rank, "it needs host memory");
	stage->shared_file = memfd_create("fi_ratchet_check", MFD_CLOEXEC);
	if (stage->shared_file < 0 ||
	    ftruncate(stage->shared_file, (off_t)stage_memory_size(stage)))
		rank_skip(stage->rank, "no shared memory: %s", strerror(errno));
	for (uint32_t i = 1; i < stage->terms.server_count; i++) {
		struct child child = child_start();

		if (!child.pid)
			run_process(stage, i, child.socket);
		stage->servers[i].child = child;
	}
}

static void hear_process(struct stage *stage, const struct server *server, void *bytes, size_t size)
{
	struct verdict verdict = {0};

	if (socket_receive(server->child.socket, bytes, size, NO_DEADLINE))
		return;
	verdict_say(&verdict, OUTCOME_CRASH,
		    "A second process of the target died while it opened its endpoint.");
	rank_conclude(stage->rank, &verdict);
}

void servers_open(struct stage *stage)
{
	const struct fi_domain_attr *domain;

	for (uint32_t i = 0; i < stage->terms.server_count; i++) {
		if (stage->servers[i].child.pid)
			hear_process(stage, &stage->servers[i], &stage->addresses[i],
				     sizeof(*stage->addresses));
		else
			open_server(stage, i);
	}
	domain = stage->servers[0].endpoint.info->domain_attr;
	stage->terms.has_wide_keys = domain->mr_key_size >= sizeof(uint64_t) &&
				     !(domain->mr_mode & (FI_MR_PROV_KEY | OLD_MR_BASIC));
	for (uint32_t i = 1;
	     (stage->terms.features & FEATURE_OWN_CALLS) && i < stage->terms.server_count; i++)
		add_peer(&stage->servers[i], &stage->addresses[0].name);
}

void servers_add_peer(struct stage *stage, const struct endpoint_name *name)
{
	for (struct server *server = stage->servers;
	     server < stage->servers + stage->terms.server_count; server++) {
		if (server->child.pid)
			socket_send(server->child.socket, name, sizeof(*name));
		else
			add_peer(server, name);
	}
}

static void start_thread(struct server *server, pthread_t *thread)
{
	if (pthread_create(thread, NULL, serve, server))
		rank_skip(server->stage->rank, "cannot start a thread");
}

void servers_start(struct stage *stage)
{
	char byte;

	for (struct server *server = stage->servers + 1;
	     stage->terms.races && server < stage->servers + stage->terms.server_count; server++) {
		if (server->child.pid) {
			socket_send(server->child.socket, &(struct endpoint_name){0},
				    sizeof(struct endpoint_name));
			hear_process(stage, server, &byte, 1);
		} else {
			start_thread(server, &server->thread);
		}
	}
	if (stage->terms.arrangement == SERVERS_THREADS)
		start_thread(stage->servers, &stage->second_poller);
	if (stage->terms.arrangement >= SERVERS_ENDPOINTS)
		child_bind_processor(0);
}

void servers_stop(struct stage *stage)
{
	atomic_store(&stage->board->is_stopping, true);
	for (uint32_t i = 1; stage->terms.races && i < stage->terms.server_count; i++)
		if (!stage->servers[i].child.pid)
			pthread_join(stage->servers[i].thread, NULL);
	if (stage->terms.arrangement == SERVERS_THREADS)
		pthread_join(stage->second_poller, NULL);
}

void servers_close(struct stage *stage)
{
	for (struct server *server = stage->servers + stage->terms.server_count;
	     server-- > stage->servers;) {
		if (server->child.pid)
			child_finish(&server->child, stage->rank->options->plan.timeout);
		else
			close_server(server);
	}
}
