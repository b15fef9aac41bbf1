/* A call holds every member's lock, so that no message comes between its search and its post. */
#include "prov/engine/shared_receives.h"

#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>

#include "prov/engine/submit.h"

void rt_shared_receives_open(struct rt_shared_receives *shared)
{
	*shared = (struct rt_shared_receives){0};
	rt_list_init(&shared->posted);
}

void rt_shared_receives_close(struct rt_shared_receives *shared)
{
	while (!rt_list_empty(&shared->posted))
		free(rt_list_pop(&shared->posted));
	rt_engine_set_clear(&shared->members);
}

int rt_shared_receives_join(struct rt_shared_receives *shared, struct rt_engine *engine,
			    uint64_t flags)
{
	struct rt_engine_set *members = &shared->members;
	bool agrees;

	rt_lock(&members->lock);
	agrees = !members->count || members->engines[0]->av_table == engine->av_table;
	rt_unlock(&members->lock);
	if (!agrees)
		return -FI_EINVAL;
	engine->rx.shared = shared;
	engine->rx.has_borrowed = true;
	engine->rx.shared_flags = flags;
	return rt_engine_set_add(members, engine);
}

void rt_shared_receives_leave(struct rt_shared_receives *shared, struct rt_engine *engine)
{
	rt_lock(&engine->lock);
	engine->rx.shared = NULL;
	rt_unlock(&engine->lock);
	rt_engine_set_remove(&shared->members, engine);
}

static void lock_all(struct rt_engine_set *members)
{
	rt_lock(&members->lock);
	for (size_t i = 0; i < members->count; i++)
		rt_lock(&members->engines[i]->lock);
}

static void unlock_all(struct rt_engine_set *members)
{
	for (size_t i = 0; i < members->count; i++)
		rt_unlock(&members->engines[i]->lock);
	rt_unlock(&members->lock);
}

/* The member that reports what concerns none in particular, or NULL. One with a queue is best. */
static struct rt_engine *reporter(const struct rt_engine_set *members)
{
	struct rt_engine *counting = NULL;

	for (size_t i = 0; i < members->count; i++) {
		struct rt_engine *member = members->engines[i];

		if (member->started && member->reports.receive)
			return member;
		if (member->started && !counting && member->reports.counters[RT_COUNTED_RECEIVE])
			counting = member;
	}
	return counting;
}

static int post_to(struct rt_engine *engine, struct rt_receive_post post)
{
	post.flags |= engine->rx.shared_flags;
	return rt_submit_receive_locked(engine, &post);
}

static int keep(struct rt_shared_receives *shared, const struct rt_receive_post *post,
		const struct rt_pattern *pattern)
{
	struct rt_receive *receive = malloc(sizeof(*receive));

	if (!receive)
		return -FI_ENOMEM;
	rt_match_describe(receive, post);
	receive->pattern = *pattern;
	rt_lock(&shared->lock);
	rt_list_append(&shared->posted, &receive->node);
	rt_unlock(&shared->lock);
	return 0;
}

static int post_locked(struct rt_shared_receives *shared, const struct rt_receive_post *post)
{
	const struct rt_engine_set *members = &shared->members;
	struct rt_pattern pattern = {.tag = post->tag, .ignore = post->ignore};
	bool is_claim = (post->flags & (FI_PEEK | FI_CLAIM)) == FI_CLAIM;
	int ret = 0;

	rt_assert_held(&shared->members.lock);
	if (!is_claim && post->source != FI_ADDR_UNSPEC)
		ret = members->count ? rt_match_read_pattern(members->engines[0], post, &pattern)
				     : -FI_ENOAV;
	if (ret)
		return ret;
	for (size_t i = 0; i < members->count; i++) {
		size_t turn = (shared->next_turn + i) % members->count;

		if (!rt_match_would_find(members->engines[turn], post, &pattern))
			continue;
		/* The receive that follows a peek must find the same message. */
		shared->next_turn = (post->flags & FI_PEEK) ? turn : turn + 1;
		return post_to(members->engines[turn], *post);
	}
	if (is_claim)
		return -FI_ENOMSG;
	if (!(post->flags & FI_PEEK))
		return keep(shared, post, &pattern);
	return reporter(members) ? post_to(reporter(members), *post) : -FI_ENOCQ;
}

ssize_t rt_shared_receives_post(struct rt_shared_receives *shared,
				const struct rt_receive_post *post)
{
	int ret;

	/* Its parts would end under different locks. */
	if (post->flags & FI_MULTI_RECV)
		return -FI_EBADFLAGS;
	lock_all(&shared->members);
	ret = post_locked(shared, post);
	unlock_all(&shared->members);
	return ret;
}

static struct rt_receive *take_by_context(struct rt_shared_receives *shared, const void *context)
{
	rt_list_each(node, &shared->posted) {
		struct rt_receive *receive = rt_container(node, struct rt_receive, node);

		if (receive->context == context) {
			rt_list_remove(node);
			return receive;
		}
	}
	return NULL;
}

void rt_shared_receives_cancel(struct rt_shared_receives *shared, void *context)
{
	struct rt_receive *receive;

	lock_all(&shared->members);
	rt_lock(&shared->lock);
	receive = take_by_context(shared, context);
	rt_unlock(&shared->lock);
	if (receive && reporter(&shared->members))
		rt_receive_cancel(reporter(&shared->members), receive);
	else
		free(receive);
	unlock_all(&shared->members);
}
