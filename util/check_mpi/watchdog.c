/* A signal's handler only wakes the thread. Rank 0 writes the report, and then ends the job. */
#include "util/check_mpi/watchdog.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>

#include "util/common/clock.h"

/* How long a thread that has crashed waits for the report, which a lock that it holds may stop. */
#define LAST_WORDS_SECONDS 5
/* For the launcher to pass the table on. Hydra drops the rest when a rank aborts. */
#define RELAY_MICROSECONDS 200000

static struct {
	const struct job *job;
	struct report *report;
	sem_t wakeup;
	atomic_int signal;
	_Atomic int64_t deadline;
	/* Guards the rest. The thread never gives it back. */
	pthread_mutex_t lock;
	/* NULL between tests. */
	const struct mpi_test *test;
	struct verdict failure;
	source_function *write;
	const void *context;
} watchdog = {.lock = PTHREAD_MUTEX_INITIALIZER, .deadline = INT64_MAX};

static void write_source(FILE *file, const void *verdict)
{
	watchdog.write(file, watchdog.context, verdict);
}

static void save_source(struct verdict *verdict)
{
	if (watchdog.write && watchdog.job->settings.program_folder &&
	    verdict->outcome >= OUTCOME_VIOLATION)
		report_save_program(&watchdog.job->settings, watchdog.test->name, write_source,
				    verdict, verdict);
}

static void note_signal(int number)
{
	atomic_store(&watchdog.signal, number);
	sem_post(&watchdog.wakeup);
	for (int i = 0; number != SIGTERM && i < LAST_WORDS_SECONDS; i++)
		sleep(1);
	if (number != SIGTERM)
		_exit(1);
}

static struct verdict explain_end(int number)
{
	const struct job *job = watchdog.job;
	struct verdict verdict = {0};

	if (watchdog.failure.outcome != OUTCOME_PASS)
		verdict = watchdog.failure;
	else if (number == SIGTERM)
		verdict_say(&verdict, OUTCOME_CRASH,
			    "The launcher ended the job, as it does when a rank dies.");
	else if (number)
		verdict_say(&verdict, OUTCOME_CRASH, "Rank %d died of signal %d (%s).", job->rank,
			    number, strsignal(number));
	else
		verdict_say(&verdict, OUTCOME_HANG, "The test stood still for %.3g s.",
			    (double)job->timeout / SECOND);
	verdict_add_evidence(&verdict, "no later test can run; --exclude %s leaves this one out",
			     watchdog.test->name);
	return verdict;
}

/* After a plain exit, Hydra's status may be the signal that it sends to the other ranks. */
static _Noreturn void abort_job(int status)
{
	usleep(RELAY_MICROSECONDS);
	/* A library that hangs may do so in MPI_Abort too. */
	signal(SIGALRM, SIG_DFL);
	alarm(LAST_WORDS_SECONDS);
	MPI_Abort(MPI_COMM_WORLD, status);
	_exit(status);
}

/* The rank that crashes writes the program, since the launcher may kill the others at once. */
static void *watch(void *unused)
{
	struct verdict verdict;
	int number;

	for (;;) {
		sem_timedwait(&watchdog.wakeup, &(struct timespec){.tv_sec = time(NULL) + 1});
		pthread_mutex_lock(&watchdog.lock);
		number = atomic_load(&watchdog.signal);
		if (number || (watchdog.report && watchdog.test &&
			       clock_now() > atomic_load(&watchdog.deadline)))
			break;
		pthread_mutex_unlock(&watchdog.lock);
	}
	if (watchdog.test) {
		verdict = explain_end(number);
		if (number != SIGTERM ||
		    (watchdog.report && watchdog.failure.outcome != OUTCOME_PASS))
			save_source(&verdict);
		if (watchdog.report) {
			report_end_test(watchdog.report, &verdict);
			number = report_close(watchdog.report);
			abort_job(number ? number : 1);
		}
		if (number != SIGTERM)
			warnx("%s: %s", watchdog.test->name, verdict.sentence);
	}
	signal(number, SIG_DFL);
	kill(getpid(), number);
	return unused;
}

void watchdog_start(const struct job *job, struct report *report)
{
	static const int signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTERM};
	pthread_t thread;

	watchdog.job = job;
	watchdog.report = report;
	if (sem_init(&watchdog.wakeup, 0, 0) || pthread_create(&thread, NULL, watch, NULL))
		fatal(EXIT_MISUSE, "cannot start a thread");
	for (size_t i = 0; i < sizeof(signals) / sizeof(signals[0]); i++)
		signal(signals[i], note_signal);
}

void watchdog_begin_test(const struct mpi_test *test)
{
	pthread_mutex_lock(&watchdog.lock);
	watchdog.test = test;
	watchdog.failure.outcome = OUTCOME_PASS;
	watchdog_feed();
	pthread_mutex_unlock(&watchdog.lock);
}

void watchdog_end_test(void)
{
	pthread_mutex_lock(&watchdog.lock);
	watchdog.test = NULL;
	pthread_mutex_unlock(&watchdog.lock);
}

void watchdog_feed(void)
{
	atomic_store(&watchdog.deadline, clock_now() + watchdog.job->timeout);
}

void watchdog_rest(void)
{
	atomic_store(&watchdog.deadline, INT64_MAX);
}

void watchdog_note_failure(const struct verdict *verdict)
{
	pthread_mutex_lock(&watchdog.lock);
	watchdog.failure = *verdict;
	pthread_mutex_unlock(&watchdog.lock);
}

void watchdog_note_source(source_function *write, const void *context)
{
	pthread_mutex_lock(&watchdog.lock);
	watchdog.write = write;
	watchdog.context = context;
	pthread_mutex_unlock(&watchdog.lock);
}

void watchdog_save_source(struct verdict *verdict)
{
	pthread_mutex_lock(&watchdog.lock);
	if (watchdog.report)
		save_source(verdict);
	if (verdict->outcome >= OUTCOME_VIOLATION)
		watchdog.failure = *verdict;
	watchdog.write = NULL;
	watchdog_feed();
	pthread_mutex_unlock(&watchdog.lock);
}
