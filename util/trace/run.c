/* Reads a folder, and keeps the last run. */
#include "util/trace/run.h"

#include <dirent.h>
#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "util/common/text.h"
#include "util/trace/boundary.h"
#include "util/trace/index.h"

static int has_suffix(const struct dirent *entry)
{
	return text_ends_with(entry->d_name, RT_TRACE_SUFFIX);
}

static void load_folder(struct run *run, const char *folder)
{
	struct dirent **names;
	int count = scandir(folder, &names, has_suffix, alphasort);

	if (count < 0)
		fatal(EXIT_MISUSE, "cannot read %s: %s", folder, strerror(errno));
	*run = (struct run){.traces = allocate((size_t)count, sizeof(struct trace)),
			    .paths = allocate((size_t)count, sizeof(char *)),
			    .path_count = (size_t)count};
	for (int i = 0; i < count; i++) {
		run->paths[i] = text_format("%s/%s", folder, names[i]->d_name);
		run->trace_count += trace_load(&run->traces[run->trace_count], run->paths[i]);
		free(names[i]);
	}
	free(names);
}

/* By what even a file with no readable header has. */
static int by_name(const struct trace *one, const struct trace *other)
{
	return COMPARE(one->header.opened, other->header.opened) ?: by_identity(one, other);
}

static int by_opening(const void *first, const void *second)
{
	const struct trace *one = first, *other = second;
	int order = by_name(one, other) ?: COMPARE(one->state, other->state);

	return order ?: by_process(one, other) ?: COMPARE(other->size, one->size);
}

static bool is_copy(const struct trace *trace, const struct trace *original)
{
	return !by_name(trace, original) &&
	       (trace->state != TRACE_READABLE || !by_process(trace, original));
}

/* Of copies and links, the longest readable one stays. */
static void sort_without_copies(struct run *run)
{
	size_t kept = 0;

	qsort(run->traces, run->trace_count, sizeof(*run->traces), by_opening);
	for (size_t i = 0; i < run->trace_count; i++)
		if (!kept || !is_copy(&run->traces[i], &run->traces[kept - 1]))
			run->traces[kept++] = run->traces[i];
	run->trace_count = kept;
}

/* Returns the count up to the last readable one, or ends the process if there is none. */
static size_t count_to_last_readable(const struct run *run, const char *folder)
{
	size_t count = run->trace_count;

	while (count && run->traces[count - 1].state != TRACE_READABLE)
		count--;
	if (!run->trace_count)
		fatal(EXIT_MISUSE,
		      "%s has no trace; run the program with FI_RATCHET_TRACE set to it", folder);
	if (!count)
		fatal(EXIT_MISUSE, "%s has no trace to show: %s", folder,
		      trace_problem(&run->traces[run->trace_count - 1]));
	return count;
}

static uint64_t last_close(const struct trace *traces, size_t count)
{
	uint64_t last = 0;

	for (const struct trace *trace = traces; trace < traces + count; trace++) {
		if (trace->state == TRACE_READABLE && !trace->end.closed)
			return UINT64_MAX;
		last = trace->end.closed > last ? trace->end.closed : last;
	}
	return last;
}

/* A later file that is empty, or of another format, may be all that the true last run left. */
static void leave_out(struct run *run, const struct trace *trace, uint64_t run_closed)
{
	char *problem = trace_problem(trace);

	if (trace->state == TRACE_HEADLESS)
		run->headless_count++;
	else if (trace->state == TRACE_OTHER_FORMAT || trace->header.opened <= run_closed)
		fatal(EXIT_MISUSE, "%s", problem);
	else
		warnx("%s; it is later than the run that is shown", problem);
	free(problem);
}

static void keep_last_run(struct run *run, const char *folder)
{
	size_t first = boundary_find(run->traces, count_to_last_readable(run, folder)), kept = 0;
	uint64_t closed = last_close(run->traces + first, run->trace_count - first);

	for (size_t i = first; i < run->trace_count; i++) {
		if (run->traces[i].state == TRACE_READABLE)
			run->traces[kept++] = run->traces[i];
		else
			leave_out(run, &run->traces[i], closed);
	}
	run->earlier_count = first;
	run->trace_count = kept;
}

static void keep_one_kind(struct run *run, const char *folder, bool wants_endpoints)
{
	size_t kept = 0;

	for (size_t i = 0; i < run->trace_count; i++)
		run->has_calls |= !wants_endpoints && trace_has_calls(&run->traces[i]);
	for (size_t i = 0; i < run->trace_count; i++)
		if (trace_has_calls(&run->traces[i]) == run->has_calls)
			run->traces[kept++] = run->traces[i];
	if (!kept)
		fatal(EXIT_MISUSE, "the last run in %s opened no endpoint; leave out --endpoints",
		      folder);
	run->trace_count = kept;
	run->start = run->traces->header.opened;
}

static struct process *add_process(struct run *run, const struct rt_trace_header *header)
{
	struct process *process = &run->processes[run->process_count++];

	process->rank = header->rank;
	process->pid = header->pid;
	memcpy(process->host, header->host, sizeof(process->host));
	if (header->rank >= 0)
		snprintf(process->name, sizeof(process->name), "rank %d", header->rank);
	else
		snprintf(process->name, sizeof(process->name), "pid %" PRIu64, header->pid);
	return process;
}

static void find_processes(struct run *run)
{
	run->processes = allocate(run->trace_count, sizeof(struct process));
	qsort(run->traces, run->trace_count, sizeof(*run->traces), by_process);
	for (struct trace *trace = run->traces; trace < run->traces + run->trace_count; trace++)
		trace->process = trace == run->traces || by_process(trace, trace - 1)
					 ? add_process(run, &trace->header)
					 : trace[-1].process;
}

void run_load(struct run *run, const char *folder, bool wants_endpoints)
{
	load_folder(run, folder);
	sort_without_copies(run);
	keep_last_run(run, folder);
	keep_one_kind(run, folder, wants_endpoints);
	find_processes(run);
	qsort(run->traces, run->trace_count, sizeof(*run->traces), by_identity);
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
