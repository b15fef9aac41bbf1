/* An endpoint's address: what fi_getname returns, and all that first contact needs. */
#ifndef RT_RAIL_ADDRESS_H
#define RT_RAIL_ADDRESS_H

#include "prov/rail/contact.h"

enum {
	RT_ADDRESS_VERSION = 1,
	RT_ADDRESS_CONTACTS = 3,
};

enum rt_contact {
	RT_CONTACT_NONE = 0,
	RT_CONTACT_IPV4 = 4,
	RT_CONTACT_IPV6 = 6,
};

struct rt_secret {
	uint64_t words[2];
};

struct rt_address {
	uint8_t version;
	/* An rt_contact: what `ip` holds. */
	uint8_t contact;
	uint16_t port;
	union {
		uint32_t scope;
		/* With IPv4: the rt_rail_kind of each contact. */
		uint8_t kinds[RT_ADDRESS_CONTACTS];
	};
	/* Zero only in a source address that leaves the port to the endpoint. */
	uint64_t identity;
	/* A peer must present this. Zero for an open endpoint. Never log it. */
	struct rt_secret secret;
	union {
		uint8_t ip[16];
		/* IPv4 leaves room for more contacts. A port of 0 means that there is none. */
		struct {
			struct in_addr hosts[RT_ADDRESS_CONTACTS];
			uint16_t more_ports[RT_ADDRESS_CONTACTS - 1];
		};
	};
};

_Static_assert(sizeof(struct rt_address) == 48, "addresses have one length");

bool rt_address_valid(const struct rt_address *address);

static inline bool rt_address_is_open(const struct rt_address *address)
{
	return !(address->secret.words[0] | address->secret.words[1]);
}

/* Draws a random identity and secret. */
int rt_address_generate(struct rt_address *address);

/*
 * Builds the address of the open endpoint at a node and service, whose identity follows from them.
 * `flags` are those of fi_getinfo.
 */
int rt_address_resolve(const char *node, const char *service, uint64_t flags,
		       struct rt_address *address);

/* The identity of a scalable endpoint's receive context. That of context 0 is the endpoint's. */
uint64_t rt_address_context_identity(uint64_t identity, unsigned int context);

/* Derives an open endpoint's identity from its contact. */
void rt_address_identify(struct rt_address *address);

/* Makes this the only contact. */
void rt_address_set_contact(struct rt_address *address, const union rt_sockaddr *contact);

/* Does nothing if the address has no room for a contact of this kind. */
void rt_address_add_contact(struct rt_address *address, const struct rt_rail_contact *contact);

/* Returns false if the address has no contact at this index. */
bool rt_address_contact(const struct rt_address *address, size_t index,
			struct rt_rail_contact *contact);

/* Writes "fi_addr_ratchet://HOST:PORT/IDENTITY", without the secret, and returns as snprintf. */
int rt_address_format(const struct rt_address *address, char *text, size_t size);

#endif
