/*
 * After its first page the file is a row of slots, each a header and a power of two of pages. A
 * slot is reused whole, so headers stay headers. Its unused pages are holes, and the file never
 * shrinks, so no access to it raises SIGBUS.
 */
#include "prov/mapped/arena.h"

#include <fcntl.h>
#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "prov/base/list.h"
#include "prov/base/lock.h"
#include "prov/mapped/key.h"
#include "prov/mapped/owned.h"

enum {
	ORDERS = 64,
	/*
	 * Making a hole costs time for each peer that maps the file, so a small slot keeps its
	 * pages.
	 */
	KEPT_ORDER_MAX = 16,
};

struct slot {
	/* Its header is NULL while the slot is not mapped here. */
	struct rt_mapped_region region;
	struct rt_list node;
	uint64_t offset;
	/* Its data may have 1 << this many bytes. */
	unsigned int order;
	uint32_t generation;
};

struct rt_arena {
	int fd;
	pid_t owner;
	/* Guards the rest. */
	struct rt_lock lock;
	struct rt_mapped_file *file;
	struct rt_list vacant[ORDERS];
	/* Closed while an origin was in the middle of an update, and so not yet to be reused. */
	struct rt_list occupied;
};

static size_t whole_pages(size_t size)
{
	size_t page = (size_t)getpagesize();

	return (size + page - 1) / page * page;
}

static size_t header_size(unsigned int order)
{
	return whole_pages(sizeof(struct rt_mapped_header) +
			   rt_mapped_stripe_count(UINT64_C(1) << order) *
				   sizeof(struct rt_stripe_lock));
}

static size_t mapped_size(const struct slot *slot)
{
	return header_size(slot->order) + whole_pages(slot->region.length);
}

/* Past `ulimit -f` the kernel would send a signal. */
static int grow(const struct rt_arena *arena, uint64_t size)
{
	struct rlimit limit;

	if (size / (size_t)getpagesize() > RT_MAPPED_PAGES_MAX ||
	    (!getrlimit(RLIMIT_FSIZE, &limit) && size > limit.rlim_cur))
		return -EFBIG;
	return ftruncate(arena->fd, (off_t)size) ? -errno : 0;
}

static int create_file(struct rt_arena *arena)
{
	size_t page = (size_t)getpagesize();
	void *first;
	int ret;

	arena->fd = memfd_create("ratchet-regions", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (arena->fd < 0 || fcntl(arena->fd, F_ADD_SEALS, F_SEAL_SHRINK))
		return -errno;
	ret = grow(arena, page);
	if (ret)
		return ret;
	first = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_SHARED, arena->fd, 0);
	if (first == MAP_FAILED)
		return -FI_ENOMEM;
	arena->file = first;
	arena->file->size = page;
	return 0;
}

int rt_arena_open(struct rt_arena **result)
{
	struct rt_arena *arena = calloc(1, sizeof(*arena));
	int ret;

	if (!arena)
		return -FI_ENOMEM;
	arena->owner = getpid();
	rt_list_init(&arena->occupied);
	for (size_t i = 0; i < ORDERS; i++)
		rt_list_init(&arena->vacant[i]);
	ret = create_file(arena);
	if (ret) {
		rt_arena_close(arena);
		return ret;
	}
	*result = arena;
	return 0;
}

static void free_slots(struct rt_list *list)
{
	while (!rt_list_empty(list)) {
		struct slot *slot = rt_container(rt_list_pop(list), struct slot, node);

		if (slot->region.header)
			munmap(slot->region.header, mapped_size(slot));
		free(slot);
	}
}

/* In a forked child, another thread may have been changing the lists. */
void rt_arena_close(struct rt_arena *arena)
{
	if (arena->fd >= 0)
		close(arena->fd);
	if (arena->file)
		munmap(arena->file, (size_t)getpagesize());
	if (arena->owner != getpid())
		return;
	free_slots(&arena->occupied);
	for (size_t i = 0; i < ORDERS; i++)
		free_slots(&arena->vacant[i]);
	free(arena);
}

int rt_arena_file(const struct rt_arena *arena)
{
	return arena->fd;
}

static void discard_data(const struct rt_arena *arena, const struct slot *slot)
{
	if (slot->order > KEPT_ORDER_MAX)
		fallocate(arena->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
			  (off_t)(slot->offset + header_size(slot->order)),
			  (off_t)1 << slot->order);
}

static void vacate(struct rt_arena *arena, struct slot *slot)
{
	discard_data(arena, slot);
	if (slot->region.header)
		munmap(slot->region.header, mapped_size(slot));
	slot->region.header = NULL;
	rt_list_move(&arena->vacant[slot->order], &slot->node);
}

static int add_slot(struct rt_arena *arena, unsigned int order)
{
	uint64_t size = arena->file->size + header_size(order) + (UINT64_C(1) << order);
	int ret = grow(arena, size);
	struct slot *slot;

	if (ret)
		return ret;
	slot = malloc(sizeof(*slot));
	if (!slot)
		return -FI_ENOMEM;
	*slot = (struct slot){.offset = arena->file->size, .order = order};
	rt_list_append(&arena->vacant[order], &slot->node);
	arena->file->size = size;
	return 0;
}

static int take_slot(struct rt_arena *arena, unsigned int order, struct slot **slot)
{
	int ret = 0;

	rt_lock(&arena->lock);
	rt_list_each(node, &arena->occupied)
		if (rt_mapped_is_vacant(&rt_container(node, struct slot, node)->region))
			vacate(arena, rt_container(node, struct slot, node));
	if (rt_list_empty(&arena->vacant[order]))
		ret = add_slot(arena, order);
	if (!ret)
		*slot = rt_container(rt_list_pop(&arena->vacant[order]), struct slot, node);
	rt_unlock(&arena->lock);
	return ret;
}

/* The owner touches the pages first, so they are on its NUMA node. */
static int commit(const struct rt_arena *arena, struct slot *slot)
{
	void *header;
	int ret;

	do
		ret = fallocate(arena->fd, 0, (off_t)slot->offset, (off_t)mapped_size(slot));
	while (ret && errno == EINTR);
	if (ret)
		return -FI_ENOMEM;
	header = mmap(NULL, mapped_size(slot), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE,
		      arena->fd, (off_t)slot->offset);
	if (header == MAP_FAILED)
		return -FI_ENOMEM;
	slot->region.header = header;
	slot->region.start = (uintptr_t)header + header_size(slot->order);
	if (slot->order <= KEPT_ORDER_MAX)
		memset((void *)slot->region.start, 0, slot->region.length);
	return 0;
}

void rt_arena_note_key(struct rt_arena *arena, uint64_t key)
{
	if (rt_key_may_be_mapped(key))
		arena->file->has_lookalike_keys = true;
}

void rt_arena_publish(const struct rt_mapped_region *region)
{
	struct rt_mapped_header *header = region->header;

	header->length = region->length;
	header->base = region->base;
	header->rights = region->rights;
	header->data_offset = region->start - (uintptr_t)header;
	header->key = region->key;
}

int rt_arena_allocate(struct rt_arena *arena, size_t length, unsigned int rights, bool is_virtual,
		      const struct rt_mapped_region **region)
{
	size_t page = (size_t)getpagesize();
	struct slot *slot = NULL;
	int ret;

	assert(length);
	if (arena->owner != getpid())
		return -FI_EOPBADSTATE;
	if (!rt_token())
		return -errno;
	/* The kernel would commit pages until it had to kill a process. */
	if (length / page > (size_t)sysconf(_SC_PHYS_PAGES))
		return -FI_ENOMEM;
	ret = take_slot(arena, 64 - (unsigned int)__builtin_clzl(whole_pages(length) - 1), &slot);
	if (ret)
		return ret;
	slot->region = (struct rt_mapped_region){
		.key = rt_mapped_key(++slot->generation, slot->offset / page),
		.length = length,
		.rights = rights,
	};
	ret = commit(arena, slot);
	slot->region.base = is_virtual ? slot->region.start : 0;
	if (!ret)
		ret = rt_owned_add(&slot->region);
	if (ret) {
		rt_lock(&arena->lock);
		vacate(arena, slot);
		rt_unlock(&arena->lock);
		return ret;
	}
	*region = &slot->region;
	return 0;
}

void rt_arena_free(struct rt_arena *arena, const struct rt_mapped_region *region)
{
	struct slot *slot = rt_container(region, struct slot, region);

	rt_owned_remove(region);
	if (arena->owner != getpid()) {
		munmap(region->header, mapped_size(slot));
		free(slot);
		return;
	}
	rt_mapped_close(region);
	rt_lock(&arena->lock);
	if (rt_mapped_is_vacant(region)) {
		vacate(arena, slot);
	} else {
		discard_data(arena, slot);
		rt_list_append(&arena->occupied, &slot->node);
	}
	rt_unlock(&arena->lock);
}
