/* A ring of completions that doubles when it is full. */
#include "prov/state/completions.h"

#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <string.h>

#include "prov/base/compiler.h"
#include "prov/base/number.h"

enum {
	FIRST_CAPACITY = 256,
	LIMIT_MIN = 250 * 1000,
};

int rt_completions_open(struct rt_completions *queue, size_t size, bool with_fd)
{
	int ret;

	*queue = (struct rt_completions){.capacity = FIRST_CAPACITY,
					 .limit = rt_max(size, LIMIT_MIN)};
	queue->ring = calloc(queue->capacity, sizeof(*queue->ring));
	if (!queue->ring)
		return -FI_ENOMEM;
	ret = rt_waitset_open(&queue->waitset, with_fd);
	if (ret)
		free(queue->ring);
	return ret;
}

void rt_completions_close(struct rt_completions *queue)
{
	rt_waitset_close(&queue->waitset);
	free(queue->ring);
}

void rt_completions_forget(struct rt_completions *queue)
{
	/* The lock's holder may have been moving the ring. */
	struct rt_completion *ring =
		rt_lock_reset(&queue->lock) ? calloc(FIRST_CAPACITY, sizeof(*ring)) : NULL;

	if (ring) {
		queue->ring = ring;
		queue->capacity = FIRST_CAPACITY;
	}
	queue->head = 0;
	atomic_store(&queue->count, 0);
}

static size_t count_of_entries(struct rt_completions *queue)
{
	return atomic_load_explicit(&queue->count, memory_order_relaxed);
}

static struct rt_completion *at(const struct rt_completions *queue, size_t index)
{
	return &queue->ring[(queue->head + index) & (queue->capacity - 1)];
}

static RT_COLD bool grow(struct rt_completions *queue)
{
	struct rt_completion *ring = reallocarray(queue->ring, queue->capacity * 2, sizeof(*ring));

	if (!ring)
		return false;
	memcpy(ring + queue->capacity, ring, queue->head * sizeof(*ring));
	queue->ring = ring;
	queue->capacity *= 2;
	return true;
}

/* Field by field, since wider loads would stall on the stores that have just built `from`. */
static void copy_completion(struct rt_completion *to, const struct rt_completion *from)
{
	to->entry.op_context = from->entry.op_context;
	to->entry.flags = from->entry.flags;
	to->entry.len = from->entry.len;
	to->entry.buf = from->entry.buf;
	to->entry.data = from->entry.data;
	to->entry.tag = from->entry.tag;
	to->source = from->source;
	to->overflow = from->overflow;
	to->error = from->error;
	to->nak = from->nak;
}

static RT_INLINE void append(struct rt_completions *queue, const struct rt_completion *completion)
{
	size_t count = count_of_entries(queue);

	if (count < queue->capacity || grow(queue)) {
		copy_completion(at(queue, count), completion);
		atomic_store_explicit(&queue->count, count + 1, memory_order_relaxed);
	} else {
		queue->overrun = true;
	}
}

void rt_completions_push(struct rt_completions *queue, const struct rt_completion *completion)
{
	rt_lock(&queue->lock);
	append(queue, completion);
	rt_unlock(&queue->lock);
	rt_waitset_notify(&queue->waitset);
}

void rt_completions_push_successes(struct rt_completions *queue, const struct rt_success *successes,
				   size_t count)
{
	size_t held, mask, place;
	struct rt_completion *ring;

	assert(count <= FIRST_CAPACITY);
	rt_lock(&queue->lock);
	held = count_of_entries(queue);
	if (held + count > queue->capacity && !grow(queue)) {
		queue->overrun = true;
		rt_unlock(&queue->lock);
		return;
	}
	ring = queue->ring;
	mask = queue->capacity - 1;
	place = queue->head + held;
	for (size_t i = 0; i < count; i++)
		ring[(place + i) & mask] = (struct rt_completion){
			.entry = {.op_context = successes[i].context, .flags = successes[i].flags},
			.source = FI_ADDR_NOTAVAIL};
	atomic_store_explicit(&queue->count, held + count, memory_order_relaxed);
	rt_unlock(&queue->lock);
	rt_waitset_notify(&queue->waitset);
}

static void drop(struct rt_completions *queue, size_t count)
{
	size_t left = count_of_entries(queue) - count;

	queue->head = (queue->head + count) & (queue->capacity - 1);
	if (count && queue->overrun) {
		*at(queue, left++) = (struct rt_completion){.error = FI_EOVERRUN};
		queue->overrun = false;
	}
	atomic_store_explicit(&queue->count, left, memory_order_relaxed);
}

static void copy_entry(void *to, const struct fi_cq_tagged_entry *entry, size_t size)
{
	/* Constant sizes compile to a few moves. */
	if (size == sizeof(struct fi_cq_entry))
		memcpy(to, entry, sizeof(struct fi_cq_entry));
	else if (size == sizeof(struct fi_cq_msg_entry))
		memcpy(to, entry, sizeof(struct fi_cq_msg_entry));
	else if (size == sizeof(struct fi_cq_data_entry))
		memcpy(to, entry, sizeof(struct fi_cq_data_entry));
	else
		memcpy(to, entry, sizeof(*entry));
}

static RT_NOINLINE RT_HOT ssize_t pop_entries(struct rt_completions *queue, void *entries,
					      size_t entry_size, size_t limit, fi_addr_t *sources)
{
	const struct rt_completion *ring;
	size_t count, taken = 0, mask, head;
	ssize_t ret;

	rt_lock(&queue->lock);
	count = count_of_entries(queue);
	ring = queue->ring;
	mask = queue->capacity - 1;
	head = queue->head;
	for (limit = rt_min(limit, count); taken < limit; taken++) {
		const struct rt_completion *next = &ring[(head + taken) & mask];

		if (next->error)
			break;
		copy_entry((char *)entries + taken * entry_size, &next->entry, entry_size);
		if (sources)
			sources[taken] = next->source;
	}
	if (taken)
		ret = (ssize_t)taken;
	else
		ret = !count ? -FI_EAGAIN : ring[head].error ? -FI_EAVAIL : 0;
	drop(queue, taken);
	rt_unlock(&queue->lock);
	return ret;
}

ssize_t rt_completions_pop(struct rt_completions *queue, void *entries, size_t entry_size,
			   size_t limit, fi_addr_t *sources)
{
	return count_of_entries(queue) ? pop_entries(queue, entries, entry_size, limit, sources)
				       : -FI_EAGAIN;
}

bool rt_completions_pop_error(struct rt_completions *queue, struct rt_completion *completion)
{
	bool found;

	rt_lock(&queue->lock);
	found = count_of_entries(queue) && at(queue, 0)->error;
	if (found) {
		*completion = *at(queue, 0);
		drop(queue, 1);
	}
	rt_unlock(&queue->lock);
	return found;
}

bool rt_completions_has_entries(struct rt_completions *queue)
{
	size_t count;

	/* The lock orders this look with a push and its check for sleepers. */
	rt_lock(&queue->lock);
	count = count_of_entries(queue);
	rt_unlock(&queue->lock);
	return count;
}
