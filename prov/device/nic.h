/* Running an atomic through a NIC: natively if it can, and otherwise by compare-and-swap. */
#ifndef RT_DEVICE_NIC_H
#define RT_DEVICE_NIC_H

#include "prov/base/cursor.h"
#include "prov/rail/plan.h"
#include "prov/state/retry.h"
#include "prov/wire/wire.h"

enum {
	/* Elements of one atomic that are in flight at once. */
	RT_NIC_WINDOW = 16
};

/* What a NIC was seen to do. Constant, and it lasts as long as the process. */
struct rt_nic {
	/* Its domain's, in its own provider. */
	char name[RT_RAIL_NAME_SIZE];
	/* One bit for each datatype of which it can be the actor. None if it is unfit. */
	uint32_t datatypes;
	/* For each of those, one bit for each operation that it does by itself. */
	uint32_t native_ops[RT_DATATYPE_COUNT];
	bool values_as_pointers;
	bool swaps_results;
	/* What the test found, for people. */
	char verdict[160];
};

/* Tests the NIC, the first time that the process asks about it. Never NULL. */
const struct rt_nic *rt_nic_test(const struct rt_candidate *candidate);

struct rt_nic_task {
	/* As the NIC names the first element, which is aligned. */
	uint64_t address;
	uint64_t key;
	size_t count;
	unsigned int datatype;
	unsigned int op;
	bool is_native;
	/* NULL if the atomic has none. */
	struct rt_cursor *operands;
	struct rt_cursor *compares;
	struct rt_cursor *results;
};

enum rt_element_state {
	RT_ELEMENT_TO_POST,
	RT_ELEMENT_POSTED,
	RT_ELEMENT_DONE,
};

struct rt_nic_element {
	struct rt_rail_work work;
	struct rt_nic_run *run;
	enum rt_element_state state;
	struct rt_rail_atomic step;
	uint64_t operand;
	uint64_t compare;
	uint64_t old;
};

/*
 * Runs one task at a time, since a NIC need not keep order and a loop cannot. The owner sets the
 * first four fields. Results are stored in any pass of progress, as a NIC would store them.
 */
struct rt_nic_run {
	struct rt_engine *engine;
	const struct rt_nic *nic;
	/* Up while a task starts. NULL once it has ended. */
	struct rt_link *link;
	/* `error` is a negative FI_E* number, after which any of the elements may have changed. */
	void (*finish)(struct rt_nic_run *run, int error);

	struct rt_nic_task task;
	bool is_busy;
	int error;
	size_t element_count;
	struct rt_retry retry;
	struct rt_rail_work lone_step;
	struct rt_nic_element elements[RT_NIC_WINDOW];
};

void rt_nic_init(struct rt_nic_run *run);

/* The run is not busy. `finish` is never called from inside this. */
void rt_nic_start(struct rt_nic_run *run, const struct rt_nic_task *task);

/* A short cut for one native step, whose result has one segment. If it returns false, nothing has
 * been done. */
bool rt_nic_start_step(struct rt_nic_run *run, struct rt_rail_atomic *step,
		       struct rt_cursor *result);

/* Finishes the task with an error. Its link has been closed. */
void rt_nic_cancel(struct rt_nic_run *run, int error);

/* The NIC's own reads need not be atomic against its atomics, so a read adds 0. */
static inline bool rt_nic_is_native(const uint32_t native_ops[RT_DATATYPE_COUNT],
				    unsigned int datatype, unsigned int op)
{
	return op == FI_ATOMIC_READ || (native_ops[datatype] & (1U << op));
}

static inline unsigned int rt_unsigned_datatype(size_t size)
{
	return FI_UINT8 + 2 * (unsigned int)__builtin_ctzl(size);
}

static inline uint64_t rt_nic_fetched(const struct rt_nic *nic, uint64_t word, size_t size)
{
	unsigned int spare = 8 * (unsigned int)(sizeof(word) - size);

	return (nic->swaps_results ? __builtin_bswap64(word) : word << spare) >> spare;
}

#endif
