/*
 * An outgoing operation with a buffer on a GPU. Its input reaches the host a chunk at a time, and
 * it completes only when the GPU has finished with its buffers.
 */
#ifndef RT_PROTO_STAGING_H
#define RT_PROTO_STAGING_H

#include "prov/state/operation.h"

/* Sets the operation's `staging`, or returns false if there is no memory. */
bool rt_staging_open(struct rt_operation *operation, const struct rt_post *post);

bool rt_staging_has_input(const struct rt_operation *operation);

/* Asks for the first chunk ahead of the operation's turn, so that many share a kernel. */
void rt_staging_prefetch(struct rt_operation *operation);

/* True if all the input that is ready has been sent, and there is more. */
static inline bool rt_staging_is_dry(const struct rt_operation *operation)
{
	return operation->issued == operation->ready && operation->ready < operation->length;
}

/* For a dry operation. Asks for more input, and returns false if it will never come. */
bool rt_staging_refill(struct rt_operation *operation);

void rt_staging_take_result(struct rt_operation *operation, const void *from, size_t length);

/*
 * The operation is to complete. Returns false if that must wait, and then completes it later.
 * Otherwise frees the staging, and turns a failed copy into the operation's error.
 */
bool rt_staging_close(struct rt_operation *operation, int *error);

#endif
