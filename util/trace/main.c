/* fi_ratchet_trace: the command line. */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

#include "util/common/fatal.h"
#include "util/common/output.h"
#include "util/common/text.h"
#include "util/trace/summary.h"
#include "util/trace/timeline.h"

static void print_usage(void)
{
	puts("Usage: fi_ratchet_trace [OPTION]... FOLDER\n"
	     "Shows the critical path and the most contended addresses of the last run that had\n"
	     "FI_RATCHET_TRACE=FOLDER, and writes its timeline for Perfetto.\n\n"
	     "  -o, --timeline FILE  in place of FOLDER/timeline.json\n"
	     "      --json           print JSON\n"
	     "  -h, --help\n\n"
	     "Exit status: 0 a whole report, 1 a partial one, 2 misuse or a failed write.");
}

static void spare_traces(const struct run *run, struct output output)
{
	for (size_t i = 0; i < run->path_count; i++)
		output_spare_path(output, "the trace ", run->paths[i]);
}

/* With no reader, opening one would wait for ever. */
static bool is_pipe(const char *path)
{
	struct stat status;

	return !stat(path, &status) && S_ISFIFO(status.st_mode);
}

/* Returns false after a message. */
static bool write_timeline(const struct run *run, const char *path, bool is_default,
			   uint64_t *shortest)
{
	struct output timeline;

	if (is_default && is_pipe(path)) {
		warnx("cannot write %s: it is a pipe; --timeline names another file", path);
		return false;
	}
	timeline = output_open(path);
	if (!timeline.file) {
		warnx("cannot write %s: %s; --timeline names another file", path, strerror(errno));
		return false;
	}
	spare_traces(run, timeline);
	output_truncate(timeline);
	*shortest = timeline_write(run, timeline.file);
	return output_close(timeline);
}

static void mention_timeline(FILE *notes, const char *path, uint64_t shortest)
{
	fprintf(notes, "Timeline: %s", path);
	if (shortest)
		fprintf(notes, ", without slices under %.3f us", (double)shortest / 1e3);
	fputc('\n', notes);
}

/* Either output is written even if the other cannot be. Returns the exit status. */
static int show(const char *folder, const char *timeline, bool json)
{
	char *path =
		timeline ? text_format("%s", timeline) : text_format("%s/timeline.json", folder);
	static struct summary summary;
	static struct run run;
	uint64_t shortest = 0;
	bool has_timeline;

	run_load(&run, folder);
	spare_traces(&run, STANDARD_OUTPUT);
	summary_make(&summary, &run);
	has_timeline = write_timeline(&run, path, !timeline, &shortest);
	if (json) {
		summary_print_json(&summary);
	} else {
		summary_print(&summary);
		putchar('\n');
	}
	if (has_timeline)
		mention_timeline(json ? stderr : stdout, path, shortest);
	free(path);
	return output_finish(has_timeline ? summary.is_partial : EXIT_MISUSE);
}

int main(int argc, char **argv)
{
	static const struct option names[] = {
		{"timeline", required_argument, NULL, 'o'},
		{"json", no_argument, NULL, 'J'},
		{"help", no_argument, NULL, 'h'},
		{0},
	};
	const char *timeline = NULL;
	bool json = false;
	int letter;

	output_start();
	while ((letter = getopt_long(argc, argv, "o:h", names, NULL)) != -1) {
		switch (letter) {
		case 'o':
			timeline = optarg;
			break;
		case 'J':
			json = true;
			break;
		case 'h':
			print_usage();
			return output_finish(0);
		default:
			fatal(EXIT_MISUSE, "--help lists the options");
		}
	}
	if (optind != argc - 1)
		fatal(EXIT_MISUSE, "name one folder of traces");
	return show(argv[optind], timeline, json);
}
