/*
 * Ratchet's extensions to libfabric: queries about who performs an atomic, persistent requests,
 * harmonize, strided operations and mapped regions. Each table is opened on a domain or an
 *endpoint, and lasts as long as the process.
 *
 *	struct fi_ratchet_query_ops *query;
 *
 *	if (fi_open_ops(&domain->fid, FI_RATCHET_QUERY_OPS, 0, (void **)&query, NULL))
 *		... it is another provider ...
 *
 * Structures start with `size`, and later releases only append fields. Zero your own and set their
 * size to their sizeof. The provider sets the size of those that it fills to how much it has
 * filled, and gives -FI_E2BIG for a field that it does not know, unless that is zero. A table's
 * size says which calls it has.
 */
#ifndef FI_EXT_RATCHET_H
#define FI_EXT_RATCHET_H

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define FI_RATCHET_QUERY_OPS "fi_ratchet_query_ops"
#define FI_RATCHET_REQUEST_OPS "fi_ratchet_request_ops"
#define FI_RATCHET_GROUP_OPS "fi_ratchet_group_ops"
#define FI_RATCHET_STRIDED_OPS "fi_ratchet_strided_ops"
#define FI_RATCHET_MAPPED_OPS "fi_ratchet_mapped_ops"

#define FI_RATCHET_NAME_SIZE 80
#define FI_RATCHET_TEXT_SIZE 256

enum fi_ratchet_actor {
	FI_RATCHET_ACTOR_CPU = 1,
	FI_RATCHET_ACTOR_NIC,
	FI_RATCHET_ACTOR_GPU
};

enum fi_ratchet_method {
	/* The target's processor does it. */
	FI_RATCHET_METHOD_SOFTWARE = 1,
	/* The NIC or GPU does it in one step for each element. */
	FI_RATCHET_METHOD_NATIVE,
	/* It is a loop of the NIC's or GPU's compare-and-swap. */
	FI_RATCHET_METHOD_EMULATED
};

/* If aligned, it is atomic against the target's own C11 atomics. Only single words are. */
#define FI_RATCHET_HOST_COHERENT (1ULL << 0)
/* It is atomic against the atomics of kernels on the GPU that has the memory. */
#define FI_RATCHET_DEVICE_COHERENT (1ULL << 1)
/* It completes while the target makes no call. So it can also race the target's plain stores. */
#define FI_RATCHET_PASSIVE_TARGET (1ULL << 2)
/* The memory is a mapped region, and origins on its node apply the operation themselves. */
#define FI_RATCHET_MAPPED (1ULL << 3)

struct fi_ratchet_question {
	size_t size;
	enum fi_datatype datatype;
	enum fi_op op;
	/* 0, FI_FETCH_ATOMIC or FI_COMPARE_ATOMIC, as for fi_query_atomic. */
	uint64_t flags;
	/* Elements in one call. */
	size_t count;
};

struct fi_ratchet_answer {
	size_t size;
	enum fi_ratchet_actor actor;
	enum fi_ratchet_method method;
	/* FI_RATCHET_HOST_COHERENT and the others. */
	uint64_t properties;
	/* The FI_ORDER_* bits that are kept, at any size. */
	uint64_t msg_order;
	/* "cpu", "nic-DEVICE" or "cuda-ORDINAL", on the target's node. */
	char actor_name[FI_RATCHET_NAME_SIZE];
};

enum fi_ratchet_role {
	FI_RATCHET_ROLE_UNUSED,
	/* It carries traffic only to peers that no active rail reaches. */
	FI_RATCHET_ROLE_STANDBY,
	FI_RATCHET_ROLE_ACTIVE
};

/* An interface that the domain considered. The strings are for people. */
struct fi_ratchet_rail {
	size_t size;
	/* As FI_RATCHET_RAILS takes it. */
	char name[FI_RATCHET_NAME_SIZE];
	enum fi_ratchet_role role;
	/* -1 if unknown. */
	int numa_node;
	/* Bits a second, or 0 if unknown. */
	uint64_t speed;
	/* Empty if it has none. */
	char address[FI_RATCHET_NAME_SIZE];
	char bus_id[FI_RATCHET_NAME_SIZE];
	/* From the process's GPU, with FI_HMEM and a running driver; else from its processors. */
	char distance[FI_RATCHET_NAME_SIZE];
	char reason[FI_RATCHET_TEXT_SIZE];
	/*
	 * What its self-test found. Empty if it has no atomics to test. A `size` that ends before
	 * this field spares the test, which takes milliseconds.
	 */
	char self_test[FI_RATCHET_TEXT_SIZE];
};

/*
 * The queries return 0, -FI_EOPNOTSUPP if that memory has no such atomic, -FI_EBADFLAGS, or
 * -FI_EINVAL for a size that is too small or a count of 0.
 */
struct fi_ratchet_query_ops {
	size_t size;

	/* For memory that is yet to be registered. -FI_ENODEV if there is no such device. */
	int (*memory)(struct fid_domain *domain, enum fi_hmem_iface iface, int device,
		      const struct fi_ratchet_question *question, struct fi_ratchet_answer *answer);
	int (*region)(struct fid_mr *mr, const struct fi_ratchet_question *question,
		      struct fi_ratchet_answer *answer);
	/*
	 * For calls from this endpoint to a peer's region, or to its host memory if the key is
	 * FI_KEY_NOTAVAIL. It makes progress, and returns -FI_EAGAIN until the peer has been heard
	 * from, which needs no call there. -FI_EKEYREJECTED if the peer has no such region.
	 */
	int (*peer)(struct fid_ep *ep, fi_addr_t peer, uint64_t key,
		    const struct fi_ratchet_question *question, struct fi_ratchet_answer *answer);

	/* Those in use come first. -FI_ENODATA past the last. It runs a NIC's self-test. */
	int (*rail)(struct fid_domain *domain, size_t index, struct fi_ratchet_rail *rail);
	/* Writes, as snprintf does, why an application with these hints gets its domain. */
	int (*explain_route)(const struct fi_info *hints, char *text, size_t size);
};

/* The arguments of fi_barrier, fi_broadcast, fi_allreduce, fi_allgather or fi_alltoall. */
struct fi_ratchet_collective {
	size_t size;
	enum fi_collective_op coll;
	enum fi_datatype datatype;
	enum fi_op op;
	fi_addr_t coll_addr;
	fi_addr_t root_addr;
	/* In an allgather or an all-to-all, the elements of each member. */
	size_t count;
	const void *buf;
	void *desc;
	/* A broadcast uses only this, at its root too. */
	void *result;
	void *result_desc;
};

/* The arguments of fi_atomic; with `result`, of fi_fetch_atomic or fi_compare_atomic. */
struct fi_ratchet_atomic {
	size_t size;
	enum fi_datatype datatype;
	enum fi_op op;
	fi_addr_t dest_addr;
	uint64_t addr;
	uint64_t key;
	size_t count;
	const void *buf;
	void *desc;
	const void *compare;
	void *compare_desc;
	void *result;
	void *result_desc;
};

/* It belongs to its endpoint, and closing that frees it in any state. */
struct fi_ratchet_request;

enum fi_ratchet_request_state {
	FI_RATCHET_REQUEST_INACTIVE,
	FI_RATCHET_REQUEST_ACTIVE,
	/* Its work is over. It is inactive again before its completion or its count can be seen. */
	FI_RATCHET_REQUEST_COMPLETE
};

/*
 * The two inits check and plan, and touch no buffer. Each start reads the buffers afresh, and ends
 * with one completion that has `context`. `flags` may have FI_COMPLETION.
 */
struct fi_ratchet_request_ops {
	size_t size;

	/* Members init in the order of their other collectives, and may then start in any order. */
	int (*collective_init)(struct fid_ep *ep, const struct fi_ratchet_collective *collective,
			       uint64_t flags, void *context, struct fi_ratchet_request **request);
	/* A start is like posting each in turn. There may be up to tx_attr->size of them. */
	int (*atomics_init)(struct fid_ep *ep, const struct fi_ratchet_atomic *atomics,
			    size_t count, uint64_t flags, void *context,
			    struct fi_ratchet_request **request);

	/* -FI_EBUSY unless it is inactive, and -FI_EAGAIN while the queues are full. */
	int (*start)(struct fi_ratchet_request *request);
	/* Starts them all in this order, or none. They must be one endpoint's. */
	int (*start_all)(struct fi_ratchet_request *const *requests, size_t count);
	/* It makes no progress. */
	enum fi_ratchet_request_state (*state)(struct fi_ratchet_request *request);
	/* Frees it. -FI_EBUSY unless it is inactive. */
	int (*release)(struct fi_ratchet_request *request);
};

struct fi_ratchet_group_ops {
	size_t size;

	/*
	 * A blocking barrier that the members leave at nearly the same time, as far as the system
	 * lets them. `*in_time` is 1 if this member left within a microsecond of that time.
	 */
	int (*harmonize)(struct fid_ep *ep, fi_addr_t coll_addr, int *in_time);
};

#define FI_RATCHET_DIMENSIONS_MAX 7
#define FI_RATCHET_BLOCKS_MAX (1 << 24)

/* Strides, offsets and lengths are in bytes. */
struct fi_ratchet_dimension {
	uint64_t count;
	int64_t stride;
};

struct fi_ratchet_block {
	int64_t offset;
	uint64_t length;
};

/* Where a buffer's bytes lie, in the order in which they are taken. Blocks hold whole elements. */
struct fi_ratchet_layout {
	/* A list of blocks, unless this is NULL. */
	const struct fi_ratchet_block *blocks;
	size_t block_count;
	/* Otherwise one block that is repeated, in the first dimension fastest. */
	uint64_t block_length;
	size_t dimension_count;
	struct fi_ratchet_dimension dimensions[FI_RATCHET_DIMENSIONS_MAX];
};

/* The layouts have as many bytes as each other. A local one that is NULL means a packed buffer. */
struct fi_ratchet_strided {
	size_t size;
	/* Only for an atomic. */
	enum fi_datatype datatype;
	enum fi_op op;
	fi_addr_t dest_addr;
	uint64_t addr;
	uint64_t key;
	const struct fi_ratchet_layout *remote_layout;
	/* What is written, or the operands. */
	const void *buf;
	void *desc;
	const struct fi_ratchet_layout *buf_layout;
	/* Takes what is read. An atomic fetches if it has this or its layout. */
	void *result;
	void *result_desc;
	const struct fi_ratchet_layout *result_layout;
	void *context;
};

/*
 * Each posts one operation, as fi_writemsg, fi_readmsg, fi_atomicmsg and fi_fetch_atomicmsg do, but
 * without FI_INJECT or FI_REMOTE_CQ_DATA. The layouts are copied. Local buffers are host memory.
 */
struct fi_ratchet_strided_ops {
	size_t size;

	ssize_t (*write)(struct fid_ep *ep, const struct fi_ratchet_strided *call, uint64_t flags);
	ssize_t (*read)(struct fid_ep *ep, const struct fi_ratchet_strided *call, uint64_t flags);
	ssize_t (*atomic)(struct fid_ep *ep, const struct fi_ratchet_strided *call, uint64_t flags);
};

/* An origin's hold on one mapped region. It belongs to its endpoint, and closing that frees it. */
struct fi_ratchet_handle;

struct fi_ratchet_mapped_ops {
	size_t size;

	/*
	 * Allocates zeroed memory that starts on a page, and registers it under a key of Ratchet's
	 * choice. `access` is as for fi_mr_reg, and `flags` is 0. Closing the region frees the
	 * memory.
	 */
	int (*allocate)(struct fid_domain *domain, size_t length, uint64_t access, uint64_t flags,
			void **memory, struct fid_mr **mr, void *context);

	/*
	 * Makes progress, and returns -FI_EAGAIN until the peer has been heard from. -FI_EOPNOTSUPP
	 * means that this endpoint cannot map such a region, and must post its operations.
	 */
	int (*open)(struct fid_ep *ep, fi_addr_t peer, uint64_t key,
		    struct fi_ratchet_handle **handle);
	void (*close)(struct fi_ratchet_handle *handle);

	/*
	 * These have been applied when they return 0, and give no completion and no count. They
	 * return -FI_EAGAIN, having done nothing, while one would overtake an operation that was
	 * posted to the same peer. Any number of threads may call them at once.
	 */

	/* `result` is NULL unless it fetches. Only comparing operations read `compare`. */
	int (*atomic)(struct fi_ratchet_handle *handle, uint64_t addr, enum fi_datatype datatype,
		      enum fi_op op, size_t count, const void *buf, const void *compare,
		      void *result);
	int (*write)(struct fi_ratchet_handle *handle, uint64_t addr, const void *buf, size_t len);
	int (*read)(struct fi_ratchet_handle *handle, uint64_t addr, void *buf, size_t len);
	/* These ignore `dest_addr`, `key` and `context`. */
	int (*atomic_strided)(struct fi_ratchet_handle *handle,
			      const struct fi_ratchet_strided *call);
	int (*write_strided)(struct fi_ratchet_handle *handle,
			     const struct fi_ratchet_strided *call);
	int (*read_strided)(struct fi_ratchet_handle *handle,
			    const struct fi_ratchet_strided *call);
};

#ifdef __cplusplus
}
#endif

#endif
