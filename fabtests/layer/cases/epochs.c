/* Each kind of synchronization. */
#include <unistd.h>

#include "fabtests/layer/cases/arena.h"

enum {
	ROUNDS = 6,
	/* Words, which take several frames. */
	VECTOR = 20000,
	/* Long enough for an operation that does not wait to land. */
	PAUSE_MICROSECONDS = 3000,
};

static void put(const struct arena *arena, const int64_t *words, int count, int owner, int index)
{
	MPI_Put(words, count, MPI_INT64_T, owner, arena_word(arena, owner, index), count,
		MPI_INT64_T, arena->window);
}

static void get(const struct arena *arena, int64_t *words, int count, int owner, int index)
{
	MPI_Get(words, count, MPI_INT64_T, owner, arena_word(arena, owner, index), count,
		MPI_INT64_T, arena->window);
}

static void set_all(int64_t *words, int64_t value)
{
	for (int i = 0; i < VECTOR; i++)
		words[i] = value;
}

static void expect_all(const int64_t *words, int64_t value)
{
	for (int i = 0; i < VECTOR; i++)
		expect_equal(words[i], value);
}

/* One rank is late to each opening fence, and still has a store to make. */
static void test_fences(struct arena *arena)
{
	static int64_t sent[VECTOR], fetched[VECTOR];
	int64_t *own = arena->base;

	for (int round = 1; round <= ROUNDS; round++) {
		if (round % ranks == rank)
			usleep(PAUSE_MICROSECONDS);
		set_all(own, -1);
		set_all(own + VECTOR, round + rank);
		set_all(sent, round - rank);
		MPI_Win_fence(round % 2 ? MPI_MODE_NOPRECEDE : 0, arena->window);
		put(arena, sent, VECTOR, NEXT, 0);
		get(arena, fetched, VECTOR, NEXT, VECTOR);
		MPI_Win_fence(round % 2 ? MPI_MODE_NOSTORE | MPI_MODE_NOPUT | MPI_MODE_NOSUCCEED
					: 0,
			      arena->window);
		expect_all(own, round - PREVIOUS);
		expect_all(fetched, round + NEXT);
	}
	/* The last fence has opened nothing. */
	MPI_Win_lock(MPI_LOCK_SHARED, NEXT, 0, arena->window);
	MPI_Win_unlock(NEXT, arena->window);
}

void case_fences(void)
{
	arena_run("fences", sizeof(int64_t) * 2 * VECTOR, test_fences);
}

static void pass_on(const struct arena *arena, int round, int origin, int owner)
{
	static int64_t sent[VECTOR];
	MPI_Group origins = arena_group(1, &origin), owners = arena_group(1, &owner);
	int assertion = round % 3 ? 0 : MPI_MODE_NOCHECK, is_over = 0;

	if (round % ranks == rank)
		usleep(PAUSE_MICROSECONDS);
	set_all(arena->base, -1);
	set_all(sent, round + rank);
	MPI_Win_post(origins, assertion, arena->window);
	MPI_Group_free(&origins);
	if (assertion)
		arena_meet();
	MPI_Win_start(owners, assertion, arena->window);
	MPI_Group_free(&owners);
	put(arena, sent, VECTOR, owner, 0);
	MPI_Win_complete(arena->window);
	while (round % 2 && !is_over)
		MPI_Win_test(arena->window, &is_over);
	if (!is_over)
		MPI_Win_wait(arena->window);
	expect_all(arena->base, round + origin);
}

/* An epoch ends only once every origin has completed, even one that did nothing. */
static void meet_in_groups(const struct arena *arena)
{
	int64_t one = 1, *own = arena->base;
	MPI_Group world;
	int is_over;

	MPI_Comm_group(MPI_COMM_WORLD, &world);
	*own = 0;
	MPI_Win_post(world, 0, arena->window);
	MPI_Win_test(arena->window, &is_over);
	expect_equal(is_over, 0);
	MPI_Win_start(world, 0, arena->window);
	for (int owner = 0; rank && owner < ranks; owner++)
		MPI_Accumulate(&one, 1, MPI_INT64_T, owner, arena->starts[owner], 1, MPI_INT64_T,
			       MPI_SUM, arena->window);
	MPI_Win_complete(arena->window);
	MPI_Win_wait(arena->window);
	expect_equal(*own, ranks - 1);
	MPI_Group_free(&world);
}

static void test_groups(struct arena *arena)
{
	for (int round = 1; round <= ROUNDS; round++) {
		pass_on(arena, round, PREVIOUS, NEXT);
		pass_on(arena, round, rank, rank);
	}
	meet_in_groups(arena);
	MPI_Win_post(MPI_GROUP_EMPTY, 0, arena->window);
	MPI_Win_start(MPI_GROUP_EMPTY, 0, arena->window);
	MPI_Win_complete(arena->window);
	MPI_Win_wait(arena->window);
}

void case_groups(void)
{
	arena_run("groups", sizeof(int64_t) * VECTOR, test_groups);
}

/* Rank 0 uses loads and stores. The put is not flushed, so the release must follow it. */
static void count_exclusively(const struct arena *arena)
{
	static int64_t copy[VECTOR];
	int64_t *words = rank ? copy : arena->base;

	MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, arena->window);
	if (rank)
		get(arena, words, VECTOR, 0, 0);
	MPI_Win_flush(0, arena->window);
	expect_all(words, *words);
	set_all(words, *words + 1);
	if (rank)
		put(arena, words, VECTOR, 0, 0);
	MPI_Win_unlock(0, arena->window);
}

static void read_shared(const struct arena *arena, bool locks_all)
{
	static int64_t words[VECTOR];

	if (locks_all)
		MPI_Win_lock_all(0, arena->window);
	else
		MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, arena->window);
	get(arena, words, VECTOR, 0, 0);
	if (locks_all)
		MPI_Win_unlock_all(arena->window);
	else
		MPI_Win_unlock(0, arena->window);
	expect_all(words, *words);
}

static void test_locks(struct arena *arena)
{
	for (int round = 0; round < ROUNDS; round++) {
		count_exclusively(arena);
		read_shared(arena, round % 2);
	}
	arena_meet();
	/* All hold every shared lock at once. */
	for (int owner = 0; owner < ranks; owner++)
		MPI_Win_lock(MPI_LOCK_SHARED, owner, owner % 2 ? MPI_MODE_NOCHECK : 0,
			     arena->window);
	expect_equal(arena_fetch(arena, 0, 0, MPI_NO_OP, 0), ROUNDS * ranks);
	arena_meet();
	for (int owner = 0; owner < ranks; owner++)
		MPI_Win_unlock(owner, arena->window);
}

void case_locks(void)
{
	arena_run("locks", sizeof(int64_t) * VECTOR, test_locks);
}

/* The others hold rank 0's lock nearly all the time, until the last rank has had its turn. */
static void outlast(const struct arena *arena, int index, int crowds_type, int lasts_type)
{
	int64_t deadline = clock_now() + PATIENCE;
	bool is_last = rank == ranks - 1, is_over = false;

	arena_meet();
	if (is_last)
		usleep(PAUSE_MICROSECONDS);
	while (!is_over) {
		expect(clock_now() < deadline, "a rank never gets its lock");
		MPI_Win_lock(is_last ? lasts_type : crowds_type, 0, 0, arena->window);
		is_over = arena_fetch(arena, 0, index, MPI_SUM, is_last) || is_last;
		usleep(PAUSE_MICROSECONDS / 3);
		MPI_Win_unlock(0, arena->window);
	}
}

static void test_fairness(struct arena *arena)
{
	outlast(arena, 0, MPI_LOCK_SHARED, MPI_LOCK_EXCLUSIVE);
	outlast(arena, 1, MPI_LOCK_EXCLUSIVE, MPI_LOCK_SHARED);
	outlast(arena, 2, MPI_LOCK_EXCLUSIVE, MPI_LOCK_EXCLUSIVE);
}

void case_fairness(void)
{
	arena_run("fairness", 3 * sizeof(int64_t), test_fairness);
}

/*
 * Ranks 0 and 1 lock all, and turn to each other once ranks 2 and 3 are waiting for an exclusive
 * lock on each. No rank has two epochs, so the program has no deadlock of its own.
 */
static void cross_locks(const struct arena *arena, int round)
{
	int64_t word = -1, seen = -1;

	if (rank < 2)
		MPI_Win_lock_all(0, arena->window);
	arena_meet();
	if (rank < 2) {
		usleep(10 * PAUSE_MICROSECONDS);
		seen = arena_fetch(arena, !rank, 0, MPI_NO_OP, 0);
		usleep(PAUSE_MICROSECONDS);
		expect_equal(arena_fetch(arena, !rank, 0, MPI_NO_OP, 0), seen);
		MPI_Win_unlock_all(arena->window);
	} else if (rank < 4) {
		MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank - 2, 0, arena->window);
		word = arena_fetch(arena, rank - 2, 0, MPI_SUM, 1);
		MPI_Win_unlock(rank - 2, arena->window);
		expect_equal(word, round);
	}
	arena_meet();
}

static void test_crossed_locks(struct arena *arena)
{
	for (int round = 0; round < 2; round++)
		cross_locks(arena, round);
}

void case_crossed_locks(void)
{
	arena_run("crossed-locks", sizeof(int64_t), test_crossed_locks);
}

/* What is flushed is there when a message says so. */
static void test_flushes(struct arena *arena)
{
	static int64_t sent[VECTOR];

	MPI_Win_lock_all(MPI_MODE_NOCHECK, arena->window);
	for (int round = 1; round <= 4; round++) {
		set_all(sent, round);
		put(arena, sent, 1, NEXT, 0);
		put(arena, sent, VECTOR / 4 - 1, NEXT, 1);
		put(arena, sent, VECTOR - VECTOR / 4, NEXT, VECTOR / 4);
		if (round % 2)
			MPI_Win_flush_local(NEXT, arena->window);
		else
			MPI_Win_flush_local_all(arena->window);
		set_all(sent, -1);
		if (round > 2)
			MPI_Win_flush(NEXT, arena->window);
		else
			MPI_Win_flush_all(arena->window);
		arena_meet();
		MPI_Win_sync(arena->window);
		expect_all(arena->base, round);
		arena_meet();
	}
	MPI_Win_unlock_all(arena->window);
}

void case_flushes(void)
{
	arena_run("flushes", sizeof(int64_t) * VECTOR, test_flushes);
}
