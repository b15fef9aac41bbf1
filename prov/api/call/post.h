/* The checks that every outgoing operation passes on its way to the engine. */
#ifndef RT_API_CALL_POST_H
#define RT_API_CALL_POST_H

#include "prov/api/hmem.h"
#include "prov/engine/submit.h"

#define RT_TRANSMIT_FLAGS (RT_TRANSMIT_DEFAULTS | FI_MORE | FI_FENCE | FI_REMOTE_CQ_DATA)

/* Some applications repeat a call's own kind in its flags, which says nothing. */
#define RT_REDUNDANT_FLAGS \
	(FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_SEND | FI_RECV | FI_READ | FI_WRITE)

static inline uint64_t rt_transmit_defaults(struct fid_ep *ep)
{
	return rt_default_flags(&rt_object(endpoint, ep)->transmit);
}

static inline uint64_t rt_transmit_flags(struct fid_ep *ep, uint64_t flags)
{
	return rt_given_flags(&rt_object(endpoint, ep)->transmit, flags & ~RT_REDUNDANT_FLAGS);
}

static inline ssize_t rt_refuse(struct fid_ep *ep, ssize_t error)
{
	return rt_submit_refuse(&rt_object(endpoint, ep)->engine, error);
}

/* `post->flags` holds the call's flags, and `kind` those of its completion. */
static inline ssize_t rt_post(struct fid_ep *ep, struct rt_post *post, uint64_t kind)
{
	if (post->flags & ~RT_TRANSMIT_FLAGS)
		return rt_refuse(ep, -FI_EBADFLAGS);
	if (post->length > (post->flags & FI_INJECT ? RT_INJECT_SIZE : RT_MESSAGE_MAX))
		return rt_refuse(ep, -FI_EMSGSIZE);
	post->flags |= kind;
	if (rt_object(endpoint, ep)->domain->has_hmem)
		return rt_hmem_post(&rt_object(endpoint, ep)->engine, post);
	return rt_submit(&rt_object(endpoint, ep)->engine, post);
}

#endif
