/* One thread adds to a counter while another's calls complete on it. */
#include <inttypes.h>

#include "util/check/rank.h"
#include "util/common/clock.h"

struct adder {
	struct fid_cntr *counter;
	uint64_t additions;
	/* Each thread raises it by a load before its call and a store after. */
	_Atomic uint64_t canary;
	atomic_bool stops;
};

static void *keep_adding(void *argument)
{
	struct adder *adder = argument;

	while (!atomic_load(&adder->stops)) {
		uint64_t seen = atomic_load(&adder->canary);

		if (fi_cntr_add(adder->counter, 1))
			break;
		atomic_store(&adder->canary, seen + 1);
		adder->additions++;
	}
	return NULL;
}

/* fi_cntr(3) lets a value lag. */
static void await_count(struct origin *origin, uint64_t calls, uint64_t additions)
{
	int64_t deadline = clock_now() + origin->owner->options->plan.timeout;
	uint64_t value;

	while ((value = fi_cntr_read(origin->endpoint->reads)) != calls + additions)
		if (value > calls + additions || clock_now() > deadline)
			rank_violation(
				origin->owner, "wrong-count",
				"After %" PRIu64 " completions, and %" PRIu64
				" additions by another thread, the counter stands at %" PRIu64 ".",
				calls, additions, value);
}

/* Returns the number of calls. */
static uint64_t race_adder(struct origin *origin, struct adder *adder)
{
	int64_t end = clock_now() + origin->owner->options->plan.duration / 2;
	uint64_t calls = 0;
	pthread_t thread;

	origin_require(origin, CALL_FETCH, FI_SUM);
	if (pthread_create(&thread, NULL, keep_adding, adder))
		rank_skip(origin->owner, "cannot start a thread");
	for (; clock_now() < end; calls++) {
		uint64_t seen = atomic_load(&adder->canary);

		origin_await(origin, &origin->calls[calls % WINDOW]);
		origin_post(origin,
			    origin_prepare(origin, calls % WINDOW, CALL_FETCH, FI_SUM, 0, 1));
		atomic_store(&adder->canary, seen + 1);
	}
	for (size_t slot = 0; slot < WINDOW; slot++)
		origin_await(origin, &origin->calls[slot]);
	atomic_store(&adder->stops, true);
	pthread_join(thread, NULL);
	return calls;
}

void test_additions(struct rank *self)
{
	struct adder adder = {0};
	uint64_t calls = 0;

	if (self->origin_count) {
		adder.counter = self->origins->endpoint->reads;
		if (fi_cntr_add(adder.counter, 0))
			rank_skip(self, "its counters cannot be added to");
		calls = race_adder(self->origins, &adder);
		await_count(self->origins, calls, adder.additions);
	}
	self->verdict.operations = rank_total(self, calls);
	verdict_weigh_canary(&self->verdict, rank_total(self, calls + adder.additions -
								      atomic_load(&adder.canary)));
}
