/* What the provider offers, and how much of it. */
#ifndef RT_API_LIMITS_H
#define RT_API_LIMITS_H

#include <rdma/fabric.h>

#include "prov/base/settings.h"

#define RT_FABRIC_NAME "ratchet"
#define RT_DOMAIN_NAME "cpu"
#define RT_PROVIDER_VERSION FI_VERSION(0, 2)

#define RT_MESSAGE_MAX ((size_t)1 << 40)

enum {
	RT_DEFAULT_DEPTH = 4096,
	RT_DEPTH_MAX = 1 << 20,
	RT_AUTH_KEY_MAX = 256,
	/* Objects are limited only by memory and file descriptors. */
	RT_OBJECTS_ADVERTISED = 1024,
	RT_REGIONS_ADVERTISED = 1 << 20,
};

#define RT_COMPLETION_LEVELS \
	(FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE)
#define RT_TRANSMIT_DEFAULTS (FI_COMPLETION | FI_INJECT | RT_COMPLETION_LEVELS)
#define RT_RECEIVE_DEFAULTS (FI_COMPLETION | FI_MULTI_RECV)

#define RT_ORDERS_ALWAYS \
	(FI_ORDER_SAS | FI_ORDER_RAR | FI_ORDER_RAW | FI_ORDER_WAR | FI_ORDER_WAW | \
	 FI_ORDER_RMA_RAR | FI_ORDER_RMA_RAW | FI_ORDER_RMA_WAR | FI_ORDER_RMA_WAW | \
	 FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAR | FI_ORDER_ATOMIC_WAW)

/* Orders between messages and one-sided operations, which make the two share a lane. */
#define RT_ORDERS_ON_REQUEST (FI_ORDER_RAS | FI_ORDER_WAS | FI_ORDER_SAR | FI_ORDER_SAW)

#define RT_NIC_PREFIX "nic-"

enum {
	RT_DOMAIN_NAME_SIZE = sizeof(RT_NIC_PREFIX) + RT_RAIL_NAME_SIZE
};

#endif
