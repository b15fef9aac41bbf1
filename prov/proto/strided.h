/*
 * The origin's side of strided RMA and atomics: their layouts, and the records that describe them.
 */
#ifndef RT_PROTO_STRIDED_H
#define RT_PROTO_STRIDED_H

#include "prov/base/layout.h"
#include "prov/state/operation.h"

/* A strided call's layouts, checked. A local one is NULL if its buffer is packed or unused. */
struct rt_strided_post {
	uint64_t address;
	const struct fi_ratchet_layout *remote;
	const void *source;
	const struct fi_ratchet_layout *source_layout;
	void *result;
	const struct fi_ratchet_layout *result_layout;
};

/* An operation's, in one allocation. */
struct rt_strided {
	/* `remote` walks the addresses by which the target knows its region. */
	struct rt_walk remote;
	struct rt_walk source;
	struct rt_walk result;
	/* Packed bytes, and blocks of a list, that the target has had a layout record for. */
	size_t described;
	size_t described_blocks;
	struct fi_ratchet_layout layouts[3];
	struct fi_ratchet_block blocks[];
};

/* Copies the layouts. Returns false if there is no memory. */
bool rt_strided_open(struct rt_operation *operation, const struct rt_strided_post *post);

/* Adds the record that describes the next of its bytes. Returns false if there is no room. */
bool rt_strided_emit_layout(struct rt_operation *operation);

#endif
