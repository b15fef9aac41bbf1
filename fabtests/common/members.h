/* The fixture's nodes as the members of a collective group. */
#ifndef FABTESTS_COMMON_MEMBERS_H
#define FABTESTS_COMMON_MEMBERS_H

#include "fabtests/common/fixture.h"

enum {
	MEMBERS_MAX = 8
};

/* Each one's address vector has them all, by rank. */
extern struct node *members[MEMBERS_MAX];
extern size_t member_count;

/* Opens them, and joins them all in one group. Options may be NULL. */
void members_open(size_t count, const struct node_options *options);

/* Starts to join the addresses from `first` to `last`. The result is the node's `group`. */
void member_join(struct node *node, fi_addr_t first, fi_addr_t last);

/* Returns the error of its join, or 0. */
int await_join(struct node *node);

struct fi_ratchet_request_ops *requests_of(struct node *node);

/* Through libfabric's own call of that kind, on the node's group. */
ssize_t post_collective(struct node *node, const struct fi_ratchet_collective *call, void *context);

struct fi_ratchet_request *init_collective(struct node *node, struct fi_ratchet_collective call,
					   void *context);

#endif
