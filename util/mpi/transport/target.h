/* One rank of one window, as an origin sees it. The layer's lock guards it. */
#ifndef UTIL_MPI_TRANSPORT_TARGET_H
#define UTIL_MPI_TRANSPORT_TARGET_H

#include "util/mpi/transport/network.h"

/* The context of a posted operation. */
struct pending {
	struct target *target;
	/* If not 0, this starts an allocation that ends with so many bytes of its operands. */
	size_t staged;
};

/* What a window has under way, to all its targets. */
struct traffic {
	size_t outstanding;
	/* Some of that still reads or writes the application's buffers. */
	bool has_borrowed;
	/* The targets with a failure that no call has reported. */
	int failed_count;
};

/* Registered memory of the target's. */
struct remote {
	/* NULL unless this process has mapped it. */
	struct fi_ratchet_handle *handle;
	uint64_t key;
};

enum path {
	PATH_MAPPED,
	PATH_HOST,
	PATH_NETWORK,
	PATH_END,
};

struct target {
	/* Where the window's memory starts in `data`, its bytes, and its unit of displacement. */
	uint64_t start;
	uint64_t size;
	int64_t unit;
	struct remote data;
	struct remote control;
	/* Operations posted and ended, and how many must end before no buffer is borrowed. */
	uint64_t posted;
	uint64_t ended;
	uint64_t borrowed;
	struct pending pending;
	struct traffic *traffic;
	fi_addr_t address;
	int rank;
	/* An enum path, of its data. */
	uint8_t path;
	/* The peer has been heard from, so its handles are settled. */
	bool is_connected;
	bool is_self;
	/* No call has reported `error` yet, which is a negative FI_E* number. */
	bool has_failed;
	/* Counts the reports, modulo 256, so that every thread that was waiting learns of one. */
	uint8_t reports;
	int16_t error;
	/* For window/epoch.c. */
	uint8_t access;
	uint8_t lock;
	uint8_t posts_seen;
	/* The exclusive requests that came before a guest's. */
	uint16_t turn;
};

/* Whether its first `count` operations have ended. A NIC's may end out of turn. */
static inline bool target_has_ended(const struct target *target, uint64_t count)
{
	return target->ended == target->posted ||
	       (target->ended >= count && !network.nic_datatypes);
}

#endif
