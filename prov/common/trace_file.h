/* Writes a trace, and counts the addresses that atomics aim at. Both are bounded. */
#ifndef RT_COMMON_TRACE_FILE_H
#define RT_COMMON_TRACE_FILE_H

#include <stdbool.h>
#include <stddef.h>

#include "prov/common/trace_format.h"

enum {
	RT_TRACE_BUFFERED = 1024,
	RT_TRACE_ADDRESSES = 4096,
};

/* Gives the user one line. */
typedef void rt_trace_tell(const char *format, ...) __attribute__((format(printf, 1, 2)));

struct rt_trace_file {
	/* -1 once a write has failed. */
	int fd;
	rt_trace_tell *tell;
	/* Those that were added, within the size limit or not. */
	uint64_t entries;
	uint64_t written_at;
	size_t buffered;
	struct rt_trace_entry buffer[RT_TRACE_BUFFERED];
	struct rt_trace_address addresses[RT_TRACE_ADDRESSES];
};

/* `file` is zeroed. This adds the magic, the pid and the host. A failure is told, and is -errno. */
int rt_trace_file_open(struct rt_trace_file *file, const char *folder,
		       struct rt_trace_header *header, rt_trace_tell *tell);
void rt_trace_file_add(struct rt_trace_file *file, const struct rt_trace_entry *entry,
		       uint64_t moment);
void rt_trace_file_count(struct rt_trace_file *file, uint64_t target, uint64_t key,
			 uint64_t address);
void rt_trace_file_close(struct rt_trace_file *file, struct rt_trace_end end);

#endif
