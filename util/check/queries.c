/* fi_query_atomic against the valid calls, which the other tests hold to their word. */
#include "util/check/rank.h"

/* Returns whether the pair is offered. */
static bool compare_answers(struct origin *origin, enum call_class kind, int datatype, int op)
{
	static const uint64_t flags[CALL_CLASSES] = {0, FI_FETCH_ATOMIC, FI_COMPARE_ATOMIC};
	size_t count = endpoint_atomic_limit(origin->endpoint, kind, datatype, op);
	struct fi_atomic_attr answer = {0};
	int ret = fi_query_atomic(origin->endpoint->domain, datatype, op, &answer, flags[kind]);

	if (ret == -FI_ENOSYS)
		rank_skip(origin->owner, "fi_query_atomic is not offered");
	/* The domain may know pairs that need an endpoint with other settings. */
	if (count && (ret || answer.count != count || answer.size != reference_size(datatype)))
		rank_violation(
			origin->owner, "wrong-answer",
			"A %s %s is valid on %zu of %s, which has %zu bytes. fi_query_atomic gives %zu of %zu bytes (%s).",
			reference_call_name(kind), reference_op_name(op), count,
			reference_datatype_name(datatype), reference_size(datatype), answer.count,
			answer.size, fi_strerror(-ret));
	return count;
}

void test_queries(struct rank *self)
{
	uint64_t pairs = 0;

	for (int datatype = 0; self->origin_count && datatype < endpoint_count_datatypes();
	     datatype++)
		for (int op = 0; op < endpoint_count_ops(); op++)
			for (enum call_class kind = 0; kind < CALL_CLASSES; kind++)
				if (reference_defines(kind, datatype, op))
					pairs += compare_answers(&self->origins[0], kind, datatype,
								 op);
	if (self->origin_count && !pairs)
		rank_skip(self, "no pair is offered");
	self->verdict.operations = rank_total(self, pairs);
}
