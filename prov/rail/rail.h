/*
 * A rail moves frames between endpoints, over links. A link is reliable and keeps its own frames
 * in order. The owner's lock guards a rail and its links: rails take none themselves.
 */
#ifndef RT_RAIL_RAIL_H
#define RT_RAIL_RAIL_H

#include <stddef.h>
#include <stdint.h>

#include "prov/base/list.h"
#include "prov/base/settings.h"
#include "prov/rail/address.h"

enum {
	/* Every rail carries frames of this size: 64 KiB of payload and its headers. */
	RT_FRAME_MAX = 64 * 1024 + 128,
	RT_RAIL_FDS_MAX = 2,
};

/* What two endpoints tell each other when a link opens. Rails do not look inside. */
struct rt_greeting {
	uint64_t words[12];
};

struct rt_rail;

struct rt_link {
	struct rt_rail *rail;
	/* For the rail's owner. */
	void *peer;
	struct rt_list peer_node;
};

/* Calls from a rail to its owner, made inside poll and tend. They may send, but not disconnect. */
struct rt_rail_events {
	/* A link came in. If this returns true, the link is the owner's, and `up` or `down`
	 * follows. */
	bool (*offered)(void *owner, struct rt_link *link, const struct rt_greeting *greeting,
			struct rt_greeting *answer);
	/* The link can send. `answer` is NULL if the link came in. */
	void (*up)(void *owner, struct rt_link *link, const struct rt_greeting *answer);
	/* The frame is 8-byte aligned and untrusted, and lasts until this returns. */
	void (*frame)(void *owner, struct rt_link *link, const void *frame, size_t size);
	/* The link can send no more. Frames that had arrived may still follow. */
	void (*down)(void *owner, struct rt_link *link, int error);
};

struct rt_rail_ops {
	/* Starts a link; `up` or `down` follows. -FI_EHOSTUNREACH means: try another rail. */
	int (*connect)(struct rt_rail *rail, const struct rt_address *address,
		       const struct rt_greeting *greeting, struct rt_link **link);
	void (*disconnect)(struct rt_link *link);

	/* Returns `*room` >= `size` bytes for the next frame, or NULL while the link is full. */
	void *(*reserve)(struct rt_link *link, size_t size, size_t *room);
	/* Sends the reserved frame. A failure shows later, as `down`. */
	void (*commit)(struct rt_link *link, size_t size);

	/* Delivers some frames, and returns how many things happened. */
	size_t (*poll)(struct rt_rail *rail);
	/* Does the slow and rare work: connections and their loss. Returns as poll does. */
	size_t (*tend)(struct rt_rail *rail);
	/* If true, the next event makes one of `fds` readable, until the next poll or tend. */
	bool (*arm)(struct rt_rail *rail);

	/* The owner has disconnected its links. */
	void (*close)(struct rt_rail *rail);
};

struct rt_rail_stats {
	uint64_t frames_sent;
	uint64_t bytes_sent;
	uint64_t frames_received;
	uint64_t bytes_received;
};

struct rt_rail {
	const struct rt_rail_ops *ops;
	const struct rt_rail_events *events;
	void *owner;
	char name[RT_RAIL_NAME_SIZE];
	int fds[RT_RAIL_FDS_MAX];
	size_t fd_count;
	size_t link_count;
	/* Bytes of small operations worth gathering into a frame before it leaves. */
	size_t batch_size;
	/* An empty poll costs a system call. */
	bool slow_poll;
	/* A frame sent while the rail is armed may wait, unannounced, until it is armed again. */
	bool sending_disarms;

	/* For the owner. */
	uint64_t empty_polls;
	struct rt_rail_stats stats;
};

/* Listens for this node's endpoints under the identity of `self`. */
int rt_local_open(const struct rt_address *self, struct rt_rail **rail);

/* Listens through a core provider's connected endpoints, and puts the contact in `self`. */
int rt_connected_open(const struct rt_rail_name *name, struct rt_address *self,
		      struct rt_rail **rail);

#endif
