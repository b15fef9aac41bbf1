/* fi_getinfo. */
#ifndef RT_API_INFO_INFO_H
#define RT_API_INFO_INFO_H

#include <rdma/fabric.h>

#include "prov/base/settings.h"

/* `domain_name` is that of the open domain in the hints, or NULL if that is none of Ratchet's. */
int rt_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
	       const struct fi_info *hints, const char *domain_name, struct fi_info **info);

/* Whether progress is automatic, given the setting and what the application asked for. */
bool rt_progress_is_automatic(const struct rt_settings *settings, enum fi_progress asked);

#endif
