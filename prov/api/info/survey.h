/* What the query extension says about rails and routes. */
#ifndef RT_API_INFO_SURVEY_H
#define RT_API_INFO_SURVEY_H

#include <rdma/fi_ext_ratchet.h>

int rt_query_rail(struct fid_domain *domain, size_t index, struct fi_ratchet_rail *rail);

int rt_explain_route(const struct fi_info *hints, char *text, size_t size);

#endif
