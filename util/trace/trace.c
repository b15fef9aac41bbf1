/* Files are mapped as they are needed, so a run of any size fits. */
#include "util/trace/trace.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/common/fatal.h"
#include "util/common/text.h"

enum {
	/* Linux allows a process 65,530 by default. */
	MAPPINGS_MAX = 16 * 1024,
};

/* Files take the slots in turn, each from whichever had it before. */
static struct mapping {
	const char *path;
	char *bytes;
	size_t size;
} mappings[MAPPINGS_MAX];

static void map(struct mapping *mapping, const struct trace *trace, int fd)
{
	if (mapping->path)
		munmap(mapping->bytes, mapping->size);
	*mapping = (struct mapping){trace->path, MAP_FAILED, trace->size};
	if (fd >= 0)
		mapping->bytes = mmap(NULL, trace->size, PROT_READ, MAP_PRIVATE, fd, 0);
	if (mapping->bytes == MAP_FAILED)
		fatal(EXIT_MISUSE, "cannot read %s: %s", trace->path, strerror(errno));
}

const struct rt_trace_entry *trace_entries(const struct trace *trace)
{
	struct mapping *mapping = &mappings[trace->slot];

	if (mapping->path != trace->path) {
		int fd = open(trace->path, O_RDONLY | O_NONBLOCK);

		map(mapping, trace, fd);
		close(fd);
	}
	return (const void *)(mapping->bytes + sizeof(trace->header));
}

bool span_is_poll(const struct rt_trace_span *span)
{
	return span->operation == RT_TRACE_POLL || span->operation == RT_TRACE_PAUSED_POLL;
}

struct rt_path_totals span_totals(const struct rt_trace_span *span)
{
	return (struct rt_path_totals){
		span->before.computation + span->work, span->before.communication + span->transit,
		span->before.messages + !span_is_poll(span), span->before.bytes + span->bytes};
}

static size_t count_of_kind(const struct rt_trace_entry *entries, size_t limit,
			    enum rt_trace_kind kind)
{
	size_t count = 0;

	while (count < limit && entries[count].kind == kind)
		count++;
	return count;
}

bool trace_call(const struct trace *trace, size_t step, struct rt_trace_call *call)
{
	const struct rt_trace_entry *entry = &trace_entries(trace)[step];

	*call = entry->call;
	call->entered += trace->shift;
	call->left += trace->shift;
	return entry->kind == RT_TRACE_CALL;
}

static size_t count_steps(const struct trace *trace, const struct rt_trace_entry *entries,
			  size_t limit)
{
	size_t count = 0;

	if (!trace_has_calls(trace))
		return count_of_kind(entries, limit, RT_TRACE_SPAN);
	while (count < limit &&
	       (entries[count].kind == RT_TRACE_CALL || entries[count].kind == RT_TRACE_NAME))
		count++;
	return count;
}

static void end_with_last_call(struct trace *trace, const struct rt_trace_entry *entries)
{
	size_t step = trace->step_count;

	while (step && entries[step - 1].kind != RT_TRACE_CALL)
		step--;
	trace->end.moment = step ? entries[step - 1].call.left : 0;
}

static void end_with_last_span(struct trace *trace, const struct rt_trace_entry *entries)
{
	const struct rt_trace_span *span;

	trace->end = (struct rt_trace_end){.closed = trace->end.closed};
	if (!trace->step_count)
		return;
	span = &entries[trace->step_count - 1].span;
	trace->end.moment = span->resumed + span->work;
	trace->end.span = trace->step_count - 1;
	trace->end.path = span_totals(span);
}

static void read_entries(struct trace *trace)
{
	const struct rt_trace_entry *entries = trace_entries(trace), *addresses;
	size_t count = (trace->size - sizeof(trace->header)) / sizeof(*entries);

	trace->step_count = count_steps(trace, entries, count);
	count -= trace->step_count;
	addresses = entries + trace->step_count;
	trace->address_count = count_of_kind(addresses, count, RT_TRACE_ADDRESS);
	count -= trace->address_count;

	if (count_of_kind(addresses + trace->address_count, count, RT_TRACE_END)) {
		trace->end = addresses[trace->address_count].end;
		if (trace->end.spans_dropped)
			trace->flaw =
				trace_has_calls(trace)
					? "it reached the size limit, or a call never returned"
					: "it reached the size limit";
	} else {
		trace->flaw = count ? "it is damaged" : "it is truncated";
	}
	if (trace_has_calls(trace))
		end_with_last_call(trace, entries);
	else if (trace->flaw)
		end_with_last_span(trace, entries);
}

static bool has_magic(const struct rt_trace_header *header)
{
	return memcmp(header->magic, RT_TRACE_MAGIC, sizeof(header->magic)) == 0;
}

static enum trace_state read_header(struct trace *trace, int fd)
{
	struct rt_trace_header *header = &trace->header;
	ssize_t size = fd < 0 ? -1 : read(fd, header, sizeof(*header));

	if (size < 0) {
		trace->error = errno;
		return TRACE_UNREADABLE;
	}
	header->host[RT_TRACE_NAME_SIZE - 1] = '\0';
	for (size_t i = 0; i < RT_TRACE_RAILS; i++)
		header->rails[i][RT_TRACE_NAME_SIZE - 1] = '\0';
	if ((size_t)size < sizeof(*header) || trace->size < sizeof(*header))
		return TRACE_HEADLESS;
	if (!has_magic(header) || trace->size > RT_TRACE_SIZE_MAX)
		return TRACE_FOREIGN;
	return header->version == RT_TRACE_OF_ENDPOINT || trace_has_calls(trace)
		       ? TRACE_READABLE
		       : TRACE_OTHER_FORMAT;
}

/* The provider names a file OPENED-IDENTITY.trace. */
static bool read_name(struct trace *trace)
{
	char opened[21], identity[17];
	const char *name = basename(trace->path);
	int length = 0;

	if (sscanf(name, "%20[0-9]-%16[0-9a-f]%n", opened, identity, &length) != 2 ||
	    strlen(identity) != 16 || strcmp(name + length, RT_TRACE_SUFFIX) != 0)
		return false;
	trace->header.opened = strtoull(opened, NULL, 10);
	trace->header.identity = strtoull(identity, NULL, 16);
	return true;
}

bool trace_load(struct trace *trace, const char *path)
{
	static size_t loaded;
	struct stat status;
	int fd;

	if (stat(path, &status) || !S_ISREG(status.st_mode))
		return false;
	*trace = (struct trace){.path = path, .size = (size_t)status.st_size};
	fd = open(path, O_RDONLY | O_NONBLOCK);
	trace->state = read_header(trace, fd);
	if (trace->state == TRACE_READABLE) {
		trace->slot = loaded++ % MAPPINGS_MAX;
		map(&mappings[trace->slot], trace, fd);
		read_entries(trace);
	}
	if (fd >= 0)
		close(fd);
	if (trace->state == TRACE_READABLE)
		return true;
	trace->header.rank = -1;
	return read_name(trace) || (has_magic(&trace->header) && trace->header.opened);
}

char *trace_problem(const struct trace *trace)
{
	switch (trace->state) {
	case TRACE_UNREADABLE:
		return text_format("cannot read %s: %s", trace->path, strerror(trace->error));
	case TRACE_OTHER_FORMAT:
		return text_format("%s has format %u, and this release reads formats %d and %d",
				   trace->path, trace->header.version, RT_TRACE_OF_ENDPOINT,
				   RT_TRACE_OF_CALLS);
	case TRACE_HEADLESS:
		return text_format("%s is truncated inside its header", trace->path);
	default:
		return text_format("%s is not a trace", trace->path);
	}
}
