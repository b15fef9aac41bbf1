/* Hands an operation to the real library, and makes requests for those that are not handed on. */
#include "fabtests/mutants/mpi/operation.h"

static int operation_issue_accumulate(const struct operation *operation)
{
	struct buffer origin = operation->origin, target = operation->target;

	if (operation->request)
		return PMPI_Raccumulate(origin.address, origin.count, origin.type, operation->rank,
					operation->displacement, target.count, target.type,
					operation->op, operation->handle, operation->request);
	return PMPI_Accumulate(origin.address, origin.count, origin.type, operation->rank,
			       operation->displacement, target.count, target.type, operation->op,
			       operation->handle);
}

static int operation_issue_get_accumulate(const struct operation *operation)
{
	struct buffer origin = operation->origin, target = operation->target;
	struct buffer result = operation->result;

	if (operation->request)
		return PMPI_Rget_accumulate(
			origin.address, origin.count, origin.type, result.address, result.count,
			result.type, operation->rank, operation->displacement, target.count,
			target.type, operation->op, operation->handle, operation->request);
	return PMPI_Get_accumulate(origin.address, origin.count, origin.type, result.address,
				   result.count, result.type, operation->rank,
				   operation->displacement, target.count, target.type,
				   operation->op, operation->handle);
}

int operation_issue(const struct operation *operation)
{
	switch (operation->call) {
	case CALL_ACCUMULATE:
		return operation_issue_accumulate(operation);
	case CALL_GET_ACCUMULATE:
		return operation_issue_get_accumulate(operation);
	case CALL_FETCH_AND_OP:
		return PMPI_Fetch_and_op(operation->origin.address, operation->result.address,
					 operation->target.type, operation->rank,
					 operation->displacement, operation->op, operation->handle);
	default:
		return PMPI_Compare_and_swap(operation->origin.address, operation->compare,
					     operation->result.address, operation->target.type,
					     operation->rank, operation->displacement,
					     operation->handle);
	}
}

void *operation_copy_origin(struct operation *operation)
{
	if (!operation->copy) {
		struct buffer copy = buffer_allocate_like(operation->origin);

		if (copy.count)
			buffer_copy(copy, operation->origin);
		operation->origin = copy;
		operation->copy = copy.address;
	}
	return operation->copy;
}

static bool buffer_matches(struct buffer buffer, struct buffer target)
{
	return !buffer.count || (buffer.count == target.count && buffer.type == target.type);
}

bool operation_is_flat(const struct operation *operation)
{
	return operation->target.count && !type_is_derived(operation->target.type) &&
	       buffer_matches(operation->origin, operation->target) &&
	       buffer_matches(operation->result, operation->target);
}

static int request_query(void *state, MPI_Status *status)
{
	(void)state;
	status->MPI_SOURCE = MPI_ANY_SOURCE;
	status->MPI_TAG = MPI_ANY_TAG;
	PMPI_Status_set_cancelled(status, 0);
	return PMPI_Status_set_elements(status, MPI_BYTE, 0);
}

static int request_free(void *state)
{
	(void)state;
	return MPI_SUCCESS;
}

static int request_cancel(void *state, int complete)
{
	(void)state;
	(void)complete;
	return MPI_SUCCESS;
}

void operation_abandon_request(struct operation *operation)
{
	if (operation->request)
		PMPI_Grequest_start(request_query, request_free, request_cancel, NULL,
				    operation->request);
	operation->request = NULL;
}

void operation_complete_request(struct operation *operation)
{
	MPI_Request *request = operation->request;

	operation_abandon_request(operation);
	if (request)
		PMPI_Grequest_complete(*request);
}
