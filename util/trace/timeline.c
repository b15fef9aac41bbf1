/* The slices are gone through twice: to count them by length, and to write the longest. */
#include "util/trace/timeline.h"

#include <inttypes.h>

#include "util/common/text.h"
#include "util/trace/path.h"

enum {
	SLICES_MAX = 200 * 1000,
	LENGTH_CLASSES = 64,
};

struct timeline {
	const struct run *run;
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

static void describe_wait(const struct timeline *timeline, const struct leg *leg)
{
	const struct trace *peer = run_find(timeline->run, leg->span->peer);

	fprintf(timeline->file, ",\"bytes\":%" PRIu64, leg->span->bytes);
	write_text(timeline->file, "peer", peer ? peer->process->name : NULL);
	write_text(timeline->file, "rail", span_rail(leg->trace, leg->span));
	write_text(timeline->file, "actor", span_actor(leg->span));
}

static void add_slice(struct timeline *timeline, const struct trace *track, const struct leg *leg,
		      bool is_wait)
{
	uint64_t length = is_wait ? leg->communication : leg->computation;
	uint64_t start = leg->span->resumed - (is_wait ? length : 0);
	const struct run *run = timeline->run;

	if (length && !timeline->file)
		timeline->counts[63 - __builtin_clzll(length)]++;
	if (!length || !timeline->file || length < timeline->shortest)
		return;
	fprintf(timeline->file,
		",\n{\"ph\":\"X\",\"pid\":%zu,\"tid\":%zu,\"ts\":%.3f,\"dur\":%.3f,\"name\":\"%s\",\"args\":{\"process\":\"%s\"",
		process_number(run, track), thread_number(run, track),
		(double)(int64_t)(start - run->start) / 1e3, (double)length / 1e3,
		is_wait ? span_operation(leg->span) : "compute", leg->trace->process->name);
	if (is_wait)
		describe_wait(timeline, leg);
	fputs("}}", timeline->file);
}

static void add_leg(struct timeline *timeline, const struct trace *track, const struct leg *leg)
{
	add_slice(timeline, track, leg, true);
	add_slice(timeline, track, leg, false);
}

static void add_slices(struct timeline *timeline)
{
	const struct run *run = timeline->run;
	struct walk walk = path_start(run);
	struct leg leg;

	while (path_step(&walk, &leg))
		add_leg(timeline, NULL, &leg);
	for (const struct trace *trace = run->traces; trace < run->traces + run->trace_count;
	     trace++) {
		for (size_t i = 0; i < trace->span_count; i++) {
			const struct rt_trace_span *span = &trace_entries(trace)[i].span;

			add_leg(timeline, trace,
				&(struct leg){trace, span, span->work, span->wait});
		}
	}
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
			",\n{\"ph\":\"M\",\"pid\":%zu,\"tid\":%zu,\"name\":\"thread_name\",\"args\":{\"name\":\"endpoint %016" PRIx64
			"\"}}",
			process_number(run, trace), thread_number(run, trace),
			trace->header.identity);
}

uint64_t timeline_write(const struct run *run, FILE *file)
{
	struct timeline timeline = {.run = run};

	add_slices(&timeline);
	timeline.shortest = shortest_that_fits(&timeline);
	timeline.file = file;
	fputs("{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n", file);
	name_tracks(run, file);
	add_slices(&timeline);
	fputs("\n]}\n", file);
	return timeline.shortest;
}
