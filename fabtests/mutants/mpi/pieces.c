/* Variants that carry out one operation as several real calls. */
#include <sched.h>
#include <stdlib.h>

#include "fabtests/mutants/mpi/operation.h"
#include "fabtests/mutants/mpi/variant.h"

enum {
	MOST_ELEMENTS_ONE_BY_ONE = 64
};

/* Whether a displacement can name each of the operation's parts of this many bytes. */
static bool operation_divides(const struct operation *operation, MPI_Aint bytes)
{
	return operation_is_flat(operation) &&
	       bytes % operation->window->peers[operation->rank].unit == 0;
}

static void buffer_narrow(struct buffer *buffer, MPI_Aint offset, int count)
{
	if (!buffer->count)
		return;
	buffer->address = (char *)buffer->address + offset;
	buffer->count = count;
}

static struct operation operation_slice(const struct operation *operation, int first, int count)
{
	MPI_Aint offset = first * type_extent(operation->target.type);
	struct operation slice = *operation;

	slice.request = NULL;
	slice.target.count = count;
	slice.displacement += offset / operation->window->peers[operation->rank].unit;
	buffer_narrow(&slice.origin, offset, count);
	buffer_narrow(&slice.result, offset, count);
	return slice;
}

static int run_elements(const struct operation *operation)
{
	int ret = MPI_SUCCESS;

	for (int index = operation->target.count - 1; index >= 0 && !ret; index--) {
		struct operation element = operation_slice(operation, index, 1);

		ret = operation_issue(&element);
		if (index == operation->target.count / 2)
			sched_yield();
	}
	return ret;
}

static int run_fragments(const struct operation *operation)
{
	int most = (int)(FRAGMENT_SIZE / type_extent(operation->target.type));
	int ret = MPI_SUCCESS;

	for (int first = 0; first < operation->target.count && !ret; first += most) {
		int left = operation->target.count - first;
		struct operation fragment =
			operation_slice(operation, first, left < most ? left : most);

		if (variant == VARIANT_FRAGMENT_TAIL_REPEATED && left < most)
			fragment = operation_slice(operation, first - 1, left + 1);
		if (variant == VARIANT_FRAGMENT_RESULT_STUCK && first > most)
			fragment.result.address = (char *)operation->result.address + FRAGMENT_SIZE;
		ret = operation_issue(&fragment);
	}
	return ret;
}

static int run_fetch_and_update(const struct operation *operation, bool fetch_first)
{
	struct operation fetch = *operation, update = *operation;
	int ret;

	fetch.request = update.request = NULL;
	fetch.op = MPI_NO_OP;
	update.call = CALL_ACCUMULATE;
	ret = operation_issue(fetch_first ? &fetch : &update);
	sched_yield();
	return ret ? ret : operation_issue(fetch_first ? &update : &fetch);
}

static int run_halves(const struct operation *operation)
{
	struct operation halves = *operation;

	halves.origin.type = halves.target.type = MPI_DOUBLE;
	halves.origin.count = halves.target.count = 2;
	return run_elements(&halves);
}

static int run_and_flush(const struct operation *operation)
{
	struct operation plain = *operation;
	int ret;

	plain.request = NULL;
	ret = operation_issue(&plain);
	return ret ? ret : PMPI_Win_flush(operation->rank, operation->handle);
}

static bool type_is_indexed(MPI_Datatype type)
{
	int integers, addresses, types, combiner;

	PMPI_Type_get_envelope(type, &integers, &addresses, &types, &combiner);
	return combiner == MPI_COMBINER_INDEXED;
}

/* Returns a new type of an indexed type's blocks before its first empty one. */
static MPI_Datatype type_leading_blocks(MPI_Datatype type)
{
	int integer_count, address_count, type_count, combiner, blocks = 0;
	MPI_Datatype child, leading;
	MPI_Aint unused;
	int *integers;

	PMPI_Type_get_envelope(type, &integer_count, &address_count, &type_count, &combiner);
	integers = must_allocate(integer_count, sizeof(int));
	PMPI_Type_get_contents(type, integer_count, 0, 1, integers, &unused, &child);
	/* The count comes first, then the lengths, then the displacements. */
	while (blocks < integers[0] && integers[1 + blocks])
		blocks++;
	PMPI_Type_indexed(blocks, integers + 1, integers + 1 + integers[0], child, &leading);
	PMPI_Type_commit(&leading);
	if (type_is_derived(child))
		PMPI_Type_free(&child);
	free(integers);
	return leading;
}

static int run_leading_blocks(const struct operation *operation)
{
	struct operation part = *operation;
	int ret = MPI_SUCCESS;

	part.request = NULL;
	part.target.type = type_leading_blocks(operation->target.type);
	part.origin.count = buffer_flat(part.target).count;
	if (part.origin.count)
		ret = operation_issue(&part);
	PMPI_Type_free(&part.target.type);
	return ret;
}

static bool pieces_apply(const struct operation *operation)
{
	bool swaps = operation->call == CALL_GET_ACCUMULATE && operation->op != MPI_NO_OP;
	bool updates = operation->call == CALL_ACCUMULATE;
	struct buffer target = operation->target;
	MPI_Aint extent = type_extent(target.type);

	switch (variant) {
	case VARIANT_FRAGMENT_TAIL_REPEATED:
	case VARIANT_FRAGMENT_RESULT_STUCK:
		return updates == (variant == VARIANT_FRAGMENT_TAIL_REPEATED) &&
		       operation_divides(operation, extent) && buffer_bytes(target) > FRAGMENT_SIZE;
	case VARIANT_FETCH_AFTER_UPDATE:
		return swaps && type_is_derived(target.type);
	case VARIANT_FETCH_APART:
		return swaps && buffer_flat(target).count > 1;
	case VARIANT_WIDE_REPLACE_TORN:
		return updates && operation->op == MPI_REPLACE && target.count == 1 &&
		       target.type == MPI_C_DOUBLE_COMPLEX &&
		       operation_divides(operation, sizeof(double));
	case VARIANT_EMPTY_BLOCK_ENDS_TYPE:
		return updates && target.count == 1 && type_is_indexed(target.type) &&
		       !type_is_derived(operation->origin.type);
	case VARIANT_ELEMENT_AT_A_TIME:
		return target.count > 1 && target.count <= MOST_ELEMENTS_ONE_BY_ONE &&
		       operation_divides(operation, extent);
	case VARIANT_COMPLETE_AT_ONCE:
		return operation->window->locks_held;
	default:
		return false;
	}
}

static int pieces_issue(const struct operation *operation)
{
	switch (variant) {
	case VARIANT_FETCH_AFTER_UPDATE:
	case VARIANT_FETCH_APART:
		return run_fetch_and_update(operation, variant == VARIANT_FETCH_APART);
	case VARIANT_WIDE_REPLACE_TORN:
		return run_halves(operation);
	case VARIANT_EMPTY_BLOCK_ENDS_TYPE:
		return run_leading_blocks(operation);
	case VARIANT_ELEMENT_AT_A_TIME:
		return run_elements(operation);
	case VARIANT_COMPLETE_AT_ONCE:
		return run_and_flush(operation);
	default:
		return run_fragments(operation);
	}
}

bool pieces_run(struct operation *operation, int *ret)
{
	if (variant == VARIANT_EMPTY_REQUEST_HANGS && !buffer_bytes(operation->target))
		operation_abandon_request(operation);
	if (!pieces_apply(operation))
		return false;
	*ret = pieces_issue(operation);
	if (!*ret && operation->request) {
		*ret = PMPI_Win_flush_local(operation->rank, operation->handle);
		operation_complete_request(operation);
	}
	return true;
}
