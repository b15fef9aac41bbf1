/*
 * The receiver's side of messages, from their arrival to the receive's completion. Called under the
 * engine's lock.
 */
#ifndef RT_PROTO_RECEIVE_H
#define RT_PROTO_RECEIVE_H

#include "prov/state/peer.h"

/* What a message says about itself. */
struct rt_envelope {
	/* The sender may be lost before the match, so it is named and not pointed to. */
	uint64_t identity;
	uint64_t session_id;
	/* The identity that applications know the sender by. */
	uint64_t source;
	/* FI_MSG or FI_TAGGED, and FI_REMOTE_CQ_DATA. */
	uint64_t flags;
	uint64_t tag;
	uint64_t cq_data;
	size_t length;
	/* The sender's id for a payload that it still has, or 0 if the payload came along. */
	uint64_t offer;
	/* Where that payload may be pulled from, or 0. */
	uint64_t address;
};

/* A message that no receive has matched. */
struct rt_message {
	struct rt_list node;
	struct rt_envelope envelope;
	/* The context of the peek that claimed it. */
	void *claim;
	uint8_t payload[];
};

/* Which messages a receive takes. */
struct rt_pattern {
	/* 0 for any sender. */
	uint64_t identity;
	uint64_t tag;
	uint64_t ignore;
};

enum rt_multi_state {
	RT_MULTI_POSTED,
	/* It takes no more messages, and is released with the last that it has. */
	RT_MULTI_FULL,
	RT_MULTI_CANCELLED,
};

struct rt_receive {
	struct rt_list node;
	struct rt_pattern pattern;
	void *context;
	/* Those of its rt_receive_post, and any that a shared receive gets from its engine. */
	uint64_t flags;
	struct rt_cursor buffer;
	union rt_places places;
	size_t capacity;

	/* Once matched. */
	struct rt_envelope envelope;
	size_t received;
	/* By a GPU or by RDMA. If the message has ended, only these remain. */
	struct rt_copies copies;
	bool has_ended;
	/* The first that it has met, other than a device's. */
	int error;

	/* A multi-receive buffer is cut into parts, one receive for each message. */
	struct rt_receive *whole;
	void *part_start;
	size_t open_parts;
	bool has_been_cut;
	enum rt_multi_state multi_state;
};

enum rt_match {
	/* The message is taken, and the receive stays posted for more. */
	RT_MATCH_TAKEN_AND_OPEN,
	RT_MATCH_TAKEN,
	/* The message is not taken, and the multi-receive buffer is no longer posted. */
	RT_MATCH_NO_ROOM,
};

struct rt_shared_receives {
	struct rt_engine_set members;
	/* Under `members.lock`: where a search starts, so that no member's messages starve. */
	size_t next_turn;
	/* Guards the list. Taken after an engine's lock. */
	struct rt_lock lock;
	struct rt_list posted;
};

void rt_rx_init(struct rt_rx *rx);
void rt_rx_close(struct rt_rx *rx);

static inline bool rt_pattern_matches(const struct rt_pattern *pattern,
				      const struct rt_envelope *envelope)
{
	return !((pattern->tag ^ envelope->tag) & ~pattern->ignore) &&
	       (!pattern->identity || pattern->identity == envelope->source);
}

static inline struct rt_match_lists *rt_match_lists_for(struct rt_engine *engine, uint64_t flags)
{
	return flags & FI_TAGGED ? &engine->rx.tagged : &engine->rx.untagged;
}

/* These return false if the peer broke the protocol. */
bool rt_receive_message(struct rt_peer *peer, const struct rt_record *record);
bool rt_receive_payload(struct rt_peer *peer, const struct rt_record *record);

/* Charges the peer for the message. Returns false if it has no such credit. */
bool rt_receive_read_envelope(struct rt_peer *peer, const struct rt_record *record,
			      struct rt_envelope *envelope);

/* Gives a message to a posted receive whose pattern it matches. */
enum rt_match rt_receive_match(struct rt_engine *engine, struct rt_receive *receive,
			       const struct rt_envelope *envelope, const void *payload);

/* Copies an unmatched message to the end of the list. */
void rt_receive_keep(struct rt_peer *peer, struct rt_list *messages,
		     const struct rt_envelope *envelope, const void *payload);

/* Tells the sender that its message will never be received. */
void rt_receive_drop(struct rt_engine *engine, const struct rt_envelope *envelope);

void rt_receive_cancel(struct rt_engine *engine, struct rt_receive *receive);

/* Fails the receives that only this peer could have completed. */
void rt_receive_fail_all(struct rt_peer *peer);

/* The completion of a receive or a peek that found this message. */
struct rt_completion rt_receive_completion(struct rt_engine *engine, void *context,
					   const struct rt_envelope *envelope);

/* The sender's place in the address vector, if the endpoint reports sources. */
fi_addr_t rt_receive_source(struct rt_engine *engine, uint64_t identity);

/* Tells a traced engine that a receive or a peek with these flags has this message. */
void rt_receive_trace(struct rt_engine *engine, const struct rt_envelope *envelope, uint64_t flags);

#endif
