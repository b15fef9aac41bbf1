/* Which pairs of datatype and operation a domain or an endpoint offers. */
#ifndef RT_API_PAIRS_H
#define RT_API_PAIRS_H

#include "prov/api/objects.h"

/* With FI_HMEM, they are those that both the processor and the GPUs can do. */
struct rt_pairs rt_pairs_choose(const struct rt_domain *domain, bool has_hmem);

static inline bool rt_pair_offered(struct rt_pairs pairs, enum rt_call call, unsigned int datatype,
				   unsigned int op)
{
	return rt_pair_valid(call, datatype, op) && (pairs.datatypes & (1U << datatype)) &&
	       (pairs.ops & (1U << op));
}

/* Answers fi_query_atomic and the three valid calls. */
int rt_pair_query(const struct rt_domain *domain, struct rt_pairs pairs, enum rt_call call,
		  unsigned int datatype, unsigned int op, struct fi_atomic_attr *attr);

#endif
