/* Cases on what one accumulate does: each operation and datatype, strides, and swaps. */
#include <complex.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "fabtests/mpi/job.h"

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

enum {
	LONGEST = 3000,
	WIDEST = sizeof(double complex),
	SEQUENCE = 24,
	INCREMENTS = 20,
};

/* Each type takes the first so many of `operations`. */
enum {
	COMPLEX_OPERATIONS = 4,
	REAL_OPERATIONS = 6,
	INTEGER_OPERATIONS = 12,
};

#define SETTER(name, type, value) \
	static void name(void *array, int index, int number) \
	{ \
		((type *)array)[index] = (type)(value); \
	}

SETTER(set_int8, int8_t, number)
SETTER(set_int16, int16_t, number)
SETTER(set_int32, int32_t, number)
SETTER(set_int64, int64_t, number)
SETTER(set_float, float, number / 2.0)
SETTER(set_double, double, number / 2.0)
SETTER(set_float_complex, float complex, number + 2 * I)
SETTER(set_double_complex, double complex, number + 2 * I)

struct type {
	MPI_Datatype handle;
	int size;
	int operation_count;
	void (*set)(void *array, int index, int number);
};

/* Both signs and zero, in pairs that differ from one element to the next. */
static void fill(const struct type *type, void *array, int count, int seed)
{
	for (int i = 0; i < count; i++)
		type->set(array, i, (i + 1) * seed % 11 - 5);
}

static void reduce(const struct type *type, MPI_Op op, const void *operand, void *array, int count)
{
	if (op == MPI_REPLACE)
		memcpy(array, operand, (size_t)count * type->size);
	else if (op != MPI_NO_OP)
		MPI_Reduce_local(operand, array, count, type->handle, op);
}

/* Applies the operation twice: first fetching, then not. */
static const char *try_operation(const struct type *type, MPI_Op op, int count, MPI_Win window)
{
	static _Alignas(WIDEST) char expected[LONGEST * WIDEST], operand[LONGEST * WIDEST],
		seen[LONGEST * WIDEST];
	int next = (rank + 1) % ranks, bytes = count * type->size;

	fill(type, expected, count, 2);
	fill(type, operand, count, 10);
	MPI_Put(expected, bytes, MPI_BYTE, next, 0, bytes, MPI_BYTE, window);
	MPI_Win_flush(next, window);
	if (count == 1)
		MPI_Fetch_and_op(operand, seen, type->handle, next, 0, op, window);
	else
		MPI_Get_accumulate(operand, count, type->handle, seen, count, type->handle, next, 0,
				   count, type->handle, op, window);
	MPI_Win_flush(next, window);
	if (memcmp(seen, expected, (size_t)bytes) != 0)
		return "fetched";

	reduce(type, op, operand, expected, count);
	if (op != MPI_NO_OP) {
		fill(type, operand, count, 7);
		MPI_Accumulate(operand, count, type->handle, next, 0, count, type->handle, op,
			       window);
		MPI_Win_flush(next, window);
		reduce(type, op, operand, expected, count);
	}
	MPI_Get(seen, bytes, MPI_BYTE, next, 0, bytes, MPI_BYTE, window);
	MPI_Win_flush(next, window);
	return memcmp(seen, expected, (size_t)bytes) != 0 ? "left" : NULL;
}

void case_operations(void)
{
	const MPI_Op operations[] = {MPI_NO_OP, MPI_REPLACE, MPI_SUM,  MPI_PROD, MPI_MIN, MPI_MAX,
				     MPI_BAND,	MPI_BOR,     MPI_BXOR, MPI_LAND, MPI_LOR, MPI_LXOR};
	const struct type types[] = {
		{MPI_INT8_T, 1, INTEGER_OPERATIONS, set_int8},
		{MPI_INT16_T, 2, INTEGER_OPERATIONS, set_int16},
		{MPI_INT32_T, 4, INTEGER_OPERATIONS, set_int32},
		{MPI_UINT32_T, 4, INTEGER_OPERATIONS, set_int32},
		{MPI_INT64_T, 8, INTEGER_OPERATIONS, set_int64},
		{MPI_FLOAT, 4, REAL_OPERATIONS, set_float},
		{MPI_DOUBLE, 8, REAL_OPERATIONS, set_double},
		{MPI_C_FLOAT_COMPLEX, 8, COMPLEX_OPERATIONS, set_float_complex},
		{MPI_C_DOUBLE_COMPLEX, 16, COMPLEX_OPERATIONS, set_double_complex},
	};
	const int counts[] = {1, 5, LONGEST};
	char *bytes;
	MPI_Win window = job_open_window((size_t)LONGEST * WIDEST, 1, &bytes);

	for (int type = 0; type < COUNT_OF(types); type++) {
		for (int op = 0; op < types[type].operation_count; op++) {
			for (int i = 0; i < COUNT_OF(counts); i++) {
				const char *wrong = try_operation(&types[type], operations[op],
								  counts[i], window);

				expect(!wrong, "operation %d on %d of type %d %s wrong values", op,
				       counts[i], type, wrong);
			}
		}
	}
	job_close_window(&window);
	job_report("none", 0, 0);
}

/* Runs of `run` integers, with gaps of `gap` between them. */
struct layout {
	int run;
	int gap;
};

static int place_of(struct layout layout, int index)
{
	return index + index / layout.run * layout.gap;
}

static MPI_Datatype type_of(struct layout layout, int count)
{
	MPI_Datatype type;

	MPI_Type_vector(count / layout.run, layout.run, layout.run + layout.gap, MPI_INT, &type);
	MPI_Type_commit(&type);
	return type;
}

static void try_strides(struct layout from, struct layout to, struct layout back, MPI_Win window)
{
	enum {
		COUNT = 120,
		SPAN = 3 * COUNT
	};
	int operand[SPAN], cells[SPAN], seen[SPAN], result[SPAN] = {0}, fetched[SPAN] = {0};
	MPI_Datatype types[] = {type_of(from, COUNT), type_of(to, COUNT), type_of(back, COUNT)};
	int next = (rank + 1) % ranks;

	for (int i = 0; i < SPAN; i++) {
		operand[i] = i + 1;
		cells[i] = 1000 * (i + 1);
	}
	MPI_Put(cells, SPAN, MPI_INT, next, 0, SPAN, MPI_INT, window);
	MPI_Win_flush(next, window);
	MPI_Get_accumulate(operand, 1, types[0], result, 1, types[2], next, 0, 1, types[1], MPI_SUM,
			   window);
	MPI_Win_flush(next, window);
	MPI_Get(seen, SPAN, MPI_INT, next, 0, SPAN, MPI_INT, window);
	MPI_Win_flush(next, window);

	for (int i = 0; i < COUNT; i++) {
		fetched[place_of(back, i)] = cells[place_of(to, i)];
		cells[place_of(to, i)] += operand[place_of(from, i)];
	}
	expect(!memcmp(result, fetched, sizeof(result)) && !memcmp(seen, cells, sizeof(seen)),
	       "a sum from runs of %d to runs of %d, fetched into runs of %d, is wrong", from.run,
	       to.run, back.run);
	for (int i = 0; i < COUNT_OF(types); i++)
		MPI_Type_free(&types[i]);
}

void case_strides(void)
{
	const struct layout layouts[] = {{120, 0}, {1, 1}, {40, 3}};
	int *cells;
	MPI_Win window = job_open_window(LONGEST, sizeof(*cells), &cells);

	for (int i = 0; i < 27; i++)
		try_strides(layouts[i % 3], layouts[i / 3 % 3], layouts[i / 9], window);
	job_close_window(&window);
	job_report("none", 0, 0);
}

/* With no flush between them, each read must see the write before it. */
void case_sequence(void)
{
	const int lengths[] = {1, 600, LONGEST};
	int *cells, (*written)[LONGEST] = job_allocate(SEQUENCE, sizeof(*written)), seen[SEQUENCE];
	MPI_Win window = job_open_window(LONGEST, sizeof(*cells), &cells);
	int next = (rank + 1) % ranks;

	for (int i = 0; i < COUNT_OF(lengths); i++) {
		for (int call = 0; call < SEQUENCE; call++) {
			written[call][0] = i * SEQUENCE + call + 1;
			MPI_Accumulate(written[call], lengths[i], MPI_INT, next, 0, lengths[i],
				       MPI_INT, MPI_REPLACE, window);
			MPI_Fetch_and_op(NULL, &seen[call], MPI_INT, next, 0, MPI_NO_OP, window);
		}
		MPI_Win_flush(next, window);
		for (int call = 0; call < SEQUENCE; call++)
			expect(seen[call] == written[call][0], "the read after write %d gave %d",
			       written[call][0], seen[call]);
	}
	job_close_window(&window);
	free(written);
	job_report("none", 0, 0);
}

/* The low bytes of a word come first, on every machine that these tests run on. */
static void increment(MPI_Datatype type, MPI_Aint place, MPI_Win window)
{
	uint64_t seen = 0, guess, next;

	do {
		guess = seen;
		next = guess + 1;
		MPI_Compare_and_swap(&next, &guess, &seen, type, 0, place, window);
		MPI_Win_flush(0, window);
	} while (seen != guess);
}

/* Every rank, the owner too, counts in neighbouring words of 8, 4, 2 and 1 bytes. */
void case_swaps(void)
{
	const MPI_Datatype types[] = {MPI_UINT64_T, MPI_UINT32_T, MPI_UINT16_T, MPI_UINT8_T};
	const MPI_Aint places[] = {0, 8, 12, 14};
	unsigned char *bytes, expected[16] = {0};
	MPI_Win window = job_open_window(sizeof(expected), 1, &bytes);

	for (int i = 0; i < INCREMENTS * COUNT_OF(types); i++) {
		increment(types[i % COUNT_OF(types)], places[i % COUNT_OF(types)], window);
		expected[places[i % COUNT_OF(types)]] += ranks;
	}
	job_settle(window);
	expect(rank || !memcmp(bytes, expected, sizeof(expected)),
	       "the counts are %d, %d, %d and %d, expected %d", bytes[0], bytes[8], bytes[12],
	       bytes[14], expected[0]);
	job_close_window(&window);
	job_report("none", 0, 0);
}
