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
 *
 * A process cannot register more than MOCKNIC_REGION_MAX bytes at once, if that is set.
 *
 * With any of them, a short message that holds the text "lose me!" vanishes.
 */
#ifndef FABTESTS_MOCK_NIC_NIC_H
#define FABTESTS_MOCK_NIC_NIC_H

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
	INJECT_SIZE = 64,
	MESSAGE_MAX = 1 << 30,
	RECEIVES_MAX = 64,
	/* Fewer than Ratchet would post, so that it meets a full queue. */
	TRANSFERS_MAX = 12,
	COMPLETIONS_MAX = 1024,
};

struct name {
	pid_t pid;
	uint32_t nic;
	uint64_t serial;
	/* Where that process has its table of regions. */
	uint64_t regions;
};

/* Other processes read these, under their NIC's lock. */
struct region {
	struct fid_mr fid;
	bool is_taken;
	uint32_t nic;
	/* The serial of its endpoint, once it is enabled. */
	uint64_t serial;
	uint64_t bound_serial;
	uint64_t access;
	uintptr_t start;
	size_t length;
};

enum {
	REGIONS_MAX = 4096
};

struct domain {
	struct fid_domain fid;
	uint32_t nic;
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
	struct fi_cq_err_entry entries[COMPLETIONS_MAX];
	size_t count;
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
};

struct endpoint {
	struct fid_ep fid;
	struct name name;
	int socket;
	struct vector *vector;
	struct queue *queue;
	struct iovec receives[RECEIVES_MAX];
	void *receive_contexts[RECEIVES_MAX];
	size_t receive_count;
	bool has_received;
	struct transfer transfers[TRANSFERS_MAX];
	size_t transfer_count;
	struct transfer unplaced[COMPLETIONS_MAX];
	size_t unplaced_count;
	uint64_t seed;
};

/* objects.c */
extern struct region regions[REGIONS_MAX];
bool has_quirk(const char *name);
void complete(struct endpoint *endpoint, void *context, size_t length, int error);
/* Takes over the context, as FI_CONTEXT2 allows, and checks the buffer's descriptor. */
void take_call(void *context, const void *buffer, size_t length, const void *descriptor);

/* messages.c */
extern struct fi_ops_msg message_ops;
int listen_at(const struct name *name);
void receive_messages(struct endpoint *endpoint);
/* A lock for the network namespace, which its holder's death releases. Close it to unlock. */
int lock_nic(uint32_t nic);

/* transfers.c */
extern struct fi_ops_rma rma_ops;
extern struct fi_ops_atomic atomic_ops;
bool is_offered(int datatype, int op, uint64_t flags);
void run_a_transfer(struct endpoint *endpoint);

#endif
