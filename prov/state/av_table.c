/* An array of addresses, with a hash index for the source of a message. */
#include "prov/state/av_table.h"

#include <rdma/fi_errno.h>
#include <stdlib.h>

#include "prov/base/number.h"

enum {
	FIRST_CAPACITY = 64
};

void rt_directory_close(struct rt_directory *directory)
{
	rt_table_clear(&directory->by_identity);
	free(directory->entries);
}

static bool in_use(const struct rt_directory *directory, fi_addr_t index)
{
	return index < directory->count && directory->entries[index].address.identity;
}

static fi_addr_t find(const struct rt_directory *directory, uint64_t identity)
{
	/* Absent is zero, and zero less one is FI_ADDR_NOTAVAIL. */
	return (uintptr_t)rt_table_get(&directory->by_identity, identity) - 1;
}

static int set_index(struct rt_directory *directory, uint64_t identity, fi_addr_t index)
{
	return rt_table_put(&directory->by_identity, identity, (void *)(uintptr_t)(index + 1));
}

static int grow(struct rt_directory *directory)
{
	size_t capacity = rt_max(FIRST_CAPACITY, directory->capacity + directory->capacity / 2);
	struct rt_directory_entry *entries =
		reallocarray(directory->entries, capacity, sizeof(*entries));

	if (!entries)
		return -FI_ENOMEM;
	directory->entries = entries;
	directory->capacity = capacity;
	return 0;
}

static int insert(struct rt_directory *directory, const struct rt_address *address,
		  fi_addr_t *index)
{
	while (in_use(directory, directory->first_free))
		directory->first_free++;
	if (directory->first_free == directory->capacity && grow(directory))
		return -FI_ENOMEM;

	if (find(directory, address->identity) != FI_ADDR_NOTAVAIL)
		directory->has_duplicates = true;
	else if (set_index(directory, address->identity, directory->first_free))
		return -FI_ENOMEM;

	*index = directory->first_free;
	directory->entries[*index] = (struct rt_directory_entry){*address, ++directory->insertions};
	directory->count = rt_max(directory->count, *index + 1);
	return 0;
}

int rt_directory_insert(struct rt_directory *directory, const struct rt_address *address,
			fi_addr_t *index)
{
	int ret;

	rt_lock(&directory->lock);
	ret = insert(directory, address, index);
	rt_unlock(&directory->lock);
	return ret;
}

static void forget(struct rt_directory *directory, fi_addr_t index)
{
	uint64_t identity = directory->entries[index].address.identity;

	directory->entries[index].address.identity = 0;
	directory->first_free = rt_min(directory->first_free, index);
	atomic_fetch_add(&directory->removals, 1);

	for (size_t i = 0; directory->has_duplicates && i < directory->count; i++) {
		if (directory->entries[i].address.identity == identity) {
			set_index(directory, identity, i);
			return;
		}
	}
	rt_table_remove(&directory->by_identity, identity);
}

int rt_directory_remove(struct rt_directory *directory, fi_addr_t index)
{
	bool found;

	rt_lock(&directory->lock);
	found = in_use(directory, index);
	if (found)
		forget(directory, index);
	rt_unlock(&directory->lock);
	return found ? 0 : -FI_EADDRNOTAVAIL;
}

int rt_directory_get(struct rt_directory *directory, fi_addr_t index,
		     struct rt_directory_entry *entry)
{
	bool found;

	index = rt_directory_index(directory, index);
	rt_lock(&directory->lock);
	found = in_use(directory, index);
	if (found)
		*entry = directory->entries[index];
	rt_unlock(&directory->lock);
	return found ? 0 : -FI_EADDRNOTAVAIL;
}

size_t rt_directory_extent(struct rt_directory *directory)
{
	size_t count;

	rt_lock(&directory->lock);
	count = directory->count;
	rt_unlock(&directory->lock);
	return count;
}

fi_addr_t rt_directory_find(struct rt_directory *directory, uint64_t identity)
{
	fi_addr_t index;

	rt_lock(&directory->lock);
	index = find(directory, identity);
	rt_unlock(&directory->lock);
	return index;
}
