/* The CUDA driver, loaded at run time, in the primary context as the CUDA runtime would use it. */
#include <cuda.h>
#include <dlfcn.h>

#include "util/common/fatal.h"
#include "util/gpu/gpu.h"

#define FUNCTIONS(X) \
	X(cuInit) \
	X(cuGetErrorString) \
	X(cuDevicePrimaryCtxRetain) \
	X(cuCtxSetCurrent) \
	X(cuMemAlloc) \
	X(cuMemsetD8) \
	X(cuMemcpyHtoD) \
	X(cuMemcpyDtoH) \
	X(cuPointerSetAttribute) \
	X(cuModuleLoadData) \
	X(cuModuleGetFunction) \
	X(cuStreamCreate) \
	X(cuStreamQuery) \
	X(cuStreamSynchronize) \
	X(cuLaunchKernel)

/* The Makefile embeds it. */
extern const char racer_ptx_oldest[];

#define DECLARE(name) __typeof__(name) *name;
static struct {
	FUNCTIONS(DECLARE)
	CUcontext context;
	CUfunction racer;
	CUstream stream;
} cuda;

static const char *explain(CUresult error)
{
	const char *text = NULL;

	cuda.cuGetErrorString(error, &text);
	return text ? text : "an unknown CUDA error";
}

static void require(const char *call, CUresult error)
{
	if (error)
		fatal(1, "%s: %s", call, explain(error));
}

/* Any thread may call, and each has a current context of its own. */
#define CALL(function, ...) \
	(require("cuCtxSetCurrent", cuda.cuCtxSetCurrent(cuda.context)), \
	 require(#function, cuda.function(__VA_ARGS__)))

static void *allocate_on_device(size_t size)
{
	unsigned int yes = 1;
	CUdeviceptr address;

	CALL(cuMemAlloc, &address, size);
	CALL(cuPointerSetAttribute, &yes, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, address);
	CALL(cuMemsetD8, address, 0, size);
	CALL(cuStreamSynchronize, NULL);
	return (void *)address;
}

static void upload(void *to, const void *from, size_t size)
{
	CALL(cuMemcpyHtoD, (CUdeviceptr)to, from, size);
}

static void download(void *to, const void *from, size_t size)
{
	CALL(cuMemcpyDtoH, to, (CUdeviceptr)from, size);
}

static void start_racer(struct racer_script script)
{
	void *parameters[] = {&script};

	CALL(cuLaunchKernel, cuda.racer, 1, 1, 1, 1, 1, 1, 0, cuda.stream, parameters, NULL);
}

static bool racer_has_finished(void)
{
	CUresult ret = cuda.cuStreamQuery(cuda.stream);

	if (ret != CUDA_ERROR_NOT_READY)
		require("the racing kernel", ret);
	return !ret;
}

/* The argument is expanded first, since cuda.h renames functions to their latest versions. */
#define NAME_OF(function) #function
#define FIND(function) &&(cuda.function = dlsym(library, NAME_OF(function)))

const struct gpu *gpu_open(const char **reason)
{
	static const struct gpu gpu = {allocate_on_device, upload, download, start_racer,
				       racer_has_finished};
	void *library = dlopen("libcuda.so.1", RTLD_NOW);
	CUmodule module;
	CUresult ret;

	if (!(library FUNCTIONS(FIND))) {
		*reason = dlerror();
		return NULL;
	}
	ret = cuda.cuInit(0);
	if (!ret)
		ret = cuda.cuDevicePrimaryCtxRetain(&cuda.context, 0);
	if (ret) {
		*reason = explain(ret);
		return NULL;
	}
	CALL(cuModuleLoadData, &module, racer_ptx_oldest);
	CALL(cuModuleGetFunction, &cuda.racer, module, RACER_KERNEL);
	CALL(cuStreamCreate, &cuda.stream, CU_STREAM_NON_BLOCKING);
	return &gpu;
}
