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

bool rt_address_is_wildcard(const struct rt_address *address)
{
	static const uint8_t zeros[sizeof(address->ip)];

	return memcmp(address->ip, zeros, sizeof(zeros)) == 0;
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

socklen_t rt_address_contact(const struct rt_address *address, union rt_sockaddr *contact)
{
	memset(contact, 0, sizeof(*contact));
	if (address->contact == RT_CONTACT_IPV4) {
		contact->v4.sin_family = AF_INET;
		contact->v4.sin_port = htons(address->port);
		memcpy(&contact->v4.sin_addr, address->ip, sizeof(contact->v4.sin_addr));
		return sizeof(contact->v4);
	}
	if (address->contact == RT_CONTACT_IPV6) {
		contact->v6.sin6_family = AF_INET6;
		contact->v6.sin6_port = htons(address->port);
		contact->v6.sin6_scope_id = address->scope;
		memcpy(&contact->v6.sin6_addr, address->ip, sizeof(contact->v6.sin6_addr));
		return sizeof(contact->v6);
	}
	return 0;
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
