/* A plug-in that still uses libfabric in its destructor, after the provider's own has run. */
#include <rdma/fabric.h>

__attribute__((visibility("default"))) void (*late_work)(void);

static __attribute__((destructor)) void work_late(void)
{
	if (late_work && fi_version())
		late_work();
}
