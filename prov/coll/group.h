/*
 * A group is the members of collectives. Its name is a hash of their identities, and its generation
 * counts the earlier joins of that name, so members agree on both without a message.
 * The engine's lock guards groups, and every function here is called under it.
 */
#ifndef RT_COLL_GROUP_H
#define RT_COLL_GROUP_H

#include "prov/coll/task.h"
#include "prov/state/peer.h"

enum {
	RT_MEMBERS_MAX = 1 << 20
};

#define RT_NO_RANK UINT32_MAX

struct rt_member {
	fi_addr_t address;
	uint64_t identity;
};

struct rt_group {
	struct rt_engine *engine;
	/* One for the application until it leaves, and one for each task. */
	size_t references;
	/* What the application calls it. */
	fi_addr_t address;
	struct rt_group_name *name;
	uint64_t generation;
	uint64_t next_sequence;
	/* A positive FI_E* number once it has failed, which is for ever. */
	int error;
	size_t active_count;
	/* Collectives started here, and the fewest that a member which has left had started. */
	uint32_t started;
	uint32_t limit;
	bool has_limit;
	/* The join's task, until that has been reported. */
	struct rt_task *joining;
	/* NULL until it is first harmonized. */
	struct rt_harmony *harmony;
	bool is_harmonizing;
	/*
	 * Among the name's groups until it is left, and among the engine's failed ones while it has
	 * a failure or a limit to pass on.
	 */
	struct rt_list name_node;
	struct rt_list failed_node;

	uint32_t rank;
	uint32_t size;
	struct rt_member members[];
};

/* The caller must then join it, or release it. Its rank is RT_NO_RANK if this is no member. */
int rt_group_new(struct rt_engine *engine, const fi_addr_t *addresses, size_t count,
		 struct rt_group **group);

/* `report` gets a task with this context, when every member has joined or the group has failed. */
int rt_group_join(struct rt_group *group, void (*report)(struct rt_task *task), void *context);

/* Gives up the application's reference. Collectives that are active fail, at every member. */
void rt_group_leave(struct rt_group *group);

/* Returns NULL unless this engine has joined it. */
struct rt_group *rt_group_find(struct rt_engine *engine, fi_addr_t address);
uint32_t rt_group_rank_of(const struct rt_group *group, fi_addr_t address);

struct rt_group *rt_group_hold(struct rt_group *group);
void rt_group_release(struct rt_group *group);

/* The group fails if a member has left without starting this collective. */
void rt_group_count_start(struct rt_group *group);

uint64_t rt_group_next_tag(struct rt_group *group);
uint64_t rt_group_harmony_tag(const struct rt_group *group);

/* Posts a send or a receive. On success, rt_task_take_end follows. */
int rt_group_transfer(struct rt_task *task, const struct rt_step *step);

/* This only marks the group, so it is safe anywhere. rt_groups_revoke_failed does the rest. */
void rt_group_fail(struct rt_group *group, int error);
size_t rt_groups_revoke_failed(struct rt_engine *engine);

/* A collective's message. Returns false if the peer broke the protocol. */
bool rt_groups_take_message(struct rt_peer *peer, const struct rt_record *record);

/* At the end, after the tasks. */
void rt_groups_discard(struct rt_engine *engine);

#endif
