/* The CPU actor's locks exclude updates to the same memory, and no others. */
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "atomics/cpu.h"
#include "fabtests/common/test.h"

struct adder {
	struct rt_cpu cpu;
	double *target;
	atomic_bool finished;
	pthread_t thread;
};

static void add_and_keep_lock(struct adder *adder)
{
	static const double ones[2] = {1, 1};
	struct rt_update update = {.target = adder->target,
				   .operand = ones,
				   .count = COUNT(ones),
				   .datatype = FI_DOUBLE,
				   .op = FI_SUM};

	rt_cpu_apply(&adder->cpu, &update);
}

static void *add(void *argument)
{
	struct adder *adder = argument;

	add_and_keep_lock(adder);
	rt_cpu_release(&adder->cpu);
	adder->finished = true;
	return NULL;
}

static void a_batch_holds_up_only_its_own_stripe(void **state)
{
	double *memory = allocate(2, RT_STRIPE_SIZE);
	struct adder holder = {.target = memory}, near = {.target = memory};
	struct adder far = {.target = memory + RT_STRIPE_SIZE / sizeof(*memory)};
	struct adder *adders[] = {&holder, &near, &far};

	for (size_t i = 0; i < COUNT(adders); i++)
		rt_cpu_open(&adders[i]->cpu);
	add_and_keep_lock(&holder);
	assert_ok(pthread_create(&near.thread, NULL, add, &near));
	assert_ok(pthread_create(&far.thread, NULL, add, &far));
	for (int64_t start = clock_now(); !far.finished; usleep(1000))
		assert_true(clock_now() - start < PATIENCE);
	usleep(50 * 1000);
	assert_false(near.finished);

	rt_cpu_release(&holder.cpu);
	assert_ok(pthread_join(near.thread, NULL));
	assert_ok(pthread_join(far.thread, NULL));
	assert_true(*near.target == 2 && *far.target == 1);
	for (size_t i = 0; i < COUNT(adders); i++)
		rt_cpu_close(&adders[i]->cpu);
	free(memory);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_batch_holds_up_only_its_own_stripe),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
