/* A worker's set-up, and its side of the talk with the parent. */
#include "util/bench/worker.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "util/common/child.h"
#include "util/common/fatal.h"

#define ACCESS (FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)

void worker_give_up(struct worker *worker, enum outcome outcome, const char *format, ...)
{
	struct note note = {.outcome = outcome};
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(note.problem, sizeof(note.problem), format, arguments);
	va_end(arguments);
	socket_send(worker->parent, &note, sizeof(note));
	exit(1);
}

static void require(struct worker *worker, int ret)
{
	if (ret)
		worker_give_up(worker, ret == -FI_ENODATA ? OUTCOME_UNSUPPORTED : OUTCOME_FAILED,
			       "%s: %s", worker->endpoint.failed_call, fi_strerror(-ret));
}

static uint64_t caps_for(enum action action)
{
	if (action == ACTION_PING_PONG || action == ACTION_SEND)
		return FI_TAGGED;
	return FI_TAGGED | (action == ACTION_WRITE || action == ACTION_READ ? FI_RMA : FI_ATOMIC);
}

/* A fetched result shows delivery, so even verbs, which does not promise that, can be compared. */
static void ask_for_connected(struct worker *worker, struct fi_info *hints)
{
	if (worker->bench_case->action != ACTION_FETCH_ADD || worker->options->cuda)
		worker_give_up(worker, OUTCOME_UNSUPPORTED,
			       "/msg is for fetch-adds on host memory");
	hints->caps = FI_MSG | FI_ATOMIC;
	endpoint_fit_hints(hints, FI_EP_MSG, worker->options->source);
}

static void join_namespace(struct worker *worker, const char *path)
{
	int file = open(path, O_RDONLY | O_CLOEXEC);

	if (file < 0 || setns(file, CLONE_NEWNET))
		worker_give_up(worker, OUTCOME_FAILED, "cannot join %.80s: %s", path,
			       strerror(errno));
	close(file);
}

static void open_endpoint(struct worker *worker, const struct contender *contender, enum role role)
{
	struct fi_info *hints =
		endpoint_hints(contender->provider, caps_for(worker->bench_case->action));
	const char *path = contender->paths[role == ROLE_TARGET];
	const bool *variants = contender->variants;
	bool is_automatic = variants[VARIANT_AUTOMATIC] ||
			    (worker->options->automatic_progress && !variants[VARIANT_MANUAL]);

	if (role == ROLE_TARGET && worker->options->target_namespace)
		join_namespace(worker, worker->options->target_namespace);
	/* The contenders are named one by one, so a filter could only hide them. */
	unsetenv("FI_PROVIDER");
	if (path && strcasecmp(contender->provider, "ratchet") != 0)
		hints->domain_attr->name = strdup(path);
	else if (path)
		setenv("FI_RATCHET_RAILS", path, 1);
	if (variants[VARIANT_NIC])
		setenv("FI_RATCHET_ROUTE", "nic", 1);
	if (worker->options->cuda)
		endpoint_ask_for_hmem(hints);
	if (worker->bench_case->completion_level)
		hints->tx_attr->op_flags = worker->bench_case->completion_level;
	hints->domain_attr->data_progress = is_automatic ? FI_PROGRESS_AUTO : FI_PROGRESS_MANUAL;
	if (variants[VARIANT_CONNECTED])
		ask_for_connected(worker, hints);
	require(worker, endpoint_find(&worker->endpoint, hints, worker->options->source));
	fi_freeinfo(hints);
	worker->endpoint.listens = role == ROLE_TARGET;
	require(worker, endpoint_open(&worker->endpoint));
}

static void *open_extension(struct worker *worker, const char *name)
{
	struct fid *domain = worker->copies_back ? NULL : &worker->endpoint.domain->fid;
	void *ops;

	/* Another provider may lack the call altogether. */
	if (!domain || worker->options->cuda ||
	    strcasecmp(worker->endpoint.info->fabric_attr->prov_name, "ratchet") != 0 ||
	    fi_open_ops(domain, name, 0, &ops, NULL))
		worker_give_up(worker, OUTCOME_UNSUPPORTED, "it needs %s, on host memory", name);
	return ops;
}

static void open_extensions(struct worker *worker)
{
	const bool *variants = worker->contender->variants;

	if (variants[VARIANT_HANDLE] && worker->bench_case->action >= ACTION_PING_PONG)
		worker_give_up(worker, OUTCOME_UNSUPPORTED, "/handle is for atomics and RMA");
	if (variants[VARIANT_MAPPED] || variants[VARIANT_HANDLE])
		worker->mapped_ops = open_extension(worker, FI_RATCHET_MAPPED_OPS);
	worker->has_rows = worker->bench_case->has_rows && !variants[VARIANT_CONTIGUOUS];
	if (worker->has_rows)
		worker->strided_ops = open_extension(worker, FI_RATCHET_STRIDED_OPS);
}

static void *allocate_mapped(struct worker *worker, size_t size)
{
	bool is_virtual = worker->endpoint.info->domain_attr->mr_mode & FI_MR_VIRT_ADDR;
	struct fid_mr *mr;
	void *memory;

	worker->endpoint.failed_call = "allocate";
	require(worker, worker->mapped_ops->allocate(worker->endpoint.domain, size, ACCESS, 0,
						     &memory, &mr, NULL));
	worker->registration = (struct registration){
		.mr = mr,
		.descriptor = fi_mr_desc(mr),
		.remote = {is_virtual ? (uintptr_t)memory : 0, fi_mr_key(mr)},
	};
	return memory;
}

static void make_device_memory(struct worker *worker, size_t size)
{
	const char *reason;

	worker->gpu = gpu_open(&reason);
	if (!worker->gpu)
		worker_give_up(worker, OUTCOME_UNSUPPORTED, "no GPU: %s", reason);
	worker->device_data = worker->gpu->allocate(size);
}

static void make_memory(struct worker *worker, enum role role)
{
	const struct bench_case *bench_case = worker->bench_case;
	/* Room for a send and a receive beside the window, and for the word that ends a round. */
	size_t slots = bench_case->window + 2;
	size_t data_size = (2 * worker_span(worker) + 63) / 64 * 64;
	size_t size = data_size + slots * sizeof(struct slot) + sizeof(*worker->control);
	int sharing = worker->options->shared_memory ? MAP_SHARED : MAP_PRIVATE;

	if (worker->mapped_ops && role == ROLE_TARGET)
		worker->data = allocate_mapped(worker, size);
	else
		worker->data =
			mmap(NULL, size, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);
	if (worker->data == MAP_FAILED)
		worker_give_up(worker, OUTCOME_FAILED, "no memory for %zu bytes", size);
	worker->slots = (struct slot *)(worker->data + data_size);
	worker->control = (uint64_t *)(worker->slots + slots);
	worker->slot_count = slots;
	worker->free_slots = allocate(slots, sizeof(struct slot *));
	while (worker->free_count < slots) {
		worker->free_slots[worker->free_count] = &worker->slots[worker->free_count];
		worker->free_count++;
	}
	if (worker->options->cuda && role == (worker->copies_back ? ROLE_ORIGIN : ROLE_TARGET))
		make_device_memory(worker, data_size);
	if (worker->copies_back || worker->registration.mr)
		return;

	require(worker, endpoint_register(&worker->endpoint, worker->data, size, FI_HMEM_SYSTEM,
					  ACCESS, &worker->registration));
	if (worker->device_data)
		require(worker,
			endpoint_register(&worker->endpoint, worker->device_data, data_size,
					  FI_HMEM_CUDA, ACCESS, &worker->device_registration));
}

static void add_peer(struct worker *worker, const struct endpoint_name *name)
{
	struct endpoint *endpoint = &worker->endpoint;

	if (!endpoint->listener)
		require(worker, endpoint_add_peer(endpoint, name, &worker->peer));
	while (endpoint_is_connected(endpoint) && !endpoint->connected_count)
		require(worker, endpoint_poll_connections(endpoint));
	worker->ep = endpoint->listener ? endpoint->accepted[0] : endpoint->ep;
}

static bool meet_peer(struct worker *worker)
{
	struct note note = {.memory = worker->device_data ? worker->device_registration.remote
							  : worker->registration.remote};

	if (!worker->copies_back)
		require(worker, endpoint_name(&worker->endpoint, &note.name));
	if (!socket_send(worker->parent, &note, sizeof(note)) ||
	    !socket_receive(worker->parent, &note, sizeof(note), NO_DEADLINE))
		return false;
	if (!worker->copies_back)
		add_peer(worker, &note.name);
	worker->peer_memory = note.memory;
	traffic_prepare(worker, worker->team.rank);
	return true;
}

static void keep_polling(void *worker)
{
	traffic_poll(worker);
}

static bool run_round(struct worker *worker, enum role role)
{
	struct note note = {0};
	char order;

	if (!socket_receive(worker->parent, &order, 1, NO_DEADLINE))
		return false;
	rt_harmony_meet(&worker->harmony);
	if (role == ROLE_ORIGIN)
		traffic_originate(worker, &note);
	else if (!worker->copies_back)
		traffic_serve(worker, &note);
	socket_send(worker->parent, &note, sizeof(note));

	/* The other side may still need an acknowledgement from this one. */
	while (!socket_is_readable(worker->parent, 0))
		traffic_poll(worker);
	return socket_receive(worker->parent, &order, 1, NO_DEADLINE);
}

void worker_main(const struct options *options, const struct contender *contender,
		 const struct bench_case *bench_case, struct team team, int parent)
{
	static struct worker worker;
	enum role role = team.rank;

	worker = (struct worker){.bench_case = bench_case,
				 .options = options,
				 .contender = contender,
				 .parent = parent,
				 .team = team};
	worker.team.idle = keep_polling;
	worker.team.context = &worker;
	team_start_harmony(&worker.team, &worker.harmony);
	/* Before the provider starts its threads, so that they share this core. */
	child_bind_processor(role);
	worker.copies_back = strcasecmp(contender->provider, COPY_BACK) == 0;
	if (!worker.copies_back)
		open_endpoint(&worker, contender, role);
	else if (!options->cuda || bench_case->action > ACTION_SUM_DOUBLES ||
		 bench_case->activity != ACTIVITY_POLL)
		worker_give_up(&worker, OUTCOME_UNSUPPORTED, "it is for atomics, with -D cuda");
	open_extensions(&worker);
	make_memory(&worker, role);

	for (bool going = meet_peer(&worker); going;)
		going = run_round(&worker, role);
	if (worker.device_registration.mr)
		fi_close(&worker.device_registration.mr->fid);
	if (worker.registration.mr)
		fi_close(&worker.registration.mr->fid);
	endpoint_close(&worker.endpoint);
	exit(0);
}
