/* Harmonized starts in simulated time, where clocks differ and drift and messages take a while. */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "fabtests/common/test.h"
#include "prov/common/harmony.h"

enum {
	MEMBERS = 3,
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
	unsigned int rank;
	int64_t time, offset;
	double drift;
	uint64_t seed;
	int64_t left_at[ROUNDS], slack[ROUNDS];
	bool in_time[ROUNDS];
};

static struct mailbox mailboxes[MEMBERS][MEMBERS];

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

static void *take_part(void *argument)
{
	static const struct rt_harmony_ops ops = {send_word, receive_word, read_clock, idle};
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

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(members_leave_together_or_know_that_they_did_not),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
