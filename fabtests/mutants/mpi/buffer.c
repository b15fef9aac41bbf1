/* Inspects datatypes and copies typed buffers, through standard calls only. */
#include "fabtests/mutants/mpi/buffer.h"

#include <stdlib.h>

#include "fabtests/mutants/mpi/variant.h"

bool type_is_derived(MPI_Datatype type)
{
	int integers, addresses, types, combiner;

	PMPI_Type_get_envelope(type, &integers, &addresses, &types, &combiner);
	return types > 0;
}

bool type_is_dense(MPI_Datatype type)
{
	MPI_Aint first, span;

	PMPI_Type_get_true_extent(type, &first, &span);
	return span == type_size(type);
}

int type_size(MPI_Datatype type)
{
	int size;

	PMPI_Type_size(type, &size);
	return size;
}

MPI_Aint type_extent(MPI_Datatype type)
{
	MPI_Aint lower, extent;

	PMPI_Type_get_extent(type, &lower, &extent);
	return extent;
}

MPI_Aint type_first_byte(MPI_Datatype type)
{
	MPI_Aint first, span;

	PMPI_Type_get_true_extent(type, &first, &span);
	return first;
}

/* Returns a type that this derived one is built from, and one that holds data if any does. */
static MPI_Datatype type_child(MPI_Datatype type)
{
	int integer_count, address_count, type_count, combiner, chosen = 0;
	MPI_Datatype *types, child;
	MPI_Aint *addresses;
	int *integers;

	PMPI_Type_get_envelope(type, &integer_count, &address_count, &type_count, &combiner);
	integers = must_allocate(integer_count, sizeof(int));
	addresses = must_allocate(address_count, sizeof(MPI_Aint));
	types = must_allocate(type_count, sizeof(MPI_Datatype));
	PMPI_Type_get_contents(type, integer_count, address_count, type_count, integers, addresses,
			       types);
	/* Only a struct has several, and its block lengths follow its count. */
	while (chosen + 1 < type_count && (!integers[chosen + 1] || !type_size(types[chosen])))
		chosen++;
	child = types[chosen];
	for (int index = 0; index < type_count; index++)
		if (index != chosen && type_is_derived(types[index]))
			PMPI_Type_free(&types[index]);
	free(types);
	free(addresses);
	free(integers);
	return child;
}

/* An accumulate's types are each built from a single predefined one. */
static MPI_Datatype type_element(MPI_Datatype type)
{
	for (int depth = 0; type_is_derived(type); depth++) {
		MPI_Datatype child = type_child(type);

		if (depth)
			PMPI_Type_free(&type);
		type = child;
	}
	return type;
}

MPI_Aint buffer_bytes(struct buffer buffer)
{
	return buffer.count ? (MPI_Aint)buffer.count * type_size(buffer.type) : 0;
}

bool buffer_has_holes(struct buffer buffer)
{
	return buffer.count && type_is_derived(buffer.type) && !type_is_dense(buffer.type);
}

struct buffer buffer_flat(struct buffer buffer)
{
	MPI_Datatype element = type_element(buffer.type);
	MPI_Aint bytes = buffer_bytes(buffer);

	buffer.count = bytes ? (int)(bytes / type_size(element)) : 0;
	buffer.type = element;
	return buffer;
}

struct buffer buffer_allocate_like(struct buffer buffer)
{
	buffer = buffer_flat(buffer);
	buffer.address = must_allocate(buffer.count, type_extent(buffer.type));
	return buffer;
}

void buffer_copy(struct buffer to, struct buffer from)
{
	int room, packed = 0, unpacked = 0;
	void *bytes;

	PMPI_Pack_size(from.count, from.type, MPI_COMM_SELF, &room);
	bytes = must_allocate(room, 1);
	PMPI_Pack(from.address, from.count, from.type, bytes, room, &packed, MPI_COMM_SELF);
	PMPI_Unpack(bytes, packed, &unpacked, to.address, to.count, to.type, MPI_COMM_SELF);
	free(bytes);
}
