/* fi_rma(3). */
#include "prov/api/call/post.h"

#include "prov/api/call/tables.h"

static size_t remote_length(const struct fi_msg_rma *message)
{
	size_t total = 0;

	for (size_t i = 0; i < message->rma_iov_count; i++)
		if (__builtin_add_overflow(total, message->rma_iov[i].len, &total))
			return SIZE_MAX;
	return total;
}

static ssize_t post_rma(struct fid_ep *ep, uint64_t direction, const struct fi_msg_rma *message,
			uint64_t flags)
{
	struct rt_buffers local = {message->msg_iov, message->iov_count, message->desc};
	struct rt_post post;

	rt_post_init(&post, flags, message->addr, message->context, message->data);
	post.remote = message->rma_iov;
	post.remote_count = message->rma_iov_count;
	if (local.count > RT_IOV_LIMIT || !post.remote_count || post.remote_count > RT_IOV_LIMIT)
		return rt_refuse(ep, -FI_EMSGSIZE);
	post.length = rt_iov_length(local.iov, local.count);
	if (post.length != remote_length(message))
		return rt_refuse(ep, -FI_EMSGSIZE);

	if (direction == FI_READ) {
		post.result = local;
		post.flags &= ~(FI_INJECT | FI_REMOTE_CQ_DATA);
	} else {
		post.source = local;
	}
	return rt_post(ep, &post, FI_RMA | direction);
}

/* The remote range is as long as the local buffers. */
static ssize_t post_contiguous(struct fid_ep *ep, uint64_t direction, struct fi_msg_rma message,
			       uint64_t address, uint64_t key, uint64_t flags)
{
	struct fi_rma_iov remote = {address, 0, key};

	if (message.iov_count > RT_IOV_LIMIT)
		return rt_refuse(ep, -FI_EMSGSIZE);
	remote.len = rt_iov_length(message.msg_iov, message.iov_count);
	message.rma_iov = &remote;
	message.rma_iov_count = 1;
	return post_rma(ep, direction, &message, flags);
}

static ssize_t write_buffer(struct fid_ep *ep, const void *buffer, size_t length,
			    struct fi_msg_rma message, uint64_t address, uint64_t key,
			    uint64_t flags)
{
	struct iovec iov = {(void *)buffer, length};

	message.msg_iov = &iov;
	message.iov_count = 1;
	return post_contiguous(ep, FI_WRITE, message, address, key, flags);
}

static ssize_t rma_readmsg(struct fid_ep *ep, const struct fi_msg_rma *message, uint64_t flags)
{
	return post_rma(ep, FI_READ, message, rt_transmit_flags(ep, flags));
}

static ssize_t rma_readv(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count,
			 fi_addr_t source, uint64_t address, uint64_t key, void *context)
{
	struct fi_msg_rma message = {.msg_iov = iov,
				     .desc = desc,
				     .iov_count = count,
				     .addr = source,
				     .context = context};

	return post_contiguous(ep, FI_READ, message, address, key, rt_transmit_defaults(ep));
}

static ssize_t rma_read(struct fid_ep *ep, void *buffer, size_t length, void *desc,
			fi_addr_t source, uint64_t address, uint64_t key, void *context)
{
	struct iovec iov = {buffer, length};

	return rma_readv(ep, &iov, &desc, 1, source, address, key, context);
}

static ssize_t rma_writemsg(struct fid_ep *ep, const struct fi_msg_rma *message, uint64_t flags)
{
	return post_rma(ep, FI_WRITE, message, rt_transmit_flags(ep, flags));
}

static ssize_t rma_writev(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count,
			  fi_addr_t destination, uint64_t address, uint64_t key, void *context)
{
	struct fi_msg_rma message = {.msg_iov = iov,
				     .desc = desc,
				     .iov_count = count,
				     .addr = destination,
				     .context = context};

	return post_contiguous(ep, FI_WRITE, message, address, key, rt_transmit_defaults(ep));
}

static ssize_t rma_write(struct fid_ep *ep, const void *buffer, size_t length, void *desc,
			 fi_addr_t destination, uint64_t address, uint64_t key, void *context)
{
	struct fi_msg_rma message = {.desc = &desc, .addr = destination, .context = context};

	return write_buffer(ep, buffer, length, message, address, key, rt_transmit_defaults(ep));
}

static ssize_t rma_writedata(struct fid_ep *ep, const void *buffer, size_t length, void *desc,
			     uint64_t data, fi_addr_t destination, uint64_t address, uint64_t key,
			     void *context)
{
	struct fi_msg_rma message = {
		.desc = &desc, .addr = destination, .context = context, .data = data};

	return write_buffer(ep, buffer, length, message, address, key,
			    rt_transmit_defaults(ep) | FI_REMOTE_CQ_DATA);
}

static ssize_t rma_inject(struct fid_ep *ep, const void *buffer, size_t length,
			  fi_addr_t destination, uint64_t address, uint64_t key)
{
	struct fi_msg_rma message = {.addr = destination};

	return write_buffer(ep, buffer, length, message, address, key, FI_INJECT);
}

static ssize_t rma_injectdata(struct fid_ep *ep, const void *buffer, size_t length, uint64_t data,
			      fi_addr_t destination, uint64_t address, uint64_t key)
{
	struct fi_msg_rma message = {.addr = destination, .data = data};

	return write_buffer(ep, buffer, length, message, address, key,
			    FI_INJECT | FI_REMOTE_CQ_DATA);
}

struct fi_ops_rma rt_rma_ops = {
	.size = sizeof(struct fi_ops_rma),
	.read = rma_read,
	.readv = rma_readv,
	.readmsg = rma_readmsg,
	.write = rma_write,
	.writev = rma_writev,
	.writemsg = rma_writemsg,
	.inject = rma_inject,
	.writedata = rma_writedata,
	.injectdata = rma_injectdata,
};
