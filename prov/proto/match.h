/* The application's receive calls: post, peek, claim and cancel. Called under the engine's lock. */
#ifndef RT_PROTO_MATCH_H
#define RT_PROTO_MATCH_H

#include <sys/uio.h>

#include "prov/proto/receive.h"

/* A receive as its caller gave it, checked and within the limits. */
struct rt_receive_post {
	/*
	 * FI_MSG or FI_TAGGED, and the call's flags. FI_COMPLETION means that success is reported.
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

int rt_match_read_pattern(struct rt_engine *engine, const struct rt_receive_post *post,
			  struct rt_pattern *pattern);

/* Makes an unmatched receive, all but its pattern. */
void rt_match_describe(struct rt_receive *receive, const struct rt_receive_post *post);

bool rt_match_would_find(struct rt_engine *engine, const struct rt_receive_post *post,
			 const struct rt_pattern *pattern);

/* Gives it the oldest messages that it matches, or else leaves it posted. */
int rt_match_receive(struct rt_engine *engine, const struct rt_receive_post *post,
		     const struct rt_pattern *pattern);

void rt_match_peek(struct rt_engine *engine, const struct rt_receive_post *post,
		   const struct rt_pattern *pattern);
int rt_match_claim(struct rt_engine *engine, const struct rt_receive_post *post);

/* Cancels the oldest unmatched receive with this context, if there is one. */
void rt_match_cancel(struct rt_engine *engine, void *context);

/* Posts a collective's receive, which fails if its sender is lost. */
int rt_match_expect(struct rt_engine *engine, const struct rt_receive_post *post,
		    uint64_t identity);

/* Frees an unmatched message, and tells its sender. */
void rt_match_discard(struct rt_engine *engine, struct rt_message *message);

#endif
