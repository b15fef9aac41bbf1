/* The application's receive calls: post, peek, claim and cancel. Each takes the engine's lock. */
#ifndef RT_PROTO_MATCH_H
#define RT_PROTO_MATCH_H

#include <sys/uio.h>

#include "prov/proto/copies.h"

/* A receive as its caller gave it, checked and within the limits. */
struct rt_receive_post {
	/* FI_MSG or FI_TAGGED, and the call's flags. FI_COMPLETION means that success is reported.
	 */
	uint64_t flags;
	/* FI_ADDR_UNSPEC for any sender. */
	fi_addr_t source;
	void *context;
	uint64_t tag;
	uint64_t ignore;
	const struct iovec *iov;
	size_t iov_count;
	union rt_places places;
};

ssize_t rt_match_post(struct rt_engine *engine, const struct rt_receive_post *post);

/* Cancels the oldest unmatched receive with this context, if there is one. */
void rt_match_cancel(struct rt_engine *engine, void *context);

#endif
