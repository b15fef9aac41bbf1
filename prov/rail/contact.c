/* Comparing contacts. */
#include "prov/rail/contact.h"

#include <string.h>

static size_t host_size(const union rt_sockaddr *address)
{
	return address->any.sa_family == AF_INET ? sizeof(address->v4.sin_addr)
						 : sizeof(address->v6.sin6_addr);
}

static const uint8_t *host_of(const union rt_sockaddr *address)
{
	return address->any.sa_family == AF_INET ? (const uint8_t *)&address->v4.sin_addr
						 : address->v6.sin6_addr.s6_addr;
}

/* The longer it is, the likelier that the two are on one subnet. */
static unsigned int common_prefix(const union rt_sockaddr *first, const union rt_sockaddr *second)
{
	const uint8_t *a = host_of(first), *b = host_of(second);
	unsigned int bits = 0;

	while (bits < 8 * host_size(first) && !((a[bits / 8] ^ b[bits / 8]) & 0x80 >> bits % 8))
		bits++;
	return bits;
}

unsigned int rt_contact_nearness(const struct rt_rail_contact *own,
				 const struct rt_rail_contact *other)
{
	if (own->kind != other->kind || own->is_ip != other->is_ip ||
	    (other->provider[0] &&
	     memcmp(own->provider, other->provider, sizeof(own->provider)) != 0))
		return 0;
	if (!own->is_ip)
		return 1;
	if (own->name.ip.any.sa_family != other->name.ip.any.sa_family)
		return 0;
	return 1 + common_prefix(&own->name.ip, &other->name.ip);
}

bool rt_sockaddr_same_host(const union rt_sockaddr *first, const union rt_sockaddr *second)
{
	return first->any.sa_family != AF_UNSPEC && first->any.sa_family == second->any.sa_family &&
	       memcmp(host_of(first), host_of(second), host_size(first)) == 0;
}

bool rt_sockaddr_is_wildcard(const union rt_sockaddr *address)
{
	return rt_sockaddr_same_host(
		address, &(union rt_sockaddr){.v6.sin6_family = address->any.sa_family});
}

void rt_sockaddr_replace_wildcard(union rt_sockaddr *address, const union rt_sockaddr *host)
{
	/* The port is at one offset in both families. */
	in_port_t port = address->v4.sin_port;

	if (!rt_sockaddr_is_wildcard(address))
		return;
	*address = *host;
	address->v4.sin_port = port;
}
