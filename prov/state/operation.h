/* An outgoing operation: as its caller gave it, and as the engine keeps it. */
#ifndef RT_STATE_OPERATION_H
#define RT_STATE_OPERATION_H

#include <rdma/fi_rma.h>

#include "prov/state/devices.h"
#include "prov/wire/wire.h"

enum {
	RT_INJECT_SIZE = RT_SMALL_MESSAGE
};

/* A send with one of these flags completes when the peer has acknowledged it. */
#define RT_CONFIRMED (FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE)

/* In an operation's or a receive's flags: its context is an rt_parent, or NULL. */
#define RT_FOR_TASK (UINT64_C(1) << 62)

/* A send of the provider's own that nobody waits for, such as the news that a member has left. */
static inline bool rt_is_notice(uint64_t flags, const void *context)
{
	return (flags & RT_FOR_TASK) && !context;
}

/* Takes the ends of its operations in place of the application. */
struct rt_parent {
	/* `error` is a positive FI_E* number, or 0. It only marks, so it is safe anywhere. */
	void (*take_end)(struct rt_parent *parent, int error, uint8_t nak);
};

static inline void rt_parent_take_end(struct rt_parent *parent, int error, uint8_t nak)
{
	parent->take_end(parent, error, nak);
}

/* In an operation's flags: it left whole as an rt_short_atomic, so its end needs only a report. */
#define RT_SHORT (UINT64_C(1) << 63)

/* In a post's or an operation's flags: it has `strided` in place of buffers. */
#define RT_STRIDED (UINT64_C(1) << 61)

/* How the request at the head of a lane reaches its target's memory. */
enum rt_path {
	RT_PATH_FRAMES,
	RT_PATH_NIC,
	RT_PATH_DIRECT,
	/* The peer is flushed again when it is known. */
	RT_PATH_UNKNOWN,
};

/* What an RMA or atomic with these flags needs of its region. */
static inline uint8_t rt_rights_for(uint64_t flags, unsigned int op)
{
	bool reads = flags & FI_READ;
	bool writes = flags & FI_ATOMIC ? op != FI_ATOMIC_READ : !reads;

	return (reads ? RT_RECORD_READS : 0) | (writes ? RT_RECORD_WRITES : 0);
}

/* Its caller may have nothing to wait for, so it is owed to the peer from the call on. */
static inline bool rt_is_injected(uint64_t flags)
{
	return (flags & (FI_INJECT | FI_READ | FI_MATCH_COMPLETE)) == FI_INJECT;
}

/* Local buffers that hold exactly the operation's length, or none. */
struct rt_buffers {
	const struct iovec *iov;
	size_t count;
	/* The caller's, or NULL. Read only in a domain with FI_HMEM. */
	void *const *descriptors;
};

struct rt_post_places {
	union rt_places source;
	union rt_places compare;
	union rt_places result;
};

/* An operation as its caller gave it, checked and within the limits. */
struct rt_post {
	/*
	 * The flags of its completion (FI_MSG, FI_TAGGED, FI_RMA or FI_ATOMIC, with FI_SEND,
	 * FI_READ or FI_WRITE) and of the call. FI_COMPLETION means that success is reported.
	 */
	uint64_t flags;
	fi_addr_t destination;
	void *context;
	uint64_t tag;
	uint64_t cq_data;
	size_t length;
	uint8_t datatype;
	uint8_t op;
	struct rt_buffers source;
	struct rt_buffers compare;
	struct rt_buffers result;
	const struct fi_rma_iov *remote;
	size_t remote_count;
	/* NULL unless a buffer is on a GPU. */
	const struct rt_post_places *places;
	const struct rt_strided_post *strided;
};

/* Field by field: an initialiser this large compiles to a string instruction that starts slowly. */
static inline void rt_post_init(struct rt_post *post, uint64_t flags, fi_addr_t destination,
				void *context, uint64_t cq_data)
{
	post->flags = flags;
	post->destination = destination;
	post->context = context;
	post->tag = 0;
	post->cq_data = cq_data;
	post->datatype = 0;
	post->op = 0;
	post->source.count = 0;
	post->compare.count = 0;
	post->result.count = 0;
	post->remote_count = 0;
	post->places = NULL;
}

/*
 * The post that comes by the million: an atomic of at most 8 bytes, from contiguous host memory,
 * with no fence and no CQ data. Buffers that it does not use are NULL, but for a read's operand.
 */
struct rt_short_atomic {
	uint64_t flags;
	fi_addr_t destination;
	void *context;
	uint64_t key;
	uint64_t address;
	void *operand;
	void *compare;
	void *result;
	uint32_t length;
	uint8_t count;
	uint8_t datatype;
	uint8_t op;
};

/* The first word of its record. */
static inline uint64_t rt_short_atomic_head(const struct rt_short_atomic *atomic, bool fetches)
{
	return rt_record_first_word(&(struct rt_record_head){
		RT_RECORD_ATOMIC, RT_RECORD_LAST | (fetches ? RT_RECORD_READS : 0),
		atomic->datatype, atomic->op, atomic->length});
}

/* One atomic of a list, checked and within the limits. Buffers that it does not use are NULL. */
struct rt_listed_atomic {
	struct fi_rma_iov remote;
	void *operand;
	uint8_t datatype;
	uint8_t op;
	/* How many from this one on go to one peer, and are short atomics that fetch nothing. */
	uint32_t run;
	fi_addr_t destination;
	uint64_t identity;
	void *compare;
	void *result;
	struct rt_post_places places;
};

struct rt_operation {
	struct rt_list node;
	struct rt_peer *peer;
	void *context;
	uint64_t flags;
	size_t length;
	/* Bytes sent or asked for. */
	size_t issued;
	/* Result bytes received. From here up to `datatype`, a new short atomic has only zeros. */
	size_t received;
	struct rt_staging *staging;
	/* Set if the peer reads or writes its buffer by RDMA. */
	struct rt_zcopy_buffer *zcopy;
	/* A send's key among the engine's offers, or 0. */
	uint64_t offer;
	/* For a run of atomics: its requests that are yet to be served, less one. */
	uint32_t repeats;
	uint8_t nak;
	bool has_cts;
	/* It has been found unfit to go straight to the peer's NIC. */
	bool needs_frames;
	uint8_t remote_checked;
	uint8_t datatype;
	uint8_t op;
	uint8_t remote_count;
	uint8_t remote_index;
	/* A send is confirmed when this sequence number is acknowledged. */
	uint32_t end;
	struct rt_cursor result;
	uint64_t tag;
	uint64_t cq_data;
	/* Bytes of input that have reached host memory. Only `staging` makes it less than all. */
	size_t ready;
	struct rt_strided *strided;
	/* For a lone atomic on the peer's NIC. */
	struct rt_rail_work work;
	struct fi_rma_iov remote[RT_IOV_LIMIT];
	struct rt_cursor source;
	struct rt_cursor compare;
	/* Injected or staged operands, then compare values. */
	uint8_t copies[2 * RT_INJECT_SIZE];
};

#endif
