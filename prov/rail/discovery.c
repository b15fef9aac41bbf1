/* A nested fi_getinfo, and the choice among its answers. */
#include "prov/rail/discovery.h"

#include <rdma/fi_errno.h>
#include <string.h>
#include <strings.h>

#include "prov/base/number.h"

static int list_entries(const char *provider, struct fi_info **entries)
{
	struct fi_info *hints = fi_allocinfo();
	int ret = -FI_ENOMEM;

	if (!hints)
		return ret;
	hints->caps = FI_MSG;
	hints->mode = FI_CONTEXT | FI_CONTEXT2;
	hints->ep_attr->type = FI_EP_MSG;
	hints->ep_attr->rx_ctx_cnt = FI_SHARED_CONTEXT;
	hints->tx_attr->msg_order = FI_ORDER_SAS;
	hints->rx_attr->msg_order = FI_ORDER_SAS;
	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;

	/* Without a provider's name, the call would come back to Ratchet. */
	hints->fabric_attr->prov_name = strdup(provider);
	if (hints->fabric_attr->prov_name)
		ret = fi_getinfo(FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION), NULL, NULL,
				 RT_GETINFO_SHOW_HIDDEN, hints, entries);
	fi_freeinfo(hints);
	return ret;
}

static int reach_of(const union rt_sockaddr *contact)
{
	enum {
		LINK_LOCAL = 1,
		LOOPBACK_V6,
		LOOPBACK_V4,
		ROUTED_V6,
		ROUTED_V4
	};

	if (contact->any.sa_family == AF_INET)
		return ntohl(contact->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET
			       ? LOOPBACK_V4
			       : ROUTED_V4;
	if (IN6_IS_ADDR_LINKLOCAL(&contact->v6.sin6_addr))
		return LINK_LOCAL;
	return IN6_IS_ADDR_LOOPBACK(&contact->v6.sin6_addr) ? LOOPBACK_V6 : ROUTED_V6;
}

/* Higher is better, and zero is unusable. */
static int score(const struct fi_info *entry, const struct rt_rail_name *name,
		 const struct rt_address *source)
{
	enum {
		HAS_SOURCE = 100
	};
	union rt_sockaddr contact = {0};
	struct rt_address own = {0};

	if (strcasecmp(entry->fabric_attr->prov_name, name->provider) != 0 || !entry->src_addr ||
	    (name->domain[0] && strcasecmp(entry->domain_attr->name, name->domain) != 0))
		return 0;
	memcpy(&contact, entry->src_addr, rt_min(entry->src_addrlen, sizeof(contact)));
	if (contact.any.sa_family != AF_INET && contact.any.sa_family != AF_INET6)
		return 0;

	rt_address_set_contact(&own, &contact);
	if (source->contact != RT_CONTACT_NONE && source->contact != own.contact)
		return 0;
	return memcmp(own.ip, source->ip, sizeof(own.ip)) == 0 ? HAS_SOURCE : reach_of(&contact);
}

int rt_discover(const struct rt_rail_name *name, const struct rt_address *source,
		struct fi_info **info)
{
	struct fi_info *entries, *best = NULL;
	int ret = list_entries(name->provider, &entries);
	int best_score = 0;

	if (ret)
		return ret;
	for (struct fi_info *entry = entries; entry; entry = entry->next) {
		int entry_score = score(entry, name, source);

		if (entry_score > best_score) {
			best = entry;
			best_score = entry_score;
		}
	}

	ret = best ? -FI_ENOMEM : -FI_ENODATA;
	best = best ? fi_dupinfo(best) : NULL;
	fi_freeinfo(entries);
	if (!best)
		return ret;
	*info = best;
	return 0;
}
