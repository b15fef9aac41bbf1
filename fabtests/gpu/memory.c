/* What FI_HMEM offers, and which actor each kind of memory gets. */
#include "fabtests/gpu/fixture.h"
#include "util/common/reference.h"

enum {
	OPTION_CUDA_API_PERMITTED = 10
};

static int get_info(uint64_t caps, int mr_mode, struct fi_info **info)
{
	struct fi_info *hints = fixture_hints();
	int ret;

	hints->caps = caps;
	hints->domain_attr->mr_mode = mr_mode;
	ret = fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, info);
	fi_freeinfo(hints);
	return ret;
}

static void hmem_is_granted_only_on_request_and_with_its_mode(void **state)
{
	struct fi_info *info;

	assert_int_equal(get_info(FI_ATOMIC | FI_HMEM, 0, &info), -FI_ENODATA);
	assert_ok(get_info(FI_ATOMIC | FI_HMEM, FI_MR_HMEM | FI_MR_LOCAL, &info));
	assert_true(info->caps & info->tx_attr->caps & info->rx_attr->caps & FI_HMEM);
	assert_int_equal(info->domain_attr->mr_mode, FI_MR_HMEM);
	fi_freeinfo(info);

	assert_ok(get_info(0, FI_MR_HMEM, &info));
	assert_false(info->caps & FI_HMEM);
	assert_int_equal(info->domain_attr->mr_mode, 0);
	fi_freeinfo(info);
}

static int oldest_capability(void)
{
	int count, oldest = 1000;

	assert_ok(cuDeviceGetCount(&count));
	for (int device = 0; device < count; device++) {
		int major;

		assert_ok(cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
					       device));
		oldest = major < oldest ? major : oldest;
	}
	return oldest;
}

static void only_pairs_that_every_actor_has_are_valid(void **state)
{
	struct node *plain = node_open(NULL);
	size_t widest = oldest_capability() >= 9 ? 16 : 8, count;
	long double one = 1;

	for (int datatype = 0; datatype < REFERENCE_FLOAT16; datatype++) {
		bool offered = reference_size(datatype) <= widest && datatype != FI_LONG_DOUBLE;
		int expected = offered ? 0 : -FI_EOPNOTSUPP;
		struct fi_atomic_attr attr;

		assert_int_equal(fi_atomicvalid(origin->ep, datatype, FI_SUM, &count), expected);
		assert_int_equal(fi_fetch_atomicvalid(origin->ep, datatype, FI_ATOMIC_READ, &count),
				 expected);
		assert_int_equal(fi_compare_atomicvalid(origin->ep, datatype, FI_CSWAP, &count),
				 expected);
		assert_int_equal(fi_query_atomic(origin->domain, datatype, FI_SUM, &attr, 0),
				 expected);
		assert_ok(fi_atomicvalid(plain->ep, datatype, FI_SUM, &count));
	}
	assert_int_equal(
		fi_inject_atomic(origin->ep, &one, 1, to_target, 0, 0, FI_LONG_DOUBLE, FI_SUM),
		-FI_EOPNOTSUPP);
}

static void assert_not_registered(struct node *node, void *memory, size_t size,
				  enum fi_hmem_iface iface, const char *cause)
{
	struct buffer buffer;
	int ret;

	capture_begin();
	ret = try_to_register(node, memory, size, iface, &buffer);
	assert_non_null(strstr(capture_end(), cause));
	assert_int_equal(ret, iface == FI_HMEM_ZE ? -FI_ENOSYS : -FI_EINVAL);
}

static void assert_actor(void *memory, enum fi_hmem_iface iface, bool is_gpu)
{
	struct fi_ratchet_answer answer = {.size = sizeof(answer)};
	struct buffer buffer = {0};
	struct node *node;
	const char *line;
	uint64_t before;
	fi_addr_t self;

	node = node_open(&(struct node_options){.hmem = true, .stats = true});
	self = node_add(node, node);
	assert_ok(try_to_register(node, memory, 64, iface, &buffer));
	before = fetch_add(node, self, 8, buffer.key, 5);
	assert_int_equal(fetch_add(node, self, 8, buffer.key, 0), before + 5);

	assert_ok(query_of(node)->region(node->regions[0], &one_fetch_add, &answer));
	assert_int_equal(answer.actor, is_gpu ? FI_RATCHET_ACTOR_GPU : FI_RATCHET_ACTOR_CPU);
	POST(query_of(node)->peer(node->ep, self, buffer.key, &one_fetch_add, &answer));
	assert_string_equal(answer.actor_name, is_gpu ? "cuda-0" : "cpu");
	assert_int_equal(answer.properties,
			 is_gpu ? FI_RATCHET_DEVICE_COHERENT : FI_RATCHET_HOST_COHERENT);

	line = node_close_with_stats(node);
	assert_int_equal(stat_of(line, "atomics_cpu"), is_gpu ? 0 : 2);
	assert_int_equal(stat_of(line, "atomics_gpu"), is_gpu ? 2 : 0);
}

static void device_memory_has_the_gpu_however_it_is_registered(void **state)
{
	uint8_t *memory = device_memory(64);

	assert_actor(memory, FI_HMEM_CUDA, true);
	assert_actor(memory, FI_HMEM_SYSTEM, true);
	assert_int_equal(device_word(memory + 8), 10);
}

static void memory_from_a_pool_has_the_gpu(void **state)
{
	CUdeviceptr memory;

	assert_ok(cuMemAllocAsync(&memory, 64, NULL));
	assert_ok(cuMemsetD8(memory, 0, 64));
	assert_ok(cuStreamSynchronize(NULL));
	assert_actor((void *)memory, FI_HMEM_CUDA, true);
	assert_int_equal(device_word((uint8_t *)memory + 8), 5);
	assert_ok(cuMemFree(memory));
}

static void managed_memory_has_the_gpu(void **state)
{
	CUdeviceptr address;
	uint64_t *memory;

	assert_ok(cuMemAllocManaged(&address, 64, CU_MEM_ATTACH_GLOBAL));
	memory = (uint64_t *)address;
	memory[1] = 100;
	assert_actor(memory, FI_HMEM_CUDA, true);
	assert_actor(memory, FI_HMEM_SYSTEM, true);
	assert_int_equal(memory[1], 110);
	assert_not_registered(node_open(NULL), memory, 64, FI_HMEM_CUDA, "without FI_HMEM");
	assert_ok(cuMemFree(address));
}

static void pinned_and_plain_host_memory_have_the_processor(void **state)
{
	void *memory;

	assert_ok(cuMemAllocHost(&memory, 64));
	((uint64_t *)memory)[1] = 100;
	assert_actor(memory, FI_HMEM_CUDA, false);
	assert_actor(memory, FI_HMEM_SYSTEM, false);
	assert_int_equal(((uint64_t *)memory)[1], 110);
	assert_ok(cuMemFreeHost(memory));
	assert_actor(fixture_memory(64), FI_HMEM_SYSTEM, false);
}

static void wrong_registrations_are_refused_with_their_cause(void **state)
{
	uint8_t *memory = device_memory(4 * KIB);

	assert_not_registered(target, fixture_memory(64), 64, FI_HMEM_CUDA,
			      "CUDA did not allocate it");
	assert_not_registered(target, memory + 1, 4 * KIB, FI_HMEM_CUDA, "past the end");
	assert_not_registered(target, memory, 64, FI_HMEM_ZE, "neither");
	assert_not_registered(node_open(NULL), memory, 64, FI_HMEM_CUDA, "without FI_HMEM");
	assert_not_registered(target, NULL, UINTPTR_MAX, FI_HMEM_SYSTEM, "must be mapped");
}

static void wrong_local_buffers_are_refused(void **state)
{
	struct buffer buffer = device_buffer(origin, 64);
	struct iovec iov = {buffer.address, 8};
	struct fi_msg message = {&iov, &buffer.descriptor, 1, to_target, NULL, 0};

	assert_int_equal(fi_sendmsg(origin->ep, &message, FI_INJECT), -FI_EINVAL);
	assert_int_equal(
		fi_send(origin->ep, buffer.address + 1, 64, buffer.descriptor, to_target, NULL),
		-FI_EINVAL);
	assert_int_equal(
		fi_recv(origin->ep, buffer.address - 1, 8, buffer.descriptor, to_target, NULL),
		-FI_EINVAL);
	assert_quiet(origin);
}

static int set_option(int option, const void *value, size_t size)
{
	return fi_setopt(&origin->ep->fid, FI_OPT_ENDPOINT, option, value, size);
}

static void options_that_cannot_be_met_are_refused(void **state)
{
	assert_ok(set_option(OPTION_CUDA_API_PERMITTED, &(bool){true}, sizeof(bool)));
	assert_int_equal(set_option(OPTION_CUDA_API_PERMITTED, &(bool){false}, sizeof(bool)),
			 -FI_EOPNOTSUPP);
	assert_ok(set_option(FI_OPT_FI_HMEM_P2P, &(int){FI_HMEM_P2P_DISABLED}, sizeof(int)));
	assert_int_equal(set_option(FI_OPT_FI_HMEM_P2P, &(int){FI_HMEM_P2P_REQUIRED}, sizeof(int)),
			 -FI_EOPNOTSUPP);
}

static void a_thread_needs_no_context_and_is_given_none(void **state)
{
	uint8_t *memory = device_memory(8);
	struct buffer buffer = {0};
	CUcontext context;

	assert_ok(cuCtxSetCurrent(NULL));
	assert_ok(try_to_register(target, memory, 8, FI_HMEM_CUDA, &buffer));
	assert_int_equal(fetch_add(origin, to_target, 0, buffer.key, 1), 0);
	assert_ok(cuCtxGetCurrent(&context));
	assert_null(context);
}

static void an_endpoint_opened_after_the_region_serves_it(void **state)
{
	struct buffer buffer = device_buffer(target, 8);
	struct node *late = node_open(&(struct node_options){.hmem = true, .host_node = target});

	assert_int_equal(fetch_add(origin, node_add(origin, late), 0, buffer.key, 3), 0);
	assert_int_equal(fetch_add(origin, to_target, 0, buffer.key, 3), 3);
}

static void a_domain_outlives_a_reset_of_the_device(void **state)
{
	for (int life = 0; life < 2; life++) {
		struct buffer buffer = {0};
		CUdeviceptr memory;

		use_device(0);
		assert_ok(cuMemAlloc(&memory, 8));
		upload((void *)memory, &(uint64_t){7}, 8);
		assert_ok(try_to_register(target, (void *)memory, 8, FI_HMEM_CUDA, &buffer));
		assert_int_equal(fetch_add(origin, to_target, 0, buffer.key, 1), 7);
		node_close_last_region(target);
		assert_ok(cuDevicePrimaryCtxReset(0));
		node_open(&(struct node_options){.hmem = true, .host_node = target});
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		bare_gpu_test(hmem_is_granted_only_on_request_and_with_its_mode),
		gpu_test(only_pairs_that_every_actor_has_are_valid),
		bare_gpu_test(device_memory_has_the_gpu_however_it_is_registered),
		bare_gpu_test(memory_from_a_pool_has_the_gpu),
		bare_gpu_test(managed_memory_has_the_gpu),
		bare_gpu_test(pinned_and_plain_host_memory_have_the_processor),
		gpu_test(wrong_registrations_are_refused_with_their_cause),
		gpu_test(wrong_local_buffers_are_refused),
		gpu_test(options_that_cannot_be_met_are_refused),
		gpu_test(a_thread_needs_no_context_and_is_given_none),
		gpu_test(an_endpoint_opened_after_the_region_serves_it),
		gpu_test(a_domain_outlives_a_reset_of_the_device),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
