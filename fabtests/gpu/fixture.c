/* Device memory and kernels for the tests. */
#include "fabtests/gpu/fixture.h"

enum {
	ALLOCATIONS_MAX = 64
};

extern const char application_ptx_oldest[];

const struct node_options with_hmem = {.hmem = true};

static struct {
	CUcontext context;
	CUdeviceptr address;
} allocations[ALLOCATIONS_MAX];
static size_t allocation_count;
static CUmodule module;
static CUstream stream;

void use_device(int device)
{
	CUcontext context;
	int count;

	assert_ok(cuDeviceGetCount(&count));
	if (device >= count)
		skip();
	assert_ok(cuDevicePrimaryCtxRetain(&context, device));
	assert_ok(cuCtxSetCurrent(context));
}

uint8_t *device_memory(size_t size)
{
	CUdeviceptr address;

	assert_true(allocation_count < ALLOCATIONS_MAX);
	assert_ok(cuMemAlloc(&address, size));
	assert_ok(cuCtxGetCurrent(&allocations[allocation_count].context));
	allocations[allocation_count++].address = address;
	assert_ok(cuMemsetD8(address, 0, size));
	assert_ok(cuStreamSynchronize(NULL));
	return (uint8_t *)address;
}

int try_to_register(struct node *node, void *memory, size_t size, enum fi_hmem_iface iface,
		    struct buffer *buffer)
{
	struct fid_mr **region = &node->regions[node->region_count];
	struct fi_mr_attr attr = {.mr_iov = &(struct iovec){memory, size},
				  .iov_count = 1,
				  .access = ANY_ACCESS,
				  .requested_key = 100 + node->region_count,
				  .iface = iface};
	int ret;

	assert_true(node->region_count < NODE_REGIONS_MAX);
	ret = fi_mr_regattr(node->domain, &attr, 0, region);
	if (ret)
		return ret;
	node->region_count++;
	*buffer = (struct buffer){memory, fi_mr_desc(*region), fi_mr_key(*region)};
	return 0;
}

struct buffer device_buffer(struct node *node, size_t size)
{
	struct buffer buffer = {0};

	assert_ok(try_to_register(node, device_memory(size), size, FI_HMEM_CUDA, &buffer));
	return buffer;
}

void upload(void *to, const void *from, size_t size)
{
	assert_ok(cuMemcpyHtoD((CUdeviceptr)to, from, size));
	assert_ok(cuStreamSynchronize(NULL));
}

void download(void *to, const void *from, size_t size)
{
	assert_ok(cuMemcpyDtoH(to, (CUdeviceptr)from, size));
}

uint64_t device_word(const void *address)
{
	uint64_t word;

	download(&word, address, sizeof(word));
	return word;
}

uint8_t *fill_device(void *address, size_t size, uint64_t seed)
{
	uint8_t *copy = fixture_memory(size);

	fill_randomly(copy, size, seed);
	upload(address, copy, size);
	return copy;
}

void assert_device_equal(const void *address, const void *expected, size_t size)
{
	uint8_t *found = allocate(size, 1);

	download(found, address, size);
	for (size_t i = 0; i < size; i++)
		if (found[i] != ((const uint8_t *)expected)[i])
			give_up("byte %zu of %zu on the device is %#x, expected %#x", i, size,
				found[i], ((const uint8_t *)expected)[i]);
	free(found);
}

void start_kernel(const char *name, void *memory)
{
	void *parameters[] = {&memory};
	CUfunction function;

	if (getenv("KERNELS_TAKE_TURNS"))
		skip();
	assert_ok(cuModuleLoadData(&module, application_ptx_oldest));
	assert_ok(cuModuleGetFunction(&function, module, name));
	assert_ok(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
	assert_ok(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, parameters, NULL));
}

void await_kernel(void)
{
	assert_ok(cuStreamSynchronize(stream));
	assert_ok(cuStreamDestroy(stream));
	assert_ok(cuModuleUnload(module));
}

int gpu_fixture_start(void **state)
{
	assert_ok(cuInit(0));
	use_device(0);
	return 0;
}

int gpu_fixture_open(void **state)
{
	gpu_fixture_start(state);
	fixture_open_pair(&with_hmem);
	return 0;
}

int gpu_fixture_close(void **state)
{
	if (mock_cuda_hold)
		mock_cuda_hold(false);
	fixture_close(state);
	while (allocation_count) {
		assert_ok(cuCtxSetCurrent(allocations[--allocation_count].context));
		assert_ok(cuMemFree(allocations[allocation_count].address));
	}
	return 0;
}
