/* Takes the place of cuda.c in a build without the CUDA toolkit. */
#include "atomics/gpu/driver.h"

const struct rt_gpu_driver *rt_gpu_driver_if_running(void)
{
	return NULL;
}

const struct rt_gpu_driver *rt_gpu_driver_start(void)
{
	return NULL;
}

const char *rt_gpu_absence(void)
{
	return "Ratchet was built without the CUDA toolkit";
}

uint32_t rt_gpu_datatypes(void)
{
	return 0;
}
