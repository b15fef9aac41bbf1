/* Authorization keys, as applications give them. */
#ifndef RT_API_AUTH_KEY_H
#define RT_API_AUTH_KEY_H

#include <rdma/fabric.h>

#include "prov/rail/address.h"

/* Leaves `digest` as it is if the size is 0. A key that is missing or too long is logged. */
int rt_auth_key_read(const uint8_t *key, size_t size, struct rt_secret *digest);

/* Gives an entry of fi_getinfo the keys of the hints, which fit. */
int rt_auth_key_copy_hints(const struct fi_info *hints, struct fi_info *info);

#endif
