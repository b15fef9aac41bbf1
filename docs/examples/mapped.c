/* The members share out tasks by a counter in member 0's memory, which each updates itself. */
#include <inttypes.h>

#include "team.h"

enum {
	TASKS = 10000
};

struct tally {
	uint64_t next_task;
	uint64_t total;
};

static uint64_t fetch_add(struct fi_ratchet_mapped_ops *ops, struct fi_ratchet_handle *handle,
			  uint64_t offset, uint64_t addend)
{
	uint64_t before;
	int ret;

	do
		ret = ops->atomic(handle, offset, FI_UINT64, FI_SUM, 1, &addend, NULL, &before);
	while (ret == -FI_EAGAIN);
	CHECK(ret);
	return before;
}

static int work(struct member *self)
{
	struct fi_ratchet_mapped_ops *ops;
	struct fi_ratchet_handle *handle;
	struct tally *tally = NULL;
	struct fid_mr *mr = NULL;
	uint64_t key = 0, task;
	int ret;

	CHECK(fi_open_ops(&self->domain->fid, FI_RATCHET_MAPPED_OPS, 0, (void **)&ops, NULL));
	if (!self->rank) {
		CHECK(ops->allocate(self->domain, sizeof(*tally), FI_REMOTE_READ | FI_REMOTE_WRITE,
				    0, (void **)&tally, &mr, NULL));
		key = fi_mr_key(mr);
	}
	CHECK(fi_broadcast(self->ep, &key, 1, NULL, self->group, 0, FI_UINT64, 0, NULL));
	await_completion(self);

	/* A member on another node would get -FI_EOPNOTSUPP, and call fi_fetch_atomic instead. */
	do
		ret = ops->open(self->ep, 0, key, &handle);
	while (ret == -FI_EAGAIN);
	CHECK(ret);
	while ((task = fetch_add(ops, handle, offsetof(struct tally, next_task), 1)) < TASKS)
		fetch_add(ops, handle, offsetof(struct tally, total), task);
	ops->close(handle);

	CHECK(fi_barrier(self->ep, self->group, NULL));
	await_completion(self);
	if (!tally)
		return 0;
	printf("the tasks add up to %" PRIu64 "\n", tally->total);
	return fi_close(&mr->fid);
}

int main(void)
{
	return run_team(work);
}
