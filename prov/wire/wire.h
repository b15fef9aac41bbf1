/* The wire format: the hello, frames and their records. docs/protocol.md is its manual. */
#ifndef RT_WIRE_WIRE_H
#define RT_WIRE_WIRE_H

#include <string.h>

#include "atomics/types.h"
#include "prov/base/compiler.h"
#include "prov/base/number.h"
#include "prov/common/trace_format.h"
#include "prov/rail/rail.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the wire is little-endian");

enum {
	RT_WIRE_MAGIC = 0x48435452,
	RT_WIRE_VERSION = 2,
	/* The most payload in one record. */
	RT_PIECE_MAX = 64 * 1024,
	/* The most blocks in one layout record. */
	RT_LAYOUT_BLOCKS_MAX = 2048,
	/* The most bytes in one zero-copy piece. */
	RT_ZCOPY_MAX = 1024 * 1024,
	/* The most bytes that a receiver on the node copies as it matches a message. */
	RT_PULL_MAX = 2 * 1024 * 1024,
	/* Record bytes that may be sent and not yet acknowledged. */
	RT_WINDOW = 3 * 1024 * 1024,
	/* Requests and messages stop here, which leaves the rest for replies. */
	RT_LANE_WINDOW = 2 * 1024 * 1024,
	/*
	 * Both grow by RT_LANE_WINDOW for each further link that shares large frames, up to this.
	 */
	RT_EXTRA_WINDOW_MAX = 3 * RT_LANE_WINDOW,
	/* Result bytes that may be requested and not yet received. */
	RT_RESULT_CREDIT = 512 * 1024,
	/*
	 * Message bytes that may be sent before they are matched, with a charge for each message.
	 */
	RT_EAGER_CREDIT = 1024 * 1024,
	RT_EAGER_CHARGE = 64,
	/*
	 * A small message costs its receiver little more than an RTS would, and may be an inject
	 * whose sender has no way to wait for a CTS. So these have far more credit.
	 */
	RT_SMALL_MESSAGE = 256,
	RT_SMALL_EAGER_CREDIT = 64 * 1024 * 1024,
	/* RTS records that may wait to be matched. */
	RT_OFFERS_MAX = 1 << 20,
	/* Of one kind, in a scalable endpoint. */
	RT_CONTEXTS_MAX = 256,
};

/* Each is in use when both sides set it. */
enum rt_feature {
	RT_FEATURE_ZCOPY = 1 << 0,
	/* A frame may come twice, and a link may end without the session. */
	RT_FEATURE_FAILOVER = 1 << 1,
	/* Set only by an endpoint that is traced. */
	RT_FEATURE_STAMPS = 1 << 2,
};

enum rt_purpose {
	RT_PURPOSE_FRAMES,
	/* The opener's atomics, to the other side's NIC. */
	RT_PURPOSE_NIC,
	/* An endpoint's atomics to its own NIC. */
	RT_PURPOSE_LOOPBACK,
	/* Only in an answer: the context that was asked for is at other contacts. */
	RT_PURPOSE_REDIRECT,
	RT_PURPOSE_END,
};

enum rt_hello_flags {
	RT_HELLO_AUTOMATIC = 1 << 0,
	/* The sender's messages need no order with its requests. */
	RT_HELLO_TWO_LANES = 1 << 1,
	RT_HELLO_STANDBY = 1 << 2,
	/* The sender has a counter for its peers' requests. */
	RT_HELLO_COUNTS_REQUESTS = 1 << 3,
};

struct rt_hello {
	uint32_t magic;
	uint16_t version;
	/* Significand bits of the sender's long double. */
	uint16_t long_double_digits;
	uint64_t features;
	uint64_t from;
	uint64_t to;
	/* Random. It tells another link of one session from a fresh start by the same identity. */
	uint64_t session_id;
	/* The receiver's. In an answer, the offer's proof. */
	struct rt_secret secret;
	/* One bit for each datatype whose actor in the sender's host memory is a NIC. */
	uint32_t nic_datatypes;
	/* The index of the sender's rail. */
	uint8_t rail;
	uint8_t purpose;
	uint8_t flags;
	/* In an offer, which receive context of a scalable endpoint is meant. */
	uint8_t context;
	union {
		struct {
			/* Tells the links that the opener has opened in this session apart. */
			uint32_t link;
			/* The UDP port at which the sender takes nudges, or 0. */
			uint16_t nudge_port;
			uint16_t reserved;
			/* The scalable endpoint that the sender is a context of, or 0. */
			uint64_t owner;
		};
		/* In a redirect, where `to` has the first 8 bytes of that context's address. */
		uint8_t redirect_ip[16];
	};
	/* The hash of all the above under the sender's auth_key, or zeros if it has none. */
	struct rt_secret proof;
};

_Static_assert(sizeof(struct rt_hello) == sizeof(struct rt_cm_data), "a hello fills the CM data");

enum rt_frame_flags {
	RT_FRAME_ACK_NOW = 1 << 0,
	RT_FRAME_FIN = 1 << 1,
	RT_FRAME_FIN_ACK = 1 << 2,
	/* The sender wants a link ack, on this link. */
	RT_FRAME_METERED = 1 << 3,
	/* The sender wants a pong, on this link. */
	RT_FRAME_PING = 1 << 4,
	RT_FRAME_PONG = 1 << 5,
	/*
	 * More than a packet follows, so a frame would hold a receive if the link were cut in its
	 * middle.
	 */
	RT_FRAME_ANNOUNCE = 1 << 6,
	/* A stamp follows the records, and takes no sequence numbers. */
	RT_FRAME_STAMPED = 1 << 7,
	/* The sender is closing, so nobody need wait for it to take anything. */
	RT_FRAME_CLOSING = 1 << 8,
	/* It holds an rt_relay in place of records, and takes no sequence numbers. */
	RT_FRAME_RELAY = 1 << 9,
	/*
	 * Only an acknowledgement would show that it has arrived, so one is due by the next tick.
	 */
	RT_FRAME_ACK_SOON = 1 << 10,
};

/* The flags' upper bits are a link ack, for bytes that this link has delivered since the last. */
enum {
	RT_LINK_ACK_SHIFT = 11,
	RT_LINK_ACK_UNIT = 64,
};

struct rt_frame_header {
	/* Record bytes sent before this frame. */
	uint32_t sequence;
	/* Record bytes applied from the other direction. */
	uint32_t ack;
	/* Requests served. It counts once every record up to this frame's end is applied. */
	uint32_t served;
	uint32_t flags;
};

_Static_assert(sizeof(struct rt_frame_header) == 16, "the frame header has no padding");

/* The longest dependent path that ends at the sender. */
struct rt_stamp {
	/* Moments, as in a trace: one that the frame left no sooner than, and the path's end. */
	uint64_t sent;
	uint64_t end;
	struct rt_path_totals path;
	uint32_t span;
	/* A GPU has served the receiver since the last stamp. */
	uint32_t used_gpu;
};

enum rt_record_type {
	RT_RECORD_CHECK = 1,
	RT_RECORD_WRITE,
	RT_RECORD_READ,
	RT_RECORD_ATOMIC,
	RT_RECORD_ABORT,
	RT_RECORD_RESULT,
	RT_RECORD_NAK,
	RT_RECORD_EAGER,
	RT_RECORD_RTS,
	RT_RECORD_CTS,
	RT_RECORD_PAYLOAD,
	RT_RECORD_CREDIT,
	RT_RECORD_RAILS,
	RT_RECORD_LOOKUP,
	RT_RECORD_REGION,
	RT_RECORD_INVALIDATE,
	RT_RECORD_INVALIDATED,
	RT_RECORD_ZCOPY,
	RT_RECORD_ZCOPY_PAYLOAD,
	/*
	 * `length` is the number of a link that has ended, and `op` is 1 if the sender opened it.
	 */
	RT_RECORD_LINK_CLOSE,
	/*
	 * `extent` is a pattern's block length, with its dimensions as payload; or 0, with blocks.
	 */
	RT_RECORD_LAYOUT,
	/* A long vector for this key has started on the NIC, and would rather come in frames. */
	RT_RECORD_VECTOR,
	/*
	 * `op` is an rt_idle_step. A progress thread applies it only if it is alone in its frame.
	 */
	RT_RECORD_IDLE,
	RT_RECORD_TYPE_END,
};

enum rt_idle_step {
	RT_IDLE_OFFER,
	RT_IDLE_AGREE,
	RT_IDLE_REFUSE,
	RT_IDLE_RELEASE,
};

/* In the `op` of INVALIDATE and INVALIDATED. */
enum {
	/* The region stays open, and only its way to the NIC is taken away. */
	RT_INVALIDATION_RECALL = 1 << 0,
	/* In the answer: an atomic has failed on its way to the NIC, and may yet arrive. */
	RT_INVALIDATION_STRAY = 1 << 1,
};

enum rt_record_flags {
	/* The last record of its request. */
	RT_RECORD_LAST = 1 << 0,
	RT_RECORD_READS = 1 << 1,
	RT_RECORD_WRITES = 1 << 2,
	RT_RECORD_TAGGED = 1 << 3,
	/* A word of remote CQ data follows the type's own words. */
	RT_RECORD_CQ_DATA = 1 << 4,
	/* On a payload: the sender could not read its buffer, and no more will come. */
	RT_RECORD_FAILED = 1 << 5,
	/* On a CTS: the receiver's buffer can take RDMA. */
	RT_RECORD_TAKES_ZCOPY = 1 << 6,
	/* On a message: it is a collective's, and no receive of the application's takes it. */
	RT_RECORD_COLLECTIVE = 1 << 7,
};

/* Why a target refused a request. Error completions carry it as prov_errno. */
enum rt_nak {
	RT_NAK_NONE,
	RT_NAK_KEY,
	RT_NAK_RANGE,
	RT_NAK_RIGHTS,
	RT_NAK_PAIR,
	RT_NAK_LENGTH,
	RT_NAK_LONG_DOUBLE,
	RT_NAK_LOCK,
	RT_NAK_ALIGNMENT,
	RT_NAK_ACTOR,
	RT_NAK_GPU,
	RT_NAK_NIC,
	RT_NAK_END,
};

struct rt_record_head {
	uint8_t type;
	uint8_t flags;
	uint8_t datatype;
	/* The atomic operation, the rt_nak, or what the record's type says. */
	uint8_t op;
	uint32_t length;
};

/* On the wire: the head, as many words as the type has, any CQ data, and the padded payload. */
struct rt_record {
	struct rt_record_head head;
	union {
		uint64_t words[3];
		/*
		 * CHECK, ZCOPY and LAYOUT. WRITE, READ and ATOMIC have no extent, and those on keys
		 * only a key.
		 */
		struct {
			uint64_t key, address, extent;
		} remote;
		/* RESULT and NAK. */
		uint64_t request;
		/* RTS; EAGER has only the tag. */
		struct {
			uint64_t tag, size, id;
		} message;
		/* CTS and ZCOPY_PAYLOAD; PAYLOAD has only the id. */
		struct {
			uint64_t id, size;
		} cts;
	};
	uint64_t cq_data;
	/* Set by rt_record_parse. */
	const uint8_t *payload;
};

/* The payload of RAILS, which a contact for each rail follows. */
struct rt_rail_list {
	uint8_t count;
	/* The rest means something if the hello names a NIC's datatypes. */
	uint8_t nic_rail;
	uint8_t reserved[6];
	uint32_t native_ops[20];
	char nic_name[64];
};

_Static_assert(RT_DATATYPE_COUNT == 20 && RT_RAIL_NAME_SIZE == 64, "a list has room for a NIC");

enum rt_region_kind {
	RT_REGION_NONE,
	RT_REGION_HOST,
	/* Host memory that the origin may reach through the NIC. */
	RT_REGION_NIC,
	RT_REGION_GPU,
};

/* The payload of REGION. */
struct rt_region_facts {
	uint8_t kind;
	/* Of its first byte, from 16. */
	uint8_t misalignment;
	uint8_t gpu;
	uint8_t reserved;
	/*
	 * A vector of this many elements is worth taking the region from the NIC, unless it is 0.
	 */
	uint32_t long_count;
	/* How many INVALIDATE records were sent before it. */
	uint32_t invalidations;
	uint32_t gpu_datatypes;
	uint64_t base;
	uint64_t length;
	uint64_t nic_address;
	uint64_t nic_key;
};

/*
 * The payload of ZCOPY and ZCOPY_PAYLOAD has one for each of the sender's rails that knows its
 * buffer.
 */
struct rt_remote_buffer {
	uint64_t rail;
	uint64_t address;
	uint64_t key;
};

enum rt_relay_kind {
	/* From the target: send these bytes of the buffer, or here they are. */
	RT_RELAY_READ,
	RT_RELAY_WRITE,
	/* From the origin, with the bytes of a read. */
	RT_RELAY_DONE,
};

/* A part of a zero-copy transfer that the rail cannot do. Any bytes follow it, padded. */
struct rt_relay {
	struct rt_remote_buffer buffer;
	/* The answer repeats it. */
	uint64_t number;
	uint32_t length;
	uint32_t kind;
};

/* Whether a message may travel whole, when this much credit is in use. */
static inline bool rt_eager_allowed(size_t length, size_t credit_used)
{
	return length <= RT_PIECE_MAX &&
	       credit_used + length + RT_EAGER_CHARGE <=
		       (length <= RT_SMALL_MESSAGE ? RT_SMALL_EAGER_CREDIT : RT_EAGER_CREDIT);
}

static inline size_t rt_padded(size_t length)
{
	return (length + 7) & ~(size_t)7;
}

static inline size_t rt_record_words(unsigned int type)
{
	static const uint8_t words[RT_RECORD_TYPE_END] = {
		[RT_RECORD_CHECK] = 3,	       [RT_RECORD_WRITE] = 2,	    [RT_RECORD_READ] = 2,
		[RT_RECORD_ATOMIC] = 2,	       [RT_RECORD_RESULT] = 1,	    [RT_RECORD_NAK] = 1,
		[RT_RECORD_EAGER] = 1,	       [RT_RECORD_RTS] = 3,	    [RT_RECORD_CTS] = 2,
		[RT_RECORD_PAYLOAD] = 1,       [RT_RECORD_LOOKUP] = 1,	    [RT_RECORD_REGION] = 1,
		[RT_RECORD_INVALIDATE] = 1,    [RT_RECORD_INVALIDATED] = 1, [RT_RECORD_ZCOPY] = 3,
		[RT_RECORD_ZCOPY_PAYLOAD] = 2, [RT_RECORD_LAYOUT] = 3,	    [RT_RECORD_VECTOR] = 1,
	};

	return words[type];
}

/* How many padded buffers of `length` bytes make up the payload. */
static RT_INLINE size_t rt_record_buffers(const struct rt_record_head *head)
{
	switch (head->type) {
	case RT_RECORD_ATOMIC:
		return rt_op_compares(head->op) ? 2 : head->op != FI_ATOMIC_READ;
	case RT_RECORD_WRITE:
	case RT_RECORD_RESULT:
	case RT_RECORD_EAGER:
	case RT_RECORD_RTS:
	case RT_RECORD_PAYLOAD:
	case RT_RECORD_RAILS:
	case RT_RECORD_REGION:
	case RT_RECORD_ZCOPY:
	case RT_RECORD_ZCOPY_PAYLOAD:
	case RT_RECORD_LAYOUT:
		return 1;
	default:
		return 0;
	}
}

static RT_INLINE size_t rt_record_size(const struct rt_record_head *head)
{
	size_t words = rt_record_words(head->type) + !!(head->flags & RT_RECORD_CQ_DATA);

	return sizeof(*head) + words * sizeof(uint64_t) +
	       rt_record_buffers(head) * rt_padded(head->length);
}

static RT_INLINE uint64_t rt_record_first_word(const struct rt_record_head *head)
{
	return head->type | (uint64_t)head->flags << 8 | (uint64_t)head->datatype << 16 |
	       (uint64_t)head->op << 24 | (uint64_t)head->length << 32;
}

/* Writes all but the payload's own bytes, and returns where those go. */
static RT_INLINE uint8_t *rt_record_write(const struct rt_record *record, void *to)
{
	const struct rt_record_head *head = &record->head;
	size_t words = rt_record_words(head->type);
	uint64_t *word = to;

	*word++ = rt_record_first_word(head);
	if (words > 0)
		*word++ = record->words[0];
	if (words > 1)
		*word++ = record->words[1];
	if (words > 2)
		*word++ = record->words[2];
	if (head->flags & RT_RECORD_CQ_DATA)
		*word++ = record->cq_data;

	/* Padding must not leak what the buffer held before. */
	if (head->length % sizeof(*word))
		for (size_t i = 1; i <= rt_record_buffers(head); i++)
			word[i * rt_padded(head->length) / sizeof(*word) - 1] = 0;
	return (uint8_t *)word;
}

/*
 * Returns the record's size, or 0 if the bytes do not hold a whole one of this type. Each field is
 * read once, since a local peer could still change the frame.
 */
static RT_INLINE size_t rt_record_parse_as(enum rt_record_type type, const void *from,
					   size_t available, struct rt_record *record)
{
	const volatile uint64_t *word = from;
	uint64_t first = available < sizeof(*word) ? 0 : *word++;
	size_t words = rt_record_words(type), size;

	if ((uint8_t)first != type)
		return 0;
	record->head = (struct rt_record_head){(uint8_t)type, (uint8_t)(first >> 8),
					       (uint8_t)(first >> 16), (uint8_t)(first >> 24),
					       (uint32_t)(first >> 32)};
	size = rt_record_size(&record->head);
	if (size > available)
		return 0;

	record->words[0] = words > 0 ? *word++ : 0;
	record->words[1] = words > 1 ? *word++ : 0;
	record->words[2] = words > 2 ? *word++ : 0;
	record->cq_data = record->head.flags & RT_RECORD_CQ_DATA ? *word++ : 0;
	record->payload = (const uint8_t *)word;
	return size;
}

/* Of an atomic's record. */
static inline uint64_t rt_record_address_at(const void *from)
{
	return ((const volatile uint64_t *)from)[2];
}

/*
 * If the bytes here have the same head and key as this atomic's record, which has no CQ data, takes
 * their address and payload into it.
 */
static RT_INLINE bool rt_record_parse_alike(const void *from, struct rt_record *record)
{
	const uint64_t *words = from;

	if (words[0] != rt_record_first_word(&record->head) || words[1] != record->remote.key)
		return false;
	record->remote.address = rt_record_address_at(from);
	record->payload = (const uint8_t *)(words + 3);
	return true;
}

/* Of at least one byte. It may be no rt_record_type at all. */
static inline unsigned int rt_record_type_at(const void *from)
{
	return *(const volatile uint8_t *)from;
}

static inline size_t rt_record_parse(const void *from, size_t available, struct rt_record *record)
{
	unsigned int type = rt_record_type_at(from);

	if (!type || type >= RT_RECORD_TYPE_END)
		return 0;
	return rt_record_parse_as(type, from, available, record);
}

/* The positive FI_E* number, and a sentence, for a NAK. */
int rt_nak_errno(enum rt_nak nak);
const char *rt_nak_text(enum rt_nak nak);

#endif
