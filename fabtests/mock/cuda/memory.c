/* Allocations. A device address lies in a mapping with no access, and the bytes are elsewhere. */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "fabtests/mock/cuda/mock.h"

enum {
	ALLOCATIONS_MAX = 256
};

enum kind {
	FREE,
	DEVICE,
	POOLED,
	MANAGED,
	PINNED,
	REGISTERED,
};

struct allocation {
	enum kind kind;
	CUcontext context;
	CUdeviceptr address;
	uint8_t *bytes;
	size_t size;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct allocation allocations[ALLOCATIONS_MAX];

static _Thread_local CUcontext running;
/* A kernel goes back and forth between its target and its slots. */
static _Thread_local struct allocation recent[2];

static bool holds(const struct allocation *allocation, uint64_t address, size_t size)
{
	uint64_t offset = address - allocation->address;

	return allocation->kind && offset < allocation->size && size <= allocation->size - offset;
}

/* By its device address or, if it is host memory, by that. */
static struct allocation find(uint64_t address, bool by_host_address)
{
	struct allocation found = {.kind = FREE};

	pthread_mutex_lock(&lock);
	for (size_t i = 0; i < ALLOCATIONS_MAX && !found.kind; i++) {
		const struct allocation *allocation = &allocations[i];

		if (holds(allocation, address, 1) ||
		    (by_host_address && allocation->kind >= PINNED &&
		     address - (uintptr_t)allocation->bytes < allocation->size))
			found = *allocation;
	}
	pthread_mutex_unlock(&lock);
	return found;
}

static void *map(size_t size, int access)
{
	return mmap(NULL, size, access, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static CUresult add(enum kind kind, CUcontext context, void *bytes, size_t size,
		    CUdeviceptr *address)
{
	size_t index = 0;

	pthread_mutex_lock(&lock);
	while (index < ALLOCATIONS_MAX && allocations[index].kind)
		index++;
	if (index < ALLOCATIONS_MAX) {
		bytes = bytes ? bytes : map(size, PROT_READ | PROT_WRITE);
		*address = (uintptr_t)(kind == MANAGED || kind == PINNED ? bytes
									 : map(size, PROT_NONE));
		allocations[index] = (struct allocation){kind, context, *address, bytes, size};
		mock_objects += kind == REGISTERED;
	}
	pthread_mutex_unlock(&lock);
	return index < ALLOCATIONS_MAX ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

/* One allocation, or all of the context's if `address` is 0. */
static CUresult release(CUcontext context, uint64_t address)
{
	CUresult ret = CUDA_ERROR_INVALID_VALUE;

	pthread_mutex_lock(&lock);
	for (struct allocation *one = allocations; one < allocations + ALLOCATIONS_MAX; one++) {
		if (!one->kind || one->context != context ||
		    (address && address != one->address && address != (uintptr_t)one->bytes))
			continue;
		munmap((void *)one->address, one->size);
		if (one->kind == DEVICE || one->kind == POOLED)
			munmap(one->bytes, one->size);
		mock_objects -= one->kind == REGISTERED;
		one->kind = FREE;
		ret = CUDA_SUCCESS;
	}
	pthread_mutex_unlock(&lock);
	return ret;
}

void mock_free_all(CUcontext context)
{
	release(context, 0);
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size)
{
	ENTER(mock_enter_idle, context);
	return add(DEVICE, context, NULL, size, address);
}

CUresult cuMemAllocAsync(CUdeviceptr *address, size_t size, CUstream stream)
{
	ENTER(mock_enter, context);
	return add(POOLED, context, NULL, size, address);
}

CUresult cuMemAllocManaged(CUdeviceptr *address, size_t size, unsigned int flags)
{
	ENTER(mock_enter_idle, context);
	return add(MANAGED, context, NULL, size, address);
}

CUresult cuMemAllocHost(void **memory, size_t size)
{
	ENTER(mock_enter_idle, context);
	return add(PINNED, context, NULL, size, (CUdeviceptr *)memory);
}

CUresult cuMemHostRegister(void *memory, size_t size, unsigned int flags)
{
	CUdeviceptr ignored;

	ENTER(mock_enter_idle, context);
	if (find((uintptr_t)memory, true).kind)
		return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
	return add(REGISTERED, context, memory, size, &ignored);
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *address, void *memory, unsigned int flags)
{
	struct allocation found = find((uintptr_t)memory, true);

	ENTER(mock_enter, context);
	*address = found.address + (size_t)((uint8_t *)memory - found.bytes);
	return found.kind >= PINNED ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemFree(CUdeviceptr address)
{
	ENTER(mock_enter_idle, context);
	return release(context, address);
}

CUresult cuMemFreeHost(void *memory)
{
	return cuMemFree((uintptr_t)memory);
}

CUresult cuMemHostUnregister(void *memory)
{
	return cuMemFree((uintptr_t)memory);
}

static void describe(const struct allocation *found, CUpointer_attribute name, void *value)
{
	if (name == CU_POINTER_ATTRIBUTE_MEMORY_TYPE && found->kind)
		*(unsigned int *)value =
			found->kind >= PINNED ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
	else if (name == CU_POINTER_ATTRIBUTE_IS_MANAGED)
		*(unsigned int *)value = found->kind == MANAGED;
	else if (name == CU_POINTER_ATTRIBUTE_CONTEXT)
		*(CUcontext *)value = found->kind == POOLED ? NULL : found->context;
	else if (name == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL)
		*(int *)value = found->kind ? found->context->device : -2;
	else if (name == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR)
		*(CUdeviceptr *)value = found->address;
	else if (name == CU_POINTER_ATTRIBUTE_RANGE_SIZE)
		*(size_t *)value = found->size;
}

CUresult cuPointerGetAttributes(unsigned int count, CUpointer_attribute *names, void **values,
				CUdeviceptr address)
{
	struct allocation found = find(address, true);

	mock_require_start(__func__);
	for (unsigned int i = 0; i < count; i++)
		describe(&found, names[i], values[i]);
	return mock_fails(__func__) ? CUDA_ERROR_UNKNOWN : CUDA_SUCCESS;
}

CUresult cuPointerSetAttribute(const void *value, CUpointer_attribute name, CUdeviceptr address)
{
	ENTER(mock_enter, context);
	return find(address, true).kind == POOLED ? CUDA_ERROR_NOT_SUPPORTED : CUDA_SUCCESS;
}

/* Kernels of other streams may be running, so each byte moves atomically. */
static CUresult copy(CUdeviceptr address, size_t size, const uint8_t *from, size_t stride,
		     uint8_t *to)
{
	struct allocation found = find(address, false);
	uint8_t *bytes;

	ENTER(mock_enter, context);
	mock_count_wait();
	if (!holds(&found, address, size))
		return CUDA_ERROR_INVALID_VALUE;
	bytes = found.bytes + (address - found.address);
	for (size_t i = 0; i < size; i++) {
		if (to)
			to[i] = __atomic_load_n(&bytes[i], __ATOMIC_RELAXED);
		else
			__atomic_store_n(&bytes[i], from[i * stride], __ATOMIC_RELAXED);
	}
	return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t size)
{
	return copy(to, size, from, 1, NULL);
}

CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t size)
{
	return to ? copy(from, size, NULL, 0, to) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemsetD8(CUdeviceptr to, unsigned char value, size_t size)
{
	return copy(to, size, &value, 0, NULL);
}

void mock_begin_kernel(CUcontext context)
{
	running = context;
	memset(recent, 0, sizeof(recent));
}

void mock_trap(void)
{
	running->error = CUDA_ERROR_LAUNCH_FAILED;
}

void *mock_reach(uint64_t address, size_t size, size_t alignment)
{
	static _Thread_local unsigned __int128 nowhere[1024];
	struct allocation *found = &recent[!holds(&recent[0], address, size)];

	if (!holds(found, address, size)) {
		recent[1] = recent[0];
		recent[0] = find(address, false);
		found = &recent[0];
	}
	if (holds(found, address, size) && found->context == running && !(address % alignment))
		return found->bytes + (address - found->address);

	fprintf(stderr, "mock CUDA: a kernel cannot reach %zu bytes at %#llx\n", size,
		(unsigned long long)address);
	running->error = CUDA_ERROR_ILLEGAL_ADDRESS;
	return nowhere;
}
