/* Checks a call, and turns it into a queued operation. */
#include "fabtests/mutants/provider/mutant.h"

#define CALL_FLAGS \
	(FI_COMPLETION | FI_MORE | FI_INJECT | FI_FENCE | FI_INJECT_COMPLETE | \
	 FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE)

/* In the result, FI_COMPLETION means that success is to write an entry. */
static uint64_t call_flags(const struct endpoint *endpoint, const struct call *call)
{
	uint64_t defaults = endpoint->attributes.op_flags;
	uint64_t flags = call->form == FORM_MESSAGE ? call->flags : defaults;

	if (call->form == FORM_INJECT)
		return FI_INJECT | (variant(INJECT_COMPLETES) ? defaults & FI_COMPLETION : 0);
	if (variant(COMPARE_FLAGS_IGNORED) && call->family == FAMILY_COMPARE)
		flags = defaults;
	if (variant(DEFAULTS_LEAK))
		flags |= defaults & FI_COMPLETION;
	if (variant(DEFAULT_INJECT_IGNORED) && call->form != FORM_MESSAGE)
		flags &= ~FI_INJECT;
	if (variant(VECTOR_IGNORES_DEFAULTS) && call->form == FORM_VECTOR)
		flags &= ~FI_COMPLETION;
	return endpoint->selective ? flags : flags | FI_COMPLETION;
}

/* A read has no operands, so its results give its length. */
static struct buffers call_leading_buffers(const struct call *call)
{
	if (call->message.op == FI_ATOMIC_READ)
		return call->results;
	return (struct buffers){call->message.msg_iov, call->message.desc, call->message.iov_count};
}

static int take_buffers(struct endpoint *endpoint, const struct header *header, struct buffers from,
			bool copied, struct vector *to)
{
	size_t size = datatype_size(header->datatype);

	if (from.count > endpoint->attributes.iov_limit ||
	    vector_total(from.entries, from.count) < header->total)
		return -FI_EINVAL;
	for (size_t i = 0; i < from.count; i++) {
		const struct fi_ioc *entry = &from.entries[i];

		if (entry->count && !entry->addr)
			return -FI_EINVAL;
		if (variant(LOCAL_REGIONS) && !copied && entry->count &&
		    !(from.descriptors && region_covers(endpoint->domain, from.descriptors[i],
							entry->addr, entry->count * size)))
			return -FI_EINVAL;
		to->entries[i] = *entry;
	}
	to->count = from.count;
	return 0;
}

static bool extend_last_range(struct header *header, const struct fi_rma_ioc *range)
{
	struct fi_rma_ioc *last;

	if (!header->range_count)
		return false;
	last = &header->ranges[header->range_count - 1];
	if (last->addr + last->count * datatype_size(header->datatype) != range->addr)
		return false;
	last->count += range->count;
	return true;
}

static int take_ranges(const struct endpoint *endpoint, const struct call *call,
		       struct header *header)
{
	const struct fi_msg_atomic *message = &call->message;
	size_t left = header->total;

	if (message->rma_iov_count > endpoint->attributes.rma_iov_limit)
		return -FI_EINVAL;
	for (size_t i = 0; i < message->rma_iov_count; i++) {
		struct fi_rma_ioc range = message->rma_iov[i];

		range.count = MIN(range.count, left);
		left -= range.count;
		if (variant(RANGES_MERGED_ACROSS_KEYS) && extend_last_range(header, &range))
			continue;
		if (range.count)
			header->ranges[header->range_count++] = range;
	}
	return left ? -FI_EINVAL : 0;
}

static size_t call_total(const struct call *call)
{
	struct buffers leading = call_leading_buffers(call);
	size_t total = vector_total(leading.entries, leading.count);

	if (variant(FETCH_VECTOR_COUNTS_ENTRIES) && call->family == FAMILY_FETCH &&
	    call->form == FORM_VECTOR && leading.count > 1)
		return MIN(total, leading.count);
	for (size_t i = 1; variant(EMPTY_ENTRY_ENDS_VECTOR) && i < leading.count; i++) {
		if (!leading.entries[i].count)
			return vector_total(leading.entries, i);
	}
	return total;
}

static int take_header(const struct endpoint *endpoint, const struct call *call,
		       struct operation *operation)
{
	struct header *header = &operation->header;
	size_t limit;
	int ret;

	header->family = call->family;
	header->datatype = call->message.datatype;
	header->op = call->message.op;
	ret = datatype_limit(header->family, header->datatype, header->op, &limit);
	if (ret)
		return ret;
	header->total = call_total(call);
	if (variant(COMPARE_LIMIT_OVERSTATED) && header->family == FAMILY_COMPARE)
		limit /= 2;
	if (variant(OVERSIZE_TRUNCATED))
		header->total = MIN(header->total, limit);
	if (header->total > limit)
		return -FI_EMSGSIZE;
	if (variant(COMPARE_TAIL_LOST) && header->family == FAMILY_COMPARE)
		header->total = MIN(header->total, (REQUEST_BYTES - sizeof(*header)) /
							   datatype_size(header->datatype));
	if (operation->flags & FI_INJECT && header->op != FI_ATOMIC_READ &&
	    header->total * datatype_size(header->datatype) > endpoint->attributes.inject_size)
		return -FI_EMSGSIZE;
	if (variant(INJECT_ONE_ELEMENT) && call->form == FORM_INJECT)
		header->total = MIN(header->total, 1);
	return header->total ? take_ranges(endpoint, call, header) : -FI_EINVAL;
}

static void copy_injected(const struct header *header, struct vector *vector, void *copy)
{
	if (!vector->count)
		return;
	if (variant(INJECT_ASSUMES_CONTIGUOUS) && vector->entries[0].count)
		vector->entries[0].count = header->total;
	vector_gather(vector, 0, header->total, datatype_size(header->datatype), copy);
	*vector = (struct vector){.entries = {{copy, header->total}}, .count = 1};
}

static void split_results_as_operands(struct operation *operation)
{
	if (operation->results.count != operation->operands.count)
		return;
	for (size_t i = 0; i < operation->results.count; i++)
		operation->results.entries[i].count = operation->operands.entries[i].count;
}

static void repeat_first_address(struct vector *vector)
{
	for (size_t i = 1; i < vector->count && vector->entries[0].count; i++)
		vector->entries[i].addr = vector->entries[0].addr;
}

static void overlap_injected(struct operation *operation)
{
	if (operation->compares.count)
		memcpy(operation->injected[0] + INJECT_BYTES / 2, operation->injected[1],
		       INJECT_BYTES / 2);
}

static int operation_fill(struct endpoint *endpoint, const struct call *call,
			  struct operation *operation)
{
	const struct header *header = &operation->header;
	bool inject;
	int ret;

	operation->flags = call_flags(endpoint, call);
	operation->context = call->message.context;
	operation->inject_call = call->form == FORM_INJECT;
	operation->caller_results = call->form == FORM_SINGLE ? NULL : call->results.entries;
	inject = operation->flags & FI_INJECT;
	if (call->flags & ~CALL_FLAGS)
		return -FI_EBADFLAGS;
	if (variant(READ_NEEDS_OPERAND) && call->message.iov_count && !call->message.msg_iov->addr)
		return -FI_EINVAL;
	ret = take_header(endpoint, call, operation);
	if (!ret && header->op != FI_ATOMIC_READ)
		ret = take_buffers(endpoint, header, call_leading_buffers(call), inject,
				   &operation->operands);
	if (!ret && header->family == FAMILY_COMPARE)
		ret = take_buffers(endpoint, header, call->compares, inject, &operation->compares);
	if (!ret && header->family != FAMILY_BASE)
		ret = take_buffers(endpoint, header, call->results, false, &operation->results);
	if (!ret && variant(RESULTS_SPLIT_AS_OPERANDS))
		split_results_as_operands(operation);
	if (!ret && variant(FIRST_COMPARE_ENTRY_ONLY) && call->form == FORM_VECTOR)
		repeat_first_address(&operation->compares);
	if (ret || !inject)
		return ret;
	if (variant(FETCH_INJECT_BORROWS) && call->family == FAMILY_FETCH &&
	    call->form == FORM_MESSAGE)
		return 0;
	copy_injected(header, &operation->operands, operation->injected[0]);
	if (!variant(INJECT_BORROWS_COMPARE))
		copy_injected(header, &operation->compares, operation->injected[1]);
	if (variant(INJECT_COMPARE_OVERLAPS))
		overlap_injected(operation);
	return 0;
}

/* Uses the memory that the caller has lent, as some providers do. */
static void operation_scribble(const struct operation *operation)
{
	static const unsigned char junk[ELEMENT_BYTES] = {0xa5, 0x5a, 0xa5, 0x5a};

	if (variant(CONTEXT_USED) && operation->flags & FI_COMPLETION && operation->context)
		memset(operation->context, 0xa5, sizeof(struct fi_context2));
	if (!variant(DIRTY_RESULTS) || operation->header.first < operation->header.total)
		return;
	for (size_t i = 0; i < operation->header.total; i++)
		vector_scatter(&operation->results, i, 1, datatype_size(operation->header.datatype),
			       junk);
}

static void operation_start(struct channel *channel, struct operation *operation)
{
	channel->endpoint->outstanding++;
	if (variant(ERROR_OUTLIVES_REQUEST)) {
		operation->error = channel->endpoint->stale_error;
		channel->endpoint->stale_error = 0;
	}
	order_insert(channel, operation);
	if (variant(MORE_STRANDED) && operation->flags & FI_MORE)
		return;
	if (variant(LATE_BUFFERS) || order_is_loose())
		channel_want_room(channel, true);
	else if (!channel->wants_room)
		initiator_flush(channel);
	operation_scribble(operation);
}

static int find_route(struct endpoint *endpoint, fi_addr_t index, const struct address *peer,
		      struct channel **found)
{
	int ret;

	if (!variant(REUSED_INDEX_STALE))
		return channel_find(endpoint, peer, found);
	for (*found = LIST_FIRST(&endpoint->channels); *found; *found = LIST_NEXT(*found, link)) {
		if ((*found)->role == ROLE_INITIATOR && (*found)->index == index)
			return 0;
	}
	ret = channel_find(endpoint, peer, found);
	if (!ret)
		(*found)->index = index;
	return ret;
}

static int operation_admit(struct endpoint *endpoint, const struct call *call,
			   struct operation *operation, struct channel **channel)
{
	const struct address *peer;
	int ret;

	if (!endpoint->enabled)
		return -FI_EOPBADSTATE;
	ret = operation_fill(endpoint, call, operation);
	if (ret)
		return ret;
	peer = address_find(endpoint->peers, call->message.addr);
	if (!peer ||
	    (variant(CONTEXT_USED) && operation->flags & FI_COMPLETION && !operation->context))
		return -FI_EINVAL;
	operation->header.loopback = !memcmp(peer, &endpoint->address, sizeof(*peer));
	operation->header.serial = ++endpoint->calls;
	if (variant(FREQUENT_AGAIN) && endpoint->calls % 3 == 0)
		return -FI_EAGAIN;
	if (endpoint->outstanding >= endpoint->attributes.size) {
		progress_run(endpoint->domain);
		return -FI_EAGAIN;
	}
	return find_route(endpoint, call->message.addr, peer, channel);
}

ssize_t post_call(struct fid_ep *fid, const struct call *call)
{
	struct endpoint *endpoint = (struct endpoint *)fid;
	struct operation *operation = calloc(1, sizeof(*operation));
	struct channel *channel = NULL;
	int ret;

	if (!operation)
		return -FI_ENOMEM;
	pthread_mutex_lock(&endpoint->domain->lock);
	ret = operation_admit(endpoint, call, operation, &channel);
	if (ret) {
		free(operation);
		if (variant(REFUSAL_COUNTED) && ret == -FI_EAGAIN && call->form == FORM_INJECT)
			counter_advance(endpoint->counters[COUNTED_WRITE], 1, 0);
	} else {
		operation_start(channel, operation);
		if (variant(REFUSED_BUT_QUEUED) && call->form == FORM_INJECT &&
		    endpoint->outstanding == endpoint->attributes.size)
			ret = -FI_EAGAIN;
	}
	pthread_mutex_unlock(&endpoint->domain->lock);
	return ret;
}
