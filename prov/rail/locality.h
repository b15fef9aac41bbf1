/* Where a NIC is in the machine, and putting memory and threads near it. */
#ifndef RT_RAIL_LOCALITY_H
#define RT_RAIL_LOCALITY_H

#include <rdma/fabric.h>
#include <sched.h>
#include <stdbool.h>

/* From the process's GPU if it has one, and otherwise from the processors that it is bound to. */
enum rt_distance {
	RT_DISTANCE_SAME_SWITCH,
	RT_DISTANCE_SAME_NODE,
	RT_DISTANCE_SAME_PACKAGE,
	RT_DISTANCE_FAR,
	RT_DISTANCE_UNKNOWN,
};

/* All zeros, but for the distance, if hwloc does not know the NIC. */
struct rt_locality {
	enum rt_distance distance;
	/* hwloc's object for the part of the machine that has it. */
	struct hwloc_obj *home;
	int numa_node;
	char bus_id[16];
};

/* `gpu` is a bus id, or NULL. */
void rt_locality_find(const struct fi_info *info, const char *gpu, struct rt_locality *locality);

/* Zeroed pages, or NULL. */
void *rt_locality_allocate(const struct rt_locality *locality, size_t size);
void rt_locality_free(void *memory, size_t size);

/*
 * Keeps only the processors near the NIC. Returns false, changing nothing, if none would be left.
 */
bool rt_locality_narrow(const struct rt_locality *locality, cpu_set_t *processors);

#endif
