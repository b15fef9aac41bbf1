/*
 * Chooses how an update is made atomic. Every update holds the process's stripe lock, and then:
 *
 *   one aligned word                   a processor atomic
 *   memory known to be private         a vector kernel
 *   other memory, aligned elements     a vector kernel on a copy, stored by compare-and-swap
 *   other memory, other elements       a vector kernel under a range lock
 *
 * An element's size and alignment are the same in every mapping, so processes agree on the method.
 */
#include "atomics/cpu.h"

#include <assert.h>
#include <string.h>

#include "prov/base/compiler.h"

typedef unsigned __int128 pair_t;
typedef uint64_t pair_vector_t __attribute__((vector_size(sizeof(pair_t)), may_alias));

enum {
	/* Small enough that the copy of a block is still current when it is swapped in. */
	BLOCK_PAIRS = 32,
	/* Swapping in this much takes as long as asking whether the memory is private. */
	BYTES_WORTH_A_PROBE = 512,
	/* A probe costs little more if it takes in the pieces that are likely to follow. */
	PIECES_IN_A_PROBE = 8,
	/*
	 * A probe may cost something for each page, so it takes in only this many for each row's.
	 */
	SPARSEST_PROBE = 32,
};

void rt_cpu_open(struct rt_cpu *cpu)
{
	const struct rt_kernel_set *sets[RT_KERNEL_SETS_MAX];

	rt_kernel_sets(sets);
	*cpu = (struct rt_cpu){.set = sets[0]};
	rt_range_lock_open(&cpu->range_lock);
	rt_mappings_open();
}

void rt_cpu_close(struct rt_cpu *cpu)
{
	rt_mappings_close();
	rt_range_lock_close(&cpu->range_lock);
}

#define APPLY_WORD(bits) \
	static void apply_word##bits(rt_kernel *kernel, const struct rt_update *update) \
	{ \
		uint##bits##_t *word = update->target, before, after; \
\
		if (update->op == FI_SUM && rt_datatypes[update->datatype].integer) { \
			assert(update->operand); \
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

/*
 * Intel and AMD promise that an aligned 16-byte load is atomic on their processors with AVX.
 * Elsewhere it may take a compare-and-swap, which a read-only mapping does not allow.
 */
static bool can_load_pairs(void)
{
#ifdef __x86_64__
	return __builtin_cpu_supports("avx");
#else
	return false;
#endif
}

static void load_pairs(const struct rt_update *update, size_t size)
{
	const volatile pair_vector_t *pairs = update->target;

	for (size_t i = 0; i < update->count * size / sizeof(pair_t); i++) {
		pair_vector_t pair = pairs[i];

		memcpy((char *)update->result + i * sizeof(pair), &pair, sizeof(pair));
	}
}

/* Swaps in up to a block of pairs, and stops at one that another process changed. */
static void swap_block(rt_kernel *kernel, struct rt_update *rest, size_t size)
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
	if (swapped < count && per_pair > 1)
		apply_words(kernel, take(rest, per_pair, size), size);
}

/* The update covers whole, aligned pairs. A read has no kernel, and must not store. */
static void apply_pairs(rt_kernel *kernel, struct rt_update rest, size_t size)
{
	if (kernel) {
		while (rest.count)
			swap_block(kernel, &rest, size);
	} else if (can_load_pairs()) {
		load_pairs(&rest, size);
	} else {
		apply_words(kernel, rest, size);
	}
}

static bool is_lock_free(const void *target, size_t size)
{
	if (size == sizeof(pair_t))
		return !((uintptr_t)target % sizeof(pair_t)) && can_load_pairs();
	return rt_cpu_is_word(target, size);
}

static void apply_lock_free(rt_kernel *kernel, struct rt_update rest, size_t size)
{
	size_t unaligned = -(uintptr_t)rest.target % sizeof(pair_t) / size;

	if (unaligned < rest.count) {
		size_t paired = ((rest.count - unaligned) * size & -sizeof(pair_t)) / size;

		apply_words(kernel, take(&rest, unaligned, size), size);
		apply_pairs(kernel, take(&rest, paired, size), size);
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

/* An element is locked by its first byte, since its last may lie in another mapping. */
static int apply_locked(struct rt_cpu *cpu, rt_kernel *kernel, const struct rt_update *update,
			size_t size)
{
	int ret = rt_range_lock_hold(&cpu->range_lock, &cpu->mapping, (uintptr_t)update->target,
				     (update->count - 1) * size + 1);

	assert(cpu->locks.stripe);
	if (ret)
		return ret;
	apply_excluded(kernel, update, size);
	rt_range_lock_release(&cpu->range_lock);
	return 0;
}

static int apply_part(struct rt_cpu *cpu, rt_kernel *kernel, const struct rt_update *part,
		      size_t size)
{
	rt_locks_hold_stripe(&cpu->locks, part->target);
	if (cpu->mapping.sharing == RT_SHARING_PRIVATE)
		apply_excluded(kernel, part, size);
	else if (is_lock_free(part->target, size))
		apply_lock_free(kernel, *part, size);
	else
		return apply_locked(cpu, kernel, part, size);
	return 0;
}

static bool is_known(const struct rt_cpu *cpu, uintptr_t address)
{
	return cpu->mapping.start <= address && address < cpu->mapping.end &&
	       cpu->mapping.sharing != RT_SHARING_UNKNOWN;
}

/* Makes cpu->mapping cover the first element, and asks the kernel only if that pays or must be. */
static void find_mapping(struct rt_cpu *cpu, const struct rt_update *update, size_t size)
{
	uintptr_t address = (uintptr_t)update->target;
	size_t length = update->count * size;

	if (is_known(cpu, address))
		return;
	if (update->continues)
		length *= PIECES_IN_A_PROBE;
	if (!is_lock_free(update->target, size)) {
		cpu->mapping = rt_mapping_search(address, length);
	} else if (cpu->blind_bytes + length >= BYTES_WORTH_A_PROBE) {
		cpu->mapping = rt_mapping_probe(address, length);
		cpu->blind_bytes = 0;
	} else {
		cpu->mapping = (struct rt_mapping){.start = address, .end = address + length};
		cpu->blind_bytes += length;
	}
}

/* A part is the elements that start in one stripe and one mapping. */
static int apply_in_parts(struct rt_cpu *cpu, rt_kernel *kernel, struct rt_update rest, size_t size)
{
	int ret = 0;

	while (rest.count && !ret) {
		uintptr_t address = (uintptr_t)rest.target;
		size_t room = RT_STRIPE_SIZE - address % RT_STRIPE_SIZE, fit;
		struct rt_update part;

		find_mapping(cpu, &rest, size);
		if (room > cpu->mapping.end - address)
			room = cpu->mapping.end - address;
		fit = (room + size - 1) / size;
		part = take(&rest, fit < rest.count ? fit : rest.count, size);
		ret = apply_part(cpu, kernel, &part, size);
	}
	return ret;
}

void rt_word_apply(const struct rt_kernel_set *set, const struct rt_update *update)
{
	size_t size = rt_datatypes[update->datatype].size;

	assert(update->count == 1 && rt_cpu_is_word(update->target, size));
	apply_word(set->kernels[update->datatype][update->op], update, size);
}

void rt_cpu_apply_word(struct rt_cpu *cpu, const struct rt_update *update)
{
	rt_locks_hold_stripe(&cpu->locks, update->target);
	rt_word_apply(cpu->set, update);
}

static RT_NOINLINE uint64_t apply_by_kernel(void *target, uint64_t operand, rt_kernel *kernel,
					    size_t size)
{
	uint64_t old = 0;

	/* Any operation but a sum leaves it all to the kernel. */
	apply_word(kernel,
		   &(struct rt_update){.target = target,
				       .operand = &operand,
				       .result = &old,
				       .op = FI_ATOMIC_WRITE},
		   size);
	return old;
}

uint64_t rt_cpu_apply_lone_word(void *target, uint64_t operand, rt_kernel *kernel, size_t size,
				bool is_addition)
{
	struct rt_locks locks = {0};
	uint64_t old;

	rt_locks_hold_stripe(&locks, target);
	if (is_addition && size == sizeof(uint64_t))
		old = __atomic_fetch_add((uint64_t *)target, operand, __ATOMIC_SEQ_CST);
	else if (is_addition && size == sizeof(uint32_t))
		old = __atomic_fetch_add((uint32_t *)target, (uint32_t)operand, __ATOMIC_SEQ_CST);
	else
		old = apply_by_kernel(target, operand, kernel, size);
	rt_locks_release_stripe(&locks);
	return old;
}

static void begin_batch(struct rt_cpu *cpu, bool continues)
{
	if (cpu->is_stale && !continues) {
		cpu->mapping.end = 0;
		cpu->blind_bytes = 0;
	}
	cpu->is_stale = false;
}

int rt_cpu_apply(struct rt_cpu *cpu, const struct rt_update *update)
{
	size_t size = rt_datatypes[update->datatype].size;

	begin_batch(cpu, update->continues);
	if (update->count != 1 || !rt_cpu_is_word(update->target, size))
		return apply_in_parts(cpu, cpu->set->kernels[update->datatype][update->op], *update,
				      size);
	rt_cpu_apply_word(cpu, update);
	return 0;
}

static struct rt_update next_row(const struct rt_sweep *sweep, size_t length)
{
	return (struct rt_update){
		.target = (void *)sweep->target.at,
		.operand = sweep->kernel ? (const void *)sweep->operand.at : NULL,
		.compare = rt_op_compares(sweep->op) ? (const void *)sweep->compare.at : NULL,
		.result = sweep->fetches ? (void *)sweep->result.at : NULL,
		.count = length >> sweep->shift,
		.datatype = sweep->datatype,
		.op = sweep->op,
	};
}

void rt_word_apply_next(struct rt_sweep *sweep)
{
	size_t size = (size_t)1 << sweep->shift;
	struct rt_update update = next_row(sweep, size);

	apply_word(sweep->kernel, &update, size);
	rt_sweep_advance(sweep, size);
}

/* Returns how many bytes it has applied: whole rows, in private memory and in one stripe. */
static size_t run_private_rows(struct rt_cpu *cpu, struct rt_sweep *sweep, size_t length)
{
	uintptr_t stripe = sweep->target.at - sweep->target.at % RT_STRIPE_SIZE;
	uintptr_t low = rt_max(cpu->mapping.start, stripe);
	uintptr_t high = rt_min(cpu->mapping.end, stripe + RT_STRIPE_SIZE);

	if (cpu->mapping.sharing != RT_SHARING_PRIVATE || low >= high)
		return 0;
	rt_locks_hold_stripe(&cpu->locks, (const void *)sweep->target.at);
	return rt_sweep_apply_within(sweep, length, low, high);
}

int rt_cpu_run(struct rt_cpu *cpu, struct rt_sweep *sweep, size_t length, uintptr_t end)
{
	bool is_single = length >> sweep->shift == 1;
	size_t rest = sweep->left - length;
	int ret = 0;

	if (!sweep->is_atomic) {
		rt_sweep_apply_within(sweep, length, 0, UINTPTR_MAX);
		return 0;
	}
	begin_batch(cpu, false);
	rt_sweep_peek(sweep);
	if (length >= BYTES_WORTH_A_PROBE && !is_known(cpu, sweep->target.at))
		cpu->mapping = rt_mapping_probe(
			sweep->target.at, rt_min(end - sweep->target.at, SPARSEST_PROBE * length));
	while (sweep->left > rest && !ret) {
		size_t row = rt_min(rt_sweep_peek(sweep), sweep->left - rest);
		struct rt_update update;

		if (!is_single && run_private_rows(cpu, sweep, sweep->left - rest))
			continue;
		update = next_row(sweep, row);
		ret = rt_cpu_apply(cpu, &update);
		rt_sweep_advance(sweep, ret ? 0 : row);
	}
	return ret;
}
