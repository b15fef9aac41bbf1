/*
 * Completions, in the order they happened, errors included. The queue grows as needed, and once it
 * is full, what would add to it waits.
 */
#ifndef RT_STATE_COMPLETIONS_H
#define RT_STATE_COMPLETIONS_H

#include <rdma/fi_eq.h>
#include <sys/types.h>

#include "prov/state/waitset.h"

struct rt_completion {
	/* Every other CQ format is a prefix of this one. */
	struct fi_cq_tagged_entry entry;
	fi_addr_t source;
	/* Bytes that did not fit the receive buffer. */
	size_t overflow;
	/* A positive FI_E* number, or 0. */
	int error;
	int nak;
};

/* A completion that says only whose it is, and of what kind. */
struct rt_success {
	void *context;
	uint64_t flags;
};

struct rt_completions {
	struct rt_waitset waitset;
	/* Guards the rest. Taken after an engine's lock. */
	struct rt_lock lock;
	struct rt_completion *ring;
	size_t capacity;
	size_t limit;
	size_t head;
	/* Written under the lock, and read without it to skip an empty queue. */
	atomic_size_t count;
	/* A completion was lost for lack of memory, and the reader has not been told. */
	bool overrun;
};

/* It is full at `size` entries, or at a generous default if that is more. */
int rt_completions_open(struct rt_completions *queue, size_t size, bool with_fd);
void rt_completions_close(struct rt_completions *queue);

/* In a forked child: the entries are the parent's. */
void rt_completions_forget(struct rt_completions *queue);

void rt_completions_push(struct rt_completions *queue, const struct rt_completion *completion);
void rt_completions_push_successes(struct rt_completions *queue, const struct rt_success *successes,
				   size_t count);

/* Copies out successes up to the first error. Returns their number, -FI_EAVAIL or -FI_EAGAIN. */
ssize_t rt_completions_pop(struct rt_completions *queue, void *entries, size_t entry_size,
			   size_t limit, fi_addr_t *sources);

/* Returns false unless an error is next. */
bool rt_completions_pop_error(struct rt_completions *queue, struct rt_completion *completion);

bool rt_completions_has_entries(struct rt_completions *queue);

static inline bool rt_completions_is_full(struct rt_completions *queue)
{
	return atomic_load_explicit(&queue->count, memory_order_relaxed) >= queue->limit;
}

#endif
