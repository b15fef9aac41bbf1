/* Copies between a scatter-gather list and the contiguous payload of a piece. */
#include "fabtests/mutants/provider/mutant.h"

size_t vector_total(const struct fi_ioc *entries, size_t count)
{
	size_t total = 0;

	for (size_t i = 0; i < count; i++) {
		if (__builtin_add_overflow(total, entries[i].count, &total))
			return SIZE_MAX;
	}
	return total;
}

static void vector_copy(const struct vector *vector, size_t first, size_t count, size_t size,
			char *flat, bool scatter)
{
	for (size_t i = 0; i < vector->count && count; i++) {
		const struct fi_ioc *entry = &vector->entries[i];
		char *memory = entry->addr;
		size_t taken;

		if (first >= entry->count) {
			first -= entry->count;
			continue;
		}
		taken = MIN(count, entry->count - first);
		if (!(variant(RESULT_ENTRY_RESTARTS) && scatter && i))
			memory += first * size;
		memcpy(scatter ? memory : flat, scatter ? flat : memory, taken * size);
		flat += taken * size;
		count -= taken;
		first = 0;
	}
}

void vector_gather(const struct vector *vector, size_t first, size_t count, size_t size, void *to)
{
	vector_copy(vector, first, count, size, to, false);
}

void vector_scatter(const struct vector *vector, size_t first, size_t count, size_t size,
		    const void *from)
{
	vector_copy(vector, first, count, size, (char *)from, true);
}
