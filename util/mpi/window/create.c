/*
 * The application's handle is a window of the library's that has only this process in it. It keeps
 * the name, the attributes and the error handler, and costs no collective.
 */
#include "util/mpi/window/create.h"

#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "util/mpi/abi/error.h"
#include "util/mpi/transport/lock.h"
#include "util/mpi/window/control.h"
#include "util/mpi/window/job.h"
#include "util/mpi/window/request.h"
#include "util/mpi/window/vote.h"

#define ACCESS (FI_REMOTE_READ | FI_REMOTE_WRITE)

enum {
	/* Processors fetch cache lines in pairs. */
	SMALL_ALIGNMENT = 128,
	/* From this size on, a window starts on a page. */
	LARGE_WINDOW = 64 * 1024,
	SELF_TAG = 32750,
};

/* Guards job.self and its count. Taken before the layer's lock. */
static pthread_mutex_t handles_mutex = PTHREAD_MUTEX_INITIALIZER;
static size_t self_users;

static int match_name(struct dl_phdr_info *object, size_t size, void *names)
{
	(void)size;
	for (const char *const *name = names; *name; name++)
		if (strstr(object->dlpi_name, *name))
			return 1;
	return 0;
}

/* A library that takes GPU buffers has loaded a driver by now. Later, libfabric may load one. */
static bool may_have_gpu_buffers(void)
{
	static const char *const drivers[] = {"/libcuda.so", "/libamdhip64.so", "/libze_loader.so",
					      NULL};
	static const char *const runtimes[] = {"/libcudart.so", "/libamdhip64.so", "/libsycl.so",
					       NULL};

	return dl_iterate_phdr(match_name, (void *)(network.ep ? runtimes : drivers));
}

/* The control block comes first, where an overrun of the window cannot reach it. */
static int allocate(const struct window_call *call, size_t alignment, struct window *window,
		    struct ballot *ballot)
{
	size_t page = (size_t)getpagesize(),
	       data = call->flavor == FLAVOR_ALLOCATE ? (size_t)call->size : 0;
	size_t usual = data >= LARGE_WINDOW ? page : SMALL_ALIGNMENT,
	       room = offsetof(struct control, posts) + (size_t)window->size;
	void *memory;
	int ret;

	alignment = alignment > usual ? alignment : usual;
	room = (room + alignment - 1) & -alignment;
	ret = network.mapped->allocate(network.domain,
				       room + (alignment > page ? alignment : 0) + data, ACCESS, 0,
				       &memory, &window->control_mr, NULL);
	if (ret)
		return ret;
	window->control = memory;
	ballot->control_key = ballot->data_key = fi_mr_key(window->control_mr);
	if (call->flavor == FLAVOR_ALLOCATE) {
		ballot->start = room + -(uintptr_t)memory % alignment;
		window->base = (char *)memory + ballot->start;
	}
	return 0;
}

/* A dynamic window registers the whole address space, so that attaching is local. */
static int register_memory(const struct window_call *call, struct window *window,
			   struct ballot *ballot)
{
	int ret;

	if (call->flavor == FLAVOR_ALLOCATE)
		return 0;
	window->base = call->base;
	ret = fi_mr_reg(network.domain, call->base, ballot->size, ACCESS, 0, 0, 0, &window->data_mr,
			NULL);
	if (!ret)
		ballot->data_key = fi_mr_key(window->data_mr);
	return ret;
}

static int flavor_in_mpi(enum flavor flavor)
{
	return flavor == FLAVOR_CREATE	   ? MPI(WIN_FLAVOR_CREATE)
	       : flavor == FLAVOR_ALLOCATE ? MPI(WIN_FLAVOR_ALLOCATE)
					   : MPI(WIN_FLAVOR_DYNAMIC);
}

static int set_up(const struct window_call *call, struct window *window, struct ballot *ballot)
{
	int ret;

	window->bytes = call->size;
	window->unit = call->unit > INT_MAX ? MPI(UNDEFINED) : (int)call->unit;
	window->flavor = flavor_in_mpi(call->flavor);
	window->model = MPI(WIN_UNIFIED);
	hints_read(&window->hints, call->info);
	ballot->name = network.name;
	ballot->size = call->flavor == FLAVOR_DYNAMIC ? INT64_MAX : (uint64_t)call->size;
	ballot->unit = call->unit;
	ballot->datatypes = network.datatypes;
	ballot->remote_objection = network_misses_device() ? OBJECTION_SLOW_RAIL : OBJECTION_NONE;
	ret = allocate(call, hints_alignment(call->info), window, ballot);
	return ret ? ret : register_memory(call, window, ballot);
}

/* `*detail` may say more than the objection does. */
static enum objection prepare(const struct window_call *call, struct window *window,
			      struct ballot *ballot, const char **detail)
{
	int ret;

	ballot->host = vote_host();
	if (may_have_gpu_buffers())
		return OBJECTION_GPU;
	*detail = network_open();
	if (*detail)
		return OBJECTION_PROVIDER;
	progress_release();
	if (!network.is_automatic)
		return OBJECTION_MANUAL;
	if (call->flavor == FLAVOR_DYNAMIC && network.nic_datatypes)
		return OBJECTION_NIC_DYNAMIC;
	ret = window ? set_up(call, window, ballot) : -FI_ENOMEM;
	*detail = ret ? network_error_text(ret) : NULL;
	return ret ? OBJECTION_MEMORY : OBJECTION_NONE;
}

/* Sessions have no MPI_COMM_SELF, and threads must not share that one with the application. */
static void hold_self(handle_t comm, handle_t group, int rank)
{
	handle_t alone = 0;

	pthread_mutex_lock(&handles_mutex);
	if (!self_users++) {
		job.self = 0;
		mpi.Group_incl(group, 1, &rank, &alone);
		mpi.Comm_create_group(comm, alone, SELF_TAG, &job.self);
		mpi.Group_free(&alone);
		if (!job.has_world)
			progress.comm = job.self;
	}
	pthread_mutex_unlock(&handles_mutex);
}

static void release_self(void)
{
	pthread_mutex_lock(&handles_mutex);
	if (!--self_users) {
		progress_unhook();
		mpi.Comm_free(&job.self);
	}
	pthread_mutex_unlock(&handles_mutex);
}

/* Mapped memory needs nothing from its target. */
static bool needs_polling(const struct window *window)
{
	for (int rank = 0; rank < window->size; rank++)
		if (window->targets[rank].path == PATH_NETWORK)
			return true;
	return window->data_mr || network.nic_datatypes;
}

static void publish(const struct window_call *call, struct window *window)
{
	void *nothing;

	pthread_mutex_lock(&handles_mutex);
	if (mpi.Win_allocate(0, 1, HANDLE(INFO_NULL), job.self, &nothing, &window->handle))
		error_abort("the MPI library cannot make a window for one process");
	if (needs_polling(window))
		progress_hook(requests_poll);
	pthread_mutex_unlock(&handles_mutex);
	lock_take();
	window_add(window);
	lock_release();
	if (call->flavor == FLAVOR_ALLOCATE)
		*(void **)call->base = window->base;
	handle_store(call->window, window->handle);
}

static struct verdict try_to_serve(const struct window_call *call, handle_t group, int size,
				   int rank, const char **detail)
{
	struct window *window =
		calloc(1, sizeof(*window) + (size_t)size * sizeof(*window->targets));
	struct verdict verdict;
	struct ballot ballot;

	/* Its padding is sent too. */
	memset(&ballot, 0, sizeof(ballot));
	ballot.requires = job.is_required;
	if (window) {
		window->size = size;
		window->rank = rank;
		window->group = group;
	}
	if (!job.has_world)
		job_check_ranks(call->comm, group);
	hold_self(call->comm, group, rank);
	lock_take();
	ballot.objection = (uint8_t)prepare(call, window, &ballot, detail);
	lock_release();
	verdict = vote(call->comm, size, &ballot, ballot.objection ? NULL : window);
	if (window && !verdict.objection) {
		publish(call, window);
		return verdict;
	}
	if (window)
		window_discard(window);
	release_self();
	return verdict;
}

/* Each rank finds the same by itself, and those of another job may lack the layer. */
static bool has_other_job(handle_t group)
{
	handle_t both = 0;
	int size, world_size;

	if (!job.has_world)
		return false;
	mpi.Group_union(job.world_group, group, &both);
	mpi.Group_size(both, &size);
	mpi.Group_size(job.world_group, &world_size);
	mpi.Group_free(&both);
	return size > world_size;
}

/* The library refuses such a call in its own way, before any collective. */
static bool is_erroneous(const struct window_call *call)
{
	int is_inter = 1;

	if (call->comm && call->comm != HANDLE(COMM_NULL))
		mpi.Comm_test_inter(call->comm, &is_inter);
	return is_inter || call->size < 0 || call->unit <= 0 || !call->window || !call->info ||
	       (!call->base &&
		(call->flavor == FLAVOR_ALLOCATE || (call->flavor == FLAVOR_CREATE && call->size)));
}

/* The rank that objects says why, once for each kind of objection. */
static void record(struct verdict verdict, int rank, const char *detail)
{
	static bool is_told[OBJECTION_END];

	lock_take();
	tally.windows[verdict.objection] += !rank;
	if (verdict.objection && rank == verdict.rank &&
	    (!is_told[verdict.objection] || verdict.is_required))
		error_tell("%s, since %s%s%s",
			   verdict.is_required ? "--require: Ratchet cannot serve a window"
					       : "the MPI library serves a window",
			   objection_text(verdict.objection), detail ? ": " : "",
			   detail ? detail : "");
	is_told[verdict.objection] = true;
	lock_release();
}

bool window_create(struct window_call call, int *ret)
{
	struct verdict verdict = {0};
	const char *detail = NULL;
	handle_t group = 0;
	int size, rank;

	job_prepare();
	call.comm &= mpi.handle_mask;
	call.info &= mpi.handle_mask;
	if (!mpi.abi || is_erroneous(&call))
		return false;
	mpi.Comm_group(call.comm, &group);
	mpi.Group_size(group, &size);
	mpi.Group_rank(group, &rank);
	verdict.is_required = job.is_required;
	if (call.flavor == FLAVOR_SHARED)
		verdict.objection = OBJECTION_SHARED;
	else if (has_other_job(group))
		verdict.objection = OBJECTION_OTHER_JOB;
	else if (size > RANKS_MAX)
		verdict.objection = OBJECTION_SIZE;
	else
		verdict = try_to_serve(&call, group, size, rank, &detail);
	record(verdict, rank, detail);
	*ret = verdict.objection ? MPI(ERR_OTHER) : 0;
	if (!verdict.objection)
		return true;
	mpi.Group_free(&group);
	if (verdict.is_required)
		error_raise_told(call.comm, *ret);
	return verdict.is_required;
}

/* The library first deletes the attributes, whose callbacks may still ask about the window. */
int window_free(struct window *window, void *handle)
{
	handle_t own = window->handle;
	int ret = mpi.Win_free(&own);

	if (ret)
		return ret;
	handle_store(handle, own);
	mpi.Group_free(&window->group);
	lock_take();
	window_remove(window);
	window_discard(window);
	lock_release();
	release_self();
	return 0;
}
