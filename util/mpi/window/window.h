/* A window that the layer serves. The layer's lock guards it. */
#ifndef UTIL_MPI_WINDOW_WINDOW_H
#define UTIL_MPI_WINDOW_WINDOW_H

#include "util/mpi/transport/transfer.h"
#include "util/mpi/window/hints.h"

enum {
	/* The fields of a lock word count up to this. */
	RANKS_MAX = 65535,
	WINDOW_BUCKETS = 1024,
};

/* Which kind of access epoch is open. */
enum epoch {
	EPOCH_NONE,
	/* After a fence. It may yet turn out to have opened nothing. */
	EPOCH_FENCE,
	EPOCH_LOCK,
	EPOCH_LOCK_ALL,
	EPOCH_START,
};

struct attachment {
	uintptr_t start;
	uint64_t size;
};

struct window {
	/* The application's: a window of the MPI library's, of no size and this process alone. */
	handle_t handle;
	struct window *next;
	int size;
	int rank;
	/* A bit for each fi_datatype on which all its ranks have atomics. */
	uint32_t datatypes;
	struct traffic traffic;

	enum epoch epoch;
	/* Any target may be accessed with no more ado. */
	bool is_open_to_all;
	/* Targets that are locked, or the ranks that MPI_Win_start was given. */
	int access_count;
	int *access_ranks;
	/* Targets at which MPI_Win_lock_all is a guest. */
	int visit_count;
	bool is_exposed;
	/* The ranks that MPI_Win_post was last given. */
	int origin_count;
	int *origin_ranks;
	/* What the control block's counts are when all that is awaited has come. */
	uint32_t completes_due;
	uint32_t barriers;

	struct control *control;
	/* `data_mr` is NULL if the window's memory is in the control block's region. */
	struct fid_mr *control_mr;
	struct fid_mr *data_mr;
	handle_t group;
	struct hints hints;
	/* A tree of those of a dynamic window. */
	void *attachments;
	/* Its predefined attributes. */
	void *base;
	int64_t bytes;
	int unit;
	int flavor;
	int model;

	struct target targets[];
};

extern struct window *windows[WINDOW_BUCKETS];

static inline struct window **window_bucket(handle_t handle)
{
	return &windows[(handle * UINT64_C(0x9e3779b97f4a7c15) >> 32) % WINDOW_BUCKETS];
}

/* NULL if the MPI library serves it. */
static inline struct window *window_find(handle_t handle)
{
	struct window *window = *window_bucket(handle);

	while (window && window->handle != handle)
		window = window->next;
	return window;
}

void window_add(struct window *window);
/* Does nothing if it has been removed already. */
void window_remove(struct window *window);

/* Frees one that is not in the table, however far it was made. Nothing is under way. */
void window_discard(struct window *window);

/* Where a predefined attribute's value is, or NULL for any other key. */
void *window_attribute(struct window *window, int key);

int window_get_group(const struct window *window, void *group);
int window_shared_query(const struct window *window, int rank, int64_t *size, int64_t *unit,
			void **base);
int window_attach(struct window *window, void *base, int64_t size);
int window_detach(struct window *window, const void *base);

#endif
