/* Takes the place of cuda.c in a build without the CUDA toolkit. */
#include "util/gpu/gpu.h"

const struct gpu *gpu_open(const char **reason)
{
	*reason = "this command was built without the CUDA toolkit";
	return NULL;
}
