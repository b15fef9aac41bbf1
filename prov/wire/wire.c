/* How refusals are shown to the application. */
#include "prov/wire/wire.h"

#include <rdma/fi_errno.h>

static const struct {
	int error;
	const char *text;
} refusals[RT_REFUSAL_END] = {
	[RT_REFUSAL_KEY] = {FI_EKEYREJECTED, "the target has no region with this key"},
	[RT_REFUSAL_RANGE] = {FI_EFAULT, "the range is outside the target's region"},
	[RT_REFUSAL_RIGHTS] = {FI_EACCES, "the target's region lacks the access right"},
	[RT_REFUSAL_PAIR] = {FI_EOPNOTSUPP, "the target has no such datatype and operation"},
	[RT_REFUSAL_LENGTH] = {FI_EMSGSIZE, "the length is not a count that the target accepts"},
	[RT_REFUSAL_LONG_DOUBLE] = {FI_EOPNOTSUPP, "the target's long double has another format"},
	[RT_REFUSAL_LOCK] = {FI_EREMOTEIO, "the target could not lock its shared memory"},
	[RT_REFUSAL_ALIGNMENT] = {FI_EINVAL, "the target's device needs aligned elements"},
	[RT_REFUSAL_ACTOR] = {FI_EOPNOTSUPP, "the target's GPU cannot update this datatype"},
	[RT_REFUSAL_GPU] = {FI_EIO, "a GPU failed to copy or update; its process says why"},
	[RT_REFUSAL_NIC] = {FI_EREMOTEIO, "a NIC failed, and it may or may not have applied this"},
};

int rt_refusal_errno(enum rt_refusal refusal)
{
	return refusals[refusal].error;
}

const char *rt_refusal_text(enum rt_refusal refusal)
{
	return refusals[refusal].text;
}
