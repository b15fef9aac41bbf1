/* fi_ratchet_bench: the cases and the command line. */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "util/bench/bench.h"
#include "util/common/clock.h"
#include "util/common/fatal.h"
#include "util/common/output.h"
#include "util/common/text.h"

#define MIB ((size_t)1 << 20)

static const struct bench_case cases[] = {
	{"fetch-add", "8-byte fetch-add, one at a time", ACTION_FETCH_ADD, METRIC_LATENCY, 8,
	 .window = 1},
	{"fetch-add-64", "8-byte fetch-adds, 64 in flight", ACTION_FETCH_ADD, METRIC_RATE, 8,
	 .window = 64},
	{"sum-64", "8-byte sums, 64 in flight", ACTION_SUM, METRIC_RATE, 8, .window = 64},
	{"sum-1024", "8-byte sums, 1,024 in flight", ACTION_SUM, METRIC_RATE, 8, .window = 1024},
	{"sum-1m", "sums of 1 MiB of doubles, 64 calls in flight", ACTION_SUM_DOUBLES,
	 METRIC_BANDWIDTH, MIB, .window = 64},
	{"write", "8-byte write, one at a time", ACTION_WRITE, METRIC_LATENCY, 8, .window = 1},
	{"write-1m", "1 MiB writes, 4 in flight", ACTION_WRITE, METRIC_BANDWIDTH, MIB, .window = 4},
	{"read", "8-byte read, one at a time", ACTION_READ, METRIC_LATENCY, 8, .window = 1},
	{"read-1m", "1 MiB reads, 4 in flight", ACTION_READ, METRIC_BANDWIDTH, MIB, .window = 4},
	{"tagged", "8-byte tagged message, half a round trip", ACTION_PING_PONG, METRIC_LATENCY, 8,
	 .window = 1},
	{"tagged-64", "8-byte tagged messages, 64 in flight", ACTION_SEND, METRIC_RATE, 8,
	 .window = 64},
	{"tagged-1m", "1 MiB tagged messages, 4 in flight", ACTION_SEND, METRIC_BANDWIDTH, MIB,
	 .window = 4},
	{"sum-rows", "a strided sum of 512 rows of 16 doubles, one at a time", ACTION_SUM_DOUBLES,
	 METRIC_BANDWIDTH, MIB / 16, .window = 1, .has_rows = true},
	{"sum-rows-16", "the same, 16 in flight", ACTION_SUM_DOUBLES, METRIC_BANDWIDTH, MIB / 16,
	 .window = 16, .has_rows = true},
	{"busy", "fetch-add, while the target computes for 1 ms between polls", ACTION_FETCH_ADD,
	 METRIC_LATENCY, 8, .window = 1, .activity = ACTIVITY_COMPUTE},
	{"busy-spaced", "the same, at random moments 1 to 2 ms apart", ACTION_FETCH_ADD,
	 METRIC_LATENCY, 8, .window = 1, .activity = ACTIVITY_COMPUTE, .is_spaced = true},
	{"busy-bursts", "as busy-spaced, but the target polls for 0.1 ms each time",
	 ACTION_FETCH_ADD, METRIC_LATENCY, 8, .window = 1, .activity = ACTIVITY_BURSTS,
	 .is_spaced = true},
	{"idle", "the target's share of a core in the second after a fetch-add", ACTION_FETCH_ADD,
	 METRIC_LOAD, 8, .window = 1, .activity = ACTIVITY_SLEEP},
};

static const struct {
	const char *name;
	const char *description;
} variants[VARIANT_COUNT] = {
	[VARIANT_CONNECTED] = {"msg", "a connected endpoint, for fetch-adds; @ names its domain"},
	[VARIANT_AUTOMATIC] = {"auto", "automatic progress"},
	[VARIANT_MANUAL] = {"manual", "manual progress, in spite of --auto-progress"},
	[VARIANT_MAPPED] = {"mapped", "the target's memory is a mapped region"},
	[VARIANT_HANDLE] = {"handle", "the same, with the calls that apply at once"},
	[VARIANT_CONTIGUOUS] = {"contiguous", "in sum-rows, an ordinary sum of as many doubles"},
};

enum {
	CASE_COUNT = sizeof(cases) / sizeof(cases[0])
};

static void print_usage(void)
{
	puts("Usage: fi_ratchet_bench -p PROVIDER [-p PROVIDER]... [OPTION]...\n"
	     "Measures providers in turn between two processes on this machine, checks the\n"
	     "results, and gives the ratio of the first provider to the best of the others.\n\n"
	     "  -p, --provider NAME  a provider; ratchet@RAILS also sets FI_RATCHET_RAILS. A second\n"
	     "                       @ gives the target its own. Variants come before the @, as in\n"
	     "                       ratchet/auto@tcp. ucx_perftest[@TRANSPORTS] runs that program,\n"
	     "                       for 8-byte atomics. bare-memory, bare-tcp and bare-loop are the\n"
	     "                       machine's own limits, for fetch-add and sum-1m\n"
	     "  -t, --cases LIST     cases to run, separated by commas (default: all but idle)\n"
	     "  -r, --rounds N       rounds for each case (default: 11)\n"
	     "  -T, --time MS        length of a round (default: 50)\n"
	     "  -s, --source NODE    the local address to use\n"
	     "  -D, --device cuda    put the target's memory on a GPU. Then -p " COPY_BACK " is a\n"
	     "                       baseline that copies out, adds and copies back, with no transport\n"
	     "      --netns FILE     run the target in this network namespace\n"
	     "      --shared         put the buffers in a shared mapping\n"
	     "      --auto-progress  ask for FI_PROGRESS_AUTO\n"
	     "      --json           print JSON in place of the table\n"
	     "  -h, --help\n\n"
	     "Exit status: 0 measured, 1 a provider failed, 2 misuse or a failed write,\n"
	     "77 nothing could run.\n\n"
	     "Variants:");
	for (size_t i = 0; i < VARIANT_COUNT; i++)
		printf("  /%-13s %s\n", variants[i].name, variants[i].description);
	puts("\nCases:");
	for (size_t i = 0; i < CASE_COUNT; i++)
		printf("  %-14s %s\n", cases[i].name, cases[i].description);
}

static void add_contender(struct options *options, char *argument)
{
	struct contender *contender = &options->contenders[options->contender_count];
	char *rest, *name;

	if (options->contender_count == CONTENDERS_MAX)
		fatal(EXIT_MISUSE, "at most %d providers can be compared", CONTENDERS_MAX);
	contender->label = text_trim(argument);
	rest = memcpy(allocate(strlen(contender->label) + 1, 1), contender->label,
		      strlen(contender->label));
	name = strsep(&rest, "@");
	contender->provider = text_trim(strsep(&name, "/"));
	while (name)
		text_choose(strsep(&name, "/"), "variant", variants, sizeof(*variants),
			    VARIANT_COUNT, contender->variants);
	contender->paths[0] = strsep(&rest, "@");
	contender->paths[1] = rest ? rest : contender->paths[0];
	contender->is_ucx = !strcasecmp(contender->provider, "ucx_perftest");
	if (!strcasecmp(contender->provider, "bare-loop"))
		contender->limit = LIMIT_LOOP;
	if (!strcasecmp(contender->provider, "bare-memory"))
		contender->limit = LIMIT_MEMORY;
	if (!strcasecmp(contender->provider, "bare-tcp"))
		contender->limit = LIMIT_TCP;
	if (!*contender->provider)
		fatal(EXIT_MISUSE, "-p needs a provider's name");
	options->contender_count++;
}

static void parse(int argc, char **argv, struct options *options, bool chosen[CASE_COUNT])
{
	static const struct option names[] = {
		{"provider", required_argument, NULL, 'p'},
		{"cases", required_argument, NULL, 't'},
		{"rounds", required_argument, NULL, 'r'},
		{"time", required_argument, NULL, 'T'},
		{"source", required_argument, NULL, 's'},
		{"netns", required_argument, NULL, 'N'},
		{"shared", no_argument, NULL, 'S'},
		{"auto-progress", no_argument, NULL, 'A'},
		{"json", no_argument, NULL, 'J'},
		{"device", required_argument, NULL, 'D'},
		{"help", no_argument, NULL, 'h'},
		{0},
	};
	int letter;

	while ((letter = getopt_long(argc, argv, "p:t:r:T:s:D:h", names, NULL)) != -1) {
		switch (letter) {
		case 'p':
			add_contender(options, optarg);
			break;
		case 't':
			text_choose(optarg, "case", cases, sizeof(*cases), CASE_COUNT, chosen);
			break;
		case 'r':
			options->rounds = parse_number("--rounds", optarg, 1, ROUNDS_MAX);
			break;
		case 'T':
			options->round_time =
				(int64_t)parse_number("--time", optarg, 1, 60000) * MILLISECOND;
			break;
		case 's':
			options->source = text_trim(optarg);
			break;
		case 'D':
			options->cuda = text_names_cuda(optarg);
			break;
		case 'N':
			options->target_namespace = optarg;
			break;
		case 'S':
			options->shared_memory = true;
			break;
		case 'A':
			options->automatic_progress = true;
			break;
		case 'J':
			options->json = true;
			break;
		case 'h':
			print_usage();
			exit(output_finish(0));
		default:
			fatal(EXIT_MISUSE, "--help lists the options");
		}
	}
	if (optind < argc)
		fatal(EXIT_MISUSE, "unexpected argument \"%.40s\"", argv[optind]);
	if (!options->contender_count)
		fatal(EXIT_MISUSE, "name a provider with -p; --help says more");
}

int main(int argc, char **argv)
{
	static struct options options = {.rounds = 11, .round_time = 50 * MILLISECOND};
	static struct result results[CONTENDERS_MAX];
	bool chosen[CASE_COUNT] = {false}, seen[OUTCOME_FAILED + 1] = {false};
	bool all, first = true;
	struct skews skews;

	output_start();
	parse(argc, argv, &options, chosen);
	all = !memchr(chosen, true, sizeof(chosen));

	report_begin(&options);
	for (size_t i = 0; i < CASE_COUNT; i++) {
		if (all ? cases[i].activity == ACTIVITY_SLEEP : !chosen[i])
			continue;
		contest_run(&options, &cases[i], results);
		report_case(&options, &cases[i], results, first);
		if (!output_flush(STANDARD_OUTPUT))
			return EXIT_MISUSE;
		first = false;
		for (size_t j = 0; j < options.contender_count; j++)
			seen[results[j].outcome] = true;
	}
	if (!skew_measure(&skews))
		fatal(1, "could not measure the skew of starts");
	report_end(&options, &skews);

	if (!output_close(STANDARD_OUTPUT))
		return EXIT_MISUSE;
	if (seen[OUTCOME_FAILED])
		return 1;
	if (!seen[OUTCOME_MEASURED])
		fatal(EXIT_NOTHING_RAN, "no provider could run these cases; see fi_info -l");
	return 0;
}
