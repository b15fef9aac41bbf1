/* Mapped regions at a node's scale: many ranks with many regions, and many deaths. */
#include <glob.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fabtests/common/mapped.h"

enum {
	RANKS = 128,
	REGIONS = 1000,
	/* A rank updates one in so many of each rank's regions. */
	SPACING = 64,
	/* Beyond one for each of its own regions. Linux allows 65,530 in all by default. */
	MAPPINGS_PER_PEER = 10,
	KILLS = 1000,
	VECTOR_WORDS = 3 * STRIPE_WORDS,
};

struct directory {
	struct endpoint_name names[RANKS];
	uint64_t keys[RANKS][REGIONS];
};

static size_t count_descriptors(void)
{
	glob_t paths;
	size_t count;

	assert_ok(glob("/proc/self/fd/*", 0, NULL, &paths));
	count = paths.gl_pathc;
	globfree(&paths);
	return count;
}

static size_t count_mappings(void)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	size_t count = 0;

	assert_non_null(maps);
	for (int letter; (letter = fgetc(maps)) != EOF;)
		count += letter == '\n';
	fclose(maps);
	return count;
}

/* It sleeps, and its thread answers first contacts. */
static void meet_the_others(int parent)
{
	char token = 0;

	TELL(parent, token);
	assert_true(socket_receive(parent, &token, 1, clock_now() + 4 * PATIENCE));
}

static void update_everyone(const struct directory *directory, size_t self)
{
	for (size_t peer = 0; peer < RANKS; peer++)
		node_add_name(origin, &directory->names[peer]);
	for (size_t i = 0; i < RANKS; i++) {
		size_t peer = (self + i) % RANKS;

		for (size_t region = self % SPACING; region < REGIONS; region += SPACING)
			handle_add(open_handle(origin, peer, directory->keys[peer][region]), 0, 1);
	}
}

static _Noreturn void take_part(int parent, size_t self, struct directory *directory)
{
	static struct fid_mr *regions[REGIONS];
	static void *memory[REGIONS];
	size_t descriptors, mappings;

	assert_ok(setrlimit(RLIMIT_NOFILE, &(struct rlimit){1024, 1024}));
	origin = node_open(&on_local_rail);
	directory->names[self] = node_name(origin);
	descriptors = count_descriptors();
	mappings = count_mappings();
	for (size_t i = 0; i < REGIONS; i++) {
		assert_ok(mapped_ops_of(origin)->allocate(origin->domain, 8, REMOTE_ACCESS, 0,
							  &memory[i], &regions[i], NULL));
		directory->keys[self][i] = fi_mr_key(regions[i]);
	}
	meet_the_others(parent);
	update_everyone(directory, self);
	meet_the_others(parent);

	/* A link has a socket, and one to itself has two. */
	assert_in_range(count_descriptors() - descriptors, 0, RANKS + 8);
	assert_in_range(count_mappings() - mappings, 0, REGIONS + MAPPINGS_PER_PEER * RANKS);
	for (size_t i = 0; i < REGIONS; i++)
		assert_all_words(memory[i], 1, RANKS / SPACING);
	/* The kernel visits every peer's mapping for each, so closing them all takes a minute. */
	for (size_t i = 0; i < REGIONS; i += SPACING)
		assert_ok(fi_close(&regions[i]->fid));
	_exit(0);
}

static void a_node_of_ranks_with_a_thousand_regions_each_stays_within_the_limits(void **state)
{
	struct directory *directory = fixture_shared_memory(sizeof(*directory));
	struct child children[RANKS];
	char token;

	/* The children need not each load libfabric's providers. */
	node_open(&on_local_rail);
	for (size_t i = 0; i < RANKS; i++) {
		children[i] = process_start();
		if (!children[i].pid)
			take_part(children[i].socket, i, directory);
	}
	for (int meeting = 0; meeting < 2; meeting++) {
		for (size_t i = 0; i < RANKS; i++)
			assert_true(socket_receive(children[i].socket, &token, 1,
						   clock_now() + 4 * PATIENCE));
		for (size_t i = 0; i < RANKS; i++)
			TELL(children[i].socket, token);
	}
	for (size_t i = 0; i < RANKS; i++) {
		assert_true(child_await(&children[i], PATIENCE, NULL));
		assert_ok(child_finish(&children[i], 0));
	}
}

/* Victims add to the low half of each word, and the survivor to the high half. */
#define SURVIVOR_ADDEND (UINT64_C(1) << 32)

struct arena {
	struct endpoint_name name;
	uint64_t key;
	_Atomic uint64_t survivor_rounds;
	atomic_bool has_ended;
};

static void add_vector(struct fi_ratchet_handle *handle, uint64_t key, const uint64_t *addends)
{
	if (handle) {
		POST(mapped_ops_of(origin)->atomic(handle, 0, FI_UINT64, FI_SUM, VECTOR_WORDS,
						   addends, NULL, NULL));
		return;
	}
	POST(fi_atomic(origin->ep, addends, VECTOR_WORDS, NULL, to_target, 0, key, FI_UINT64,
		       FI_SUM, NULL));
	await_completion(origin);
}

static _Noreturn void be_victim(int parent, const struct arena *arena, bool posts)
{
	const uint64_t *ones = ones_of(VECTOR_WORDS);
	struct fi_ratchet_handle *handle;

	become_origin_of(&arena->name, &on_local_rail);
	handle = open_handle(origin, to_target, arena->key);
	add_vector(handle, arena->key, ones);
	TELL(parent, posts);
	for (;;)
		add_vector(posts ? NULL : handle, arena->key, ones);
}

static _Noreturn void survive(struct arena *arena)
{
	uint64_t *addends = fixture_memory(8 * (size_t)VECTOR_WORDS);
	struct fi_ratchet_handle *handle;

	for (size_t i = 0; i < VECTOR_WORDS; i++)
		addends[i] = SURVIVOR_ADDEND;
	become_origin_of(&arena->name, &on_local_rail);
	handle = open_handle(origin, to_target, arena->key);
	while (!arena->has_ended) {
		add_vector(arena->survivor_rounds++ % 2 ? handle : NULL, arena->key, addends);
		usleep(200);
	}
	_exit(0);
}

static void kill_in_mid_update(const struct arena *arena, uint64_t *seed)
{
	struct child victim = process_start();
	bool posts = random_below(seed, 2);
	int status;

	if (!victim.pid)
		be_victim(victim.socket, arena, posts);
	HEAR(victim.socket, posts);
	usleep((useconds_t)random_below(seed, 500));
	assert_ok(kill(victim.pid, SIGKILL));
	assert_int_equal(waitpid(victim.pid, &status, 0), victim.pid);
	assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
	close(victim.socket);
}

/* Only a victim that died with a stripe's lock leaves that stripe's two ends unequal. */
static bool was_a_stripe_torn(const uint64_t *before, const uint64_t *after)
{
	for (size_t first = 0; first < VECTOR_WORDS; first += STRIPE_WORDS) {
		size_t last = first + STRIPE_WORDS - 1;

		if ((uint32_t)(after[first] - before[first]) !=
		    (uint32_t)(after[last] - before[last]))
			return true;
	}
	return false;
}

/* It needs every lock. */
static void read_atomically(uint64_t key, uint64_t *words)
{
	POST(fi_fetch_atomic(origin->ep, NULL, VECTOR_WORDS, NULL, words, NULL, to_target, 0, key,
			     FI_UINT64, FI_ATOMIC_READ, NULL));
	await_completion(origin);
}

static void a_thousand_origins_killed_in_mid_update_block_nobody(void **state)
{
	const size_t size = 8 * (size_t)VECTOR_WORDS;
	uint64_t *before = fixture_memory(size), *after = fixture_memory(size), seed = 1;
	struct arena *arena = fixture_shared_memory(sizeof(*arena));
	struct child survivor;
	size_t torn = 0;

	target = node_open(&on_both_rails);
	arena->name = node_name(target);
	arena->key = node_allocate(target, size, REMOTE_ACCESS).key;
	become_origin_of(&arena->name, &on_local_rail);
	survivor = process_start();
	if (!survivor.pid)
		survive(arena);
	for (size_t i = 0; i < KILLS; i++) {
		kill_in_mid_update(arena, &seed);
		read_atomically(arena->key, after);
		torn += was_a_stripe_torn(before, after);
		memcpy(before, after, size);
	}
	arena->has_ended = true;
	assert_ok(child_finish(&survivor, PATIENCE));

	print_message("%zu of %d were killed while they held a lock\n", torn, KILLS);
	assert_true(torn >= KILLS / 20);
	read_atomically(arena->key, after);
	assert_true(arena->survivor_rounds > 0);
	for (size_t i = 0; i < VECTOR_WORDS; i++)
		assert_int_equal(after[i] / SURVIVOR_ADDEND, arena->survivor_rounds);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		bare_test(a_node_of_ranks_with_a_thousand_regions_each_stays_within_the_limits),
		bare_test(a_thousand_origins_killed_in_mid_update_block_nobody),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
