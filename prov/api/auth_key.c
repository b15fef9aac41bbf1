/* A key of any length is hashed to the 128 bits under which hellos are signed. */
#include "prov/api/auth_key.h"

#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <string.h>

#include "prov/api/limits.h"
#include "prov/base/log.h"
#include "prov/base/siphash.h"

int rt_auth_key_read(const uint8_t *key, size_t size, struct rt_secret *digest)
{
	if (!size)
		return 0;
	if (!key || size > RT_AUTH_KEY_MAX) {
		rt_warn("auth_key_size is %zu; it needs an auth_key, and may be at most %d\n", size,
			RT_AUTH_KEY_MAX);
		return -FI_EINVAL;
	}
	rt_siphash((const uint64_t[2]){0}, key, size, digest->words);
	return 0;
}

static int copy(const uint8_t *key, size_t size, uint8_t **to, size_t *to_size)
{
	if (!key || !size)
		return 0;
	*to = malloc(size);
	if (!*to)
		return -FI_ENOMEM;
	memcpy(*to, key, size);
	*to_size = size;
	return 0;
}

int rt_auth_key_copy_hints(const struct fi_info *hints, struct fi_info *info)
{
	const struct fi_domain_attr *domain = hints->domain_attr;
	const struct fi_ep_attr *endpoint = hints->ep_attr;
	int ret = 0;

	if (domain)
		ret = copy(domain->auth_key, domain->auth_key_size, &info->domain_attr->auth_key,
			   &info->domain_attr->auth_key_size);
	if (endpoint && !ret)
		ret = copy(endpoint->auth_key, endpoint->auth_key_size, &info->ep_attr->auth_key,
			   &info->ep_attr->auth_key_size);
	return ret;
}
