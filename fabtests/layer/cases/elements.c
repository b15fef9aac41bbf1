/* Every predefined operation on every predefined datatype. Values are small whole numbers, so all
 * sums are exact. */
#include <float.h>

#include "fabtests/layer/cases/arena.h"

#if LDBL_MANT_DIG == 113
typedef long double quad;
#else
typedef __float128 quad;
#endif

enum {
	COUNT = 3,
	SLOT = 128,
	SLOTS = 1024,
	RACE_ROUNDS = 20,
	RACE_LENGTH = 64,
};

enum scalar {
	SIGNED,
	UNSIGNED,
	/* IEEE, of any size. */
	REAL,
	LONG_DOUBLE,
};

enum group {
	C_INTEGER = 1,
	INTEGER = 2,
	FLOATING = 4,
	LOGICAL = 8,
	COMPLEX = 16,
	BYTE = 32,
	PAIR = 64,
};

struct type {
	const char *name;
	MPI_Datatype handle;
	enum group group;
	enum scalar scalar;
	/* Of a pair's index, if that is a C int. */
	size_t index_offset;
};

struct op {
	const char *name;
	MPI_Op handle;
	int groups;
};

/* The second is an imaginary part or an index. */
struct value {
	int64_t first;
	int64_t second;
};

#define SCALAR(name, group, scalar) \
	{ \
#name, MPI_##name, group, scalar, 0 \
	}

static void store_scalar(void *place, enum scalar scalar, size_t size, int64_t value)
{
	if (scalar == LONG_DOUBLE)
		*(long double *)place = (long double)value;
	else if (scalar != REAL)
		memcpy(place, &value, size);
	else if (size == sizeof(float))
		*(float *)place = (float)value;
	else if (size == sizeof(double))
		*(double *)place = (double)value;
	else
		*(quad *)place = (quad)value;
}

static int64_t load_scalar(const void *place, enum scalar scalar, size_t size)
{
	uint64_t bits = 0, sign = scalar == SIGNED ? UINT64_C(1) << (8 * size - 1) : 0;

	if (scalar == LONG_DOUBLE)
		return (int64_t) * (const long double *)place;
	if (scalar == REAL)
		return size == sizeof(float)	? (int64_t) * (const float *)place
		       : size == sizeof(double) ? (int64_t) * (const double *)place
						: (int64_t) * (const quad *)place;
	memcpy(&bits, place, size);
	return (int64_t)((bits ^ sign) - sign);
}

static size_t extent_of(const struct type *type)
{
	MPI_Aint low, extent;

	MPI_Type_get_extent(type->handle, &low, &extent);
	return (size_t)extent;
}

static size_t scalar_size(const struct type *type)
{
	int size;

	MPI_Type_size(type->handle, &size);
	return type->index_offset ? (size_t)size - sizeof(int)
				  : (size_t)size >> !!(type->group & (COMPLEX | PAIR));
}

static void store(char *slot, const struct type *type, int index, struct value value)
{
	char *place = slot + (size_t)index * extent_of(type);
	size_t size = scalar_size(type);

	store_scalar(place, type->scalar, size, value.first);
	if (type->index_offset)
		store_scalar(place + type->index_offset, SIGNED, sizeof(int), value.second);
	else if (type->group & (COMPLEX | PAIR))
		store_scalar(place + size, type->scalar, size, value.second);
}

static struct value load(const char *slot, const struct type *type, int index)
{
	const char *place = slot + (size_t)index * extent_of(type);
	size_t size = scalar_size(type);
	struct value value = {load_scalar(place, type->scalar, size), 0};

	if (type->index_offset)
		value.second = load_scalar(place + type->index_offset, SIGNED, sizeof(int));
	else if (type->group & (COMPLEX | PAIR))
		value.second = load_scalar(place + size, type->scalar, size);
	if (type->group == LOGICAL)
		value.first = value.first != 0;
	return value;
}

/* As the datatype holds it. */
static struct value narrow(const struct type *type, struct value value)
{
	_Alignas(quad) char slot[SLOT];

	store(slot, type, 0, value);
	return load(slot, type, 0);
}

/* Origin -1 gives the first value. Negative ones tell signed types from unsigned. */
static struct value operand(const struct type *type, int origin, int index)
{
	static const struct value values[] = {{3, 1},  {-2, 2}, {0, -1}, {5, 3},
					      {3, -2}, {-1, 1}, {5, 0}};

	return narrow(type, values[(origin + 1 + 3 * index) % LENGTH(values)]);
}

static struct value combine(const struct type *type, MPI_Op op, struct value one,
			    struct value other)
{
	uint64_t a = (uint64_t)one.first, b = (uint64_t)other.first;
	bool is_less = type->scalar == UNSIGNED ? a < b : one.first < other.first;

	if (op == MPI_SUM)
		return (struct value){(int64_t)(a + b), one.second + other.second};
	if (op == MPI_PROD)
		return (struct value){(int64_t)(a * b) - one.second * other.second,
				      one.first * other.second + one.second * other.first};
	if ((op == MPI_MAXLOC || op == MPI_MINLOC) && a == b)
		return one.second < other.second ? one : other;
	if (op == MPI_MAX || op == MPI_MAXLOC)
		return is_less ? other : one;
	if (op == MPI_MIN || op == MPI_MINLOC)
		return is_less ? one : other;
	if (op == MPI_BAND || op == MPI_BOR || op == MPI_BXOR)
		return (struct value){(int64_t)(op == MPI_BAND	? a & b
						: op == MPI_BOR ? a | b
								: a ^ b),
				      0};
	if (op == MPI_LAND || op == MPI_LOR || op == MPI_LXOR)
		return (struct value){op == MPI_LAND  ? a && b
				      : op == MPI_LOR ? a || b
						      : !a != !b,
				      0};
	return op == MPI_REPLACE ? other : one;
}

static void expect_value(const char *slot, const struct type *type, const struct op *op, int index,
			 struct value expected)
{
	struct value actual = load(slot, type, index);

	expect(actual.first == expected.first && actual.second == expected.second,
	       "%s on %s: element %d is (%lld, %lld), expected (%lld, %lld)", op->name, type->name,
	       index, (long long)actual.first, (long long)actual.second, (long long)expected.first,
	       (long long)expected.second);
}

/* All ranks race, but for the two operations that do not commute: those are the previous rank's. */
static bool takes_part(const struct op *op, int origin, int owner)
{
	return (op->handle != MPI_REPLACE && op->handle != MPI_NO_OP) ||
	       (origin + 1) % ranks == owner;
}

enum stage {
	PREPARE,
	APPLY,
	VERIFY
};

static void visit(const struct arena *arena, enum stage stage, const struct type *type,
		  const struct op *op, int number)
{
	static _Alignas(quad) char operands[SLOTS][SLOT], results[SLOTS][SLOT];
	char *slot = (char *)arena->base + (size_t)number * SLOT;
	int owner = number % ranks;
	MPI_Aint at = arena->starts[owner] + (MPI_Aint)number * SLOT;
	bool is_alone = !takes_part(op, owner, owner);

	for (int i = 0; i < COUNT && stage == PREPARE; i++) {
		store(slot, type, i, operand(type, -1, i));
		store(operands[number], type, i, operand(type, rank, i));
	}
	if (stage == APPLY && takes_part(op, rank, owner) && (is_alone || rank % 2))
		MPI_Get_accumulate(operands[number], COUNT, type->handle, results[number], COUNT,
				   type->handle, owner, at, COUNT, type->handle, op->handle,
				   arena->window);
	else if (stage == APPLY && takes_part(op, rank, owner))
		MPI_Accumulate(operands[number], COUNT, type->handle, owner, at, COUNT,
			       type->handle, op->handle, arena->window);
	for (int i = 0; i < COUNT && stage == VERIFY; i++) {
		struct value value = operand(type, -1, i);

		if (is_alone && takes_part(op, rank, owner))
			expect_value(results[number], type, op, i, value);
		for (int origin = 0; origin < ranks; origin++)
			if (takes_part(op, origin, owner))
				value = narrow(type, combine(type, op->handle, value,
							     operand(type, origin, i)));
		if (owner == rank)
			expect_value(slot, type, op, i, value);
	}
}

/* clang-format off */
static const struct op ops[] = {
	{"MAX", MPI_MAX, C_INTEGER | INTEGER | FLOATING}, {"MIN", MPI_MIN, C_INTEGER | INTEGER | FLOATING},
	{"SUM", MPI_SUM, C_INTEGER | INTEGER | FLOATING | COMPLEX},
	{"PROD", MPI_PROD, C_INTEGER | INTEGER | FLOATING | COMPLEX},
	{"LAND", MPI_LAND, C_INTEGER | LOGICAL}, {"LOR", MPI_LOR, C_INTEGER | LOGICAL},
	{"LXOR", MPI_LXOR, C_INTEGER | LOGICAL}, {"BAND", MPI_BAND, C_INTEGER | INTEGER | BYTE},
	{"BOR", MPI_BOR, C_INTEGER | INTEGER | BYTE}, {"BXOR", MPI_BXOR, C_INTEGER | INTEGER | BYTE},
	{"MAXLOC", MPI_MAXLOC, PAIR}, {"MINLOC", MPI_MINLOC, PAIR},
	{"REPLACE", MPI_REPLACE, ~0}, {"NO_OP", MPI_NO_OP, ~0},
};

#define BOTH_SIGNS(signed_name, unsigned_name) \
	{#signed_name, MPI_##signed_name, C_INTEGER, SIGNED, 0}, \
	{#unsigned_name, MPI_##unsigned_name, C_INTEGER, UNSIGNED, 0}

static const struct type types[] = {
	BOTH_SIGNS(SIGNED_CHAR, UNSIGNED_CHAR), BOTH_SIGNS(SHORT, UNSIGNED_SHORT),
	BOTH_SIGNS(INT, UNSIGNED), BOTH_SIGNS(LONG, UNSIGNED_LONG),
	BOTH_SIGNS(LONG_LONG, UNSIGNED_LONG_LONG), BOTH_SIGNS(INT8_T, UINT8_T),
	BOTH_SIGNS(INT16_T, UINT16_T), BOTH_SIGNS(INT32_T, UINT32_T), BOTH_SIGNS(INT64_T, UINT64_T),
	SCALAR(AINT, INTEGER, SIGNED), SCALAR(OFFSET, INTEGER, SIGNED), SCALAR(COUNT, INTEGER, SIGNED),
	SCALAR(INTEGER, INTEGER, SIGNED), SCALAR(INTEGER1, INTEGER, SIGNED),
	SCALAR(INTEGER2, INTEGER, SIGNED), SCALAR(INTEGER4, INTEGER, SIGNED),
	SCALAR(INTEGER8, INTEGER, SIGNED), SCALAR(BYTE, BYTE, UNSIGNED),
	SCALAR(FLOAT, FLOATING, REAL), SCALAR(DOUBLE, FLOATING, REAL),
	SCALAR(LONG_DOUBLE, FLOATING, LONG_DOUBLE), SCALAR(REAL, FLOATING, REAL),
	SCALAR(DOUBLE_PRECISION, FLOATING, REAL), SCALAR(REAL4, FLOATING, REAL),
	SCALAR(REAL8, FLOATING, REAL), SCALAR(REAL16, FLOATING, REAL),
	SCALAR(C_BOOL, LOGICAL, UNSIGNED), SCALAR(CXX_BOOL, LOGICAL, UNSIGNED),
	SCALAR(LOGICAL, LOGICAL, UNSIGNED),
	SCALAR(C_FLOAT_COMPLEX, COMPLEX, REAL), SCALAR(C_DOUBLE_COMPLEX, COMPLEX, REAL),
	SCALAR(C_LONG_DOUBLE_COMPLEX, COMPLEX, LONG_DOUBLE), SCALAR(CXX_FLOAT_COMPLEX, COMPLEX, REAL),
	SCALAR(CXX_DOUBLE_COMPLEX, COMPLEX, REAL), SCALAR(CXX_LONG_DOUBLE_COMPLEX, COMPLEX, LONG_DOUBLE),
	SCALAR(COMPLEX, COMPLEX, REAL), SCALAR(DOUBLE_COMPLEX, COMPLEX, REAL),
	SCALAR(COMPLEX8, COMPLEX, REAL), SCALAR(COMPLEX16, COMPLEX, REAL), SCALAR(COMPLEX32, COMPLEX, REAL),
	SCALAR(2INT, PAIR, SIGNED), SCALAR(2INTEGER, PAIR, SIGNED), SCALAR(2REAL, PAIR, REAL),
	SCALAR(2DOUBLE_PRECISION, PAIR, REAL),
	{"SHORT_INT", MPI_SHORT_INT, PAIR, SIGNED, sizeof(int)},
	{"LONG_INT", MPI_LONG_INT, PAIR, SIGNED, sizeof(long)},
	{"FLOAT_INT", MPI_FLOAT_INT, PAIR, REAL, sizeof(float)},
	{"DOUBLE_INT", MPI_DOUBLE_INT, PAIR, REAL, sizeof(double)},
	{"LONG_DOUBLE_INT", MPI_LONG_DOUBLE_INT, PAIR, LONG_DOUBLE, sizeof(long double)},
};
/* clang-format on */

static void visit_type(const struct arena *arena, enum stage stage, const struct type *type,
		       int *number)
{
	/* A library that lacks an optional datatype makes it null or empty. */
	if (type->handle == MPI_DATATYPE_NULL || !scalar_size(type))
		return;
	for (int op = 0; op < LENGTH(ops); op++)
		if (ops[op].groups & (int)type->group)
			visit(arena, stage, type, &ops[op], (*number)++);
}

static void test_elements(struct arena *arena)
{
	struct type made[] = {SCALAR(DATATYPE_NULL, INTEGER, SIGNED),
			      SCALAR(DATATYPE_NULL, FLOATING, REAL),
			      SCALAR(DATATYPE_NULL, COMPLEX, REAL)};

	MPI_Type_create_f90_integer(4, &made[0].handle);
	MPI_Type_create_f90_real(15, MPI_UNDEFINED, &made[1].handle);
	MPI_Type_create_f90_complex(6, MPI_UNDEFINED, &made[2].handle);
	for (enum stage stage = PREPARE; stage <= VERIFY; stage++) {
		int number = 0;

		for (int i = 0; i < LENGTH(types); i++)
			visit_type(arena, stage, &types[i], &number);
		for (int i = 0; i < LENGTH(made); i++)
			visit_type(arena, stage, &made[i], &number);
		MPI_Win_fence(0, arena->window);
	}
}

void case_elements(void)
{
	arena_run("elements", (size_t)SLOTS * SLOT, test_elements);
}

/* Whole vectors, every other element, and single words meet on rank 0, and so do quads under their
 * lock. */
static void test_races(struct arena *arena)
{
	int64_t ones[RACE_LENGTH], tickets[RACE_ROUNDS];
	MPI_Aint quad_at = arena_word(arena, 0, RACE_LENGTH);
	MPI_Datatype odd;
	quad one = 1;

	for (int i = 0; i < RACE_LENGTH; i++)
		ones[i] = 1;
	MPI_Type_vector(RACE_LENGTH / 2, 1, 2, MPI_INT64_T, &odd);
	MPI_Type_commit(&odd);
	MPI_Win_lock_all(0, arena->window);
	for (int round = 0; round < RACE_ROUNDS; round++) {
		MPI_Accumulate(ones, RACE_LENGTH, MPI_INT64_T, 0, arena->starts[0], RACE_LENGTH,
			       MPI_INT64_T, MPI_SUM, arena->window);
		MPI_Accumulate(ones, RACE_LENGTH / 2, MPI_INT64_T, 0, arena_word(arena, 0, 1), 1,
			       odd, MPI_SUM, arena->window);
		tickets[round] = arena_fetch(arena, 0, 1, MPI_SUM, 1);
		expect(tickets[round] >= (round ? tickets[round - 1] + 3 : 2),
		       "a fetch has passed an accumulate");
		MPI_Accumulate(&one, 1, MPI_REAL16, 0, quad_at, 1, MPI_REAL16, MPI_SUM,
			       arena->window);
	}
	MPI_Type_free(&odd);
	arena_settle(arena);
	for (int i = 0; i < RACE_LENGTH && !rank; i++)
		expect_equal(((int64_t *)arena->base)[i],
			     (1 + i % 2 + (i == 1)) * RACE_ROUNDS * ranks);
	if (!rank)
		expect_equal(*(quad *)((int64_t *)arena->base + RACE_LENGTH), RACE_ROUNDS * ranks);
	MPI_Win_unlock_all(arena->window);
}

void case_races(void)
{
	arena_run("races", RACE_LENGTH * sizeof(int64_t) + sizeof(quad), test_races);
}
