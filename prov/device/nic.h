/* Running an atomic through a NIC: natively if it can, and otherwise by compare-and-swap. */
#ifndef RT_DEVICE_NIC_H
#define RT_DEVICE_NIC_H

#include "prov/rail/plan.h"
#include "prov/state/devices.h"

/* Tests the NIC, the first time that the process asks about it. Never NULL. */
const struct rt_nic *rt_nic_test(const struct rt_candidate *candidate);

void rt_nic_init(struct rt_nic_run *run);

/* The run is not busy. `finish` is never called from inside this. */
void rt_nic_start(struct rt_nic_run *run, const struct rt_nic_task *task);

/* Finishes the task with an error. Its link has been closed. */
void rt_nic_cancel(struct rt_nic_run *run, int error);

/* The NIC's own reads need not be atomic against its atomics, so a read adds 0. */
static inline bool rt_nic_is_native(const uint32_t native_ops[RT_DATATYPE_COUNT],
				    unsigned int datatype, unsigned int op)
{
	return op == FI_ATOMIC_READ || (native_ops[datatype] & (1U << op));
}

static inline unsigned int rt_unsigned_datatype(size_t size)
{
	return FI_UINT8 + 2 * (unsigned int)__builtin_ctzl(size);
}

static inline uint64_t rt_nic_fetched(const struct rt_nic *nic, uint64_t word, size_t size)
{
	unsigned int spare = 8 * (unsigned int)(sizeof(word) - size);

	return (nic->swaps_results ? __builtin_bswap64(word) : word << spare) >> spare;
}

#endif
