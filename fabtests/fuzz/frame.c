/* A peer that has been let in sends what it likes, between the application's own calls. */
#include "fabtests/fuzz/fuzz.h"

#include <inttypes.h>

#include "prov/engine/progress.h"
#include "prov/engine/regions.h"
#include "prov/engine/submit.h"

enum {
	REGION_SIZE = 256,
	BUFFER_SIZE = 200 * 1024,
	FILL = 0x5a,
	/* Requests name the last bytes of a mapped region, which lie in two stripes. */
	MAPPED_SIZE = RT_MAPPED_STRIPE_SIZE + REGION_SIZE / 2,
	OVERHANG = 64,
};

/* All but the mapped one have their numbers as keys. */
enum target {
	TARGET_ORDINARY,
	TARGET_READ_ONLY,
	TARGET_MAPPED,
	/* An ordinary registration of the mapped region's end, and of some bytes beyond it. */
	TARGET_OVERLAP,
	TARGET_COUNT,
};

static struct host *const host = &simulator.hosts[0];
/* Each is a block of its own, so that AddressSanitizer sees a byte too far. */
static uint8_t *memories[2], *buffer;
static struct rt_region regions[TARGET_COUNT];

/* Elements that were applied under a layout, and pieces that then had to wait for a lock. */
static uint64_t strided_elements[TARGET_COUNT], strided_waits;

static __attribute__((destructor)) void print_coverage(void)
{
	printf("strided_ordinary=%" PRIu64 " strided_mapped=%" PRIu64 " strided_overlap=%" PRIu64
	       " strided_waits=%" PRIu64 "\n",
	       strided_elements[TARGET_ORDINARY], strided_elements[TARGET_MAPPED],
	       strided_elements[TARGET_OVERLAP], strided_waits);
}

static void post(uint8_t choice)
{
	static const uint64_t kinds[] = {FI_ATOMIC | FI_READ, FI_RMA | FI_READ, FI_RMA | FI_WRITE,
					 FI_TAGGED | FI_SEND | FI_DELIVERY_COMPLETE};
	uint64_t kind = kinds[choice % RT_COUNT(kinds)];
	size_t size = choice & 4 ? BUFFER_SIZE : sizeof(uint64_t);
	struct iovec iov = {buffer + BUFFER_SIZE - size, size};
	struct fi_rma_iov remote = {0, size, 0};

	rt_submit(&host->engine,
		  &(struct rt_post){.flags = kind | FI_COMPLETION,
				    .destination = 1,
				    .length = size,
				    .datatype = kind & FI_ATOMIC ? FI_UINT64 : 0,
				    .op = FI_SUM,
				    .source = {&iov, kind != (FI_RMA | FI_READ), NULL},
				    .result = {&iov, !!(kind & FI_READ), NULL},
				    .remote = &remote,
				    .remote_count = !(kind & FI_SEND)});
}

static void post_receive(uint8_t choice)
{
	static const uint64_t kinds[] = {FI_MSG, FI_TAGGED, FI_MSG | FI_MULTI_RECV,
					 FI_TAGGED | FI_PEEK | FI_DISCARD};
	size_t size = choice & 4 ? BUFFER_SIZE : 100;
	struct iovec iov = {buffer + BUFFER_SIZE - size, size};

	rt_submit_receive(&host->engine,
			  &(struct rt_receive_post){.flags = kinds[choice % RT_COUNT(kinds)],
						    .source = FI_ADDR_UNSPEC,
						    .ignore = UINT64_MAX,
						    .iov = &iov,
						    .iov_count = 1});
}

/* The header's numbers are taken as offsets from those expected, which few inputs would guess. */
static void send_frame(struct input *input, uint8_t choice)
{
	struct rt_link *link = network_link(host, choice & 1);
	struct rt_peer *peer = link ? link->peer : NULL;
	size_t size = take_byte(input) * (choice & 2 ? sizeof(uint64_t) : 1);
	struct rt_frame_header *header = simulator_allocate(size ? size : 1);

	take(input, header, size);
	if (peer && size >= sizeof(*header)) {
		header->sequence += peer->inbound.sequence;
		header->ack += peer->outbound.acked;
		header->served += peer->outgoing.requests_completed;
	}
	host->engine.progress.apply_mode = (enum rt_apply_mode)((choice >> 2) % (RT_APPLY_ALL + 1));
	if (link)
		UNDER_LOCK(host, link->rail->events->frame(link->rail->owner, link, header, size));
	free(header);
}

static void send_record(struct rt_link *link, const struct rt_record *record, const void *payload)
{
	const struct rt_peer *peer = link->peer;
	size_t size = sizeof(struct rt_frame_header) + rt_record_size(&record->head);
	struct rt_frame_header *header = simulator_allocate(size);

	*header = (struct rt_frame_header){.sequence = peer->inbound.sequence,
					   .ack = peer->outbound.acked,
					   .served = peer->outgoing.requests_completed};
	memcpy(rt_record_write(record, header + 1), payload,
	       rt_record_buffers(&record->head) ? record->head.length : 0);
	host->engine.progress.apply_mode = RT_APPLY_ALL;
	UNDER_LOCK(host, link->rail->events->frame(link->rail->owner, link, header, size));
	free(header);
}

/* These two send records that are well formed, and whose numbers are likely to be nearly right. */
static void send_layout(struct input *input, struct rt_link *link, uint8_t choice)
{
	const struct rt_region *region = &regions[choice % TARGET_COUNT];
	size_t count = take_byte(input) % (FI_RATCHET_DIMENSIONS_MAX + 2);
	uint64_t words[2 * (FI_RATCHET_DIMENSIONS_MAX + 1)];
	struct rt_record record = {
		.head = {.type = RT_RECORD_LAYOUT,
			 .length = (uint32_t)(2 * count * sizeof(*words))},
		.remote = {region->key, region->length - REGION_SIZE / 2 - sizeof(uint64_t), 0}};

	record.remote.address += take_number(input);
	record.remote.extent = choice & 4 ? take_number(input) : 0;
	for (size_t i = 0; i < 2 * count; i++)
		words[i] = take_number(input);
	send_record(link, &record, words);
}

static void send_piece(struct input *input, struct rt_link *link, uint8_t choice)
{
	static const uint8_t types[] = {RT_RECORD_ATOMIC, RT_RECORD_ATOMIC, RT_RECORD_WRITE,
					RT_RECORD_READ};
	static const uint8_t operands[512] = {1, 2, 3};
	const struct rt_peer *peer = link->peer;
	struct rt_record record = {
		.head = {.type = types[choice % RT_COUNT(types)], .flags = choice / 4 % 8}};
	bool has_layout = peer->incoming.scatter && rt_list_empty(&host->engine.pending.retries);
	uint64_t *applied, before;

	record.head.length = (uint32_t)(take_number(input) % sizeof(operands));
	record.head.datatype = take_byte(input) % RT_DATATYPE_COUNT;
	record.head.op = take_byte(input) % (FI_MSWAP + 1);
	applied = &host->engine.stats.atomics_by_datatype[record.head.datatype];
	before = *applied;
	send_record(link, &record, operands);
	if (has_layout && *applied > before)
		strided_elements[host->engine.target.recent_region - regions] += *applied - before;
	strided_waits += has_layout && !rt_list_empty(&host->engine.pending.retries);
}

static void send_strided(struct input *input, uint8_t choice, bool has_layout)
{
	struct rt_link *link = network_link(host, 0);

	if (link && link->peer && has_layout)
		send_layout(input, link, choice);
	link = network_link(host, 0);
	if (link && link->peer)
		send_piece(input, link, take_byte(input));
}

static void act(struct input *input)
{
	uint8_t action = take_byte(input), choice = take_byte(input);

	switch (action % 12) {
	case 0:
		post(choice);
		break;
	case 1:
		post_receive(choice);
		break;
	case 2:
		rt_progress(&host->engine);
		break;
	case 3:
		simulator_run_until(simulator.now + (choice % 4) * (choice & 4
									    ? 100 * RT_MILLISECOND
									    : 20 * RT_MICROSECOND));
		break;
	case 8:
	case 9:
	case 10:
		send_strided(input, choice, action % 12 != 10);
		break;
	case 11:
		if (host->arena)
			node_hold_stripe(regions[TARGET_MAPPED].mapped, choice & 1,
					 simulator.now + choice * RT_MICROSECOND);
		break;
	default:
		send_frame(input, choice);
	}
}

static void add_mapped_regions(void)
{
	const unsigned int rights = RT_RECORD_READS | RT_RECORD_WRITES;

	regions[TARGET_MAPPED] = node_describe(node_allocate(host, MAPPED_SIZE, rights));
	regions[TARGET_OVERLAP] = (struct rt_region){.key = TARGET_OVERLAP,
						     .start = regions[TARGET_MAPPED].start +
							      MAPPED_SIZE + OVERHANG - REGION_SIZE,
						     .length = REGION_SIZE,
						     .rights = rights};
	rt_regions_add(&host->regions, &regions[TARGET_MAPPED]);
	rt_regions_add(&host->regions, &regions[TARGET_OVERLAP]);
}

/* AddressSanitizer knows nothing of the rest of a mapped region's page, or of its locks. */
static void check_mapped_region(void)
{
	const struct rt_mapped_region *mapped = regions[TARGET_MAPPED].mapped;
	const uint8_t *bytes = (const uint8_t *)mapped->start;

	for (size_t i = 0; i < REGION_SIZE; i++)
		must_hold(!bytes[MAPPED_SIZE + OVERHANG + i] && !*(bytes - 1 - i));
	for (size_t i = 0; i < rt_mapped_stripe_count(MAPPED_SIZE); i++)
		must_hold(mapped->header->locks[i].holder != rt_token());
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	struct input input = {bytes, size};
	uint8_t choice = take_byte(&input);
	struct rt_peer *peer;

	begin_pair((struct rt_engine_options){.one_lane = choice & 1});
	if (!buffer)
		buffer = simulator_allocate(BUFFER_SIZE);
	memset(regions, 0, sizeof(regions));
	if (choice & 2)
		add_mapped_regions();
	for (size_t key = 0; key < RT_COUNT(memories); key++) {
		memories[key] = memset(simulator_allocate(REGION_SIZE), FILL, REGION_SIZE);
		regions[key] = (struct rt_region){
			.key = key,
			.start = (uintptr_t)memories[key],
			.length = REGION_SIZE,
			.rights =
				RT_RECORD_READS | (key == TARGET_READ_ONLY ? 0 : RT_RECORD_WRITES)};
		rt_regions_add(&host->regions, &regions[key]);
	}
	UNDER_LOCK(host, must_hold(!rt_peer_at(&host->engine, 1, &peer)));
	simulator_run_until(simulator.now + RT_MILLISECOND);
	rt_progress(&host->engine);
	must_hold(peer->links.stripe_count == 2);
	simulator.hosts[1].is_halted = true;
	simulator.link_depth = 1000;
	if (host->arena && (choice & 4))
		node_hold_stripe(regions[TARGET_MAPPED].mapped, 1,
				 simulator.now + 30 * RT_MICROSECOND);

	while (input.size)
		act(&input);
	rt_progress(&host->engine);
	if (host->arena)
		check_mapped_region();
	end_pair();

	for (size_t i = 0; i < REGION_SIZE; i++)
		must_hold(memories[TARGET_READ_ONLY][i] == FILL);
	for (size_t key = 0; key < RT_COUNT(memories); key++)
		free(memories[key]);
	return 0;
}
