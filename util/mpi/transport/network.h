/* The process's Ratchet endpoint, which all its windows share. Called under the layer's lock. */
#ifndef UTIL_MPI_TRANSPORT_NETWORK_H
#define UTIL_MPI_TRANSPORT_NETWORK_H

#include <rdma/fi_ext_ratchet.h>
#include <stdbool.h>

enum {
	NAME_SIZE = 64
};

struct name {
	uint8_t bytes[NAME_SIZE];
};

/* All zeros until network_open succeeds, and then constant until network_close. */
struct network {
	struct fid_domain *domain;
	struct fid_cq *cq;
	struct fid_ep *ep;
	struct fi_ratchet_query_ops *query;
	struct fi_ratchet_strided_ops *strided;
	struct fi_ratchet_mapped_ops *mapped;
	struct name name;
	size_t inject_size;
	/* A bit for each fi_datatype that it has atomics on, and for those that a NIC updates. */
	uint32_t datatypes;
	uint32_t nic_datatypes;
	/* A thread serves peers while the application computes. */
	bool is_automatic;
};

extern struct network network;

/* Tries only once. Returns NULL, or why it failed. */
const char *network_open(void);
void network_close(void);

/* Connects to nothing. Returns 0 or a negative FI_E* number. */
int network_address_of(const struct name *name, fi_addr_t *address);

/* Lists the active rails, separated by commas. */
void network_list_rails(char *text, size_t size);

/* The host has an RDMA device that is up, and Ratchet by itself has chosen only slower rails. */
bool network_misses_device(void);

/* `error` is a negative FI_E* number. */
const char *network_error_text(int error);

#endif
