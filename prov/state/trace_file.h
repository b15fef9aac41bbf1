/*
 * An endpoint's trace file, and its count of the addresses that atomics aim at. Both are bounded.
 */
#ifndef RT_STATE_TRACE_FILE_H
#define RT_STATE_TRACE_FILE_H

#include "prov/state/engine.h"

enum {
	RT_TRACE_BUFFERED = 1024,
	RT_TRACE_ADDRESSES = 4096,
};

struct rt_trace_file {
	/* -1 once a write has failed. */
	int fd;
	uint64_t spans;
	uint64_t written_at;
	size_t buffered;
	struct rt_trace_entry buffer[RT_TRACE_BUFFERED];
	struct rt_trace_address addresses[RT_TRACE_ADDRESSES];
};

/* `file` is zeroed. A failure is explained to the user. */
int rt_trace_file_open(struct rt_trace_file *file, const struct rt_engine *engine, uint64_t moment);
void rt_trace_file_add(struct rt_trace_file *file, const struct rt_trace_span *span);
void rt_trace_file_count(struct rt_trace_file *file, uint64_t target, uint64_t key,
			 uint64_t address);
void rt_trace_file_close(struct rt_trace_file *file, struct rt_trace_end end);

#endif
