/* What one node has to offer, by fi_ratchet_info. */
#ifndef UTIL_QUALIFY_NODE_H
#define UTIL_QUALIFY_NODE_H

#include <stdint.h>

#include "util/common/clock.h"

#define SURVEY_TIME (120 * SECOND)

enum {
	NODE_RAILS_MAX = 32,
	NAME_SIZE = 96,
};

struct rail {
	/* As FI_RATCHET_RAILS takes it. */
	char name[NAME_SIZE];
	/* Empty if it has no IP address. */
	char address[NAME_SIZE];
	/* The domain in which its NIC is the actor, or empty. */
	char domain[NAME_SIZE];
	/* An application would get it, with this node's settings. */
	uint32_t is_active;
};

/* The follower sends this as it is. */
struct node {
	char host[NAME_SIZE];
	/* The exit status that a failed survey calls for, or 0. */
	uint32_t status;
	uint32_t has_local_rail;
	/* The network rails that may lead to another node, the active ones first. */
	uint32_t rail_count;
	struct rail rails[NODE_RAILS_MAX];
};

/* Also readies the environment for the steps. Returns the node's description, for free(). */
char *node_survey(struct node *node, char *const argv[]);

/* Makes one that came from the other node safe to use. */
void node_sanitize(struct node *node);

#endif
