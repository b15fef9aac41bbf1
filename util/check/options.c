/* The command line, and what a launcher puts in the environment. */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "util/check/check.h"
#include "util/common/clock.h"
#include "util/common/fatal.h"
#include "util/common/launch.h"
#include "util/common/output.h"
#include "util/common/random.h"
#include "util/common/team.h"
#include "util/common/text.h"

/* Below the ephemeral ports, which an outgoing connection holds for a minute after it ends. */
#define DEFAULT_PORT "27593"

enum {
	OPTION_THREADS = SETTING_END,
	OPTION_DOMAINS,
	OPTION_COUNT,
	OPTION_SEED,
	OPTION_TIMEOUT,
	OPTION_PROGRESS,
	OPTION_SERVER,
	OPTION_CHECK,
};

static _Noreturn void print_usage(void)
{
	puts("Usage: fi_ratchet_check -p PROVIDER [OPTION]...            on this machine\n"
	     "       fi_ratchet_check -p PROVIDER --server [OPTION]...   the target, for clients\n"
	     "       fi_ratchet_check -p PROVIDER [OPTION]... ADDRESS    a client\n"
	     "       mpirun|srun ... fi_ratchet_check -p PROVIDER [OPTION]... [RANK-0-ADDRESS]\n"
	     "       fi_ratchet_check --check FILE                       a saved history\n"
	     "Checks whether a libfabric provider's atomics can be trusted.\n\n"
	     "  -p, --provider NAME     the provider, as fi_info names it\n"
	     "  -d, --domain LIST       its domain; --tests domains uses all those listed\n"
	     "  -s, --source NODE       the local address to use\n"
	     "  -e, --endpoint rdm|msg  the endpoint type (default: rdm, or else msg)\n"
	     "  -D, --device cuda       put the target's memory on a GPU, and race a kernel too\n"
	     "  -n, --origins N         origin processes, or clients (default: 2)\n"
	     "      --threads N         threads in each origin, each with an endpoint (default: 1)\n"
	     "      --domains N         target domains or endpoints, in domains and rails (default: 2)\n"
	     "      --count N           the most elements in one call, to spare a slow NIC\n"
	     "  -T, --duration SECONDS  the length of a race; other tests go by it (default: 0.25)\n"
	     "      --timeout SECONDS   a call that takes longer is a hang (default: 5)\n"
	     "      --seed N            repeats a run's calls and values (default: random)\n"
	     "      --progress auto|manual  the progress model to ask for\n"
	     "  -P, -B, --port PORT     the server's port (default: " DEFAULT_PORT
	     ")\n" SETTINGS_USAGE "      --version\n"
	     "  -h, --help\n\n"
	     "Exit status: 0 consistent, 1 a violation, crash or hang, 2 misuse, a missing provider\n"
	     "or a failed write, 77 nothing could run, or no race was seen.\n\n"
	     "Tests:");
	for (size_t i = 0; i < test_count; i++)
		printf("  %-15s %s\n", tests[i].name, tests[i].description);
	exit(output_finish(0));
}

static void choose_domains(char *list, struct options *options)
{
	for (char *name; (name = text_next_item(&list));) {
		if (options->domain_name_count == TARGETS_MAX)
			fatal(EXIT_MISUSE, "--domain takes at most %d names", TARGETS_MAX);
		options->domain_names[options->domain_name_count++] = name;
	}
}

/* Returns true for the first word and false for the second. */
static bool is_first_of(const char *option, char *text, const char *first, const char *second)
{
	text = text_trim(text);
	if (strcasecmp(text, first) != 0 && strcasecmp(text, second) != 0)
		fatal(EXIT_MISUSE, "%s is %s or %s, not \"%.40s\"", option, first, second, text);
	return strcasecmp(text, first) == 0;
}

static bool take_plan_option(int letter, char *text, struct plan *plan)
{
	if (letter == 'n')
		plan->ranks = 1 + (uint32_t)parse_number("--origins", text, 1, TEAM_MAX - 1);
	else if (letter == OPTION_THREADS)
		plan->threads = (uint32_t)parse_number("--threads", text, 1, THREADS_MAX);
	else if (letter == OPTION_DOMAINS)
		plan->domains = (uint32_t)parse_number("--domains", text, 2, TARGETS_MAX);
	else if (letter == OPTION_SEED)
		plan->seed = parse_number("--seed", text, 0, UINT64_MAX);
	else if (letter == 'T')
		plan->duration = parse_seconds("--duration", text);
	else if (letter == OPTION_TIMEOUT)
		plan->timeout = parse_seconds("--timeout", text);
	else if (letter == 'e')
		plan->endpoint_type =
			is_first_of("--endpoint", text, "rdm", "msg") ? FI_EP_RDM : FI_EP_MSG;
	else if (letter == 'D')
		plan->iface = text_names_cuda(text) ? FI_HMEM_CUDA : FI_HMEM_SYSTEM;
	else if (letter == OPTION_PROGRESS)
		plan->progress = is_first_of("--progress", text, "auto", "manual")
					 ? FI_PROGRESS_AUTO
					 : FI_PROGRESS_MANUAL;
	else
		return false;
	return true;
}

static void take_option(int letter, char *text, struct options *options)
{
	if (letter == 'p')
		options->provider = text_trim(text);
	else if (letter == 'd')
		choose_domains(text, options);
	else if (letter == 's')
		options->source = text_trim(text);
	else if ((letter == 'P' || letter == 'B') && parse_number("--port", text, 1, UINT16_MAX))
		options->port = text_trim(text);
	else if (letter == OPTION_COUNT)
		options->count_limit = parse_number("--count", text, 1, SIZE_MAX);
	else if (letter == OPTION_SERVER)
		options->role = ROLE_SERVER;
	else if (letter == OPTION_CHECK)
		options->settings.history = text;
	else if (letter == 'V')
		output_version("fi_ratchet_check");
	else if (letter == 'h')
		print_usage();
	else if (!take_plan_option(letter, text, &options->plan) &&
		 !settings_take_option(&options->settings, letter, text, tests, sizeof(*tests),
				       test_count))
		fatal(EXIT_MISUSE, "--help lists the options");
}

static void notice_launcher(struct options *options)
{
	struct launch launch;

	if (!launch_notice(TEAM_MAX, &launch))
		return;
	options->plan.ranks = launch.ranks;
	options->role = launch.rank ? ROLE_CLIENT : ROLE_SERVER;
	options->meeting_file = launch.meeting_file;
}

static void complete(struct options *options)
{
	bool usual[TESTS_MAX];

	if (options->server && options->role == ROLE_SERVER)
		fatal(EXIT_MISUSE, "a server takes no address; -s chooses where it listens");
	if (options->server)
		options->role = ROLE_CLIENT;
	notice_launcher(options);

	if (!options->provider || !*options->provider)
		fatal(EXIT_MISUSE, "name a provider with -p; --help says more");
	if ((options->plan.ranks - 1) * options->plan.threads >= HISTORY_ORIGINS_MAX)
		fatal(EXIT_MISUSE, "origins times threads must be less than %d",
		      HISTORY_ORIGINS_MAX);
	if (options->domain_name_count > options->plan.domains)
		options->plan.domains = (uint32_t)options->domain_name_count;

	/* Domains of different names are different actors, of which libfabric promises nothing. */
	for (size_t i = 0; i < test_count; i++)
		usual[i] = !tests[i].on_request &&
			   (tests[i].needs.rival != RIVAL_KERNEL || options->plan.iface) &&
			   !((tests[i].needs.extensions || tests[i].needs.host_memory) &&
			     options->plan.iface) &&
			   !(tests[i].needs.domains && options->domain_name_count > 1);
	settings_choose_tests(&options->settings, usual, test_count);
}

void options_parse(int argc, char **argv, struct options *options)
{
	static const struct option names[] = {
		{"provider", required_argument, NULL, 'p'},
		{"domain", required_argument, NULL, 'd'},
		{"source", required_argument, NULL, 's'},
		{"endpoint", required_argument, NULL, 'e'},
		{"device", required_argument, NULL, 'D'},
		SETTINGS_OPTIONS,
		{"origins", required_argument, NULL, 'n'},
		{"duration", required_argument, NULL, 'T'},
		{"port", required_argument, NULL, 'P'},
		{"threads", required_argument, NULL, OPTION_THREADS},
		{"domains", required_argument, NULL, OPTION_DOMAINS},
		{"count", required_argument, NULL, OPTION_COUNT},
		{"seed", required_argument, NULL, OPTION_SEED},
		{"timeout", required_argument, NULL, OPTION_TIMEOUT},
		{"progress", required_argument, NULL, OPTION_PROGRESS},
		{"server", no_argument, NULL, OPTION_SERVER},
		{"check", required_argument, NULL, OPTION_CHECK},
		{"version", no_argument, NULL, 'V'},
		{"help", no_argument, NULL, 'h'},
		{0},
	};
	int letter;

	*options = (struct options){
		.plan = {.seed = (uint32_t)random_scramble((uint64_t)clock_now()),
			 .duration = 250 * MILLISECOND,
			 .timeout = 5 * SECOND,
			 .ranks = 3,
			 .threads = 1,
			 .domains = 2},
		.port = DEFAULT_PORT,
	};
	while ((letter = getopt_long(argc, argv, SETTINGS_LETTERS "p:d:s:e:D:n:T:P:B:h", names,
				     NULL)) != -1)
		take_option(letter, optarg, options);
	if (optind < argc && !options->settings.history)
		options->server = text_trim(argv[optind++]);
	if (optind < argc)
		fatal(EXIT_MISUSE, "unexpected argument \"%.40s\"", argv[optind]);
	if (!options->settings.history)
		complete(options);
}
