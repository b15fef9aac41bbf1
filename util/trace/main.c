/* fi_ratchet_trace: the command line. */
#include <getopt.h>
#include <stdio.h>

#include "util/common/fatal.h"
#include "util/common/output.h"
#include "util/common/text.h"
#include "util/trace/page.h"
#include "util/trace/timeline.h"

struct options {
	const char *folder;
	/* NULL for the default. */
	const char *timeline;
	const char *page;
	bool json;
	bool wants_endpoints;
};

static void print_usage(void)
{
	puts("Usage: fi_ratchet_trace [OPTION]... FOLDER\n"
	     "Shows the critical path, who waited for whom and the most contended addresses of the last\n"
	     "run that had FI_RATCHET_TRACE=FOLDER. Writes them as a page, and a timeline for Perfetto.\n\n"
	     "      --html FILE      in place of FOLDER/report.html\n"
	     "  -o, --timeline FILE  in place of FOLDER/timeline.json; then only --html gives a page\n"
	     "      --endpoints      show the provider's operations, even if the run has MPI calls\n"
	     "      --json           print JSON\n"
	     "      --version\n"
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

/* Its `file` is NULL after a message. */
static struct output open_output(const struct run *run, const char *path, bool is_default,
				 const char *option)
{
	bool would_wait = is_default && is_pipe(path);
	struct output output = would_wait ? (struct output){NULL, path} : output_open(path);

	if (!output.file)
		warnx("cannot write %s: %s; %s names another file", path,
		      would_wait ? "it is a pipe" : strerror(errno), option);
	spare_traces(run, output);
	return output;
}

static char *path_of(const struct options *options, const char *named, const char *usual)
{
	return named ? text_format("%s", named) : text_format("%s/%s", options->folder, usual);
}

/* These two return false after a message. */
static bool write_timeline(const struct summary *summary, struct output timeline, FILE *notes)
{
	uint64_t shortest;

	if (!timeline.file)
		return false;
	output_truncate(timeline);
	shortest = timeline_write(summary->run, summary->view, timeline.file);
	if (!output_close(timeline))
		return false;
	fprintf(notes, "Timeline: %s", timeline.name);
	if (shortest)
		fprintf(notes, ", without slices under %.3f us", (double)shortest / 1e3);
	fputc('\n', notes);
	return true;
}

static bool write_page(const struct summary *summary, struct output page, FILE *notes)
{
	if (!page.file)
		return false;
	output_truncate(page);
	page_write(summary, page.file);
	if (!output_close(page))
		return false;
	fprintf(notes, "Page: %s\n", page.name);
	return true;
}

/* Each output is written even if another cannot be. Returns the exit status. */
static int show(const struct options *options)
{
	bool wants_page = options->page || !options->timeline, is_written;
	FILE *notes = options->json ? stderr : stdout;
	static struct output timeline, page;
	static struct summary summary;
	static struct run run;

	run_load(&run, options->folder, options->wants_endpoints);
	spare_traces(&run, STANDARD_OUTPUT);
	timeline = open_output(&run, path_of(options, options->timeline, "timeline.json"),
			       !options->timeline, "--timeline");
	if (wants_page)
		page = open_output(&run, path_of(options, options->page, "report.html"),
				   !options->page, "--html");
	output_spare_output(page, timeline);

	summary_make(&summary, &run, run.has_calls ? view_of_calls(&run) : &view_of_spans);
	if (options->json) {
		summary_print_json(&summary);
	} else {
		summary_print(&summary);
		putchar('\n');
	}
	is_written = output_flush(STANDARD_OUTPUT);
	is_written &= write_timeline(&summary, timeline, notes);
	is_written &= !wants_page || write_page(&summary, page, notes);
	return is_written ? output_finish(summary.is_partial) : EXIT_MISUSE;
}

int main(int argc, char **argv)
{
	static const struct option names[] = {
		{"timeline", required_argument, NULL, 'o'},
		{"html", required_argument, NULL, 'H'},
		{"endpoints", no_argument, NULL, 'E'},
		{"json", no_argument, NULL, 'J'},
		{"version", no_argument, NULL, 'V'},
		{"help", no_argument, NULL, 'h'},
		{0},
	};
	struct options options = {0};
	int letter;

	output_start();
	while ((letter = getopt_long(argc, argv, "o:h", names, NULL)) != -1) {
		switch (letter) {
		case 'o':
			options.timeline = optarg;
			break;
		case 'H':
			options.page = optarg;
			break;
		case 'E':
			options.wants_endpoints = true;
			break;
		case 'J':
			options.json = true;
			break;
		case 'V':
			output_version("fi_ratchet_trace");
		case 'h':
			print_usage();
			return output_finish(0);
		default:
			fatal(EXIT_MISUSE, "--help lists the options");
		}
	}
	if (optind != argc - 1)
		fatal(EXIT_MISUSE, "name one folder of traces");
	options.folder = argv[optind];
	return show(&options);
}
