/*
 * "mocknic": a connectionless provider with two NICs, mock0 and mock1, for what Soft-RoCE cannot
 * show. Each NIC's atomics exclude each other, but not the other NIC's or the processor's. They
 * need nothing of the target's process, and those in flight take effect in any order. Its names are
 * not IP addresses, it has no wait object, and it ends a caller that ignores its modes.
 *
 * Like verbs, it adds and compare-swaps 64-bit integers. MOCKNIC_QUIRKS lists differences:
 *   wide      every operation on integers and floats of up to 8 bytes, as cxi has
 *   swapped   results are byte-swapped
 *   pointers  the operand's address is sent in place of its value
 *   doubles   doubles are offered, and added as integers
 *   spills    a narrow element's neighbours are overwritten
 *   no-carry  sums do not carry past 32 bits
 *   iwarp     an RDMA write ends at once, and takes effect only with the next read from that target
 *   unplugged its links are down
 *   broken    it is listed, but its endpoints cannot be opened
 *   sockets   as psm3, it has found no NIC and runs on TCP
 *
 * With MOCKNIC_PERSONALITY set to cxi, efa, opx or psm3, it takes that provider's name and place,
 * and has its terms, limits and habits (personalities.c).
 *
 * A process cannot register more than MOCKNIC_REGION_MAX bytes at once, if that is set.
 *
 * With any of them, a short message that holds the text "lose me!" vanishes.
 */
#ifndef FABTESTS_MOCK_NIC_NIC_H
#define FABTESTS_MOCK_NIC_NIC_H

#include <pthread.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <stdbool.h>
#include <sys/types.h>

/* libfabric fixes every signature. */
#pragma GCC diagnostic ignored "-Wunused-parameter"

enum {
	NIC_COUNT = 2,
	/* A provider that claims no limit gets this one. */
	QUEUE_MAX = 8192,
	UNPLACED_MAX = 1024,
};

/* What a completion queue does when it is asked for FI_WAIT_FD. */
enum waiting {
	/* The first NIC refuses, and the second pretends. */
	WAITING_DIFFERS,
	WAITING_REFUSED,
	/* It opens, but has no descriptor. */
	WAITING_PRETENDED,
	/* It has a descriptor that no arrival makes readable. */
	WAITING_MUTE,
	WAITING_WORKS,
};

enum habit {
	/* It answers any hints, with the type of endpoint that they ask for and its own modes. */
	ECHOES_HINTS = 1 << 0,
	/* It lists first a domain that stands for either NIC. */
	LISTS_AN_ALIAS = 1 << 1,
	/* Unless the hints have FI_REMOTE_COMM alone, it uses shm too, and refuses FI_WAIT_FD. */
	HAS_SHARED_MEMORY = 1 << 2,
	/* It aborts at an error that it has no event queue for, so this ends one that has none. */
	NEEDS_EVENT_QUEUE = 1 << 3,
	/* Its adapter is a new one with no RDMA, on which it aborts under an API before 1.18. */
	NEEDS_API_1_18 = 1 << 4,
	/* The target takes an RDMA write by reading, into a region that has FI_RECV. */
	WRITES_BY_READING = 1 << 5,
	/* These are the target's processor's, which the mock cannot play, so it ends the caller. */
	EMULATES_ATOMICS = 1 << 6,
	EMULATES_RDMA = 1 << 7,
	/* Without FI_DELIVERY_COMPLETE, an atomic completes before its update is in memory. */
	CACHES_UPDATES = 1 << 8,
	/* A key that it has chosen goes on working after its closing. */
	CACHES_KEYS = 1 << 9,
	/* Once traffic has begun, it refuses receives now and then. */
	HAS_FLOW_CONTROL = 1 << 10,
	/* It has cxi's set of atomics. */
	HAS_MANY_ATOMICS = 1 << 11,
};

struct personality {
	const char *name;
	const char *domains[NIC_COUNT];
	const char *fabric;
	uint64_t mode;
	/* The modes that it needs, and those that it takes if they are offered. */
	int mr_mode;
	int optional_mr_mode;
	size_t key_size;
	uint64_t msg_order;
	size_t inject_size;
	size_t message_max;
	/* A longer message is matched in its turn, but completes after the next. 0 for none. */
	size_t eager_max;
	size_t transmit_size;
	size_t receive_size;
	enum waiting waiting;
	unsigned int habits;
};

struct name {
	pid_t pid;
	uint32_t nic;
	uint64_t serial;
	/* Where its domain has its table of regions. */
	uint64_t regions;
};

/* Other processes read these, under their NIC's lock. */
struct region {
	struct fid_mr fid;
	struct domain *domain;
	bool is_taken;
	bool is_enabled;
	/* Under FI_MR_ENDPOINT, the serial of its endpoint. */
	uint64_t serial;
	uint64_t access;
	uintptr_t start;
	/* How peers name its first byte. */
	uint64_t address;
	size_t length;
};

enum {
	REGIONS_MAX = 4096,
	/* A region is in one of so many places, from its key on. */
	REGION_PLACES = 8,
};

struct domain {
	struct fid_domain fid;
	uint32_t nic;
	int mr_mode;
	enum waiting waiting;
	struct region regions[REGIONS_MAX];
};

struct vector {
	struct fid_av fid;
	struct name *names;
	size_t count;
};

struct queue {
	struct fid_cq fid;
	enum fi_cq_format format;
	struct endpoint *endpoint;
	enum waiting waiting;
	/* An epoll set, or -1. */
	int fd;
	size_t count;
	size_t size;
	struct fi_cq_err_entry entries[];
};

/* An atomic on one element, or with `bytes` an RDMA read or write. */
struct transfer {
	struct name target;
	uint64_t address;
	uint64_t key;
	size_t length;
	int datatype;
	int op;
	uint64_t operand;
	uint64_t compare;
	void *result;
	void *bytes;
	void *context;
	uint64_t flags;
};

struct receive {
	void *buffer;
	size_t length;
	void *context;
};

struct endpoint {
	struct fid_ep fid;
	struct name name;
	int socket;
	struct domain *domain;
	struct vector *vector;
	struct queue *queue;
	bool has_event_queue;
	uint64_t op_flags;
	struct receive receives[QUEUE_MAX];
	size_t receive_count;
	/* One that is filled, and yet to complete, if it has a context. */
	struct receive late;
	bool has_received;
	struct transfer transfers[QUEUE_MAX];
	size_t transfer_count;
	/* Writes and updates that have completed, and are yet to reach memory. */
	struct transfer unplaced[UNPLACED_MAX];
	size_t unplaced_count;
	uint64_t seed;
};

/* personalities.c */
extern const struct personality *personality;
void choose_personality(void);
bool has_habit(enum habit habit);
bool has_quirk(const char *name);
/* Whether a queue with that limit has no room for one more. */
bool is_full(size_t count, size_t limit);

/* info.c */
int get_info(uint32_t version, const char *node, const char *service, uint64_t flags,
	     const struct fi_info *hints, struct fi_info **result);

/* objects.c */
uint64_t next_serial(void);

/* queues.c */
int open_queue(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **cq,
	       void *context);
void bind_queue(struct queue *queue, struct endpoint *endpoint);
void complete(struct endpoint *endpoint, void *context, size_t length, int error);
int try_wait(struct fid_fabric *fabric, struct fid **fids, int count);
int open_event_queue(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **eq,
		     void *context);

/* regions.c */
extern struct fi_ops_mr region_ops;
/* Fails as pinning those pages would. */
int pin(const void *buffer, size_t length, bool writes);
/* Whether a region that is open to peers is bound to the endpoint. */
bool has_remote_region(const struct endpoint *endpoint);
/* Takes over the context, as FI_CONTEXT2 allows, and checks the buffer's descriptor. */
void take_call(const struct endpoint *endpoint, void *context, const void *buffer, size_t length,
	       const void *descriptor);

/* messages.c */
extern struct fi_ops_msg message_ops;
int listen_at(const struct name *name);
void receive_messages(struct endpoint *endpoint);

/* locks.c */
extern pthread_mutex_t regions_lock;
/* A lock for the network namespace, which its holder's death releases. */
void lock_nic(uint32_t nic);
void unlock_nic(uint32_t nic);

/* transfers.c */
extern struct fi_ops_rma rma_ops;
extern struct fi_ops_atomic atomic_ops;
bool is_offered(int datatype, int op, uint64_t flags);
void run_a_transfer(struct endpoint *endpoint);

#endif
