/* fi_ext_ratchet.h's strided RMA and atomics. */
#include "prov/api/call/strided.h"

#include "prov/api/call/post.h"
#include "prov/api/call/tables.h"
#include "prov/api/extensions.h"
#include "prov/api/pairs.h"

static int measure(const struct fi_ratchet_layout *layout, size_t element_size,
		   struct rt_extent *extent)
{
	if (layout->blocks ? layout->block_count > FI_RATCHET_BLOCKS_MAX
			   : layout->dimension_count > FI_RATCHET_DIMENSIONS_MAX)
		return -FI_EMSGSIZE;
	if (!rt_layout_measure(layout, extent) || extent->length > RT_MESSAGE_MAX)
		return -FI_EMSGSIZE;
	return extent->length_bits % element_size ? -FI_EINVAL : 0;
}

static int check_local(const struct rt_endpoint *endpoint, const void *buffer,
		       const void *descriptor, const struct fi_ratchet_layout *layout,
		       size_t element_size, size_t length)
{
	struct rt_extent extent;
	int ret;

	if (endpoint->domain->has_hmem && rt_hmem_is_on_gpu(descriptor))
		return -FI_EOPNOTSUPP;
	/* A layout from NULL has absolute addresses. */
	if (!layout)
		return buffer || !length ? 0 : -FI_EINVAL;
	ret = measure(layout, element_size, &extent);
	return ret || extent.length == length ? ret : -FI_EMSGSIZE;
}

static int check_pair(const struct rt_endpoint *endpoint, const struct fi_ratchet_strided *given,
		      uint64_t *kind)
{
	bool fetches = given->result || given->result_layout;

	*kind |= fetches ? FI_READ : FI_WRITE;
	return rt_pair_offered(endpoint->pairs, fetches ? RT_CALL_FETCH : RT_CALL_PLAIN,
			       given->datatype, given->op)
		       ? 0
		       : -FI_EOPNOTSUPP;
}

int rt_strided_call_read(const struct rt_endpoint *endpoint, const struct fi_ratchet_strided *given,
			 uint64_t kind, struct rt_strided_call *call)
{
	struct rt_strided_post *layouts = &call->layouts;
	size_t size = 1;
	int ret = 0;

	if (given->size < RT_FIRST_SIZE(fi_ratchet_strided, context) || !given->remote_layout)
		return -FI_EINVAL;
	if (rt_has_unknown_fields(given, given->size, sizeof(*given)))
		return -FI_E2BIG;
	if (kind == FI_ATOMIC) {
		ret = check_pair(endpoint, given, &kind);
		size = ret ? 1 : rt_datatypes[given->datatype].size;
	}
	if (!ret)
		ret = measure(given->remote_layout, size, &call->extent);
	if (!ret && (kind & FI_ATOMIC) && !call->extent.length)
		ret = -FI_EMSGSIZE;
	call->kind = kind;
	*layouts = (struct rt_strided_post){.address = given->addr, .remote = given->remote_layout};
	if (!ret && (rt_rights_for(kind, given->op) & RT_RECORD_WRITES)) {
		layouts->source = given->buf;
		layouts->source_layout = given->buf_layout;
		ret = check_local(endpoint, given->buf, given->desc, given->buf_layout, size,
				  call->extent.length);
	}
	if (!ret && (kind & FI_READ)) {
		layouts->result = given->result;
		layouts->result_layout = given->result_layout;
		ret = check_local(endpoint, given->result, given->result_desc, given->result_layout,
				  size, call->extent.length);
	}
	return ret;
}

/*
 * The target checks the range that the layout spans. If its elements are not all aligned alike, it
 * checks the same range less a byte too, so that a device which needs alignment refuses one of
 * them.
 */
static size_t name_ranges(const struct fi_ratchet_strided *given,
			  const struct rt_strided_call *call, struct fi_rma_iov ranges[2])
{
	const struct rt_extent *extent = &call->extent;

	ranges[0] =
		(struct fi_rma_iov){given->addr + (uint64_t)extent->low, extent->span, given->key};
	ranges[1] = (struct fi_rma_iov){ranges[0].addr + 1, extent->span - 1, given->key};
	return 1 + ((call->kind & FI_ATOMIC) &&
		    extent->offset_bits % rt_datatypes[given->datatype].size);
}

static ssize_t post(struct fid_ep *ep, const struct fi_ratchet_strided *given, uint64_t kind,
		    uint64_t flags)
{
	struct rt_endpoint *endpoint = rt_object(endpoint, ep);
	struct rt_strided_call call;
	struct fi_rma_iov ranges[2];
	struct rt_post post;
	int ret = rt_strided_call_read(endpoint, given, kind, &call);

	flags = rt_transmit_flags(ep, flags);
	if (!ret && (flags & (~RT_TRANSMIT_FLAGS | FI_INJECT | FI_REMOTE_CQ_DATA)))
		ret = -FI_EBADFLAGS;
	if (ret)
		return rt_refuse(ep, ret);
	/* With no bytes it is an ordinary call. */
	rt_post_init(&post, flags | call.kind | (call.extent.length ? RT_STRIDED : 0),
		     given->dest_addr, given->context, 0);
	post.length = call.extent.length;
	post.strided = &call.layouts;
	post.remote = ranges;
	post.remote_count = name_ranges(given, &call, ranges);
	if (kind == FI_ATOMIC) {
		post.datatype = (uint8_t)given->datatype;
		post.op = (uint8_t)given->op;
	}
	return rt_submit(&endpoint->engine, &post);
}

static ssize_t post_write(struct fid_ep *ep, const struct fi_ratchet_strided *call, uint64_t flags)
{
	return post(ep, call, FI_RMA | FI_WRITE, flags);
}

static ssize_t post_read(struct fid_ep *ep, const struct fi_ratchet_strided *call, uint64_t flags)
{
	return post(ep, call, FI_RMA | FI_READ, flags);
}

static ssize_t post_atomic(struct fid_ep *ep, const struct fi_ratchet_strided *call, uint64_t flags)
{
	return post(ep, call, FI_ATOMIC, flags);
}

struct fi_ratchet_strided_ops rt_strided_ops = {
	.size = sizeof(struct fi_ratchet_strided_ops),
	.write = post_write,
	.read = post_read,
	.atomic = post_atomic,
};
