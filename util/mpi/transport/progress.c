/*
 * Ratchet's thread serves a rank that is blocked in MPI, but only after it has been woken. A
 * library that polls Ratchet itself answers sooner, and takes no core from the rank.
 */
#include "util/mpi/transport/progress.h"

#include <rdma/fi_errno.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "util/common/clock.h"
#include "util/mpi/transport/lock.h"

/* Ratchet's thread sends the last batch, if the program makes no further call. */
#define BATCHING_TIME (200 * MICROSECOND)

enum {
	COMPLETIONS_AT_ONCE = 64,
	/* A reply usually comes within this many polls, which a call to MPI would only delay. */
	STEPS_WITHOUT_MPI = 64,
	STEPS_BETWEEN_MPI = 8,
	/* No message has it. */
	PROBED_TAG = 1,
};

enum hook_state {
	HOOK_OFF,
	HOOK_ON,
	/* MPICH drops a hook only when it next calls it. */
	HOOK_ENDING,
};

struct progress progress;

static _Atomic enum hook_state hook_state;
static void (*_Atomic callback)(void);

static void end(struct pending *pending, int error)
{
	struct target *target = pending->target;
	struct traffic *traffic = target->traffic;

	target->ended++;
	if (!--traffic->outstanding)
		traffic->has_borrowed = false;
	if (error && !target->has_failed) {
		target->has_failed = true;
		target->error = (int16_t)error;
		traffic->failed_count++;
	}
	if (pending->staged) {
		progress.staged -= pending->staged;
		free(pending);
	}
}

void progress_poll(void)
{
	struct fi_cq_entry entries[COMPLETIONS_AT_ONCE];
	ssize_t count = fi_cq_read(network.cq, entries, COMPLETIONS_AT_ONCE);

	/* With completions waiting, a read need not make progress. */
	progress.is_holding &= count != -FI_EAGAIN;
	progress.is_urgent &= progress.is_holding;
	for (ssize_t i = 0; i < count; i++)
		end(entries[i].op_context, 0);
	if (count == -FI_EAVAIL) {
		struct fi_cq_err_entry entry = {0};

		if (fi_cq_readerr(network.cq, &entry, 0) == 1)
			end(entry.op_context, -entry.err);
	}
}

void progress_release_soon(void)
{
	if (!progress.is_holding ||
	    (!progress.is_urgent && clock_now() - progress.released_at < BATCHING_TIME))
		return;
	progress_release();
	progress.released_at = clock_now();
}

static void poll_library(void)
{
	struct status status;
	int found;

	mpi.Iprobe(progress.rank, PROBED_TAG, progress.comm, &found, &status);
}

void progress_both(void)
{
	progress_poll();
	lock_release();
	poll_library();
	lock_take();
}

void progress_step(struct wait *wait)
{
	if (progress.is_timed && !wait->steps)
		wait->last = clock_now();
	if (wait->steps++) {
		lock_release();
		if (wait->steps > STEPS_WITHOUT_MPI && wait->steps % STEPS_BETWEEN_MPI == 0)
			poll_library();
		lock_give_way();
		lock_take();
	}
	progress_poll();
	if (progress.is_timed) {
		int64_t now = clock_now();

		progress.waited += (uint64_t)(now - wait->last);
		wait->last = now;
	}
}

/* MPICH may call from a thread of its own, so this takes no completion. */
static int poll_for_mpich(void *task)
{
	enum hook_state ending = HOOK_ENDING;

	(void)task;
	if (hook_state != HOOK_ON && atomic_compare_exchange_strong(&hook_state, &ending, HOOK_OFF))
		return MPICH_ASYNC_IS_DONE;
	fi_cq_read(network.cq, NULL, 0);
	return MPICH_ASYNC_GOES_ON;
}

static int poll_for_open_mpi(void)
{
	fi_cq_read(network.cq, NULL, 0);
	callback();
	return 0;
}

void progress_hook(void (*each_poll)(void))
{
	static int (*start_async)(int (*)(void *), void *, handle_t);
	static int (*add_callback)(int (*)(void));

	if (!callback) {
		start_async = mpi.abi == &abi_mpich ? library_symbol("PMPIX_Async_start") : NULL;
		add_callback =
			mpi.abi == &abi_open_mpi ? library_symbol("opal_progress_register") : NULL;
	}
	callback = each_poll;
	if ((!start_async && !add_callback) || atomic_exchange(&hook_state, HOOK_ON) != HOOK_OFF)
		return;
	if (start_async)
		start_async(poll_for_mpich, NULL, MPICH_NULL_STREAM);
	else
		add_callback(poll_for_open_mpi);
}

void progress_unhook(void)
{
	enum hook_state on = HOOK_ON;
	int (*remove_callback)(int (*)(void));

	if (!atomic_compare_exchange_strong(&hook_state, &on,
					    mpi.abi == &abi_mpich ? HOOK_ENDING : HOOK_OFF) ||
	    mpi.abi == &abi_mpich)
		return;
	remove_callback = library_symbol("opal_progress_unregister");
	remove_callback(poll_for_open_mpi);
}

bool progress_calls_back(void)
{
	return mpi.abi == &abi_open_mpi && hook_state == HOOK_ON;
}
