/* The steps of an endpoint's life, which scalable endpoints and shared contexts build on. */
#ifndef RT_API_OBJECT_ENDPOINT_H
#define RT_API_OBJECT_ENDPOINT_H

#include "prov/api/objects.h"

/* Says why, and fails with -FI_EINVAL, unless the domain can give endpoints like this. */
int rt_endpoint_check(const struct rt_domain *domain, const struct fi_info *info);

/* Makes an endpoint whose engine is not open, and which therefore refuses every transfer. */
void rt_endpoint_init(struct rt_endpoint *endpoint, struct rt_domain *domain,
		      const struct fi_info *info, struct fid fid);

/* What makes an engine one context of a scalable endpoint. All zeros is an ordinary endpoint. */
struct rt_part {
	/* The scalable endpoint's address, or NULL for the engine that gives it that address. */
	const struct rt_address *owner;
	bool receives;
	unsigned int index;
	/*
	 * Makes it the redirector, which only redirects initiators to the receive contexts at these
	 * addresses.
	 */
	const struct rt_address *contexts;
};

int rt_endpoint_new(struct rt_domain *domain, const struct fi_info *info, struct rt_part part,
		    struct rt_endpoint **endpoint);
void rt_endpoint_free(struct rt_endpoint *endpoint);

int rt_endpoint_control(struct fid *fid, int command, void *argument);

#endif
