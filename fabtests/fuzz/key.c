/*
 * An origin is given any keys and ranges for a peer on its node, whose regions come and go, and
 * whose application may store what looks like a header.
 */
#include "fabtests/fuzz/fuzz.h"

#include <rdma/fi_errno.h>
#include <unistd.h>

#include "prov/engine/progress.h"
#include "prov/engine/regions.h"
#include "prov/engine/submit.h"
#include "prov/mapped/attachment.h"

static struct host *const origin = &simulator.hosts[0], *const owner = &simulator.hosts[1];
static struct rt_peer *peer;
/* One that has closed keeps its key, and loses its `mapped`. */
static struct rt_region regions[MAPPED_MAX];
/* Then a key may lead to any part of the file. */
static bool has_forged;

static void close_region(struct rt_region *region)
{
	const uint8_t *bytes = (const uint8_t *)region->start;

	for (size_t i = region->rights & RT_RECORD_WRITES ? region->length : 0;
	     !has_forged && (i < region->length || i % (size_t)getpagesize()); i++)
		must_hold(!bytes[i]);
	rt_regions_remove(&owner->regions, region);
	node_free(owner, region->mapped);
	region->mapped = NULL;
}

/* A region starts as zeros, but the rest of its last page may hold an earlier one's bytes. */
static void clear_the_rest(const struct rt_region *region)
{
	uint8_t *bytes = (uint8_t *)region->start;

	must_hold(!bytes[0] && !memcmp(bytes, bytes + 1, region->length - 1));
	memset(bytes + region->length, 0, -region->length % (size_t)getpagesize());
}

/* The longest outgrows the origin's first view of the file. */
static void open_region(struct rt_region *region, uint8_t choice)
{
	static const size_t lengths[] = {1, 100, 100, 4096, 5000, 5000, 20000, 530000};
	unsigned int rights = choice & 8 && choice % 8 < 7 ? 0 : RT_RECORD_WRITES;

	*region =
		node_describe(node_allocate(owner, lengths[choice % 8], RT_RECORD_READS | rights));
	clear_the_rest(region);
	must_hold(!rt_regions_add(&owner->regions, region));
}

/* As an offset from a key that is or was good, which few inputs would guess. */
static uint64_t take_key(struct input *input, const struct rt_region *region)
{
	uint64_t pages = take_number(input);

	return region->key + pages + ((uint64_t)(take_byte(input) % 4 / 3) << 32);
}

static void forge_header(struct input *input, const struct rt_region *region)
{
	struct rt_mapped_header *header = (struct rt_mapped_header *)region->start;

	header->key = region->key + 1;
	header->length = take_number(input);
	header->base = take_number(input);
	header->rights = take_byte(input);
	header->data_offset = take_number(input) * (uint64_t)getpagesize();
	has_forged = true;
}

static const struct rt_region *open_region_with(uint64_t key)
{
	for (size_t i = 0; i < MAPPED_MAX; i++)
		if (regions[i].mapped && regions[i].key == key)
			return &regions[i];
	return NULL;
}

/* Whatever it finds has its locks and its bytes inside the file. */
static void find(uint64_t key)
{
	const struct rt_region *real = open_region_with(key);
	const struct rt_mapped_region *found;
	struct iovec view;
	int ret;

	UNDER_LOCK(origin, ret = rt_attachment_find(peer, key));
	must_hold(real ? !ret : ret || has_forged);
	if (ret)
		return;
	found = &peer->attachment->recent;
	must_hold(!real || (found->length == real->length && found->rights == real->rights));
	must_hold((uintptr_t)&found->header->locks[rt_mapped_stripe_count(found->length)] <=
		  found->start);
	for (size_t i = 0;; i++) {
		must_hold(i < peer->attachment->view_count);
		view = peer->attachment->views[i];
		if ((uintptr_t)found->header - (uintptr_t)view.iov_base < view.iov_len)
			break;
	}
	must_hold(rt_range_is_inside((uintptr_t)view.iov_base,
				     rt_min(view.iov_len, owner->file->size), found->start,
				     found->length));
}

/* It succeeds exactly if the owner would have let it, whichever of them decides. */
static void post(struct input *input, uint64_t key)
{
	static const uint64_t kinds[] = {FI_ATOMIC | FI_READ, FI_ATOMIC | FI_WRITE,
					 FI_RMA | FI_READ, FI_RMA | FI_WRITE};
	static uint8_t buffer[256];
	const struct rt_region *real = open_region_with(key);
	uint64_t kind = kinds[take_byte(input) % RT_COUNT(kinds)];
	struct iovec iov = {memset(buffer, 1, sizeof(buffer)), 1 + (size_t)take_byte(input)};
	struct fi_rma_iov remote = {take_number(input), iov.iov_len, key};
	struct rt_completion completion = {0};
	bool is_good;

	if (real && take_byte(input) % 2)
		remote.addr += real->length - remote.len;
	is_good = real && remote.len <= real->length && remote.addr <= real->length - remote.len &&
		  (kind == (FI_RMA | FI_READ) || (real->rights & RT_RECORD_WRITES));
	must_hold(!rt_submit(&origin->engine,
			     &(struct rt_post){.flags = kind | FI_COMPLETION,
					       .destination = 1,
					       .length = iov.iov_len,
					       .datatype = kind & FI_ATOMIC ? FI_UINT8 : 0,
					       .op = FI_SUM,
					       .source = {&iov, kind != (FI_RMA | FI_READ), NULL},
					       .result = {&iov, !!(kind & FI_READ), NULL},
					       .remote = &remote,
					       .remote_count = 1}));
	for (int i = 0; rt_completions_pop(&origin->queue, &completion.entry,
					   sizeof(completion.entry), 1, NULL) != 1 &&
			!rt_completions_pop_error(&origin->queue, &completion);
	     i++) {
		must_hold(i < 100);
		simulator_run_until(simulator.now + 100 * RT_MICROSECOND);
		rt_progress(&owner->engine);
		rt_progress(&origin->engine);
	}
	must_hold(is_good == !completion.error);
}

static void act(struct input *input)
{
	uint8_t action = take_byte(input);
	struct rt_region *region = &regions[action / 8 % MAPPED_MAX];

	if (action % 8 < 3)
		find(take_key(input, region));
	else if (action % 8 < 6 && !has_forged)
		post(input, take_key(input, region));
	else if (!region->mapped)
		open_region(region, take_byte(input));
	else if (action % 8 == 7)
		close_region(region);
	else
		forge_header(input, region);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	struct input input = {bytes, size};

	begin_pair((struct rt_engine_options){0});
	memset(regions, 0, sizeof(regions));
	has_forged = false;
	open_region(&regions[0], 1);
	owner->is_near[origin->index] = true;
	UNDER_LOCK(origin, must_hold(!rt_peer_at(&origin->engine, 1, &peer)));
	simulator_run_until(simulator.now + RT_MILLISECOND);
	must_hold(peer->state == RT_PEER_UP);

	while (input.size)
		act(&input);
	for (size_t i = 0; i < MAPPED_MAX; i++)
		if (regions[i].mapped)
			close_region(&regions[i]);
	end_pair();
	return 0;
}
