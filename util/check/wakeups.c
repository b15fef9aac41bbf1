/* One thread sleeps in the provider, and another does what must wake it. */
#include <unistd.h>

#include "util/check/rank.h"
#include "util/common/clock.h"

enum {
	/* Time for the sleeper to fall asleep. It need not have. */
	DOZE_MICROSECONDS = 500,
};

enum cause {
	/* The other thread makes a call, and reads its entry. */
	CAUSE_COMPLETION,
	/* It makes a call, and leaves all progress to the sleeper. */
	CAUSE_CALL,
	CAUSE_ADDITION,
	/* It adds more than the sleeper waits for. */
	CAUSE_EXCESS,
	CAUSE_ERROR,
	CAUSE_COUNT,
};

struct sleeper {
	struct fid_cntr *counter;
	uint64_t threshold;
	int milliseconds;
	int ret;
	atomic_bool is_awake;
};

static void *sleep_on_counter(void *argument)
{
	struct sleeper *sleeper = argument;

	sleeper->ret = fi_cntr_wait(sleeper->counter, sleeper->threshold, sleeper->milliseconds);
	atomic_store(&sleeper->is_awake, true);
	return NULL;
}

/* An error that comes before the wait need not end it, so there is one after another. */
static bool disturb(struct origin *origin, struct sleeper *sleeper, enum cause cause)
{
	struct call *call = origin_prepare(origin, 0, CALL_FETCH, FI_SUM, 0, 1);

	if (cause == CAUSE_ADDITION || cause == CAUSE_EXCESS)
		return !fi_cntr_add(sleeper->counter, cause == CAUSE_EXCESS ? 3 : 1);
	while (cause == CAUSE_ERROR && !atomic_load(&sleeper->is_awake)) {
		if (fi_cntr_adderr(sleeper->counter, 1))
			return false;
		usleep(DOZE_MICROSECONDS);
	}
	if (cause == CAUSE_COMPLETION)
		origin_run(origin, call);
	if (cause == CAUSE_CALL)
		origin_post(origin, call);
	return true;
}

static void wake(struct origin *origin, enum cause cause, uint64_t threshold)
{
	static const char *const causes[CAUSE_COUNT] = {
		"had read the entry of a call that it counts", "had made a call that it counts",
		"had called fi_cntr_add", "had added more than it waited for",
		"had called fi_cntr_adderr"};
	int64_t timeout = origin->owner->options->plan.timeout, start = clock_now();
	struct sleeper sleeper = {origin->endpoint->reads, threshold,
				  (int)(timeout / MILLISECOND) + 1, 0, false};
	pthread_t thread;

	if (pthread_create(&thread, NULL, sleep_on_counter, &sleeper))
		rank_skip(origin->owner, "cannot start a thread");
	usleep(DOZE_MICROSECONDS);
	if (!disturb(origin, &sleeper, cause))
		rank_skip(origin->owner, "its counters cannot be added to");
	pthread_join(thread, NULL);
	if (clock_now() - start >= timeout)
		rank_violation(
			origin->owner, "lost-wakeup",
			"A thread slept in fi_cntr_wait until its timeout, although another %s.",
			causes[cause]);
	if ((sleeper.ret == 0) == (cause == CAUSE_ERROR))
		rank_violation(origin->owner, "wrong-count",
			       "fi_cntr_wait returned \"%s\" when another thread %s.",
			       fi_strerror(-sleeper.ret), causes[cause]);
	origin_await(origin, &origin->calls[0]);
}

/* A wait that never ends is the supervisor's to find. */
static void wait_in_vain(struct origin *origin, uint64_t threshold)
{
	struct fi_cq_entry entry;

	rank_announce(origin->owner, "waiting for 2 ms for what will not come");
	if (!fi_cntr_wait(origin->endpoint->reads, threshold, 2))
		rank_violation(
			origin->owner, "wrong-count",
			"fi_cntr_wait returned with success, and its threshold had not been reached.");
	if (fi_cq_sread(origin->endpoint->cq, &entry, 1, NULL, 2) > 0)
		rank_violation(origin->owner, "extra-completion",
			       "fi_cq_sread gave an entry, and no call was in flight.");
}

static void *sleep_on_queue(void *argument)
{
	struct origin *origin = argument;
	int64_t timeout = origin->owner->options->plan.timeout, start = clock_now();
	struct fi_cq_entry entry;

	while (fi_cq_sread(origin->endpoint->cq, &entry, 1, NULL,
			   (int)(timeout / MILLISECOND) + 1) < 1 &&
	       clock_now() - start < timeout)
		continue;
	if (clock_now() - start >= timeout)
		rank_violation(
			origin->owner, "lost-wakeup",
			"A thread slept in fi_cq_sread until its timeout, although another had made a call.");
	return NULL;
}

/* The call is made directly, since only the sleeper may read the queue. */
static void wake_reader(struct origin *origin)
{
	struct call *call = &origin->calls[0];
	void *descriptor = origin->registration.descriptor;
	pthread_t thread;

	if (pthread_create(&thread, NULL, sleep_on_queue, origin))
		rank_skip(origin->owner, "cannot start a thread");
	usleep(DOZE_MICROSECONDS);
	while (fi_fetch_atomic(origin->endpoint->ep, call->operands, 1, descriptor, call->results,
			       descriptor, origin->target, origin->address.memory.address,
			       origin->address.memory.key, FI_UINT64, FI_SUM,
			       &call->context) == -FI_EAGAIN)
		usleep(DOZE_MICROSECONDS);
	pthread_join(thread, NULL);
}

void test_wakeups(struct rank *self)
{
	int64_t end = clock_now() + self->options->plan.duration / 4;
	struct origin *origin = &self->origins[0];
	uint64_t rounds = 0, count = 1;

	if (self->origin_count) {
		origin_require(origin, CALL_FETCH, FI_SUM);
		origin_run(origin, origin_prepare(origin, 0, CALL_FETCH, FI_SUM, 0, 1));
		for (; rounds < CAUSE_ERROR || clock_now() < end; rounds++) {
			wake(origin, rounds % CAUSE_ERROR, count + 1);
			count += rounds % CAUSE_ERROR == CAUSE_EXCESS ? 3 : 1;
		}
		wait_in_vain(origin, count + 1);
		wake_reader(origin);
		wake(origin, CAUSE_ERROR, count + 2);
	}
	self->verdict.operations = rank_total(self, rounds);
}
