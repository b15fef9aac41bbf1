/* The tables of fi_ext_ratchet.h. */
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
bool rt_has_unknown_fields(const void *given, size_t size, size_t known_size);

int rt_query_rail(struct fid_domain *domain, size_t index, struct fi_ratchet_rail *rail);
int rt_explain_route(const struct fi_info *hints, char *text, size_t size);

extern struct fi_ratchet_query_ops rt_query_ops;
extern struct fi_ratchet_request_ops rt_request_ops;
extern struct fi_ratchet_group_ops rt_group_ops;

#endif
