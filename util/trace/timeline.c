/* The slices are gone through twice: to count them by length, and to write the longest. */
#include "util/trace/timeline.h"

#include <inttypes.h>

#include "util/common/text.h"

enum {
	SLICES_MAX = 200 * 1000,
	LENGTH_CLASSES = 64,
};

/* In nanoseconds. Readers add a slice's length to its start in floating point, and would nest the
 * next. */
#define SLICE_GAP 0.25

struct timeline {
	const struct run *run;
	const struct view *view;
	/* NULL while slices are counted, by the highest bit of their length. */
	FILE *file;
	size_t counts[LENGTH_CLASSES];
	uint64_t shortest;
};

/* Process and thread 0 are the critical path's. */
static size_t process_number(const struct run *run, const struct trace *trace)
{
	return trace ? (size_t)(trace->process - run->processes) + 1 : 0;
}

static size_t thread_number(const struct run *run, const struct trace *trace)
{
	return trace ? (size_t)(trace - run->traces) + 1 : 0;
}

static void write_text(FILE *file, const char *key, const char *text)
{
	if (!text)
		return;
	fprintf(file, ",\"%s\":", key);
	text_write_json(file, text);
}

static void describe_wait(FILE *file, const struct leg *leg)
{
	fprintf(file, ",\"bytes\":%" PRIu64, leg->bytes);
	write_text(file, "peer", leg->peer ? leg->peer->name : NULL);
	write_text(file, "rail", leg->rail);
	write_text(file, "actor", leg->actor);
	write_text(file, "server", leg->server);
	write_text(file, "window", leg->window);
}

static void add_slice(struct timeline *timeline, const struct trace *track, const struct leg *leg,
		      bool is_wait)
{
	uint64_t length = is_wait ? leg->communication : leg->computation + leg->brief;
	uint64_t start = leg->resumed - (is_wait ? length : 0);
	const struct run *run = timeline->run;

	if (length && !timeline->file)
		timeline->counts[63 - __builtin_clzll(length)]++;
	if (!length || !timeline->file || length < timeline->shortest)
		return;
	fprintf(timeline->file,
		",\n{\"ph\":\"X\",\"pid\":%zu,\"tid\":%zu,\"ts\":%.3f,\"dur\":%.5f,\"name\":\"%s\",\"args\":{\"process\":\"%s\"",
		process_number(run, track), thread_number(run, track),
		(double)(int64_t)(start - run->start) / 1e3, ((double)length - SLICE_GAP) / 1e3,
		is_wait ? leg->operation : "compute", leg->trace->process->name);
	if (is_wait)
		describe_wait(timeline->file, leg);
	fputs("}}", timeline->file);
}

static void add_to_path(void *timeline, const struct leg *leg)
{
	add_slice(timeline, NULL, leg, true);
	add_slice(timeline, NULL, leg, false);
}

static void add_to_own_track(void *timeline, const struct leg *leg)
{
	add_slice(timeline, leg->trace, leg, true);
	add_slice(timeline, leg->trace, leg, false);
}

static void add_slices(struct timeline *timeline)
{
	const struct run *run = timeline->run;

	timeline->view->walk_path(run, add_to_path, timeline);
	for (size_t i = 0; i < run->trace_count; i++)
		timeline->view->walk_trace(run, &run->traces[i], add_to_own_track, timeline);
}

static uint64_t shortest_that_fits(const struct timeline *timeline)
{
	size_t count = 0;

	for (int bit = LENGTH_CLASSES - 1; bit >= 0; bit--) {
		count += timeline->counts[bit];
		if (count > SLICES_MAX)
			return bit == LENGTH_CLASSES - 1 ? UINT64_MAX : UINT64_C(2) << bit;
	}
	return 0;
}

static void name_tracks(const struct run *run, FILE *file)
{
	fputs("{\"ph\":\"M\",\"pid\":0,\"name\":\"process_name\",\"args\":{\"name\":\"critical path\"}}",
	      file);
	for (size_t i = 0; i < run->process_count; i++)
		fprintf(file,
			",\n{\"ph\":\"M\",\"pid\":%zu,\"name\":\"process_name\",\"args\":{\"name\":\"%s\"}}",
			i + 1, run->processes[i].name);
	for (const struct trace *trace = run->traces; trace < run->traces + run->trace_count;
	     trace++)
		fprintf(file,
			",\n{\"ph\":\"M\",\"pid\":%zu,\"tid\":%zu,\"name\":\"thread_name\",\"args\":{\"name\":\"%s %016" PRIx64
			"\"}}",
			process_number(run, trace), thread_number(run, trace),
			run->has_calls ? "calls" : "endpoint", trace->header.identity);
}

uint64_t timeline_write(const struct run *run, const struct view *view, FILE *file)
{
	struct timeline timeline = {.run = run, .view = view};

	add_slices(&timeline);
	timeline.shortest = shortest_that_fits(&timeline);
	timeline.file = file;
	fputs("{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n", file);
	name_tracks(run, file);
	add_slices(&timeline);
	fputs("\n]}\n", file);
	return timeline.shortest;
}
