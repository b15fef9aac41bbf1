/*
 * A rail moves frames between endpoints, over links. A link is reliable and keeps its own frames
 * in order. The owner's lock guards a rail and its links: rails take none themselves.
 */
#ifndef RT_RAIL_RAIL_H
#define RT_RAIL_RAIL_H

#include <rdma/fi_domain.h>
#include <stddef.h>
#include <stdint.h>

#include "prov/base/clock.h"
#include "prov/base/list.h"
#include "prov/base/settings.h"
#include "prov/rail/address.h"
#include "prov/rail/locality.h"
#include "prov/rail/presence.h"
#include "prov/rail/rejection.h"

enum {
	/* Every rail carries frames of this size: 64 KiB of payload and its headers. */
	RT_FRAME_MAX = 64 * 1024 + 128,
	RT_RAIL_FDS_MAX = 2,
	/* With the local rail, and the tcp rails on standby. */
	RT_RAILS_MAX = 1 + RT_NETWORK_RAILS_MAX + RT_ADDRESS_CONTACTS,
	/* Connections to one rail that have yet to say who they are. More displace the oldest. */
	RT_UNIDENTIFIED_MAX = 128,
};

/*
 * A connection that has not said who it is by then is closed. A peer's progress thread says so at
 * once.
 */
#define RT_HELLO_TIMEOUT (5 * RT_SECOND)

/* What two endpoints tell each other when a link opens. Rails do not look inside. */
struct rt_cm_data {
	uint64_t words[12];
};

struct rt_rail;

/* How much a link has been given to carry, and how fast it has carried it. */
struct rt_link_meter {
	uint64_t outstanding;
	uint64_t busy_since;
	/* While its rail's count of polls is `polls`, the rail has had none since then. */
	uint64_t unwatched_since;
	uint64_t polls;
	/* Sums over its recent link acks. */
	uint64_t bytes;
	uint64_t time;
	/* Bytes that came the other way, and that the peer has had no link ack for. */
	uint64_t unacked;
};

/* What has passed over a link since its peer was last looked at. */
struct rt_link_health {
	bool was_heard;
	bool has_answered;
	/* Bytes of frames that it has taken. More than one packet needs an announcement. */
	size_t unannounced;
	bool has_announced;
	/*
	 * A ping is yet to be answered, and for this many ticks other links have answered theirs.
	 */
	bool is_pinged;
	uint32_t lag;
};

/* A link's status only advances through this list. */
enum rt_link_status {
	RT_LINK_IN_USE,
	/* Its rail has reported its end. */
	RT_LINK_BROKEN,
	/* Its frames have gone to other links. Those that had arrived on it are still taken. */
	RT_LINK_DRAINING,
	RT_LINK_SILENT,
	/* The peer knows of its end. */
	RT_LINK_RELEASED,
};

struct rt_link {
	struct rt_rail *rail;
	/*
	 * NULL, or shared mappings of the peer's presence and of the first page of its regions'
	 * file.
	 */
	struct rt_presence *peer_presence;
	void *peer_regions;
	/* Frames whose tails the rail may still read. */
	size_t tails;

	/* The rest is for the rail's owner. */
	void *peer;
	struct rt_list peer_node;
	struct rt_list ended_node;
	uint8_t purpose;
	/* The index of the rail at the other end. */
	uint8_t peer_rail;
	bool is_up;
	bool is_standby;
	bool opened_here;
	/* It was opened to a contact from the peer's list of rails. */
	bool is_listed;
	/* For a first contact on a network: which of the address's contacts it was opened to. */
	uint8_t contact;
	/* If it ended before it was up here: why, and in which pass. Its frames may still come. */
	int early_error;
	uint64_t early_pass;
	/* For the next frame that it carries. */
	uint8_t flags_due;
	/* Among the links that its opener has opened to the other side. */
	uint32_t number;
	uint64_t opened_at;
	/* Of the offer made from here, which the answer must name. */
	struct rt_secret proof;
	enum rt_link_status status;
	struct rt_link_health health;
	struct rt_link_meter meter;
};

/* Memory that is registered with a rail. All zeros is none. */
struct rt_registration {
	struct fid_mr *mr;
	void *descriptor;
	/* How peers name its first byte. */
	uint64_t key;
	uint64_t address;
};

static inline void rt_registration_end(struct rt_registration *registration)
{
	if (registration->mr)
		fi_close(&registration->mr->fid);
	*registration = (struct rt_registration){0};
}

/* A fetching atomic on one element, whose value is in a word's low bytes. */
struct rt_rail_atomic {
	uint64_t address;
	uint64_t key;
	unsigned int datatype;
	unsigned int op;
	uint64_t operand;
	uint64_t compare;
	/* The verbs provider before libfabric 2.2 sends a pointer in place of what it points to. */
	bool values_as_pointers;
};

/* An RDMA read or write. A write may end when it has only been queued, as on iWARP. */
struct rt_rdma {
	bool reads;
	/* It follows this same write on its link, moves nothing, and ends when that is in place. */
	bool flushes;
	void *memory;
	void *descriptor;
	size_t length;
	uint64_t address;
	uint64_t key;
};

enum {
	/* The bytes are in place already, and `done` is not called. */
	RT_RDMA_DONE = 1,
	/* For lack of a permission or of registered memory. The link is unharmed. */
	RT_RDMA_IMPOSSIBLE,
};

struct rt_rail_work {
	/* Called inside poll, disconnect or abandon. After an error, its effect is unknown. */
	void (*done)(struct rt_rail_work *work, int error, uint64_t fetched);
};

/*
 * Calls from a rail to its owner, made inside poll and housekeep. They may send, but not
 * disconnect.
 */
struct rt_rail_events {
	/*
	 * A link came in. If this returns 0, the link is the owner's, and `up` or `down` follows.
	 * Otherwise it returns a rejection, which the initiator's `down` reports if it gets
	 * through.
	 */
	int (*offered)(void *owner, struct rt_link *link, const struct rt_cm_data *cm_data,
		       struct rt_cm_data *answer);
	/*
	 * For a rail that must connect before CM data can pass: a word that shows the right to make
	 * this offer, or with NULL, the word to expect. May be NULL, and may be called anywhere.
	 */
	uint64_t (*ticket)(void *owner, const struct rt_cm_data *cm_data);
	/*
	 * Descriptors have run out. Returns true if the owner is about to free some. May be NULL.
	 */
	bool (*makes_room)(void *owner);
	/* The link can send. `answer` is NULL if the link came in. */
	void (*up)(void *owner, struct rt_link *link, const struct rt_cm_data *answer);
	/* The frame is 8-byte aligned and untrusted, and lasts until this returns. */
	void (*frame)(void *owner, struct rt_link *link, const void *frame, size_t size);
	/* The link can send no more. Frames that had arrived may still follow. */
	void (*down)(void *owner, struct rt_link *link, int error);
};

struct rt_rail_ops {
	/* Starts a link; `up` or `down` follows. -FI_EHOSTUNREACH means: try another rail. */
	int (*connect)(struct rt_rail *rail, const struct rt_rail_contact *contact,
		       const struct rt_cm_data *cm_data, struct rt_link **link);
	void (*disconnect)(struct rt_link *link);

	/* Returns `*room` >= `size` bytes for the next frame, or NULL while the link is full. */
	void *(*reserve)(struct rt_link *link, size_t size, size_t *room);
	/* Sends the reserved frame. A failure shows later, as `down`. */
	void (*commit)(struct rt_link *link, size_t size);

	/* Delivers some frames, and returns how many things happened. */
	size_t (*poll)(struct rt_rail *rail);
	/* Does the slow and rare work: connections and their loss. Returns as poll does. */
	size_t (*housekeep)(struct rt_rail *rail);
	/* If true, the next event makes one of `fds` readable, until the next poll or housekeep. */
	bool (*arm)(struct rt_rail *rail);

	/* The owner has disconnected its links. */
	void (*close)(struct rt_rail *rail);

	int (*register_memory)(struct rt_rail *rail, void *memory, size_t size, uint64_t access,
			       struct rt_registration *registration);
	/* Work is refused with -FI_EAGAIN while a link is full. `rdma` may return an RT_RDMA_*. */
	int (*rdma)(struct rt_link *link, const struct rt_rdma *rdma, struct rt_rail_work *work);
	/* Whether the peer's RDMA can reach this side. NULL if it always can. */
	bool (*allows_rdma)(struct rt_link *link);

	/* Only network rails have the rest. */

	/*
	 * As commit, but the frame goes on with a tail, which must last until the peer has it or
	 * the link is disconnected. Only for a rail that `takes_tails`.
	 */
	void (*commit_with_tail)(struct rt_link *link, size_t size, const void *tail,
				 size_t tail_size);
	/* What the core provider claims, which is not to be trusted. */
	bool (*has_atomic)(struct rt_rail *rail, unsigned int datatype, unsigned int op);
	int (*atomic)(struct rt_link *link, const struct rt_rail_atomic *atomic,
		      struct rt_rail_work *work);
	/* Ends the work that outlives its link. Only disconnect and close may follow. */
	void (*abandon)(struct rt_rail *rail);
};

struct rt_rail_stats {
	uint64_t frames_sent;
	uint64_t bytes_sent;
	uint64_t frames_received;
	uint64_t bytes_received;
	uint64_t bytes_moved;
};

struct rt_rail {
	const struct rt_rail_ops *ops;
	const struct rt_rail_events *events;
	void *owner;
	char name[RT_RAIL_NAME_SIZE];
	int fds[RT_RAIL_FDS_MAX];
	size_t fd_count;
	size_t link_count;
	struct rt_rail_contact contact;
	struct rt_locality locality;
	/* NULL unless its peers share memory with it. */
	struct rt_presence *presence;
	/* Bits a second, or 0 if unknown. */
	uint64_t speed;
	bool is_hardware;
	/* The most bytes in one RDMA read or write, or 0 if it has no RDMA. */
	size_t rdma_limit;
	/* Bytes of small operations worth gathering into a frame before it leaves. */
	size_t batch_size;
	bool takes_tails;
	/* An empty poll costs a system call. */
	bool is_network;
	/* A frame sent while the rail is armed may wait, unannounced, until it is armed again. */
	bool sending_disarms;
	/* When housekeeping is due even if nothing happens, or RT_NEVER. Set by `housekeep`. */
	uint64_t next_housekeeping;
	/*
	 * Set by the owner: links that are overdue, each of which may hold a receive half filled.
	 */
	size_t silent_links;

	/* For the owner. */
	uint8_t index;
	const struct rt_candidate *candidate;
	uint64_t empty_polls;
	uint64_t polls;
	struct rt_rail_stats stats;
};

/* What to tell an initiator, for an error in taking its link. */
static inline int rt_rail_rejection(const struct rt_rail *rail, int error)
{
	return rt_is_out_of_descriptors(error) && rail->events->makes_room &&
			       rail->events->makes_room(rail->owner)
		       ? RT_REJECT_BUSY
		       : error;
}

#endif
