/* A hash table from 64-bit keys to non-null pointers. All zeros is empty. Not thread-safe. */
#ifndef RT_BASE_TABLE_H
#define RT_BASE_TABLE_H

#include <stddef.h>
#include <stdint.h>

struct rt_table_slot {
	uint64_t key;
	void *value;
};

struct rt_table {
	struct rt_table_slot *slots;
	size_t capacity;
	size_t count;
};

/* The body must not change the table. */
#define rt_table_each(slot, table) \
	for (struct rt_table_slot *slot = rt_table_next(table, NULL); slot; \
	     slot = rt_table_next(table, slot))

struct rt_table_slot *rt_table_next(const struct rt_table *table, const struct rt_table_slot *slot);

void *rt_table_get(const struct rt_table *table, uint64_t key);

/* Adds a key, or replaces its value. Only adding can fail, with -FI_ENOMEM. */
int rt_table_put(struct rt_table *table, uint64_t key, void *value);

void rt_table_remove(struct rt_table *table, uint64_t key);
void rt_table_clear(struct rt_table *table);

#endif
