/*
 * A trace file: a header, then entries of one size. Format 1 is an endpoint's, and has spans.
 * Format 2 is an MPI rank's, and has calls and names. Addresses and the end follow in both. Numbers
 * are little-endian, and times are in nanoseconds.
 */
#ifndef RT_COMMON_TRACE_FORMAT_H
#define RT_COMMON_TRACE_FORMAT_H

#include <stdint.h>

#define RT_TRACE_MAGIC "RTCTRACE"
#define RT_TRACE_SUFFIX ".trace"

enum {
	RT_TRACE_OF_ENDPOINT = 1,
	RT_TRACE_OF_CALLS = 2,
	RT_TRACE_SIZE_MAX = 64 * 1024 * 1024,
	RT_TRACE_NAME_SIZE = 64,
	RT_TRACE_RAILS = 12,
};

struct rt_trace_header {
	char magic[8];
	uint32_t version;
	/* As the launcher's variables give it, or -1. */
	int32_t rank;
	uint64_t identity;
	/*
	 * Moments are on the real-time clock, put forward so that nothing arrives before it left.
	 */
	uint64_t opened;
	uint64_t pid;
	char host[RT_TRACE_NAME_SIZE];
	char rails[RT_TRACE_RAILS][RT_TRACE_NAME_SIZE];
};

/* A chain of dependent work. Its elapsed time is the sum of the two kinds. */
struct rt_path_totals {
	uint64_t computation;
	uint64_t communication;
	uint64_t messages;
	uint64_t bytes;
};

enum rt_trace_kind {
	RT_TRACE_SPAN = 1,
	RT_TRACE_ADDRESS,
	RT_TRACE_END,
	RT_TRACE_CALL,
	RT_TRACE_NAME,
};

enum rt_trace_operation {
	/* The application polled, and nothing of its own completed. */
	RT_TRACE_POLL,
	RT_TRACE_SEND,
	RT_TRACE_RECEIVE,
	RT_TRACE_WRITE,
	RT_TRACE_READ,
	RT_TRACE_ATOMIC,
	RT_TRACE_FETCH,
	RT_TRACE_COLLECTIVE,
	/* As RT_TRACE_POLL, and the next span has more of the same wait: nothing was posted. */
	RT_TRACE_PAUSED_POLL,
	RT_TRACE_OPERATION_END,
};

enum rt_trace_actor {
	RT_TRACE_NO_ACTOR,
	RT_TRACE_CPU,
	RT_TRACE_NIC,
	RT_TRACE_GPU,
	RT_TRACE_ACTOR_END,
};

/* A wait, and the work after it. Spans are numbered from 0 in the order of the file. */
struct rt_trace_span {
	uint64_t resumed;
	uint64_t wait;
	uint64_t work;
	/* The path that it continues: that of the span before, or the peer's if `follows_peer`. */
	struct rt_path_totals before;
	/* What the wait adds to that path's communication. */
	uint64_t transit;
	/* Of the operation that ended the wait. */
	uint64_t peer;
	uint64_t bytes;
	uint32_t peer_span;
	uint8_t follows_peer;
	uint8_t operation;
	/* An index among the header's, or past them if it is unknown. */
	uint8_t rail;
	uint8_t actor;
};

enum rt_trace_call_flags {
	/* The MPI layer served it, and not the MPI library. */
	RT_TRACE_SERVED = 1 << 0,
	/* No rank that offers its event left before all had come, so it shows how clocks differ. */
	RT_TRACE_BARRIER = 1 << 1,
	/* Polls that found nothing. The rank's next call only went on waiting for their event. */
	RT_TRACE_PAUSED = 1 << 2,
};

/* An MPI call, or a row of polls that found nothing. */
struct rt_trace_call {
	uint64_t entered;
	uint64_t left;
	/* The time since the last entry that went to calls too brief for their own. */
	uint64_t brief;
	/* An event is a hash that ranks compute alike, or 0. A call offers it as it is entered. */
	uint64_t offers;
	uint64_t awaits;
	/* The same on all ranks, or 0. */
	uint64_t window;
	uint64_t bytes;
	/* The rank whose memory it was working on, or -1. */
	int32_t target;
	uint32_t flags;
	/* Without MPI_. */
	char name[24];
};

/* A window has been made, or given a name. */
struct rt_trace_name {
	uint64_t window;
	/*
	 * 0 for the program's name. Otherwise `text` is empty, and this counts the rank's windows.
	 */
	uint64_t number;
	char text[72];
};

/*
 * Calls of atomics that started at one address. It may be an undercount. In format 2 the target is
 * a rank, the key a window, and the address a displacement.
 */
struct rt_trace_address {
	uint64_t target;
	uint64_t key;
	uint64_t address;
	uint64_t calls;
};

/* The path as it was at the endpoint's last operation. Format 2 has only the first and last. */
struct rt_trace_end {
	uint64_t closed;
	/* 0 if it had no operation. */
	uint64_t moment;
	uint64_t span;
	struct rt_path_totals path;
	/*
	 * Those that the size limit kept out, which are the last. At least 1 if any call is
	 * missing.
	 */
	uint64_t spans_dropped;
};

struct rt_trace_entry {
	uint64_t kind;
	union {
		struct rt_trace_span span;
		struct rt_trace_call call;
		struct rt_trace_name name;
		struct rt_trace_address address;
		struct rt_trace_end end;
	};
};

_Static_assert(sizeof(struct rt_trace_header) == 872 && sizeof(struct rt_trace_entry) == 96,
	       "the format has no padding");

#endif
