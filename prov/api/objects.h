/* The libfabric objects. Each wraps the part of the protocol that does its work. */
#ifndef RT_API_OBJECTS_H
#define RT_API_OBJECTS_H

#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_collective.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include "prov/api/claims.h"
#include "prov/api/info/route.h"
#include "prov/engine/shared_receives.h"

/* libfabric fixes every entry point's signature, and few need all of theirs. */
#pragma GCC diagnostic ignored "-Wunused-parameter"

/* An object cannot close while `users` counts others that depend on it. */

struct rt_fabric {
	struct fid_fabric fid;
	atomic_size_t users;
};

struct rt_eq {
	struct fid_eq fid;
	atomic_size_t users;
	struct rt_fabric *fabric;
	struct rt_watch watch;
	enum fi_wait_obj wait_kind;
	bool writable;
	/* Guards `events`. */
	struct rt_lock lock;
	struct rt_list events;
};

/* One bit for each datatype and each operation that the application is offered. */
struct rt_pairs {
	uint32_t datatypes;
	uint32_t ops;
};

struct rt_domain {
	struct fid_domain fid;
	atomic_size_t users;
	struct rt_fabric *fabric;
	struct rt_settings settings;
	char name[RT_DOMAIN_NAME_SIZE];
	struct rt_plan *plan;
	/* The rail in the plan that is the actor, or NULL. */
	const struct rt_candidate *nic;
	/* It was opened from an answer to the hints of MPICH. */
	bool serves_mpich;
	enum rt_licence background;
	/* For its endpoints that have none of their own. */
	struct rt_secret auth_key;
	bool serialised;
	bool virtual_addresses;
	bool provider_keys;
	/* NULL without FI_HMEM. */
	const struct rt_gpu_driver *gpu_driver;
	struct rt_pairs pairs;
	struct rt_eq *eq;
	bool reports_registrations;
	_Atomic uint64_t next_key;
	struct rt_regions regions;
};

struct rt_mr {
	struct fid_mr fid;
	struct rt_domain *domain;
	struct rt_region region;
	struct rt_cntr *cntr;
	/* Its length is 0 unless peers may write to this host memory. */
	struct rt_claim claim;
};

struct rt_av {
	struct fid_av fid;
	atomic_size_t users;
	struct rt_domain *domain;
	bool reports_insertions;
	struct rt_eq *eq;
	struct rt_directory directory;
};

/* The application makes one call at a time on it. */
struct rt_av_set {
	struct fid_av_set fid;
	struct rt_av *av;
	fi_addr_t *addresses;
	size_t count;
	size_t capacity;
	struct rt_table members;
};

struct rt_cq {
	struct fid_cq fid;
	atomic_size_t users;
	struct rt_domain *domain;
	enum fi_wait_obj wait_kind;
	size_t entry_size;
	atomic_uint polls_skipped;
	/* Calls of fi_cq_signal, and how many of them had come when a wait last ended for one. */
	_Atomic uint64_t signals;
	_Atomic uint64_t signals_seen;
	struct rt_queue queue;
};

struct rt_cntr {
	struct fid_cntr fid;
	atomic_size_t users;
	struct rt_domain *domain;
	enum fi_wait_obj wait_kind;
	/* What the application last saw, which waits compare with. */
	_Atomic uint64_t successes_read;
	_Atomic uint64_t errors_read;
	struct rt_counter counter;
};

/* One direction of an endpoint. */
struct rt_side {
	struct rt_cq *cq;
	/* For calls that take no flags. */
	uint64_t default_flags;
	/* FI_COMPLETION, unless the CQ was bound with FI_SELECTIVE_COMPLETION. */
	uint64_t forced_flags;
};

struct rt_stx {
	struct fid_stx fid;
	atomic_size_t users;
	struct rt_domain *domain;
};

struct rt_endpoint {
	struct fid_ep fid;
	atomic_size_t users;
	struct rt_domain *domain;
	struct rt_av *av;
	struct rt_eq *eq;
	struct rt_stx *stx;
	/* A shared receive context has itself here. */
	struct rt_srx *srx;
	/* The scalable endpoint that it is a context of, or NULL. */
	struct rt_endpoint *scalable;
	struct rt_cntr *counters[RT_COUNTED_END];
	struct rt_side transmit;
	struct rt_side receive;
	bool directed_receives;
	bool has_hmem;
	struct rt_pairs pairs;
	/* In place of the domain's, if it was opened at an address. */
	struct rt_plan *own_plan;
	struct rt_engine engine;
};

struct rt_srx {
	struct rt_endpoint base;
	struct rt_shared_receives receives;
};

/* Every object starts with its fid, so any pointer to that is a pointer to the object. */
#define rt_object(type, pointer) ((struct rt_##type *)(pointer))

static inline void rt_use(atomic_size_t *users)
{
	atomic_fetch_add(users, 1);
}

static inline void rt_unuse(atomic_size_t *users)
{
	atomic_fetch_sub(users, 1);
}

static inline bool rt_is_several(size_t context_count)
{
	return context_count > 1 && context_count != FI_SHARED_CONTEXT;
}

/* The flags of an operation whose call takes none, and of one whose call does. */
static inline uint64_t rt_default_flags(const struct rt_side *side)
{
	return side->default_flags | side->forced_flags;
}

static inline uint64_t rt_given_flags(const struct rt_side *side, uint64_t flags)
{
	return flags | side->forced_flags;
}

int rt_fabric_open(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context);
/* NULL for another provider's domain. */
char *rt_domain_name(struct fid_domain *fid);

int rt_domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain,
		   void *context);
int rt_eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **eq,
	       void *context);
int rt_av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **av,
	       void *context);
int rt_av_set_open(struct fid_av *av, struct fi_av_set_attr *attr, struct fid_av_set **set,
		   void *context);
int rt_cq_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **cq,
	       void *context);
int rt_cntr_open(struct fid_domain *domain, struct fi_cntr_attr *attr, struct fid_cntr **cntr,
		 void *context);
int rt_endpoint_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep,
		     void *context);
int rt_scalable_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep,
		     void *context);
int rt_tx_context_open(struct fid_ep *ep, int index, struct fi_tx_attr *attr, struct fid_ep **tx,
		       void *context);
int rt_rx_context_open(struct fid_ep *ep, int index, struct fi_rx_attr *attr, struct fid_ep **rx,
		       void *context);
int rt_stx_open(struct fid_domain *domain, struct fi_tx_attr *attr, struct fid_stx **stx,
		void *context);
int rt_srx_open(struct fid_domain *domain, struct fi_rx_attr *attr, struct fid_ep **srx,
		void *context);

int rt_join(struct fid_ep *ep, const void *target, uint64_t flags, struct fid_mc **mc,
	    void *context);
int rt_query_collective(struct fid_domain *domain, enum fi_collective_op kind,
			struct fi_collective_attr *attr, uint64_t flags);
int rt_ops_open(struct fid *fid, const char *name, uint64_t flags, void **ops, void *context);

/* Reports an asynchronous call on `fid`. `error` is a positive FI_E* number, or 0. */
int rt_eq_report(struct rt_eq *eq, uint32_t event, struct fid *fid, void *context, uint64_t data,
		 int error);

/* These return true if the application may sleep on the object's descriptor. */
bool rt_eq_arm(struct rt_eq *eq);
bool rt_cq_arm(struct rt_cq *cq);
bool rt_cntr_arm(struct rt_cntr *cntr);

extern struct fi_ops_mr rt_mr_ops;
extern struct fi_ops_msg rt_msg_ops;
extern struct fi_ops_tagged rt_tagged_ops;
extern struct fi_ops_rma rt_rma_ops;
extern struct fi_ops_atomic rt_atomic_ops;
extern struct fi_ops_collective rt_collective_ops;

#endif
