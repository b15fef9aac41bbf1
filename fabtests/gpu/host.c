/*
 * FI_HMEM in a process that has loaded the driver and has not started it. That cannot be undone,
 * so the test that starts it comes last.
 */
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fabtests/common/remote.h"
#include "fabtests/gpu/fixture.h"
#include "util/common/median.h"

#define SIZE (3 * MIB + 5)

enum {
	TRIALS = 7,
	STEPS_MAX = 100000,
	/* Instructions, to look at three descriptors. The general path takes over a hundred more.
	 */
	STEPS_ALLOWED = 40,
};

static const struct node_options counted = {.hmem = true, .stats = true};

static void assert_driver_is_not_started(void)
{
	int count;

	assert_int_equal(cuDeviceGetCount(&count), CUDA_ERROR_NOT_INITIALIZED);
}

/* The runner chooses the local rail, or NICs with RDMA on the NIC route. */
static void host_memory_is_not_copied_twice_and_starts_no_driver(void **state)
{
	uint8_t *sent = fixture_memory(SIZE), *back = fixture_memory(SIZE);
	uint8_t *inbox = fixture_memory(SIZE);
	struct buffer local = {0}, remote = {0};
	bool is_on_nic;

	fixture_open_pair(&counted);
	is_on_nic = strcmp(target->info->domain_attr->name, "cpu") != 0;
	fill_randomly(sent, SIZE, 1);
	assert_ok(try_to_register(origin, sent, SIZE, FI_HMEM_SYSTEM, &local));
	assert_ok(try_to_register(target, fixture_memory(SIZE), SIZE, FI_HMEM_SYSTEM, &remote));
	fetch_add(origin, to_target, 0, remote.key, 1);

	POST(fi_write(origin->ep, sent, SIZE, local.descriptor, to_target, 0, remote.key, NULL));
	POST(fi_read(origin->ep, back, SIZE, NULL, to_target, 0, remote.key, NULL));
	POST(fi_send(origin->ep, sent, SIZE, local.descriptor, to_target, NULL));
	POST(fi_recv(target->ep, inbox, SIZE, NULL, to_origin, NULL));
	await_completions(origin, 3);
	await_completion(target);
	assert_ok(memcmp(back, sent, SIZE));
	assert_ok(memcmp(inbox, sent, SIZE));
	assert_int_equal(stat_of(node_close_with_stats(origin), "atomics_nic_direct"), is_on_nic);
	assert_int_equal(stat_of(node_close_with_stats(target), "_bytes_moved"), 3 * SIZE);
	assert_driver_is_not_started();
}

/* Each trial's call lies between two stops. */
static _Noreturn void post_under_trace(bool hmem)
{
	struct buffer local = {0}, remote = {0};
	uint64_t *words = fixture_memory(16);

	fixture_open_pair(&(struct node_options){.hmem = hmem, .rails = "local", .domain = "cpu"});
	assert_ok(try_to_register(origin, words, 16, FI_HMEM_SYSTEM, &local));
	assert_ok(try_to_register(target, fixture_memory(8), 8, FI_HMEM_SYSTEM, &remote));
	fetch_add(origin, to_target, 0, remote.key, 1);
	if (ptrace(PTRACE_TRACEME, 0, NULL, NULL))
		_exit(0);
	for (;;) {
		ssize_t ret;

		/* The target's thread goes to sleep, so that every trial has the work of waking it.
		 */
		usleep(50 * 1000);
		raise(SIGSTOP);
		ret = fi_fetch_atomic(origin->ep, words, 1, local.descriptor, words + 1,
				      local.descriptor, to_target, 0, remote.key, FI_UINT64, FI_SUM,
				      NULL);
		raise(SIGSTOP);
		assert_ok(ret);
		await_completion(origin);
	}
}

/* Returns the signal. It skips the test if the child may not be traced. */
static int await_stop(struct child *child)
{
	int status;

	assert_int_equal(waitpid(child->pid, &status, 0), child->pid);
	if (WIFEXITED(status) && !WEXITSTATUS(status))
		skip();
	assert_true(WIFSTOPPED(status));
	return WSTOPSIG(status);
}

/* The median of several, since a call may have to wait for the progress thread. */
static int instructions_of_a_fetch_add(bool hmem)
{
	struct child child = process_start();
	double counts[TRIALS];

	if (!child.pid)
		post_under_trace(hmem);
	for (int trial = 0; trial < TRIALS; trial++) {
		int steps = 0;

		assert_int_equal(await_stop(&child), SIGSTOP);
		do {
			assert_true(++steps < STEPS_MAX);
			assert_ok(ptrace(PTRACE_SINGLESTEP, child.pid, NULL, NULL));
		} while (await_stop(&child) == SIGTRAP);
		counts[trial] = steps;
		assert_ok(ptrace(PTRACE_CONT, child.pid, NULL, NULL));
	}
	assert_int_equal(await_stop(&child), SIGSTOP);
	child_finish(&child, 0);
	return (int)median(counts, TRIALS);
}

static void a_short_atomic_on_host_buffers_keeps_its_fast_path(void **state)
{
	int plain, hmem;

	/* It would count the sanitizer's instructions. */
	if (getenv("RATCHET_SANITIZED"))
		skip();
	plain = instructions_of_a_fetch_add(false);
	hmem = instructions_of_a_fetch_add(true);
	if (hmem > plain + STEPS_ALLOWED)
		give_up("it takes %d instructions with FI_HMEM, and %d without", hmem, plain);
}

static void what_could_become_or_claims_to_be_device_memory_is_refused(void **state)
{
	struct node *node = node_open(&with_hmem);
	struct buffer buffer;

	capture_begin();
	assert_int_equal(try_to_register(node, NULL, UINTPTR_MAX, FI_HMEM_SYSTEM, &buffer),
			 -FI_EINVAL);
	assert_int_equal(try_to_register(node, fixture_memory(8), 8, FI_HMEM_CUDA, &buffer),
			 -FI_EINVAL);
	assert_non_null(strstr(capture_end(), "CUDA did not allocate it"));
	assert_driver_is_not_started();
}

static void device_buffers_work_when_the_driver_starts_later(void **state)
{
	uint8_t *back = fixture_memory(SIZE), *expected;
	struct buffer local, remote = {0};
	size_t count;

	fixture_open_pair(&counted);
	fetch_add(origin, to_target, 0, node_register(target, back, 8, REMOTE_ACCESS), 0);
	assert_ok(fi_atomicvalid(origin->ep, FI_DOUBLE_COMPLEX, FI_SUM, &count));
	assert_driver_is_not_started();

	gpu_fixture_start(state);
	assert_int_equal(fi_atomicvalid(origin->ep, FI_DOUBLE_COMPLEX, FI_SUM, &count),
			 -FI_EOPNOTSUPP);
	local = device_buffer(origin, SIZE);
	expected = fill_device(local.address, SIZE, 1);
	assert_ok(try_to_register(target, device_memory(SIZE), SIZE, FI_HMEM_SYSTEM, &remote));
	assert_int_equal(fetch_add(origin, to_target, 0, remote.key, 1), 0);
	POST(fi_write(origin->ep, local.address, SIZE, local.descriptor, to_target, 0, remote.key,
		      NULL));
	POST(fi_read(origin->ep, back, SIZE, NULL, to_target, 0, remote.key, NULL));
	await_completions(origin, 2);
	assert_ok(memcmp(back, expected, SIZE));
	assert_int_equal(stat_of(node_close_with_stats(target), "atomics_gpu"), 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		bare_test(host_memory_is_not_copied_twice_and_starts_no_driver),
		bare_test(a_short_atomic_on_host_buffers_keeps_its_fast_path),
		bare_test(what_could_become_or_claims_to_be_device_memory_is_refused),
		cmocka_unit_test_teardown(device_buffers_work_when_the_driver_starts_later,
					  gpu_fixture_close),
	};

	if (!mock_cuda_hold)
		fatal(EXIT_MISUSE, "these tests need the stand-in for the CUDA driver");
	setenv("MOCK_CUDA_DEVICES", "90,80", 1);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
