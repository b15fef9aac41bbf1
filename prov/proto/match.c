/* Matches the application's receives against the messages that came first. */
#include "prov/proto/match.h"

#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>

#include "prov/wireup/peers.h"

int rt_match_read_pattern(struct rt_engine *engine, const struct rt_receive_post *post,
			  struct rt_pattern *pattern)
{
	struct rt_av_table_entry entry = {0};
	int ret = 0;

	if (post->source != FI_ADDR_UNSPEC)
		ret = rt_av_table_get(engine->av_table, post->source, &entry);
	*pattern = (struct rt_pattern){entry.address.identity, post->tag, post->ignore};
	return ret;
}

void rt_match_describe(struct rt_receive *receive, const struct rt_receive_post *post)
{
	rt_list_init(&receive->node);
	receive->context = post->context;
	receive->flags = post->flags;
	rt_cursor_set(&receive->buffer, post->iov, post->iov_count);
	receive->capacity = rt_iov_length(post->iov, post->iov_count);
	receive->places = post->places;
	receive->received = 0;
	receive->copies = (struct rt_copies){0};
	receive->has_ended = false;
	receive->error = 0;
	receive->whole = NULL;
	receive->part_start = NULL;
	receive->open_parts = 0;
	receive->has_been_cut = false;
	receive->multi_state = RT_MULTI_POSTED;
}

static struct rt_receive *receive_new(struct rt_engine *engine, const struct rt_receive_post *post)
{
	struct rt_receive *receive = rt_pool_get(&engine->rx.pool);

	if (receive)
		rt_match_describe(receive, post);
	return receive;
}

static struct rt_message *find_matching(struct rt_list *messages, const struct rt_pattern *pattern)
{
	rt_list_each(node, messages) {
		struct rt_message *message = rt_container(node, struct rt_message, node);

		if (rt_pattern_matches(pattern, &message->envelope))
			return message;
	}
	return NULL;
}

static struct rt_message *find_claimed(struct rt_engine *engine, const void *context)
{
	rt_list_each(node, &engine->rx.claimed) {
		struct rt_message *message = rt_container(node, struct rt_message, node);

		if (message->claim == context)
			return message;
	}
	return NULL;
}

bool rt_match_would_find(struct rt_engine *engine, const struct rt_receive_post *post,
			 const struct rt_pattern *pattern)
{
	if ((post->flags & (FI_PEEK | FI_CLAIM)) == FI_CLAIM)
		return find_claimed(engine, post->context);
	return find_matching(&rt_match_lists_for(engine, post->flags)->messages, pattern);
}

static void message_free(struct rt_message *message)
{
	rt_list_remove(&message->node);
	free(message);
}

int rt_match_receive(struct rt_engine *engine, const struct rt_receive_post *post,
		     const struct rt_pattern *pattern)
{
	struct rt_match_lists *lists = rt_match_lists_for(engine, post->flags);
	struct rt_receive *receive = receive_new(engine, post);

	rt_assert_held(&engine->lock);
	if (!receive)
		return -FI_ENOMEM;
	receive->pattern = *pattern;
	rt_list_append(&lists->receives, &receive->node);

	rt_list_each(node, &lists->messages) {
		struct rt_message *message = rt_container(node, struct rt_message, node);
		enum rt_match match;

		if (!rt_pattern_matches(pattern, &message->envelope))
			continue;
		match = rt_receive_match(engine, receive, &message->envelope, message->payload);
		if (match != RT_MATCH_NO_ROOM)
			message_free(message);
		if (match != RT_MATCH_TAKEN_AND_OPEN)
			break;
	}
	return 0;
}

static void report_found(struct rt_engine *engine, void *context, const struct rt_message *message)
{
	struct rt_completion completion =
		rt_receive_completion(engine, context, &message->envelope);

	rt_completions_push(engine->reports.receive, &completion);
}

static void report_not_found(struct rt_engine *engine, const struct rt_receive_post *post)
{
	struct rt_completion completion = {
		.entry = {.op_context = post->context,
			  .flags = FI_RECV | FI_TAGGED,
			  .tag = post->tag},
		.source = FI_ADDR_NOTAVAIL,
		.error = FI_ENOMSG,
	};

	rt_completions_push(engine->reports.receive, &completion);
}

void rt_match_discard(struct rt_engine *engine, struct rt_message *message)
{
	rt_receive_drop(engine, &message->envelope);
	message_free(message);
}

void rt_match_peek(struct rt_engine *engine, const struct rt_receive_post *post,
		   const struct rt_pattern *pattern)
{
	struct rt_message *message = find_matching(&engine->rx.tagged.messages, pattern);

	if (!message) {
		report_not_found(engine, post);
		return;
	}
	if (engine->trace)
		rt_receive_trace(engine, &message->envelope, post->flags);
	report_found(engine, post->context, message);
	if (post->flags & FI_DISCARD) {
		rt_match_discard(engine, message);
	} else if (post->flags & FI_CLAIM) {
		message->claim = post->context;
		rt_list_move(&engine->rx.claimed, &message->node);
	}
}

int rt_match_claim(struct rt_engine *engine, const struct rt_receive_post *post)
{
	struct rt_message *message = find_claimed(engine, post->context);
	struct rt_receive *receive;

	if (!message)
		return -FI_ENOMSG;
	if (post->flags & FI_DISCARD) {
		report_found(engine, post->context, message);
		rt_match_discard(engine, message);
		return 0;
	}
	receive = receive_new(engine, post);
	if (!receive)
		return -FI_ENOMEM;
	rt_receive_match(engine, receive, &message->envelope, message->payload);
	message_free(message);
	return 0;
}

/* The message may have outlived its sender, so the peer is needed only if it has not come. */
int rt_match_expect(struct rt_engine *engine, const struct rt_receive_post *post, uint64_t identity)
{
	struct rt_pattern pattern = {identity, post->tag, 0};
	struct rt_message *message = find_matching(&engine->tasks.messages, &pattern);
	struct rt_receive *receive;
	struct rt_peer *peer;
	int ret = message ? 0 : rt_peer_named(engine, post->source, identity, &peer);

	rt_assert_held(&engine->lock);
	if (ret)
		return ret;
	receive = receive_new(engine, post);
	if (!receive)
		return -FI_ENOMEM;
	receive->pattern = pattern;
	if (message) {
		rt_receive_match(engine, receive, &message->envelope, message->payload);
		message_free(message);
		return 0;
	}
	receive->envelope = (struct rt_envelope){0};
	rt_list_append(&peer->incoming.expected, &receive->node);
	if (rt_peer_is_on_network(peer))
		rt_peer_monitor(peer);
	return 0;
}

static bool cancel_in(struct rt_engine *engine, struct rt_match_lists *lists, void *context)
{
	rt_list_each(node, &lists->receives) {
		struct rt_receive *receive = rt_container(node, struct rt_receive, node);

		if (receive->context == context) {
			rt_receive_cancel(engine, receive);
			return true;
		}
	}
	return false;
}

void rt_match_cancel(struct rt_engine *engine, void *context)
{
	rt_assert_held(&engine->lock);
	if (!cancel_in(engine, &engine->rx.tagged, context))
		cancel_in(engine, &engine->rx.untagged, context);
}
