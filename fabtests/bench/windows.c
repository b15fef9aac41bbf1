/*
 * The time and the memory that one small window takes on each rank, for docs/mpi-layer.md. It uses
 * nothing but MPI. Usage: windows COUNT
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
	WINDOWS_MAX = 2000
};

/* In KiB, with each shared page divided among those who map it. */
static double memory_in_use(void)
{
	FILE *file = fopen("/proc/self/smaps_rollup", "r");
	char line[128];
	double size = 0;

	while (file && fgets(line, sizeof(line), file))
		if (!strncmp(line, "Pss:", 4))
			size = strtod(line + 4, NULL);
	if (file)
		fclose(file);
	return size;
}

static void make(MPI_Win *window)
{
	long *word;

	MPI_Win_allocate(sizeof(*word), sizeof(*word), MPI_INFO_NULL, MPI_COMM_WORLD, &word,
			 window);
}

int main(int argc, char **argv)
{
	static MPI_Win windows[WINDOWS_MAX + 1];
	long count = argc == 2 ? strtol(argv[1], NULL, 10) : 0;
	double start, making, memory;
	int rank, ranks;

	if (count < 1 || count > WINDOWS_MAX) {
		fprintf(stderr, "usage: windows COUNT, from 1 to %d\n", WINDOWS_MAX);
		return 2;
	}
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	make(&windows[0]);
	MPI_Win_fence(MPI_MODE_NOSUCCEED, windows[0]);
	memory = memory_in_use();
	start = MPI_Wtime();
	for (long i = 1; i <= count; i++)
		make(&windows[i]);
	making = MPI_Wtime() - start;
	memory = memory_in_use() - memory;
	start = MPI_Wtime();
	for (long i = count; i; i--)
		MPI_Win_free(&windows[i]);
	if (!rank)
		printf("%d ranks: %.1f KiB, %.0f us to make, %.0f us to free\n", ranks,
		       memory / (double)count, making / (double)count * 1e6,
		       (MPI_Wtime() - start) / (double)count * 1e6);
	MPI_Win_free(&windows[0]);
	MPI_Finalize();
	return 0;
}
