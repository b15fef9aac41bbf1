/* Runs cases in turn: cases NAME[,NAME]... [KEY=VALUE]... */
#include "fabtests/mpi/job.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "util/common/clock.h"

int rank, ranks;
MPI_Info window_info;
const char *job_program;

static int64_t launched, started;

void job_fail(const char *format, ...)
{
	va_list arguments;

	fprintf(stderr, "rank %d: ", rank);
	va_start(arguments, format);
	vfprintf(stderr, format, arguments);
	va_end(arguments);
	fputc('\n', stderr);
	MPI_Abort(MPI_COMM_WORLD, 1);
	abort();
}

void job_report_times(void)
{
	long own[] = {(clock_now() - started) / MILLISECOND,
		      (clock_now() - launched) / MILLISECOND},
	     longest[2];

	MPI_Reduce(own, longest, 2, MPI_LONG, MPI_MAX, 0, MPI_COMM_WORLD);
	if (!rank)
		printf("after_init_ms=%ld with_init_ms=%ld\n", longest[0], longest[1]);
}

void *job_allocate(size_t count, size_t size)
{
	void *memory = calloc(count, size);

	expect(memory, "no memory");
	return memory;
}

MPI_Win job_open_window(size_t count, int size, void *base_pointer)
{
	MPI_Win window;

	MPI_Win_allocate((MPI_Aint)count * size, size, window_info, MPI_COMM_WORLD, base_pointer,
			 &window);
	memset(*(void **)base_pointer, 0, count * (size_t)size);
	MPI_Win_lock_all(0, window);
	job_settle(window);
	return window;
}

void job_settle(MPI_Win window)
{
	MPI_Win_flush_all(window);
	MPI_Win_sync(window);
	MPI_Barrier(MPI_COMM_WORLD);
	MPI_Win_sync(window);
}

void job_close_window(MPI_Win *window)
{
	MPI_Win_unlock_all(*window);
	MPI_Win_free(window);
}

void job_report(const char *datatype, long calls, long elements)
{
	long own[] = {calls, elements}, totals[2];

	MPI_Reduce(own, totals, 2, MPI_LONG, MPI_SUM, 0, MPI_COMM_WORLD);
	if (!rank)
		printf("passed: datatype=%s calls=%ld elements=%ld\n", datatype, totals[0],
		       totals[1]);
}

static void run_case(const char *name)
{
	const struct job_case *chosen = job_cases;

	while (chosen->name && strcmp(name, chosen->name) != 0)
		chosen++;
	expect(chosen->name, "there is no case named %s", name);
	chosen->run();
	fflush(stdout);
}

/* A list with the case `threads` runs under MPI_THREAD_MULTIPLE throughout. */
int main(int argc, char **argv)
{
	int level =
		argc > 1 && strstr(argv[1], "threads") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
	int granted;

	job_program = argv[0];
	launched = clock_now();
	MPI_Init_thread(&argc, &argv, level, &granted);
	started = clock_now();
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	expect(argc > 1, "usage: %s CASE[,CASE]... [KEY=VALUE]...", argv[0]);
	expect(granted >= level, "the library does not support threads");

	MPI_Info_create(&window_info);
	for (int i = 2; i < argc; i++) {
		char *value = strchr(argv[i], '=');

		expect(value, "%s is not KEY=VALUE", argv[i]);
		*value++ = '\0';
		MPI_Info_set(window_info, argv[i], value);
	}
	for (char *names = argv[1]; names;)
		run_case(strsep(&names, ","));
	MPI_Info_free(&window_info);
	MPI_Finalize();
	return 0;
}
