/* Where one rail of an endpoint can be reached. Contacts travel on the wire. */
#ifndef RT_RAIL_CONTACT_H
#define RT_RAIL_CONTACT_H

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>

union rt_sockaddr {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

enum rt_rail_kind {
	RT_RAIL_CONNECTED,
	/* Its connection data is too small for an rt_cm_data. */
	RT_RAIL_CONNECTED_NARROW,
	RT_RAIL_CONNECTIONLESS,
	RT_RAIL_LOCAL,
};

struct rt_rail_contact {
	/* Empty in one from an address, which has no room for it. */
	char provider[16];
	uint8_t kind;
	uint8_t is_ip;
	/* It carries frames only to peers that no other rail reaches. */
	uint8_t is_standby;
	uint8_t reserved[5];
	union {
		union rt_sockaddr ip;
		uint64_t identity;
		/* As the core provider's fi_getname gave it. */
		uint8_t bytes[104];
	} name;
};

_Static_assert(sizeof(struct rt_rail_contact) == 128, "a contact has no padding");

/* Zero if a rail with the first cannot connect to the second. The higher, the likelier to work. */
unsigned int rt_contact_nearness(const struct rt_rail_contact *own,
				 const struct rt_rail_contact *other);

/* Compares the IP addresses, and not the ports. */
bool rt_sockaddr_same_host(const union rt_sockaddr *first, const union rt_sockaddr *second);
bool rt_sockaddr_is_wildcard(const union rt_sockaddr *address);

/* Keeps the port. */
void rt_sockaddr_replace_wildcard(union rt_sockaddr *address, const union rt_sockaddr *host);

#endif
