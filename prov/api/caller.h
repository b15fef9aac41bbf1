/* Recognises MPI libraries by their hints, which are the same however they are linked or loaded. */
#ifndef RT_API_CALLER_H
#define RT_API_CALLER_H

#include <rdma/fabric.h>
#include <stdbool.h>

enum rt_caller {
	RT_CALLER_OTHER,
	/* And what derives from it, such as Intel MPI. */
	RT_CALLER_MPICH,
	RT_CALLER_OPEN_MPI_MTL,
	RT_CALLER_OPEN_MPI_4_BTL,
	RT_CALLER_OPEN_MPI_5_BTL,
};

/*
 * The whole of `mode` in an answer to MPICH, by which fi_domain knows it again. MPICH offers the
 * bit, and copies it with the rest, whereas it overwrites the progress model.
 */
#define RT_MPICH_MODE FI_ASYNC_IOV

/*
 * In the `mode` of an answer to btl/ofi, a bit from the providers' own range. btl/ofi asks for
 * FI_DELIVERY_COMPLETE for the sake of its puts, which always have it. On its sends it would hold a
 * small MPI_Send until the receiver calls MPI, and hang osc/pt2pt, so the endpoint drops it.
 */
#define RT_BTL_MODE (UINT64_C(1) << 61)

/* `hints` may be NULL. */
enum rt_caller rt_caller_of(const struct fi_info *hints);

/* libfabric's own command, which is known by its name. */
bool rt_caller_is_fi_info(void);

/* The `mode` of the answer to those hints. */
uint64_t rt_caller_mode(const struct fi_info *hints);

/*
 * What an answer with FI_HMEM adds to `mr_mode`. MPICH follows these bits, though its hints lack
 * them. It asks for key 0 for every device buffer, and would register the whole address space.
 */
static inline int rt_caller_hmem_mr_mode(enum rt_caller caller)
{
	return caller == RT_CALLER_MPICH ? FI_MR_PROV_KEY | FI_MR_ALLOCATED : 0;
}

/*
 * Whether it updates windows with plain loads and stores while others' atomics are in flight:
 * MPICH for strided accumulates, and Open MPI 5 for a rank's compare-and-swap on its own window.
 * Version 5 opens its windows in the domain of mtl/ofi, if there is one.
 */
static inline bool rt_caller_races_with_thread(enum rt_caller caller)
{
	return caller != RT_CALLER_OTHER && caller != RT_CALLER_OPEN_MPI_4_BTL;
}

#endif
