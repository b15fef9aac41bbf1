#include <mpi.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>

static int rank;
MPI_Win windows[2];
uint8_t *memories[2];
MPI_Aint bases[2][RANKS];

/* Each thread's own. */
_Thread_local MPI_Datatype types[3], next;
_Thread_local MPI_Request requests[CALLS];
_Thread_local MPI_Status statuses[CALLS];
_Thread_local int starts[4097];
pthread_t thread;

static inline void barrier(void)
{
	MPI_Request request;

	MPI_Ibarrier(MPI_COMM_WORLD, &request);
	for (int is_done = 0; !MPI_Test(&request, &is_done, MPI_STATUS_IGNORE) && !is_done;)
		sched_yield();
}

static inline MPI_Aint address_of(void *buffer)
{
	MPI_Aint address;

	MPI_Get_address(buffer, &address);
	return address;
}

/* It lasts until the next. */
static inline MPI_Group group_of(int count, const int ranks[])
{
	static MPI_Group group;
	static int previous;
	MPI_Group world;

	if (previous)
		MPI_Group_free(&group);
	previous = count;
	MPI_Comm_group(MPI_COMM_WORLD, &world);
	MPI_Group_incl(world, count, ranks, &group);
	MPI_Group_free(&world);
	return group;
}

/* After a plain exit, Hydra's status may be the signal that it sends to the other ranks. */
static inline void abort_job(int status)
{
	sigset_t alarms;

	/* The launcher passes the line on meanwhile. */
	usleep(200000);
	/* A library that hangs may do so in MPI_Abort too. */
	signal(SIGALRM, SIG_DFL);
	sigemptyset(&alarms);
	sigaddset(&alarms, SIGALRM);
	pthread_sigmask(SIG_UNBLOCK, &alarms, NULL);
	alarm(5);
	MPI_Abort(MPI_COMM_WORLD, status);
}

static inline void give_up(int number)
{
	(void)number;
	FAIL("rank %d hangs", rank);
}

static inline void start(int *argc, char ***argv)
{
	int level, ranks;

	MPI_Init_thread(argc, argv, THREAD_LEVEL, &level);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	end_program = abort_job;
	signal(SIGALRM, give_up);
	if (ranks == RANKS)
		return;
	printf("cannot run: it needs %d ranks\n", RANKS);
	exit(77);
}

/* Adds up the ranks' shares of a race's balance. Returns whether there is time for another round.
 */
static inline int end_round(uint64_t share, double seconds)
{
	static double first;
	uint64_t sums[2] = {share, 0};

	first = first ? first : MPI_Wtime();
	sums[1] = MPI_Wtime() - first > seconds;
	barrier();
	MPI_Allreduce(MPI_IN_PLACE, sums, 2, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
	if (sums[0])
		FAIL("the values seen are not those that were left");
	alarm(TIMEOUT);
	if (sums[1] && !rank)
		puts("no failure");
	return !sums[1];
}
