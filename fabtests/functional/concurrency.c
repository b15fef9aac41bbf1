/* One actor: threads, domains, processes and the application's own atomics on the same elements. */
#include <complex.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>

#include "fabtests/common/fixture.h"
#include "util/common/child.h"

enum {
	VECTOR = 1024,
	ROUNDS = 1500,
};

/* One of each way in which the processor makes an element atomic. */
struct arena {
	int32_t vector[VECTOR];
	double doubles[VECTOR];
	double complex wide[8];
	uint8_t neighbours[8];
	uint8_t pad;
	uint8_t misaligned[8 * sizeof(uint64_t)];
};

/* Threads cannot use cmocka's assertions, so they count what goes wrong. */
static atomic_int failures;

struct racer {
	struct node *node;
	fi_addr_t self;
	uint64_t key;
	size_t index;
	pthread_t thread;
	uint64_t posted;
};

static void add(struct racer *racer, const void *operand, size_t count, size_t offset,
		enum fi_datatype datatype)
{
	struct fi_cq_tagged_entry entries[16];
	ssize_t ret;

	while ((ret = fi_atomic(racer->node->ep, operand, count, NULL, racer->self, offset,
				racer->key, datatype, FI_SUM, NULL)) == -FI_EAGAIN)
		fi_cq_read(racer->node->cq, entries, COUNT(entries));
	failures += ret != 0;
	racer->posted++;
}

/* Each racer aims at its own endpoint, so it is also the thread that applies its updates. */
static void *race(void *argument)
{
	struct racer *racer = argument;
	struct arena ones;
	uint64_t words[8];

	for (size_t i = 0; i < VECTOR; i++) {
		ones.vector[i] = 1;
		ones.doubles[i] = 1;
		ones.wide[i % 8] = 1 + 2 * I;
		words[i % 8] = UINT64_C(0x0001000100010001);
	}
	for (int round = 0; round < ROUNDS; round++) {
		add(racer, ones.vector, VECTOR, offsetof(struct arena, vector), FI_INT32);
		add(racer, ones.vector, 1, offsetof(struct arena, vector[round % 8]), FI_INT32);
		add(racer, ones.doubles, VECTOR, offsetof(struct arena, doubles), FI_DOUBLE);
		add(racer, ones.doubles, 1, offsetof(struct arena, doubles[VECTOR - 1]), FI_DOUBLE);
		add(racer, ones.wide, 8, offsetof(struct arena, wide), FI_DOUBLE_COMPLEX);
		add(racer, words, 1, offsetof(struct arena, neighbours) + racer->index, FI_UINT8);
		add(racer, words, 8, offsetof(struct arena, misaligned), FI_UINT64);
		if (round % 20 == 19)
			failures += fi_cntr_wait(racer->node->writes, racer->posted,
						 PATIENCE / MILLISECOND) != 0;
	}
	return NULL;
}

static struct racer racer_on(struct arena *arena, size_t index)
{
	struct node *node = node_open(&(struct node_options){.selective = true});

	return (struct racer){.node = node,
			      .self = node_add(node, node),
			      .key = node_register(node, arena, sizeof(*arena), REMOTE_ACCESS),
			      .index = index};
}

static void assert_exact(const struct arena *arena, size_t racers)
{
	int total = (int)racers * ROUNDS, singles = 0;
	uint64_t words[8];

	assert_int_equal(failures, 0);
	memcpy(words, arena->misaligned, sizeof(words));
	for (size_t i = 0; i < VECTOR; i++) {
		singles += arena->vector[i] - total;
		assert_true(i < 8 || arena->vector[i] == total);
		assert_int_equal(arena->doubles[i], i == VECTOR - 1 ? 2 * total : total);
	}
	assert_int_equal(singles, total);
	for (size_t i = 0; i < 8; i++) {
		assert_true(arena->wide[i] == total * (1 + 2 * I));
		assert_int_equal(arena->neighbours[i], i < racers ? ROUNDS % 256 : 0);
		assert_int_equal(words[i], (uint64_t)total * UINT64_C(0x0001000100010001));
	}
}

static void domains_in_threads_are_one_actor(void **state)
{
	struct arena *arena = fixture_memory(sizeof(*arena));
	struct racer racers[3];

	for (size_t i = 0; i < COUNT(racers); i++)
		racers[i] = racer_on(arena, i);
	for (size_t i = 0; i < COUNT(racers); i++)
		assert_ok(pthread_create(&racers[i].thread, NULL, race, &racers[i]));
	for (size_t i = 0; i < COUNT(racers); i++)
		assert_ok(pthread_join(racers[i].thread, NULL));
	assert_exact(arena, COUNT(racers));
}

static void race_in_process(struct arena *arena, size_t index, int parent)
{
	struct racer racer;
	char go;

	child_bind_processor((unsigned int)index);
	racer = racer_on(arena, index);
	socket_send(parent, "", 1);
	if (socket_receive(parent, &go, 1, NO_DEADLINE))
		race(&racer);
	fixture_close(NULL);
	_Exit(failures ? 1 : 0);
}

static void processes_that_share_memory_are_one_actor(void **state)
{
	struct arena *arena = fixture_shared_memory(sizeof(*arena));
	struct child children[2];
	char ready;

	for (size_t i = 0; i < COUNT(children); i++) {
		children[i] = child_start();
		if (!children[i].pid)
			race_in_process(arena, i, children[i].socket);
		assert_true(socket_receive(children[i].socket, &ready, 1, clock_now() + PATIENCE));
	}
	for (size_t i = 0; i < COUNT(children); i++)
		assert_true(socket_send(children[i].socket, "", 1));
	for (size_t i = 0; i < COUNT(children); i++)
		assert_int_equal(child_finish(&children[i], PATIENCE), 0);
	assert_exact(arena, COUNT(children));
}

struct own_words {
	_Atomic uint64_t counter;
	_Atomic uint32_t bits;
	atomic_bool stop;
	uint64_t steps;
};

static void *use_c11_atomics(void *argument)
{
	struct own_words *words = argument;

	for (; !words->stop; words->steps++) {
		words->counter++;
		words->bits ^= 1;
	}
	return NULL;
}

static void single_words_are_coherent_with_c11_atomics(void **state)
{
	enum {
		STEPS = 100001
	};
	struct own_words *words = fixture_memory(sizeof(*words));
	uint64_t key = node_register(target, words, sizeof(*words), REMOTE_ACCESS), one = 1;
	uint32_t bit = 2;
	pthread_t thread;

	assert_ok(pthread_create(&thread, NULL, use_c11_atomics, words));
	for (int i = 0; i < STEPS; i++) {
		POST(fi_inject_atomic(origin->ep, &one, 1, to_target, 0, key, FI_UINT64, FI_SUM));
		POST(fi_inject_atomic(origin->ep, &bit, 1, to_target, 8, key, FI_UINT32, FI_BXOR));
	}
	await_count(origin->writes, 2 * (uint64_t)STEPS);
	words->stop = true;
	assert_ok(pthread_join(thread, NULL));
	assert_int_equal(words->counter, words->steps + STEPS);
	assert_int_equal(words->bits, 2 + words->steps % 2);
}

enum {
	SHARERS = 16,
	SHARED_STEPS = 500,
};

static void *share_endpoint(void *key)
{
	uint64_t one = 1;

	for (uint64_t step = 1; step <= SHARED_STEPS; step++) {
		ssize_t ret;

		do
			ret = fi_inject_atomic(origin->ep, &one, 1, to_target, 0, *(uint64_t *)key,
					       FI_UINT64, FI_SUM);
		while (ret == -FI_EAGAIN);
		failures += ret || fi_cntr_wait(origin->writes, step, PATIENCE / MILLISECOND);
	}
	failures += fi_cntr_wait(origin->writes, (uint64_t)SHARERS * SHARED_STEPS,
				 PATIENCE / MILLISECOND) != 0;
	return NULL;
}

static void sixteen_threads_share_an_endpoint_and_a_counter(void **state)
{
	uint64_t *word = fixture_memory(sizeof(*word));
	uint64_t key = node_register(target, word, sizeof(*word), REMOTE_ACCESS);
	pthread_t threads[SHARERS];

	for (size_t i = 0; i < SHARERS; i++)
		assert_ok(pthread_create(&threads[i], NULL, share_endpoint, &key));
	await_count(origin->writes, (uint64_t)SHARERS * SHARED_STEPS);
	for (size_t i = 0; i < SHARERS; i++)
		assert_ok(pthread_join(threads[i], NULL));
	assert_int_equal(failures, 0);
	assert_int_equal(*word, SHARERS * SHARED_STEPS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		bare_test(processes_that_share_memory_are_one_actor),
		bare_test(domains_in_threads_are_one_actor),
		fixture_test(single_words_are_coherent_with_c11_atomics),
		fixture_test(sixteen_threads_share_an_endpoint_and_a_counter),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
