/* Faults in the arithmetic: the wrong type, operator or operand. */
#include <sched.h>
#include <string.h>

#include "fabtests/mutants/mpi/operation.h"
#include "fabtests/mutants/mpi/variant.h"

static bool type_is_unsigned_64(MPI_Datatype type)
{
	return type == MPI_UINT64_T || type == MPI_UNSIGNED_LONG_LONG ||
	       (type == MPI_UNSIGNED_LONG && sizeof(long) == sizeof(int64_t));
}

static bool type_is_integer_64(MPI_Datatype type)
{
	return type_is_unsigned_64(type) || type == MPI_INT64_T || type == MPI_LONG_LONG ||
	       (type == MPI_LONG && sizeof(long) == sizeof(int64_t));
}

static void operation_retype(struct operation *operation, MPI_Datatype type, int parts)
{
	struct buffer *buffers[] = {&operation->origin, &operation->result, &operation->target};

	for (int index = 0; index < 3; index++) {
		buffers[index]->type = type;
		buffers[index]->count *= parts;
	}
}

static void mistake_type(struct operation *operation)
{
	bool compares = operation->op == MPI_MAX || operation->op == MPI_MIN;
	MPI_Datatype type = operation->target.type;

	if (variant == VARIANT_UNSIGNED_AS_SIGNED && compares && type_is_unsigned_64(type))
		operation_retype(operation, MPI_INT64_T, 1);
	if (variant == VARIANT_BYTE_LOSES_SIGN && compares && operation->result.count &&
	    (type == MPI_INT8_T || type == MPI_SIGNED_CHAR))
		operation_retype(operation, MPI_UINT8_T, 1);
	if (variant == VARIANT_FLOAT_AS_INTEGER && compares && type == MPI_FLOAT)
		operation_retype(operation, MPI_INT32_T, 1);
	if (variant == VARIANT_COMPLEX_BY_PARTS && operation->op == MPI_PROD &&
	    type == MPI_C_DOUBLE_COMPLEX) {
		operation_retype(operation, MPI_DOUBLE, 2);
		if (operation->call == CALL_FETCH_AND_OP)
			operation->call = CALL_GET_ACCUMULATE;
	}
}

static void round_operands(struct operation *operation)
{
	long double *values = operation_copy_origin(operation);

	for (int index = 0; index < operation->origin.count; index++)
		values[index] = (double)values[index];
}

static void skip_zero(struct operation *operation)
{
	static const char zero[sizeof(uint64_t)];
	size_t bytes = buffer_bytes(operation->origin);

	if (operation->call != CALL_ACCUMULATE || operation->origin.count != 1 ||
	    bytes > sizeof(zero))
		return;
	if (operation->op != MPI_SUM && operation->op != MPI_BOR && operation->op != MPI_MAX)
		return;
	if (memcmp(operation->origin.address, zero, bytes) == 0)
		operation->origin.count = operation->target.count = 0;
}

static void read_by_adding(struct operation *operation, const void *operand)
{
	if (operation->call != CALL_FETCH_AND_OP || operation->op != MPI_NO_OP || !operand)
		return;
	operation->op = MPI_SUM;
	operation->origin = (struct buffer){(void *)operand, 1, operation->target.type};
}

static void share_operand(struct operation *operation)
{
	size_t bytes = buffer_bytes(operation->origin);
	uint64_t operand = 0;
	int level;

	PMPI_Query_thread(&level);
	if (level != MPI_THREAD_MULTIPLE || !bytes || bytes > sizeof(operand))
		return;
	memcpy(&operand, operation_copy_origin(operation), bytes);
	operation->window->shared_operand = operand;
	/* Stands for the wait for the network's lock. */
	sched_yield();
	operand = operation->window->shared_operand;
	memcpy(operation->copy, &operand, bytes);
}

static bool compare_is_narrow_negative(const struct operation *operation)
{
	MPI_Datatype type = operation->target.type;

	if (type == MPI_INT8_T || type == MPI_SIGNED_CHAR)
		return *(const int8_t *)operation->compare < 0;
	return (type == MPI_INT16_T || type == MPI_SHORT) &&
	       *(const int16_t *)operation->compare < 0;
}

void values_mutate(struct operation *operation)
{
	static const double zero;
	MPI_Datatype type = operation->target.type;

	if (!operation_is_flat(operation))
		return;
	switch (variant) {
	case VARIANT_LOGICAL_AS_BITWISE:
		if (operation->op == MPI_LXOR && operation->target.count == 1 &&
		    type_size(type) >= (int)sizeof(int32_t) && type != MPI_LOGICAL)
			operation->op = MPI_BXOR;
		break;
	case VARIANT_LONG_DOUBLE_ROUNDED:
		if (type == MPI_LONG_DOUBLE)
			round_operands(operation);
		break;
	case VARIANT_ZERO_SKIPPED:
		skip_zero(operation);
		break;
	case VARIANT_READ_ADDS_ZERO:
		if (type == MPI_DOUBLE)
			read_by_adding(operation, &zero);
		break;
	case VARIANT_READ_ADDS_OPERAND:
		if (type_is_integer_64(type))
			read_by_adding(operation, operation->origin.address);
		break;
	case VARIANT_THREADS_SHARE_OPERAND:
		if (operation->call == CALL_FETCH_AND_OP)
			share_operand(operation);
		break;
	case VARIANT_SWAP_COMPARE_EXTENDED:
		/* Swapping in the compare value changes nothing, as if it had not matched. */
		if (operation->call == CALL_COMPARE_AND_SWAP &&
		    compare_is_narrow_negative(operation))
			operation->origin.address = (void *)operation->compare;
		break;
	default:
		mistake_type(operation);
	}
}
