/*
 * A collective's message has the group's name as its CQ data, and as its tag the name mixed with
 * the generation and a sequence number. A member at which the group fails revokes it: it tells the
 * members at each power of two from it, and they do the same, so that nobody waits for ever.
 *
 * One that leaves tells them in the same way how many collectives it has started. The others may
 * still be finishing those, and the group fails at whoever starts more.
 */
#include "prov/coll/group.h"

#include <assert.h>
#include <rdma/fi_errno.h>

#include "prov/base/log.h"
#include "prov/conn/outbound.h"
#include "prov/proto/flush.h"
#include "prov/proto/match.h"
#include "prov/proto/post.h"
#include "prov/wireup/peers.h"

enum {
	SEQUENCE_BITS = 40
};

#define SEQUENCE_MASK ((UINT64_C(1) << SEQUENCE_BITS) - 1)
#define GENERATION_MASK (UINT64_MAX >> SEQUENCE_BITS)
#define REVOCATION SEQUENCE_MASK
#define HARMONY (SEQUENCE_MASK - 1)
/* With the count in its low 32 bits. Collectives have the numbers below it. */
#define DEPARTURE (UINT64_C(1) << (SEQUENCE_BITS - 1))

/* So that no group has an address vector's index as its address. */
#define FIRST_ADDRESS (UINT64_C(1) << 62)

/* It lasts as long as the engine, since it tells late messages from early ones. */
struct rt_group_name {
	uint64_t hash;
	uint64_t joins;
	struct rt_list groups;
};

static uint64_t tag_of(const struct rt_group *group, uint64_t sequence)
{
	return group->name->hash ^ (group->generation << SEQUENCE_BITS | sequence);
}

uint64_t rt_group_next_tag(struct rt_group *group)
{
	return tag_of(group, group->next_sequence++ % DEPARTURE);
}

uint64_t rt_group_harmony_tag(const struct rt_group *group)
{
	return tag_of(group, HARMONY);
}

struct rt_group *rt_group_hold(struct rt_group *group)
{
	group->references++;
	return group;
}

void rt_group_release(struct rt_group *group)
{
	assert(group->references);
	if (--group->references)
		return;
	rt_list_remove(&group->failed_node);
	free(group->harmony);
	free(group);
}

static struct rt_group_name *name_of(const struct rt_group *group)
{
	struct rt_table *names = &group->engine->tasks.group_names;
	uint64_t hash = group->size;
	struct rt_group_name *name;

	for (uint32_t i = 0; i < group->size; i++)
		hash = rt_mix(hash ^ group->members[i].identity);
	name = rt_table_get(names, hash);
	if (name)
		return name;
	name = calloc(1, sizeof(*name));
	if (!name || rt_table_put(names, hash, name)) {
		free(name);
		return NULL;
	}
	name->hash = hash;
	rt_list_init(&name->groups);
	return name;
}

static int read_members(struct rt_group *group, const fi_addr_t *addresses)
{
	struct rt_engine *engine = group->engine;
	struct rt_table seen = {0};
	int ret = 0;

	for (uint32_t i = 0; i < group->size && !ret; i++) {
		struct rt_av_table_entry entry;

		ret = rt_av_table_get(engine->av_table, addresses[i], &entry);
		if (ret || rt_table_get(&seen, entry.address.identity)) {
			rt_warn("member %u of a group %s\n", i,
				ret ? "is not in the address vector" : "is in it twice");
			ret = -FI_EINVAL;
			break;
		}
		group->members[i] = (struct rt_member){addresses[i], entry.address.identity};
		if (entry.address.identity == engine->address.identity)
			group->rank = i;
		ret = rt_table_put(&seen, entry.address.identity, group);
	}
	rt_table_clear(&seen);
	return ret;
}

int rt_group_new(struct rt_engine *engine, const fi_addr_t *addresses, size_t count,
		 struct rt_group **result)
{
	struct rt_group *group = calloc(1, sizeof(*group) + count * sizeof(*group->members));
	int ret;

	if (!group)
		return -FI_ENOMEM;
	group->engine = engine;
	group->references = 1;
	group->rank = RT_NO_RANK;
	group->size = (uint32_t)count;
	rt_list_init(&group->name_node);
	rt_list_init(&group->failed_node);
	ret = read_members(group, addresses);
	if (ret)
		rt_group_release(group);
	else
		*result = group;
	return ret;
}

static struct rt_group *find_generation(const struct rt_group_name *name, uint64_t generation)
{
	rt_list_each(node, &name->groups) {
		struct rt_group *group = rt_container(node, struct rt_group, name_node);

		if (group->generation == generation)
			return group;
	}
	return NULL;
}

/* Its sender is in a collective that this member will never finish. */
static void answer_with_revocation(struct rt_engine *engine, const struct rt_envelope *envelope)
{
	struct rt_peer *peer = rt_table_get(&engine->peers.by_identity, envelope->identity);
	struct rt_record record = {
		.head = {.type = RT_RECORD_EAGER,
			 .flags = RT_RECORD_COLLECTIVE | RT_RECORD_TAGGED | RT_RECORD_CQ_DATA},
		.message.tag =
			envelope->cq_data ^ ((envelope->tag ^ envelope->cq_data) | REVOCATION),
		.cq_data = envelope->cq_data,
	};

	if (peer && peer->state == RT_PEER_UP && rt_eager_allowed(0, peer->outgoing.eager_bytes) &&
	    rt_outbound_reply(peer, &record))
		peer->outgoing.eager_bytes += RT_EAGER_CHARGE;
}

static void check_limit(struct rt_group *group)
{
	if (group->has_limit && rt_before(group->limit, group->started))
		rt_group_fail(group, FI_ECONNABORTED);
}

void rt_group_count_start(struct rt_group *group)
{
	group->started++;
	check_limit(group);
}

static void take_departure(struct rt_group *group, uint32_t limit)
{
	if (group->error || (group->has_limit && !rt_before(limit, group->limit)))
		return;
	group->has_limit = true;
	group->limit = limit;
	rt_list_append_once(&group->engine->tasks.failed_groups, &group->failed_node);
	rt_engine_note_work(group->engine);
	check_limit(group);
}

/*
 * Acts on a revocation or a departure. Returns true if no collective will ever receive this
 * message.
 */
static bool intercept(struct rt_engine *engine, const struct rt_envelope *envelope)
{
	const struct rt_group_name *name =
		rt_table_get(&engine->tasks.group_names, envelope->cq_data);
	uint64_t plain = envelope->tag ^ envelope->cq_data, generation = plain >> SEQUENCE_BITS;
	struct rt_group *group = name ? find_generation(name, generation) : NULL;
	bool revokes = (plain & SEQUENCE_MASK) == REVOCATION, is_over;
	bool departs = (plain & SEQUENCE_MASK & ~(uint64_t)UINT32_MAX) == DEPARTURE;

	if (group && revokes)
		rt_group_fail(group, FI_ECONNABORTED);
	if (group && departs) {
		take_departure(group, (uint32_t)plain);
		return true;
	}
	is_over = group ? group->error
			: name && ((generation - name->joins) & GENERATION_MASK) >
					  GENERATION_MASK / 2;
	if (is_over && !revokes && !departs)
		answer_with_revocation(engine, envelope);
	return is_over;
}

bool rt_groups_take_message(struct rt_peer *peer, const struct rt_record *record)
{
	struct rt_engine *engine = peer->engine;
	struct rt_envelope envelope;

	if (!rt_receive_read_envelope(peer, record, &envelope))
		return false;
	rt_list_each(node, &peer->incoming.expected) {
		struct rt_receive *receive = rt_container(node, struct rt_receive, node);

		if (receive->pattern.tag == envelope.tag) {
			rt_receive_match(engine, receive, &envelope, record->payload);
			return true;
		}
	}
	if (intercept(engine, &envelope))
		rt_receive_drop(engine, &envelope);
	else
		rt_receive_keep(peer, &engine->tasks.messages, &envelope, record->payload);
	return true;
}

static void intercept_unmatched(struct rt_engine *engine)
{
	rt_list_each(node, &engine->tasks.messages) {
		struct rt_message *message = rt_container(node, struct rt_message, node);

		if (intercept(engine, &message->envelope))
			rt_match_discard(engine, message);
	}
}

static int enrol(struct rt_group *group)
{
	struct rt_tasks *tasks = &group->engine->tasks;

	group->address = FIRST_ADDRESS + tasks->joins++;
	group->name = name_of(group);
	if (!group->name || rt_table_put(&tasks->groups, group->address, group))
		return -FI_ENOMEM;
	group->generation = group->name->joins & GENERATION_MASK;
	return 0;
}

int rt_group_join(struct rt_group *group, void (*report)(struct rt_task *task), void *context)
{
	struct rt_engine *engine = group->engine;
	struct rt_task *task = rt_task_new(engine, FI_COLLECTIVE, context);
	int ret = task ? enrol(group) : -FI_ENOMEM;

	rt_assert_held(&engine->lock);
	if (!ret)
		ret = rt_task_plan(task, group, &(struct rt_collective){.kind = FI_BARRIER});
	if (ret) {
		rt_table_remove(&engine->tasks.groups, group->address);
		if (task)
			rt_task_free(task);
		return ret;
	}
	group->name->joins++;
	rt_list_append(&group->name->groups, &group->name_node);
	group->joining = task;
	task->report = report;
	intercept_unmatched(engine);
	rt_task_launch(task);
	return 0;
}

static void report_nothing(struct rt_task *task)
{
	(void)task;
}

void rt_group_leave(struct rt_group *group)
{
	struct rt_engine *engine = group->engine;

	rt_assert_held(&engine->lock);
	if (group->joining)
		group->joining->report = report_nothing;
	if (group->active_count || group->is_harmonizing)
		rt_group_fail(group, FI_ECANCELED);
	take_departure(group, group->started);
	rt_table_remove(&engine->tasks.groups, group->address);
	rt_list_remove(&group->name_node);
	rt_groups_revoke_failed(engine);
	if (!group->error)
		group->error = FI_ECANCELED;
	intercept_unmatched(engine);
	rt_flush_all(engine);
	rt_tasks_report_complete(engine);
	rt_group_release(group);
}

struct rt_group *rt_group_find(struct rt_engine *engine, fi_addr_t address)
{
	return engine->started ? rt_table_get(&engine->tasks.groups, address) : NULL;
}

uint32_t rt_group_rank_of(const struct rt_group *group, fi_addr_t address)
{
	if (address < group->size && group->members[address].address == address)
		return (uint32_t)address;
	for (uint32_t i = 0; i < group->size; i++)
		if (group->members[i].address == address)
			return i;
	return RT_NO_RANK;
}

/* `task` is NULL if nobody waits for the send. */
static int send_step(struct rt_group *group, struct rt_task *task, uint64_t tag,
		     const struct rt_step *step)
{
	const struct rt_member *member = &group->members[step->rank];
	struct iovec iov = {(void *)step->from, step->length};
	struct rt_peer *peer;
	struct rt_post post;
	int ret = rt_peer_named(group->engine, member->address, member->identity, &peer);

	if (ret || peer->state > RT_PEER_UP)
		return ret ? ret : peer->error;
	rt_post_init(&post, RT_FOR_TASK | FI_COLLECTIVE | FI_TAGGED | FI_SEND | FI_REMOTE_CQ_DATA,
		     member->address, task, group->name->hash);
	post.tag = tag;
	post.length = step->length;
	post.datatype = task ? task->datatype : 0;
	post.source = (struct rt_buffers){&iov, 1, NULL};
	return rt_post_for_task(group->engine, &post);
}

int rt_group_transfer(struct rt_task *task, const struct rt_step *step)
{
	const struct rt_member *member = &task->group->members[step->rank];
	struct iovec iov = {step->to, step->length};
	struct rt_receive_post post = {.flags = RT_FOR_TASK | FI_COLLECTIVE,
				       .source = member->address,
				       .context = task,
				       .tag = task->tag,
				       .iov = &iov,
				       .iov_count = 1};

	return step->kind == RT_STEP_SEND ? send_step(task->group, task, task->tag, step)
					  : rt_match_expect(task->engine, &post, member->identity);
}

void rt_group_fail(struct rt_group *group, int error)
{
	assert(error > 0);
	if (group->error)
		return;
	rt_warn("a collective group has failed: %s\n", fi_strerror(error));
	group->error = error;
	rt_list_append_once(&group->engine->tasks.failed_groups, &group->failed_node);
	rt_engine_note_work(group->engine);
}

static void tell_neighbours(struct rt_group *group, uint64_t sequence)
{
	uint64_t tag = tag_of(group, sequence);

	for (uint32_t distance = 1; distance < group->size; distance *= 2) {
		uint32_t above = (group->rank + distance) % group->size;
		uint32_t below = (group->rank + group->size - distance) % group->size;

		send_step(group, NULL, tag, &(struct rt_step){.rank = above});
		send_step(group, NULL, tag, &(struct rt_step){.rank = below});
	}
}

static void cancel_receives(struct rt_peer *peer, const struct rt_group *group)
{
	rt_list_each(node, &peer->incoming.expected) {
		struct rt_receive *receive = rt_container(node, struct rt_receive, node);
		const struct rt_task *task = receive->context;

		if (task->group == group)
			rt_receive_cancel(peer->engine, receive);
	}
}

static void revoke_group(struct rt_group *group)
{
	struct rt_engine *engine = group->engine;

	rt_list_each(node, &engine->peers.all)
		cancel_receives(rt_container(node, struct rt_peer, node), group);
	intercept_unmatched(engine);
	tell_neighbours(group, REVOCATION);
}

size_t rt_groups_revoke_failed(struct rt_engine *engine)
{
	struct rt_list *failed = &engine->tasks.failed_groups;
	size_t count = 0;

	for (; !rt_list_empty(failed); count++) {
		struct rt_group *group =
			rt_container(rt_list_pop(failed), struct rt_group, failed_node);

		if (group->error)
			revoke_group(group);
		else
			tell_neighbours(group, DEPARTURE | group->limit);
	}
	return count;
}

void rt_groups_discard(struct rt_engine *engine)
{
	while (!rt_list_empty(&engine->tasks.messages))
		free(rt_list_pop(&engine->tasks.messages));
	rt_table_each(slot, &engine->tasks.group_names)
		free(slot->value);
	rt_table_clear(&engine->tasks.group_names);
	rt_table_clear(&engine->tasks.groups);
}
