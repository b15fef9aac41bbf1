/* The calls of fi_ratchet_mapped_ops that apply an operation at once, through a handle. */
#ifndef RT_API_CALL_HANDLE_H
#define RT_API_CALL_HANDLE_H

#include "prov/api/objects.h"

int rt_handle_open(struct fid_ep *ep, fi_addr_t peer, uint64_t key,
		   struct fi_ratchet_handle **handle);
void rt_handle_close(struct fi_ratchet_handle *handle);

/* The endpoint's engine has closed. */
void rt_handles_discard(struct rt_endpoint *endpoint);

int rt_handle_atomic(struct fi_ratchet_handle *handle, uint64_t address, enum fi_datatype datatype,
		     enum fi_op op, size_t count, const void *operand, const void *compare,
		     void *result);
int rt_handle_write(struct fi_ratchet_handle *handle, uint64_t address, const void *buffer,
		    size_t length);
int rt_handle_read(struct fi_ratchet_handle *handle, uint64_t address, void *buffer, size_t length);

int rt_handle_atomic_strided(struct fi_ratchet_handle *handle,
			     const struct fi_ratchet_strided *call);
int rt_handle_write_strided(struct fi_ratchet_handle *handle,
			    const struct fi_ratchet_strided *call);
int rt_handle_read_strided(struct fi_ratchet_handle *handle, const struct fi_ratchet_strided *call);

#endif
