/*
 * A group is known by the hash of its members' ranks, and a collective by its group and its place
 * among that group's collectives. A window is known by the collective that made it.
 */
#include "util/mpi/trace/events.h"

#include <search.h>
#include <stdlib.h>

#include "util/common/random.h"
#include "util/mpi/abi/error.h"

enum event_kind {
	EVENT_MESSAGE = 1,
	EVENT_COLLECTIVE,
	EVENT_LOCK,
	EVENT_SIGNAL,
};

/* Communicators with the same members share one, and it lasts to the end. */
struct group {
	uint64_t hash;
	uint64_t collectives;
	int size;
	/* Negative for a process of another job. */
	int world_ranks[];
};

struct traced_window {
	uint64_t handle;
	uint64_t identity;
	const struct group *group;
	uint64_t fences;
	/* When the first of the locks that it holds was granted. */
	uint64_t locked_at;
	int locks;
	bool is_served;
};

static int own_rank, group_key;
static handle_t world_group;
static void *groups, *traced_windows;
static uint64_t window_count;

static uint64_t event_of(enum event_kind kind, uint64_t subject, uint64_t number)
{
	return random_scramble(random_scramble(subject + kind) + number) | 1;
}

/* Both kinds of item start with their key. */
static int by_key(const void *first, const void *second)
{
	uint64_t one = *(const uint64_t *)first, other = *(const uint64_t *)second;

	return (one > other) - (one < other);
}

static void *needed(void *memory)
{
	if (!memory)
		error_abort("there is no memory for the trace");
	return memory;
}

/* Returns the tree's item with this one's key, and frees this one if that is another. */
static void *adopt(void *item, void **tree)
{
	void *kept = *(void **)needed(tsearch(item, tree, by_key));

	if (kept != item)
		free(item);
	return kept;
}

static struct group *read_group(handle_t comm)
{
	handle_t members = 0;
	struct group *group;
	int size, *ranks;

	mpi.Comm_group(comm, &members);
	mpi.Group_size(members, &size);
	group = needed(calloc(1, sizeof(*group) + (size_t)size * sizeof(int)));
	ranks = needed(calloc((size_t)size, sizeof(int)));
	for (int rank = 0; rank < size; rank++)
		ranks[rank] = rank;
	mpi.Group_translate_ranks(members, size, ranks, world_group, group->world_ranks);
	for (; group->size < size; group->size++)
		group->hash = random_scramble(group->hash +
					      (uint64_t)group->world_ranks[group->size] + 1);
	mpi.Group_free(&members);
	free(ranks);
	return adopt(group, &groups);
}

/* NULL for an intercommunicator. */
static struct group *group_of(handle_t comm)
{
	struct group *group = NULL;
	int is_known = 0, is_inter = 0;

	comm &= mpi.handle_mask;
	mpi.Comm_get_attr(comm, group_key, &group, &is_known);
	if (is_known)
		return group;
	mpi.Comm_test_inter(comm, &is_inter);
	group = is_inter ? NULL : read_group(comm);
	mpi.Comm_set_attr(comm, group_key, group);
	return group;
}

static int world_rank(const struct group *group, int rank)
{
	return group && rank >= 0 && rank < group->size && group->world_ranks[rank] >= 0
		       ? group->world_ranks[rank]
		       : -1;
}

static int keep_group(handle_t comm, int key, void *value, void *extra)
{
	(void)comm, (void)key, (void)value, (void)extra;
	return 0;
}

void events_start(int rank, uint64_t since)
{
	log_open(rank, since);
	if (!log_enter("Init"))
		return;
	own_rank = rank;
	mpi.Comm_group(HANDLE(COMM_WORLD), &world_group);
	mpi.Comm_create_keyval(library_copy_no_attribute, keep_group, &group_key, NULL);
	log_call.entered = since;
	log_return();
	event_barrier(HANDLE(COMM_WORLD));
	log_leave();
}

void events_finish(void)
{
	if (!log_is_open)
		return;
	if (log_enter("Finalize")) {
		log_return();
		event_collective(HANDLE(COMM_WORLD));
		log_leave();
	}
	log_close();
	mpi.Comm_free_keyval(&group_key);
	mpi.Group_free(&world_group);
}

void event_collective(handle_t comm)
{
	struct group *group = group_of(comm);

	if (group)
		log_call.offers = log_call.awaits =
			event_of(EVENT_COLLECTIVE, group->hash, ++group->collectives);
}

void event_barrier(handle_t comm)
{
	event_collective(comm);
	log_call.flags |= RT_TRACE_BARRIER;
}

void event_message(handle_t comm, int rank)
{
	int peer = world_rank(group_of(comm), rank);

	if (peer >= 0)
		log_call.offers = event_of(EVENT_MESSAGE, 0, (uint64_t)peer);
}

void event_await_message(void)
{
	log_call.awaits = event_of(EVENT_MESSAGE, 0, (uint64_t)own_rank);
}

/* NULL for one that another thread has made. */
static struct traced_window *note_window(handle_t win)
{
	uint64_t handle = win & mpi.handle_mask;
	struct traced_window **found = tfind(&handle, &traced_windows, by_key);

	if (!found)
		return NULL;
	log_call.window = (*found)->identity;
	log_call.flags |= (*found)->is_served ? RT_TRACE_SERVED : 0;
	return *found;
}

/* It takes the place of any freed one that had its handle. */
void event_window_made(handle_t comm, handle_t win, bool is_served)
{
	struct traced_window *window = needed(malloc(sizeof(*window)));

	event_collective(comm);
	window->handle = win;
	window = adopt(window, &traced_windows);
	*window = (struct traced_window){win, log_call.offers, group_of(comm),
					 .is_served = is_served};
	note_window(win);
	log_name(window->identity, ++window_count, NULL);
}

void event_window_named(handle_t win, const char *name)
{
	if (note_window(win))
		log_name(log_call.window, 0, name);
}

void event_access(handle_t win, int rank)
{
	const struct traced_window *window = note_window(win);

	log_call.target = window ? world_rank(window->group, rank) : -1;
}

void event_atomic(handle_t win, int rank, int64_t displacement)
{
	event_access(win, rank);
	if (log_call.target >= 0)
		log_count(log_call.target, log_call.window, (uint64_t)displacement);
}

void event_fence(handle_t win)
{
	struct traced_window *window = note_window(win);

	if (window)
		log_call.offers = log_call.awaits =
			event_of(EVENT_COLLECTIVE, window->identity, ++window->fences);
}

void event_lock(handle_t win, int rank)
{
	struct traced_window *window = note_window(win);

	if (!window)
		return;
	log_call.target = world_rank(window->group, rank);
	log_call.awaits = event_of(EVENT_LOCK, window->identity, (uint64_t)rank);
	if (!window->locks++)
		window->locked_at = log_call.left;
}

/* Nobody has waited long for a lock that was held briefly. */
void event_unlock(handle_t win, int rank)
{
	struct traced_window *window = note_window(win);

	if (!window)
		return;
	log_call.target = world_rank(window->group, rank);
	window->locks--;
	if (log_call.left - window->locked_at >= log_brief_time())
		log_call.offers = event_of(EVENT_LOCK, window->identity, (uint64_t)rank);
}

void event_await_signal(handle_t win)
{
	if (note_window(win))
		log_call.awaits = event_of(EVENT_SIGNAL, log_call.window, 0);
}

void event_signal(handle_t win)
{
	event_await_signal(win);
	log_call.offers = log_call.awaits;
}
