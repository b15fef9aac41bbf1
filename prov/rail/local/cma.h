/*
 * Cross-memory attach (CMA): one copy between two processes' own memory, where the kernel allows
 * it. The owner of the memory cannot take a key back as it could from a NIC, so the two agree
 * through a shared record.
 */
#ifndef RT_RAIL_LOCAL_CMA_H
#define RT_RAIL_LOCAL_CMA_H

#include <stdatomic.h>
#include <sys/types.h>

#include "prov/rail/rail.h"

/* In shared memory, for one side's buffers. All zeros means that CMA is not in use. */
struct rt_cma {
	/*
	 * From the owner: a random word of its own, and where that is. They tell it from any other.
	 */
	uint64_t proof;
	uint64_t proof_address;
	atomic_uint is_closed;
	/* From the other side. */
	atomic_uint works;
	atomic_uint is_copying;
};

/* The owner's side. `proof` must last until it closes. */
void rt_cma_offer(struct rt_cma *cma, uint64_t *proof);

/*
 * After this the other side, which is at the far end of the socket, starts no copy and is in none.
 */
void rt_cma_close(struct rt_cma *cma, int socket);

/* The other side. Returns the owner's process, or 0 if CMA cannot access its memory. */
pid_t rt_cma_try(struct rt_cma *cma, int socket);

/*
 * `is_alive` saves asking whether the process is still the owner. -FI_ECONNRESET means that the
 * owner is gone. After any error, the owner offers no more.
 */
int rt_cma_copy(struct rt_cma *cma, pid_t owner, bool is_alive, const struct rt_rdma *rdma);

#endif
