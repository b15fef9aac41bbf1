/*
 * Results from a mapped region are sent after the fact, since a sweep there may stop at any stripe.
 */
#include "prov/proto/host.h"

#include <rdma/fi_errno.h>

#include "prov/base/log.h"
#include "prov/mapped/owned.h"

enum {
	/* Whole elements of any datatype, and little of a caller's stack. */
	RESULTS_AT_ONCE = 4096
};

static bool find_mapped(struct rt_region *region, uintptr_t start, size_t span,
			struct rt_mapped_region *mapped)
{
	return rt_owned_overlaps(region) && rt_owned_find(region, start, span, mapped);
}

bool rt_host_is_uniform(struct rt_region *region, uint64_t address, size_t span)
{
	uintptr_t start = (uintptr_t)rt_region_at(region, address);
	struct rt_mapped_region mapped;

	return !find_mapped(region, start, span, &mapped) ||
	       rt_range_is_inside(mapped.start, mapped.length, start, span);
}

static void start_sweep(struct rt_sweep *sweep, const struct rt_peer *peer,
			const struct rt_record *record, size_t done)
{
	const struct rt_record_head *head = &record->head;
	bool is_atomic = head->type == RT_RECORD_ATOMIC;
	bool fetches = is_atomic ? head->flags & RT_RECORD_READS : head->type == RT_RECORD_READ;
	uintptr_t operand = (uintptr_t)record->payload + done;

	assert(peer->engine->progress.apply_mode >=
		       (is_atomic ? RT_APPLY_ALL : RT_APPLY_ALL_BUT_ATOMICS) ||
	       (is_atomic && (peer->engine->loopback.datatypes & (1U << head->datatype))));
	rt_sweep_start(sweep, peer->engine->target.cpu.set, is_atomic, fetches, head->datatype,
		       head->op, head->length - done);
	rt_walk_start_packed(&sweep->operand, (const void *)operand);
	rt_walk_start_packed(&sweep->compare, (const void *)(operand + rt_padded(head->length)));
	rt_walk_start_packed(&sweep->result, NULL);
}

static int run_unmapped(struct rt_peer *peer, struct rt_sweep *sweep, size_t length, uintptr_t end)
{
	uint8_t *results = sweep->fetches ? rt_host_add_result(peer, (uint32_t)length) : NULL;
	int ret;

	if (sweep->fetches && !results)
		return -FI_ENOMEM;
	rt_walk_start_packed(&sweep->result, results);
	ret = rt_cpu_run(&peer->engine->target.cpu, sweep, length, end);
	if (ret && results)
		memset(results, 0, length);
	return ret;
}

static int run_mapped(struct rt_peer *peer, const struct rt_mapped_region *mapped,
		      struct rt_sweep *sweep, size_t length)
{
	uint8_t buffer[RESULTS_AT_ONCE], *results;
	size_t end = sweep->left - length;
	int ret = 0;

	/* This process's other threads must not wait while this one waits for another process. */
	rt_cpu_release(&peer->engine->target.cpu);
	if (!sweep->fetches)
		return rt_mapped_run(mapped, sweep, length);
	while (sweep->left > end && !ret) {
		size_t before = sweep->left;

		rt_walk_start_packed(&sweep->result, buffer);
		ret = rt_mapped_run(mapped, sweep, rt_min(sweep->left - end, sizeof(buffer)));
		if (sweep->left == before)
			break;
		results = rt_host_add_result(peer, (uint32_t)(before - sweep->left));
		if (!results)
			return -FI_ENOMEM;
		memcpy(results, buffer, before - sweep->left);
	}
	return ret;
}

static bool conclude(struct rt_peer *peer, const struct rt_record *record,
		     const struct rt_sweep *sweep, int ret, size_t *done, enum rt_nak *nak)
{
	size_t now_done = record->head.length - sweep->left;

	if (sweep->is_atomic)
		peer->engine->stats.atomics_by_datatype[sweep->datatype] +=
			(now_done - *done) >> sweep->shift;
	*done = now_done;
	if (ret == -EAGAIN) {
		rt_retry_later(peer->engine, &peer->inbound.resuming);
		return false;
	}
	*nak = !ret ? RT_NAK_NONE : ret == -EKEYREJECTED ? RT_NAK_KEY : RT_NAK_LOCK;
	if (*nak == RT_NAK_LOCK && peer->state < RT_PEER_BROKEN)
		rt_tell_user("an atomic failed, since its shared memory cannot be locked: %s",
			     fi_strerror(-ret));
	return true;
}

/* Applies the elements up to the next edge of a mapped region. */
static int run_to_edge(struct rt_peer *peer, struct rt_sweep *sweep)
{
	uintptr_t at = sweep->target.at, edge = at + sweep->left;
	struct rt_mapped_region mapped;
	bool is_inside = false;
	size_t length;

	if (find_mapped(peer->engine->target.recent_region, at, sweep->left, &mapped)) {
		is_inside = mapped.start <= at;
		edge = is_inside ? mapped.start + mapped.length : mapped.start;
	}
	length = rt_min(rt_sweep_whole_elements(sweep, edge - at), sweep->left);
	return is_inside ? run_mapped(peer, &mapped, sweep, length)
			 : run_unmapped(peer, sweep, length, edge);
}

bool rt_host_serve_atomic(struct rt_peer *peer, const struct rt_record *record, size_t *done,
			  enum rt_nak *nak)
{
	struct rt_sweep sweep;
	int ret = 0;

	start_sweep(&sweep, peer, record, *done);
	rt_walk_start_packed(&sweep.target, rt_region_at(peer->engine->target.recent_region,
							 record->remote.address + *done));
	while (sweep.left && !ret)
		ret = run_to_edge(peer, &sweep);
	return conclude(peer, record, &sweep, ret, done, nak);
}

bool rt_host_serve_layout(struct rt_peer *peer, const struct rt_record *record,
			  struct rt_walk *walk, uintptr_t start, size_t span, size_t *done,
			  enum rt_nak *nak)
{
	struct rt_mapped_region mapped;
	struct rt_sweep sweep;
	int ret;

	start_sweep(&sweep, peer, record, *done);
	sweep.target = *walk;
	if (sweep.is_atomic &&
	    find_mapped(peer->engine->target.recent_region, start, span, &mapped))
		ret = run_mapped(peer, &mapped, &sweep, sweep.left);
	else
		ret = run_unmapped(peer, &sweep, sweep.left, start + span);
	*walk = sweep.target;
	return conclude(peer, record, &sweep, ret, done, nak);
}
