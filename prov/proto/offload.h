/* The origin's side of the NIC route: atomics that go straight to the target's NIC. */
#ifndef RT_PROTO_OFFLOAD_H
#define RT_PROTO_OFFLOAD_H

#include "prov/proto/post.h"

/* A peer's, once it has said which NIC it has. */
struct rt_direct {
	struct rt_peer *peer;
	struct rt_rail_contact contact;
	char name[RT_RAIL_NAME_SIZE];
	uint32_t native_ops[RT_DATATYPE_COUNT];
	/* No rail of this engine reaches the NIC, so atomics go in frames. */
	bool is_unreachable;
	/* Before it is up too. Atomics wait for that until the deadline. */
	struct rt_link *link;
	uint64_t deadline;
	/* For how long the NIC has owed an answer. */
	uint64_t silence;
	struct rt_operation *operation;
	/* The region of the last atomic to go this way, while `run.link` is set and it is not
	 * recalled. */
	const struct rt_region_facts *recent_facts;
	uint64_t recent_key;
	struct rt_nic_run run;
};

enum rt_path {
	RT_PATH_FRAMES,
	RT_PATH_NIC,
	/* The peer is flushed again when it is known. */
	RT_PATH_UNKNOWN,
};

void rt_direct_learn(struct rt_peer *peer, const struct rt_rail_list *list,
		     const struct rt_rail_contact *contact);

/* How atomics on a datatype reach a peer's host memory. The first call starts to connect. */
enum rt_path rt_direct_path(struct rt_peer *peer, unsigned int datatype);

bool rt_direct_is_native(const struct rt_direct *direct, enum rt_path path, unsigned int datatype,
			 unsigned int op);

/*
 * For the request at the head of its lane, to a peer with a NIC. Returns RT_PATH_NIC if it has
 * been started there, and RT_PATH_UNKNOWN if it must wait, as it does to change paths.
 */
enum rt_path rt_direct_offer(struct rt_operation *operation);

/* A short cut for a lone native element in the recent region. Nothing is queued ahead of it. */
bool rt_direct_start_at_once(struct rt_operation *operation, const struct rt_post *post);

void rt_direct_lose_link(struct rt_peer *peer, struct rt_link *link, int error);

/* The peer's links are closed. */
void rt_direct_discard(struct rt_peer *peer);

/* Messages complete before they arrive, so atomics after a fence follow them in frames. */
void rt_direct_note_fence(struct rt_peer *peer);

#endif
