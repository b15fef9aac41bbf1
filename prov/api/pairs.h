/* Which pairs of datatype and operation a domain or an endpoint offers. */
#ifndef RT_API_PAIRS_H
#define RT_API_PAIRS_H

#include "prov/api/objects.h"

/* With FI_HMEM, they are those that both the processor and the GPUs can do. */
struct rt_pairs rt_pairs_choose(const struct rt_domain *domain, bool has_hmem);

/* Sets its `word_sizes` from its `pairs`. */
void rt_pairs_list_words(struct rt_endpoint *endpoint);

static inline bool rt_pair_offered(struct rt_pairs pairs, enum rt_call call, unsigned int datatype,
				   unsigned int op)
{
	return rt_pair_valid(call, datatype, op) && (pairs.datatypes & (1U << datatype)) &&
	       (pairs.ops & (1U << op));
}

/* Reads the flags of fi_query_atomic, or returns false. */
static inline bool rt_call_of(uint64_t flags, enum rt_call *call)
{
	*call = !flags ? RT_CALL_PLAIN : flags == FI_FETCH_ATOMIC ? RT_CALL_FETCH : RT_CALL_COMPARE;
	return !flags || flags == FI_FETCH_ATOMIC || flags == FI_COMPARE_ATOMIC;
}

/* Answers fi_query_atomic and the three valid calls. */
int rt_pair_query(const struct rt_domain *domain, struct rt_pairs pairs, enum rt_call call,
		  unsigned int datatype, unsigned int op, struct fi_atomic_attr *attr);

#endif
