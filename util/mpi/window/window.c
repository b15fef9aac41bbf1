/* The table of windows, and what a window knows by itself. */
#include "util/mpi/window/window.h"

#include <search.h>
#include <stdlib.h>

#include "util/mpi/abi/error.h"

struct window *windows[WINDOW_BUCKETS];

/* At the front, since a handle may be given out again before its last window has been removed. */
void window_add(struct window *window)
{
	window->next = *window_bucket(window->handle);
	*window_bucket(window->handle) = window;
}

void window_remove(struct window *window)
{
	struct window **link = window_bucket(window->handle);

	while (*link && *link != window)
		link = &(*link)->next;
	if (*link)
		*link = window->next;
}

void window_discard(struct window *window)
{
	for (int rank = 0; rank < window->size; rank++)
		transfer_disconnect(&window->targets[rank]);
	if (window->data_mr)
		fi_close(&window->data_mr->fid);
	if (window->control_mr)
		fi_close(&window->control_mr->fid);
	tdestroy(window->attachments, free);
	free(window->access_ranks);
	free(window->origin_ranks);
	free(window);
}

void *window_attribute(struct window *window, int key)
{
	if (key == MPI(WIN_BASE))
		return &window->base;
	if (key == MPI(WIN_SIZE))
		return &window->bytes;
	if (key == MPI(WIN_DISP_UNIT))
		return &window->unit;
	if (key == MPI(WIN_CREATE_FLAVOR))
		return &window->flavor;
	return key == MPI(WIN_MODEL) ? &window->model : NULL;
}

int window_get_group(const struct window *window, void *group)
{
	handle_t copy = 0;

	if (!group)
		return FAIL(ARG, "there is no place for the group");
	mpi.Group_union(window->group, window->group, &copy);
	handle_store(group, copy);
	return 0;
}

/* A size of 0 tells the caller that it cannot reach that rank's memory with loads and stores. */
int window_shared_query(const struct window *window, int rank, int64_t *size, int64_t *unit,
			void **base)
{
	bool is_own = rank == window->rank || (rank == MPI(PROC_NULL) && window->size == 1);

	if (window->flavor == MPI(WIN_FLAVOR_DYNAMIC))
		return FAIL(RMA_FLAVOR, "the window is dynamic");
	if (rank != MPI(PROC_NULL) && (rank < 0 || rank >= window->size))
		return FAIL(RANK, "the window has no rank %d", rank);
	*size = is_own ? window->bytes : 0;
	*unit = window->targets[rank < 0 ? 0 : rank].unit;
	*base = is_own ? window->base : NULL;
	return 0;
}

/* Those that overlap are equal. */
static int compare_attachments(const void *first, const void *second)
{
	const struct attachment *one = first, *other = second;

	if (one->start < other->start)
		return other->start - one->start < one->size ? 0 : -1;
	return one->start == other->start || one->start - other->start < other->size ? 0 : 1;
}

/* The whole address space is registered already, so this only keeps the books. */
int window_attach(struct window *window, void *base, int64_t size)
{
	struct attachment *attachment, **found;

	if (window->flavor != MPI(WIN_FLAVOR_DYNAMIC))
		return FAIL(RMA_FLAVOR, "the window is not dynamic");
	if (size < 0)
		return FAIL(SIZE, "the size is negative");
	attachment = malloc(sizeof(*attachment));
	if (!attachment)
		return FAIL_FOR_MEMORY();
	*attachment = (struct attachment){(uintptr_t)base, (uint64_t)size};
	found = tsearch(attachment, &window->attachments, compare_attachments);
	if (found && *found == attachment)
		return 0;
	free(attachment);
	return found ? FAIL(RMA_ATTACH, "the memory overlaps some that is attached")
		     : FAIL_FOR_MEMORY();
}

int window_detach(struct window *window, const void *base)
{
	struct attachment wanted = {(uintptr_t)base, 0}, *attachment;
	struct attachment **found = tfind(&wanted, &window->attachments, compare_attachments);

	if (window->flavor != MPI(WIN_FLAVOR_DYNAMIC))
		return FAIL(RMA_FLAVOR, "the window is not dynamic");
	if (!found || (*found)->start != wanted.start)
		return FAIL(BASE, "no memory is attached at %p", base);
	attachment = *found;
	tdelete(attachment, &window->attachments, compare_attachments);
	free(attachment);
	return 0;
}
