/*
 * The local rail's state, shared by its data path (local.c), the life of its links (link.c) and
 * their opening (handshake.c).
 */
#ifndef RT_RAIL_LOCAL_LOCAL_H
#define RT_RAIL_LOCAL_LOCAL_H

#include "prov/base/compiler.h"
#include "prov/rail/local/ring.h"
#include "prov/rail/rail.h"

enum {
	RT_LOCAL_SLOTS = 64,
	/* One slow reader may hold this many of a sender's slots. */
	RT_LOCAL_LINK_SLOTS = 8,
	/* The number of the slot that each link has to itself, for when slow readers hold all. */
	RT_LOCAL_OWN_SLOT = RT_LOCAL_SLOTS,
	RT_LOCAL_LARGEST_PAGE = 64 * 1024,
	RT_LOCAL_BATCH_SIZE = 1024,
};

/* The bits of a doorbell. Each from RT_BELL_RINGS up stands for some of the parked rings. */
enum rt_bell {
	/* Set by its owner: whoever rings must also write to the socket. */
	RT_BELL_ASLEEP,
	/* A handshake has news on a socket. */
	RT_BELL_SOCKET,
	RT_BELL_RINGS,
	RT_BELL_END = 64,
};

#define RT_BELL(bit) (UINT64_C(1) << (bit) % RT_BELL_END)

/* Each endpoint has one, which all its peers map. */
struct rt_local_shared {
	struct rt_presence presence;
	/* Peers set bits here, so that neither side makes a system call while this one polls. */
	_Alignas(RT_RING_SEPARATION) _Atomic uint64_t doorbell;
	/* Outgoing frames that are too large for a ring. */
	struct {
		_Alignas(RT_RING_SEPARATION) uint8_t bytes[RT_FRAME_MAX];
	} slots[RT_LOCAL_SLOTS];
};

/* Each link has one, made by the side that connects. Of each pair, the first is that side's. */
struct rt_local_rings {
	union {
		struct rt_ring rings[2];
		uint8_t pages[RT_LOCAL_LARGEST_PAGE];
	};
	/* Whole pages, which take memory only while they are in use. */
	uint8_t own_slots[2][2 * RT_LOCAL_LARGEST_PAGE];
};

enum rt_local_state {
	/* Accepted, and unknown to the owner until its CM data arrives. */
	RT_LOCAL_ACCEPTED,
	RT_LOCAL_AWAITING_ANSWER,
	RT_LOCAL_AWAITING_SEGMENTS,
	/* The kernel has refused to pass this side's segments, for now. */
	RT_LOCAL_SENDING_SEGMENTS,
	RT_LOCAL_UP,
	RT_LOCAL_DOWN,
	/* Given up by the owner, but the peer may still be reading the slots lent to it. */
	RT_LOCAL_CLOSING,
};

/* A slot is the peer's until it has consumed the ring up to `end`. */
struct rt_local_loan {
	uint32_t slot;
	uint32_t end;
};

struct rt_local_link {
	struct rt_link link;
	enum rt_local_state state;
	int socket;
	bool is_acceptor;
	struct rt_cm_data answer;
	struct rt_local_rings *rings;
	struct rt_local_shared *peer_shared;
	struct rt_ring_writer writer;
	struct rt_ring_reader reader;
	uint64_t cma_proof;
	/* 0 if CMA cannot access its memory. */
	pid_t peer_process;
	/* The reserved frame is in the slot of the next loan. */
	bool reserved_slot;
	bool own_slot_is_lent;
	bool own_slot_has_pages;
	bool heard_lately;
	/* The last poll found a frame. */
	bool streaming;
	struct rt_local_loan loans[RT_LOCAL_LINK_SLOTS];
	uint32_t loans_made;
	uint32_t loans_returned;
	struct rt_list node;
	/*
	 * On the rail's `polled` or `parked`; or before it is up, on `unidentified` or `sending`.
	 */
	struct rt_list polled_node;
	/* For its stay on one of those two. */
	uint64_t deadline;
	/* The reserved frame, if it is small enough for the ring. */
	_Alignas(uint64_t) uint8_t draft[RT_RING_ENTRY_MAX];
};

struct rt_local {
	struct rt_rail rail;
	int listener;
	int epoll;
	/* Given up for a moment to turn a peer away when the process has no other descriptor. */
	int spare_fd;
	/* When to poll the listener again, after it could not be served at all. Or RT_NEVER. */
	uint64_t listens_at;
	/* When the kernel last took descriptors for a peer. */
	uint64_t passed_at;
	/* For how long it may take none. */
	uint64_t patience;
	int shared_fd;
	/* The owner's file of mapped regions. */
	int regions_fd;
	struct rt_local_shared *shared;
	uint32_t polls;
	struct rt_list links;
	/* The links whose rings are not parked. */
	struct rt_list polled;
	/* The others, by their bit of the doorbell; and how many parkings there have been. */
	struct rt_list parked[RT_BELL_END];
	uint32_t parkings;
	struct rt_list unidentified;
	struct rt_list sending;
	/* A stack, so that the slots in use are few and warm. */
	uint32_t free_slots[RT_LOCAL_SLOTS];
	size_t free_slot_count;
	/* The value of `polls` when every link was last searched for slots. */
	uint32_t searched_at;
};

static inline struct rt_local *rt_local_of(struct rt_rail *rail)
{
	return rt_container(rail, struct rt_local, rail);
}

static inline struct rt_local_link *rt_local_link_of(struct rt_link *link)
{
	return rt_container(link, struct rt_local_link, link);
}

static inline void rt_local_return_slot(struct rt_local_link *link, uint32_t slot)
{
	struct rt_local *local = rt_local_of(link->link.rail);

	if (slot == RT_LOCAL_OWN_SLOT)
		link->own_slot_is_lent = false;
	else
		local->free_slots[local->free_slot_count++] = slot;
}

/* local.c */
size_t rt_local_poll(struct rt_rail *rail);
void rt_local_ring_doorbell(struct rt_local_link *link, uint32_t bit);

/* Publishes the entry that has been written to the link's ring. */
static RT_INLINE void rt_local_mark(struct rt_local_link *link, uint32_t end, uint32_t note)
{
	uint32_t bit = rt_ring_mark(&link->writer, end, note);

	if (bit)
		rt_local_ring_doorbell(link, bit);
}

/* link.c */
void rt_local_start_polling(struct rt_local_link *link);
/* Takes the socket, and closes it on failure. */
struct rt_local_link *rt_local_link_new(struct rt_local *local, int socket,
					enum rt_local_state state);
void rt_local_link_come_up(struct rt_local_link *link);
void rt_local_link_fail(struct rt_local_link *link, int error);
void rt_local_link_free(struct rt_local_link *link);
void rt_local_disconnect(struct rt_link *link);
size_t rt_local_housekeep(struct rt_rail *rail);

/* handshake.c */
int rt_local_connect(struct rt_rail *rail, const struct rt_rail_contact *contact,
		     const struct rt_cm_data *cm_data, struct rt_link **link);
void rt_local_accept(struct rt_local *local);
/* The socket of a link that is not yet up is readable. */
void rt_local_continue_handshake(struct rt_local_link *link);
/* Does what no event announces, and returns when it is next due. */
uint64_t rt_local_retry_handshakes(struct rt_local *local);

#endif
