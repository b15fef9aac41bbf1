/* The local rail's data path: a pair of rings for each link, and slots for large frames. */
#include "prov/rail/local/local.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <unistd.h>

#include "prov/base/compiler.h"
#include "prov/base/number.h"
#include "prov/base/own_files.h"
#include "prov/rail/local/open.h"
#include "prov/rail/local/segment.h"
#include "prov/rail/local/socket.h"

enum {
	/* An entry's note is the frame's size and, above these bits, its slot plus one. */
	NOTE_SIZE_BITS = 20,
	/* So that one busy peer cannot starve the rest. */
	FRAMES_PER_POLL = 16,
	PREFETCHED_SIZE = 16 * RT_RING_LINE,
	/* Polling this few rings costs less than the cache misses of a doorbell. */
	ALWAYS_POLLED = 8,
	POLLS_BETWEEN_PARKING = 4096,
};

static void collect_loans(struct rt_local_link *link)
{
	if (link->loans_returned == link->loans_made)
		return;
	rt_ring_refresh(&link->writer);
	while (link->loans_returned != link->loans_made) {
		struct rt_local_loan *loan =
			&link->loans[link->loans_returned % RT_LOCAL_LINK_SLOTS];

		if (rt_before(link->writer.consumed, loan->end))
			break;
		rt_local_return_slot(link, loan->slot);
		link->loans_returned++;
	}
}

/* Each stopped peer brings this about in every pass, so the search is made once for them all. */
static RT_COLD void search_for_slots(struct rt_local *local)
{
	if (local->searched_at == local->polls)
		return;
	local->searched_at = local->polls;
	rt_list_each(node, &local->links)
		collect_loans(rt_container(node, struct rt_local_link, node));
}

static RT_NOINLINE void *reserve_slot(struct rt_local *local, struct rt_local_link *link)
{
	struct rt_local_loan *loan = &link->loans[link->loans_made % RT_LOCAL_LINK_SLOTS];

	collect_loans(link);
	if (link->loans_made - link->loans_returned == RT_LOCAL_LINK_SLOTS)
		return NULL;
	if (!local->free_slot_count)
		search_for_slots(local);
	if (local->free_slot_count) {
		loan->slot = local->free_slots[--local->free_slot_count];
		return local->shared->slots[loan->slot].bytes;
	}
	if (link->own_slot_is_lent)
		return NULL;
	link->own_slot_is_lent = link->own_slot_has_pages = true;
	loan->slot = RT_LOCAL_OWN_SLOT;
	return link->rings->own_slots[link->is_acceptor];
}

static void *local_reserve(struct rt_link *base, size_t size, size_t *room)
{
	struct rt_local_link *link = rt_local_link_of(base);

	if (link->state != RT_LOCAL_UP)
		return NULL;
	rt_ring_prepare(&link->writer);
	*room = rt_ring_room(&link->writer);
	link->reserved_slot = size > RT_RING_ENTRY_MAX;
	if (!link->reserved_slot)
		return size <= *room ? link->draft : NULL;

	if (!*room)
		return NULL;
	*room = RT_FRAME_MAX;
	return reserve_slot(rt_local_of(base->rail), link);
}

RT_COLD void rt_local_ring_doorbell(struct rt_local_link *link, uint32_t bit)
{
	/* A full socket already holds a wake-up, and a broken one is noticed by housekeeping. */
	if (atomic_fetch_or(&link->peer_shared->doorbell, RT_BELL(bit)) & RT_BELL(RT_BELL_ASLEEP))
		send(link->socket, "", 1, MSG_NOSIGNAL);
}

static void local_commit(struct rt_link *base, size_t size)
{
	struct rt_local_link *link = rt_local_link_of(base);
	uint32_t note = (uint32_t)size;

	assert(link->loans_made - link->loans_returned + link->reserved_slot <=
	       RT_LOCAL_LINK_SLOTS);
	assert(size <= (link->reserved_slot ? RT_FRAME_MAX : RT_RING_ENTRY_MAX));
	if (link->reserved_slot) {
		struct rt_local_loan *loan = &link->loans[link->loans_made++ % RT_LOCAL_LINK_SLOTS];

		note |= (loan->slot + 1) << NOTE_SIZE_BITS;
		loan->end = link->writer.position + 1;
		size = 0;
	}
	rt_local_mark(link, rt_ring_fill(&link->writer, link->draft, size), note);
}

/* Returns the frame that a note names outside the ring, or NULL if the note is malformed. */
static RT_NOINLINE const void *find_slot(struct rt_local_link *link, uint32_t note)
{
	uint32_t slot = (note >> NOTE_SIZE_BITS) - 1;

	if (slot > RT_LOCAL_OWN_SLOT || note % (1U << NOTE_SIZE_BITS) > RT_FRAME_MAX) {
		rt_local_link_fail(link, -FI_EIO);
		rt_list_remove(&link->polled_node);
		return NULL;
	}
	return slot == RT_LOCAL_OWN_SLOT ? link->rings->own_slots[!link->is_acceptor]
					 : link->peer_shared->slots[slot].bytes;
}

static RT_NOINLINE bool deliver_wide(struct rt_local_link *link, const void *entry, uint32_t note)
{
	struct rt_rail *rail = link->link.rail;
	size_t size = note % (1U << NOTE_SIZE_BITS);
	bool is_in_ring = note <= RT_RING_ENTRY_MAX;
	const void *frame = is_in_ring ? entry : find_slot(link, note);

	if (!is_in_ring && !frame)
		return false;
	/* The other lines travel while the first is parsed. */
	for (size_t next = RT_RING_LINE - RT_RING_ENTRY_HEADER;
	     next < size && next < PREFETCHED_SIZE; next += RT_RING_LINE)
		__builtin_prefetch((const char *)frame + next);
	rail->events->frame(rail->owner, &link->link, frame, size);
	rt_ring_consume(&link->reader, is_in_ring ? note : 0);
	return true;
}

static RT_INLINE bool deliver(struct rt_local_link *link, const void *entry, uint32_t note)
{
	struct rt_rail *rail = link->link.rail;

	if (note > RT_RING_LINE - RT_RING_ENTRY_HEADER)
		return deliver_wide(link, entry, note);
	rail->events->frame(rail->owner, &link->link, entry, note);
	rt_ring_consume(&link->reader, 0);
	return true;
}

static RT_NOINLINE size_t deliver_rest(struct rt_local_link *link)
{
	size_t count = 1;
	const void *entry;
	uint32_t note;

	while (count < FRAMES_PER_POLL && (entry = rt_ring_peek(&link->reader, &note)) &&
	       deliver(link, entry, note))
		count++;
	return count;
}

/* A lone frame is answered before the next line is read, which may be a cache miss. */
static RT_INLINE size_t poll_link(struct rt_local_link *link)
{
	uint32_t note;
	const void *entry = rt_ring_peek(&link->reader, &note);

	if (!entry) {
		link->streaming = false;
		return 0;
	}
	link->heard_lately = true;
	if (link->streaming)
		return deliver(link, entry, note) && rt_ring_peek(&link->reader, &note)
			       ? deliver_rest(link)
			       : 1;
	link->streaming = true;
	rt_ring_prepare(&link->writer);
	deliver(link, entry, note);
	return 1;
}

static RT_NOINLINE size_t poll_links(struct rt_local *local)
{
	size_t count = 0;

	rt_list_each(node, &local->polled)
		count += poll_link(rt_container(node, struct rt_local_link, polled_node));
	return count;
}

static void release_own_slot(struct rt_local_link *link)
{
	collect_loans(link);
	if (link->own_slot_is_lent)
		return;
	madvise(link->rings->own_slots[link->is_acceptor], sizeof(*link->rings->own_slots),
		MADV_REMOVE);
	link->own_slot_has_pages = false;
}

static bool park(struct rt_local_link *link)
{
	struct rt_local *local = rt_local_of(link->link.rail);
	uint32_t bit = RT_BELL_RINGS + local->parkings++ % (RT_BELL_END - RT_BELL_RINGS);

	if (!rt_ring_park(&link->reader, bit))
		return false;
	if (link->own_slot_has_pages)
		release_own_slot(link);
	rt_list_move(&local->parked[bit], &link->polled_node);
	return true;
}

/* Keeps the cost of a poll independent of the number of idle peers. */
static RT_COLD void park_quiet_links(struct rt_local *local)
{
	size_t seen = 0;

	rt_list_each(node, &local->polled) {
		struct rt_local_link *link = rt_container(node, struct rt_local_link, polled_node);

		if (++seen > ALWAYS_POLLED && !link->heard_lately)
			park(link);
		link->heard_lately = false;
	}
}

/* This also ends a sleep. */
static RT_COLD size_t answer_doorbell(struct rt_local *local)
{
	uint64_t bits = atomic_exchange(&local->shared->doorbell, 0);

	for (uint64_t rest = bits; rest; rest &= rest - 1) {
		rt_list_each(node, &local->parked[__builtin_ctzll(rest)]) {
			struct rt_local_link *link =
				rt_container(node, struct rt_local_link, polled_node);

			if (!rt_ring_is_parked(&link->reader))
				rt_local_start_polling(link);
		}
	}
	return bits & RT_BELL(RT_BELL_SOCKET) ? rt_local_housekeep(&local->rail) : 0;
}

size_t rt_local_poll(struct rt_rail *rail)
{
	struct rt_local *local = rt_local_of(rail);
	size_t count = 0;

	if (atomic_load_explicit(&local->shared->doorbell, memory_order_relaxed))
		count = answer_doorbell(local);
	/* Without a loop, the caller need save no registers. */
	if (local->polled.next == local->polled.prev && !rt_list_empty(&local->polled))
		count +=
			poll_link(rt_list_first(&local->polled, struct rt_local_link, polled_node));
	else
		count += poll_links(local);
	atomic_store_explicit(&local->shared->presence.pulse, ++local->polls, memory_order_relaxed);
	if (local->polls % POLLS_BETWEEN_PARKING == 0)
		park_quiet_links(local);
	return count;
}

static bool local_arm(struct rt_rail *rail)
{
	struct rt_local *local = rt_local_of(rail);

	rt_list_each(node, &local->polled)
		if (!park(rt_container(node, struct rt_local_link, polled_node)))
			return false;
	return !(atomic_fetch_or(&local->shared->doorbell, RT_BELL(RT_BELL_ASLEEP)) &
		 ~RT_BELL(RT_BELL_ASLEEP));
}

static int local_register(struct rt_rail *rail, void *memory, size_t size, uint64_t access,
			  struct rt_registration *registration)
{
	(void)rail, (void)size, (void)access;
	*registration = (struct rt_registration){.address = (uintptr_t)memory};
	return 0;
}

static bool local_allows_rdma(struct rt_link *link)
{
	return atomic_load_explicit(&rt_local_link_of(link)->writer.ring->cma.works,
				    memory_order_relaxed);
}

static int local_rdma(struct rt_link *base, const struct rt_rdma *rdma, struct rt_rail_work *work)
{
	struct rt_local_link *link = rt_local_link_of(base);
	int ret = link->peer_process
			  ? rt_cma_copy(&link->reader.ring->cma, link->peer_process,
					!rt_presence_has_ended(base->peer_presence), rdma)
			  : -FI_EACCES;

	(void)work;
	if (!ret || ret == -FI_ECONNRESET)
		return ret ? ret : RT_RDMA_DONE;
	link->peer_process = 0;
	return RT_RDMA_IMPOSSIBLE;
}

static void local_close(struct rt_rail *rail)
{
	struct rt_local *local = rt_local_of(rail);

	rt_list_each(node, &local->links)
		rt_local_link_free(rt_container(node, struct rt_local_link, node));
	assert(!rail->link_count && local->free_slot_count == RT_LOCAL_SLOTS);
	rt_segment_unmap(local->shared, sizeof(*local->shared));
	if (local->shared_fd >= 0)
		close(local->shared_fd);
	rt_own_files_remove(local->listener);
	if (local->listener >= 0)
		close(local->listener);
	if (local->epoll >= 0)
		close(local->epoll);
	if (local->spare_fd >= 0)
		close(local->spare_fd);
	free(local);
}

static const struct rt_rail_ops local_ops = {
	.connect = rt_local_connect,
	.disconnect = rt_local_disconnect,
	.reserve = local_reserve,
	.commit = local_commit,
	.poll = rt_local_poll,
	.housekeep = rt_local_housekeep,
	.arm = local_arm,
	.close = local_close,
	.register_memory = local_register,
	.rdma = local_rdma,
	.allows_rdma = local_allows_rdma,
};

static int open_resources(struct rt_local *local, uint64_t identity)
{
	struct epoll_event event = {.events = EPOLLIN, .data.ptr = NULL};

	local->shared_fd = rt_segment_create(sizeof(*local->shared));
	if (local->shared_fd < 0)
		return local->shared_fd;
	local->shared = rt_segment_map(local->shared_fd, sizeof(*local->shared));
	if (!local->shared)
		return -FI_ENOMEM;
	local->listener = rt_socket_listen(identity);
	if (local->listener < 0)
		return local->listener;
	if (rt_own_files_add(local->listener))
		return -FI_ENOMEM;
	local->epoll = epoll_create1(EPOLL_CLOEXEC);
	if (local->epoll < 0 || epoll_ctl(local->epoll, EPOLL_CTL_ADD, local->listener, &event))
		return -errno;
	local->spare_fd = fcntl(local->shared_fd, F_DUPFD_CLOEXEC, 0);
	return local->spare_fd < 0 ? -errno : 0;
}

int rt_local_open(const struct rt_address *self, bool single_copy, int regions_fd,
		  uint64_t patience, struct rt_rail **rail)
{
	struct rt_local *local = malloc(sizeof(*local));
	int ret;

	if (!local)
		return -FI_ENOMEM;
	*local = (struct rt_local){
		.rail = {.ops = &local_ops,
			 .name = "local",
			 .contact.kind = RT_RAIL_LOCAL,
			 .rdma_limit = single_copy ? SIZE_MAX : 0,
			 .batch_size = RT_LOCAL_BATCH_SIZE,
			 .next_housekeeping = RT_NEVER},
		.regions_fd = regions_fd,
		.patience = patience,
		.listener = -1,
		.epoll = -1,
		.spare_fd = -1,
		.listens_at = RT_NEVER,
	};
	rt_list_init(&local->links);
	rt_list_init(&local->polled);
	for (size_t bit = 0; bit < RT_BELL_END; bit++)
		rt_list_init(&local->parked[bit]);
	rt_list_init(&local->unidentified);
	rt_list_init(&local->sending);
	for (uint32_t slot = RT_LOCAL_SLOTS; slot--;)
		local->free_slots[local->free_slot_count++] = slot;

	ret = open_resources(local, self->identity);
	if (ret) {
		local_close(&local->rail);
		return ret;
	}
	local->rail.fds[local->rail.fd_count++] = local->epoll;
	local->rail.presence = &local->shared->presence;
	*rail = &local->rail;
	return 0;
}
