/* fi_ratchet_check_mpi: the tests, the command line, and a watchdog. */
#include <getopt.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "util/check_mpi/job.h"
#include "util/common/clock.h"
#include "util/common/fatal.h"
#include "util/common/random.h"
#include "util/common/text.h"
#include "util/consistency/report.h"

/* Dynamic windows come last, since some libraries hang in them. */
static const struct mpi_test tests[] = {
	{"allocate-lock-all", WINDOW_ALLOCATED, EPOCH_LOCK_ALL, false, false, false},
	{"allocate-lock", WINDOW_ALLOCATED, EPOCH_LOCK, false, false, false},
	{"allocate-fence", WINDOW_ALLOCATED, EPOCH_FENCE, false, false, false},
	{"create-lock-all", WINDOW_CREATED, EPOCH_LOCK_ALL, false, false, false},
	{"create-lock", WINDOW_CREATED, EPOCH_LOCK, false, false, false},
	{"create-fence", WINDOW_CREATED, EPOCH_FENCE, false, false, false},
	{"unordered", WINDOW_ALLOCATED, EPOCH_LOCK_ALL, true, false, false},
	{"same-op", WINDOW_ALLOCATED, EPOCH_LOCK_ALL, false, true, false},
	{"strided", WINDOW_ALLOCATED, EPOCH_LOCK_ALL, false, false, true},
	{"strided-same-op", WINDOW_CREATED, EPOCH_LOCK_ALL, false, true, true},
	{"strided-unordered", WINDOW_CREATED, EPOCH_FENCE, true, false, true},
	{"dynamic-lock-all", WINDOW_DYNAMIC, EPOCH_LOCK_ALL, false, false, false},
	{"dynamic-lock", WINDOW_DYNAMIC, EPOCH_LOCK, false, false, false},
	{"dynamic-fence", WINDOW_DYNAMIC, EPOCH_FENCE, false, false, false},
};

enum {
	TEST_COUNT = sizeof(tests) / sizeof(tests[0])
};

static struct {
	bool chosen[TEST_COUNT];
	int64_t timeout;
	struct report_paths paths;
} options = {.timeout = 20 * SECOND};

/* The watchdog and the main thread take turns with these two. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct report report;
static int64_t deadline = INT64_MAX;

static void print_usage(void)
{
	puts("Usage: mpirun -n RANKS fi_ratchet_check_mpi [OPTION]...\n"
	     "Checks whether an MPI stack's accumulates behave as if done in one serial order.\n\n"
	     "  -t, --tests LIST        the tests to run, separated by commas (default: all)\n"
	     "  -T, --duration SECONDS  the length of each race (default: 0.6)\n"
	     "  -i, --info KEY=VALUE    more info for every window\n"
	     "      --timeout SECONDS   a test that overruns by this much is a hang (default: 20)\n"
	     "      --seed N            repeats a run's calls and values (default: random)\n"
	     "      --json FILE, --junit FILE  also write a report; - is standard output\n"
	     "      --save FOLDER       keep each history, for fi_ratchet_check --check\n"
	     "  -h, --help\n\n"
	     "Exit status: 0 consistent, 1 a violation or hang, 2 misuse or a failed write,\n"
	     "77 no race was seen.\n\n"
	     "Tests:");
	for (size_t i = 0; i < TEST_COUNT; i++)
		printf("  %s\n", tests[i].name);
}

static void add_info(MPI_Info info, char *text)
{
	char *key = text_trim(strsep(&text, "="));

	if (!text || !*key || strlen(key) >= MPI_MAX_INFO_KEY || !*text_trim(text) ||
	    strlen(text) >= MPI_MAX_INFO_VAL)
		fatal(EXIT_MISUSE, "--info needs KEY=VALUE, within MPI's limits on their lengths");
	MPI_Info_set(info, key, text_trim(text));
}

/* Returns false if only help was wanted. */
static bool parse(int argc, char **argv, struct job *job)
{
	static const struct option names[] = {
		{"tests", required_argument, NULL, 't'}, {"duration", required_argument, NULL, 'T'},
		{"info", required_argument, NULL, 'i'},	 {"timeout", required_argument, NULL, 'O'},
		{"seed", required_argument, NULL, 'S'},	 {"json", required_argument, NULL, 'J'},
		{"junit", required_argument, NULL, 'U'}, {"save", required_argument, NULL, 'V'},
		{"help", no_argument, NULL, 'h'},	 {0},
	};
	int letter;

	while ((letter = getopt_long(argc, argv, "t:T:i:h", names, NULL)) != -1 && letter != 'h') {
		if (letter == 't')
			text_choose(optarg, "test", tests, sizeof(*tests), TEST_COUNT,
				    options.chosen);
		else if (letter == 'T')
			job->duration = parse_seconds("--duration", optarg);
		else if (letter == 'i')
			add_info(job->info, optarg);
		else if (letter == 'O')
			options.timeout = parse_seconds("--timeout", optarg);
		else if (letter == 'S')
			job->seed = parse_number("--seed", optarg, 0, UINT64_MAX);
		else if (letter == 'J')
			options.paths.json = optarg;
		else if (letter == 'U')
			options.paths.junit = optarg;
		else if (letter == 'V')
			options.paths.save_folder = optarg;
		else
			fatal(EXIT_MISUSE, "--help lists the options");
	}
	if (letter != 'h' && optind < argc)
		fatal(EXIT_MISUSE, "unexpected argument \"%.40s\"", argv[optind]);
	if (!memchr(options.chosen, true, sizeof(options.chosen)))
		memset(options.chosen, true, sizeof(options.chosen));
	return letter != 'h';
}

/* It makes no MPI call. Rank 0's exit makes the launcher end the other ranks. */
static void *watch(void *unused)
{
	struct verdict verdict = {0};

	(void)unused;
	pthread_mutex_lock(&lock);
	while (clock_now() < deadline) {
		pthread_mutex_unlock(&lock);
		usleep(200 * 1000);
		pthread_mutex_lock(&lock);
	}
	verdict_say(&verdict, OUTCOME_HANG, "The test overran by %.3g s. No later one can run.",
		    (double)options.timeout / SECOND);
	report_end_test(&report, &verdict);
	_exit(report_close(&report));
}

static void open_report(const struct job *job)
{
	static char library[MPI_MAX_LIBRARY_VERSION_STRING];
	pthread_t watchdog;
	int length;

	MPI_Get_library_version(library, &length);
	library[strcspn(library, ",\n")] = '\0';
	report.subject = library;
	report.seed = job->seed;
	report_open(&report, &options.paths);
	if (pthread_create(&watchdog, NULL, watch, NULL))
		fatal(EXIT_MISUSE, "cannot start a thread");
}

static void run_test(const struct job *job, const struct mpi_test *test, size_t planned)
{
	struct history history = {0};
	struct verdict verdict;
	bool has_history;

	if (job->rank) {
		race_run(job, test, &history, &verdict);
		return;
	}
	pthread_mutex_lock(&lock);
	report_begin_test(&report, test->name, planned);
	deadline = clock_now() + job->duration + options.timeout;
	pthread_mutex_unlock(&lock);

	has_history = race_run(job, test, &history, &verdict);

	pthread_mutex_lock(&lock);
	deadline = INT64_MAX;
	if (has_history)
		report_judge(&history, report.subject, test->name, options.paths.save_folder,
			     &verdict);
	report_end_test(&report, &verdict);
	pthread_mutex_unlock(&lock);
	history_free(&history);
}

static int run_tests(struct job *job)
{
	size_t planned = 0;

	if (job->ranks < 2 || job->ranks >= HISTORY_ORIGINS_MAX)
		fatal(EXIT_MISUSE, "run 2 to %d ranks, with mpirun or srun",
		      HISTORY_ORIGINS_MAX - 1);
	MPI_Bcast(&job->seed, 1, MPI_UINT64_T, 0, MPI_COMM_WORLD);
	if (!job->rank)
		open_report(job);
	for (size_t i = 0; i < TEST_COUNT; i++)
		planned += options.chosen[i];
	for (size_t i = 0; i < TEST_COUNT; i++)
		if (options.chosen[i])
			run_test(job, &tests[i], planned);
	return job->rank ? 0 : report_close(&report);
}

int main(int argc, char **argv)
{
	struct job job = {.seed = (uint32_t)random_scramble((uint64_t)clock_now()),
			  .duration = 600 * MILLISECOND};
	int status = 0, provided;

	output_start();
	MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
	MPI_Comm_rank(MPI_COMM_WORLD, &job.rank);
	MPI_Comm_size(MPI_COMM_WORLD, &job.ranks);
	MPI_Info_create(&job.info);
	if (parse(argc, argv, &job)) {
		status = run_tests(&job);
	} else if (!job.rank) {
		print_usage();
		status = output_finish(0);
	}
	MPI_Info_free(&job.info);
	/* The report is out, so a hang from here on needs only to end. */
	alarm((unsigned int)(options.timeout / SECOND) + 1);
	MPI_Finalize();
	return status;
}
