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
#include "prov/api/limits.h"
#include "prov/proto/receive.h"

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
	struct rt_waitset waitset;
	enum fi_wait_obj wait_kind;
	bool writable;
	/* Guards `events`. */
	struct rt_lock lock;
	struct rt_list events;
	struct rt_process_hook hook;
};

/* One bit for each datatype and each operation that the application is offered. */
struct rt_pairs {
	uint32_t datatypes;
	uint32_t ops;
	/* They are for GPUs too, which may turn out to have fewer. */
	bool has_hmem;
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
	enum rt_apply_mode background;
	/* For its endpoints that have none of their own. */
	struct rt_secret auth_key;
	bool serialised;
	bool virtual_addresses;
	bool provider_keys;
	bool has_hmem;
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
	struct rt_av_table av_table;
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
	struct rt_completions completions;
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
	/* If not, the domain may have closed. */
	bool holds_domain;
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
	/*
	 * Of the datatype, if the pair is offered for the call and has at most 8 bytes. Or else 0.
	 */
	uint8_t word_sizes[RT_CALL_COUNT][RT_DATATYPE_COUNT][RT_OP_COUNT];
	/* In place of the domain's, if it was opened at an address. */
	struct rt_plan *own_plan;
	/* Its fi_ratchet_handles. The engine's lock guards the list. */
	struct rt_list handles;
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

#endif
