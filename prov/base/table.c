/* Open addressing with linear probing, at most three quarters full. */
#include "prov/base/table.h"

#include <rdma/fi_errno.h>
#include <stdlib.h>

#include "prov/base/number.h"

enum {
	FIRST_CAPACITY = 16
};

static size_t home(const struct rt_table *table, uint64_t key)
{
	return rt_mix(key) & (table->capacity - 1);
}

/* Returns the key's slot, or the free one where it would go. */
static struct rt_table_slot *probe(const struct rt_table *table, uint64_t key)
{
	size_t index = home(table, key);

	while (table->slots[index].value && table->slots[index].key != key)
		index = (index + 1) & (table->capacity - 1);
	return &table->slots[index];
}

static int grow(struct rt_table *table)
{
	struct rt_table larger = {.capacity = rt_max(FIRST_CAPACITY, table->capacity * 2),
				  .count = table->count};

	larger.slots = calloc(larger.capacity, sizeof(*larger.slots));
	if (!larger.slots)
		return -FI_ENOMEM;
	for (size_t i = 0; i < table->capacity; i++)
		if (table->slots[i].value)
			*probe(&larger, table->slots[i].key) = table->slots[i];
	free(table->slots);
	*table = larger;
	return 0;
}

struct rt_table_slot *rt_table_next(const struct rt_table *table, const struct rt_table_slot *slot)
{
	for (size_t i = slot ? (size_t)(slot - table->slots) + 1 : 0; i < table->capacity; i++)
		if (table->slots[i].value)
			return &table->slots[i];
	return NULL;
}

void *rt_table_get(const struct rt_table *table, uint64_t key)
{
	return table->count ? probe(table, key)->value : NULL;
}

int rt_table_put(struct rt_table *table, uint64_t key, void *value)
{
	if (!rt_table_get(table, key)) {
		if (table->count * 4 >= table->capacity * 3 && grow(table))
			return -FI_ENOMEM;
		table->count++;
	}
	*probe(table, key) = (struct rt_table_slot){key, value};
	return 0;
}

void rt_table_remove(struct rt_table *table, uint64_t key)
{
	size_t mask = table->capacity - 1;
	size_t hole;

	if (!rt_table_get(table, key))
		return;

	/* Moves back each later entry whose probe would otherwise stop at the hole. */
	hole = (size_t)(probe(table, key) - table->slots);
	for (size_t i = (hole + 1) & mask; table->slots[i].value; i = (i + 1) & mask) {
		if (((i - home(table, table->slots[i].key)) & mask) >= ((i - hole) & mask)) {
			table->slots[hole] = table->slots[i];
			hole = i;
		}
	}
	table->slots[hole].value = NULL;
	table->count--;
}

void rt_table_clear(struct rt_table *table)
{
	free(table->slots);
	*table = (struct rt_table){0};
}
