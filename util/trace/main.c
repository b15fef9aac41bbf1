/* fi_ratchet_trace: the command line. */
#include <getopt.h>
#include <stdio.h>

#include "util/common/fatal.h"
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
	     "Exit status: 0 a whole report, 1 a partial one, 2 misuse.");
}

static void write_timeline(const struct run *run, const char *path, FILE *notes)
{
	uint64_t shortest = timeline_write(run, path);

	fprintf(notes, "Timeline: %s", path);
	if (shortest)
		fprintf(notes, ", without slices under %.3f us", (double)shortest / 1e3);
	fputc('\n', notes);
}

int main(int argc, char **argv)
{
	static const struct option names[] = {
		{"timeline", required_argument, NULL, 'o'},
		{"json", no_argument, NULL, 'J'},
		{"help", no_argument, NULL, 'h'},
		{0},
	};
	static struct summary summary;
	static struct run run;
	static char *timeline;
	bool json = false;
	int letter;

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
			return 0;
		default:
			fatal(EXIT_MISUSE, "--help lists the options");
		}
	}
	if (optind != argc - 1)
		fatal(EXIT_MISUSE, "name one folder of traces");
	if (!timeline && asprintf(&timeline, "%s/timeline.json", argv[optind]) < 0)
		fatal(EXIT_MISUSE, "no memory for a file's name");

	run_load(&run, argv[optind]);
	summary_make(&summary, &run);
	if (json) {
		summary_print_json(&summary);
	} else {
		summary_print(&summary);
		putchar('\n');
	}
	write_timeline(&run, timeline, json ? stderr : stdout);
	return summary.is_partial;
}
