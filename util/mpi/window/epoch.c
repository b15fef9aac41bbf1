/*
 * MPI_Win_lock returns with its lock. MPI_Win_lock_all and MPI_Win_start leave each target's until
 * the first operation on it, so they cost nothing for those that are never used.
 */
#include "util/mpi/window/epoch.h"

#include <stdlib.h>

#include "util/mpi/abi/error.h"
#include "util/mpi/window/control.h"

enum held {
	HELD_NONE,
	HELD_SHARED,
	HELD_EXCLUSIVE,
	HELD_AS_GUEST,
};

static int check_assertions(int assertions)
{
	int known = MPI(MODE_NOCHECK) | MPI(MODE_NOSTORE) | MPI(MODE_NOPUT) | MPI(MODE_NOPRECEDE) |
		    MPI(MODE_NOSUCCEED);

	return assertions & ~known ? FAIL(ASSERT, "%d is not a set of assertions", assertions) : 0;
}

static int check_rank(const struct window *window, int rank)
{
	return (unsigned int)rank < (unsigned int)window->size
		       ? 0
		       : FAIL(RANK, "the window has no rank %d", rank);
}

static bool is_accessing(const struct window *window)
{
	return window->epoch > EPOCH_FENCE || window->is_open_to_all;
}

static int check_opening(const struct window *window, int assertions)
{
	return is_accessing(window) ? FAIL(RMA_SYNC, "another access epoch is open")
				    : check_assertions(assertions);
}

static void set_epoch(struct window *window, enum epoch epoch, bool is_open_to_all)
{
	window->epoch = epoch;
	window->is_open_to_all = is_open_to_all;
}

static int take_lock(struct target *target, enum held held)
{
	int ret;

	target->access = ACCESS_OPENING;
	ret = control_lock(target, EPOCH_LOCK_AT,
			   held == HELD_SHARED ? WEIGHT_SHARED : WEIGHT_EXCLUSIVE);
	target->access = ret ? ACCESS_NONE : ACCESS_OPEN;
	target->lock = ret ? HELD_NONE : (uint8_t)held;
	return ret;
}

static int release_lock(struct target *target)
{
	enum held held = target->lock;

	target->lock = HELD_NONE;
	return held ? control_unlock(target, EPOCH_LOCK_AT,
				     held == HELD_SHARED ? WEIGHT_SHARED : WEIGHT_EXCLUSIVE)
		    : 0;
}

static int take_lock_among_all(struct window *window, struct target *target)
{
	bool is_guest = false;
	int ret;

	target->access = ACCESS_OPENING;
	ret = control_lock_or_visit(target, &is_guest);
	target->access = ret ? ACCESS_NONE : ACCESS_OPEN;
	target->lock = ret ? HELD_NONE : is_guest ? HELD_AS_GUEST : HELD_SHARED;
	window->visit_count += is_guest;
	return ret;
}

/* It waits for all its turns at once, since another guest may be waiting behind any of them. */
static int release_as_guest(struct window *window)
{
	struct wait wait = {0};
	int ret = 0;

	for (int rank = 0; window->visit_count; rank = (rank + 1) % window->size) {
		struct target *target = &window->targets[rank];
		bool has_come;
		int failure;

		if (target->lock != HELD_AS_GUEST)
			continue;
		progress_step(&wait);
		failure = control_test_turn(target, &has_come);
		if (!failure && !has_come)
			continue;
		window->visit_count--;
		target->lock = HELD_NONE;
		if (!failure)
			failure = control_unlock(target, EPOCH_LOCK_AT, WEIGHT_SHARED);
		ret = ret ? ret : failure;
	}
	return ret;
}

int epoch_open(struct window *window, struct target *target)
{
	struct wait wait = {0};
	int ret;

	while (target->access == ACCESS_OPENING)
		progress_step(&wait);
	if (epoch_is_open(window, target))
		return 0;
	if (window->epoch == EPOCH_FENCE) {
		window->is_open_to_all = true;
		return 0;
	}
	if (window->epoch == EPOCH_LOCK_ALL)
		return take_lock_among_all(window, target);
	if (target->access != ACCESS_AWAITS_POST)
		return FAIL(RMA_SYNC, "no epoch is open to rank %d", target->rank);
	target->access = ACCESS_OPENING;
	ret = control_await_post(window, target);
	target->access = ret ? ACCESS_AWAITS_POST : ACCESS_OPEN;
	return ret;
}

static int take_errors(struct window *window)
{
	int ret = 0;

	for (int rank = 0; window->traffic.failed_count; rank++) {
		int failure = transfer_take_error(&window->targets[rank]);

		ret = ret ? ret : failure;
	}
	return ret;
}

/* Target by target, since other threads may never let all be done at once. */
static int flush_targets(struct window *window)
{
	int ret = 0, failure;

	for (int rank = 0; rank < window->size && window->traffic.outstanding; rank++) {
		failure = transfer_flush(&window->targets[rank]);
		ret = ret ? ret : failure;
	}
	failure = take_errors(window);
	return ret ? ret : failure;
}

static int flush_and_barrier(struct window *window)
{
	int ret = flush_targets(window);

	atomic_thread_fence(memory_order_seq_cst);
	return ret ? ret : control_barrier(window);
}

int epoch_fence(struct window *window, int assertions)
{
	int ret = window->epoch > EPOCH_FENCE || window->is_exposed
			  ? FAIL(RMA_SYNC, "an epoch of another kind is open")
			  : check_assertions(assertions);

	if (ret)
		return ret;
	set_epoch(window, assertions & MPI(MODE_NOSUCCEED) ? EPOCH_NONE : EPOCH_FENCE, false);
	return flush_and_barrier(window);
}

int epoch_close_window(struct window *window)
{
	int ret = is_accessing(window) || window->is_exposed
			  ? FAIL(RMA_SYNC, "an epoch is still open")
			  : flush_and_barrier(window);

	return ret ? ret : flush_targets(window);
}

/* Gives the group's members as ranks of the window, for free(). */
static int translate(const struct window *window, handle_t group, int **ranks, int *count)
{
	int *members;

	if (!group || group == HANDLE(GROUP_NULL))
		return FAIL(GROUP, "the group is null");
	mpi.Group_size(group, count);
	members = reallocarray(NULL, 2 * (size_t)*count + 1, sizeof(*members));
	if (!members)
		return FAIL_FOR_MEMORY();
	for (int i = 0; i < *count; i++)
		members[*count + i] = i;
	if (*count)
		mpi.Group_translate_ranks(group, *count, members + *count, window->group, members);
	for (int i = 0; i < *count; i++) {
		if (members[i] == MPI(UNDEFINED)) {
			free(members);
			return FAIL(GROUP, "member %d of the group is not in the window", i);
		}
	}
	*ranks = members;
	return 0;
}

int epoch_post(struct window *window, handle_t group, int assertions)
{
	int ret = window->is_exposed || (window->epoch == EPOCH_FENCE && window->is_open_to_all)
			  ? FAIL(RMA_SYNC, "another exposure epoch is open")
			  : check_assertions(assertions);
	int *ranks, count;

	if (!ret)
		ret = translate(window, group, &ranks, &count);
	if (ret)
		return ret;
	window->is_exposed = true;
	window->completes_due += (uint32_t)count;
	atomic_thread_fence(memory_order_seq_cst);
	for (int i = 0; i < count && !ret && !(assertions & MPI(MODE_NOCHECK)); i++)
		ret = control_signal_post(window, &window->targets[ranks[i]]);
	progress_release();
	free(window->origin_ranks);
	window->origin_ranks = ranks;
	window->origin_count = count;
	return ret;
}

int epoch_start(struct window *window, handle_t group, int assertions)
{
	int ret = check_opening(window, assertions);
	int *ranks, count;

	if (!ret)
		ret = translate(window, group, &ranks, &count);
	if (ret)
		return ret;
	set_epoch(window, EPOCH_START, false);
	window->access_ranks = ranks;
	window->access_count = count;
	for (int i = 0; i < count; i++)
		window->targets[ranks[i]].access =
			assertions & MPI(MODE_NOCHECK) ? ACCESS_OPEN : ACCESS_AWAITS_POST;
	return 0;
}

/* A target must have posted before it is told, or it would count this for its last epoch. */
int epoch_complete(struct window *window)
{
	int ret = 0, failure;

	if (window->epoch != EPOCH_START)
		return FAIL(RMA_SYNC, "MPI_Win_start has opened no epoch");
	for (int i = 0; i < window->access_count; i++) {
		struct target *target = &window->targets[window->access_ranks[i]];

		failure = epoch_open(window, target);
		if (!failure)
			failure = control_signal_complete(target);
		target->access = ACCESS_NONE;
		ret = ret ? ret : failure;
	}
	failure = flush_targets(window);
	free(window->access_ranks);
	window->access_ranks = NULL;
	window->access_count = 0;
	set_epoch(window, EPOCH_NONE, false);
	return ret ? ret : failure;
}

int epoch_test(struct window *window, int *is_over)
{
	if (!window->is_exposed)
		return FAIL(RMA_SYNC, "MPI_Win_post has opened no epoch");
	if (!is_over)
		return FAIL(ARG, "there is no place for the flag");
	if (window->control->completes != window->completes_due)
		progress_both();
	*is_over = window->control->completes == window->completes_due;
	window->is_exposed = !*is_over;
	return take_errors(window);
}

int epoch_wait(struct window *window)
{
	int ret = window->is_exposed ? control_await_completes(window) : 0, is_over;

	return ret ? ret : epoch_test(window, &is_over);
}

int epoch_lock(struct window *window, int type, int rank, int assertions)
{
	int ret = window->epoch == EPOCH_LOCK ? check_assertions(assertions)
					      : check_opening(window, assertions);
	struct target *target;

	if (!ret && type != MPI(LOCK_SHARED) && type != MPI(LOCK_EXCLUSIVE))
		ret = FAIL(LOCKTYPE, "%d is not a type of lock", type);
	if (ret || rank == MPI(PROC_NULL))
		return ret;
	ret = check_rank(window, rank);
	if (ret)
		return ret;
	target = &window->targets[rank];
	if (target->access)
		return FAIL(RMA_SYNC, "rank %d is locked already", rank);
	window->epoch = EPOCH_LOCK;
	window->access_count++;
	if (assertions & MPI(MODE_NOCHECK))
		target->access = ACCESS_OPEN;
	else
		ret = take_lock(target, type == MPI(LOCK_SHARED) ? HELD_SHARED : HELD_EXCLUSIVE);
	if (ret && !--window->access_count)
		window->epoch = EPOCH_NONE;
	return ret;
}

int epoch_unlock(struct window *window, int rank)
{
	struct target *target;
	int ret, failure;

	if (rank == MPI(PROC_NULL))
		return 0;
	ret = check_rank(window, rank);
	if (ret)
		return ret;
	target = &window->targets[rank];
	if (window->epoch != EPOCH_LOCK || target->access != ACCESS_OPEN)
		return FAIL(RMA_SYNC, "MPI_Win_lock has not locked rank %d", rank);
	ret = release_lock(target);
	failure = transfer_flush(target);
	target->access = ACCESS_NONE;
	if (!--window->access_count)
		window->epoch = EPOCH_NONE;
	progress_idle();
	return ret ? ret : failure;
}

/* The rank's own lock is taken now, since it also guards loads and stores. */
int epoch_lock_all(struct window *window, int assertions)
{
	int ret = check_opening(window, assertions);

	if (ret)
		return ret;
	set_epoch(window, EPOCH_LOCK_ALL, assertions & MPI(MODE_NOCHECK));
	ret = epoch_open(window, &window->targets[window->rank]);
	if (ret)
		set_epoch(window, EPOCH_NONE, false);
	return ret;
}

int epoch_unlock_all(struct window *window)
{
	int ret = 0, failure;

	if (window->epoch != EPOCH_LOCK_ALL)
		return FAIL(RMA_SYNC, "MPI_Win_lock_all has opened no epoch");
	for (int rank = 0; rank < window->size && !window->is_open_to_all; rank++) {
		struct target *target = &window->targets[rank];

		failure = target->lock == HELD_AS_GUEST ? control_end_visit(target)
							: release_lock(target);
		target->access = ACCESS_NONE;
		ret = ret ? ret : failure;
	}
	failure = release_as_guest(window);
	ret = ret ? ret : failure;
	failure = flush_targets(window);
	set_epoch(window, EPOCH_NONE, false);
	progress_idle();
	return ret ? ret : failure;
}

static __attribute__((cold)) int refuse_flush(const struct window *window, int rank)
{
	int ret = rank == MPI(PROC_NULL) ? 0 : check_rank(window, rank);

	return ret || rank == MPI(PROC_NULL) ? ret : FAIL(RMA_SYNC, "rank %d is not locked", rank);
}

int epoch_flush(struct window *window, int rank, bool is_local)
{
	struct target *target;

	if ((unsigned int)rank >= (unsigned int)window->size)
		return refuse_flush(window, rank);
	target = &window->targets[rank];
	if (window->epoch != EPOCH_LOCK_ALL && (window->epoch != EPOCH_LOCK || !target->access))
		return refuse_flush(window, rank);
	/* A prompt reply ends a wait before that has polled the library. */
	progress_idle();
	if (target->ended == target->posted && !target->has_failed)
		return 0;
	if (!is_local)
		return transfer_wait_for(target, target->posted);
	progress_release_soon();
	return transfer_wait_for(target, target->borrowed > target->ended ? target->borrowed : 0);
}

int epoch_flush_all(struct window *window, bool is_local)
{
	if (window->epoch != EPOCH_LOCK && window->epoch != EPOCH_LOCK_ALL)
		return FAIL(RMA_SYNC, "no rank is locked");
	progress_idle();
	if (!is_local || window->traffic.has_borrowed)
		return flush_targets(window);
	progress_release_soon();
	return take_errors(window);
}

int epoch_sync(void)
{
	atomic_thread_fence(memory_order_seq_cst);
	progress_release();
	progress_idle();
	return 0;
}
