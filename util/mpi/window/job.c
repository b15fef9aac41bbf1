/*
 * A rank without the layer would meet the layer's collectives with the library's. So the ranks
 * first make a communicator from a group, which no other collective can be mistaken for.
 */
#include "util/mpi/window/job.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <strings.h>
#include <time.h>

#include "util/mpi/abi/error.h"
#include "util/mpi/data/datatype.h"
#include "util/mpi/trace/events.h"
#include "util/mpi/transport/lock.h"
#include "util/mpi/transport/progress.h"
#include "util/mpi/window/tally.h"

#define SEPARATORS ", \t\r\n"
#define MISSING_RANKS \
	"some ranks have not answered for %ld s. Every rank of a job must be started through fi_ratchet_run, or none"

enum {
	/* The ranks leave MPI_Init together, and more of them take longer. */
	ROLL_CALL_SECONDS = 20,
	RANKS_PER_SECOND = 100,
	/* Below the least MPI_TAG_UB. */
	ROLL_CALL_TAG = 32749,
};

struct watchdog {
	sem_t answered;
	long seconds;
};

struct job job;

static bool reports, prints_stats;
/* In the first window since a session last ended, or -1. */
static int session_rank = -1;
/* The world and the sessions that the program has not finalized. */
static atomic_int instances;
/* MPICH ends the world only with the last of those. */
static bool has_world_ended;

static bool is_word(const char *text, size_t length, const char *word)
{
	return length == strlen(word) && !strncasecmp(text, word, length);
}

static bool is_true(const char *value)
{
	static const char *const words[] = {"1", "yes", "on", "true"};
	size_t length;

	value += strspn(value, SEPARATORS);
	length = strcspn(value, SEPARATORS);
	for (size_t i = 0; i < sizeof(words) / sizeof(*words); i++)
		if (is_word(value, length, words[i]))
			return true;
	return false;
}

static void read_options(const char *list)
{
	while (*(list += strspn(list, SEPARATORS))) {
		size_t length = strcspn(list, SEPARATORS);

		if (is_word(list, length, "report"))
			reports = true;
		else if (is_word(list, length, "require"))
			job.is_required = true;
		else
			error_abort(
				"FI_RATCHET_MPI has \"%.*s\", but takes a list of report and require",
				(int)length, list);
		list += length;
	}
}

static void prepare(void)
{
	const char *options = getenv("FI_RATCHET_MPI"), *stats = getenv("FI_RATCHET_STATS");

	read_options(options ? options : "");
	prints_stats = stats && is_true(stats);
	tally_is_wanted = reports || prints_stats;
	progress.is_timed = reports;
	/* A session has its own level of threading, which a window does not show. */
	lock_is_needed = true;
	library_find();
	if (!mpi.abi && job.is_required)
		error_abort("--require does not allow that");
}

void job_prepare(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, prepare);
}

/* At a window, a rank may only be late. */
static void *watch(void *argument)
{
	struct watchdog *watchdog = argument;
	struct timespec deadline;

	/* A second at a time, so that a job that is suspended does not use up its time. */
	for (long waited = 0; waited < watchdog->seconds; waited++) {
		clock_gettime(CLOCK_REALTIME, &deadline);
		deadline.tv_sec++;
		if (!sem_timedwait(&watchdog->answered, &deadline))
			return NULL;
	}
	if (job.has_world)
		error_abort(MISSING_RANKS, watchdog->seconds);
	error_tell(MISSING_RANKS, watchdog->seconds);
	return NULL;
}

static handle_t gather_ranks(handle_t comm, handle_t group)
{
	struct watchdog watchdog;
	sigset_t all, previous;
	bool is_watching;
	handle_t made = 0;
	pthread_t thread;
	int size;

	mpi.Group_size(group, &size);
	watchdog.seconds = ROLL_CALL_SECONDS + size / RANKS_PER_SECOND;
	sem_init(&watchdog.answered, 0, 0);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &previous);
	is_watching = size > 1 && !pthread_create(&thread, NULL, watch, &watchdog);
	pthread_sigmask(SIG_SETMASK, &previous, NULL);
	mpi.Comm_create_group(comm, group, ROLL_CALL_TAG, &made);
	sem_post(&watchdog.answered);
	if (is_watching)
		pthread_join(thread, NULL);
	sem_destroy(&watchdog.answered);
	return made;
}

void job_check_ranks(handle_t comm, handle_t group)
{
	handle_t made = gather_ranks(comm, group);

	mpi.Comm_free(&made);
	lock_take();
	if (session_rank < 0)
		mpi.Group_rank(group, &session_rank);
	lock_release();
}

/*
 * MPI_Finalize deletes this attribute after the application's, whose callbacks may still use
 * windows. The sum is a barrier too, after which no rank has work for another.
 */
static int at_finalize(handle_t comm, int key, void *value, void *extra)
{
	struct tally total;
	int size;

	(void)comm, (void)key, (void)value, (void)extra;
	tally.waited = progress.waited;
	mpi.Allreduce(&tally, &total, sizeof(tally) / sizeof(uint64_t),
		      mpi.datatypes[TYPE_UINT64_T], mpi.ops[OP_SUM], progress.comm);
	mpi.Group_size(job.world_group, &size);
	if (prints_stats)
		tally_print_line(progress.rank);
	if (reports && !progress.rank)
		tally_print_summary(&total, size);
	datatype_finish();
	mpi.Comm_free(&progress.comm);
	mpi.Group_free(&job.world_group);
	progress.comm = HANDLE(COMM_WORLD);
	has_world_ended = true;
	return 0;
}

void job_start(void)
{
	int level, key;
	uint64_t since;

	if (!mpi.abi || job.has_world)
		return;
	job.has_world = true;
	mpi.Query_thread(&level);
	lock_is_needed = instances++ || level == MPI(THREAD_MULTIPLE);
	mpi.Comm_group(HANDLE(COMM_WORLD), &job.world_group);
	mpi.Group_rank(job.world_group, &progress.rank);
	since = log_now();
	progress.comm = gather_ranks(HANDLE(COMM_WORLD), job.world_group);
	events_start(progress.rank, since);
	mpi.Comm_create_keyval(library_copy_no_attribute, at_finalize, &key, NULL);
	mpi.Comm_set_attr(HANDLE(COMM_SELF), key, NULL);
	mpi.Comm_free_keyval(&key);
}

void job_enter_session(void)
{
	instances++;
	if (!lock_is_needed)
		lock_is_needed = true;
}

void job_wind_down(void)
{
	if (network.ep && instances == 1)
		progress_unhook();
}

/* There is no communicator left over which to add up a report. */
static void end_session(void)
{
	if (prints_stats)
		tally_print_line(session_rank);
	if (reports && !session_rank)
		error_tell(
			"--report needs MPI_Init. In a session, FI_RATCHET_STATS=1 gives each rank's counts");
	memset(&tally, 0, sizeof(tally));
	session_rank = -1;
}

/* Sessions and their windows may outlive it, and go on as if there had been none. */
static void end_world(void)
{
	job.has_world = false;
	progress.comm = job.self;
	progress.rank = 0;
	memset(&tally, 0, sizeof(tally));
	if (network.ep && !instances)
		network_close();
}

void job_end(void)
{
	lock_take();
	instances--;
	if (job.has_world && has_world_ended)
		end_world();
	else if (!job.has_world && session_rank >= 0)
		end_session();
	lock_release();
}
