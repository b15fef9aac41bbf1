/* Checks and applies each piece that arrives, and answers it. */
#include "fabtests/mutants/provider/mutant.h"

struct reply {
	STAILQ_ENTRY(reply) link;
	size_t length;
	unsigned char bytes[];
};

static void reply_drop_first(struct channel *channel)
{
	struct reply *reply = STAILQ_FIRST(&channel->replies);

	STAILQ_REMOVE_HEAD(&channel->replies, link);
	free(reply);
}

void target_flush(struct channel *channel)
{
	struct reply *reply;

	while ((reply = STAILQ_FIRST(&channel->replies)) &&
	       channel_send(channel, reply->bytes, reply->length))
		reply_drop_first(channel);
	channel_want_room(channel, reply != NULL);
}

void target_abandon(struct channel *channel)
{
	while (!STAILQ_EMPTY(&channel->replies))
		reply_drop_first(channel);
}

/* The initiator's finite queue bounds the replies that can wait here. */
static void reply_send(struct channel *channel, const struct packet *packet, size_t length)
{
	struct reply *reply;

	if ((STAILQ_EMPTY(&channel->replies) || variant(REPLY_PASSES_BACKLOG)) &&
	    channel_send(channel, packet, length))
		return;
	if (variant(BLOCKED_REPLY_DROPPED))
		return;
	reply = malloc(sizeof(*reply) + length);
	if (!reply)
		abort();
	reply->length = length;
	memcpy(reply->bytes, packet, length);
	STAILQ_INSERT_TAIL(&channel->replies, reply, link);
}

static bool piece_is_sound(const struct header *header)
{
	size_t limit, total = 0;

	if (datatype_limit(header->family, header->datatype, header->op, &limit) ||
	    header->range_count > VECTOR_LIMIT || header->count > limit ||
	    header->count * datatype_size(header->datatype) > PIECE_BYTES)
		return false;
	for (size_t i = 0; i < header->range_count; i++) {
		if (header->ranges[i].count > REQUEST_BYTES)
			return false;
		total += header->ranges[i].count;
	}
	return header->first <= total && header->count <= total - header->first;
}

/* Checks every range first, so that a refused request changes nothing. */
static int piece_resolve(struct endpoint *endpoint, const struct header *header,
			 struct region **regions)
{
	if (!piece_is_sound(header))
		return FI_EINVAL;
	for (size_t i = 0; i < header->range_count; i++) {
		regions[i] = region_resolve(endpoint, header, i);
		if (!regions[i])
			return FI_EACCES;
	}
	return 0;
}

static void piece_apply(struct domain *domain, const struct packet *request,
			struct region **regions, unsigned char *results)
{
	const struct header *header = &request->header;
	size_t size = datatype_size(header->datatype);
	size_t skip = header->first, done = 0;

	for (size_t i = 0; i < header->range_count && done < header->count; i++) {
		const struct fi_rma_ioc *range = &header->ranges[i];
		struct span span;

		if (skip >= range->count) {
			skip -= range->count;
			continue;
		}
		span.count = MIN(range->count - skip, header->count - done);
		span.memory = regions[i]->memory + (range->addr - regions[i]->base);
		if (!(variant(RANGE_RESTARTS) && i))
			span.memory += skip * size;
		span.operands = request->payload + done * size;
		span.compares = span.operands + header->count * size;
		span.results = results + done * size;
		element_apply(domain, header, span);
		done += span.count;
		skip = 0;
	}
}

static void count_regions(const struct header *header, struct region **regions)
{
	for (size_t i = 0; i < header->range_count; i++) {
		size_t first = 0;

		while (regions[first] != regions[i])
			first++;
		if (first == i)
			counter_advance(regions[i]->counter, 1, 0);
	}
}

static void count_request(struct endpoint *endpoint, const struct header *header,
			  struct region **regions)
{
	bool updates = header->op != FI_ATOMIC_READ;
	bool write =
		header->family == FAMILY_BASE || (variant(FETCH_COUNTS_REMOTE_WRITE) && updates);

	counter_advance(endpoint->counters[write ? COUNTED_REMOTE_WRITE : COUNTED_REMOTE_READ],
			variant(RANGES_COUNTED) ? header->range_count : 1, 0);
	if (updates || variant(REGION_COUNTS_READS))
		count_regions(header, regions);
}

void target_receive(struct channel *channel, const struct packet *request)
{
	const struct header *header = &request->header;
	struct region *regions[VECTOR_LIMIT];
	size_t length = sizeof(*header);
	struct packet reply;

	reply.header = *header;
	reply.header.error = piece_resolve(channel->endpoint, header, regions);
	if (!reply.header.error) {
		piece_apply(channel->endpoint->domain, request, regions, reply.payload);
		if (variant(EARLY_REMOTE_COUNT) ? !header->first : header_is_last(header))
			count_request(channel->endpoint, header, regions);
		if (header->family != FAMILY_BASE)
			length += header->count * datatype_size(header->datatype);
	}
	reply_send(channel, &reply, length);
}
