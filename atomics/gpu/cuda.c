/* The CUDA driver, found at run time so that one binary works with a GPU and without. */
#include <cuda.h>
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "atomics/gpu/driver.h"
#include "atomics/types.h"

#define FUNCTIONS(X) \
	X(cuInit) \
	X(cuDriverGetVersion) \
	X(cuGetErrorString) \
	X(cuDeviceGet) \
	X(cuDeviceGetCount) \
	X(cuDeviceGetName) \
	X(cuDeviceGetPCIBusId) \
	X(cuDeviceGetAttribute) \
	X(cuDevicePrimaryCtxGetState) \
	X(cuDevicePrimaryCtxRetain) \
	X(cuDevicePrimaryCtxRelease) \
	X(cuCtxGetDevice) \
	X(cuCtxGetId) \
	X(cuCtxGetStreamPriorityRange) \
	X(cuCtxPushCurrent) \
	X(cuCtxPopCurrent) \
	X(cuThreadExchangeStreamCaptureMode) \
	X(cuPointerGetAttributes) \
	X(cuPointerSetAttribute) \
	X(cuModuleLoadData) \
	X(cuModuleGetFunction) \
	X(cuModuleUnload) \
	X(cuMemHostRegister) \
	X(cuMemHostGetDevicePointer) \
	X(cuMemHostUnregister) \
	X(cuStreamCreateWithPriority) \
	X(cuStreamQuery) \
	X(cuStreamSynchronize) \
	X(cuStreamDestroy) \
	X(cuLaunchKernel)

/* The first devices that can swap 16 bytes. */
enum {
	WIDE_CAPABILITY = 90
};

/* The kernel's PTX, for the toolkit's oldest devices and for those. The Makefile embeds both. */
extern const char kernel_ptx_oldest[], kernel_ptx_wide[];

static struct {
#define POINTER(name) __typeof__(name) *name;
	FUNCTIONS(POINTER)
} cuda;

#define LIBRARY "libcuda.so.1"

/* It only advances. What a stage has filled in is constant from then on. */
static _Atomic enum {
	STAGE_UNSEEN,
	/* `cuda` is filled in. */
	STAGE_LOADED,
	/* So is `driver`. */
	STAGE_RUNNING,
	/* So is `fault`. */
	STAGE_UNUSABLE,
} stage;

static struct rt_gpu_driver driver;
static char fault[200];

static const char *explain(int error)
{
	const char *text = NULL;

	cuda.cuGetErrorString((CUresult)error, &text);
	return text ? text : "an unknown CUDA error";
}

static uint32_t datatypes_of(int capability)
{
	uint32_t datatypes = 0;

#define OFFER(number, name, ctype, family) \
	if (sizeof(ctype) <= sizeof(uint64_t) || capability >= WIDE_CAPABILITY) \
		datatypes |= 1U << (number);
	RT_GPU_DATATYPES(OFFER)
	return datatypes;
}

static int describe(int ordinal, struct rt_gpu_device *description)
{
	int major = 0, minor = 0;
	CUdevice device;
	CUresult ret = cuda.cuDeviceGet(&device, ordinal);

	if (!ret)
		ret = cuda.cuDeviceGetName(description->name, sizeof(description->name), device);
	if (!ret)
		ret = cuda.cuDeviceGetPCIBusId(description->bus_id, sizeof(description->bus_id),
					       device);
	if (!ret)
		ret = cuda.cuDeviceGetAttribute(
			&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
	if (!ret)
		ret = cuda.cuDeviceGetAttribute(
			&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
	description->capability = 10 * major + minor;
	description->datatypes = datatypes_of(description->capability);
	return (int)ret;
}

static int current_device(void)
{
	CUdevice device;

	return cuda.cuCtxGetDevice(&device) ? -1 : device;
}

/* Memory from a pool or from cuMemMap has no context, so it takes the one that the runtime uses. */
static CUresult find_primary_context(int ordinal, CUcontext *context)
{
	unsigned int flags;
	int active = 0;
	CUdevice device;
	CUresult ret = cuda.cuDeviceGet(&device, ordinal);

	if (!ret)
		ret = cuda.cuDevicePrimaryCtxGetState(device, &flags, &active);
	if (ret || !active)
		return ret ? ret : CUDA_ERROR_INVALID_CONTEXT;
	ret = cuda.cuDevicePrimaryCtxRetain(context, device);
	return ret ? ret : cuda.cuDevicePrimaryCtxRelease(device);
}

/* While one thread captures a graph, a call from any other would spoil it, unless relaxed. */
static CUstreamCaptureMode relax(void)
{
	CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;

	cuda.cuThreadExchangeStreamCaptureMode(&mode);
	return mode;
}

/* The application may have reset the device, which frees everything in its context. */
static bool exists(const struct rt_gpu_context *context)
{
	unsigned long long id;

	return !cuda.cuCtxGetId(context->handle, &id) && id == context->id;
}

static bool is_alive(const struct rt_gpu *gpu)
{
	return exists(&gpu->context);
}

static CUresult enter(const struct rt_gpu_context *context, CUstreamCaptureMode *previous)
{
	CUresult ret = exists(context) ? cuda.cuCtxPushCurrent(context->handle)
				       : CUDA_ERROR_CONTEXT_IS_DESTROYED;

	if (!ret)
		*previous = relax();
	return ret;
}

static void leave(CUstreamCaptureMode previous)
{
	CUcontext ignored;

	cuda.cuThreadExchangeStreamCaptureMode(&previous);
	cuda.cuCtxPopCurrent(&ignored);
}

/* Otherwise cudaMemcpy may return with data still on its way, and the kernel would overtake it. */
static CUresult synchronise_copies(const struct rt_allocation *allocation, uintptr_t address)
{
	CUstreamCaptureMode previous;
	unsigned int yes = 1;
	CUresult ret = enter(&allocation->context, &previous);

	if (ret)
		return ret;
	ret = cuda.cuPointerSetAttribute(&yes, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, address);
	leave(previous);
	/* Memory from a pool or from cuMemMap has no such attribute. */
	return ret == CUDA_ERROR_NOT_SUPPORTED ? CUDA_SUCCESS : ret;
}

static int adopt(uintptr_t address, struct rt_allocation *allocation)
{
	CUpointer_attribute names[] = {
		CU_POINTER_ATTRIBUTE_MEMORY_TYPE,      CU_POINTER_ATTRIBUTE_IS_MANAGED,
		CU_POINTER_ATTRIBUTE_CONTEXT,	       CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
		CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE,
	};
	struct rt_gpu_context *context = &allocation->context;
	unsigned int type = 0, managed = 0;
	CUcontext handle = NULL;
	void *values[] = {&type,
			  &managed,
			  &handle,
			  &context->device,
			  &allocation->start,
			  &allocation->length};
	CUresult ret;

	*allocation = (struct rt_allocation){0};
	ret = cuda.cuPointerGetAttributes(sizeof(names) / sizeof(names[0]), names, values, address);
	if (ret || (!managed && type != CU_MEMORYTYPE_DEVICE)) {
		allocation->kind =
			type == CU_MEMORYTYPE_HOST ? RT_MEMORY_PINNED : RT_MEMORY_UNKNOWN;
		return (int)ret;
	}

	allocation->kind = managed ? RT_MEMORY_MANAGED : RT_MEMORY_DEVICE;
	if (!handle)
		ret = find_primary_context(context->device, &handle);
	context->handle = handle;
	if (!ret)
		ret = cuda.cuCtxGetId(handle, &context->id);
	return (int)(ret ? ret : synchronise_copies(allocation, address));
}

static int gpu_open(struct rt_gpu *gpu, const struct rt_gpu_context *context)
{
	CUstreamCaptureMode previous;
	CUfunction function = NULL;
	CUmodule module = NULL;
	CUresult ret;

	*gpu = (struct rt_gpu){.driver = &driver, .context = *context};
	ret = (CUresult)describe(context->device, &gpu->device);
	if (!ret)
		ret = enter(context, &previous);
	if (ret)
		return (int)ret;

	ret = cuda.cuModuleLoadData(&module, gpu->device.capability >= WIDE_CAPABILITY
						     ? kernel_ptx_wide
						     : kernel_ptx_oldest);
	if (!ret) {
		ret = cuda.cuModuleGetFunction(&function, module, RT_GPU_KERNEL);
		if (ret)
			cuda.cuModuleUnload(module);
	}
	leave(previous);
	gpu->module = module;
	gpu->function = function;
	return (int)ret;
}

static void gpu_close(struct rt_gpu *gpu)
{
	CUstreamCaptureMode previous;

	if (enter(&gpu->context, &previous))
		return;
	cuda.cuModuleUnload(gpu->module);
	leave(previous);
}

static CUresult launch_here(struct rt_gpu_stream *stream, struct rt_gpu_launch launch,
			    unsigned int blocks)
{
	void *parameters[] = {&launch};

	return cuda.cuLaunchKernel(stream->gpu->function, blocks, 1, 1, RT_GPU_THREADS, 1, 1, 0,
				   stream->handle, parameters, NULL);
}

/* The first launch loads the code and may allocate, so it must not be left to progress. */
static CUresult create_stream(struct rt_gpu_stream *stream)
{
	CUstream handle = NULL;
	int lowest, highest;
	CUresult ret = cuda.cuCtxGetStreamPriorityRange(&lowest, &highest);

	if (!ret)
		ret = cuda.cuStreamCreateWithPriority(&handle, CU_STREAM_NON_BLOCKING, highest);
	if (ret)
		return ret;
	stream->handle = handle;
	ret = launch_here(stream, (struct rt_gpu_launch){0}, 1);
	if (!ret)
		ret = cuda.cuStreamSynchronize(handle);
	if (ret)
		cuda.cuStreamDestroy(handle);
	return ret;
}

static int open_stream(struct rt_gpu_stream *stream, const struct rt_gpu *gpu, void *memory,
		       size_t size)
{
	CUstreamCaptureMode previous;
	CUdeviceptr on_device = 0;
	CUresult ret = enter(&gpu->context, &previous);

	if (ret)
		return (int)ret;
	*stream = (struct rt_gpu_stream){.gpu = gpu, .memory = memory};

	/* Registered, not allocated, so that it stays readable if the context is destroyed. */
	ret = cuda.cuMemHostRegister(memory, size, CU_MEMHOSTREGISTER_DEVICEMAP);
	if (!ret) {
		ret = cuda.cuMemHostGetDevicePointer(&on_device, memory, 0);
		if (!ret)
			ret = create_stream(stream);
		if (ret)
			cuda.cuMemHostUnregister(memory);
	}
	stream->memory_on_device = on_device;
	leave(previous);
	return (int)ret;
}

static void close_stream(struct rt_gpu_stream *stream)
{
	CUstreamCaptureMode previous;

	if (enter(&stream->gpu->context, &previous))
		return;
	cuda.cuStreamDestroy(stream->handle);
	cuda.cuMemHostUnregister(stream->memory);
	leave(previous);
}

static int launch(struct rt_gpu_stream *stream, struct rt_gpu_launch parameter, unsigned int blocks)
{
	CUstreamCaptureMode previous;
	CUresult ret = enter(&stream->gpu->context, &previous);

	if (ret)
		return (int)ret;
	ret = launch_here(stream, parameter, blocks);
	leave(previous);
	return (int)ret;
}

static bool is_idle(struct rt_gpu_stream *stream, int *error)
{
	CUstreamCaptureMode previous;
	CUresult ret = enter(&stream->gpu->context, &previous);

	if (!ret) {
		ret = cuda.cuStreamQuery(stream->handle);
		leave(previous);
	}
	if (ret == CUDA_ERROR_NOT_READY)
		return false;
	*error = (int)ret;
	return true;
}

/* cuda.h renames many functions to their latest versions, so the name is expanded first. */
#define QUOTE(name) #name

static void give_up(const char *problem)
{
	snprintf(fault, sizeof(fault), "the CUDA driver cannot be used: %s", problem);
	stage = STAGE_UNUSABLE;
}

/* Returns NULL, or what is wrong. */
static const char *find_functions(void)
{
	void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_NODELETE);
	int version = 0;
	CUresult ret;

	if (!library)
		return dlerror();
#define LOOK_UP(name) \
	cuda.name = dlsym(library, QUOTE(name)); \
	if (!cuda.name) \
		return dlerror();
	FUNCTIONS(LOOK_UP)

	ret = cuda.cuDriverGetVersion(&version);
	if (ret)
		return explain((int)ret);
	return version < CUDA_VERSION ? "it is older than the toolkit that Ratchet was built with"
				      : NULL;
}

static void load(void)
{
	const char *problem = find_functions();

	if (problem)
		give_up(problem);
	else
		stage = STAGE_LOADED;
}

/* The call is refused until someone has started the driver, and does not start it. */
static bool is_started(void)
{
	int count;

	return cuda.cuDeviceGetCount(&count) != CUDA_ERROR_NOT_INITIALIZED;
}

static void start(void)
{
	CUresult ret = is_started() ? CUDA_SUCCESS : cuda.cuInit(0);

	driver = (struct rt_gpu_driver){
		.datatypes = UINT32_MAX,
		.explain = explain,
		.describe = describe,
		.current_device = current_device,
		.adopt = adopt,
		.open = gpu_open,
		.close = gpu_close,
		.is_alive = is_alive,
		.open_stream = open_stream,
		.close_stream = close_stream,
		.launch = launch,
		.is_idle = is_idle,
	};
	if (!ret)
		ret = cuda.cuDeviceGetCount(&driver.device_count);
	if (ret || !driver.device_count) {
		give_up(ret ? explain((int)ret) : "it has no device");
		return;
	}
	for (int i = 0; i < driver.device_count; i++) {
		struct rt_gpu_device device;

		describe(i, &device);
		driver.datatypes &= device.datatypes;
	}
	stage = STAGE_RUNNING;
}

static int is_the_driver(struct dl_phdr_info *object, size_t size, void *unused)
{
	(void)size;
	(void)unused;
	return strstr(object->dlpi_name, "libcuda.so") != NULL;
}

/* Each registration comes here, so it walks the loader's list, where dlopen would search files. */
static const struct rt_gpu_driver *advance(bool insists)
{
	static pthread_once_t loading = PTHREAD_ONCE_INIT, starting = PTHREAD_ONCE_INIT;

	if (stage == STAGE_UNSEEN && (insists || dl_iterate_phdr(is_the_driver, NULL)))
		pthread_once(&loading, load);
	if (stage == STAGE_LOADED && (insists || is_started()))
		pthread_once(&starting, start);
	return stage == STAGE_RUNNING ? &driver : NULL;
}

const struct rt_gpu_driver *rt_gpu_driver_if_running(void)
{
	return advance(false);
}

const struct rt_gpu_driver *rt_gpu_driver_start(void)
{
	return advance(true);
}

/* With RTLD_NOLOAD, glibc reports an error only if it finds no file that it could load. */
static bool is_installed(void)
{
	void *library = dlopen(LIBRARY, RTLD_LAZY | RTLD_NOLOAD);

	return library ? !dlclose(library) : !dlerror();
}

const char *rt_gpu_absence(void)
{
	advance(false);
	if (stage == STAGE_UNSEEN && !is_installed())
		return "the loader finds no usable " LIBRARY;
	return stage == STAGE_UNUSABLE ? fault : NULL;
}

uint32_t rt_gpu_datatypes(void)
{
	return advance(false) ? driver.datatypes : datatypes_of(WIDE_CAPABILITY);
}
