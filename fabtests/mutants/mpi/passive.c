/* Passive target synchronization: locks and flushes. */
#include <sched.h>

#include "fabtests/mutants/mpi/queue.h"
#include "fabtests/mutants/mpi/variant.h"

static int peer_take_pending_lock(struct window *window, int rank)
{
	struct peer *peer = &window->peers[rank];
	int ret = MPI_SUCCESS;

	pthread_mutex_lock(&peer->mutex);
	if (peer->lock_pending)
		ret = PMPI_Win_lock(peer->lock_type, rank, peer->lock_assertions, window->handle);
	peer->lock_pending = false;
	pthread_mutex_unlock(&peer->mutex);
	return ret;
}

int window_take_pending_locks(struct window *window, int rank)
{
	int ret = MPI_SUCCESS;

	if (!window || variant != VARIANT_LAZY_LOCK)
		return ret;
	for (int peer = 0; peer < window->size && !ret; peer++)
		if (rank == EVERY_RANK || rank == peer)
			ret = peer_take_pending_lock(window, peer);
	return ret;
}

static void peer_put_off_lock(struct peer *peer, int type)
{
	pthread_mutex_lock(&peer->mutex);
	peer->lock_pending = true;
	peer->lock_type = type;
	pthread_mutex_unlock(&peer->mutex);
}

int MPI_Win_lock(int type, int rank, int assertions, MPI_Win win)
{
	struct window *window = window_find(win);
	int ret = MPI_SUCCESS;

	if (!window_has_rank(window, rank))
		return PMPI_Win_lock(type, rank, assertions, win);
	window_settle(window);
	window->peers[rank].lock_assertions = assertions;
	window->peers[rank].locked_exclusively = type == MPI_LOCK_EXCLUSIVE;
	if ((variant == VARIANT_SELF_LOCK_SHARED && rank == window->rank) ||
	    (variant == VARIANT_SECOND_LOCK_SHARED && window->locks_held))
		type = MPI_LOCK_SHARED;
	if (variant == VARIANT_SHARED_LOCK_UNCHECKED && type == MPI_LOCK_SHARED)
		assertions |= MPI_MODE_NOCHECK;
	/* A lock on memory that the caller can load and store is never put off. */
	if (variant == VARIANT_LAZY_LOCK && rank != window->rank &&
	    window->flavor != MPI_WIN_FLAVOR_SHARED)
		peer_put_off_lock(&window->peers[rank], type);
	else
		ret = PMPI_Win_lock(type, rank, assertions, win);
	if (!ret)
		window->locks_held++;
	return ret;
}

int MPI_Win_lock_all(int assertions, MPI_Win win)
{
	struct window *window = window_find(win);
	int ret;

	window_settle(window);
	if (variant == VARIANT_LOCK_ALL_UNCHECKED)
		assertions |= MPI_MODE_NOCHECK;
	ret = PMPI_Win_lock_all(assertions, win);
	if (window && !ret)
		window->locks_held = window->size;
	return ret;
}

static void forget_updates(struct window *window, int rank)
{
	for (int peer = 0; peer < window->size; peer++)
		if (rank == EVERY_RANK || rank == peer)
			window->peers[peer].updated = false;
}

static void forget_updates_to(struct window *window, void *rank)
{
	forget_updates(window, *(const int *)rank);
}

/* The real library takes what is still held only in an epoch, so a second one follows. */
static int give_up_lock_early(struct window *window, int rank)
{
	bool holds;
	int ret;

	pthread_mutex_lock(&window->mutex);
	holds = window->held.length;
	pthread_mutex_unlock(&window->mutex);
	if (!holds || window->locks_held != 1 || !window->peers[rank].locked_exclusively)
		return MPI_SUCCESS;
	ret = PMPI_Win_unlock(rank, window->handle);
	sched_yield();
	return ret ? ret
		   : PMPI_Win_lock(MPI_LOCK_SHARED, rank, window->peers[rank].lock_assertions,
				   window->handle);
}

static int passive_synchronize(enum cause cause, int rank, MPI_Win win)
{
	struct window *window = window_find(win);
	int ret = window_take_pending_locks(window, rank);

	if (variant == VARIANT_UNLOCK_BEFORE_UPDATES && cause == CAUSE_UNLOCK &&
	    window_has_rank(window, rank))
		ret = give_up_lock_early(window, rank);
	if (!ret)
		ret = queue_synchronize(window, win, (struct release){cause, rank, 0});
	if (variant == VARIANT_FLUSH_SKIPS_READS && window && cause != CAUSE_FLUSH_LOCAL)
		forget_updates(window, rank);
	if (variant == VARIANT_FLUSH_CLEARS_OTHER_WINDOWS && cause == CAUSE_FLUSH)
		window_for_each(forget_updates_to, &rank);
	if (ret || !window || cause != CAUSE_UNLOCK)
		return ret;
	if (rank == EVERY_RANK)
		window->locks_held = 0;
	else if (window_has_rank(window, rank))
		window->locks_held--;
	return ret;
}

int MPI_Win_unlock(int rank, MPI_Win win)
{
	return passive_synchronize(CAUSE_UNLOCK, rank, win);
}

int MPI_Win_unlock_all(MPI_Win win)
{
	return passive_synchronize(CAUSE_UNLOCK, EVERY_RANK, win);
}

int MPI_Win_flush(int rank, MPI_Win win)
{
	return passive_synchronize(CAUSE_FLUSH, rank, win);
}

int MPI_Win_flush_all(MPI_Win win)
{
	return passive_synchronize(CAUSE_FLUSH, EVERY_RANK, win);
}

int MPI_Win_flush_local(int rank, MPI_Win win)
{
	return passive_synchronize(CAUSE_FLUSH_LOCAL, rank, win);
}

int MPI_Win_flush_local_all(MPI_Win win)
{
	return passive_synchronize(CAUSE_FLUSH_LOCAL, EVERY_RANK, win);
}

/* The real library refuses this outside a passive epoch, so it must have seen the lock. */
int MPI_Win_sync(MPI_Win win)
{
	int ret = window_take_pending_locks(window_find(win), EVERY_RANK);

	return ret ? ret : PMPI_Win_sync(win);
}
