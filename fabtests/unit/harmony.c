/* Harmonized starts in simulated time, where clocks differ and drift and messages take a while. */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "fabtests/common/test.h"
#include "prov/common/harmony.h"

enum {
	MEMBERS = 3,
	MEMBERS_MAX = 63,
	ROUNDS = 300,
	/* In this round, member 2 is held up between the agreement and the wait. */
	LATE_ROUND = 200,
	MAILBOX_SIZE = 4,
};

struct mailbox {
	struct {
		int64_t word, arrival;
	} letters[MAILBOX_SIZE];
	atomic_uint sent, received;
};

/* Each member keeps its own true time, which a message moves forward to its arrival. */
struct member {
	unsigned int rank, size;
	int64_t time, offset;
	double drift;
	uint64_t seed;
	int64_t left_at[ROUNDS], slack[ROUNDS];
	bool in_time[ROUNDS];
};

static struct mailbox mailboxes[MEMBERS_MAX][MEMBERS_MAX];

static void send_word(void *context, unsigned int to, int64_t word)
{
	struct member *member = context;
	struct mailbox *mailbox = &mailboxes[member->rank][to];

	mailbox->letters[mailbox->sent % MAILBOX_SIZE].word = word;
	mailbox->letters[mailbox->sent % MAILBOX_SIZE].arrival =
		member->time + 10 * MICROSECOND + (int64_t)random_below(&member->seed, 2000);
	mailbox->sent++;
}

static int64_t receive_word(void *context, unsigned int from)
{
	struct member *member = context;
	struct mailbox *mailbox = &mailboxes[from][member->rank];
	unsigned int place = mailbox->received % MAILBOX_SIZE;

	while (mailbox->received == mailbox->sent)
		sched_yield();
	if (member->time < mailbox->letters[place].arrival)
		member->time = mailbox->letters[place].arrival;
	mailbox->received++;
	return mailbox->letters[place].word;
}

static int64_t read_clock(void *context)
{
	struct member *member = context;

	member->time += 20;
	return member->time + member->offset + (int64_t)(member->drift * (double)member->time);
}

static void idle(void *context)
{
	((struct member *)context)->time += MICROSECOND;
}

static const struct rt_harmony_ops ops = {send_word, receive_word, read_clock, idle, .fan_out = 2};

static void *take_part(void *argument)
{
	struct member *member = argument;
	struct rt_harmony harmony;

	rt_harmony_init(&harmony, &ops, member, member->rank, MEMBERS);
	for (int round = 0; round < ROUNDS; round++) {
		int64_t deadline = rt_harmony_agree(&harmony);

		if (round == LATE_ROUND && member->rank == 2)
			member->time += MILLISECOND;
		member->in_time[round] = rt_harmony_wait(&harmony, deadline);
		member->left_at[round] = member->time;
		member->slack[round] = harmony.slack;
		member->time += 5 * MILLISECOND;
	}
	return NULL;
}

static void members_leave_together_or_know_that_they_did_not(void **state)
{
	static struct member members[MEMBERS] = {
		{.rank = 0, .seed = 1},
		{.rank = 1, .offset = 3600 * SECOND, .drift = 50e-6, .seed = 2},
		{.rank = 2, .offset = -7 * SECOND, .drift = -80e-6, .seed = 3},
	};
	pthread_t threads[MEMBERS];
	size_t together = 0;

	for (size_t i = 0; i < MEMBERS; i++)
		assert_ok(pthread_create(&threads[i], NULL, take_part, &members[i]));
	for (size_t i = 0; i < MEMBERS; i++)
		assert_ok(pthread_join(threads[i], NULL));

	/* Left alone, these clocks would part by 20 us between comparisons. The first learn the
	 * drift. */
	for (size_t round = 100; round < ROUNDS; round++) {
		for (size_t i = 1; i < MEMBERS; i++) {
			int64_t skew = llabs(members[i].left_at[round] - members[0].left_at[round]);

			assert_true(!members[i].in_time[round] || skew < 2 * MICROSECOND);
			together += skew < MICROSECOND;
		}
	}
	assert_true(together > (ROUNDS - 100) * (MEMBERS - 1) * 3 / 4);

	assert_false(members[2].in_time[LATE_ROUND]);
	assert_true(members[0].in_time[LATE_ROUND]);
	assert_true(members[0].slack[LATE_ROUND + 1] > members[0].slack[LATE_ROUND]);
	assert_true(members[0].slack[LATE_ROUND + 3] < members[0].slack[LATE_ROUND + 1]);
}

/* Notes when the first meeting ends, with its comparison of clocks, and how long a later agreement
 * takes. */
static void *meet_twice(void *argument)
{
	struct member *member = argument;
	struct rt_harmony harmony;

	rt_harmony_init(&harmony, &ops, member, member->rank, member->size);
	harmony.slack = MILLISECOND;
	member->in_time[0] = rt_harmony_meet(&harmony);
	member->left_at[0] = member->time;
	rt_harmony_agree(&harmony);
	member->left_at[1] = member->time - member->left_at[0];
	return NULL;
}

static struct member *last_of(unsigned int size)
{
	static struct member members[MEMBERS_MAX];
	pthread_t threads[MEMBERS_MAX];

	for (unsigned int i = 0; i < size; i++) {
		members[i] =
			(struct member){.rank = i, .size = size, .offset = i * SECOND, .seed = i};
		assert_ok(pthread_create(&threads[i], NULL, meet_twice, &members[i]));
	}
	for (unsigned int i = 0; i < size; i++) {
		assert_ok(pthread_join(threads[i], NULL));
		assert_true(members[i].in_time[0]);
		assert_true(llabs(members[i].left_at[0] - members[0].left_at[0]) < 3 * MICROSECOND);
	}
	return &members[size - 1];
}

/* The tree of 63 is 2.5 times as deep as that of 7. */
static void the_rounds_grow_with_the_logarithm_of_the_members(void **state)
{
	struct member few = *last_of(7), many = *last_of(MEMBERS_MAX);

	assert_in_range(many.left_at[0], few.left_at[0], 3 * few.left_at[0]);
	assert_in_range(many.left_at[1], few.left_at[1], 3 * few.left_at[1]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(members_leave_together_or_know_that_they_did_not),
		cmocka_unit_test(the_rounds_grow_with_the_logarithm_of_the_members),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
