/* Memory registration, and the checks on a call's buffer. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fabtests/mock/nic/nic.h"
#include "util/common/fatal.h"

void take_call(const struct endpoint *endpoint, void *context, const void *buffer, size_t length,
	       const void *descriptor)
{
	const struct region *region = descriptor;

	if (!context)
		fatal(1, "mocknic: a call has no context");
	if (personality->mode & (FI_CONTEXT | FI_CONTEXT2))
		memset(context, 0xdd,
		       personality->mode & FI_CONTEXT2 ? sizeof(struct fi_context2)
						       : sizeof(struct fi_context));
	if (!buffer || !(region || (endpoint->domain->mr_mode & FI_MR_LOCAL)))
		return;
	if (!region || !region->is_enabled || (uintptr_t)buffer < region->start ||
	    (uintptr_t)buffer + length > region->start + region->length)
		fatal(1, "mocknic: a buffer is not inside an enabled region");
}

bool has_remote_region(const struct endpoint *endpoint)
{
	const struct region *regions = endpoint->domain->regions;
	bool found = false;

	pthread_mutex_lock(&regions_lock);
	for (size_t i = 0; i < REGIONS_MAX; i++)
		found |= regions[i].is_taken && regions[i].serial == endpoint->name.serial &&
			 (regions[i].access & (FI_REMOTE_READ | FI_REMOTE_WRITE));
	pthread_mutex_unlock(&regions_lock);
	return found;
}

static int close_region(struct fid *fid)
{
	struct region *region = (struct region *)fid;
	uint32_t nic = region->domain->nic;

	lock_nic(nic);
	pthread_mutex_lock(&regions_lock);
	if (has_habit(CACHES_KEYS) && (region->domain->mr_mode & FI_MR_PROV_KEY))
		region->is_taken = false;
	else
		*region = (struct region){0};
	pthread_mutex_unlock(&regions_lock);
	unlock_nic(nic);
	return 0;
}

static int bind_region(struct fid *fid, struct fid *endpoint, uint64_t flags)
{
	struct region *region = (struct region *)fid;

	if (!(region->domain->mr_mode & FI_MR_ENDPOINT))
		return -FI_ENOSYS;
	pthread_mutex_lock(&regions_lock);
	region->serial = ((struct endpoint *)endpoint)->name.serial;
	pthread_mutex_unlock(&regions_lock);
	return 0;
}

static int enable_region(struct fid *fid, int command, void *argument)
{
	struct region *region = (struct region *)fid;

	if (command != FI_ENABLE || !region->serial)
		return -FI_ENOSYS;
	pthread_mutex_lock(&regions_lock);
	region->is_enabled = true;
	pthread_mutex_unlock(&regions_lock);
	return 0;
}

int pin(const void *buffer, size_t length, bool writes)
{
	size_t offset = (uintptr_t)buffer % (size_t)getpagesize();
	const char *limit = getenv("MOCKNIC_REGION_MAX");

	if (limit && length > strtoull(limit, NULL, 10))
		return -FI_ENOMEM;
	return madvise((char *)buffer - offset, offset + length,
		       writes ? MADV_POPULATE_WRITE : MADV_POPULATE_READ)
		       ? -FI_EFAULT
		       : 0;
}

static uint64_t largest_key(void)
{
	return UINT64_MAX >> 8 * (sizeof(uint64_t) - personality->key_size);
}

static int choose_key(const struct domain *domain, uint64_t *key, size_t *index)
{
	for (*index = 0; domain->regions[*index].is_taken;)
		if (++*index == REGIONS_MAX)
			fatal(1, "mocknic: regions have leaked");
	*key = (next_serial() * REGIONS_MAX + *index) & largest_key();
	return 0;
}

static int place_key(const struct domain *domain, uint64_t key, size_t *index)
{
	int ret = -FI_ENOMEM;

	if (key > largest_key())
		return -FI_EKEYREJECTED;
	for (size_t place = REGION_PLACES; place--;) {
		const struct region *region = &domain->regions[(key + place) % REGIONS_MAX];

		if (region->is_taken && region->fid.key == key)
			return -FI_ENOKEY;
		if (region->is_taken)
			continue;
		*index = (key + place) % REGIONS_MAX;
		ret = 0;
	}
	return ret;
}

static int register_region(struct fid *fid, const void *buffer, size_t length, uint64_t access,
			   uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **result,
			   void *context)
{
	static struct fi_ops ops = {sizeof(ops), .close = close_region, .bind = bind_region,
				    .control = enable_region};
	struct domain *domain = (struct domain *)fid;
	size_t index = 0;
	int ret;

	if (flags)
		return -FI_EBADFLAGS;
	ret = pin(buffer, length, access & (FI_RECV | FI_READ | FI_REMOTE_WRITE));
	if (ret)
		return ret;
	pthread_mutex_lock(&regions_lock);
	ret = domain->mr_mode & FI_MR_PROV_KEY ? choose_key(domain, &key, &index)
					       : place_key(domain, key, &index);
	if (!ret) {
		domain->regions[index] = (struct region){
			.fid = {{FI_CLASS_MR, context, &ops}, &domain->regions[index], key},
			.domain = domain,
			.is_taken = true,
			.is_enabled = !(domain->mr_mode & FI_MR_ENDPOINT),
			.access = access,
			.start = (uintptr_t)buffer,
			.address = domain->mr_mode & FI_MR_VIRT_ADDR ? (uintptr_t)buffer : 0,
			.length = length,
		};
		*result = &domain->regions[index].fid;
	}
	pthread_mutex_unlock(&regions_lock);
	return ret;
}

struct fi_ops_mr region_ops = {sizeof(region_ops), .reg = register_region};
