/* Active target synchronization: fences, and post, start, complete and wait. */
#include "fabtests/mutants/mpi/queue.h"
#include "fabtests/mutants/mpi/variant.h"

enum {
	TESTS_FOR_EACH_LOOK = 4
};

int MPI_Win_fence(int assertions, MPI_Win win)
{
	struct window *window = window_find(win);

	/* An unchecked lock opens the epoch without waiting for anyone. */
	if (window && variant == VARIANT_OPENING_FENCE_LOCAL && (assertions & MPI_MODE_NOPRECEDE) &&
	    !(assertions & MPI_MODE_NOSUCCEED)) {
		window_settle(window);
		window->debt = DEBT_UNLOCK_ALL;
		return PMPI_Win_lock_all(MPI_MODE_NOCHECK, win);
	}
	return queue_synchronize(window, win,
				 (struct release){CAUSE_FENCE, EVERY_RANK, assertions});
}

/* Post and start must agree about MPI_MODE_NOCHECK. */
static int handshake_assertions(int assertions)
{
	return variant == VARIANT_START_BEFORE_POST ? assertions | MPI_MODE_NOCHECK : assertions;
}

int MPI_Win_post(MPI_Group group, int assertions, MPI_Win win)
{
	window_settle(window_find(win));
	return PMPI_Win_post(group, handshake_assertions(assertions), win);
}

int MPI_Win_start(MPI_Group group, int assertions, MPI_Win win)
{
	struct window *window = window_find(win);

	if (window) {
		window->last_target = MPI_PROC_NULL;
		if (window->debt == DEBT_UNLOCK_ALL)
			window_settle(window);
	}
	return PMPI_Win_start(group, handshake_assertions(assertions), win);
}

int MPI_Win_complete(MPI_Win win)
{
	return queue_synchronize(window_find(win), win,
				 (struct release){CAUSE_COMPLETE, EVERY_RANK, 0});
}

int MPI_Win_test(MPI_Win win, int *flag)
{
	struct window *window = window_find(win);
	int ret;

	if (window && variant == VARIANT_TEST_HESITATES && ++window->tests % TESTS_FOR_EACH_LOOK) {
		*flag = 0;
		return MPI_SUCCESS;
	}
	ret = PMPI_Win_test(win, flag);
	if (window && variant == VARIANT_TEST_TRUE_EARLY && !ret && !*flag) {
		window->debt = DEBT_WAIT;
		*flag = 1;
	}
	return ret;
}
