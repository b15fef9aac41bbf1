/* What an endpoint is bound to. */
#ifndef RT_API_OBJECT_BIND_H
#define RT_API_OBJECT_BIND_H

#include "prov/api/objects.h"

int rt_endpoint_bind(struct fid *fid, struct fid *other, uint64_t flags);

/* Stops the bound queues and counters from driving the engine, before it closes. */
void rt_endpoint_withdraw(struct rt_endpoint *endpoint);

/* Lets the bound objects and the domain close, once the engine has. */
void rt_endpoint_unbind(struct rt_endpoint *endpoint);

#endif
