/*
 * Each rank of a window has a control block, which the others change with atomics. So locks, fences
 * and the like need no call from their target, and no communicator. Called under the layer's lock.
 */
#ifndef UTIL_MPI_WINDOW_CONTROL_H
#define UTIL_MPI_WINDOW_CONTROL_H

#include <stdatomic.h>

#include "util/mpi/window/window.h"

enum {
	BARRIER_ROUNDS = 16
};

struct control {
	/* For MPI_Win_lock, and for accumulates on datatypes that Ratchet lacks. */
	uint64_t epoch_lock;
	uint64_t reduce_lock;
	/* GATE_OPEN, and the number of guests. */
	uint64_t gate;
	/* Calls of MPI_Win_complete that named this rank. */
	_Atomic uint32_t completes;
	_Atomic uint32_t barrier_rounds[BARRIER_ROUNDS];
	/* Each rank's calls of MPI_Win_post that named this one. */
	_Atomic uint8_t posts[];
};

#define EPOCH_LOCK_AT offsetof(struct control, epoch_lock)
#define REDUCE_LOCK_AT offsetof(struct control, reduce_lock)
#define GATE_AT offsetof(struct control, gate)

/*
 * A lock word's upper half is the sum of all requests, and its lower half that of those yet to be
 * released. An exclusive request counts 1 and a shared one 65,536.
 */
enum lock_weight {
	WEIGHT_EXCLUSIVE = 1,
	WEIGHT_SHARED = 1 << 16,
};

/* `ticket` is the word as the request found it. */
int control_await_turn(struct target *target, uint64_t lock_at, enum lock_weight weight,
		       uint64_t ticket);

static inline int control_fetch(struct target *target, uint64_t at, enum fi_op op, uint64_t operand,
				uint64_t *word)
{
	int ret = transfer_start_atomic(target, &target->control, at, FI_UINT64, op, 1,
					sizeof(*word), &operand, NULL, word);

	return ret ? ret : transfer_flush(target);
}

/* Locks are granted in the order of their requests. */
static inline int control_lock(struct target *target, uint64_t lock_at, enum lock_weight weight)
{
	uint64_t ticket;
	int ret = control_fetch(target, lock_at, FI_SUM, (uint64_t)weight << 32 | weight, &ticket);

	return ret || !(uint32_t)ticket ? ret : control_await_turn(target, lock_at, weight, ticket);
}

/*
 * MPI_Win_lock_all takes its locks in any order. Two ranks could thus each hold one and queue for
 * the other's, behind exclusive requests that wait for them. So an exclusive request that only
 * shared ones keep waiting opens a gate, through which such a rank may enter as its guest.
 */
int control_await_turn_or_gate(struct target *target, uint64_t ticket, bool *is_guest);

static inline int control_lock_or_visit(struct target *target, bool *is_guest)
{
	uint64_t ticket;
	int ret = control_fetch(target, EPOCH_LOCK_AT, FI_SUM,
				(uint64_t)WEIGHT_SHARED << 32 | WEIGHT_SHARED, &ticket);

	return ret || !(uint32_t)ticket ? ret
					: control_await_turn_or_gate(target, ticket, is_guest);
}

/* A guest's request is still in the queue afterwards, and can be released only in its turn. */
int control_end_visit(struct target *target);
int control_test_turn(struct target *target, bool *has_come);

/* This and the two signals follow all that went to the target before. The caller must flush. */
static inline int control_unlock(struct target *target, uint64_t lock_at, enum lock_weight weight)
{
	uint64_t release = -(uint64_t)weight;

	return transfer_start_atomic(target, &target->control, lock_at, FI_UINT64, FI_SUM, 1,
				     sizeof(release), &release, NULL, NULL);
}

int control_signal_post(const struct window *window, struct target *origin);
int control_signal_complete(struct target *target);

int control_await_post(struct window *window, struct target *target);
int control_await_completes(struct window *window);

/* The caller must flush before the window goes. */
int control_barrier(struct window *window);

#endif
