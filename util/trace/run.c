/* Files are mapped, and never copied, so a run of any size fits. */
#include "util/trace/run.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/common/fatal.h"

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static int is_trace(const struct dirent *entry)
{
	const char *suffix = strrchr(entry->d_name, '.');

	return suffix && !strcmp(suffix, RT_TRACE_SUFFIX);
}

struct rt_path_totals span_totals(const struct rt_trace_span *span)
{
	return (struct rt_path_totals){span->before.computation + span->work,
				       span->before.communication + span->transit,
				       span->before.messages + (span->operation != RT_TRACE_POLL),
				       span->before.bytes + span->bytes};
}

static size_t count_of_kind(const struct rt_trace_entry *entries, size_t limit,
			    enum rt_trace_kind kind)
{
	size_t count = 0;

	while (count < limit && entries[count].kind == kind)
		count++;
	return count;
}

static void end_with_last_span(struct trace *trace)
{
	const struct rt_trace_span *span;

	trace->end = (struct rt_trace_end){.closed = trace->end.closed};
	if (!trace->span_count)
		return;
	span = &trace->spans[trace->span_count - 1].span;
	trace->end.moment = span->resumed + span->work;
	trace->end.span = trace->span_count - 1;
	trace->end.path = span_totals(span);
}

static void read_entries(struct trace *trace, const struct rt_trace_entry *entries, size_t count)
{
	trace->spans = entries;
	trace->span_count = count_of_kind(entries, count, RT_TRACE_SPAN);
	count -= trace->span_count;
	trace->addresses = entries + trace->span_count;
	trace->address_count = count_of_kind(trace->addresses, count, RT_TRACE_ADDRESS);
	count -= trace->address_count;

	if (count_of_kind(trace->addresses + trace->address_count, count, RT_TRACE_END)) {
		trace->end = trace->addresses[trace->address_count].end;
		trace->flaw = trace->end.spans_dropped ? "it reached the size limit" : NULL;
	} else {
		trace->flaw = count ? "it is damaged" : "it is truncated";
	}
	if (trace->flaw)
		end_with_last_span(trace);
}

/* Returns false if it is too short to have a header. */
static bool load(struct trace *trace)
{
	struct rt_trace_header *header = &trace->header;
	int fd = open(trace->path, O_RDONLY | O_NONBLOCK);
	struct stat status;
	const char *bytes;

	if (fd < 0 || fstat(fd, &status))
		fatal(EXIT_MISUSE, "cannot read %s: %s", trace->path, strerror(errno));
	if (!S_ISREG(status.st_mode) || status.st_size > RT_TRACE_SIZE_MAX)
		fatal(EXIT_MISUSE, "%s is not a trace", trace->path);
	if ((size_t)status.st_size < sizeof(*header)) {
		close(fd);
		return false;
	}
	bytes = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
	if (bytes == MAP_FAILED)
		fatal(EXIT_MISUSE, "cannot read %s: %s", trace->path, strerror(errno));
	close(fd);

	memcpy(header, bytes, sizeof(*header));
	if (memcmp(header->magic, RT_TRACE_MAGIC, sizeof(header->magic)) != 0)
		fatal(EXIT_MISUSE, "%s is not a trace", trace->path);
	if (header->version != RT_TRACE_VERSION)
		fatal(EXIT_MISUSE, "%s has format %u, and this release reads format %d",
		      trace->path, header->version, RT_TRACE_VERSION);
	header->host[RT_TRACE_NAME_SIZE - 1] = '\0';
	for (size_t i = 0; i < RT_TRACE_RAILS; i++)
		header->rails[i][RT_TRACE_NAME_SIZE - 1] = '\0';
	read_entries(trace, (const void *)(bytes + sizeof(*header)),
		     ((size_t)status.st_size - sizeof(*header)) / sizeof(struct rt_trace_entry));
	return true;
}

static int by_opening(const void *first, const void *second)
{
	return COMPARE(((const struct trace *)first)->header.opened,
		       ((const struct trace *)second)->header.opened);
}

static int by_identity(const void *first, const void *second)
{
	return COMPARE(((const struct trace *)first)->header.identity,
		       ((const struct trace *)second)->header.identity);
}

static bool is_same_process(const struct rt_trace_header *one, const struct rt_trace_header *other)
{
	return one->rank == other->rank && one->pid == other->pid &&
	       !strcmp(one->host, other->host);
}

static bool has_rank(const struct trace *traces, size_t count, const struct rt_trace_header *header)
{
	for (size_t i = 0; i < count; i++)
		if (traces[i].header.rank == header->rank &&
		    !is_same_process(&traces[i].header, header))
			return true;
	return false;
}

/*
 * A run starts with an endpoint that opened after all earlier ones had closed. A file that stops
 * short does not say when it closed, but a rank that comes again shows that too.
 */
static void keep_last_run(struct run *run)
{
	uint64_t all_closed = 0;
	size_t first = 0;

	qsort(run->traces, run->trace_count, sizeof(*run->traces), by_opening);
	for (size_t i = 0; i < run->trace_count; i++) {
		const struct trace *trace = &run->traces[i];
		uint64_t closed = trace->end.closed ? trace->end.closed : UINT64_MAX;

		if (trace->header.opened > all_closed ||
		    (trace->header.rank >= 0 &&
		     has_rank(run->traces + first, i - first, &trace->header))) {
			first = i;
			all_closed = 0;
		}
		all_closed = closed > all_closed ? closed : all_closed;
	}
	run->earlier_count = first;
	run->trace_count -= first;
	memmove(run->traces, run->traces + first, run->trace_count * sizeof(*run->traces));
	run->start = run->traces->header.opened;
}

static struct process *process_of(struct run *run, const struct rt_trace_header *header)
{
	struct process *process = run->processes;

	for (; process < run->processes + run->process_count; process++)
		if (is_same_process(process->header, header))
			return process;
	run->process_count++;
	process->header = header;
	if (header->rank >= 0)
		snprintf(process->name, sizeof(process->name), "rank %d", header->rank);
	else
		snprintf(process->name, sizeof(process->name), "pid %" PRIu64, header->pid);
	return process;
}

void run_load(struct run *run, const char *folder)
{
	struct dirent **names;
	int count = scandir(folder, &names, is_trace, alphasort);

	if (count < 0)
		fatal(EXIT_MISUSE, "cannot read %s: %s", folder, strerror(errno));
	*run = (struct run){.traces = allocate((size_t)count, sizeof(struct trace)),
			    .processes = allocate((size_t)count, sizeof(struct process))};
	for (int i = 0; i < count; i++) {
		struct trace *trace = &run->traces[run->trace_count];

		if (asprintf(&trace->path, "%s/%s", folder, names[i]->d_name) < 0)
			fatal(EXIT_MISUSE, "no memory for a file's name");
		if (load(trace))
			run->trace_count++;
		else
			run->headless_count++;
		free(names[i]);
	}
	free(names);
	if (!run->trace_count)
		fatal(EXIT_MISUSE,
		      "%s has no trace; run the program with FI_RATCHET_TRACE set to it", folder);

	keep_last_run(run);
	qsort(run->traces, run->trace_count, sizeof(*run->traces), by_identity);
	for (size_t i = 0; i < run->trace_count; i++)
		run->traces[i].process = process_of(run, &run->traces[i].header);
}

static int against_identity(const void *identity, const void *trace)
{
	return COMPARE(*(const uint64_t *)identity, ((const struct trace *)trace)->header.identity);
}

const struct trace *run_find(const struct run *run, uint64_t identity)
{
	return bsearch(&identity, run->traces, run->trace_count, sizeof(*run->traces),
		       against_identity);
}

const char *span_operation(const struct rt_trace_span *span)
{
	static const char *const names[RT_TRACE_OPERATION_END] = {
		"poll", "send", "receive", "write", "read", "atomic", "fetch", "collective"};

	return span->operation < RT_TRACE_OPERATION_END ? names[span->operation] : "unknown";
}

const char *span_actor(const struct rt_trace_span *span)
{
	static const char *const names[RT_TRACE_ACTOR_END] = {NULL, "cpu", "nic", "gpu"};

	return span->actor < RT_TRACE_ACTOR_END ? names[span->actor] : "unknown";
}

const char *span_rail(const struct trace *trace, const struct rt_trace_span *span)
{
	return span->rail < RT_TRACE_RAILS ? trace->header.rails[span->rail] : NULL;
}
