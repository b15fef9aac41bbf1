/* The addresses of an address vector, by index and by identity. Thread-safe. */
#ifndef RT_STATE_AV_TABLE_H
#define RT_STATE_AV_TABLE_H

#include <rdma/fabric.h>
#include <stdatomic.h>

#include "prov/base/lock.h"
#include "prov/base/table.h"
#include "prov/rail/address.h"

struct rt_av_table_entry {
	/* A free entry has identity 0. */
	struct rt_address address;
	/* Counts insertions from 1, so it tells an address from the same one inserted again. */
	uint64_t serial;
};

/* All zeros is empty. */
struct rt_av_table {
	/* Guards all but `removals`. Taken after an engine's lock. */
	struct rt_lock lock;
	struct rt_av_table_entry *entries;
	uint64_t insertions;
	size_t count;
	size_t capacity;
	/* No entry below this one is free. */
	size_t first_free;
	/* Each identity's index, plus one. */
	struct rt_table by_identity;
	bool has_duplicates;
	/* How many of an fi_addr_t's top bits name a receive context. Constant. */
	unsigned int context_bits;
	/* A change tells engines that what they remember by index is stale. */
	_Atomic uint64_t removals;
};

static inline fi_addr_t rt_av_table_index(const struct rt_av_table *av_table, fi_addr_t address)
{
	return address & (UINT64_MAX >> av_table->context_bits);
}

static inline uint64_t rt_av_table_context(const struct rt_av_table *av_table, fi_addr_t address)
{
	return av_table->context_bits ? address >> (64 - av_table->context_bits) : 0;
}

void rt_av_table_close(struct rt_av_table *av_table);

/* Uses the lowest free index. */
int rt_av_table_insert(struct rt_av_table *av_table, const struct rt_address *address,
		       fi_addr_t *index);

/* These fail with -FI_EADDRNOTAVAIL if the index is not in use. A get ignores a context. */
int rt_av_table_remove(struct rt_av_table *av_table, fi_addr_t index);
int rt_av_table_get(struct rt_av_table *av_table, fi_addr_t index, struct rt_av_table_entry *entry);

/* No index from this one on is in use. */
size_t rt_av_table_extent(struct rt_av_table *av_table);

/* Returns FI_ADDR_NOTAVAIL for an unknown identity. */
fi_addr_t rt_av_table_find(struct rt_av_table *av_table, uint64_t identity);

#endif
