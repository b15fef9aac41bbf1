/*
 * MPI_Wait must call back for a request to complete: through the request's own poll function in
 * MPICH's family, and through the progress hook in Open MPI. With neither, the call waits itself.
 */
#include "util/mpi/window/request.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "util/mpi/abi/error.h"
#include "util/mpi/transport/lock.h"

struct request {
	handle_t handle;
	struct request *next;
	struct target *target;
	/* Of the target's operations. */
	uint64_t count;
	int error;
	atomic_bool is_complete;
	/* The library's, and this file's until it is complete. */
	atomic_int references;
};

typedef int start_polled_function(query_function *, free_function *, cancel_function *,
				  poll_function *, wait_function *, void *, handle_t *);

/* Those that are not complete. The hook reads this without the lock. */
static struct request *_Atomic active;
static bool is_advancing;

static int query(void *state, struct status *status)
{
	mpi.Status_set_cancelled(status, 0);
	mpi.Status_set_elements(status, mpi.datatypes[TYPE_BYTE], 0);
	return ((struct request *)state)->error;
}

static int release(void *state)
{
	if (!--((struct request *)state)->references)
		free(state);
	return 0;
}

static int cancel(void *state, int is_complete)
{
	(void)state, (void)is_complete;
	return 0;
}

static void complete(struct request *request)
{
	request->is_complete = true;
	mpi.Grequest_complete(request->handle);
	release(request);
}

/* The target keeps a failure too, for the window's error handler. */
void requests_advance(void)
{
	struct request *waiting = NULL, *next;

	if (is_advancing)
		return;
	is_advancing = true;
	for (struct request *request = active; request; request = next) {
		next = request->next;
		if (target_has_ended(request->target, request->count)) {
			request->error = request->target->has_failed ? MPI(ERR_OTHER) : 0;
			complete(request);
		} else {
			request->next = waiting;
			waiting = request;
		}
	}
	active = waiting;
	is_advancing = false;
}

void requests_poll(void)
{
	if (!active || !lock_try())
		return;
	progress_poll();
	requests_advance();
	lock_release();
}

static int poll_one(void *state, struct status *status)
{
	(void)state, (void)status;
	requests_poll();
	return 0;
}

static int wait_for_all(int count, void **states, double timeout, struct status *status)
{
	(void)timeout, (void)status;
	for (int i = 0; i < count; i++)
		while (!((struct request *)states[i])->is_complete)
			requests_poll();
	return 0;
}

static start_polled_function *find_start_polled(void)
{
	static start_polled_function *function;
	static bool is_known;

	if (!is_known && mpi.abi == &abi_mpich)
		function = library_symbol("PMPIX_Grequest_start");
	is_known = true;
	return function;
}

int request_start(struct window *window, int rank, void *handle)
{
	struct target *target = rank == MPI(PROC_NULL) ? NULL : &window->targets[rank];
	bool is_due = !target || target->borrowed <= target->ended;
	start_polled_function *start_polled = find_start_polled();
	struct request *request;
	int ret = 0;

	if (!is_due && !start_polled && !progress_calls_back()) {
		ret = transfer_wait_for(target, target->borrowed);
		is_due = true;
	}
	request = ret ? NULL : malloc(sizeof(*request));
	if (!request)
		return ret ? ret : FAIL_FOR_MEMORY();
	*request = (struct request){
		.target = target, .count = target ? target->borrowed : 0, .references = 2};
	if (start_polled && !is_due)
		ret = start_polled(query, release, cancel, poll_one, wait_for_all, request,
				   &request->handle);
	else
		ret = mpi.Grequest_start(query, release, cancel, request, &request->handle);
	if (ret) {
		free(request);
		return FAIL(OTHER, "the MPI library has no more requests");
	}
	handle_store(handle, request->handle);
	if (is_due) {
		complete(request);
	} else {
		request->next = active;
		active = request;
	}
	progress_idle();
	return 0;
}
