/* Typed buffers and what their datatypes hold. */
#ifndef MUTANT_BUFFER_H
#define MUTANT_BUFFER_H

#include <mpi.h>
#include <stdbool.h>

#pragma GCC visibility push(hidden)

struct buffer {
	void *address;
	int count;
	MPI_Datatype type;
};

bool type_is_derived(MPI_Datatype type);
/* Whether one instance of the type has no holes between its first byte and its last. */
bool type_is_dense(MPI_Datatype type);
int type_size(MPI_Datatype type);
MPI_Aint type_extent(MPI_Datatype type);
MPI_Aint type_first_byte(MPI_Datatype type);

MPI_Aint buffer_bytes(struct buffer buffer);
bool buffer_has_holes(struct buffer buffer);
/* The same address and elements, as an array of the predefined type. */
struct buffer buffer_flat(struct buffer buffer);
/* A new flat buffer with room for the same elements. The caller frees its address. */
struct buffer buffer_allocate_like(struct buffer buffer);
void buffer_copy(struct buffer to, struct buffer from);

#pragma GCC visibility pop

#endif
