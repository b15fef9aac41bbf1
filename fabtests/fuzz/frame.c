/* A peer that has been let in sends what it likes, between the application's own calls. */
#include "fabtests/fuzz/fuzz.h"

#include "prov/engine/progress.h"
#include "prov/engine/regions.h"
#include "prov/engine/submit.h"

enum {
	REGION_SIZE = 256,
	BUFFER_SIZE = 200 * 1024,
	READ_ONLY_KEY = 1,
	FILL = 0x5a,
};

static struct host *const host = &simulator.hosts[0];
/* Each is a block of its own, so that AddressSanitizer sees a byte too far. */
static uint8_t *memories[2], *buffer;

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

static void act(struct input *input)
{
	uint8_t action = take_byte(input), choice = take_byte(input);

	switch (action % 8) {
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
	default:
		send_frame(input, choice);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	struct input input = {bytes, size};
	struct rt_region regions[RT_COUNT(memories)];
	struct rt_peer *peer;

	begin_pair((struct rt_engine_options){.one_lane = take_byte(&input) & 1});
	if (!buffer)
		buffer = simulator_allocate(BUFFER_SIZE);
	for (size_t key = 0; key < RT_COUNT(regions); key++) {
		memories[key] = memset(simulator_allocate(REGION_SIZE), FILL, REGION_SIZE);
		regions[key] = (struct rt_region){
			.key = key,
			.start = (uintptr_t)memories[key],
			.length = REGION_SIZE,
			.rights = RT_RECORD_READS | (key == READ_ONLY_KEY ? 0 : RT_RECORD_WRITES)};
		rt_regions_add(&host->regions, &regions[key]);
	}
	UNDER_LOCK(host, must_hold(!rt_peer_at(&host->engine, 1, &peer)));
	simulator_run_until(simulator.now + RT_MILLISECOND);
	rt_progress(&host->engine);
	must_hold(peer->links.stripe_count == 2);
	simulator.hosts[1].is_halted = true;
	simulator.link_depth = 1000;

	while (input.size)
		act(&input);
	rt_progress(&host->engine);
	end_pair();

	for (size_t i = 0; i < REGION_SIZE; i++)
		must_hold(memories[READ_ONLY_KEY][i] == FILL);
	for (size_t key = 0; key < RT_COUNT(regions); key++)
		free(memories[key]);
	return 0;
}
