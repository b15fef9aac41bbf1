/* Variants that carry out one operation as several real calls. */
#include <sched.h>
#include <stdlib.h>

#include "fabtests/mutants/mpi/operation.h"
#include "fabtests/mutants/mpi/variant.h"

enum {
	MOST_ELEMENTS_ONE_BY_ONE = 64,
	MOST_BYTES_MAPPED = 1 << 24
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

/* From the first byte to the last, for a type whose extent is positive. */
static MPI_Aint buffer_span(struct buffer buffer)
{
	MPI_Aint first, span;

	PMPI_Type_get_true_extent(buffer.type, &first, &span);
	return span + (buffer.count - 1) * type_extent(buffer.type);
}

/* Finds each element's offset, a byte at a time, by packing memory that holds its own offsets. */
static MPI_Aint *buffer_offsets(struct buffer buffer)
{
	MPI_Aint first = type_first_byte(buffer.type), span = buffer_span(buffer);
	struct buffer flat = buffer_allocate_like(buffer);
	MPI_Aint *offsets = must_allocate(flat.count, sizeof(*offsets));
	MPI_Aint extent = type_extent(flat.type);
	unsigned char *map = must_allocate(span, 1), *packed = flat.address;

	buffer.address = (void *)((uintptr_t)map - first);
	for (int shift = 0; span >> shift; shift += CHAR_BIT) {
		for (MPI_Aint place = 0; place < span; place++)
			map[place] = (unsigned char)(place >> shift);
		buffer_copy(flat, buffer);
		for (int index = 0; index < flat.count; index++)
			offsets[index] +=
				((MPI_Aint)packed[index * extent] << shift) + (shift ? 0 : first);
	}
	free(map);
	free(packed);
	return offsets;
}

/* Issues the operation on a target of blocks of one length, at the given byte offsets. */
static int run_at_offsets(struct operation part, int blocks, const MPI_Aint *offsets,
			  struct buffer block)
{
	int ret;

	part.request = NULL;
	part.target.count = 1;
	PMPI_Type_create_hindexed_block(blocks, block.count, offsets, block.type,
					&part.target.type);
	PMPI_Type_commit(&part.target.type);
	ret = operation_issue(&part);
	PMPI_Type_free(&part.target.type);
	return ret;
}

static int run_later_blocks_replaced(const struct operation *operation)
{
	struct operation head = *operation, rest = *operation;
	struct buffer element = {NULL, 1, operation->origin.type};
	MPI_Aint *offsets = buffer_offsets(operation->target);
	MPI_Aint extent = type_extent(element.type);
	int count = operation->origin.count, leading = 1, ret;

	while (leading < count && offsets[leading] == offsets[leading - 1] + extent)
		leading++;
	head.origin.count = leading;
	ret = run_at_offsets(head, leading, offsets, element);
	rest.op = MPI_REPLACE;
	buffer_narrow(&rest.origin, leading * extent, count - leading);
	if (!ret && leading < count)
		ret = run_at_offsets(rest, count - leading, offsets + leading, element);
	free(offsets);
	return ret;
}

static int run_from_offset_zero(const struct operation *operation)
{
	MPI_Aint back = -type_first_byte(operation->target.type);

	return run_at_offsets(*operation, 1, &back, operation->target);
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
	case VARIANT_LATER_BLOCKS_REPLACED:
		return updates && buffer_has_holes(target) && extent > 0 &&
		       buffer_span(target) <= MOST_BYTES_MAPPED && operation->origin.count &&
		       buffer_flat(target).count == operation->origin.count &&
		       !type_is_derived(operation->origin.type);
	case VARIANT_SCATTERED_BOUND_IGNORED:
		return updates && buffer_has_holes(target) && type_first_byte(target.type) > 0 &&
		       operation->window->flavor != MPI_WIN_FLAVOR_DYNAMIC;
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
	case VARIANT_LATER_BLOCKS_REPLACED:
		return run_later_blocks_replaced(operation);
	case VARIANT_SCATTERED_BOUND_IGNORED:
		return run_from_offset_zero(operation);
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
