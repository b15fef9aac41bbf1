/* Tries the extensions on an endpoint that is its own peer. */
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "util/common/clock.h"
#include "util/common/endpoint.h"
#include "util/info/survey.h"

#define PATIENCE (5 * SECOND)
#define REMOTE_ACCESS (FI_REMOTE_READ | FI_REMOTE_WRITE)

struct loop {
	struct endpoint endpoint;
	fi_addr_t self;
	int64_t deadline;
	struct fi_ratchet_mapped_ops *mapped;
	struct fi_ratchet_strided_ops *strided;
};

static void fail(struct trial *trial, const char *step, ssize_t ret)
{
	snprintf(trial->finding, sizeof(trial->finding), "%s: %s", step, fi_strerror((int)-ret));
}

static void conclude(struct trial *trial, bool works, const char *success)
{
	trial->works = works;
	snprintf(trial->finding, sizeof(trial->finding), "%s",
		 works ? success : "a sum left wrong values");
}

static bool should_retry(struct loop *loop, ssize_t ret)
{
	if (ret != -FI_EAGAIN || clock_now() > loop->deadline)
		return false;
	fi_cq_read(loop->endpoint.cq, NULL, 0);
	sched_yield();
	return true;
}

static int add_through_handle(struct loop *loop, struct fid_mr *mr, const void *memory)
{
	bool is_virtual = loop->endpoint.info->domain_attr->mr_mode & FI_MR_VIRT_ADDR;
	struct fi_ratchet_handle *handle;
	const uint64_t one = 1;
	int ret;

	do
		ret = loop->mapped->open(loop->endpoint.ep, loop->self, fi_mr_key(mr), &handle);
	while (should_retry(loop, ret));
	if (ret)
		return ret;
	do
		ret = loop->mapped->atomic(handle, is_virtual ? (uintptr_t)memory : 0, FI_UINT64,
					   FI_SUM, 1, &one, NULL, NULL);
	while (should_retry(loop, ret));
	loop->mapped->close(handle);
	return ret;
}

static void try_mapped(struct loop *loop, struct trial *trial)
{
	struct fid_mr *mr;
	void *memory;
	int ret = loop->mapped->allocate(loop->endpoint.domain, sizeof(uint64_t), REMOTE_ACCESS, 0,
					 &memory, &mr, NULL);

	if (ret) {
		fail(trial, "cannot allocate one", ret);
		return;
	}
	ret = add_through_handle(loop, mr, memory);
	if (ret == -FI_EOPNOTSUPP)
		fail(trial, "an origin maps one only over the local rail, and here it cannot", ret);
	else if (ret)
		fail(trial, "cannot update one through a handle", ret);
	else
		conclude(trial, *(const uint64_t *)memory == 1,
			 "origins on this node update them directly");
	fi_close(&mr->fid);
}

static ssize_t post_and_await(struct loop *loop, const struct fi_ratchet_strided *call)
{
	struct fi_cq_err_entry entry = {0};
	ssize_t ret;

	do
		ret = loop->strided->atomic(loop->endpoint.ep, call, FI_COMPLETION);
	while (should_retry(loop, ret));
	if (ret)
		return ret;
	do
		ret = fi_cq_read(loop->endpoint.cq, &entry, 1);
	while (should_retry(loop, ret));
	if (ret == -FI_EAVAIL && fi_cq_readerr(loop->endpoint.cq, &entry, 0) > 0)
		return -entry.err;
	return ret < 0 ? ret : 0;
}

/* The buffers are static, since a call that has not completed may still use them. */
static void try_strided(struct loop *loop, struct trial *trial)
{
	static const uint64_t operands[] = {1, 2}, expected[] = {1, 0, 2};
	static const struct fi_ratchet_layout ends = {.block_length = sizeof(uint64_t),
						      .dimension_count = 1,
						      .dimensions = {{2, 2 * sizeof(uint64_t)}}};
	static uint64_t memory[3];
	static struct fi_context2 context;
	struct registration region;
	ssize_t ret = endpoint_register(&loop->endpoint, memory, sizeof(memory), FI_HMEM_SYSTEM,
					REMOTE_ACCESS, &region);

	if (ret) {
		fail(trial, "cannot register memory", ret);
		return;
	}
	ret = post_and_await(loop,
			     &(struct fi_ratchet_strided){.size = sizeof(struct fi_ratchet_strided),
							  .datatype = FI_UINT64,
							  .op = FI_SUM,
							  .dest_addr = loop->self,
							  .addr = region.remote.address,
							  .key = region.remote.key,
							  .remote_layout = &ends,
							  .buf = operands,
							  .context = &context});
	fi_close(&region.mr->fid);
	if (ret)
		fail(trial, "a strided sum failed", ret);
	else
		conclude(trial, memcmp(memory, expected, sizeof(memory)) == 0,
			 "RMA and atomics over a pattern or a list of blocks");
}

static int open_loop(struct loop *loop)
{
	struct endpoint *endpoint = &loop->endpoint;
	struct fi_info *hints = endpoint_hints("ratchet", FI_ATOMIC | FI_RMA);
	struct endpoint_name name;
	int ret;

	hints->domain_attr->name = strdup("cpu");
	ret = endpoint_find(endpoint, hints, NULL);
	fi_freeinfo(hints);
	if (!ret)
		ret = endpoint_open(endpoint);
	if (!ret)
		ret = endpoint_name(endpoint, &name);
	if (!ret)
		ret = endpoint_add_peer(endpoint, &name, &loop->self);
	loop->deadline = clock_now() + PATIENCE;
	return ret;
}

static bool open_table(struct loop *loop, const char *name, void *table, struct trial *trial)
{
	int ret = fi_open_ops(&loop->endpoint.domain->fid, name, 0, table, NULL);

	if (ret)
		fail(trial, "this build of the provider lacks them", ret);
	return !ret;
}

void survey_try_extensions(struct survey *survey)
{
	struct loop loop = {0};
	int ret;

	/* These are meant for the job, whose files and totals this endpoint must not join. */
	unsetenv("FI_RATCHET_TRACE");
	unsetenv("FI_RATCHET_STATS");
	ret = open_loop(&loop);
	if (ret) {
		fail(&survey->mapped, "cannot open an endpoint", ret);
		survey->strided = survey->mapped;
	}
	if (!ret && open_table(&loop, FI_RATCHET_MAPPED_OPS, &loop.mapped, &survey->mapped))
		try_mapped(&loop, &survey->mapped);
	if (!ret && open_table(&loop, FI_RATCHET_STRIDED_OPS, &loop.strided, &survey->strided))
		try_strided(&loop, &survey->strided);
	endpoint_close(&loop.endpoint);
}
