/*
 * Sorts and posts a list's atomics. Short ones to one peer form a run, which is many requests on
 * the wire and one operation here. The rest are posted one by one.
 */
#include "prov/coll/atomic_list.h"

#include <rdma/fi_errno.h>

#include "prov/base/log.h"
#include "prov/coll/task.h"
#include "prov/proto/post.h"
#include "prov/wireup/peers.h"

enum {
	/* The target serves one run while the next is made. */
	RUN_MAX = 256
};

static bool is_on_gpu(const struct rt_listed_atomic *atomic)
{
	const struct rt_post_places *places = &atomic->places;

	return places->source.any_gpu | places->compare.any_gpu | places->result.any_gpu;
}

static bool fits_a_run(const struct rt_listed_atomic *atomic)
{
	return !atomic->result && atomic->remote.len <= sizeof(uint64_t) && !is_on_gpu(atomic) &&
	       atomic->remote.len == rt_datatypes[atomic->datatype].size;
}

/* Order matters only among one peer's. Until the list is sorted, `run` is an atomic's place. */
static int by_peer(const void *first, const void *second)
{
	const struct rt_listed_atomic *one = first, *other = second;

	if (one->identity != other->identity)
		return one->identity < other->identity ? -1 : 1;
	return one->run < other->run ? -1 : 1;
}

int rt_atomic_list_route(struct rt_task *task)
{
	struct rt_listed_atomic *atomics = task->atomics;
	uint32_t run = 0;

	for (uint32_t i = 0; i < task->atomic_count; i++) {
		struct rt_peer *peer;
		int ret = rt_peer_at(task->engine, atomics[i].destination, &peer);

		if (!ret && peer->state > RT_PEER_UP)
			ret = peer->error;
		if (ret) {
			rt_warn("atomic %u of a list has no peer: %s\n", i, fi_strerror(-ret));
			return ret;
		}
		atomics[i].identity = peer->identity;
		atomics[i].run = i;
	}
	qsort(atomics, task->atomic_count, sizeof(*atomics), by_peer);

	for (size_t i = task->atomic_count; i--;) {
		if (run && atomics[i].destination != atomics[i + 1].destination)
			run = 0;
		run = fits_a_run(&atomics[i]) ? run + 1 : 0;
		atomics[i].run = run;
	}
	return 0;
}

bool rt_atomic_list_is_for_idle_peers(const struct rt_task *task)
{
	for (size_t i = 0; i < task->atomic_count; i++) {
		const struct rt_peer *peer =
			rt_table_get(&task->engine->peers.by_identity, task->atomics[i].identity);

		if (peer && peer->outgoing.counted)
			return false;
	}
	return true;
}

static int post_atomic(struct rt_task *task, const struct rt_listed_atomic *atomic)
{
	size_t length = atomic->remote.len;
	struct iovec buffers[] = {
		{atomic->operand, length}, {atomic->compare, length}, {atomic->result, length}};
	struct rt_post post;

	rt_post_init(&post,
		     RT_FOR_TASK | FI_MORE | FI_ATOMIC | (atomic->result ? FI_READ : FI_WRITE),
		     atomic->destination, task, 0);
	post.length = length;
	post.datatype = atomic->datatype;
	post.op = atomic->op;
	post.source = (struct rt_buffers){&buffers[0], atomic->operand != NULL, NULL};
	post.compare = (struct rt_buffers){&buffers[1], atomic->compare != NULL, NULL};
	post.result = (struct rt_buffers){&buffers[2], atomic->result != NULL, NULL};
	post.remote = &atomic->remote;
	post.remote_count = 1;
	if (is_on_gpu(atomic))
		post.places = &atomic->places;
	return rt_post_for_task(task->engine, &post);
}

void rt_atomic_list_post(struct rt_task *task)
{
	const struct rt_listed_atomic *atomic = task->atomics, *end = atomic + task->atomic_count;

	task->pending = 1;
	while (atomic < end) {
		size_t run = rt_min(atomic->run, RUN_MAX);
		int ret;

		task->pending++;
		if (run > 1 && rt_post_run(task->engine, task, atomic, run)) {
			atomic += run;
			continue;
		}
		ret = post_atomic(task, atomic++);
		if (ret)
			rt_task_take_end(task, -ret, RT_NAK_NONE);
	}
	rt_task_take_end(task, 0, RT_NAK_NONE);
}
