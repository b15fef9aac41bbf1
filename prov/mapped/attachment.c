/*
 * One mapping covers all of a peer's regions, however many it has. Its owner is trusted not to lie,
 * but a key may be any number, so a header is believed only as far as the file bears it out.
 * mremap makes a second, longer mapping from a first, so a peer costs no descriptor.
 */
#include "prov/mapped/attachment.h"

#include <rdma/fi_errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "prov/base/log.h"
#include "prov/mapped/key.h"

enum {
	FIRST_VIEW_SIZE = 1024 * 1024
};

static void *map_again(void *mapping, size_t size)
{
	void *again = mremap(mapping, 0, size, MREMAP_MAYMOVE);

	if (again == MAP_FAILED) {
		rt_info("cannot map a peer's regions, so frames reach them: %s\n", strerror(errno));
		return NULL;
	}
	/* A core dump would fill every hole of every peer's file. */
	madvise(again, size, MADV_DONTDUMP);
	return again;
}

static RT_COLD bool attach(struct rt_peer *peer)
{
	struct rt_attachment *attachment = rt_token() ? calloc(1, sizeof(*attachment)) : NULL;

	rt_assert_held(&peer->engine->lock);
	if (!attachment)
		return false;
	attachment->presence =
		map_again(peer->links.best->peer_presence, sizeof(struct rt_presence));
	if (!attachment->presence) {
		free(attachment);
		return false;
	}
	attachment->gate = RT_GATE_SHUT;
	attachment->peer = peer;
	attachment->references = 1;
	peer->attachment = attachment;
	return true;
}

void rt_attachment_release(struct rt_attachment *attachment)
{
	assert(attachment->references);
	if (--attachment->references)
		return;
	for (size_t i = 0; i < attachment->view_count; i++)
		munmap(attachment->views[i].iov_base, attachment->views[i].iov_len);
	munmap(attachment->presence, sizeof(*attachment->presence));
	free(attachment);
}

void rt_attachment_detach(struct rt_peer *peer)
{
	struct rt_attachment *attachment = peer->attachment;

	if (!attachment)
		return;
	assert(peer->error < 0);
	atomic_store(&attachment->gate, peer->error);
	attachment->peer = NULL;
	peer->attachment = NULL;
	rt_attachment_release(attachment);
}

/* Returns a mapping of the file up to `end`, or NULL. */
static char *view_up_to(struct rt_attachment *attachment, uint64_t end)
{
	struct rt_mapped_file *file = attachment->peer->links.best->peer_regions;
	size_t count = attachment->view_count;
	size_t size = count ? attachment->views[count - 1].iov_len : FIRST_VIEW_SIZE;
	uint64_t file_size = atomic_load(&file->size);
	char *view;

	if (end > file_size || file_size / (size_t)getpagesize() > RT_MAPPED_PAGES_MAX)
		return NULL;
	if (count && end <= size)
		return attachment->views[count - 1].iov_base;
	while (size < file_size)
		size *= 2;
	view = map_again(file, size);
	if (view)
		attachment->views[attachment->view_count++] = (struct iovec){view, size};
	return view;
}

static bool is_known_to_be_closed(const struct rt_attachment *attachment,
				  const struct rt_mapped_header *header, uint64_t key)
{
	const struct rt_mapped_file *file = attachment->peer->links.best->peer_regions;

	return header->closed_key == key && !file->has_lookalike_keys;
}

/* The header may be changing. Whoever uses the result looks at its key again, under a lock. */
static RT_NOINLINE int read_header(struct rt_attachment *attachment, uint64_t key)
{
	uint64_t offset = rt_mapped_key_page(key) * (size_t)getpagesize(), data_offset;
	char *view = view_up_to(attachment, offset + sizeof(struct rt_mapped_header));
	struct rt_mapped_header *header;
	struct rt_mapped_region region = {.key = key};

	if (!view)
		return -FI_ENOENT;
	header = (struct rt_mapped_header *)(view + offset);
	if (header->key != key)
		return is_known_to_be_closed(attachment, header, key) ? -FI_EKEYREJECTED
								      : -FI_ENOENT;
	region.length = header->length;
	region.base = header->base;
	region.rights = (unsigned int)header->rights;
	data_offset = header->data_offset;
	if (region.length > INT64_MAX / 4 || data_offset > INT64_MAX / 4 ||
	    data_offset % (size_t)getpagesize() ||
	    data_offset < sizeof(*header) +
				  rt_mapped_stripe_count(region.length) * sizeof(*header->locks))
		return -FI_ENOENT;
	view = view_up_to(attachment, offset + data_offset + region.length);
	if (!view)
		return -FI_ENOENT;
	region.header = (struct rt_mapped_header *)(view + offset);
	region.start = (uintptr_t)region.header + data_offset;
	attachment->recent = region;
	return rt_mapped_is_open(&region) ? 0 : -FI_EKEYREJECTED;
}

int rt_attachment_find(struct rt_peer *peer, uint64_t key)
{
	if (!rt_peer_is_open(peer) || !rt_peer_may_map(peer, key) ||
	    (!peer->attachment && !attach(peer)) ||
	    rt_presence_has_ended(peer->attachment->presence))
		return -FI_ENOENT;
	if (peer->attachment->recent.key == key && rt_mapped_is_open(&peer->attachment->recent))
		return 0;
	return read_header(peer->attachment, key);
}
