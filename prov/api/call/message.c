/* fi_msg(3) and fi_tagged(3). An untagged message is a tagged one on lists of its own. */
#include "prov/api/call/post.h"

#include "prov/api/call/tables.h"
#include "prov/engine/shared_receives.h"

#define RECEIVE_FLAGS (FI_COMPLETION | FI_MORE)
#define UNTAGGED_RECEIVE_FLAGS (RECEIVE_FLAGS | FI_MULTI_RECV)
#define TAGGED_RECEIVE_FLAGS (RECEIVE_FLAGS | FI_PEEK | FI_CLAIM | FI_DISCARD)

/* These mean nothing on a receive, but MPI libraries pass them. */
#define IGNORED_RECEIVE_FLAGS (RT_REDUNDANT_FLAGS | RT_COMPLETION_LEVELS | FI_REMOTE_CQ_DATA)

static ssize_t post_receive(struct fid_ep *ep, uint64_t kind, const struct fi_msg_tagged *message,
			    uint64_t flags)
{
	struct rt_endpoint *endpoint = rt_object(endpoint, ep);
	struct rt_receive_post post = {
		.flags = kind | rt_given_flags(&endpoint->receive, flags),
		.source = endpoint->directed_receives ? message->addr : FI_ADDR_UNSPEC,
		.context = message->context,
		.tag = message->tag,
		.ignore = message->ignore,
		.iov = message->msg_iov,
		.iov_count = message->iov_count,
	};

	if (flags & ~(kind == FI_TAGGED ? TAGGED_RECEIVE_FLAGS : UNTAGGED_RECEIVE_FLAGS))
		return -FI_EBADFLAGS;
	if ((flags & FI_DISCARD) && !(flags & (FI_PEEK | FI_CLAIM)))
		return -FI_EBADFLAGS;
	if (message->iov_count > RT_IOV_LIMIT)
		return -FI_EMSGSIZE;
	if ((flags & FI_MULTI_RECV) && message->iov_count != 1)
		return -FI_EINVAL;
	if (endpoint->domain->has_hmem &&
	    rt_hmem_locate(&(struct rt_buffers){post.iov, post.iov_count, message->desc},
			   &post.places))
		return -FI_EINVAL;
	if (!endpoint->srx)
		return rt_submit_receive(&endpoint->engine, &post);
	return endpoint == &endpoint->srx->base
		       ? rt_shared_receives_post(&endpoint->srx->receives, &post)
		       : -FI_EOPNOTSUPP;
}

static ssize_t post_send(struct fid_ep *ep, uint64_t kind, const struct fi_msg_tagged *message,
			 uint64_t flags)
{
	struct rt_post post;

	if (message->iov_count > RT_IOV_LIMIT)
		return rt_refuse(ep, -FI_EMSGSIZE);
	rt_post_init(&post, flags, message->addr, message->context, message->data);
	post.tag = message->tag;
	post.source = (struct rt_buffers){message->msg_iov, message->iov_count, message->desc};
	post.length = rt_iov_length(message->msg_iov, message->iov_count);
	return rt_post(ep, &post, kind | FI_SEND);
}

static ssize_t send_buffer(struct fid_ep *ep, uint64_t kind, const void *buffer, size_t length,
			   struct fi_msg_tagged message, uint64_t flags)
{
	struct iovec iov = {(void *)buffer, length};

	message.msg_iov = &iov;
	message.iov_count = 1;
	return post_send(ep, kind, &message, flags);
}

static uint64_t receive_defaults(struct fid_ep *ep)
{
	return rt_object(endpoint, ep)->receive.default_flags;
}

static struct fi_msg_tagged with_no_tag(const struct fi_msg *message)
{
	return (struct fi_msg_tagged){.msg_iov = message->msg_iov,
				      .desc = message->desc,
				      .iov_count = message->iov_count,
				      .addr = message->addr,
				      .context = message->context,
				      .data = message->data};
}

static ssize_t msg_recvmsg(struct fid_ep *ep, const struct fi_msg *message, uint64_t flags)
{
	struct fi_msg_tagged tagged = with_no_tag(message);

	return post_receive(ep, FI_MSG, &tagged, flags & ~IGNORED_RECEIVE_FLAGS);
}

static ssize_t msg_recvv(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count,
			 fi_addr_t source, void *context)
{
	struct fi_msg message = {iov, desc, count, source, context, 0};

	return msg_recvmsg(ep, &message, receive_defaults(ep));
}

static ssize_t msg_recv(struct fid_ep *ep, void *buffer, size_t length, void *desc,
			fi_addr_t source, void *context)
{
	struct iovec iov = {buffer, length};

	return msg_recvv(ep, &iov, &desc, 1, source, context);
}

static ssize_t msg_sendmsg(struct fid_ep *ep, const struct fi_msg *message, uint64_t flags)
{
	struct fi_msg_tagged tagged = with_no_tag(message);

	return post_send(ep, FI_MSG, &tagged, rt_transmit_flags(ep, flags));
}

static ssize_t msg_sendv(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count,
			 fi_addr_t destination, void *context)
{
	struct fi_msg message = {iov, desc, count, destination, context, 0};

	return msg_sendmsg(ep, &message, rt_transmit_defaults(ep));
}

static ssize_t msg_send(struct fid_ep *ep, const void *buffer, size_t length, void *desc,
			fi_addr_t destination, void *context)
{
	struct fi_msg_tagged message = {.desc = &desc, .addr = destination, .context = context};

	return send_buffer(ep, FI_MSG, buffer, length, message, rt_transmit_defaults(ep));
}

static ssize_t msg_senddata(struct fid_ep *ep, const void *buffer, size_t length, void *desc,
			    uint64_t data, fi_addr_t destination, void *context)
{
	struct fi_msg_tagged message = {
		.desc = &desc, .addr = destination, .context = context, .data = data};

	return send_buffer(ep, FI_MSG, buffer, length, message,
			   rt_transmit_defaults(ep) | FI_REMOTE_CQ_DATA);
}

static ssize_t msg_inject(struct fid_ep *ep, const void *buffer, size_t length,
			  fi_addr_t destination)
{
	struct fi_msg_tagged message = {.addr = destination};

	return send_buffer(ep, FI_MSG, buffer, length, message, FI_INJECT);
}

static ssize_t msg_injectdata(struct fid_ep *ep, const void *buffer, size_t length, uint64_t data,
			      fi_addr_t destination)
{
	struct fi_msg_tagged message = {.addr = destination, .data = data};

	return send_buffer(ep, FI_MSG, buffer, length, message, FI_INJECT | FI_REMOTE_CQ_DATA);
}

struct fi_ops_msg rt_msg_ops = {
	.size = sizeof(struct fi_ops_msg),
	.recv = msg_recv,
	.recvv = msg_recvv,
	.recvmsg = msg_recvmsg,
	.send = msg_send,
	.sendv = msg_sendv,
	.sendmsg = msg_sendmsg,
	.inject = msg_inject,
	.senddata = msg_senddata,
	.injectdata = msg_injectdata,
};

static ssize_t tagged_recvmsg(struct fid_ep *ep, const struct fi_msg_tagged *message,
			      uint64_t flags)
{
	return post_receive(ep, FI_TAGGED, message, flags & ~IGNORED_RECEIVE_FLAGS);
}

static ssize_t tagged_recvv(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count,
			    fi_addr_t source, uint64_t tag, uint64_t ignore, void *context)
{
	struct fi_msg_tagged message = {iov, desc, count, source, tag, ignore, context, 0};

	return post_receive(ep, FI_TAGGED, &message, receive_defaults(ep) & ~FI_MULTI_RECV);
}

static ssize_t tagged_recv(struct fid_ep *ep, void *buffer, size_t length, void *desc,
			   fi_addr_t source, uint64_t tag, uint64_t ignore, void *context)
{
	struct iovec iov = {buffer, length};

	return tagged_recvv(ep, &iov, &desc, 1, source, tag, ignore, context);
}

static ssize_t tagged_sendmsg(struct fid_ep *ep, const struct fi_msg_tagged *message,
			      uint64_t flags)
{
	return post_send(ep, FI_TAGGED, message, rt_transmit_flags(ep, flags));
}

static ssize_t tagged_sendv(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count,
			    fi_addr_t destination, uint64_t tag, void *context)
{
	struct fi_msg_tagged message = {iov, desc, count, destination, tag, 0, context, 0};

	return post_send(ep, FI_TAGGED, &message, rt_transmit_defaults(ep));
}

static ssize_t tagged_send(struct fid_ep *ep, const void *buffer, size_t length, void *desc,
			   fi_addr_t destination, uint64_t tag, void *context)
{
	struct fi_msg_tagged message = {
		.desc = &desc, .addr = destination, .tag = tag, .context = context};

	return send_buffer(ep, FI_TAGGED, buffer, length, message, rt_transmit_defaults(ep));
}

static ssize_t tagged_senddata(struct fid_ep *ep, const void *buffer, size_t length, void *desc,
			       uint64_t data, fi_addr_t destination, uint64_t tag, void *context)
{
	struct fi_msg_tagged message = {
		.desc = &desc, .addr = destination, .tag = tag, .context = context, .data = data};

	return send_buffer(ep, FI_TAGGED, buffer, length, message,
			   rt_transmit_defaults(ep) | FI_REMOTE_CQ_DATA);
}

static ssize_t tagged_inject(struct fid_ep *ep, const void *buffer, size_t length,
			     fi_addr_t destination, uint64_t tag)
{
	struct fi_msg_tagged message = {.addr = destination, .tag = tag};

	return send_buffer(ep, FI_TAGGED, buffer, length, message, FI_INJECT);
}

static ssize_t tagged_injectdata(struct fid_ep *ep, const void *buffer, size_t length,
				 uint64_t data, fi_addr_t destination, uint64_t tag)
{
	struct fi_msg_tagged message = {.addr = destination, .tag = tag, .data = data};

	return send_buffer(ep, FI_TAGGED, buffer, length, message, FI_INJECT | FI_REMOTE_CQ_DATA);
}

struct fi_ops_tagged rt_tagged_ops = {
	.size = sizeof(struct fi_ops_tagged),
	.recv = tagged_recv,
	.recvv = tagged_recvv,
	.recvmsg = tagged_recvmsg,
	.send = tagged_send,
	.sendv = tagged_sendv,
	.sendmsg = tagged_sendmsg,
	.inject = tagged_inject,
	.senddata = tagged_senddata,
	.injectdata = tagged_injectdata,
};
