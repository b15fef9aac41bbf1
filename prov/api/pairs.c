/* The valid queries, and what MPICH needs from them. */
#include "prov/api/pairs.h"

#include <dlfcn.h>
#include <float.h>

#include "atomics/gpu/driver.h"
#include "prov/base/compat.h"
#include "prov/base/log.h"

#define BIT(number) (1U << (number))
#define QUAD_DIGITS 113

/* The symbol, MPI_DUP_FN, gives away a library derived from MPICH that has changed its hints. */
static bool may_serve_mpich(const struct rt_domain *domain)
{
	return domain->serves_mpich || domain->settings.profile == RT_PROFILE_MPICH ||
	       dlsym(RTLD_DEFAULT, "MPIR_Dup_fn");
}

struct rt_pairs rt_pairs_choose(const struct rt_domain *domain, bool has_hmem)
{
	bool has_2x_names = rt_library_has_2x_atomics();
	struct rt_pairs pairs = {BIT(has_2x_names ? RT_DATATYPE_COUNT : RT_FLOAT16) - 1,
				 BIT(has_2x_names ? RT_OP_COUNT : RT_DIFF) - 1, has_hmem};

	if (has_hmem)
		pairs.datatypes &= rt_gpu_datatypes();

	/* MPICH sends IEEE quad values under these names, and C's long double under none. */
	if (LDBL_MANT_DIG != QUAD_DIGITS && may_serve_mpich(domain)) {
		rt_info("long double is not offered, since MPICH would send MPI_REAL16 as it\n");
		pairs.datatypes &= ~(BIT(FI_LONG_DOUBLE) | BIT(FI_LONG_DOUBLE_COMPLEX));
	}
	return pairs;
}

void rt_pairs_list_words(struct rt_endpoint *endpoint)
{
	for (enum rt_call call = 0; call < RT_CALL_COUNT; call++)
		for (unsigned int datatype = 0; datatype < RT_DATATYPE_COUNT; datatype++)
			for (unsigned int op = 0; op < RT_OP_COUNT; op++)
				if (rt_datatypes[datatype].size <= sizeof(uint64_t) &&
				    rt_pair_offered(endpoint->pairs, call, datatype, op))
					endpoint->word_sizes[call][datatype][op] =
						rt_datatypes[datatype].size;
}

/*
 * MPICH decides whether a default window may use atomics by looking up libfabric's answers with
 * MPI's operation numbers, which lands on operations of the wrong class. It never posts these.
 */
static bool mpich_asks_by_mistake(const struct rt_domain *domain, struct rt_pairs pairs,
				  enum rt_call call, unsigned int datatype, unsigned int op)
{
	static const uint32_t mistakes[RT_CALL_COUNT] = {
		[RT_CALL_PLAIN] =
			BIT(FI_ATOMIC_READ) | BIT(FI_CSWAP) | BIT(FI_CSWAP_NE) | BIT(FI_CSWAP_LT),
		[RT_CALL_FETCH] =
			BIT(FI_CSWAP) | BIT(FI_CSWAP_NE) | BIT(FI_CSWAP_LE) | BIT(FI_CSWAP_LT),
		[RT_CALL_COMPARE] = BIT(FI_MIN),
	};

	return domain->settings.profile == RT_PROFILE_MPICH && op < RT_OP_COUNT &&
	       (mistakes[call] & BIT(op)) &&
	       rt_pair_offered(pairs, RT_CALL_PLAIN, datatype, FI_SUM);
}

int rt_pair_query(const struct rt_domain *domain, struct rt_pairs pairs, enum rt_call call,
		  unsigned int datatype, unsigned int op, struct fi_atomic_attr *attr)
{
	/* The driver may have started since the pairs were chosen. */
	if (pairs.has_hmem)
		pairs.datatypes &= rt_gpu_datatypes();
	if (!rt_pair_offered(pairs, call, datatype, op) &&
	    !mpich_asks_by_mistake(domain, pairs, call, datatype, op))
		return -FI_EOPNOTSUPP;
	if (attr) {
		attr->size = rt_datatypes[datatype].size;
		attr->count = RT_MESSAGE_MAX / attr->size;
	}
	return 0;
}
