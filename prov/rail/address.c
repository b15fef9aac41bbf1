/* Making, checking and printing addresses. */
#include "prov/rail/address.h"

#include <arpa/inet.h>
#include <errno.h>
#include <inttypes.h>
#include <netdb.h>
#include <rdma/fi_errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>

#include "prov/base/log.h"
#include "prov/base/number.h"

bool rt_address_valid(const struct rt_address *address)
{
	return address->version == RT_ADDRESS_VERSION &&
	       (address->contact == RT_CONTACT_NONE || address->contact == RT_CONTACT_IPV4 ||
		address->contact == RT_CONTACT_IPV6);
}

int rt_address_generate(struct rt_address *address)
{
	if (getentropy(&address->identity, sizeof(address->identity)) ||
	    getentropy(&address->secret, sizeof(address->secret)))
		return -errno;
	address->version = RT_ADDRESS_VERSION;
	address->identity |= 1;
	return 0;
}

void rt_address_identify(struct rt_address *address)
{
	uint64_t halves[2];

	memcpy(halves, address->ip, sizeof(halves));
	/* Drawn identities are odd, so a derived one never equals one. */
	address->identity = rt_mix(rt_mix(rt_mix(address->port) ^ halves[0]) ^ halves[1]) << 2 | 2;
}

uint64_t rt_address_context_identity(uint64_t identity, unsigned int context)
{
	return context ? rt_mix(rt_mix(identity) + context) | 1 : identity;
}

int rt_address_resolve(const char *node, const char *service, uint64_t flags,
		       struct rt_address *address)
{
	struct addrinfo hints = {.ai_socktype = SOCK_STREAM,
				 .ai_family = node ? AF_UNSPEC : AF_INET};
	struct addrinfo *found, *chosen;
	union rt_sockaddr contact = {0};
	int ret;

	hints.ai_flags = (flags & FI_SOURCE ? AI_PASSIVE : 0) |
			 (flags & FI_NUMERICHOST ? AI_NUMERICHOST : 0);
	ret = getaddrinfo(node, service, &hints, &found);
	if (ret) {
		rt_warn("cannot resolve node %s, service %s: %s\n", node ? node : "(none)",
			service ? service : "(none)", gai_strerror(ret));
		return -FI_EADDRNOTAVAIL;
	}

	/* Both ends must pick the same address for one name, and IPv4 is the likelier to route. */
	for (chosen = found; chosen->ai_family != AF_INET && chosen->ai_next;)
		chosen = chosen->ai_next;
	if (chosen->ai_family != AF_INET)
		chosen = found;
	memcpy(&contact, chosen->ai_addr, rt_min(chosen->ai_addrlen, sizeof(contact)));
	freeaddrinfo(found);

	*address = (struct rt_address){.version = RT_ADDRESS_VERSION};
	rt_address_set_contact(address, &contact);
	if (address->port)
		rt_address_identify(address);
	return 0;
}

void rt_address_set_contact(struct rt_address *address, const union rt_sockaddr *contact)
{
	memset(address->ip, 0, sizeof(address->ip));
	if (contact->any.sa_family == AF_INET) {
		address->contact = RT_CONTACT_IPV4;
		address->port = ntohs(contact->v4.sin_port);
		address->scope = 0;
		memcpy(address->ip, &contact->v4.sin_addr, sizeof(contact->v4.sin_addr));
	} else {
		address->contact = RT_CONTACT_IPV6;
		address->port = ntohs(contact->v6.sin6_port);
		address->scope = contact->v6.sin6_scope_id;
		memcpy(address->ip, &contact->v6.sin6_addr, sizeof(contact->v6.sin6_addr));
	}
}

void rt_address_add_contact(struct rt_address *address, const struct rt_rail_contact *contact)
{
	const union rt_sockaddr *ip = &contact->name.ip;
	size_t index = 1;

	if (!contact->is_ip || (ip->any.sa_family != AF_INET && contact->kind != RT_RAIL_CONNECTED))
		return;
	if (address->contact == RT_CONTACT_NONE) {
		rt_address_set_contact(address, ip);
		address->kinds[0] |= contact->kind;
		return;
	}
	if (address->contact != RT_CONTACT_IPV4 || ip->any.sa_family != AF_INET)
		return;
	while (index < RT_ADDRESS_CONTACTS && address->more_ports[index - 1])
		index++;
	if (index == RT_ADDRESS_CONTACTS)
		return;
	address->hosts[index] = ip->v4.sin_addr;
	address->more_ports[index - 1] = ntohs(ip->v4.sin_port);
	address->kinds[index] = contact->kind;
}

bool rt_address_contact(const struct rt_address *address, size_t index,
			struct rt_rail_contact *contact)
{
	union rt_sockaddr *ip = &contact->name.ip;

	memset(contact, 0, sizeof(*contact));
	contact->is_ip = true;
	if (address->contact == RT_CONTACT_IPV4 && index < RT_ADDRESS_CONTACTS &&
	    (!index || address->more_ports[index - 1])) {
		contact->kind = address->kinds[index];
		ip->v4.sin_family = AF_INET;
		ip->v4.sin_port = htons(index ? address->more_ports[index - 1] : address->port);
		ip->v4.sin_addr = address->hosts[index];
	} else if (address->contact == RT_CONTACT_IPV6 && !index) {
		ip->v6.sin6_family = AF_INET6;
		ip->v6.sin6_port = htons(address->port);
		ip->v6.sin6_scope_id = address->scope;
		memcpy(&ip->v6.sin6_addr, address->ip, sizeof(ip->v6.sin6_addr));
	}
	return ip->any.sa_family != AF_UNSPEC;
}

int rt_address_format(const struct rt_address *address, char *text, size_t size)
{
	bool is_v6 = address->contact == RT_CONTACT_IPV6;
	char host[INET6_ADDRSTRLEN] = "local";

	if (address->contact != RT_CONTACT_NONE)
		inet_ntop(is_v6 ? AF_INET6 : AF_INET, address->ip, host, sizeof(host));
	return snprintf(text, size, "fi_addr_ratchet://%s%s%s:%u/%016" PRIx64, is_v6 ? "[" : "",
			host, is_v6 ? "]" : "", address->port, address->identity);
}
