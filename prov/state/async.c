/* What a job holds up: its peer's acknowledgement and loss, and its region's closing. */
#include "prov/state/async.h"

#include <assert.h>

#include "prov/state/peer.h"

static size_t weight_of(const struct rt_job *job)
{
	return sizeof(*job) + job->work.length;
}

static bool save(struct rt_job *job)
{
	struct rt_gpu_work *work = &job->work;

	job->saved = malloc(work->compare ? 2 * work->length : work->length);
	if (!job->saved)
		return false;
	if (work->operand)
		work->operand = memcpy(job->saved, work->operand, work->length);
	if (work->compare)
		work->compare =
			memcpy((char *)job->saved + work->length, work->compare, work->length);
	return true;
}

static void charge(struct rt_peer *peer, struct rt_job *job)
{
	peer->jobs.count++;
	if (!job->from_record)
		return;
	job->sequence = peer->inbound.sequence;
	peer->jobs.from_record_count++;
	peer->jobs.bytes += weight_of(job);
	rt_list_append(&peer->jobs.from_records, &job->peer_node);
}

static void discharge(struct rt_peer *peer, struct rt_job *job)
{
	assert(peer->jobs.count && peer->jobs.count >= peer->jobs.from_record_count);
	peer->jobs.count--;
	if (job->from_record) {
		peer->jobs.from_record_count--;
		peer->jobs.bytes -= weight_of(job);
		rt_list_remove(&job->peer_node);
		rt_peer_resume(peer);
	}
	rt_peer_needs_flush(peer);
}

struct rt_job *rt_jobs_begin(struct rt_engine *engine, const struct rt_job *model, bool saves)
{
	struct rt_job *job = rt_pool_get(&engine->jobs.pool);

	rt_assert_held(&engine->lock);
	if (!job)
		return NULL;
	*job = *model;
	job->saved = NULL;
	if (saves && !save(job)) {
		rt_pool_put(&engine->jobs.pool, job);
		return NULL;
	}
	if (job->peer)
		charge(job->peer, job);
	if (job->region)
		atomic_fetch_add(&job->region->jobs, 1);
	engine->jobs.count++;
	if (!job->ends_at_once)
		rt_keeper_alert(&engine->keeper);
	return job;
}

void rt_jobs_end(struct rt_engine *engine, struct rt_job *job, const void *result)
{
	rt_assert_held(&engine->lock);
	assert(engine->jobs.count);
	job->finish(engine, job, result);
	if (job->peer)
		discharge(job->peer, job);
	if (job->region)
		atomic_fetch_sub(&job->region->jobs, 1);
	engine->jobs.count--;
	free(job->saved);
	rt_pool_put(&engine->jobs.pool, job);
}

void rt_jobs_init(struct rt_jobs *jobs)
{
	rt_pool_init(&jobs->pool, sizeof(struct rt_job), RT_POOL_SPARES);
}

void rt_jobs_close(struct rt_jobs *jobs)
{
	assert(!jobs->count);
	rt_pool_drain(&jobs->pool);
}
