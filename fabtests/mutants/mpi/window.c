/* Follows windows from creation to MPI_Win_free. */
#include "fabtests/mutants/mpi/window.h"

#include <stdlib.h>
#include <string.h>

#include "fabtests/mutants/mpi/queue.h"
#include "fabtests/mutants/mpi/variant.h"

static pthread_mutex_t windows_mutex = PTHREAD_MUTEX_INITIALIZER;
static struct window *windows;

struct window *window_find(MPI_Win handle)
{
	struct window *window;

	if (variant == VARIANT_NONE)
		return NULL;
	pthread_mutex_lock(&windows_mutex);
	window = windows;
	while (window && window->handle != handle)
		window = window->next;
	pthread_mutex_unlock(&windows_mutex);
	return window;
}

void window_for_each(void (*visit)(struct window *window, void *context), void *context)
{
	pthread_mutex_lock(&windows_mutex);
	for (struct window *window = windows; window; window = window->next)
		visit(window, context);
	pthread_mutex_unlock(&windows_mutex);
}

bool window_has_rank(const struct window *window, int rank)
{
	return window && rank >= 0 && rank < window->size;
}

void window_settle(struct window *window)
{
	enum debt debt = window ? atomic_exchange(&window->debt, DEBT_NONE) : DEBT_NONE;

	if (debt == DEBT_WAIT)
		PMPI_Win_wait(window->handle);
	else if (debt == DEBT_UNLOCK_ALL)
		PMPI_Win_unlock_all(window->handle);
}

static void window_read_ordering(struct window *window, MPI_Info info)
{
	char value[64];
	int found = 0;

	if (info != MPI_INFO_NULL)
		PMPI_Info_get(info, "accumulate_ordering", sizeof(value) - 1, value, &found);
	if (!found)
		return;
	if (strcmp(value, "none") == 0)
		window->ordering = ORDERING_NONE;
	else if (strstr(value, "rar") && strstr(value, "raw") && strstr(value, "war") &&
		 strstr(value, "waw"))
		window->ordering = ORDERING_FULL;
	else
		window->ordering = ORDERING_PARTIAL;
}

static void window_leak_ordering(struct window *window)
{
	static atomic_bool unordered;

	if (window->ordering == ORDERING_NONE)
		unordered = true;
	if (unordered)
		window->ordering = ORDERING_NONE;
}

static void window_gather_peers(struct window *window, MPI_Comm comm, MPI_Aint bytes, int unit)
{
	MPI_Aint own[2] = {bytes, unit};
	MPI_Aint(*all)[2] = must_allocate(window->size, sizeof(own));

	PMPI_Allgather(own, 2, MPI_AINT, all, 2, MPI_AINT, comm);
	window->peers = must_allocate(window->size, sizeof(*window->peers));
	for (int rank = 0; rank < window->size; rank++) {
		window->peers[rank].bytes = all[rank][0];
		window->peers[rank].unit = all[rank][1];
		pthread_mutex_init(&window->peers[rank].mutex, NULL);
	}
	free(all);
}

static void window_add(MPI_Win handle, int flavor, MPI_Aint bytes, int unit, MPI_Info info,
		       MPI_Comm comm)
{
	struct window *window;
	void *base;

	if (variant == VARIANT_NONE)
		return;
	window = must_allocate(1, sizeof(*window));
	window->handle = handle;
	window->flavor = flavor;
	window->guard = MPI_WIN_NULL;
	pthread_mutex_init(&window->mutex, NULL);
	PMPI_Comm_rank(comm, &window->rank);
	PMPI_Comm_size(comm, &window->size);
	window_gather_peers(window, comm, bytes, unit);
	window_read_ordering(window, info);
	if (variant == VARIANT_ORDER_HINT_LEAKS)
		window_leak_ordering(window);
	if (variant == VARIANT_TWO_ATOMIC_DOMAINS || variant == VARIANT_LONG_ACCUMULATE_APART)
		PMPI_Win_allocate(sizeof(uint64_t), 1, MPI_INFO_NULL, comm, &base, &window->guard);

	pthread_mutex_lock(&windows_mutex);
	window->next = windows;
	windows = window;
	pthread_mutex_unlock(&windows_mutex);
}

static void window_remove(struct window *window)
{
	struct window **link = &windows;

	pthread_mutex_lock(&windows_mutex);
	while (*link != window)
		link = &(*link)->next;
	*link = window->next;
	pthread_mutex_unlock(&windows_mutex);

	window_settle(window);
	if (window->guard != MPI_WIN_NULL)
		PMPI_Win_free(&window->guard);
	while (window->layout_count)
		PMPI_Type_free(&window->layouts[--window->layout_count]);
	list_free(&window->held);
	list_free(&window->sent);
	free(window->peers);
	free(window);
}

int MPI_Win_create(void *base, MPI_Aint size, int unit, MPI_Info info, MPI_Comm comm, MPI_Win *win)
{
	int ret = PMPI_Win_create(base, size, unit, info, comm, win);

	if (!ret)
		window_add(*win, MPI_WIN_FLAVOR_CREATE, size, unit, info, comm);
	return ret;
}

int MPI_Win_allocate(MPI_Aint size, int unit, MPI_Info info, MPI_Comm comm, void *base,
		     MPI_Win *win)
{
	int ret = PMPI_Win_allocate(size, unit, info, comm, base, win);

	if (!ret)
		window_add(*win, MPI_WIN_FLAVOR_ALLOCATE, size, unit, info, comm);
	return ret;
}

int MPI_Win_allocate_shared(MPI_Aint size, int unit, MPI_Info info, MPI_Comm comm, void *base,
			    MPI_Win *win)
{
	int ret = PMPI_Win_allocate_shared(size, unit, info, comm, base, win);

	if (!ret)
		window_add(*win, MPI_WIN_FLAVOR_SHARED, size, unit, info, comm);
	return ret;
}

int MPI_Win_create_dynamic(MPI_Info info, MPI_Comm comm, MPI_Win *win)
{
	int ret = PMPI_Win_create_dynamic(info, comm, win);

	if (!ret)
		window_add(*win, MPI_WIN_FLAVOR_DYNAMIC, 0, 1, info, comm);
	return ret;
}

int MPI_Win_set_info(MPI_Win win, MPI_Info info)
{
	struct window *window = window_find(win);

	if (window)
		window_read_ordering(window, info);
	return PMPI_Win_set_info(win, info);
}

int MPI_Win_free(MPI_Win *win)
{
	struct window *window = win ? window_find(*win) : NULL;

	if (window)
		window_remove(window);
	return PMPI_Win_free(win);
}
