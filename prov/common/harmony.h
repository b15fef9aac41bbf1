/*
 * Harmonized starts. A barrier lets its members go microseconds apart. Here they learn how their
 * clocks differ from rank 0's, agree on a deadline, and each leaves when its own clock gets there.
 * Times are in nanoseconds. It depends only on the operations that it is given, so the commands
 * use it too.
 */
#ifndef RT_COMMON_HARMONY_H
#define RT_COMMON_HARMONY_H

#include <stdbool.h>
#include <stdint.h>

/* The members form a tree under rank 0, and words go only along its edges, in order. */
struct rt_harmony_ops {
	void (*send)(void *context, unsigned int to, int64_t word);
	int64_t (*receive)(void *context, unsigned int from);
	int64_t (*now)(void *context);
	/* Called while the deadline is still some way off. */
	void (*idle)(void *context);
	/* The most children of one member. */
	unsigned int fan_out;
};

struct rt_harmony {
	const struct rt_harmony_ops *ops;
	void *context;
	unsigned int rank;
	unsigned int size;

	/* This clock less rank 0's when they were last compared, and how fast that changes. */
	int64_t offset;
	double drift;
	int64_t compared_at;
	unsigned int comparisons;

	/* At rank 0: how far ahead a deadline is set. */
	int64_t slack;
	bool missed;
};

void rt_harmony_init(struct rt_harmony *harmony, const struct rt_harmony_ops *ops, void *context,
		     unsigned int rank, unsigned int size);

/* Collective. Returns the common deadline, on this member's clock. */
int64_t rt_harmony_agree(struct rt_harmony *harmony);

/* Returns at the deadline, and says whether this member was in time for it. */
bool rt_harmony_wait(struct rt_harmony *harmony, int64_t deadline);

static inline bool rt_harmony_meet(struct rt_harmony *harmony)
{
	return rt_harmony_wait(harmony, rt_harmony_agree(harmony));
}

#endif
