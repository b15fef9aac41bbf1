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

static unsigned int parent(const struct rt_harmony *harmony)
{
	return (harmony->rank - 1) / harmony->ops->fan_out;
}

#define each_child(child, harmony) \
	for (uint64_t child = (uint64_t)(harmony)->rank * (harmony)->ops->fan_out + 1; \
	     child < (harmony)->size && (child - 1) / (harmony)->ops->fan_out == (harmony)->rank; \
	     child++)

/* Rank 0's time, as this member reckons it. */
static int64_t common_now(const struct rt_harmony *harmony)
{
	int64_t time = now(harmony) - harmony->offset;

	return time - (int64_t)(harmony->drift * (double)(time - harmony->compared_at));
}

/* The fastest round trip has the least room for delay in only one direction. */
static void compare_with_parent(struct rt_harmony *harmony)
{
	int64_t fastest = INT64_MAX, offset = 0, at = 0;

	for (int i = 0; i < ROUND_TRIPS; i++) {
		int64_t sent = now(harmony), leader, trip;

		harmony->ops->send(harmony->context, parent(harmony), 0);
		leader = harmony->ops->receive(harmony->context, parent(harmony));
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
}

/* Each child goes on to serve its own, and answers when all below it are done. */
static void serve_comparisons(struct rt_harmony *harmony)
{
	each_child(child, harmony) {
		harmony->ops->send(harmony->context, child, COMPARE_CLOCKS);
		for (int i = 0; i < ROUND_TRIPS; i++) {
			harmony->ops->receive(harmony->context, child);
			harmony->ops->send(harmony->context, child, common_now(harmony));
		}
	}
	each_child(child, harmony)
		harmony->ops->receive(harmony->context, child);
}

/* Whether this member or any below it missed the last deadline. */
static bool gather_misses(struct rt_harmony *harmony)
{
	bool missed = harmony->missed;

	each_child(child, harmony)
		missed |= harmony->ops->receive(harmony->context, child) != 0;
	return missed;
}

static void pass_on(struct rt_harmony *harmony, int64_t deadline)
{
	each_child(child, harmony)
		harmony->ops->send(harmony->context, child, deadline);
}

static int64_t lead(struct rt_harmony *harmony)
{
	unsigned int doublings =
		harmony->comparisons > DOUBLINGS ? DOUBLINGS : harmony->comparisons;
	int64_t interval = (int64_t)FIRST_INTERVAL << doublings, deadline;
	bool missed = gather_misses(harmony);

	if (!harmony->comparisons || now(harmony) - harmony->compared_at > interval) {
		serve_comparisons(harmony);
		harmony->comparisons++;
		harmony->compared_at = now(harmony);
	}

	harmony->slack = missed ? harmony->slack * 2 : harmony->slack - harmony->slack / 16;
	if (harmony->slack > MOST_SLACK)
		harmony->slack = MOST_SLACK;
	if (harmony->slack < LEAST_SLACK)
		harmony->slack = LEAST_SLACK;

	deadline = now(harmony) + harmony->slack;
	pass_on(harmony, deadline);
	return deadline;
}

static int64_t follow(struct rt_harmony *harmony)
{
	int64_t deadline;

	harmony->ops->send(harmony->context, parent(harmony), gather_misses(harmony));
	while ((deadline = harmony->ops->receive(harmony->context, parent(harmony))) ==
	       COMPARE_CLOCKS) {
		compare_with_parent(harmony);
		serve_comparisons(harmony);
		harmony->ops->send(harmony->context, parent(harmony), 0);
	}
	pass_on(harmony, deadline);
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
