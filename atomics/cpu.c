/*
 * Chooses how an update is made atomic. Every update holds the process's stripe lock, and then:
 *
 *   one aligned word               a processor atomic
 *   private memory                 a vector kernel
 *   shared memory, aligned words   a vector kernel on a copy, stored by compare-and-swap
 *   shared memory, other elements  a vector kernel under the node lock
 *
 * An element's size and alignment are the same in every mapping, so processes agree on the method.
 */
#include "atomics/cpu.h"

#include <string.h>

typedef unsigned __int128 pair_t;

/* Small enough that the copy of a block is still current when it is swapped in. */
enum {
	BLOCK_PAIRS = 32
};

int rt_cpu_open(struct rt_cpu *cpu)
{
	const struct rt_kernel_set *sets[RT_KERNEL_SETS_MAX];

	rt_kernel_sets(sets);
	cpu->set = sets[0];
	return rt_locks_open(&cpu->locks);
}

void rt_cpu_close(struct rt_cpu *cpu)
{
	rt_locks_close(&cpu->locks);
}

#define APPLY_WORD(bits) \
	static void apply_word##bits(rt_kernel *kernel, const struct rt_update *update) \
	{ \
		uint##bits##_t *word = update->target, before, after; \
\
		if (update->op == FI_SUM && rt_datatypes[update->datatype].integer) { \
			memcpy(&after, update->operand, sizeof(after)); \
			before = __atomic_fetch_add(word, after, __ATOMIC_SEQ_CST); \
		} else { \
			before = __atomic_load_n(word, __ATOMIC_SEQ_CST); \
			while (kernel) { \
				after = before; \
				kernel(&after, update->operand, update->compare, 1); \
				if (__atomic_compare_exchange_n(word, &before, after, false, \
								__ATOMIC_SEQ_CST, \
								__ATOMIC_SEQ_CST)) \
					break; \
			} \
		} \
		if (update->result) \
			memcpy(update->result, &before, sizeof(before)); \
	}

APPLY_WORD(8)
APPLY_WORD(16)
APPLY_WORD(32)
APPLY_WORD(64)

static void apply_word(rt_kernel *kernel, const struct rt_update *update, size_t size)
{
	if (size == sizeof(uint64_t))
		apply_word64(kernel, update);
	else if (size == sizeof(uint32_t))
		apply_word32(kernel, update);
	else if (size == sizeof(uint16_t))
		apply_word16(kernel, update);
	else
		apply_word8(kernel, update);
}

/* Splits the first `count` elements off `rest`. */
static struct rt_update take(struct rt_update *rest, size_t count, size_t size)
{
	struct rt_update first = *rest;
	size_t bytes = count * size;

	first.count = count;
	rest->count -= count;
	rest->target = (char *)rest->target + bytes;
	if (rest->operand)
		rest->operand = (const char *)rest->operand + bytes;
	if (rest->compare)
		rest->compare = (const char *)rest->compare + bytes;
	if (rest->result)
		rest->result = (char *)rest->result + bytes;
	return first;
}

static void apply_words(rt_kernel *kernel, struct rt_update rest, size_t size)
{
	while (rest.count) {
		struct rt_update word = take(&rest, 1, size);

		apply_word(kernel, &word, size);
	}
}

/* ThreadSanitizer would replace the instruction with a lock that other processes do not take. */
__attribute__((no_sanitize("thread"))) static bool swap_pair(pair_t *pair, pair_t before,
							     pair_t after)
{
	return __sync_bool_compare_and_swap(pair, before, after);
}

/* Swaps in up to a block of aligned 16-byte pairs, and stops at one that another process changed.
 */
static void apply_block(rt_kernel *kernel, struct rt_update *rest, size_t size)
{
	pair_t before[BLOCK_PAIRS], after[BLOCK_PAIRS], *pairs = rest->target;
	size_t per_pair = sizeof(pair_t) / size;
	size_t count = rest->count / per_pair < BLOCK_PAIRS ? rest->count / per_pair : BLOCK_PAIRS;
	size_t swapped = 0;

	memcpy(before, pairs, count * sizeof(pair_t));
	memcpy(after, before, count * sizeof(pair_t));
	kernel(after, rest->operand, rest->compare, count * per_pair);
	while (swapped < count && swap_pair(&pairs[swapped], before[swapped], after[swapped]))
		swapped++;

	if (rest->result)
		memcpy(rest->result, before, swapped * sizeof(pair_t));
	take(rest, swapped * per_pair, size);
	if (swapped < count)
		apply_words(kernel, take(rest, per_pair, size), size);
}

static void apply_shared_words(rt_kernel *kernel, struct rt_update rest, size_t size)
{
	size_t unaligned = -(uintptr_t)rest.target % sizeof(pair_t) / size;

	/* A read has no kernel, and must not store: the mapping may be read-only. */
	if (kernel && unaligned < rest.count) {
		apply_words(kernel, take(&rest, unaligned, size), size);
		while (rest.count * size >= sizeof(pair_t))
			apply_block(kernel, &rest, size);
	}
	apply_words(kernel, rest, size);
}

static void apply_excluded(rt_kernel *kernel, const struct rt_update *update, size_t size)
{
	if (update->result)
		memcpy(update->result, update->target, update->count * size);
	if (kernel)
		kernel(update->target, update->operand, update->compare, update->count);
}

static int apply_in_stripe(struct rt_cpu *cpu, rt_kernel *kernel, const struct rt_update *update,
			   size_t size)
{
	int ret;

	if (update->is_private) {
		apply_excluded(kernel, update, size);
		return 0;
	}
	if (rt_cpu_is_word(update->target, size)) {
		apply_shared_words(kernel, *update, size);
		return 0;
	}

	ret = rt_locks_hold_node(&cpu->locks, update->target, update->count * size);
	if (ret)
		return ret;
	apply_excluded(kernel, update, size);
	rt_locks_release_node(&cpu->locks);
	return 0;
}

static int apply_by_stripes(struct rt_cpu *cpu, rt_kernel *kernel, struct rt_update rest,
			    size_t size)
{
	int ret = 0;

	while (rest.count && !ret) {
		size_t room = RT_STRIPE_SIZE - (uintptr_t)rest.target % RT_STRIPE_SIZE;
		size_t fit = (room + size - 1) / size;
		struct rt_update part = take(&rest, fit < rest.count ? fit : rest.count, size);

		rt_locks_hold_stripe(&cpu->locks, part.target);
		ret = apply_in_stripe(cpu, kernel, &part, size);
	}
	return ret;
}

static rt_kernel *kernel_for(const struct rt_cpu *cpu, const struct rt_update *update)
{
	return cpu->set->kernels[update->datatype][update->op];
}

void rt_cpu_apply_word(struct rt_cpu *cpu, const struct rt_update *update)
{
	rt_locks_hold_stripe(&cpu->locks, update->target);
	apply_word(kernel_for(cpu, update), update, rt_datatypes[update->datatype].size);
}

int rt_cpu_apply(struct rt_cpu *cpu, const struct rt_update *update)
{
	size_t size = rt_datatypes[update->datatype].size;

	if (update->count != 1 || !rt_cpu_is_word(update->target, size))
		return apply_by_stripes(cpu, kernel_for(cpu, update), *update, size);
	rt_cpu_apply_word(cpu, update);
	return 0;
}
