/* A region is a range of addresses, and what backs it may change between operations. */
#include "fabtests/common/fixture.h"
#include "fabtests/common/trap.h"
#include "util/common/child.h"

/* More than one pass of progress applies. */
#define SIZE (8 * MIB)
#define ELEMENTS (SIZE / sizeof(double))

/* The node aims at itself, so the calling thread applies its sums. */
struct adder {
	struct node *node;
	fi_addr_t self;
	uint64_t key;
};

static struct adder adder_on(double *memory)
{
	struct node *node = node_open(NULL);

	return (struct adder){node, node_add(node, node),
			      node_register(node, memory, SIZE, REMOTE_ACCESS)};
}

static void post_ones(const struct adder *adder)
{
	static double ones[ELEMENTS];

	for (size_t i = 0; i < ELEMENTS; i++)
		ones[i] = 1;
	POST(fi_atomic(adder->node->ep, ones, ELEMENTS, NULL, adder->self, 0, adder->key, FI_DOUBLE,
		       FI_SUM, NULL));
}

static void add_ones(const struct adder *adder)
{
	post_ones(adder);
	await_completion(adder->node);
}

static double *map_file(void *address, int file, size_t from)
{
	double *memory = mmap(address, SIZE - from, PROT_READ | PROT_WRITE,
			      MAP_SHARED | (address ? MAP_FIXED : 0), file, (off_t)from);

	assert_ptr_not_equal(memory, MAP_FAILED);
	return memory;
}

static _Noreturn void remap_and_add(int file, size_t from, bool is_midway, int parent)
{
	double *memory =
		mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct adder adder = adder_on(memory);

	add_ones(&adder);
	if (is_midway) {
		post_ones(&adder);
		for (int64_t start = clock_now(); memory[0] == 1; fixture_progress())
			assert_in_time(start);
	}
	trap_set(map_file((char *)memory + from, file, from), SIZE - from, parent);
	if (!is_midway)
		post_ones(&adder);
	await_completion(adder.node);
	fixture_close(NULL);
	_Exit(0);
}

/* This process adds while the child is between its first load from the file and its first store. */
static void assert_no_sum_is_lost(size_t from, bool is_midway)
{
	int file = memfd_create("window", 0);
	struct adder adder;
	struct child child;
	double *sums;
	char byte;

	assert_ok(ftruncate(file, SIZE));
	child = child_start();
	if (!child.pid)
		remap_and_add(file, from, is_midway, child.socket);
	sums = map_file(NULL, file, 0);
	adder = adder_on(sums);
	assert_true(socket_receive(child.socket, &byte, 1, clock_now() + PATIENCE));
	add_ones(&adder);
	assert_true(socket_send(child.socket, "", 1));
	assert_ok(child_finish(&child, PATIENCE));

	for (size_t i = 0; i < ELEMENTS; i++)
		assert_int_equal(sums[i], i < from / sizeof(*sums) ? 1 : 2);
	close(file);
}

static void a_private_region_may_become_shared(void **state)
{
	assert_no_sum_is_lost(0, false);
}

static void part_of_a_private_region_may_become_shared(void **state)
{
	assert_no_sum_is_lost(64 * KIB, false);
}

static void the_rest_of_a_long_sum_may_become_shared(void **state)
{
	assert_no_sum_is_lost(SIZE - 64 * KIB, true);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		bare_test(a_private_region_may_become_shared),
		bare_test(part_of_a_private_region_may_become_shared),
		bare_test(the_rest_of_a_long_sum_may_become_shared),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
