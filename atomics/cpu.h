/* The CPU actor: applies operations to host memory, each element atomically. */
#ifndef RT_ATOMICS_CPU_H
#define RT_ATOMICS_CPU_H

#include "atomics/locks.h"
#include "atomics/mapping.h"
#include "atomics/range_lock.h"
#include "atomics/sweep.h"

/* One valid operation on `count` elements. Nothing needs alignment. */
struct rt_update {
	void *target;
	const void *operand;
	const void *compare;
	/* Receives the old values, unless NULL. */
	void *result;
	size_t count;
	unsigned int datatype;
	unsigned int op;
	/*
	 * It may rely on what was learnt of the memory for its earlier piece. False is always safe.
	 */
	bool continues;
};

/* Used by one thread at a time. All instances on a node are atomic against each other. */
struct rt_cpu {
	const struct rt_kernel_set *set;
	struct rt_locks locks;
	/*
	 * What was last learnt of the memory, and how much has been updated since without a probe.
	 */
	struct rt_mapping mapping;
	size_t blind_bytes;
	/* The batch that learnt it has ended. */
	bool is_stale;
	struct rt_range_lock range_lock;
};

void rt_cpu_open(struct rt_cpu *cpu);
void rt_cpu_close(struct rt_cpu *cpu);

/* True if the processor can update an element of this size at this address in one step. */
static inline bool rt_cpu_is_word(const void *target, size_t size)
{
	return size <= sizeof(uint64_t) && !((uintptr_t)target & (size - 1));
}

/*
 * Keeps a lock, and what it learns of the memory, for the next update: end every batch with
 * rt_cpu_release. All updates of a batch must have been posted before the first is applied.
 * Fails, with a negative errno, only if it needs a range lock and cannot have one.
 */
int rt_cpu_apply(struct rt_cpu *cpu, const struct rt_update *update);

/* The same, for one element of which rt_cpu_is_word is true. */
void rt_cpu_apply_word(struct rt_cpu *cpu, const struct rt_update *update);

/*
 * The same as a whole batch, with the operand and the old value in the low bytes of words. The
 * kernel compares nothing. For a sum of integers, `is_addition` saves calling it.
 */
uint64_t rt_cpu_apply_lone_word(void *target, uint64_t operand, rt_kernel *kernel, size_t size,
				bool is_addition);

/* As rt_cpu_apply, for the next `length` bytes of a sweep, whose target lies below `end`. */
int rt_cpu_run(struct rt_cpu *cpu, struct rt_sweep *sweep, size_t length, uintptr_t end);

/* One element of which rt_cpu_is_word is true, as a processor atomic. The caller holds its lock. */
void rt_word_apply(const struct rt_kernel_set *set, const struct rt_update *update);
void rt_word_apply_next(struct rt_sweep *sweep);

static inline void rt_cpu_release(struct rt_cpu *cpu)
{
	rt_locks_release_stripe(&cpu->locks);
	cpu->is_stale = true;
}

#endif
