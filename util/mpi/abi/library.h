/* The MPI library that the process has loaded, and the calls that the layer makes to it. */
#ifndef UTIL_MPI_ABI_LIBRARY_H
#define UTIL_MPI_ABI_LIBRARY_H

#include <stdbool.h>
#include <string.h>

#include "util/mpi/abi/abi.h"

/* Larger than any library's MPI_Status. */
struct status {
	uint64_t words[8];
};

typedef int query_function(void *state, struct status *status);
typedef int free_function(void *state);
typedef int cancel_function(void *state, int is_complete);
typedef int poll_function(void *state, struct status *status);
typedef int wait_function(int count, void **states, double timeout, struct status *status);
typedef int copy_attribute_function(handle_t object, int key, void *extra, void *value, void *copy,
				    int *is_copied);
typedef int delete_attribute_function(handle_t object, int key, void *value, void *extra);

/* A handle_t that takes a result must be zeroed first. */
#define LIBRARY_CALLS(X) \
	X(Abort, handle_t, int) \
	X(Allgather, const void *, int, handle_t, void *, int, handle_t, handle_t) \
	X(Allreduce, const void *, void *, int, handle_t, handle_t, handle_t) \
	X(Comm_call_errhandler, handle_t, int) \
	X(Comm_create_group, handle_t, handle_t, int, handle_t *) \
	X(Comm_create_keyval, copy_attribute_function *, delete_attribute_function *, int *, \
	  void *) \
	X(Comm_free, handle_t *) \
	X(Comm_free_keyval, int *) \
	X(Comm_get_attr, handle_t, int, void *, int *) \
	X(Comm_get_errhandler, handle_t, handle_t *) \
	X(Comm_group, handle_t, handle_t *) \
	X(Comm_set_attr, handle_t, int, void *) \
	X(Comm_test_inter, handle_t, int *) \
	X(Errhandler_free, handle_t *) \
	X(Finalized, int *) \
	X(Grequest_complete, handle_t) \
	X(Grequest_start, query_function *, free_function *, cancel_function *, void *, \
	  handle_t *) \
	X(Group_free, handle_t *) \
	X(Group_incl, handle_t, int, const int *, handle_t *) \
	X(Group_rank, handle_t, int *) \
	X(Group_size, handle_t, int *) \
	X(Group_translate_ranks, handle_t, int, const int *, handle_t, int *) \
	X(Group_union, handle_t, handle_t, handle_t *) \
	X(Info_create, handle_t *) \
	X(Info_get, handle_t, const char *, int, char *, int *) \
	X(Info_set, handle_t, const char *, const char *) \
	X(Initialized, int *) \
	X(Iprobe, int, int, handle_t, int *, struct status *) \
	X(Query_thread, int *) \
	X(Reduce_local, const void *, void *, int, handle_t, handle_t) \
	X(Status_set_cancelled, struct status *, int) \
	X(Status_set_elements, struct status *, handle_t, int) \
	X(Type_create_keyval, copy_attribute_function *, delete_attribute_function *, int *, \
	  void *) \
	X(Type_free, handle_t *) \
	X(Type_free_keyval, int *) \
	X(Type_get_attr, handle_t, int, void *, int *) \
	X(Type_get_contents, handle_t, int, int, int, int *, int64_t *, void *) \
	X(Type_get_envelope, handle_t, int *, int *, int *, int *) \
	X(Type_get_extent, handle_t, int64_t *, int64_t *) \
	X(Type_get_true_extent, handle_t, int64_t *, int64_t *) \
	X(Type_set_attr, handle_t, int, void *) \
	X(Type_size, handle_t, int *) \
	X(Win_allocate, int64_t, int, handle_t, handle_t, void *, handle_t *) \
	X(Win_call_errhandler, handle_t, int) \
	X(Win_free, handle_t *) \
	X(Win_get_errhandler, handle_t, handle_t *)

/* These are NULL in a library that came before MPI 4. */
#define LIBRARY_LARGE_CALLS(X) \
	X(Type_get_contents_c, handle_t, int64_t, int64_t, int64_t, int64_t, int *, int64_t *, \
	  int64_t *, void *) \
	X(Type_get_envelope_c, handle_t, int64_t *, int64_t *, int64_t *, int64_t *, int *)

#define LIBRARY_CALL_FIELD(name, ...) int (*name)(__VA_ARGS__);

/* Constant once library_find has returned. */
struct library {
	/* NULL if the layer does not know this library, and then the rest is all zeros. */
	const struct abi *abi;
	handle_t handle_mask;
	struct abi_constants constants;
	handle_t handles[HANDLE_END];
	handle_t ops[OP_END];
	handle_t datatypes[TYPE_END];
	LIBRARY_CALLS(LIBRARY_CALL_FIELD)
	LIBRARY_LARGE_CALLS(LIBRARY_CALL_FIELD)
};

extern struct library mpi;

#define MPI(name) (mpi.constants.name)
#define HANDLE(name) (mpi.handles[HANDLE_##name])

/* Ends the process if no MPI library is loaded. Thread-safe. */
void library_find(void);

/* The library's own definition, or that of one that it needs. NULL if there is none. */
void *library_symbol(const char *name);

/* Another tool's definition of an MPI_ function, or NULL. */
void *library_tool(const char *name);

/* The first definition in any object but the layer, however that was loaded. */
void *library_other_symbol(const char *name);

static inline handle_t handle_load(const void *handles, size_t index)
{
	return mpi.handle_mask == UINT32_MAX ? ((const uint32_t *)handles)[index]
					     : ((const handle_t *)handles)[index];
}

static inline void handle_store(void *place, handle_t handle)
{
	memcpy(place, &handle, mpi.abi->handle_size);
}

/* For attributes that a duplicate does not inherit. */
copy_attribute_function library_copy_no_attribute;

#endif
