/* An array of addresses, with a hash index for the source of a message. */
#include "prov/state/av_table.h"

#include <rdma/fi_errno.h>
#include <stdlib.h>

#include "prov/base/number.h"

enum {
	FIRST_CAPACITY = 64
};

void rt_av_table_close(struct rt_av_table *av_table)
{
	rt_table_clear(&av_table->by_identity);
	free(av_table->entries);
}

static bool in_use(const struct rt_av_table *av_table, fi_addr_t index)
{
	return index < av_table->count && av_table->entries[index].address.identity;
}

static fi_addr_t find(const struct rt_av_table *av_table, uint64_t identity)
{
	/* Absent is zero, and zero less one is FI_ADDR_NOTAVAIL. */
	return (uintptr_t)rt_table_get(&av_table->by_identity, identity) - 1;
}

static int set_index(struct rt_av_table *av_table, uint64_t identity, fi_addr_t index)
{
	return rt_table_put(&av_table->by_identity, identity, (void *)(uintptr_t)(index + 1));
}

static int grow(struct rt_av_table *av_table)
{
	size_t capacity = rt_max(FIRST_CAPACITY, av_table->capacity + av_table->capacity / 2);
	struct rt_av_table_entry *entries =
		reallocarray(av_table->entries, capacity, sizeof(*entries));

	if (!entries)
		return -FI_ENOMEM;
	av_table->entries = entries;
	av_table->capacity = capacity;
	return 0;
}

static int insert(struct rt_av_table *av_table, const struct rt_address *address, fi_addr_t *index)
{
	while (in_use(av_table, av_table->first_free))
		av_table->first_free++;
	if (av_table->first_free == av_table->capacity && grow(av_table))
		return -FI_ENOMEM;

	if (find(av_table, address->identity) != FI_ADDR_NOTAVAIL)
		av_table->has_duplicates = true;
	else if (set_index(av_table, address->identity, av_table->first_free))
		return -FI_ENOMEM;

	*index = av_table->first_free;
	av_table->entries[*index] = (struct rt_av_table_entry){*address, ++av_table->insertions};
	av_table->count = rt_max(av_table->count, *index + 1);
	return 0;
}

int rt_av_table_insert(struct rt_av_table *av_table, const struct rt_address *address,
		       fi_addr_t *index)
{
	int ret;

	rt_lock(&av_table->lock);
	ret = insert(av_table, address, index);
	rt_unlock(&av_table->lock);
	return ret;
}

static void forget(struct rt_av_table *av_table, fi_addr_t index)
{
	uint64_t identity = av_table->entries[index].address.identity;

	av_table->entries[index].address.identity = 0;
	av_table->first_free = rt_min(av_table->first_free, index);
	atomic_fetch_add(&av_table->removals, 1);

	for (size_t i = 0; av_table->has_duplicates && i < av_table->count; i++) {
		if (av_table->entries[i].address.identity == identity) {
			set_index(av_table, identity, i);
			return;
		}
	}
	rt_table_remove(&av_table->by_identity, identity);
}

int rt_av_table_remove(struct rt_av_table *av_table, fi_addr_t index)
{
	bool found;

	rt_lock(&av_table->lock);
	found = in_use(av_table, index);
	if (found)
		forget(av_table, index);
	rt_unlock(&av_table->lock);
	return found ? 0 : -FI_EADDRNOTAVAIL;
}

int rt_av_table_get(struct rt_av_table *av_table, fi_addr_t index, struct rt_av_table_entry *entry)
{
	bool found;

	index = rt_av_table_index(av_table, index);
	rt_lock(&av_table->lock);
	found = in_use(av_table, index);
	if (found)
		*entry = av_table->entries[index];
	rt_unlock(&av_table->lock);
	return found ? 0 : -FI_EADDRNOTAVAIL;
}

size_t rt_av_table_extent(struct rt_av_table *av_table)
{
	size_t count;

	rt_lock(&av_table->lock);
	count = av_table->count;
	rt_unlock(&av_table->lock);
	return count;
}

fi_addr_t rt_av_table_find(struct rt_av_table *av_table, uint64_t identity)
{
	fi_addr_t index;

	rt_lock(&av_table->lock);
	index = find(av_table, identity);
	rt_unlock(&av_table->lock);
	return index;
}
