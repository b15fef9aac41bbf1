/* One NIC performs every atomic on its datatypes, whoever asks and however. */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "fabtests/common/nic.h"
#include "fabtests/common/pairs.h"

/* Elements that the tests gave to each actor. */
static uint64_t for_nic, for_cpu;

static bool is_nic_datatype(int datatype)
{
	return ask_target(datatype, FI_SUM, 0, 1).actor == FI_RATCHET_ACTOR_NIC;
}

static void check_counted(struct bench *bench, struct pair pair, size_t count)
{
	pair_check(bench, pair, count, GUARD);
	*(is_nic_datatype(pair.datatype) ? &for_nic : &for_cpu) += count;
}

static void run_short(struct bench *bench, struct pair pair)
{
	check_counted(bench, pair, 1);
	check_counted(bench, pair, 19);
}

static void run_long(struct bench *bench, struct pair pair)
{
	if (pair.datatype == FI_UINT64)
		check_counted(bench, pair, 255);
}

static void run_handed_over(struct bench *bench, struct pair pair)
{
	if (pair.datatype == FI_UINT64)
		pair_check(bench, pair, 1024, GUARD);
}

static void assert_pairs(enum origin_kind kind, void (*run)(struct bench *, struct pair))
{
	uint64_t direct = 0;
	const char *line;

	for_nic = for_cpu = 0;
	open_nic_target();
	open_nic_origin(kind);
	for_each_pair(fixture_memory(AREA), run);
	assert_true(for_nic > 0);

	if (kind != ORIGIN_SELF)
		direct = stat_of(node_close_with_stats(origin), "atomics_nic_direct");
	line = node_close_with_stats(target);
	assert_int_equal(stat_of(line, "atomics_cpu"), for_cpu);
	assert_int_equal(stat_of(line, "atomics_nic") + direct, for_nic);
	direct += stat_of(line, "atomics_nic_direct");
	assert_int_equal(direct, kind >= ORIGIN_TCP ? 0 : for_nic);
	fixture_close(NULL);
}

/* An origin that went straight to the NIC would not be counted. */
static void counted_requests_pass_through_the_target(void **state)
{
	struct fid_cntr *counter;
	uint64_t key;

	open_nic_target();
	open_nic_origin(ORIGIN_REMOTE);
	key = node_register(target, fixture_memory(8), 8, REMOTE_ACCESS);
	assert_ok(fi_cntr_open(target->domain, &(struct fi_cntr_attr){0}, &counter, NULL));
	assert_ok(fi_mr_bind(target->regions[0], &counter->fid, FI_REMOTE_WRITE));
	for (uint64_t i = 0; i < 10; i++)
		assert_int_equal(fetch_add(origin, to_target, 0, key, 1), i);
	assert_int_equal(fi_cntr_read(counter), 10);
	node_close_last_region(target);
	assert_ok(fi_close(&counter->fid));
	assert_int_equal(stat_of(node_close_with_stats(target), "atomics_nic"), 10);
}

static void every_pair_matches_from_every_kind_of_origin(void **state)
{
	for (enum origin_kind kind = 0; kind < ORIGIN_KINDS; kind++)
		assert_pairs(kind, run_short);
}

static void every_operation_matches_on_long_vectors(void **state)
{
	assert_pairs(ORIGIN_REMOTE, run_long);
	assert_pairs(ORIGIN_TCP, run_long);
}

/* The NIC has begun each of them when the recall comes. */
static void every_operation_matches_across_a_handover(void **state)
{
	for_each_pair(fixture_memory(AREA), run_handed_over);
	assert_true(stat_of(node_close_with_stats(origin), "atomics_nic_direct") > 0);
	assert_true(stat_of(node_close_with_stats(target), "atomics_cpu") > 0);
}

/* No two commute, and many are in flight if the NIC keeps their order. */
static void lone_atomics_keep_their_order(void **state)
{
	enum {
		STEPS = 500
	};
	uint64_t *word = fixture_memory(8), key = node_register(target, word, 8, REMOTE_ACCESS);
	uint64_t values[STEPS + 1], seen[STEPS], one = 1;

	for (size_t i = 0; i <= STEPS; i++)
		values[i] = i;
	for (size_t i = 0; i < STEPS; i++)
		POST(i % 3 ? fi_compare_atomic(origin->ep, &values[i + 1], 1, NULL, &values[i],
					       NULL, &seen[i], NULL, to_target, 0, key, FI_UINT64,
					       FI_CSWAP, NULL)
			   : fi_fetch_atomic(origin->ep, &one, 1, NULL, &seen[i], NULL, to_target,
					     0, key, FI_UINT64, FI_SUM, NULL));
	await_completions(origin, STEPS);
	assert_memory_equal(seen, values, sizeof(seen));
	assert_int_equal(stat_of(node_close_with_stats(origin), "atomics_nic_direct"), STEPS);
}

static void scattered_buffers_and_ranges_reach_the_nic(void **state)
{
	uint64_t *words = fixture_memory(64), key = node_register(target, words, 64, REMOTE_ACCESS);
	uint64_t operands[] = {1, 0, 2, 3}, results[4] = {0};
	struct fi_ioc from[] = {{operands, 1}, {operands + 2, 2}},
		      to[] = {{results, 2}, {results + 3, 1}};
	struct fi_rma_ioc ranges[] = {{0, 3, key}, {40, 1, key}};
	struct fi_msg_atomic message = {from, NULL,	 2,	 to_target, ranges,
					1,    FI_UINT64, FI_SUM, NULL,	    0};

	POST(fi_fetch_atomicmsg(origin->ep, &message, to, NULL, 2, FI_COMPLETION));
	ranges[0].count = 2;
	message.rma_iov_count = 2;
	POST(fi_fetch_atomicmsg(origin->ep, &message, to, NULL, 2, FI_COMPLETION));
	await_completions(origin, 2);
	assert_memory_equal(words, ((uint64_t[]){2, 4, 3, 0, 0, 3}), 48);
	assert_memory_equal(results, ((uint64_t[]){1, 2, 0, 0}), 32);
	assert_int_equal(stat_of(node_close_with_stats(target), "atomics_cpu"), 0);
}

/* No two of these commute, and they change paths at random. */
static void order_holds_across_the_nic_the_processor_and_rma(void **state)
{
	enum {
		STEPS = 300
	};
	unsigned __int128 *wide = fixture_memory(16), expected = 0, operands[STEPS];
	uint64_t key = node_register(target, wide, 16, REMOTE_ACCESS), seed = 1;
	uint64_t before[STEPS], seen[STEPS][2];

	assert_false(is_nic_datatype(FI_UINT128));
	for (size_t i = 0; i < STEPS; i++) {
		uint64_t path = random_below(&seed, 4);
		int datatype = path == 2 ? FI_UINT128 : FI_UINT64,
		    op = path == 1 ? FI_PROD : FI_SUM;

		before[i] = (uint64_t)expected;
		operands[i] = 2 * i + 3;
		if (path == 3) {
			POST(fi_read(origin->ep, seen[i], 8, NULL, to_target, 0, key, NULL));
			continue;
		}
		POST(fi_fetch_atomic(origin->ep, &operands[i], 1, NULL, seen[i], NULL, to_target, 0,
				     key, datatype, op, NULL));
		reference_apply(datatype, op, &expected, &operands[i], NULL);
	}
	await_completions(origin, STEPS);
	for (size_t i = 0; i < STEPS; i++)
		assert_int_equal(seen[i][0], before[i]);
	assert_true(*wide == expected);
}

enum {
	ROUNDS = 150,
	VECTOR = 4,
};

struct racer {
	struct node *node;
	fi_addr_t target;
	uint64_t key;
	uint64_t tickets[ROUNDS][VECTOR];
	size_t failures;
	pthread_t thread;
};

static atomic_int racing;

static bool finishes(struct racer *racer, ssize_t posted)
{
	struct fi_cq_tagged_entry entry;
	int64_t start = clock_now();
	ssize_t ret = -FI_EAGAIN;

	while (!posted && ret == -FI_EAGAIN && clock_now() - start < PATIENCE) {
		ret = fi_cq_read(racer->node->cq, &entry, 1);
		sched_yield();
	}
	return ret == 1;
}

/* Tickets are the low half of word 0. Its top bit is flipped, by an emulated xor, an even number of
 * times. */
static void *race(void *argument)
{
	static const uint64_t ones[VECTOR] = {1, 1, 1, 1}, top = UINT64_C(1) << 63;
	struct racer *racer = argument;
	struct fid_ep *ep = racer->node->ep;

	for (size_t i = 0; i < ROUNDS && !racer->failures; i++) {
		racer->failures +=
			!finishes(racer, fi_fetch_atomic(ep, ones, i % 2 ? VECTOR : 1, NULL,
							 racer->tickets[i], NULL, racer->target, 0,
							 racer->key, FI_UINT64, FI_SUM, NULL));
		racer->failures += !finishes(racer, fi_atomic(ep, &top, 1, NULL, racer->target, 0,
							      racer->key, FI_INT64, FI_BXOR, NULL));
	}
	for (racing--; racing; sched_yield())
		fi_cq_read(racer->node->cq, NULL, 0);
	return NULL;
}

static void origins_of_every_kind_race_in_one_order(void **state)
{
	const size_t total = (size_t)ORIGIN_KINDS * ROUNDS;
	struct racer *racers = fixture_memory(ORIGIN_KINDS * sizeof(*racers));
	uint64_t *words = fixture_memory(sizeof(uint64_t) * VECTOR), key;
	bool *taken = fixture_memory(total);

	open_nic_target();
	key = node_register(target, words, sizeof(uint64_t) * VECTOR, REMOTE_ACCESS);
	for (enum origin_kind kind = 0; kind < ORIGIN_KINDS; kind++) {
		open_nic_origin(kind);
		racers[kind] = (struct racer){.node = origin, .target = to_target, .key = key};
		fetch_add(origin, to_target, 0, key, 0);
	}
	racing = ORIGIN_KINDS;
	for (size_t i = 0; i < ORIGIN_KINDS; i++)
		assert_ok(pthread_create(&racers[i].thread, NULL, race, &racers[i]));
	for (size_t i = 0; i < ORIGIN_KINDS; i++)
		pthread_join(racers[i].thread, NULL);

	for (size_t i = 0; i < total; i++) {
		uint32_t ticket = (uint32_t)racers[i / ROUNDS].tickets[i % ROUNDS][0];

		assert_int_equal(racers[i / ROUNDS].failures, 0);
		assert_true(ticket < total && !taken[ticket]);
		taken[ticket] = true;
	}
	assert_int_equal(words[0], total);
	assert_int_equal(words[VECTOR - 1], total / 2);
}

static void endpoints_of_one_domain_share_its_regions(void **state)
{
	uint64_t *word = fixture_memory(8), key = node_register(target, word, 8, REMOTE_ACCESS);
	struct node *late = node_open(&(struct node_options){
		.host_node = target, .domain = nic_domain(0), .stats = true});

	assert_int_equal(fetch_add(origin, node_add(origin, late), 0, key, 3), 0);
	assert_int_equal(fetch_add(origin, to_target, 0, key, 3), 3);
	assert_int_equal(stat_of(node_close_with_stats(origin), "atomics_nic_direct"), 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		bare_test(counted_requests_pass_through_the_target),
		bare_test(every_pair_matches_from_every_kind_of_origin),
		bare_test(every_operation_matches_on_long_vectors),
		nic_test(every_operation_matches_across_a_handover),
		nic_test(lone_atomics_keep_their_order),
		nic_test(scattered_buffers_and_ranges_reach_the_nic),
		nic_test(order_holds_across_the_nic_the_processor_and_rma),
		bare_test(origins_of_every_kind_race_in_one_order),
		nic_test(endpoints_of_one_domain_share_its_regions),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
