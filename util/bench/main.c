/* fi_ratchet_bench: the command line. */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "util/bench/hosts.h"
#include "util/common/clock.h"
#include "util/common/fatal.h"
#include "util/common/output.h"
#include "util/common/provider.h"
#include "util/common/text.h"

/* Below the ephemeral ports, which an outgoing connection holds for a minute after it ends. */
#define DEFAULT_PORT "27594"

static void print_usage(void)
{
	puts("Usage: fi_ratchet_bench -p PROVIDER [-p PROVIDER]... [OPTION]...\n"
	     "       fi_ratchet_bench --server -p PROVIDER... [OPTION]...   the target, for a client\n"
	     "       fi_ratchet_bench [-P PORT] [-s NODE] ADDRESS           its client, the origin\n"
	     "Measures providers in turn between two processes, on this machine or on two, checks\n"
	     "the results, and gives the ratio of the first provider to the best of the others.\n\n"
	     "  -p, --provider NAME  a provider; ratchet@RAILS also sets FI_RATCHET_RAILS, and for\n"
	     "                       another, @ names its domain. A second @ gives the target its own.\n"
	     "                       Variants come before the @, as in ratchet/auto@tcp.\n"
	     "                       ucx_perftest[@TRANSPORTS] runs that program, for 8-byte atomics.\n"
	     "                       bare-memory, bare-tcp and bare-loop are the machine's own limits,\n"
	     "                       for fetch-add and sum-1m\n"
	     "  -t, --cases LIST     cases to run, separated by commas (default: all but idle\n"
	     "                       and those at each size)\n"
	     "      --sweep          make those at each size the default\n"
	     "      --sizes MIN,MAX  their sizes, which double from MIN bytes (default: 8,67108864)\n"
	     "  -r, --rounds N       rounds for each case (default: 11)\n"
	     "  -T, --time MS        length of a round (default: 50)\n"
	     "  -s, --source NODE    the local address to use\n"
	     "  -D, --device cuda    put the target's memory on a GPU. Then -p " COPY_BACK " is a\n"
	     "                       baseline that copies out, adds and copies back, with no transport\n"
	     "      --netns FILE     run the target in this network namespace\n"
	     "      --shared         put the buffers in a shared mapping\n"
	     "      --auto-progress  ask for FI_PROGRESS_AUTO\n"
	     "      --server         be the target, and wait for a client on another host\n"
	     "  -P, --port PORT      the server's port (default: " DEFAULT_PORT ")\n"
	     "      --judge-first    only the first provider decides the exit status\n"
	     "      --json           print JSON in place of the table\n"
	     "      --version\n"
	     "  -h, --help\n\n"
	     "Exit status: 0 measured, 1 a provider failed, 2 misuse or a failed write,\n"
	     "77 nothing could run.\n\n"
	     "Variants:");
	contender_list_variants();
	puts("\nCases:");
	for (size_t i = 0; i < bench_case_count; i++)
		printf("  %-14s %s\n", bench_cases[i].name, bench_cases[i].description);
}

static void add_contender(struct options *options, char *argument)
{
	if (options->contender_count == CONTENDERS_MAX)
		fatal(EXIT_MISUSE, "at most %d providers can be compared", CONTENDERS_MAX);
	contender_parse(&options->contenders[options->contender_count++], argument);
}

static bool is_chosen(const struct options *options, size_t index)
{
	if (memchr(options->chosen, true, sizeof(options->chosen)))
		return options->chosen[index];
	return bench_cases[index].is_swept == options->sweeps &&
	       bench_cases[index].activity != ACTIVITY_SLEEP;
}

static void check_for_two_hosts(const struct options *options)
{
	for (size_t i = 0; i < bench_case_count; i++)
		if (bench_cases[i].is_swept && is_chosen(options, i))
			fatal(EXIT_MISUSE, "a sweep is for one machine, and not for --server");
	if (options->target_namespace)
		fatal(EXIT_MISUSE, "--netns is for one machine, and not for --server");
	for (size_t i = 0; i < options->contender_count; i++) {
		const struct contender *contender = &options->contenders[i];

		if (contender->is_ucx || contender->limit)
			fatal(EXIT_MISUSE, "%s is for one machine, and not for --server",
			      contender->provider);
		if (strlen(contender->label) >= LABEL_SIZE)
			fatal(EXIT_MISUSE, "with --server, -p takes fewer than %d bytes",
			      LABEL_SIZE);
	}
}

static void complete(const struct options *options)
{
	if (options->server && (options->is_server || options->contender_count))
		fatal(EXIT_MISUSE,
		      "unexpected argument \"%.40s\"; a client takes no -p or --server",
		      options->server);
	if (!options->server && !options->contender_count)
		fatal(EXIT_MISUSE, "name a provider with -p; --help says more");
	if (options->is_server)
		check_for_two_hosts(options);
}

static void take_sizes(struct options *options, char *text)
{
	const char *least = strsep(&text, ",");

	options->least_size = parse_number("--sizes", least, SWEEP_MIN, SWEEP_MAX);
	options->most_size =
		parse_number("--sizes", text ? text : least, options->least_size, SWEEP_MAX);
	if (options->least_size % sizeof(double))
		fatal(EXIT_MISUSE, "--sizes must start at a multiple of 8");
}

static void take_option(int letter, char *text, struct options *options)
{
	switch (letter) {
	case 'p':
		add_contender(options, text);
		break;
	case 't':
		text_choose(text, "case", bench_cases, sizeof(*bench_cases), bench_case_count,
			    options->chosen);
		break;
	case 'r':
		options->rounds = parse_number("--rounds", text, 1, ROUNDS_MAX);
		break;
	case 'T':
		options->round_time = (int64_t)parse_number("--time", text, 1, 60000) * MILLISECOND;
		break;
	case 's':
		options->source = text_trim(text);
		break;
	case 'D':
		options->cuda = text_names_cuda(text);
		break;
	case 'N':
		options->target_namespace = text;
		break;
	case 'S':
		options->shared_memory = true;
		break;
	case 'A':
		options->automatic_progress = true;
		break;
	case 'L':
		options->is_server = true;
		break;
	case 'P':
		parse_number("--port", text, 1, UINT16_MAX);
		options->port = text_trim(text);
		break;
	case 'W':
		options->sweeps = true;
		break;
	case 'Z':
		take_sizes(options, text);
		break;
	case 'F':
		options->judges_first = true;
		break;
	case 'J':
		options->json = true;
		break;
	case 'V':
		output_version("fi_ratchet_bench");
	case 'h':
		print_usage();
		exit(output_finish(0));
	default:
		fatal(EXIT_MISUSE, "--help lists the options");
	}
}

static void parse(int argc, char **argv, struct options *options)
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
		{"server", no_argument, NULL, 'L'},
		{"port", required_argument, NULL, 'P'},
		{"judge-first", no_argument, NULL, 'F'},
		{"sweep", no_argument, NULL, 'W'},
		{"sizes", required_argument, NULL, 'Z'},
		{"json", no_argument, NULL, 'J'},
		{"device", required_argument, NULL, 'D'},
		{"version", no_argument, NULL, 'V'},
		{"help", no_argument, NULL, 'h'},
		{0},
	};
	int letter;

	while ((letter = getopt_long(argc, argv, "p:t:r:T:s:D:P:h", names, NULL)) != -1)
		take_option(letter, optarg, options);
	if (optind < argc)
		options->server = text_trim(argv[optind++]);
	if (optind < argc)
		fatal(EXIT_MISUSE, "unexpected argument \"%.40s\"", argv[optind]);
	complete(options);
}

/* Notes the outcomes that decide the exit status. Returns false if the report cannot be written. */
static bool run_case(const struct options *options, const struct bench_case *bench_case,
		     bool seen[])
{
	static struct result results[CONTENDERS_MAX];

	contest_run(options, bench_case, results);
	report_case(options, bench_case, results, !memchr(seen, true, OUTCOME_FAILED + 1));
	for (size_t i = 0; i < (options->judges_first ? 1 : options->contender_count); i++)
		seen[results[i].outcome] = true;
	return output_flush(STANDARD_OUTPUT);
}

static bool run_sweep(const struct options *options, const struct bench_case *swept, bool seen[])
{
	for (size_t size = options->least_size; size <= options->most_size; size *= 2) {
		struct bench_case sized = bench_case_at_size(swept, size);

		if (!run_case(options, &sized, seen))
			return false;
	}
	return true;
}

static int run_cases(const struct options *options)
{
	bool seen[OUTCOME_FAILED + 1] = {false};
	struct skews skews;

	report_begin(options);
	for (size_t i = 0; i < bench_case_count; i++)
		if (is_chosen(options, i) && !(bench_cases[i].is_swept ? run_sweep : run_case)(
						     options, &bench_cases[i], seen))
			return EXIT_MISUSE;
	/* Two hosts have no clock in common to measure it by. */
	if (!options->is_server && !skew_measure(&skews))
		fatal(1, "could not measure the skew of starts");
	report_end(options, options->is_server ? NULL : &skews);

	if (!output_close(STANDARD_OUTPUT))
		return EXIT_MISUSE;
	if (seen[OUTCOME_FAILED])
		return 1;
	if (seen[OUTCOME_MEASURED])
		return 0;
	warnx("%s run these cases; see fi_info -l",
	      options->judges_first ? "the first provider could not" : "no provider could");
	return EXIT_NOTHING_RAN;
}

int main(int argc, char **argv)
{
	static struct options options = {.rounds = 11,
					 .round_time = 50 * MILLISECOND,
					 .port = DEFAULT_PORT,
					 .least_size = SWEEP_MIN,
					 .most_size = SWEEP_MAX};
	int status;

	output_start();
	provider_prepare();
	parse(argc, argv, &options);
	if (options.server)
		return hosts_run_client(&options);
	if (!options.is_server)
		return run_cases(&options);
	hosts_await_client(&options);
	status = run_cases(&options);
	hosts_dismiss_client(status);
	return status;
}
