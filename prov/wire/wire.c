/* How NAKs are shown to the application. */
#include "prov/wire/wire.h"

#include <rdma/fi_errno.h>

static const struct {
	int error;
	const char *text;
} naks[RT_NAK_END] = {
	[RT_NAK_KEY] = {FI_EKEYREJECTED, "the target has no region with this key"},
	[RT_NAK_RANGE] = {FI_EFAULT, "the range is outside the target's region"},
	[RT_NAK_RIGHTS] = {FI_EACCES, "the target's region lacks the access right"},
	[RT_NAK_PAIR] = {FI_EOPNOTSUPP, "the target has no such datatype and operation"},
	[RT_NAK_LENGTH] = {FI_EMSGSIZE, "the length is not a count that the target accepts"},
	[RT_NAK_LONG_DOUBLE] = {FI_EOPNOTSUPP, "the target's long double has another format"},
	[RT_NAK_LOCK] = {FI_EREMOTEIO, "the target could not lock its shared memory"},
	[RT_NAK_ALIGNMENT] = {FI_EINVAL, "the target's device needs aligned elements"},
	[RT_NAK_ACTOR] = {FI_EOPNOTSUPP, "the target's GPU cannot update this datatype"},
	[RT_NAK_GPU] = {FI_EIO, "a GPU failed to copy or update; its process says why"},
	[RT_NAK_NIC] = {FI_EREMOTEIO, "a NIC failed, and it may or may not have applied this"},
};

int rt_nak_errno(enum rt_nak nak)
{
	return naks[nak].error;
}

const char *rt_nak_text(enum rt_nak nak)
{
	return naks[nak].text;
}
