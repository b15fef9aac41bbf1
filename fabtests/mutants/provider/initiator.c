/* Sends an operation's pieces, takes the replies, and reports the completion. */
#include "fabtests/mutants/provider/mutant.h"

static struct counter *operation_counter(struct endpoint *endpoint,
					 const struct operation *operation)
{
	enum family family = operation->header.family;

	if (variant(INJECT_UNCOUNTED) && operation->inject_call)
		return NULL;
	if (variant(FETCH_COUNTS_WRITE) && family == FAMILY_FETCH &&
	    operation->header.op != FI_ATOMIC_READ)
		return endpoint->counters[COUNTED_WRITE];
	if (family == FAMILY_BASE || (variant(COMPARE_COUNTS_WRITE) && family == FAMILY_COMPARE))
		return endpoint->counters[COUNTED_WRITE];
	return endpoint->counters[COUNTED_READ];
}

static bool needs_entry(const struct endpoint *endpoint, const struct operation *operation)
{
	if (operation->flags & FI_COMPLETION)
		return true;
	return operation->error && !(variant(SELECTIVE_HIDES_ERRORS) && endpoint->selective);
}

static void operation_report(struct endpoint *endpoint, struct operation *operation)
{
	enum family family = operation->header.family;
	struct fi_cq_err_entry entry = {
		.op_context = operation->context ? operation->context : endpoint->fid.fid.context,
		.flags = FI_ATOMIC | (family == FAMILY_BASE ? FI_WRITE : FI_READ),
		.err = operation->error,
		.prov_errno = operation->error,
	};

	if (operation->reported)
		return;
	operation->reported = true;
	if (variant(COMPARE_FLAG_MISSING) && family == FAMILY_COMPARE)
		entry.flags = FI_RMA | FI_READ;
	if (variant(ERROR_LOSES_CONTEXT) && entry.err && family != FAMILY_BASE)
		entry.op_context = NULL;
	if (needs_entry(endpoint, operation))
		queue_push(endpoint->transmit_queue, &entry, endpoint->attributes.comp_order);
	counter_advance(operation_counter(endpoint, operation),
			!entry.err || variant(ERROR_COUNTS_SUCCESS), entry.err != 0);
}

static void operation_finish(struct channel *channel, struct operation *operation)
{
	operation_report(channel->endpoint, operation);
	TAILQ_REMOVE(&channel->operations, operation, link);
	channel->endpoint->outstanding--;
	free(operation);
}

static bool completes_when_sent(const struct endpoint *endpoint, const struct operation *operation)
{
	uint64_t level = operation->flags &
			 (FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE);

	if (operation->header.family != FAMILY_BASE)
		return false;
	if (variant(EARLY_DELIVERY))
		return level & FI_DELIVERY_COMPLETE;
	return variant(EARLY_INJECT_COMPLETE) && level == FI_INJECT_COMPLETE &&
	       !operation->inject_call && !endpoint->attributes.comp_order;
}

static bool send_piece(struct channel *channel, struct operation *operation)
{
	struct header *header = &operation->header;
	size_t size = datatype_size(header->datatype);
	size_t length = 0;
	struct packet packet;

	header->count = MIN(header->total - header->first, PIECE_BYTES / size);
	packet.header = *header;
	if (header->op != FI_ATOMIC_READ) {
		vector_gather(&operation->operands, header->first, header->count, size,
			      packet.payload);
		length = header->count * size;
	}
	if (header->family == FAMILY_COMPARE) {
		vector_gather(&operation->compares, variant(COMPARE_RESTARTS) ? 0 : header->first,
			      header->count, size, packet.payload + length);
		length *= 2;
	}
	if (!channel_send(channel, &packet, sizeof(*header) + length))
		return false;
	header->first += header->count;
	return true;
}

static bool is_fenced_off(struct channel *channel, const struct operation *operation)
{
	return operation->flags & FI_FENCE && operation != TAILQ_FIRST(&channel->operations);
}

void initiator_flush(struct channel *channel)
{
	while (channel->unsent && !is_fenced_off(channel, channel->unsent)) {
		struct operation *operation = channel->unsent;

		if (!send_piece(channel, operation)) {
			if (variant(BLOCKED_SEND_RESTARTS))
				operation->header.first = 0;
			channel_want_room(channel, true);
			return;
		}
		if (operation->header.first < operation->header.total)
			continue;
		channel->unsent = TAILQ_NEXT(operation, link);
		if (completes_when_sent(channel->endpoint, operation))
			operation_report(channel->endpoint, operation);
	}
	channel_want_room(channel, false);
}

static void pad_results(const struct operation *operation)
{
	const struct vector *results = &operation->results;
	const struct fi_ioc *last = &results->entries[results->count - 1];
	size_t length = last->count * datatype_size(operation->header.datatype);

	if (last->count > 1)
		memset((char *)last->addr + length, 0, roundup(length, sizeof(uint32_t)) - length);
}

static void store_results(struct operation *operation, const struct packet *reply)
{
	struct vector *results = &operation->results;
	size_t size = datatype_size(operation->header.datatype);
	size_t count = reply->header.count;

	if (variant(REPLY_CUT_TO_INLINE))
		count = MIN(count, INJECT_BYTES / size);
	if (variant(BORROWED_RESULT_VECTOR) && operation->caller_results)
		memcpy(results->entries, operation->caller_results,
		       results->count * sizeof(*results->entries));
	vector_scatter(results, reply->header.first, count, size, reply->payload);
	if (variant(RESULT_TAIL_PADDED) && results->count && header_is_last(&reply->header))
		pad_results(operation);
}

void initiator_receive(struct channel *channel, const struct packet *reply)
{
	struct operation *operation = TAILQ_FIRST(&channel->operations);

	while (operation && operation->header.serial != reply->header.serial)
		operation = TAILQ_NEXT(operation, link);
	if (!operation)
		return;
	if (variant(ERROR_OUTLIVES_REQUEST) && reply->header.error)
		channel->endpoint->stale_error = reply->header.error;
	if (reply->header.error)
		operation->error = reply->header.error;
	else
		store_results(operation, reply);
	if (variant(REFUSED_FETCH_SUCCEEDS) && operation->header.family != FAMILY_BASE)
		operation->error = 0;
	if (header_is_last(&reply->header))
		operation_finish(channel, operation);
	else if (variant(EARLY_LONG_FETCH) && operation->header.family != FAMILY_BASE)
		operation_report(channel->endpoint, operation);
	else if (variant(PIECES_COUNTED))
		counter_advance(operation_counter(channel->endpoint, operation), 1, 0);
}

void initiator_abandon(struct channel *channel)
{
	struct operation *next;

	for (struct operation *operation = TAILQ_FIRST(&channel->operations); operation;
	     operation = next) {
		next = TAILQ_NEXT(operation, link);
		operation->error = FI_ECONNRESET;
		operation_finish(channel, operation);
	}
}
