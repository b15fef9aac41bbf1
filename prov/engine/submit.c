/* Takes the engine's lock for a call, and makes progress if the call is refused or is a peek. */
#include "prov/engine/submit.h"

#include <assert.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>

#include "prov/device/gpu_queue.h"
#include "prov/engine/fast_path.h"
#include "prov/engine/progress.h"
#include "prov/proto/flush.h"
#include "prov/proto/post.h"
#include "prov/state/trace.h"

static RT_INLINE ssize_t end_call(struct rt_engine *engine, int ret)
{
	/* Progress makes room for a caller that only retries, and ends a run of FI_MORE. */
	if (ret)
		rt_progress_locked(engine);
	rt_unlock(&engine->lock);
	return ret;
}

RT_NOINLINE RT_FLATTEN ssize_t rt_submit(struct rt_engine *engine, const struct rt_post *post)
{
	rt_lock(&engine->lock);
	return end_call(engine, rt_post_operation(engine, post));
}

static RT_NOINLINE RT_FLATTEN ssize_t finish_short(struct rt_engine *engine,
						   const struct rt_short_atomic *atomic,
						   enum rt_call call)
{
	return end_call(engine, rt_post_short(engine, atomic, call));
}

RT_FLATTEN ssize_t rt_submit_short(struct rt_engine *engine, const struct rt_short_atomic *atomic,
				   enum rt_call call)
{
	rt_lock(&engine->lock);
	if (call == RT_CALL_COMPARE || !rt_fast_path_post(engine, atomic, call))
		return finish_short(engine, atomic, call);
	rt_unlock(&engine->lock);
	return 0;
}

RT_COLD ssize_t rt_submit_refuse(struct rt_engine *engine, ssize_t error)
{
	rt_lock(&engine->lock);
	rt_flush_all(engine);
	rt_unlock(&engine->lock);
	return error;
}

static int receive(struct rt_engine *engine, const struct rt_receive_post *post)
{
	struct rt_pattern pattern;
	int ret;

	if (!engine->started)
		return -FI_EOPBADSTATE;
	if ((post->flags & (FI_PEEK | FI_DISCARD)) && !engine->reports.receive)
		return -FI_ENOCQ;
	if ((post->flags & (FI_PEEK | FI_CLAIM)) == FI_CLAIM)
		return rt_match_claim(engine, post);

	ret = rt_match_read_pattern(engine, post, &pattern);
	if (ret)
		return ret;
	if (!(post->flags & FI_PEEK))
		return rt_match_receive(engine, post, &pattern);
	rt_progress_locked(engine);
	rt_match_peek(engine, post, &pattern);
	return 0;
}

/* A peek is a way to wait. */
static RT_NOINLINE int receive_traced(struct rt_engine *engine, const struct rt_receive_post *post)
{
	int ret;

	if (post->flags & FI_PEEK)
		rt_trace_enter_poll(engine->trace);
	else
		rt_trace_enter_post(engine->trace);
	ret = receive(engine, post);
	rt_trace_leave(engine->trace, true);
	return ret;
}

int rt_submit_receive_locked(struct rt_engine *engine, const struct rt_receive_post *post)
{
	int ret = engine->trace ? receive_traced(engine, post) : receive(engine, post);

	rt_assert_held(&engine->lock);
	assert(!rt_on_progress_thread);
	rt_flush_all(engine);
	if (post->places.any_gpu)
		rt_gpu_queues_launch(engine);
	return ret;
}

ssize_t rt_submit_receive(struct rt_engine *engine, const struct rt_receive_post *post)
{
	int ret;

	rt_lock(&engine->lock);
	ret = rt_submit_receive_locked(engine, post);
	rt_unlock(&engine->lock);
	return ret;
}

void rt_submit_cancel(struct rt_engine *engine, void *context)
{
	rt_lock(&engine->lock);
	rt_match_cancel(engine, context);
	rt_unlock(&engine->lock);
}
