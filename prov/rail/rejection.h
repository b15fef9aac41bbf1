/* Why an endpoint turns a connection down. It tells the initiator, as a negative 32-bit errno. */
#ifndef RT_RAIL_REJECTION_H
#define RT_RAIL_REJECTION_H

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* A shortage is a rejection too. */
enum rt_rejection {
	/* Asking again would not help. */
	RT_REJECT_FOR_GOOD = -EKEYREJECTED,
	/*
	 * An earlier session has the initiator's identity, and is being asked whether it is alive.
	 */
	RT_REJECT_IN_USE = -EADDRINUSE,
	/*
	 * That session has ended, and what it sent waits for the application's next call. Or idle
	 * links are closing to make room.
	 */
	RT_REJECT_BUSY = -EBUSY,
};

static inline bool rt_is_out_of_descriptors(int error)
{
	return error == -EMFILE || error == -ENFILE;
}

/* ETOOMANYREFS: the user has as many descriptors in flight on Unix sockets as `ulimit -n`. */
static inline bool rt_is_shortage(int error)
{
	return rt_is_out_of_descriptors(error) || error == -ENOMEM || error == -ETOOMANYREFS;
}

/* Returns the rejection that these bytes from a peer start with, or else `otherwise`. */
static inline int rt_rejection_read(const void *bytes, size_t size, int otherwise)
{
	int32_t error = 0;

	if (bytes && size >= sizeof(error))
		memcpy(&error, bytes, sizeof(error));
	return error == RT_REJECT_FOR_GOOD || error == RT_REJECT_IN_USE ||
			       error == RT_REJECT_BUSY || rt_is_shortage(error)
		       ? error
		       : otherwise;
}

#endif
