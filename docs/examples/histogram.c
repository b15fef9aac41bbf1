/*
 * A distributed histogram. Ranks take chunks of work from a shared counter, and accumulate each
 * chunk's counts into bins that are spread over all ranks. It uses nothing but MPI.
 */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum {
	CHUNKS = 2000,
	SAMPLES_PER_CHUNK = 1000,
	BINS_PER_RANK = 64,
	RANKS_MAX = 64,
	/* In each rank's window, the bins follow a word that rank 0 uses as the counter. */
	COUNTER = 0,
	FIRST_BIN = 1,
};

static void count_chunk(int64_t chunk, int64_t *bins, int bin_count)
{
	for (uint64_t i = 0; i < SAMPLES_PER_CHUNK; i++) {
		uint64_t sample = ((uint64_t)chunk * SAMPLES_PER_CHUNK + i) * 0x9e3779b97f4a7c15U;

		bins[(sample >> 33) % (uint64_t)bin_count]++;
	}
}

static int64_t take_chunk(MPI_Win window)
{
	int64_t one = 1, chunk;

	MPI_Fetch_and_op(&one, &chunk, MPI_INT64_T, 0, COUNTER, MPI_SUM, window);
	MPI_Win_flush(0, window);
	return chunk;
}

static int work(MPI_Win window, int ranks)
{
	int taken = 0;

	for (int64_t chunk; (chunk = take_chunk(window)) < CHUNKS; taken++) {
		int64_t bins[RANKS_MAX][BINS_PER_RANK] = {{0}};

		count_chunk(chunk, (int64_t *)bins, ranks * BINS_PER_RANK);
		for (int owner = 0; owner < ranks; owner++)
			MPI_Accumulate(bins[owner], BINS_PER_RANK, MPI_INT64_T, owner, FIRST_BIN,
				       BINS_PER_RANK, MPI_INT64_T, MPI_SUM, window);
		MPI_Win_flush_all(window);
	}
	return taken;
}

/* Counts everything again without communication. */
static int count_wrong_bins(const int64_t *own_bins, int rank, int ranks)
{
	static int64_t expected[RANKS_MAX][BINS_PER_RANK];
	int wrong = 0;

	for (int64_t chunk = 0; chunk < CHUNKS; chunk++)
		count_chunk(chunk, (int64_t *)expected, ranks * BINS_PER_RANK);
	for (int i = 0; i < BINS_PER_RANK; i++)
		wrong += own_bins[i] != expected[rank][i];
	return wrong;
}

int main(int argc, char **argv)
{
	const size_t size = (FIRST_BIN + BINS_PER_RANK) * sizeof(int64_t);
	int rank, ranks, wrong;
	int64_t *words;
	MPI_Win window;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	if (ranks > RANKS_MAX) {
		fprintf(stderr, "histogram: at most %d ranks\n", RANKS_MAX);
		MPI_Abort(MPI_COMM_WORLD, 2);
	}
	MPI_Win_allocate((MPI_Aint)size, sizeof(*words), MPI_INFO_NULL, MPI_COMM_WORLD, &words,
			 &window);
	memset(words, 0, size);

	MPI_Win_lock_all(0, window);
	MPI_Barrier(MPI_COMM_WORLD);
	printf("rank %d counted %d of %d chunks\n", rank, work(window, ranks), CHUNKS);
	fflush(stdout);
	MPI_Barrier(MPI_COMM_WORLD);
	MPI_Win_sync(window);
	wrong = count_wrong_bins(words + FIRST_BIN, rank, ranks);
	MPI_Win_unlock_all(window);

	MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
	if (!rank)
		printf("%d samples in %d bins: %d bins differ from a serial count\n",
		       CHUNKS * SAMPLES_PER_CHUNK, ranks * BINS_PER_RANK, wrong);
	MPI_Win_free(&window);
	MPI_Finalize();
	return wrong != 0;
}
