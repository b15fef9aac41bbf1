/* Where a new operation joins its channel's queue: last, unless a variant lets it pass others. */
#include "fabtests/mutants/provider/mutant.h"

/* Whether the variant holds operations back in order to send the newest first. */
bool order_is_loose(void)
{
	return variant(REORDERED) || variant(NO_ORDER) || variant(SMALL_ORDER) ||
	       variant(FETCH_FENCE_IGNORED) || variant(FENCE_HOLDS_ONE) ||
	       variant(FENCE_SKIPS_INJECTED);
}

static size_t bytes(const struct operation *operation)
{
	return operation->header.total * datatype_size(operation->header.datatype);
}

static bool reads(const struct operation *operation)
{
	return operation->header.family != FAMILY_BASE;
}

static bool writes(const struct operation *operation)
{
	return operation->header.op != FI_ATOMIC_READ;
}

/* A fetch that updates is both a read and a write. */
static uint64_t orders_between(const struct operation *later, const struct operation *earlier)
{
	return (reads(later) && reads(earlier) ? FI_ORDER_ATOMIC_RAR : 0) |
	       (reads(later) && writes(earlier) ? FI_ORDER_ATOMIC_RAW : 0) |
	       (writes(later) && reads(earlier) ? FI_ORDER_ATOMIC_WAR : 0) |
	       (writes(later) && writes(earlier) ? FI_ORDER_ATOMIC_WAW : 0);
}

static bool fence_between(const struct operation *later, const struct operation *earlier)
{
	if (variant(FENCE_SKIPS_INJECTED) && earlier->inject_call)
		return false;
	if (later->flags & FI_FENCE && !(variant(FETCH_FENCE_IGNORED) && reads(later)))
		return true;
	return earlier->flags & FI_FENCE && !variant(FENCE_HOLDS_ONE);
}

static bool may_pass(const struct fi_tx_attr *granted, const struct operation *later,
		     const struct operation *earlier)
{
	uint64_t orders = granted->msg_order;

	if (earlier->header.first || fence_between(later, earlier))
		return false;
	if (variant(READ_PASSES_WRITE))
		return !writes(later) && !reads(earlier);
	if (variant(READ_PASSES_FETCH))
		return !writes(later) && reads(earlier) && writes(earlier);
	if (variant(SHORT_PASSES_LONG))
		return !reads(later) && !reads(earlier) && bytes(later) <= PIECE_BYTES &&
		       bytes(earlier) > PIECE_BYTES;
	if (variant(INJECT_PASSES_FETCH))
		return !reads(later) && later->flags & FI_INJECT && reads(earlier);
	/* Read after read has no size limit. */
	if (variant(SMALL_ORDER) && MAX(bytes(later), bytes(earlier)) > SMALL_ORDER_BYTES)
		orders &= FI_ORDER_ATOMIC_RAR;
	return order_is_loose() && !granted->comp_order &&
	       !(orders & orders_between(later, earlier));
}

void order_insert(struct channel *channel, struct operation *operation)
{
	struct operation *earlier = TAILQ_LAST(&channel->operations, operations);
	struct operation *passed = NULL;

	while (earlier && may_pass(&channel->endpoint->attributes, operation, earlier)) {
		passed = earlier;
		earlier = TAILQ_PREV(earlier, operations, link);
	}
	if (passed)
		TAILQ_INSERT_BEFORE(passed, operation, link);
	else
		TAILQ_INSERT_TAIL(&channel->operations, operation, link);
	if (!channel->unsent || channel->unsent == passed)
		channel->unsent = operation;
}
