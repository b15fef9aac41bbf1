/*
 * Operations on a target: applied at once if its memory is mapped, and otherwise posted. Called
 * under the layer's lock.
 */
#ifndef UTIL_MPI_TRANSPORT_TRANSFER_H
#define UTIL_MPI_TRANSPORT_TRANSFER_H

#include "util/mpi/transport/progress.h"

enum transfer_kind {
	TRANSFER_WRITE,
	TRANSFER_READ,
	TRANSFER_ATOMIC,
};

/* Checked, and of at least one byte. A layout is NULL if its bytes are contiguous. */
struct transfer {
	enum transfer_kind kind;
	enum fi_datatype datatype;
	enum fi_op op;
	bool fetches;
	/* Bytes, and for an atomic, elements. */
	size_t length;
	size_t count;
	uint64_t address;
	const void *source;
	const void *compare;
	void *result;
	const struct fi_ratchet_layout *remote_layout;
	const struct fi_ratchet_layout *source_layout;
	const struct fi_ratchet_layout *result_layout;
};

/* `remote` is one of the target's. Its operations take effect in the order of these calls. */
int transfer_start(struct target *target, struct remote *remote, const struct transfer *transfer);

/* The same, with a fast path for a contiguous atomic. */
static inline int transfer_start_atomic(struct target *target, struct remote *remote,
					uint64_t address, enum fi_datatype datatype, enum fi_op op,
					size_t count, size_t length, const void *source,
					const void *compare, void *result)
{
	enum {
		LONGEST_UNDER_LOCK = 1024
	};
	int ret = remote->handle && length <= LONGEST_UNDER_LOCK
			  ? network.mapped->atomic(remote->handle, address, datatype, op, count,
						   source, compare, result)
			  : 1;

	if (!ret)
		return 0;
	return transfer_start(target, remote,
			      &(struct transfer){.kind = TRANSFER_ATOMIC,
						 .datatype = datatype,
						 .op = op,
						 .fetches = result,
						 .length = length,
						 .count = count,
						 .address = address,
						 .source = source,
						 .compare = compare,
						 .result = result});
}

/* Reports the target's failure, if it has one. */
int transfer_take_error(struct target *target);

int transfer_wait_for(struct target *target, uint64_t count);

/* Waits until all that has been posted so far is complete at the target. */
static inline int transfer_flush(struct target *target)
{
	return target->ended == target->posted && !target->has_failed
		       ? 0
		       : transfer_wait_for(target, target->posted);
}

/* Closes its handle. Nothing is under way. */
void transfer_disconnect(struct target *target);

#endif
