/* Devices, contexts, and the failures that tests ask for. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "fabtests/mock/cuda/mock.h"

enum {
	DEVICES_MAX = 8,
	STACK_MAX = 8,
};

_Atomic int64_t mock_objects;

static struct CUctx_st primaries[DEVICES_MAX];
static int device_count;
static atomic_bool is_started;
static _Atomic unsigned long long last_id;
static _Atomic uint64_t waits;
static _Atomic(const char *) failing;
static atomic_uint calls_to_skip;
static atomic_bool capturing, capture_spoilt;

static _Thread_local CUcontext stack[STACK_MAX];
static _Thread_local size_t depth;
static _Thread_local CUstreamCaptureMode capture_mode;

void mock_cuda_fail(const char *function, unsigned int skipped)
{
	calls_to_skip = skipped;
	failing = function;
}

/* A prefix, since most names end in a version. */
static bool names(const char *prefix, const char *function)
{
	return prefix && strncmp(prefix, function, strlen(prefix)) == 0;
}

bool mock_fails(const char *function)
{
	if (names(failing, function) && !calls_to_skip--) {
		failing = NULL;
		return true;
	}
	return names(getenv("MOCK_CUDA_FAIL"), function);
}

uint64_t mock_cuda_waits(void)
{
	return waits;
}

void mock_count_wait(void)
{
	waits++;
}

int64_t mock_cuda_objects(void)
{
	return mock_objects;
}

static __attribute__((constructor)) void announce_loading(void)
{
	if (getenv("MOCK_CUDA_ANNOUNCE"))
		fputs("the stand-in is loaded\n", stderr);
}

void mock_require_start(const char *function)
{
	if (is_started)
		return;
	fprintf(stderr, "%s was called before cuInit\n", function);
	abort();
}

CUresult mock_enter(const char *function, CUcontext *context)
{
	mock_require_start(function);
	*context = depth ? stack[depth - 1] : NULL;
	if (!*context)
		return CUDA_ERROR_INVALID_CONTEXT;
	if (!(*context)->id)
		return CUDA_ERROR_CONTEXT_IS_DESTROYED;
	return mock_fails(function) ? CUDA_ERROR_OUT_OF_MEMORY : (*context)->error;
}

CUresult mock_enter_idle(const char *function, CUcontext *context)
{
	CUresult ret = mock_enter(function, context);

	mock_count_wait();
	while (!ret && (*context)->busy)
		usleep(50);
	return ret ? ret : mock_check_capture();
}

static void find_devices(void)
{
	char *list = getenv("MOCK_CUDA_DEVICES");

	for (list = list ? list : "90,90"; *list && device_count < DEVICES_MAX; device_count++) {
		primaries[device_count].device = device_count;
		primaries[device_count].capability = (int)strtol(list, &list, 10);
		list += *list == ',';
	}
}

CUresult cuInit(unsigned int flags)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, find_devices);
	if (!device_count || mock_fails(__func__))
		return CUDA_ERROR_NO_DEVICE;
	is_started = true;
	return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version)
{
	*version = mock_fails(__func__) ? CUDA_VERSION - 10 : CUDA_VERSION;
	return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char **text)
{
	static _Thread_local char buffer[32];

	snprintf(buffer, sizeof(buffer), "mock error %d", (int)error);
	*text = buffer;
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
	if (!is_started)
		return CUDA_ERROR_NOT_INITIALIZED;
	*count = device_count;
	return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
	mock_require_start(__func__);
	*device = ordinal;
	return ordinal >= 0 && ordinal < device_count ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device)
{
	snprintf(name, (size_t)size, "Mock GPU %d", device);
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char *id, int size, CUdevice device)
{
	snprintf(id, (size_t)size, "0000:%02X:00.0", 0x1a + 0x80 * (device % 2));
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
	if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)
		*value = primaries[device].capability / 10;
	else if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)
		*value = primaries[device].capability % 10;
	else
		return CUDA_ERROR_INVALID_VALUE;
	return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned int *flags, int *active)
{
	*flags = 0;
	*active = primaries[device].id != 0;
	return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
	unsigned long long inactive = 0;

	if (device >= device_count)
		return CUDA_ERROR_INVALID_DEVICE;
	*context = &primaries[device];
	atomic_compare_exchange_strong(&primaries[device].id, &inactive, ++last_id);
	return CUDA_SUCCESS;
}

/* The tests never let go of the last reference. */
CUresult cuDevicePrimaryCtxRelease(CUdevice device)
{
	return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxReset(CUdevice device)
{
	while (primaries[device].busy)
		usleep(50);
	mock_free_all(&primaries[device]);
	primaries[device].id = 0;
	primaries[device].error = CUDA_SUCCESS;
	return CUDA_SUCCESS;
}

CUresult cuCtxGetId(CUcontext context, unsigned long long *id)
{
	*id = context->id;
	return *id ? CUDA_SUCCESS : CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

CUresult cuCtxGetCurrent(CUcontext *context)
{
	*context = depth ? stack[depth - 1] : NULL;
	return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device)
{
	ENTER(mock_enter, context);
	*device = context->device;
	return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context)
{
	if (!context || depth == STACK_MAX)
		return CUDA_ERROR_INVALID_VALUE;
	stack[depth++] = context;
	return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context)
{
	if (!depth)
		return CUDA_ERROR_INVALID_CONTEXT;
	*context = stack[--depth];
	return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context)
{
	depth -= depth != 0;
	return context ? cuCtxPushCurrent(context) : CUDA_SUCCESS;
}

CUresult cuCtxGetStreamPriorityRange(int *least, int *greatest)
{
	ENTER(mock_enter, context);
	*least = 0;
	*greatest = -5;
	return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
	CUstreamCaptureMode previous = capture_mode;

	capture_mode = *mode;
	*mode = previous;
	return CUDA_SUCCESS;
}

CUresult mock_check_capture(void)
{
	if (!capturing || capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED)
		return CUDA_SUCCESS;
	capture_spoilt = true;
	return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode)
{
	capture_spoilt = false;
	capturing = true;
	return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph)
{
	capturing = false;
	*graph = NULL;
	return capture_spoilt ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
}
