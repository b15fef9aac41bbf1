/* Mapped regions in the fixture, and processes that own one or hold one of its locks. */
#ifndef FABTESTS_COMMON_MAPPED_H
#define FABTESTS_COMMON_MAPPED_H

#include "fabtests/common/remote.h"

/* The provider has a lock for each. */
#define STRIPE (16 * KIB)
#define STRIPE_WORDS (STRIPE / sizeof(uint64_t))

struct mapped {
	union {
		uint8_t *bytes;
		uint64_t *words;
	};
	uint64_t key;
};

/* A target that both can reach, an origin on its node, and one that is as if on another. */
extern const struct node_options on_both_rails, on_local_rail, on_tcp_rail;

struct fi_ratchet_mapped_ops *mapped_ops_of(struct node *node);

/* It is among the node's regions. */
struct mapped node_allocate(struct node *node, size_t size, uint64_t access);

/* Drives every node until the peer has been heard from. */
int try_to_open_handle(struct node *node, fi_addr_t peer, uint64_t key,
		       struct fi_ratchet_handle **handle);
struct fi_ratchet_handle *open_handle(struct node *node, fi_addr_t peer, uint64_t key);

/* What a fetch-add of 64 bits through the handle returns, once that is not -FI_EAGAIN. */
int handle_try_add(struct fi_ratchet_handle *handle, uint64_t address, uint64_t addend,
		   uint64_t *fetched);
uint64_t handle_add(struct fi_ratchet_handle *handle, uint64_t address, uint64_t addend);

/* Fixture memory in which every word is 1. */
uint64_t *ones_of(size_t count);
void assert_all_words(const uint64_t *words, size_t count, uint64_t value);

/* As remote_start, with a mapped region and both rails. */
struct remote owner_start(size_t size);

/* In a child process: makes `origin` a new node, and `to_target` this endpoint. */
void become_origin_of(const struct endpoint_name *name, const struct node_options *options);

/*
 * Returns once a new origin has stopped halfway through adding 1 to each word of the stripe at this
 * address, and so holds its lock. After SIGCONT it goes on, and exits with the call's error number.
 */
struct child holder_start(const struct endpoint_name *owner, uint64_t key, uint64_t address);

/* Continues it, and returns that number. */
int holder_finish(struct child *holder);

#endif
