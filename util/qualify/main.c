/* fi_ratchet_qualify: the command line. */
#include <getopt.h>
#include <stdlib.h>

#include "util/common/output.h"
#include "util/common/text.h"
#include "util/qualify/crew.h"
#include "util/qualify/qualify.h"
#include "util/qualify/stop.h"
#include "util/qualify/talk.h"

/* Below the ephemeral ports, which an outgoing connection holds for a minute after it ends. */
#define DEFAULT_PORT "27595"

static _Noreturn void print_usage(void)
{
	puts("Usage: mpiexec -n 2 --map-by node fi_ratchet_qualify [OPTION]... [RANK-0-ADDRESS]\n"
	     "       srun -N 2 fi_ratchet_qualify [OPTION]... [RANK-0-ADDRESS]\n"
	     "       fi_ratchet_qualify --server [OPTION]...   on one node\n"
	     "       fi_ratchet_qualify [-P PORT] ADDRESS      on the other\n"
	     "Checks and benchmarks every rail and route between two nodes, in a few minutes, and\n"
	     "writes one report. Rank 0, or the server, has the report and decides the options.\n\n"
	     "  -o, --output FILE       the report (default: ratchet-DATE-TIME.txt)\n"
	     "  -q, --quick             a few short tests and figures in each step\n"
	     "  -t, --tests LIST        these tests in each check; fi_ratchet_check --help lists them\n"
	     "      --timeout SECONDS   a checked call that takes longer is a hang (default: 5)\n"
	     "      --deadline SECONDS  a step that takes longer is ended, and fails (default: 300)\n"
	     "      --server            wait for the other node\n"
	     "  -P, --port PORT         the server's port (default: " DEFAULT_PORT ")\n"
	     "      --version\n"
	     "  -h, --help\n\n"
	     "FI_RATCHET_RAILS limits a node to the rails that it names.\n\n"
	     "Exit status: 0 passed, 1 a step failed or the other node was lost, 2 misuse, a missing\n"
	     "provider or a failed write, 77 no rail joins the nodes, or a step was inconclusive.");
	exit(output_finish(0));
}

/* The checker knows its tests, and reads them before it comes to --help. */
static void check_tests(const char *list)
{
	static struct crew crew;
	int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);

	crew_start(&crew, (const char *[]){"fi_ratchet_check", "--tests", list, "--help", NULL},
		   nowhere);
	close(nowhere);
	if (crew_finish(&crew, SURVEY_TIME)) {
		transcript_write(&crew.transcript, stderr);
		exit(EXIT_MISUSE);
	}
}

static void take_option(int letter, char *text, struct options *options)
{
	if (letter == 'o')
		options->output = text;
	else if (letter == 'q')
		options->is_quick = true;
	else if (letter == 't')
		options->tests = text;
	else if (letter == 'T')
		options->timeout = parse_seconds("--timeout", text);
	else if (letter == 'D')
		options->deadline = parse_seconds("--deadline", text);
	else if (letter == 'S')
		options->meeting.is_server = true;
	else if (letter == 'P' && parse_number("--port", text, 1, UINT16_MAX))
		options->meeting.port = text_trim(text);
	else if (letter == 'V')
		output_version("fi_ratchet_qualify");
	else if (letter == 'h')
		print_usage();
	else
		fatal(EXIT_MISUSE, "--help lists the options");
}

static const char *default_output(void)
{
	static char name[64];
	time_t now = time(NULL);
	struct tm parts;

	strftime(name, sizeof(name), "ratchet-%Y%m%d-%H%M%S.txt", gmtime_r(&now, &parts));
	return name;
}

static void complete(struct options *options)
{
	struct meeting *meeting = &options->meeting;

	if (meeting->server && meeting->is_server)
		fatal(EXIT_MISUSE, "a server takes no address");
	meeting_notice_launcher(meeting);
	if (!meeting->server && !meeting->is_server && !meeting->file)
		fatal(EXIT_MISUSE,
		      "it needs two nodes: start two ranks, or give --server on one and its address on the other");
	if (options->tests)
		check_tests(options->tests);
	if (!options->output)
		options->output = default_output();
	if (strcmp(options->output, "-") == 0)
		fatal(EXIT_MISUSE, "--output needs a file, which is rewritten after each step");
}

static void parse(int argc, char **argv, struct options *options)
{
	static const struct option names[] = {
		{"output", required_argument, NULL, 'o'},
		{"quick", no_argument, NULL, 'q'},
		{"tests", required_argument, NULL, 't'},
		{"timeout", required_argument, NULL, 'T'},
		{"deadline", required_argument, NULL, 'D'},
		{"server", no_argument, NULL, 'S'},
		{"port", required_argument, NULL, 'P'},
		{"version", no_argument, NULL, 'V'},
		{"help", no_argument, NULL, 'h'},
		{0},
	};
	int letter;

	while ((letter = getopt_long(argc, argv, "o:qt:P:h", names, NULL)) != -1)
		take_option(letter, optarg, options);
	if (optind < argc)
		options->meeting.server = text_trim(argv[optind++]);
	if (optind < argc)
		fatal(EXIT_MISUSE, "unexpected argument \"%.40s\"", argv[optind]);
	complete(options);
}

int main(int argc, char **argv)
{
	struct options options = {.meeting = {.magic = TALK_MAGIC, .port = DEFAULT_PORT},
				  .argv = argv,
				  .timeout = 5 * SECOND,
				  .deadline = 300 * SECOND};
	int status;

	output_start();
	parse(argc, text_copy_arguments(argc, argv), &options);
	status = options.meeting.is_server ? leader_run(&options) : follower_run(&options);
	stop_obey();
	return status;
}
