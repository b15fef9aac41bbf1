/* The tables of fi_ext_ratchet.h. */
#ifndef RT_API_EXTENSIONS_H
#define RT_API_EXTENSIONS_H

#include <rdma/fi_ext_ratchet.h>

/* The size that the first release gave a structure, which ended with this field. */
#define RT_FIRST_SIZE(type, field) \
	(offsetof(struct type, field) + sizeof(((struct type *)0)->field))

extern struct fi_ratchet_query_ops rt_query_ops;
extern struct fi_ratchet_request_ops rt_request_ops;
extern struct fi_ratchet_group_ops rt_group_ops;

#endif
