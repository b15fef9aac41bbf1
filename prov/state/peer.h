/* What an engine knows about one other endpoint. The engine's lock guards all of it. */
#ifndef RT_STATE_PEER_H
#define RT_STATE_PEER_H

#include "prov/state/engine.h"

enum {
	/*
	 * Of a peer's async ops. One that keeps to its window reaches it only with many small
	 * pieces.
	 */
	RT_ASYNC_BYTES_MAX = RT_WINDOW
};

/* A peer's state only advances through this list. */
enum rt_peer_state {
	RT_PEER_CONNECTING,
	RT_PEER_UP,
	/* A link has ended. Frames that had arrived are still applied. */
	RT_PEER_DRAINING,
	/* The protocol cannot go on, so frames are ignored. */
	RT_PEER_BROKEN,
	/* Its links are closed and its operations have failed. */
	RT_PEER_LOST,
};

enum rt_lane {
	RT_LANE_REQUESTS,
	RT_LANE_MESSAGES,
	RT_LANE_END,
};

enum rt_fin_state {
	RT_FIN_NONE,
	RT_FIN_DUE,
	RT_FIN_SENT,
	RT_FIN_ACKED,
};

/* While this side closes or exits (engine/linger.c). */
struct rt_lingering {
	enum rt_fin_state fin;
	/* The peer is closing too, and so needs nothing more. */
	bool is_closing;
	bool was_owed;
	bool is_unconfirmed;
	/* For how long the acknowledgement has stood at this. */
	uint32_t acked;
	uint64_t waited;
};

/* Frames to the peer (conn/outbound.c). */
struct rt_outbound {
	/* Among the engine's unflushed peers. */
	struct rt_list node;
	/* The open frame, if `link` is set. Each pass of progress sends it. */
	struct rt_link *link;
	uint8_t *frame;
	size_t used;
	/* For records, and with a stamp. */
	size_t room;
	size_t capacity;

	uint32_t sequence;
	uint32_t acked;
	/*
	 * For its further links. It never shrinks, since even an empty frame must be within the
	 * window.
	 */
	uint32_t extra_window;
	/* For the next frame's header. */
	uint32_t flags;
	uint32_t ack_sent;
	uint32_t served_sent;
	bool ack_due;
	/* Some link owes a link ack or has `flags_due`. */
	bool links_due;
	bool rail_full;
	/* A send waits for the rail to give back all that was lent, so nothing more is. */
	bool recalls_tails;
	/* Replies that found no room, their number, and the result bytes that they hold. */
	struct rt_list backlog;
	size_t backlog_count;
	size_t backlog_results;
};

/* Frames from the peer (conn/inbound.c, engine/dispatch.c). */
struct rt_inbound {
	/* Among the engine's holding peers. */
	struct rt_list node;
	uint32_t sequence;
	/* Of the frame being applied, or NULL. */
	struct rt_link *link;
	/* Copies of frames that came early, or must wait for the application or a GPU. */
	struct rt_list held;
	/* A served count, from a frame without records, that waits for `late_sequence`. */
	bool has_late;
	uint32_t late_sequence;
	uint32_t late_served;
	/* A FIN is acknowledged once every frame before this sequence number has arrived. */
	bool has_fin;
	uint32_t fin_sequence;
	uint64_t last_pass;
	/* The next record is an atomic, which only the application's own call may apply. */
	bool awaits_call;
	/* Payloads copied from or to its memory, in this pass. */
	uint32_t copies;
	uint64_t copying_pass;
	/* Applies the held frames again, while the receive queue is full or a lock is held. */
	struct rt_retry resuming;
	/*
	 * The application answered its last message before it polled again, and may well do so
	 * again.
	 */
	bool is_answered_at_once;
	/* Sends the acknowledgement that has waited for that answer since this pass. */
	struct rt_retry acknowledging;
	uint64_t acknowledging_since;
};

/* Operations to the peer (proto/). Each is on one list. */
struct rt_outgoing {
	struct rt_list fenced;
	struct rt_list lanes[RT_LANE_END];
	/* Requests that have begun to leave, oldest first. The last may be `issuing`. */
	struct rt_list requested;
	struct rt_operation *issuing;
	/* Sends that wait for a CTS; that are sending their payload; that wait for an ack. */
	struct rt_list offered;
	struct rt_list streaming;
	struct rt_list unconfirmed;
	/* The buffers that the peer may reach by RDMA, whose operations are on those lists. */
	struct rt_list zcopy;
	/*
	 * On one node: zero-copy bytes not known to be copied, and those of them before
	 * `zcopy_mark`.
	 */
	uint32_t zcopy_bytes;
	uint32_t marked_bytes;
	uint32_t zcopy_mark;
	/*
	 * The sequence numbers past the last zero-copy record, and past the last send that
	 * completed as it left.
	 */
	uint32_t zcopy_end;
	uint32_t completed_end;

	/* Operations past the fence and not yet complete. */
	size_t active;
	/* Operations that count against the transmit depth. */
	size_t counted;
	/* Sends that do not, since their RTS has left. */
	size_t offers;
	size_t batched_bytes;
	/* On a network: when the last call ended, and how many have come close together. */
	uint64_t last_post;
	uint32_t streak;
	uint32_t requests_completed;
	/* For a peer with a NIC: the highest served count in any frame, applied or not. */
	uint32_t served_seen;
	size_t results_due;
	size_t eager_bytes;
	/*
	 * A NIC's atomics would overtake the messages before a fence, until this is acknowledged.
	 */
	bool has_unfenced_messages;
	bool has_fenced_messages;
	uint32_t fence_position;
};

/* Operations from the peer (proto/target.c, proto/receive.c). */
struct rt_incoming {
	uint32_t served;
	/* Of the request being served. */
	bool refused;
	/*
	 * The origin is gone with a buffer of a zero-copy transfer, so every later request stays
	 * refused.
	 */
	bool is_cut_off;
	/* For the next stamp. */
	bool used_gpu;
	size_t request_bytes;
	/* The layout of a strided request, or NULL. */
	struct rt_scatter *scatter;
	/* Bytes of the next piece that were applied before it had to wait for a lock. */
	size_t piece_done;
	/* The pass of progress in which the processor last applied a piece of it, or 0. */
	uint64_t atomic_pass;
	/* Bytes of a strided request that are still to come, while it is served by rows. */
	uint64_t strided_bytes;
	/* The next piece has waited for a recall, and so starts no other. */
	bool has_awaited_recall;
	uint64_t counted_keys[RT_IOV_LIMIT];
	size_t counted_key_count;
	/* Its number as a user of single-use regions, or 0 until it names one. */
	uint64_t user;
	/* Pieces of requests that are async ops, and the one device that has them all. */
	size_t pending_pieces;
	unsigned int pending_place;
	struct rt_list transfers;
	/* One of its async ops only stands for the steps of a bounce (device/bounce.c). */
	bool is_bouncing;

	/* Collectives' receives that wait for a message, and any that wait for a payload. */
	struct rt_list expected;
	struct rt_list rendezvous;
	/* Eager bytes whose credit the peer has not got back, and how many of them are consumed. */
	size_t eager_bytes;
	size_t eager_consumed;
	/* RTS records that have had no CTS. */
	size_t offers;
};

/* The peer's regions that this engine has looked up, and the other way round (proto/rkey.c). */
struct rt_rkeys {
	struct rt_table known;
	uint32_t invalidations_seen;
	/* Invalidations that are confirmed once no atomic is in flight to the peer's NIC. */
	struct rt_list unconfirmed;
	struct rt_table cached_by_peer;
	uint32_t invalidations_sent;
};

/* zcopy/relay.c */
struct rt_relaying {
	/*
	 * As the target: the transfer that is under way if there is a link, and the piece asked
	 * for.
	 */
	struct rt_link *link;
	const struct rt_rdma *rdma;
	struct rt_rail_work *work;
	size_t offset;
	uint64_t number;
	struct rt_retry asking;
	/* A piece that has come, and waits for a pass that may change the application's memory. */
	void *piece;
	struct rt_retry placing;
	/* As the origin: the last request. */
	struct rt_relay request;
	struct rt_link *request_link;
	struct rt_retry answering;
};

/* conn/ping.c and engine/timeout.c */
struct rt_liveness {
	struct rt_list node;
	/* It has been monitored for a whole tick. */
	bool is_counting;
	/* Frames with RT_FRAME_ACK_SOON have left, or have come; and an announcement has come. */
	bool awaits_ack;
	bool owes_ack;
	bool was_announced;
	/* While the first is so: for how long the acknowledgement has stood at this. */
	uint32_t acked;
	uint64_t unacked_time;
	uint64_t silence;
	uint64_t stranded_time;
	uint64_t since_ping;
	uint64_t ping_interval;
	/* The two sequence numbers at the last tick. */
	uint32_t sent;
	uint32_t applied;
	/* A ping has overtaken frames: up to where they should and did arrive, and for how long. */
	bool has_gap;
	uint32_t announced;
	uint32_t arrived;
	uint64_t gap_time;
	/* When it was last pinged, and the shortest time that a pong has taken, or 0. */
	uint64_t pinged_at;
	uint64_t round_trip;
};

/* conn/lateness.c */
struct rt_lateness {
	/* Among the engine's awaited peers. */
	struct rt_list node;
	/* It is late `patience` after `since`, unless it is heard after the pass `heard`. */
	uint64_t since;
	uint64_t patience;
	uint64_t heard;
	bool has_pulse;
	uint32_t pulse;
};

/* conn/resend.c and wireup/failover.c */
struct rt_failover {
	/* Copies of the frames that are not yet acknowledged, oldest first. */
	struct rt_list kept;
	struct rt_retry recovering;
};

/* First contact (wireup/connect.c). */
struct rt_connect {
	/* All zeros until the application has named the peer, if the peer connected first. */
	struct rt_address address;
	/* Which receive context of that endpoint this engine has connected to. */
	uint8_t context;
	bool was_redirected;
	/* Among the engine's `retrying`, until `due`. */
	struct rt_list node;
	uint64_t due;
	/* Between rounds. */
	uint64_t pause;
	/* A bit for each of the address's contacts: in this round, and for good. */
	uint8_t tried;
	uint8_t refused;
	/* It listened on this node at the last attempt. */
	bool is_local;
	/* This side has tried to connect to it over a network. */
	bool has_initiated;
	/*
	 * A failure that says more than a timeout would, or 0; and when a shortage was first met.
	 */
	int cause;
	uint64_t short_since;
	struct rt_retry settling;
};

enum rt_idling_state {
	RT_IDLING_NONE,
	RT_IDLING_OFFERED,
	/* The peer has agreed, and this side is about to hang up or release it. */
	RT_IDLING_AGREED,
	/* The peer has been released, and its agreement still waits behind other records. */
	RT_IDLING_WITHDRAWN,
	/* This side has agreed, and sends no records. */
	RT_IDLING_BOUND,
};

/* Ending an idle session (wireup/idle.c). */
struct rt_idling {
	enum rt_idling_state state;
	/* The sequence number past the offer. */
	uint32_t position;
	/* One has ended since `state` last changed. */
	bool has_lost_link;
	/* Why its last link has ended while this side was bound, and in which pass. */
	int error;
	uint64_t ended_pass;
	struct rt_retry ending;
	/* `inbound.last_pass`, at its last turn. */
	uint64_t heard;
};

/* How the application last named it. */
struct rt_naming {
	struct rt_address address;
	uint8_t context;
};

/* The peer's rails, for opening links to them again (wireup/multirail.c). */
struct rt_reconnect {
	struct rt_rail_contact *contacts;
	size_t count;
	uint64_t next_try;
	uint64_t interval;
};

/* The peer's links (conn/). */
struct rt_links {
	struct rt_list all;
	/* The one for small frames, and those that share the large ones. */
	struct rt_link *best;
	/*
	 * `best` if the peer is up on this node, with no NIC, trace or debug log. Otherwise NULL.
	 */
	struct rt_link *fast;
	struct rt_link *stripes[RT_NETWORK_RAILS_MAX];
	size_t stripe_count;
	/* How many this side has opened. */
	uint32_t opened;
	/* The peer has listed its rails. */
	bool has_listed;
	struct rt_reconnect reconnect;
};

/* What the hellos have settled (wireup/hello.c, wireup/handshake.c). */
struct rt_session {
	uint64_t id;
	/* 0 until a hello has come. */
	uint64_t peer_id;
	/* The identity under which the peer knows this engine, if it has connected. */
	uint64_t known_as;
	uint64_t features;
	uint32_t nic_datatypes;
	uint16_t nudge_port;
	uint8_t hello_flags;
	bool foreign_long_double;
};

struct rt_peer {
	struct rt_engine *engine;
	enum rt_peer_state state;
	/* Why it failed, as a negative FI_E* number. */
	int error;
	uint64_t identity;
	/* The identity that applications know it by: its scalable endpoint's, or else its own. */
	uint64_t owner;
	/* Of the newest address table entry through which the application has used it. */
	uint64_t serial;

	struct rt_session session;
	struct rt_links links;
	struct rt_outbound outbound;
	struct rt_inbound inbound;
	struct rt_outgoing outgoing;
	struct rt_incoming incoming;
	struct rt_peer_async_ops async_ops;
	/* NULL unless it has a NIC (proto/offload.c). */
	struct rt_offload *offload;
	struct rt_rkeys rkeys;
	/* NULL until a request names one of its mapped regions. */
	struct rt_attachment *attachment;
	struct rt_connect connecting;
	struct rt_liveness liveness;
	struct rt_lateness lateness;
	struct rt_failover failover;
	struct rt_relaying relaying;
	struct rt_lingering lingering;
	struct rt_idling idling;
	struct rt_naming naming;
	/* The last that it sent. */
	struct rt_stamp stamp;

	/* Among the engine's peers, and among its failing ones. */
	struct rt_list node;
	struct rt_list failing_node;
};

/* The peer is all zeros. rt_peer_new also initialises the parts that have timers. */
void rt_peer_init(struct rt_peer *peer, struct rt_engine *engine, uint64_t identity);

void rt_peer_set_state(struct rt_peer *peer, enum rt_peer_state state);

/* Its best link has changed. */
void rt_peer_choose_fast_link(struct rt_peer *peer);

/* These only mark the peer, so they are safe anywhere. rt_peer_reap does the rest. */
void rt_peer_drain(struct rt_peer *peer, int error);
void rt_peer_break(struct rt_peer *peer, int error, const char *reason);

/* What the held frames were waiting for may be over, so the next pass tries them again. */
void rt_peer_resume(struct rt_peer *peer);

/* Something is left for the application's next call, so a thread that is blocked must be woken. */
static inline void rt_peer_await_call(struct rt_peer *peer)
{
	rt_list_append_once(&peer->engine->pending.holding, &peer->inbound.node);
	rt_engine_note_work(peer->engine);
}

static inline void rt_peer_needs_flush(struct rt_peer *peer)
{
	rt_list_append_once(&peer->engine->pending.unflushed, &peer->outbound.node);
}

/* Subjects the peer to the timeout, until nothing more is awaited from it. */
static inline void rt_peer_monitor(struct rt_peer *peer)
{
	rt_list_append_once(&peer->engine->pending.monitored, &peer->liveness.node);
}

/* It is up, and this side has not agreed to end the session. */
static inline bool rt_peer_is_open(const struct rt_peer *peer)
{
	return peer->state == RT_PEER_UP && peer->idling.state != RT_IDLING_BOUND;
}

static inline bool rt_peer_is_on_network(const struct rt_peer *peer)
{
	return peer->links.best && peer->links.best->rail->is_network;
}

/* Neither this nor rt_peer_is_on_network holds while the peer has no link. */
static inline bool rt_peer_is_on_node(const struct rt_peer *peer)
{
	return peer->links.best && !peer->links.best->rail->is_network;
}

static inline bool rt_link_carries_frames(const struct rt_link *link)
{
	return link->purpose == RT_PURPOSE_FRAMES && link->is_up;
}

#endif
