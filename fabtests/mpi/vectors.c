/* Cases on arrays: overlapping sums, the order of large and small, and quadruple precision. */
#include <float.h>
#include <stdio.h>
#include <stdlib.h>

#include "fabtests/mpi/job.h"

enum {
	ELEMENTS = 20000,
	STRIDE = 7,
	STRIDED = 20,
	ROUNDS = 30,
	LARGE = 128 * 1024,
};

/* Ranges of different ranks and rounds overlap without being the same. */
static int start_of(int origin, int round)
{
	return origin * 131 + round * 17;
}

static int length_of(int round)
{
	return round % 3 ? 1 + round * round : ELEMENTS / 2;
}

static double expected_sum(int element)
{
	double sum = 0;

	for (int origin = 0; origin < ranks; origin++) {
		for (int round = 0; round < ROUNDS; round++) {
			int place = element - start_of(origin, round);

			if (place >= 0 && place < length_of(round))
				sum += origin + 1 + place % 5;
			if (place >= 0 && place % STRIDE == 0 && place / STRIDE < STRIDED)
				sum += origin + 1 + place / STRIDE % 5;
		}
	}
	return sum;
}

void case_overlap(void)
{
	double *sums, *addends = job_allocate(ELEMENTS, sizeof(*addends));
	MPI_Win window = job_open_window(ELEMENTS, sizeof(*sums), &sums);
	long calls = 0, contiguous = 0;
	MPI_Datatype strided;

	MPI_Type_vector(STRIDED, 1, STRIDE, MPI_DOUBLE, &strided);
	MPI_Type_commit(&strided);
	for (int i = 0; i < ELEMENTS; i++)
		addends[i] = rank + 1 + i % 5;

	for (int round = 0; round < ROUNDS; round++) {
		for (int owner = 0; owner < ranks; owner++) {
			MPI_Accumulate(addends, length_of(round), MPI_DOUBLE, owner,
				       start_of(rank, round), length_of(round), MPI_DOUBLE, MPI_SUM,
				       window);
			MPI_Accumulate(addends, STRIDED, MPI_DOUBLE, owner, start_of(rank, round),
				       1, strided, MPI_SUM, window);
			calls += 2;
			contiguous += length_of(round);
		}
	}
	printf("strided=%d\n", ROUNDS * ranks * STRIDED);
	job_settle(window);
	for (int i = 0; i < ELEMENTS; i++)
		expect(sums[i] == expected_sum(i), "element %d is %g, expected %g", i, sums[i],
		       expected_sum(i));

	MPI_Type_free(&strided);
	job_close_window(&window);
	free(addends);
	job_report("double", calls, contiguous);
}

void case_order(void)
{
	double *values, *large = job_allocate(LARGE, sizeof(*large));
	MPI_Win window = job_open_window(LARGE, sizeof(*values), &values);
	int next = (rank + 1) % ranks;

	for (int round = 1; round <= ROUNDS; round++) {
		int place = LARGE - round;
		double small = -round, fetched = 0;

		for (int i = 0; i < LARGE; i++)
			large[i] = round;
		MPI_Accumulate(large, LARGE, MPI_DOUBLE, next, 0, LARGE, MPI_DOUBLE, MPI_REPLACE,
			       window);
		MPI_Accumulate(&small, 1, MPI_DOUBLE, next, place, 1, MPI_DOUBLE, MPI_REPLACE,
			       window);
		MPI_Fetch_and_op(NULL, &fetched, MPI_DOUBLE, next, place, MPI_NO_OP, window);
		job_settle(window);

		expect(fetched == small, "a read after two writes gave %g, expected %g", fetched,
		       small);
		for (int i = 0; i < LARGE; i++)
			expect(values[i] == (i == place ? small : round),
			       "round %d: element %d is %g", round, i, values[i]);
		MPI_Barrier(MPI_COMM_WORLD);
	}
	job_close_window(&window);
	free(large);
	job_report("double", 3L * ROUNDS, (LARGE + 2L) * ROUNDS);
}

#ifdef __x86_64__
typedef __float128 quad;
#else
typedef long double quad;
#endif

/* The addend needs all of IEEE quad's precision, so a sum in any other format shows. */
void case_quad(void)
{
	quad *sums, third = (quad)1 / 3, expected = 0;
	MPI_Win window = job_open_window(1, sizeof(*sums), &sums);

	for (int i = 0; i < ROUNDS; i++)
		MPI_Accumulate(&third, 1, MPI_REAL16, 0, 0, 1, MPI_REAL16, MPI_SUM, window);
	job_settle(window);
	for (int i = 0; i < ROUNDS * ranks; i++)
		expected += third;
	expect(rank || *sums == expected, "the sum is %.17g, expected %.17g", (double)*sums,
	       (double)expected);
	job_close_window(&window);
	job_report("long_double", ROUNDS, LDBL_MANT_DIG == 113 ? ROUNDS : 0);
}
