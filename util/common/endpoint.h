/* One endpoint of any provider, with all that it needs, through the public API alone. */
#ifndef UTIL_COMMON_ENDPOINT_H
#define UTIL_COMMON_ENDPOINT_H

#include <rdma/fabric.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <stdbool.h>

#include "util/common/reference.h"

/* FI_MR_BASIC and the like, names that libfabric 2.x warns of. */
#define OLD_MR_BASIC 1
#define OLD_MR_SCALABLE 2
#define OLD_ORDER_STRICT 0x1ff

enum {
	ENDPOINT_NAME_MAX = 256,
	ENDPOINT_CONNECTIONS_MAX = 256,
	ENDPOINT_QUEUE_SIZE = 4096,
};

struct endpoint_name {
	uint8_t bytes[ENDPOINT_NAME_MAX];
};

enum endpoint_counting {
	COUNT_NOTHING,
	COUNT_APART,
	/* Reads count with the writes. */
	COUNT_TOGETHER,
	/* Its peers' calls are counted, and not its own. */
	COUNT_ARRIVALS,
	/* Reads have no counter. */
	COUNT_WRITES,
};

enum endpoint_binding {
	BIND_TOGETHER,
	/* Receives get their own queue, bound last or first, and selective if the other is not. */
	BIND_RECEIVES_LAST,
	BIND_RECEIVES_FIRST,
};

/* Zero is the usual: a long queue of FI_CQ_FORMAT_CONTEXT, for polling. */
struct endpoint_queues {
	enum fi_cq_format format;
	enum fi_wait_obj wait;
	size_t size;
	enum endpoint_counting counting;
	enum endpoint_binding binding;
	bool is_selective;
	/* It has its host's queue, counters and address vector. */
	bool are_shared;
};

struct endpoint {
	struct fi_info *info;
	/* Choices that may be made between endpoint_find and endpoint_open. */
	struct endpoint_queues queues;
	/* Another endpoint, whose domain this one uses. */
	struct endpoint *host;

	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_cq *receives;
	struct fid_cntr *reads;
	struct fid_cntr *writes;
	struct fid_ep *ep;

	struct fid_eq *eq;
	struct fid_pep *listener;
	struct fid_ep *accepted[ENDPOINT_CONNECTIONS_MAX];
	size_t accepted_count;
	size_t connected_count;

	uint64_t next_key;
	/* Host memory too is registered with fi_mr_regattr. */
	bool uses_regattr;
	/* A choice too, with connected endpoints: it accepts many, in place of making one. */
	bool listens;
	/* The call that made a function below fail. */
	const char *failed_call;
};

/* How a peer names registered memory. */
struct remote_memory {
	uint64_t address;
	uint64_t key;
};

struct registration {
	struct fid_mr *mr;
	void *descriptor;
	struct remote_memory remote;
};

/* Hints for an RDM endpoint with delivery completion. They accept every mode handled here. */
struct fi_info *endpoint_hints(const char *provider, uint64_t caps);

void endpoint_ask_for_hmem(struct fi_info *hints);

/*
 * Settles for less until the hints are met: for a connected endpoint if `type` leaves that open,
 * and then for no delivery completion, as with verbs. Returns as fi_getinfo.
 */
int endpoint_fit_hints(struct fi_info *hints, enum fi_ep_type type, const char *source);

/* Takes the first entry that fi_getinfo gives. `source` is a local node's name, or NULL. */
int endpoint_find(struct endpoint *endpoint, const struct fi_info *hints, const char *source);

/* Opens everything for the entry found. */
int endpoint_open(struct endpoint *endpoint);
void endpoint_close(struct endpoint *endpoint);

int endpoint_name(struct endpoint *endpoint, struct endpoint_name *name);
int endpoint_add_peer(struct endpoint *endpoint, const struct endpoint_name *name, fi_addr_t *peer);

/* With connected endpoints, adding a peer opens one and starts to connect. Both sides call this. */
int endpoint_poll_connections(struct endpoint *endpoint);

static inline bool endpoint_is_connected(const struct endpoint *endpoint)
{
	return endpoint->info->ep_attr->type == FI_EP_MSG;
}

/* Those that the running libfabric knows. An older one would overrun its tables with the rest. */
int endpoint_count_datatypes(void);
int endpoint_count_ops(void);

/* The most elements that one call may have, or 0 if the provider does not offer it. */
size_t endpoint_atomic_limit(const struct endpoint *endpoint, enum call_class kind, int datatype,
			     int op);

/* Device memory is that of the first device. */
int endpoint_register(struct endpoint *endpoint, void *memory, size_t size,
		      enum fi_hmem_iface iface, uint64_t access, struct registration *registration);

#endif
