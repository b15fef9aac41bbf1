/* The packets. A request travels in pieces on a sequenced socket, and each piece is answered. */
#ifndef MUTANT_PROTOCOL_H
#define MUTANT_PROTOCOL_H

#include <rdma/fi_atomic.h>
#include <stdbool.h>

enum {
	VECTOR_LIMIT = 4,
	PIECE_BYTES = 4096,
	REQUEST_BYTES = 8 * PIECE_BYTES
};

enum family {
	FAMILY_BASE,
	FAMILY_FETCH,
	FAMILY_COMPARE
};

struct address {
	unsigned char bytes[16];
};

/* Every piece repeats the whole request, so that the target keeps no state between pieces. */
struct header {
	uint64_t serial;
	enum family family;
	enum fi_datatype datatype;
	enum fi_op op;
	int error; /* of a reply; positive */
	bool loopback;
	size_t total; /* elements in the request */
	size_t first; /* index of this piece's first element */
	size_t count; /* elements in this piece */
	size_t range_count;
	struct fi_rma_ioc ranges[VECTOR_LIMIT];
};

/* A request holds operands and then compare values; a reply holds initial values. */
struct packet {
	struct header header;
	unsigned char payload[2 * PIECE_BYTES];
};

static inline bool header_is_last(const struct header *header)
{
	return header->first + header->count == header->total;
}

#endif
