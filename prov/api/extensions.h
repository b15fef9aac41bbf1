/* The rule for the structures of fi_ext_ratchet.h, which grow. */
#ifndef RT_API_EXTENSIONS_H
#define RT_API_EXTENSIONS_H

#include <rdma/fi_ext_ratchet.h>
#include <stdbool.h>
#include <stdio.h>

/* The size that the first release gave a structure, which ended with this field. */
#define RT_FIRST_SIZE(type, field) \
	(offsetof(struct type, field) + sizeof(((struct type *)0)->field))

#define RT_PRINT(array, ...) snprintf(array, sizeof(array), __VA_ARGS__)

/* Whether a structure from a later header sets any field past those that this release knows. */
static inline bool rt_has_unknown_fields(const void *given, size_t size, size_t known_size)
{
	for (size_t i = known_size; i < size; i++)
		if (((const uint8_t *)given)[i])
			return true;
	return false;
}

#endif
