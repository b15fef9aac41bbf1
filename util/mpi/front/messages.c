/*
 * The MPI library's own calls in which a rank may wait, or end another's wait. The layer only times
 * them for a trace. An argument that it does not look at is passed on as the word it came in.
 */
#include "util/mpi/front/export.h"

#define WORDS_1 uintptr_t a
#define WORDS_2 WORDS_1, uintptr_t b
#define WORDS_3 WORDS_2, uintptr_t c
#define WORDS_4 WORDS_3, uintptr_t d
#define WORDS_5 WORDS_4, uintptr_t e
#define WORDS_6 WORDS_5, uintptr_t f
#define WORDS_7 WORDS_6, uintptr_t g
#define WORDS_8 WORDS_7, uintptr_t h
#define WORDS_9 WORDS_8, uintptr_t i
#define WORDS_12 WORDS_9, uintptr_t j, uintptr_t k, uintptr_t l
#define NAMES_1 a
#define NAMES_2 NAMES_1, b
#define NAMES_3 NAMES_2, c
#define NAMES_4 NAMES_3, d
#define NAMES_5 NAMES_4, e
#define NAMES_6 NAMES_5, f
#define NAMES_7 NAMES_6, g
#define NAMES_8 NAMES_7, h
#define NAMES_9 NAMES_8, i
#define NAMES_12 NAMES_9, j, k, l

#define TIMED(name, count, event) \
	EXPORT_WITH_EVENT(name, (WORDS_##count), (NAMES_##count), event) \
	{ \
		return LIBRARY(name)(NAMES_##count); \
	}

static void event_blocking_message(handle_t comm, uintptr_t rank)
{
	event_message(comm, (int)rank);
	event_await_message();
}

/* `found` points to a flag or a count. */
static void event_poll(uintptr_t found)
{
	event_await_message();
	log_poll(*(const int *)found); /* NOLINT(performance-no-int-to-ptr) */
}

/* clang-format off */
TIMED(Barrier, 1, event_barrier(a))
TIMED(Bcast, 5, event_collective(e))
TIMED(Reduce, 7, event_collective(g))
TIMED(Allreduce, 6, event_collective(f))
TIMED(Reduce_scatter, 6, event_collective(f))
TIMED(Reduce_scatter_block, 6, event_collective(f))
TIMED(Scan, 6, event_collective(f))
TIMED(Exscan, 6, event_collective(f))
TIMED(Gather, 8, event_collective(h))
TIMED(Gatherv, 9, event_collective(i))
TIMED(Scatter, 8, event_collective(h))
TIMED(Scatterv, 9, event_collective(i))
TIMED(Allgather, 7, event_collective(g))
TIMED(Allgatherv, 8, event_collective(h))
TIMED(Alltoall, 7, event_collective(g))
TIMED(Alltoallv, 9, event_collective(i))
TIMED(Alltoallw, 9, event_collective(i))
TIMED(Comm_create, 3, event_collective(a))
TIMED(Comm_dup, 2, event_collective(a))
TIMED(Comm_split, 4, event_collective(a))
TIMED(Comm_split_type, 5, event_collective(a))
TIMED(Comm_dup_with_info, 3, event_collective(a))
TIMED(Cart_create, 6, event_collective(a))
/* So that calls from an attribute's callback do not look at the attributes that are being deleted. */
TIMED(Comm_free, 1, (void)0)
TIMED(Comm_disconnect, 1, (void)0)

TIMED(Send, 6, event_blocking_message(f, d))
TIMED(Bsend, 6, event_blocking_message(f, d))
TIMED(Rsend, 6, event_blocking_message(f, d))
TIMED(Ssend, 6, event_blocking_message(f, d))
TIMED(Recv, 7, event_blocking_message(f, d))
TIMED(Sendrecv, 12, event_blocking_message(k, d))
TIMED(Sendrecv_replace, 9, event_blocking_message(h, d))
TIMED(Isend, 7, event_message(f, (int)d))
TIMED(Issend, 7, event_message(f, (int)d))
TIMED(Ibsend, 7, event_message(f, (int)d))
TIMED(Irsend, 7, event_message(f, (int)d))
TIMED(Irecv, 7, event_message(f, (int)d))

TIMED(Probe, 4, event_await_message())
TIMED(Mprobe, 5, event_await_message())
TIMED(Mrecv, 5, event_await_message())
TIMED(Wait, 2, event_await_message())
TIMED(Waitall, 3, event_await_message())
TIMED(Waitany, 4, event_await_message())
TIMED(Waitsome, 5, event_await_message())
TIMED(Iprobe, 5, event_poll(d))
TIMED(Improbe, 6, event_poll(d))
TIMED(Test, 3, event_poll(b))
TIMED(Testall, 4, event_poll(c))
TIMED(Testany, 5, event_poll(d))
TIMED(Testsome, 5, event_poll(c))
/* clang-format on */
