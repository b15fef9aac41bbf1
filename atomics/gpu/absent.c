/* Takes the place of cuda.c in a build without the CUDA toolkit. */
#include "atomics/gpu/driver.h"

const struct rt_gpu_driver *rt_gpu_driver(const char **reason)
{
	*reason = "Ratchet was built without the CUDA toolkit";
	return NULL;
}
