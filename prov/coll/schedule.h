/* What one member does in a collective: rounds of sends and receives, with local steps between. */
#ifndef RT_COLL_SCHEDULE_H
#define RT_COLL_SCHEDULE_H

#include <rdma/fi_domain.h>
#include <stddef.h>
#include <stdint.h>

enum rt_step_kind {
	RT_STEP_SEND,
	RT_STEP_RECEIVE,
	/* Ends a round: the next step waits for every send and receive so far. */
	RT_STEP_WAIT,
	RT_STEP_COPY,
	/* `to` becomes the operation of `to` and `from`. */
	RT_STEP_REDUCE,
};

struct rt_step {
	enum rt_step_kind kind;
	uint32_t rank;
	void *to;
	const void *from;
	size_t length;
};

/* All zeros is empty. */
struct rt_schedule {
	struct rt_step *steps;
	size_t count;
	void *scratch;
};

/* A call that has been checked. `source` is `result` if it works in place, as a broadcast does. */
struct rt_collective {
	enum fi_collective_op kind;
	uint32_t root;
	uint8_t datatype;
	uint8_t op;
	const void *source;
	void *result;
	/* Elements; in an allgather or an all-to-all, those of each member. */
	size_t count;
};

/* It reads and writes none of the buffers. */
int rt_schedule_build(struct rt_schedule *schedule, const struct rt_collective *collective,
		      uint32_t rank, uint32_t size);
void rt_schedule_free(struct rt_schedule *schedule);

#endif
