/* MPI's synchronization calls. */
#include "util/mpi/front/export.h"

#include "util/mpi/window/epoch.h"

static void event_test(handle_t win, const int *is_over)
{
	event_await_signal(win);
	log_poll(*is_over);
}

/* clang-format off */
EXPORT_SYNCHRONIZATION(Win_fence, (int assertions, handle_t win), (assertions, win),
		       epoch_fence(window, assertions), event_fence(win))

EXPORT_SYNCHRONIZATION(Win_post, (handle_t group, int assertions, handle_t win),
		       (group, assertions, win), epoch_post(window, MASKED(group), assertions),
		       event_signal(win))
EXPORT_SYNCHRONIZATION(Win_start, (handle_t group, int assertions, handle_t win),
		       (group, assertions, win), epoch_start(window, MASKED(group), assertions),
		       event_await_signal(win))
EXPORT_SYNCHRONIZATION(Win_complete, (handle_t win), (win), epoch_complete(window),
		       event_signal(win))
EXPORT_SYNCHRONIZATION(Win_wait, (handle_t win), (win), epoch_wait(window), event_await_signal(win))
EXPORT_SYNCHRONIZATION(Win_test, (handle_t win, int *is_over), (win, is_over),
		       epoch_test(window, is_over), event_test(win, is_over))

EXPORT_SYNCHRONIZATION(Win_lock, (int type, int rank, int assertions, handle_t win),
		       (type, rank, assertions, win), epoch_lock(window, type, rank, assertions),
		       event_lock(win, rank))
EXPORT_SYNCHRONIZATION(Win_unlock, (int rank, handle_t win), (rank, win),
		       epoch_unlock(window, rank), event_unlock(win, rank))
EXPORT_ON_WINDOW(Win_lock_all, (int assertions, handle_t win), (assertions, win),
		 epoch_lock_all(window, assertions))
EXPORT_ON_WINDOW(Win_unlock_all, (handle_t win), (win), epoch_unlock_all(window))

EXPORT_SYNCHRONIZATION(Win_flush, (int rank, handle_t win), (rank, win),
		       epoch_flush(window, rank, false), event_access(win, rank))
EXPORT_SYNCHRONIZATION(Win_flush_local, (int rank, handle_t win), (rank, win),
		       epoch_flush(window, rank, true), event_access(win, rank))
EXPORT_ON_WINDOW(Win_flush_all, (handle_t win), (win), epoch_flush_all(window, false))
EXPORT_ON_WINDOW(Win_flush_local_all, (handle_t win), (win), epoch_flush_all(window, true))
EXPORT_ON_WINDOW(Win_sync, (handle_t win), (win), epoch_sync())
/* clang-format on */
