/* hwloc's view of the machine. It is loaded once, and only read after that. */
#include "prov/rail/locality.h"

#include <hwloc.h>
#include <hwloc/glibc-sched.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>

#include "prov/base/log.h"
#include "prov/base/number.h"

static hwloc_topology_t topology;

static void load(void)
{
	/* These would start GPU drivers, or move the calling thread over every processor. */
	static const char *const unwanted[] = {"cuda", "nvml",	    "opencl", "rsmi",
					       "gl",   "levelzero", "x86"};

	if (hwloc_topology_init(&topology))
		return;
	for (size_t i = 0; i < RT_COUNT(unwanted); i++)
		hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST,
					      unwanted[i]);
	hwloc_topology_set_cache_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_NONE);
	hwloc_topology_set_io_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
	if (hwloc_topology_load(topology)) {
		rt_warn("hwloc cannot read the machine's topology, so no NIC counts as near\n");
		hwloc_topology_destroy(topology);
		topology = NULL;
	}
}

static hwloc_obj_t find_nic(const struct fi_info *info)
{
	const struct fi_bus_attr *bus = info->nic ? info->nic->bus_attr : NULL;

	for (hwloc_obj_t device = NULL; (device = hwloc_get_next_osdev(topology, device));)
		if (device->name && strcmp(device->name, info->domain_attr->name) == 0)
			return device->parent;
	if (!bus || bus->bus_type != FI_BUS_PCI)
		return NULL;
	return hwloc_get_pcidev_by_busid(topology, bus->attr.pci.domain_id, bus->attr.pci.bus_id,
					 bus->attr.pci.device_id, bus->attr.pci.function_id);
}

static bool share_a_switch(hwloc_obj_t first, hwloc_obj_t second)
{
	for (; hwloc_obj_type_is_io(first->type); first = first->parent) {
		if (first->type != HWLOC_OBJ_BRIDGE ||
		    first->attr->bridge.upstream_type != HWLOC_OBJ_BRIDGE_PCI)
			continue;
		for (hwloc_obj_t above = second; above; above = above->parent)
			if (above == first)
				return true;
	}
	return false;
}

static enum rt_distance distance_from(hwloc_const_cpuset_t processors, hwloc_obj_t home)
{
	hwloc_obj_t package = hwloc_get_ancestor_obj_by_type(topology, HWLOC_OBJ_PACKAGE, home);

	if (hwloc_bitmap_intersects(processors, home->cpuset))
		return RT_DISTANCE_SAME_NODE;
	return package && hwloc_bitmap_intersects(processors, package->cpuset)
		       ? RT_DISTANCE_SAME_PACKAGE
		       : RT_DISTANCE_FAR;
}

static enum rt_distance distance_of(hwloc_obj_t nic, hwloc_obj_t home, const char *gpu_bus_id)
{
	hwloc_obj_t gpu = gpu_bus_id ? hwloc_get_pcidev_by_busidstring(topology, gpu_bus_id) : NULL;
	enum rt_distance distance = RT_DISTANCE_UNKNOWN;
	hwloc_bitmap_t bound;
	cpu_set_t affinity;

	if (gpu && share_a_switch(nic, gpu))
		return RT_DISTANCE_SAME_SWITCH;
	if (gpu)
		return distance_from(hwloc_get_non_io_ancestor_obj(topology, gpu)->cpuset, home);

	bound = hwloc_bitmap_alloc();
	if (bound && !sched_getaffinity(0, sizeof(affinity), &affinity) &&
	    !hwloc_cpuset_from_glibc_sched_affinity(topology, bound, &affinity, sizeof(affinity)))
		distance = distance_from(bound, home);
	hwloc_bitmap_free(bound);
	return distance;
}

void rt_locality_find(const struct fi_info *info, const char *gpu, struct rt_locality *locality)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	hwloc_obj_t nic;

	pthread_once(&once, load);
	*locality = (struct rt_locality){.distance = RT_DISTANCE_UNKNOWN};
	nic = topology ? find_nic(info) : NULL;
	if (!nic)
		return;
	locality->home = hwloc_get_non_io_ancestor_obj(topology, nic);
	locality->distance = distance_of(nic, locality->home, gpu);
	locality->numa_node = hwloc_bitmap_weight(locality->home->nodeset) == 1
				      ? hwloc_bitmap_first(locality->home->nodeset)
				      : -1;
	if (nic->type == HWLOC_OBJ_PCI_DEVICE)
		snprintf(locality->bus_id, sizeof(locality->bus_id), "%04x:%02x:%02x.%x",
			 nic->attr->pcidev.domain & 0xffff, nic->attr->pcidev.bus,
			 nic->attr->pcidev.dev, nic->attr->pcidev.func & 7);
}

void *rt_locality_allocate(const struct rt_locality *locality, size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		return NULL;
	/* A child has no use for it, and a fork would copy it or move it from under a NIC. */
	madvise(memory, size, MADV_DONTFORK);
	/* Not strict, so a node that is full or forbidden only costs speed. */
	if (locality->home)
		hwloc_set_area_membind(topology, memory, size, locality->home->nodeset,
				       HWLOC_MEMBIND_BIND, HWLOC_MEMBIND_BYNODESET);
	return memory;
}

void rt_locality_free(void *memory, size_t size)
{
	if (memory)
		munmap(memory, size);
}

bool rt_locality_narrow(const struct rt_locality *locality, cpu_set_t *processors)
{
	cpu_set_t near;

	if (!locality->home)
		return false;
	hwloc_cpuset_to_glibc_sched_affinity(topology, locality->home->cpuset, &near, sizeof(near));
	CPU_AND(&near, &near, processors);
	if (!CPU_COUNT(&near))
		return false;
	*processors = near;
	return true;
}
