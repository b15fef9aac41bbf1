/* The entry points of the accumulate family, which pass each call through the stages. */
#include <string.h>

#include "fabtests/mutants/mpi/operation.h"
#include "fabtests/mutants/mpi/variant.h"

static bool buffer_is_valid(struct buffer buffer)
{
	return buffer.count >= 0 && buffer.type != MPI_DATATYPE_NULL;
}

/* What fails this goes straight to the real library, which reports any error. */
static bool operation_is_mutable(const struct operation *operation)
{
	return window_has_rank(operation->window, operation->rank) &&
	       buffer_is_valid(operation->target) &&
	       (operation->op == MPI_NO_OP || buffer_is_valid(operation->origin)) &&
	       (operation->call == CALL_ACCUMULATE || buffer_is_valid(operation->result));
}

static void operation_clear_unused(struct operation *operation)
{
	if (operation->call == CALL_ACCUMULATE)
		operation->result = (struct buffer){NULL, 0, MPI_BYTE};
	if (operation->op == MPI_NO_OP) {
		if (variant == VARIANT_READ_SIZED_BY_ORIGIN && !operation->origin.count)
			operation->result.count = operation->target.count = 0;
		operation->origin.count = 0;
		operation->origin.type = buffer_flat(operation->target).type;
	}
}

static int operation_run(struct operation *operation)
{
	int ret;

	operation->window = window_find(operation->handle);
	if (variant == VARIANT_NULL_TARGET_REQUEST_HANGS && operation->rank == MPI_PROC_NULL)
		operation_abandon_request(operation);
	if (!operation_is_mutable(operation))
		return operation_issue(operation);
	ret = window_take_pending_locks(operation->window, operation->rank);
	if (ret)
		return ret;

	operation_clear_unused(operation);
	operation->given_type = operation->target.type;
	operation->thread = pthread_self();
	operation->window->last_target = operation->rank;
	values_mutate(operation);
	layout_mutate(operation);
	if (pieces_run(operation, &ret) || emulation_run(operation, &ret))
		return ret;
	return holding_submit(operation);
}

static int accumulate(struct buffer origin, int rank, MPI_Aint displacement, struct buffer target,
		      MPI_Op op, MPI_Win win, MPI_Request *request)
{
	struct operation operation = {
		.handle = win,
		.call = CALL_ACCUMULATE,
		.op = op,
		.origin = origin,
		.target = target,
		.rank = rank,
		.displacement = displacement,
		.request = request,
	};

	return operation_run(&operation);
}

static int fetch(enum call call, struct buffer origin, struct buffer result, int rank,
		 MPI_Aint displacement, struct buffer target, MPI_Op op, MPI_Win win,
		 MPI_Request *request)
{
	struct operation operation = {
		.handle = win,
		.call = call,
		.op = op,
		.origin = origin,
		.result = result,
		.target = target,
		.rank = rank,
		.displacement = displacement,
		.request = request,
	};

	return operation_run(&operation);
}

static struct buffer typed(const void *address, int count, MPI_Datatype type)
{
	return (struct buffer){(void *)address, count, type};
}

int MPI_Accumulate(const void *origin, int origin_count, MPI_Datatype origin_type, int rank,
		   MPI_Aint displacement, int target_count, MPI_Datatype target_type, MPI_Op op,
		   MPI_Win win)
{
	return accumulate(typed(origin, origin_count, origin_type), rank, displacement,
			  typed(NULL, target_count, target_type), op, win, NULL);
}

int MPI_Raccumulate(const void *origin, int origin_count, MPI_Datatype origin_type, int rank,
		    MPI_Aint displacement, int target_count, MPI_Datatype target_type, MPI_Op op,
		    MPI_Win win, MPI_Request *request)
{
	return accumulate(typed(origin, origin_count, origin_type), rank, displacement,
			  typed(NULL, target_count, target_type), op, win, request);
}

int MPI_Get_accumulate(const void *origin, int origin_count, MPI_Datatype origin_type, void *result,
		       int result_count, MPI_Datatype result_type, int rank, MPI_Aint displacement,
		       int target_count, MPI_Datatype target_type, MPI_Op op, MPI_Win win)
{
	return fetch(CALL_GET_ACCUMULATE, typed(origin, origin_count, origin_type),
		     typed(result, result_count, result_type), rank, displacement,
		     typed(NULL, target_count, target_type), op, win, NULL);
}

int MPI_Rget_accumulate(const void *origin, int origin_count, MPI_Datatype origin_type,
			void *result, int result_count, MPI_Datatype result_type, int rank,
			MPI_Aint displacement, int target_count, MPI_Datatype target_type,
			MPI_Op op, MPI_Win win, MPI_Request *request)
{
	return fetch(CALL_GET_ACCUMULATE, typed(origin, origin_count, origin_type),
		     typed(result, result_count, result_type), rank, displacement,
		     typed(NULL, target_count, target_type), op, win, request);
}

int MPI_Fetch_and_op(const void *origin, void *result, MPI_Datatype type, int rank,
		     MPI_Aint displacement, MPI_Op op, MPI_Win win)
{
	if (variant == VARIANT_NULL_TARGET_CLEARS && rank == MPI_PROC_NULL && result)
		memset(result, 0, type_size(type));
	return fetch(CALL_FETCH_AND_OP, typed(origin, 1, type), typed(result, 1, type), rank,
		     displacement, typed(NULL, 1, type), op, win, NULL);
}

int MPI_Compare_and_swap(const void *origin, const void *compare, void *result, MPI_Datatype type,
			 int rank, MPI_Aint displacement, MPI_Win win)
{
	struct operation operation = {
		.handle = win,
		.call = CALL_COMPARE_AND_SWAP,
		.op = MPI_OP_NULL,
		.origin = typed(origin, 1, type),
		.result = typed(result, 1, type),
		.compare = compare,
		.target = typed(NULL, 1, type),
		.rank = rank,
		.displacement = displacement,
	};

	return operation_run(&operation);
}
