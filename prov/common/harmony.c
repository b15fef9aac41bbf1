/* Clock comparison by the fastest of many round trips, and a slack that follows the misses. */
#include "prov/common/harmony.h"

enum {
	ROUND_TRIPS = 200,
	FIRST_SLACK = 50 * 1000,
	LEAST_SLACK = 2 * 1000,
	MOST_SLACK = 5 * 1000 * 1000,
	/* Closer to the deadline than this, a member only reads its clock. */
	SPIN = 10 * 1000,
	/* A member that leaves later than this was not in time. */
	TOLERANCE = 1000,
	/* Intervals double, since a drift measured over one is too rough for a much longer one. */
	FIRST_INTERVAL = 16 * 1000 * 1000,
	DOUBLINGS = 4,
};

/* In place of a deadline. */
#define COMPARE_CLOCKS INT64_MIN

void rt_harmony_init(struct rt_harmony *harmony, const struct rt_harmony_ops *ops, void *context,
		     unsigned int rank, unsigned int size)
{
	*harmony = (struct rt_harmony){
		.ops = ops, .context = context, .rank = rank, .size = size, .slack = FIRST_SLACK};
}

static int64_t now(const struct rt_harmony *harmony)
{
	return harmony->ops->now(harmony->context);
}

/* The fastest round trip has the least room for delay in only one direction. */
static void compare_with_leader(struct rt_harmony *harmony)
{
	int64_t fastest = INT64_MAX, offset = 0, at = 0;

	for (int i = 0; i < ROUND_TRIPS; i++) {
		int64_t sent = now(harmony), leader, trip;

		harmony->ops->send(harmony->context, 0, 0);
		leader = harmony->ops->receive(harmony->context, 0);
		trip = now(harmony) - sent;
		if (trip < fastest) {
			fastest = trip;
			offset = sent + trip / 2 - leader;
			at = leader;
		}
	}
	if (harmony->comparisons++ && at > harmony->compared_at)
		harmony->drift =
			(double)(offset - harmony->offset) / (double)(at - harmony->compared_at);
	harmony->offset = offset;
	harmony->compared_at = at;
	harmony->ops->send(harmony->context, 0, 0);
}

static void serve_comparisons(struct rt_harmony *harmony)
{
	for (unsigned int rank = 1; rank < harmony->size; rank++) {
		harmony->ops->send(harmony->context, rank, COMPARE_CLOCKS);
		for (int i = 0; i < ROUND_TRIPS; i++) {
			harmony->ops->receive(harmony->context, rank);
			harmony->ops->send(harmony->context, rank, now(harmony));
		}
		harmony->ops->receive(harmony->context, rank);
	}
	harmony->comparisons++;
	harmony->compared_at = now(harmony);
}

static int64_t lead(struct rt_harmony *harmony)
{
	unsigned int doublings =
		harmony->comparisons > DOUBLINGS ? DOUBLINGS : harmony->comparisons;
	int64_t interval = (int64_t)FIRST_INTERVAL << doublings, deadline;
	bool missed = harmony->missed;

	for (unsigned int rank = 1; rank < harmony->size; rank++)
		missed |= harmony->ops->receive(harmony->context, rank) != 0;
	if (!harmony->comparisons || now(harmony) - harmony->compared_at > interval)
		serve_comparisons(harmony);

	harmony->slack = missed ? harmony->slack * 2 : harmony->slack - harmony->slack / 16;
	if (harmony->slack > MOST_SLACK)
		harmony->slack = MOST_SLACK;
	if (harmony->slack < LEAST_SLACK)
		harmony->slack = LEAST_SLACK;

	deadline = now(harmony) + harmony->slack;
	for (unsigned int rank = 1; rank < harmony->size; rank++)
		harmony->ops->send(harmony->context, rank, deadline);
	return deadline;
}

static int64_t follow(struct rt_harmony *harmony)
{
	int64_t deadline;

	harmony->ops->send(harmony->context, 0, harmony->missed);
	while ((deadline = harmony->ops->receive(harmony->context, 0)) == COMPARE_CLOCKS)
		compare_with_leader(harmony);
	return deadline + harmony->offset +
	       (int64_t)(harmony->drift * (double)(deadline - harmony->compared_at));
}

int64_t rt_harmony_agree(struct rt_harmony *harmony)
{
	int64_t deadline = harmony->rank ? follow(harmony) : lead(harmony);

	harmony->missed = false;
	return deadline;
}

bool rt_harmony_wait(struct rt_harmony *harmony, int64_t deadline)
{
	int64_t left;

	while ((left = deadline - now(harmony)) > 0)
		if (left > SPIN)
			harmony->ops->idle(harmony->context);
	harmony->missed = left < -TOLERANCE;
	return !harmony->missed;
}
