/* Mapped regions among processes that race, stop, die and fork. */
#include <glob.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fabtests/common/strided.h"

#define SIZE (4 * STRIPE)
#define HALF (STRIPE_WORDS / 2)

static const uint64_t one = 1;
static struct mapped region;
static struct endpoint_name target_name;

static int open_owner(void **state)
{
	target = node_open(&on_both_rails);
	target_name = node_name(target);
	region = node_allocate(target, SIZE, REMOTE_ACCESS);
	become_origin_of(&target_name, &on_local_rail);
	return 0;
}

#define owner_test(function) cmocka_unit_test_setup_teardown(function, open_owner, fixture_close)

static void a_stopped_owner_s_region_is_updated_all_the_same(void **state)
{
	struct remote owner = owner_start(FIELD_SIZE);
	uint64_t *words = fixture_memory(SIZE), *ones = ones_of(SIZE / 8);
	struct fi_ratchet_handle *handle;

	become_origin_of(&owner.name, &on_local_rail);
	/* Only first contact needs the owner, and this maps nothing. */
	POST(fi_write(origin->ep, ones, 8, NULL, to_target, 0, 1, NULL));
	await_error(origin, FI_EKEYREJECTED);
	process_stop(owner.child.pid);

	POST(fi_write(origin->ep, ones, SIZE, NULL, to_target, 0, owner.key, NULL));
	POST(fi_atomic(origin->ep, ones, SIZE / 8, NULL, to_target, 0, owner.key, FI_UINT64, FI_SUM,
		       NULL));
	POST(fi_read(origin->ep, words, SIZE, NULL, to_target, 0, owner.key, NULL));
	await_completions(origin, 3);
	assert_all_words(words, SIZE / 8, 2);
	POST(fi_inject_atomic(origin->ep, &one, 1, to_target, 0, owner.key, FI_UINT64, FI_SUM));
	assert_int_equal(fetch_add(origin, to_target, 0, owner.key, 1), 3);
	handle = open_handle(origin, to_target, owner.key);
	assert_int_equal(handle_add(handle, 0, 1), 4);
	strided_check_order(&(struct field){.key = owner.key});
	child_finish(&owner.child, 0);
}

static void kill_and_reap(struct child *child)
{
	assert_ok(kill(child->pid, SIGKILL));
	assert_int_equal(waitpid(child->pid, NULL, 0), child->pid);
	close(child->socket);
}

/* The origin makes no progress in between, so it has had no news from the rail. */
static void a_killed_owner_s_region_gives_errors_at_once(void **state)
{
	for (int round = 0; round < 6; round++) {
		struct remote owner = owner_start(SIZE);
		struct fi_ratchet_handle *handle;
		uint64_t word;
		int ret;

		become_origin_of(&owner.name, &on_local_rail);
		handle = open_handle(origin, to_target, owner.key);
		assert_int_equal(handle_add(handle, 0, 1), 0);
		kill_and_reap(&owner.child);
		if (round % 2)
			assert_unreachable(origin, to_target);
		ret = mapped_ops_of(origin)->read(handle, 0, &word, 8);
		assert_true(ret && ret != -FI_EAGAIN);
		if (!fi_atomic(origin->ep, &one, 1, NULL, to_target, 0, owner.key, FI_UINT64,
			       FI_SUM, NULL))
			await_error(origin, 0);
		assert_int_not_equal(handle_try_add(handle, 0, 1, NULL), 0);
		fixture_close(NULL);
	}
}

/* What each of them posts starts in the first stripe, and needs the second too. */
enum waiter {
	WAITER_DIRECT,
	WAITER_DIRECT_STRIDED,
	WAITER_TCP,
	WAITER_TCP_STRIDED,
	WAITER_SECOND_REGISTRATION,
	WAITERS,
};

static void post_across_stripes(enum waiter waiter, uint64_t *fetched)
{
	/* An odd number of words comes before the edge. */
	const uint64_t address = STRIPE - 8 * (HALF + 1), *ones = ones_of(STRIPE_WORDS);
	const struct fi_ratchet_layout rows = {
		.block_length = 64, .dimension_count = 1, .dimensions = {{STRIPE / 64, 64}}};
	uint64_t key = waiter == WAITER_SECOND_REGISTRATION
			       ? node_register(target, region.bytes, SIZE, REMOTE_ACCESS)
			       : region.key;
	struct fi_ratchet_strided call;

	become_origin_of(&target_name, waiter == WAITER_TCP || waiter == WAITER_TCP_STRIDED
					       ? &on_tcp_rail
					       : &on_local_rail);
	call = strided_sum(key, address, &rows);
	call.buf = ones;
	call.result = fetched;
	if (waiter == WAITER_DIRECT_STRIDED || waiter == WAITER_TCP_STRIDED)
		POST(strided_ops_of(origin)->atomic(origin->ep, &call, FI_COMPLETION));
	else
		POST(fi_fetch_atomic(origin->ep, ones, STRIPE_WORDS, NULL, fetched, NULL, to_target,
				     address, key, FI_UINT64, FI_SUM, NULL));
}

static void await_word(const uint64_t *word, uint64_t value)
{
	for (int64_t start = clock_now(); __atomic_load_n(word, __ATOMIC_ACQUIRE) != value;
	     fixture_progress())
		assert_in_time(start);
}

static void start_waiters(struct node *waiters[WAITERS], uint64_t *fetched[WAITERS])
{
	for (enum waiter i = 0; i < WAITERS; i++) {
		fetched[i] = fixture_memory(STRIPE);
		post_across_stripes(i, fetched[i]);
		waiters[i] = origin;
		await_word(&region.words[STRIPE_WORDS - 1], i + 1);
	}
}

static void a_stopped_holder_delays_only_its_stripe(void **state)
{
	struct child holder = holder_start(&target_name, region.key, STRIPE);
	struct fi_ratchet_handle *handle = open_handle(origin, to_target, region.key);
	uint64_t *fetched[WAITERS], sum = 0;
	struct node *waiters[WAITERS];

	start_waiters(waiters, fetched);
	assert_int_equal(handle_add(handle, 2 * STRIPE, 1), 0);
	become_origin_of(&target_name, &on_tcp_rail);
	assert_int_equal(fetch_add(origin, to_target, 2 * STRIPE, region.key, 1), 1);
	for (enum waiter i = 0; i < WAITERS; i++)
		assert_quiet(waiters[i]);
	assert_int_equal(region.words[STRIPE_WORDS], 1);

	assert_ok(holder_finish(&holder));
	for (enum waiter i = 0; i < WAITERS; i++) {
		await_completion(waiters[i]);
		assert_all_words(fetched[i], HALF + 1, i);
		assert_all_words(fetched[i] + HALF + 1, HALF - 1, fetched[i][HALF + 1]);
		sum += UINT64_C(1) << fetched[i][HALF + 1];
	}
	assert_int_equal(sum, (2 << WAITERS) - 2);
	assert_all_words(region.words + HALF - 1, HALF + 1, WAITERS);
	assert_all_words(region.words + STRIPE_WORDS, HALF - 1, WAITERS + 1);
	assert_all_words(region.words + STRIPE_WORDS + HALF - 1, HALF + 1, 1);
}

/* The elements that it had updated stay so, and the others are untouched. */
static void a_killed_holder_blocks_nobody(void **state)
{
	struct child holder = holder_start(&target_name, region.key, STRIPE);
	struct node *waiters[WAITERS];
	uint64_t *fetched[WAITERS];

	start_waiters(waiters, fetched);
	kill_and_reap(&holder);
	for (enum waiter i = 0; i < WAITERS; i++)
		await_completion(waiters[i]);
	assert_all_words(region.words + STRIPE_WORDS, HALF / 2, WAITERS + 1);
	assert_all_words(region.words + STRIPE_WORDS + HALF, HALF, 0);
}

static void closing_a_region_waits_for_no_holder_and_spares_its_successors(void **state)
{
	struct child holder = holder_start(&target_name, region.key, STRIPE);
	struct node *waiters[WAITERS];
	uint64_t *fetched[WAITERS];
	struct mapped successors[2];

	start_waiters(waiters, fetched);
	node_close_last_region(target);
	node_close_last_region(target);
	successors[0] = node_allocate(target, SIZE, REMOTE_ACCESS);
	for (enum waiter i = 0; i < WAITERS; i++)
		await_error(waiters[i], FI_EKEYREJECTED);
	holder_finish(&holder);
	successors[1] = node_allocate(target, SIZE, REMOTE_ACCESS);
	for (size_t i = 0; i < COUNT(successors); i++) {
		assert_all_bytes(successors[i].bytes, SIZE, 0);
		for (enum waiter j = 0; j < WAITERS; j++)
			assert_int_equal(fetch_add(waiters[j], 0, STRIPE, successors[i].key, 1), j);
	}
}

/* It exits with 0 if a call through a handle fails. */
static struct child start_blocked_origin(const struct remote *owner)
{
	struct child child = process_start();
	struct fi_ratchet_handle *handle;
	uint64_t fetched;

	if (child.pid) {
		HEAR(child.socket, fetched);
		return child;
	}
	become_origin_of(&owner->name, &on_local_rail);
	handle = open_handle(origin, to_target, owner->key);
	fetched = handle_add(handle, 0, 1);
	TELL(child.socket, fetched);
	_exit(!handle_try_add(handle, STRIPE, 1, NULL));
}

static void the_owner_s_death_ends_a_wait_for_a_stopped_holder(void **state)
{
	struct remote owner = owner_start(SIZE);
	struct child holder = holder_start(&owner.name, owner.key, STRIPE);
	struct child blocked = start_blocked_origin(&owner);

	become_origin_of(&owner.name, &on_local_rail);
	POST(fi_atomic(origin->ep, ones_of(2), 2, NULL, to_target, STRIPE - 8, owner.key, FI_UINT64,
		       FI_SUM, NULL));
	assert_quiet(origin);
	assert_false(child_await(&blocked, 0, NULL));
	kill_and_reap(&owner.child);
	await_error(origin, 0);
	assert_ok(child_finish(&blocked, PATIENCE));
	kill_and_reap(&holder);
}

/* Once it has the name of an origin, it sends that a message. */
static _Noreturn void own_and_send(int parent)
{
	struct endpoint_name name;

	open_owner(NULL);
	TELL(parent, target_name);
	TELL(parent, region.key);
	HEAR(parent, name);
	POST(fi_inject(target->ep, &one, 8, node_add_name(target, &name)));
	TELL(parent, name);
	for (;;)
		pause();
}

static _Noreturn void wait_behind_holder(int parent, const struct remote *owner)
{
	struct fi_ratchet_handle *handle;
	struct endpoint_name name;

	become_origin_of(&owner->name, &on_local_rail);
	handle = open_handle(origin, to_target, owner->key);
	handle_add(handle, 0, 1);
	name = node_name(origin);
	TELL(parent, name);
	_exit(!handle_try_add(handle, STRIPE, 1, NULL));
}

/* Under manual progress that message keeps the owner from being given up until the next poll. */
static void so_it_does_with_a_message_from_the_owner_unread(void **state)
{
	struct remote owner = {.child = process_start()};
	struct child holder, blocked;
	struct endpoint_name name;

	if (!owner.child.pid)
		own_and_send(owner.child.socket);
	HEAR(owner.child.socket, owner.name);
	HEAR(owner.child.socket, owner.key);
	holder = holder_start(&owner.name, owner.key, STRIPE);
	blocked = process_start();
	if (!blocked.pid)
		wait_behind_holder(blocked.socket, &owner);
	HEAR(blocked.socket, name);
	TELL(owner.child.socket, name);
	HEAR(owner.child.socket, name);
	assert_false(child_await(&blocked, 20 * MILLISECOND, NULL));
	kill_and_reap(&owner.child);
	assert_ok(child_finish(&blocked, PATIENCE));
	kill_and_reap(&holder);
}

static void an_inject_that_meets_a_holder_needs_no_further_call(void **state)
{
	struct child holder = holder_start(&target_name, region.key, STRIPE);

	become_origin_of(&target_name, &(struct node_options){.rails = "local", .uncounted = true});
	open_handle(origin, to_target, region.key);
	assert_ok(fi_inject_atomic(origin->ep, &one, 1, to_target, STRIPE, region.key, FI_UINT64,
				   FI_SUM));
	origin->paused = true;
	assert_ok(holder_finish(&holder));
	await_word(&region.words[STRIPE_WORDS], 2);
}

static void under_manual_progress_a_late_result_is_stored_only_in_a_call(void **state)
{
	struct child holder = holder_start(&target_name, region.key, STRIPE);
	struct fi_cq_tagged_entry entry;
	uint64_t fetched = 99;

	open_handle(origin, to_target, region.key);
	POST(fi_fetch_atomic(origin->ep, &one, 1, NULL, &fetched, NULL, to_target, STRIPE,
			     region.key, FI_UINT64, FI_SUM, NULL));
	assert_ok(holder_finish(&holder));
	usleep(30 * 1000);
	assert_int_equal(fetched, 99);
	assert_int_equal(fi_cq_sread(origin->cq, &entry, 1, NULL, PATIENCE / MILLISECOND), 1);
	assert_int_equal(fetched, 1);
}

static void a_forked_child_neither_closes_nor_allocates_for_its_parent(void **state)
{
	struct fi_ratchet_handle *handle = open_handle(origin, to_target, region.key);
	struct child child;
	struct fid_mr *mr;
	void *memory;

	assert_int_equal(handle_add(handle, 0, 1), 0);
	child = process_start();
	if (!child.pid) {
		assert_int_equal(mapped_ops_of(target)->allocate(target->domain, 8, REMOTE_ACCESS,
								 0, &memory, &mr, NULL),
				 -FI_EOPBADSTATE);
		assert_int_equal(try_to_open_handle(origin, to_target, region.key, &handle),
				 -FI_EOPBADSTATE);
		mapped_ops_of(origin)->close(handle);
		fixture_close(NULL);
		_exit(0);
	}
	assert_ok(child_finish(&child, PATIENCE));
	assert_int_equal(handle_add(handle, 0, 1), 1);
	assert_int_equal(region.words[0], 2);
}

static size_t count_paths(const char *pattern)
{
	glob_t paths;
	size_t count = glob(pattern, 0, NULL, &paths) ? 0 : paths.gl_pathc;

	globfree(&paths);
	return count;
}

/* A file with no name goes with the last process that maps it, however that ends. */
static size_t count_nameless_mappings(void)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	size_t count = 0;
	char line[512];

	assert_non_null(maps);
	while (fgets(line, sizeof(line), maps))
		count += strstr(line, "/memfd:ratchet") && strstr(line, "(deleted)");
	fclose(maps);
	return count;
}

static void no_file_mapping_or_descriptor_is_left(void **state)
{
	size_t descriptors = 0;

	/* The first round makes what lasts as long as the process. */
	for (int round = 0; round < 2; round++) {
		size_t before;

		descriptors = count_paths("/proc/self/fd/*");
		open_owner(NULL);
		before = count_nameless_mappings();
		handle_add(open_handle(origin, to_target,
				       node_allocate(target, MIB, REMOTE_ACCESS).key),
			   0, 1);
		assert_true(count_nameless_mappings() > before);
		fixture_close(NULL);
	}
	assert_int_equal(count_nameless_mappings(), 0);
	assert_int_equal(count_paths("/proc/self/fd/*"), descriptors);
}

/* Each adds 1 to the hot word, as a word or within a vector, and fetches what was there. */
enum racer {
	RACER_POSTED_WORDS,
	RACER_HANDLE_WORDS,
	RACER_TCP_WORDS,
	RACER_POSTED_VECTORS,
	RACER_HANDLE_VECTORS,
	RACER_HANDLE_ROWS,
	RACER_TCP_VECTORS,
	RACER_SECOND_REGISTRATION,
	/* This one is the target's process. */
	RACER_OWNER,
	RACERS,
};

enum {
	RACE_VECTOR = 256,
	RACE_START = STRIPE_WORDS - RACE_VECTOR / 2,
	HOT = STRIPE_WORDS + 8,
	/* In the same stripe. Only single words, and the owner's own atomics, update it. */
	COHERENT = RACE_START + RACE_VECTOR,
	RACE_ROUNDS_MIN = 30,
	TICKETS_MAX = 1 << 26,
};

struct race {
	atomic_bool has_started, has_ended;
	_Atomic uint64_t rounds[RACERS], vectors, coherent_adds;
	_Atomic uint8_t taken[TICKETS_MAX];
};

static uint64_t add_vector(enum racer racer, struct fi_ratchet_handle *handle, uint64_t key,
			   const uint64_t *ones)
{
	const struct fi_ratchet_layout rows = {
		.block_length = 128, .dimension_count = 1, .dimensions = {{RACE_VECTOR / 16, 128}}};
	struct fi_ratchet_strided call = strided_sum(key, 8 * (size_t)RACE_START, &rows);
	uint64_t fetched[RACE_VECTOR];

	call.buf = ones;
	call.result = fetched;
	if (racer == RACER_HANDLE_ROWS) {
		POST(mapped_ops_of(origin)->atomic_strided(handle, &call));
	} else if (racer == RACER_HANDLE_VECTORS) {
		POST(mapped_ops_of(origin)->atomic(handle, call.addr, FI_UINT64, FI_SUM,
						   RACE_VECTOR, ones, NULL, fetched));
	} else {
		POST(fi_fetch_atomic(origin->ep, ones, RACE_VECTOR, NULL, fetched, NULL, to_target,
				     call.addr, key, FI_UINT64, FI_SUM, NULL));
		await_completion(origin);
	}
	return fetched[HOT - RACE_START];
}

static uint64_t add_word(struct fi_ratchet_handle *handle, uint64_t key, size_t word)
{
	return handle ? handle_add(handle, 8 * word, 1)
		      : fetch_add(origin, to_target, 8 * word, key, 1);
}

static void race_once(struct race *race, enum racer racer, struct fi_ratchet_handle *handle,
		      uint64_t key, const uint64_t *ones)
{
	bool is_vector = racer >= RACER_SECOND_REGISTRATION ? race->rounds[racer] % 2
							    : racer >= RACER_POSTED_VECTORS;
	uint64_t ticket =
		is_vector ? add_vector(racer, handle, key, ones) : add_word(handle, key, HOT);

	if (atomic_exchange(&race->taken[ticket % TICKETS_MAX], 1) && ticket < TICKETS_MAX)
		give_up("racer %d fetched %llu, and so did another", racer,
			(unsigned long long)ticket);
	if (!is_vector)
		add_word(handle, key, COHERENT);
	++*(is_vector ? &race->vectors : &race->coherent_adds);
	race->rounds[racer]++;
}

static _Noreturn void run_racer(struct race *race, enum racer racer, uint64_t key)
{
	const uint64_t *ones = ones_of(RACE_VECTOR);
	struct fi_ratchet_handle *handle = NULL;

	become_origin_of(&target_name, racer == RACER_TCP_WORDS || racer == RACER_TCP_VECTORS
					       ? &on_tcp_rail
					       : &on_local_rail);
	if (racer == RACER_HANDLE_WORDS || racer == RACER_HANDLE_VECTORS ||
	    racer == RACER_HANDLE_ROWS)
		handle = open_handle(origin, to_target, key);
	fetch_add(origin, to_target, 0, key, 1);
	while (!race->has_started)
		usleep(1000);
	while (!race->has_ended) {
		race_once(race, racer, handle, key, ones);
		/* Those that need no answer would otherwise starve those that do. */
		if (race->rounds[racer] % 4096 == 0)
			usleep(1);
	}
	_exit(0);
}

static bool has_everyone_raced(struct race *race, const struct child *children)
{
	bool has = true;

	for (enum racer racer = 0; racer < RACER_OWNER; racer++) {
		assert_false(child_await(&children[racer], 0, NULL));
		has &= race->rounds[racer] >= RACE_ROUNDS_MIN;
	}
	return has;
}

static void race_as_owner(struct race *race, const struct child *children)
{
	const uint64_t *ones = ones_of(RACE_VECTOR);
	int64_t start = clock_now();

	origin = target;
	to_target = node_add(target, target);
	while (!has_everyone_raced(race, children) || clock_now() - start < SECOND / 2) {
		assert_in_time(start);
		race_once(race, RACER_OWNER, NULL, region.key, ones);
		for (int i = 0; i < 100; i++)
			atomic_fetch_add((_Atomic uint64_t *)&region.words[COHERENT], 1);
		race->coherent_adds += 100;
	}
}

static void every_path_falls_into_one_serial_order(void **state)
{
	uint64_t second = node_register(target, region.bytes, SIZE, REMOTE_ACCESS), total = 0;
	struct race *race = fixture_shared_memory(sizeof(*race));
	struct child children[RACER_OWNER];

	for (enum racer racer = 0; racer < RACER_OWNER; racer++) {
		children[racer] = process_start();
		if (!children[racer].pid)
			run_racer(race, racer,
				  racer == RACER_SECOND_REGISTRATION ? second : region.key);
	}
	await_word(region.words, RACER_OWNER);
	race->has_started = true;
	race_as_owner(race, children);
	race->has_ended = true;
	for (enum racer racer = 0; racer < RACER_OWNER; racer++) {
		for (int64_t start = clock_now(); !child_await(&children[racer], 0, NULL);
		     fixture_progress())
			assert_in_time(start);
		assert_ok(child_finish(&children[racer], 0));
	}

	for (enum racer racer = 0; racer < RACERS; racer++)
		total += race->rounds[racer];
	assert_int_equal(region.words[HOT], total);
	assert_int_equal(region.words[COHERENT], race->coherent_adds);
	assert_all_words(region.words + RACE_START, HOT - RACE_START, race->vectors);
	assert_all_words(region.words + HOT + 1, COHERENT - HOT - 1, race->vectors);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		bare_test(a_stopped_owner_s_region_is_updated_all_the_same),
		bare_test(a_killed_owner_s_region_gives_errors_at_once),
		owner_test(a_stopped_holder_delays_only_its_stripe),
		owner_test(a_killed_holder_blocks_nobody),
		owner_test(closing_a_region_waits_for_no_holder_and_spares_its_successors),
		bare_test(the_owner_s_death_ends_a_wait_for_a_stopped_holder),
		bare_test(so_it_does_with_a_message_from_the_owner_unread),
		owner_test(an_inject_that_meets_a_holder_needs_no_further_call),
		owner_test(under_manual_progress_a_late_result_is_stored_only_in_a_call),
		owner_test(a_forked_child_neither_closes_nor_allocates_for_its_parent),
		bare_test(no_file_mapping_or_descriptor_is_left),
		owner_test(every_path_falls_into_one_serial_order),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
