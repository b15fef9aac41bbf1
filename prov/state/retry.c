/* An engine's list of work to try again. */
#include "prov/state/retry.h"

#include "prov/state/engine.h"

void rt_retry_later(struct rt_engine *engine, struct rt_retry *retry)
{
	rt_assert_held(&engine->lock);
	rt_list_append_once(&engine->pending.retries, &retry->node);
	rt_engine_note_work(engine);
	rt_thread_alert(&engine->thread);
}

void rt_retry_all(struct rt_engine *engine)
{
	struct rt_list due;

	rt_list_init(&due);
	rt_list_each(node, &engine->pending.retries)
		rt_list_move(&due, node);
	while (!rt_list_empty(&due)) {
		struct rt_retry *retry = rt_container(rt_list_pop(&due), struct rt_retry, node);

		retry->attempt(retry);
	}
}
