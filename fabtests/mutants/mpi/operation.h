/* One call of the accumulate family, and the stages that it passes through. */
#ifndef MUTANT_OPERATION_H
#define MUTANT_OPERATION_H

#include "fabtests/mutants/mpi/buffer.h"
#include "fabtests/mutants/mpi/window.h"

#pragma GCC visibility push(hidden)

/* Sizes in bytes at which the imagined library changes protocol. */
enum {
	EAGER_LIMIT = 1024,
	FRAGMENT_SIZE = 8192
};

enum call {
	CALL_ACCUMULATE,
	CALL_GET_ACCUMULATE,
	CALL_FETCH_AND_OP,
	CALL_COMPARE_AND_SWAP
};

/* Lives on the caller's stack, or in one of its window's lists. Unused buffers have no elements. */
struct operation {
	struct operation *next;
	struct window *window;
	MPI_Win handle;
	enum call call;
	MPI_Op op;
	struct buffer origin;
	struct buffer result;
	const void *compare;
	/* Its address is unused. */
	struct buffer target;
	int rank;
	MPI_Aint displacement;
	/* NULL unless this is a request form. */
	MPI_Request *request;
	/* The origin buffer, once it is the library's own. It is freed with the operation. */
	void *copy;
	/* The target type by the handle that the application knows. */
	MPI_Datatype given_type;
	pthread_t thread;
	bool flushed_locally;
};

/* Makes the real call. */
int operation_issue(const struct operation *operation);
/* Makes the origin buffer a flat copy, and returns its address. */
void *operation_copy_origin(struct operation *operation);
/* Whether it has elements, and equally many of one predefined type in each buffer that it uses. */
bool operation_is_flat(const struct operation *operation);
/* Each gives the caller a request if it asked for one: a complete one, or one that never will be.
 */
void operation_complete_request(struct operation *operation);
void operation_abandon_request(struct operation *operation);

/* The stages, in order. One that returns true has carried the operation out and set *ret. */
void values_mutate(struct operation *operation);
void layout_mutate(struct operation *operation);
bool pieces_run(struct operation *operation, int *ret);
bool emulation_run(struct operation *operation, int *ret);
int holding_submit(struct operation *operation);

#pragma GCC visibility pop

#endif
