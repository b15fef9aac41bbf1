/* Address vectors. Both types are a table, in which a removed entry is all zero. */
#include "fabtests/mutants/provider/mutant.h"

#include <inttypes.h>
#include <stdio.h>

static const struct address removed;

const struct address *address_find(const struct address_vector *peers, fi_addr_t index)
{
	if (index >= peers->count || !memcmp(&peers->addresses[index], &removed, sizeof(removed)))
		return NULL;
	return &peers->addresses[index];
}

static fi_addr_t address_place(struct address_vector *peers, const struct address *address)
{
	fi_addr_t index = 0;

	while (address_find(peers, index))
		index++;
	peers->addresses[index] = *address;
	peers->count = MAX(peers->count, index + 1);
	return index;
}

static int address_insert(struct fid_av *fid, const void *addresses, size_t count,
			  fi_addr_t *indexes, uint64_t flags, void *context)
{
	struct address_vector *peers = (struct address_vector *)fid;
	struct address *grown;

	if (flags & ~(FI_MORE | FI_SYNC_ERR))
		return -FI_EBADFLAGS;
	pthread_mutex_lock(&peers->domain->lock);
	grown = reallocarray(peers->addresses, peers->count + count + 1, sizeof(*grown));
	if (grown)
		peers->addresses = grown;
	for (size_t i = 0; grown && i < count; i++) {
		fi_addr_t index = address_place(peers, (const struct address *)addresses + i);

		if (indexes)
			indexes[i] = index;
		if (flags & FI_SYNC_ERR)
			((int *)context)[i] = 0;
	}
	pthread_mutex_unlock(&peers->domain->lock);
	return grown ? (int)count : -FI_ENOMEM;
}

static int address_remove(struct fid_av *fid, fi_addr_t *indexes, size_t count, uint64_t flags)
{
	struct address_vector *peers = (struct address_vector *)fid;
	int ret = 0;

	pthread_mutex_lock(&peers->domain->lock);
	for (size_t i = 0; i < count; i++) {
		if (address_find(peers, indexes[i]))
			peers->addresses[indexes[i]] = removed;
		else
			ret = -FI_EINVAL;
	}
	pthread_mutex_unlock(&peers->domain->lock);
	return ret;
}

static int address_lookup(struct fid_av *fid, fi_addr_t index, void *buffer, size_t *length)
{
	struct address_vector *peers = (struct address_vector *)fid;
	const struct address *address;

	pthread_mutex_lock(&peers->domain->lock);
	address = address_find(peers, index);
	if (address) {
		memcpy(buffer, address, MIN(*length, sizeof(*address)));
		*length = sizeof(*address);
	}
	pthread_mutex_unlock(&peers->domain->lock);
	return address ? 0 : -FI_EINVAL;
}

static const char *address_text(struct fid_av *fid, const void *address, char *buffer,
				size_t *length)
{
	uint64_t halves[2];

	memcpy(halves, address, sizeof(halves));
	*length = 1 + snprintf(buffer, *length, "mutant://%016" PRIx64 "%016" PRIx64, halves[0],
			       halves[1]);
	return buffer;
}

static int address_vector_close(struct fid *fid)
{
	struct address_vector *peers = (struct address_vector *)fid;

	if (domain_release(peers->domain, &peers->users))
		return -FI_EBUSY;
	free(peers->addresses);
	free(peers);
	return 0;
}

static struct fi_ops address_fid_ops = FID_OPS(address_vector_close, UNSUPPORTED, UNSUPPORTED);

static struct fi_ops_av address_calls = {
	.size = sizeof(address_calls),
	.insert = address_insert,
	.insertsvc = UNSUPPORTED,
	.insertsym = UNSUPPORTED,
	.remove = address_remove,
	.lookup = address_lookup,
	.straddr = address_text,
};

int address_vector_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **fid,
			void *context)
{
	struct address_vector *peers;

	if (attr->name || attr->flags & FI_EVENT)
		return -FI_ENOSYS;
	peers = calloc(1, sizeof(*peers));
	if (!peers)
		return -FI_ENOMEM;
	if (attr->type == FI_AV_UNSPEC)
		attr->type = FI_AV_TABLE;
	peers->fid = (struct fid_av){{FI_CLASS_AV, context, &address_fid_ops}, &address_calls};
	peers->domain = (struct domain *)domain;
	domain_hold(peers->domain);
	*fid = &peers->fid;
	return 0;
}
