/* fi_ratchet_check_mpi: the command line, and the run. */
#include <stdlib.h>

#include "util/check_mpi/watchdog.h"
#include "util/common/clock.h"
#include "util/common/random.h"
#include "util/common/text.h"

enum {
	OPTION_TIMEOUT = SETTING_END,
	OPTION_SEED,
	INFOS_MAX = 32,
};

/* MPI may not be called while they are read, since they decide its level of threading. */
struct arguments {
	char *infos[INFOS_MAX];
	size_t info_count;
	bool wants_help;
};

static struct report report;

static void print_usage(void)
{
	puts("Usage: mpirun -n RANKS fi_ratchet_check_mpi [OPTION]...\n"
	     "Checks whether an MPI stack's one-sided calls can be trusted.\n\n"
	     "  -T, --duration SECONDS  the length of a race; other tests go by it (default: 0.5)\n"
	     "  -i, --info KEY=VALUE    more info for every window\n"
	     "      --timeout SECONDS   a test that stands still for so long is a hang (default: 10)\n"
	     "      --seed N            repeats a run's calls and values (default: random)\n" SETTINGS_USAGE
	     "      --version\n"
	     "  -h, --help\n\n"
	     "Exit status: 0 consistent, 1 a violation, crash or hang, 2 misuse or a failed write,\n"
	     "77 nothing could run, or no race was seen.\n\n"
	     "Tests:");
	for (size_t i = 0; i < mpi_test_count; i++)
		printf("  %-18s %s\n", mpi_tests[i].name, mpi_tests[i].description);
}

static void add_info(MPI_Info info, const char *argument)
{
	char *copy = text_format("%s", argument), *text = copy,
	     *key = text_trim(strsep(&text, "="));

	if (!text || !*key || strlen(key) >= MPI_MAX_INFO_KEY || !*text_trim(text) ||
	    strlen(text) >= MPI_MAX_INFO_VAL)
		fatal(EXIT_MISUSE, "--info needs KEY=VALUE, within MPI's limits on their lengths");
	MPI_Info_set(info, key, text_trim(text));
	free(copy);
}

static void parse(int argc, char **argv, struct job *job, struct arguments *arguments)
{
	static const struct option names[] = {
		SETTINGS_OPTIONS,
		{"duration", required_argument, NULL, 'T'},
		{"info", required_argument, NULL, 'i'},
		{"timeout", required_argument, NULL, OPTION_TIMEOUT},
		{"seed", required_argument, NULL, OPTION_SEED},
		{"version", no_argument, NULL, 'V'},
		{"help", no_argument, NULL, 'h'},
		{0},
	};
	bool usual[TESTS_MAX];
	int letter;

	while ((letter = getopt_long(argc, argv, SETTINGS_LETTERS "T:i:h", names, NULL)) != -1) {
		if (letter == 'T')
			job->duration = parse_seconds("--duration", optarg);
		else if (letter == 'i' && arguments->info_count == INFOS_MAX)
			fatal(EXIT_MISUSE, "--info may be given %d times", INFOS_MAX);
		else if (letter == 'i')
			arguments->infos[arguments->info_count++] = optarg;
		else if (letter == OPTION_TIMEOUT)
			job->timeout = parse_seconds("--timeout", optarg);
		else if (letter == OPTION_SEED)
			job->seed = parse_number("--seed", optarg, 0, UINT64_MAX);
		else if (letter == 'V')
			output_version("fi_ratchet_check_mpi");
		else if (letter == 'h')
			arguments->wants_help = true;
		else if (!settings_take_option(&job->settings, letter, optarg, mpi_tests,
					       sizeof(*mpi_tests), mpi_test_count))
			fatal(EXIT_MISUSE, "--help lists the options");
	}
	if (optind < argc && !arguments->wants_help)
		fatal(EXIT_MISUSE, "unexpected argument \"%.40s\"", argv[optind]);
	memset(usual, true, sizeof(usual));
	settings_choose_tests(&job->settings, usual, mpi_test_count);
	for (size_t i = 0; i < mpi_test_count; i++)
		job->has_threads |= job->settings.chosen[i] && mpi_tests[i].has_threads;
}

/* Collective. */
static void add_facts(const struct job *job, char *library)
{
	static char names[RANKS_MAX][MPI_MAX_PROCESSOR_NAME], hosts[sizeof(names) + RANKS_MAX];
	char own[MPI_MAX_PROCESSOR_NAME] = "";
	int major, minor, length;

	MPI_Get_processor_name(own, &length);
	MPI_Gather(own, sizeof(own), MPI_CHAR, names, sizeof(own), MPI_CHAR, 0, MPI_COMM_WORLD);
	if (job->rank)
		return;
	for (int rank = 0; rank < job->ranks; rank++)
		sprintf(strchr(hosts, 0), "%s%s", rank ? " " : "", names[rank]);
	/* MPICH's goes on for pages. Its first lines have the version and the device. */
	library[MPI_MAX_LIBRARY_VERSION_STRING > 160 ? 160 : MPI_MAX_LIBRARY_VERSION_STRING - 1] =
		'\0';
	for (char *letter = library; *letter; letter++)
		*letter = (char)(*letter == '\n' || *letter == '\t' ? ' ' : *letter);
	MPI_Get_version(&major, &minor);
	report_add_fact(&report, "library", "%s", text_trim(library));
	report_add_fact(&report, "hosts", "%s", hosts);
	report_add_fact(&report, "plan", "MPI %d.%d, %d ranks, %s, duration %g s, timeout %g s",
			major, minor, job->ranks,
			job->has_threads ? "MPI_THREAD_MULTIPLE" : "one thread",
			(double)job->duration / SECOND, (double)job->timeout / SECOND);
}

static void run_test(struct job *job, const struct mpi_test *test, struct verdict *verdict)
{
	int64_t usual = job->duration;

	for (uint64_t duration = (uint64_t)usual; duration; job_add_up(&duration, 1)) {
		job->duration = (int64_t)duration;
		*verdict = (struct verdict){0};
		test->run(job, test, verdict);
		watchdog_feed();
		duration = !job->rank && verdict_prolongs(verdict, &job->duration)
				   ? (uint64_t)job->duration
				   : 0;
	}
	job->duration = usual;
}

/* Rank 0 decides which is next. */
static bool run_next_test(struct job *job)
{
	uint64_t next[3] = {0};
	struct verdict verdict = {0};
	size_t index = 0;

	if (!job->rank) {
		next[0] = report_begin_test(&report, &index, &next[2]);
		next[1] = index;
	}
	job_add_up(next, 3);
	if (!next[0])
		return false;
	job->seed = next[2];
	watchdog_begin_test(&mpi_tests[next[1]]);
	run_test(job, &mpi_tests[next[1]], &verdict);
	watchdog_end_test();
	verdict.races |=
		verdict.outcome == OUTCOME_SKIPPED && mpi_tests[next[1]].run == test_history;
	if (!job->rank)
		report_end_test(&report, &verdict);
	return true;
}

static int run_tests(struct job *job, char **argv)
{
	static char library[MPI_MAX_LIBRARY_VERSION_STRING];
	int length;

	if (job->ranks < 2 || job->ranks > RANKS_MAX)
		fatal(EXIT_MISUSE, "run 2 to %d ranks, with mpirun or srun", RANKS_MAX);
	MPI_Get_library_version(library, &length);
	job->subject = text_format("%.*s", (int)strcspn(library, ",\n"), library);
	if (!job->rank) {
		report = (struct report){
			.subject = job->subject, .seed = job->seed, .shares_fate = true};
		report_open(&report, &job->settings, mpi_tests, sizeof(*mpi_tests), mpi_test_count);
		report_add_common_facts(&report, argv);
	}
	add_facts(job, library);
	watchdog_start(job, job->rank ? NULL : &report);
	while (run_next_test(job))
		continue;
	return job->rank ? 0 : report_close(&report);
}

int main(int argc, char **argv)
{
	static struct job job = {.duration = 500 * MILLISECOND, .timeout = 10 * SECOND};
	struct arguments arguments = {0};
	int status = 0, level;

	output_start();
	job.seed = (uint32_t)random_scramble((uint64_t)clock_now());
	parse(argc, text_copy_arguments(argc, argv), &job, &arguments);
	MPI_Init_thread(&argc, &argv, job.has_threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_FUNNELED,
			&level);
	job.has_threads &= level == MPI_THREAD_MULTIPLE;
	MPI_Comm_rank(MPI_COMM_WORLD, &job.rank);
	MPI_Comm_size(MPI_COMM_WORLD, &job.ranks);
	MPI_Info_create(&job.info);
	for (size_t i = 0; i < arguments.info_count; i++)
		add_info(job.info, arguments.infos[i]);
	if (!arguments.wants_help) {
		status = run_tests(&job, argv);
	} else if (!job.rank) {
		print_usage();
		status = output_finish(0);
	}
	MPI_Info_free(&job.info);
	/* The report is out, so a hang from here on needs only to end. */
	alarm((unsigned int)(job.timeout / SECOND) + 1);
	MPI_Finalize();
	return status;
}
