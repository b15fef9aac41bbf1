/* The checks of a strided call, whether it is posted or applied at once. */
#ifndef RT_API_CALL_STRIDED_H
#define RT_API_CALL_STRIDED_H

#include "prov/api/objects.h"
#include "prov/proto/strided.h"

struct rt_strided_call {
	/* FI_RMA or FI_ATOMIC, with FI_READ or FI_WRITE. */
	uint64_t kind;
	struct rt_strided_post layouts;
	/* Of the remote layout. */
	struct rt_extent extent;
};

/* `kind` is FI_ATOMIC, or FI_RMA with its direction. */
int rt_strided_call_read(const struct rt_endpoint *endpoint, const struct fi_ratchet_strided *given,
			 uint64_t kind, struct rt_strided_call *call);

#endif
