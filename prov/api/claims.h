/* The host memory that this process has opened to remote writes, and in domains of which name. */
#ifndef RT_API_CLAIMS_H
#define RT_API_CLAIMS_H

#include <stdint.h>

#include "prov/base/list.h"

struct rt_claim {
	struct rt_list node;
	uintptr_t start;
	size_t length;
};

/* Fails, and says why, if a domain of another name has any of the memory. */
int rt_claim_add(struct rt_claim *claim, const char *domain);
void rt_claim_remove(struct rt_claim *claim);

#endif
