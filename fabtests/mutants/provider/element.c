/* Makes each element's update atomic: by compare-and-swap where it can, else under a file lock. */
#include "fabtests/mutants/provider/mutant.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>

typedef unsigned __int128 word;
typedef long long whole_vector __attribute__((vector_size(16)));

static pthread_mutex_t process_lock = PTHREAD_MUTEX_INITIALIZER;

/* Every process already shares the library's own file, so locking it leaves nothing behind. */
int element_open_lock(void)
{
	Dl_info library;

	if (!dladdr(&process_lock, &library))
		return -1;
	return open(library.dli_fname, O_RDONLY | O_CLOEXEC);
}

/* An aligned vector load is atomic where there is AVX, and works on read-only pages. */
static word load_widest(void *memory)
{
	if (__builtin_cpu_supports("avx"))
		return (word)(*(volatile whole_vector *)memory);
	return __sync_val_compare_and_swap((word *)memory, 0, 0);
}

static word load(void *memory, size_t size)
{
	switch (size) {
	case 1:
		return __atomic_load_n((uint8_t *)memory, __ATOMIC_SEQ_CST);
	case 2:
		return __atomic_load_n((uint16_t *)memory, __ATOMIC_SEQ_CST);
	case 4:
		return __atomic_load_n((uint32_t *)memory, __ATOMIC_SEQ_CST);
	case 8:
		return __atomic_load_n((uint64_t *)memory, __ATOMIC_SEQ_CST);
	default:
		return load_widest(memory);
	}
}

static bool exchange(void *memory, size_t size, word seen, word next)
{
	switch (size) {
	case 1:
		return __sync_bool_compare_and_swap((uint8_t *)memory, seen, next);
	case 2:
		return __sync_bool_compare_and_swap((uint16_t *)memory, seen, next);
	case 4:
		return __sync_bool_compare_and_swap((uint32_t *)memory, seen, next);
	case 8:
		return __sync_bool_compare_and_swap((uint64_t *)memory, seen, next);
	default:
		return __sync_bool_compare_and_swap((word *)memory, seen, next);
	}
}

static void update_lock_free(const struct header *request, const struct span *at, size_t size)
{
	word seen, next;

	for (bool first = true;; first = false) {
		seen = load(at->memory, size);
		next = seen;
		if (first || !variant(STALE_FETCH))
			memcpy(at->results, &seen, size);
		if (!arithmetic_update(request, &next, at->operands, at->compares))
			break;
		if (exchange(at->memory, size, seen, next))
			return;
		if (variant(WEAK_SWAP) && request->op == FI_CSWAP)
			return;
	}
	if (variant(FAILED_SWAP_STORES) && request->family == FAMILY_COMPARE)
		memcpy(at->memory, &seen, size);
}

static void update_with_neighbor(const struct header *request, const struct span *at)
{
	volatile unsigned char *neighbor = (unsigned char *)((uintptr_t)at->memory ^ 1);
	unsigned char copy = *neighbor;

	update_lock_free(request, at, 1);
	*neighbor = copy;
}

/* Word by word, so that a missing lock shows whatever width the C library's copy would use. */
static void copy_element(volatile void *to, const volatile void *from, size_t size)
{
	typedef uint32_t __attribute__((may_alias)) part;

	if (size <= sizeof(uint64_t)) {
		memcpy((void *)to, (const void *)from, size);
		return;
	}
	for (size_t i = 0; i < size / sizeof(part); i++)
		((volatile part *)to)[i] = ((const volatile part *)from)[i];
}

static void update_plain(const struct header *request, const struct span *at, size_t size)
{
	_Alignas(word) unsigned char value[ELEMENT_BYTES];

	copy_element(value, at->memory, size);
	memcpy(at->results, value, size);
	if (arithmetic_update(request, value, at->operands, at->compares))
		copy_element(at->memory, value, size);
	if (variant(LOCKED_FETCH_RETURNS_NEW) && request->family == FAMILY_FETCH)
		memcpy(at->results, value, size);
}

static bool skips_exchange(const struct header *request)
{
	return (variant(PLAIN_EXTREMES) && request->op <= FI_MAX) ||
	       (variant(PLAIN_SWAP) && request->op == FI_ATOMIC_WRITE &&
		request->family == FAMILY_FETCH) ||
	       (variant(PLAIN_BITWISE_FETCH) && request->family == FAMILY_FETCH &&
		(request->op == FI_BOR || request->op == FI_BAND || request->op == FI_BXOR)) ||
	       (variant(PLAIN_ARRAYS) && request->total > 1) ||
	       (variant(PLAIN_LOOPBACK) && request->loopback);
}

static bool skips_lock(const struct header *request, size_t size)
{
	return variant(LOCK_PER_DOMAIN) || (variant(UNALIGNED_UNLOCKED) && size <= sizeof(word)) ||
	       (variant(TORN_READ) && request->op == FI_ATOMIC_READ);
}

static void set_lock(struct domain *domain, const struct header *request, bool held)
{
	int mode =
		variant(SWAP_LOCK_SHARED) && request->family == FAMILY_COMPARE ? LOCK_SH : LOCK_EX;

	if (variant(LOCK_PER_PROCESS)) {
		(held ? pthread_mutex_lock : pthread_mutex_unlock)(&process_lock);
		return;
	}
	while (flock(domain->lock_file, held ? mode : LOCK_UN)) {
		if (errno != EINTR)
			abort();
	}
}

/* An element has the same alignment in every mapping, so all processes guard it the same way. */
void element_apply(struct domain *domain, const struct header *request, struct span span)
{
	size_t size = datatype_size(request->datatype);
	bool lock_free = size <= sizeof(word) && !((uintptr_t)span.memory & (size - 1));
	bool locked = !lock_free && !skips_lock(request, size);

	if (locked)
		set_lock(domain, request, true);
	for (; span.count; span.count--) {
		if (!lock_free || skips_exchange(request))
			update_plain(request, &span, size);
		else if (variant(NEIGHBOR_REWRITTEN) && size == 1 && request->op != FI_ATOMIC_READ)
			update_with_neighbor(request, &span);
		else
			update_lock_free(request, &span, size);
		span.memory += size;
		span.operands += size;
		span.compares += size;
		span.results += size;
	}
	if (locked)
		set_lock(domain, request, false);
}
