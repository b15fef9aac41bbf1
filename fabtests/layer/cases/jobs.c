/* Cases that need a job of their own, whose output the suite reads. */
#include <fcntl.h>
#include <glob.h>
#include <netinet/in.h>
#include <unistd.h>

#include "fabtests/layer/cases/arena.h"

enum {
	MANY = 1000
};

/* Prints the number of threads, for comparison with a run that has no layer. */
void case_no_window(void)
{
	glob_t threads;

	expect(!arena_has_provider(), "the provider is loaded");
	expect(!glob("/proc/self/task/*", 0, NULL, &threads), "cannot list the threads");
	printf("threads=%zu\n", threads.gl_pathc);
	globfree(&threads);
	arena_pass("no-window");
}

/* All are open at once, and each rank uses every other's part of each. */
void case_many_windows(void)
{
	static MPI_Win windows[MANY];
	static int64_t *words[MANY];
	const int64_t one = 1;

	for (int i = 0; i < MANY; i++) {
		MPI_Win_allocate(sizeof(one), 1, MPI_INFO_NULL, MPI_COMM_WORLD, &words[i],
				 &windows[i]);
		*words[i] = i;
	}
	arena_meet();
	for (int i = 0; i < MANY; i++) {
		MPI_Win_lock_all(0, windows[i]);
		for (int owner = 0; owner < ranks; owner++)
			MPI_Accumulate(&one, 1, MPI_INT64_T, owner, 0, 1, MPI_INT64_T, MPI_SUM,
				       windows[i]);
		MPI_Win_unlock_all(windows[i]);
	}
	arena_meet();
	for (int i = 0; i < MANY; i++) {
		expect_equal(*words[i], i + ranks);
		MPI_Win_free(&windows[i]);
	}
	arena_pass("many-windows");
}

/* Each rank makes one call. It frees the window. */
static void count_on_first(MPI_Win window, int64_t *own, MPI_Comm comm)
{
	const int64_t one = 1;
	int index, size;

	MPI_Comm_rank(comm, &index);
	MPI_Comm_size(comm, &size);
	*own = 0;
	MPI_Win_fence(0, window);
	MPI_Accumulate(&one, 1, MPI_INT64_T, 0, 0, 1, MPI_INT64_T, MPI_SUM, window);
	MPI_Win_fence(0, window);
	expect_equal(*own, index ? 0 : size);
	MPI_Win_free(&window);
}

static void count_in_new_window(MPI_Comm comm)
{
	MPI_Win window;
	int64_t *own;

	MPI_Win_allocate(sizeof(*own), 1, MPI_INFO_NULL, comm, &own, &window);
	count_on_first(window, own, comm);
}

void case_one_window(void)
{
	count_in_new_window(MPI_COMM_WORLD);
	arena_pass("one-window");
}

/* On one host. */
void case_shared(void)
{
	int64_t *own, *first;
	MPI_Win window;
	MPI_Aint size;
	int unit;

	MPI_Win_allocate_shared(sizeof(*own), 1, MPI_INFO_NULL, MPI_COMM_WORLD, &own, &window);
	MPI_Win_shared_query(window, 0, &size, &unit, &first);
	expect_equal(own - first, rank);
	count_on_first(window, own, MPI_COMM_WORLD);
	arena_pass("shared");
}

/* The child is not started through the wrapper. */
void case_spawned(void)
{
	MPI_Comm parent, children = MPI_COMM_NULL, all;

	MPI_Comm_get_parent(&parent);
	if (parent == MPI_COMM_NULL)
		MPI_Comm_spawn(job_program, (char *[]){"spawned", NULL}, 1, MPI_INFO_NULL, 0,
			       MPI_COMM_WORLD, &children, MPI_ERRCODES_IGNORE);
	MPI_Intercomm_merge(parent == MPI_COMM_NULL ? children : parent, parent != MPI_COMM_NULL,
			    &all);
	count_in_new_window(all);
	MPI_Comm_free(&all);
	if (parent == MPI_COMM_NULL)
		arena_pass("spawned");
	MPI_Comm_disconnect(parent == MPI_COMM_NULL ? &children : &parent);
}

/* It becomes another program and stays connected to the launcher, which would otherwise end the
 * job. */
static void vanish(void)
{
	usleep(100000);
	for (int file = 0; file < MANY; file++) {
		struct sockaddr_in address = {0};
		socklen_t size = sizeof(address);

		if (!getsockname(file, (struct sockaddr *)&address, &size))
			fcntl(file, F_SETFD,
			      address.sin_family == AF_INET &&
					      address.sin_addr.s_addr != htonl(INADDR_LOOPBACK)
				      ? FD_CLOEXEC
				      : 0);
	}
	execlp("sleep", "sleep", "100", NULL);
}

static int add_to_next(const struct arena *arena)
{
	static const int64_t one = 1;

	return MPI_Accumulate(&one, 1, MPI_INT64_T, NEXT, 0, 1, MPI_INT64_T, MPI_SUM,
			      arena->window);
}

/* On two hosts of one rank. The last window has an operation under way when the loss shows. */
void case_lost(void)
{
	struct arena arenas[4];
	MPI_Group other = arena_group(1, (int[]){!rank});
	int code = MPI_SUCCESS, unflushed;

	for (int i = 0; i < LENGTH(arenas); i++) {
		arenas[i] = arena_open(MPI_WIN_FLAVOR_ALLOCATE, sizeof(int64_t), MPI_COMM_WORLD);
		MPI_Win_set_errhandler(arenas[i].window, MPI_ERRORS_RETURN);
	}
	MPI_Win_lock_all(0, arenas[0].window);
	arena_fetch(&arenas[0], NEXT, 0, MPI_SUM, 1);
	MPI_Win_post(other, 0, arenas[1].window);
	MPI_Win_fence(0, arenas[2].window);
	MPI_Win_lock(MPI_LOCK_SHARED, NEXT, 0, arenas[3].window);
	arena_meet();
	if (rank)
		vanish();
	while (code == MPI_SUCCESS) {
		code = add_to_next(&arenas[0]);
		unflushed = add_to_next(&arenas[3]);
		code = code ? code : MPI_Win_flush(1, arenas[0].window);
	}
	expect_equal(code, MPI_ERR_OTHER);
	expect_equal(MPI_Win_fence(0, arenas[2].window), MPI_ERR_OTHER);
	expect_equal(MPI_Win_wait(arenas[1].window), MPI_ERR_OTHER);
	expect_equal(MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, arenas[3].window), MPI_SUCCESS);
	arena_fetch(&arenas[3], 0, 0, MPI_SUM, 1);
	expect_equal(MPI_Win_unlock(0, arenas[3].window), MPI_SUCCESS);
	expect_equal(unflushed ? unflushed : MPI_Win_flush(1, arenas[3].window), MPI_ERR_OTHER);
	puts("passed: lost");
	fflush(stdout);
	MPI_Win_set_errhandler(arenas[0].window, MPI_ERRORS_ARE_FATAL);
	arena_fetch(&arenas[0], 1, 0, MPI_SUM, 1);
}

/* For a rank that only has to be there. */
void case_sleep(void)
{
	sleep(100);
}
