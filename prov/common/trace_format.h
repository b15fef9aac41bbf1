/*
 * A trace file: a header, then entries of one size. It includes nothing of the provider's, so
 * fi_ratchet_trace uses it too. Numbers are little-endian, and times are in nanoseconds.
 */
#ifndef RT_COMMON_TRACE_FORMAT_H
#define RT_COMMON_TRACE_FORMAT_H

#include <stdint.h>

#define RT_TRACE_MAGIC "RTCTRACE"
#define RT_TRACE_SUFFIX ".trace"

enum {
	RT_TRACE_VERSION = 1,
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

/* Calls of atomics from this endpoint that started at one address. It may be an undercount. */
struct rt_trace_address {
	uint64_t target;
	uint64_t key;
	uint64_t address;
	uint64_t calls;
};

/* The path as it was at the endpoint's last operation. */
struct rt_trace_end {
	uint64_t closed;
	/* 0 if it had no operation. */
	uint64_t moment;
	uint64_t span;
	struct rt_path_totals path;
	/* Those that the size limit kept out, which are the last. */
	uint64_t spans_dropped;
};

struct rt_trace_entry {
	uint64_t kind;
	union {
		struct rt_trace_span span;
		struct rt_trace_address address;
		struct rt_trace_end end;
	};
};

_Static_assert(sizeof(struct rt_trace_header) == 872 && sizeof(struct rt_trace_entry) == 96,
	       "the format has no padding");

#endif
