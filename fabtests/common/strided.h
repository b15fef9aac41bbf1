/* Strided operations from the fixture's origin to its target, against a plain reference. */
#ifndef FABTESTS_COMMON_STRIDED_H
#define FABTESTS_COMMON_STRIDED_H

#include "fabtests/common/mapped.h"

#define FIELD_SIZE (512 * KIB)

enum strided_kind {
	STRIDED_WRITE,
	STRIDED_READ,
	STRIDED_ATOMIC,
};

/* A region of FIELD_SIZE bytes at the target, and how it is reached. */
struct field {
	uint8_t *memory;
	uint64_t key;
	/* If it is set, the calls go through it and are not posted. */
	struct fi_ratchet_handle *handle;
	/* Its actor is a device. */
	bool needs_alignment;
	/* NULL for host memory. */
	void (*upload)(void *to, const void *from, size_t size);
	void (*download)(void *to, const void *from, size_t size);
};

struct fi_ratchet_strided_ops *strided_ops_of(struct node *node);

/* A sum of 64-bit words to the target, with no buffer yet. */
struct fi_ratchet_strided strided_sum(uint64_t key, uint64_t address,
				      const struct fi_ratchet_layout *layout);

/* Returns the positive error number of the call or of its completion, or 0. */
int strided_run(const struct field *field, enum strided_kind kind,
		const struct fi_ratchet_strided *call);

/* Runs a random call for each of the seeds from 0 up to `count`. */
void strided_check_random_calls(const struct field *field, uint64_t count);

/* The fault of each call is in its last block, and no byte may change. */
void strided_check_refusals(const struct field *field);

/* Strided and contiguous operations on one word, with no wait between them. */
void strided_check_order(const struct field *field);

#endif
