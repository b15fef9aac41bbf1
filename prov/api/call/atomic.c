/* fi_atomic(3). The engine counts in bytes, so element counts are converted here. */
#include "prov/api/call/post.h"

#include "prov/api/call/tables.h"
#include "prov/api/pairs.h"

struct elements {
	const struct fi_ioc *ioc;
	size_t count;
	void **descriptors;
};

/* The buffers that only fetching and comparing calls have. */
struct extras {
	enum rt_call call;
	struct elements result;
	struct elements compare;
};

/* Where a call without an fi_msg_atomic aims, and what it does there. */
struct aim {
	fi_addr_t destination;
	uint64_t address;
	uint64_t key;
	enum fi_datatype datatype;
	enum fi_op op;
	void *context;
};

/* Saturates far past every limit, yet low enough that a few such lengths can be added. */
static size_t bytes_of(size_t count, size_t size)
{
	return rt_min(count, RT_MESSAGE_MAX + 1) * size;
}

/* Returns false unless the elements fit the limit and hold exactly `length` bytes. */
static RT_INLINE bool convert(struct elements elements, size_t size, size_t length,
			      struct iovec iov[RT_IOV_LIMIT], struct rt_buffers *buffers)
{
	if (elements.count > RT_IOV_LIMIT)
		return false;
	for (size_t i = 0; i < elements.count; i++) {
		iov[i] =
			(struct iovec){elements.ioc[i].addr, bytes_of(elements.ioc[i].count, size)};
		length -= iov[i].iov_len;
	}
	*buffers = (struct rt_buffers){iov, elements.count, elements.descriptors};
	return !length;
}

/* Returns the length in bytes, or 0 if there are too many ranges. */
static RT_INLINE size_t convert_remote(const struct fi_msg_atomic *message, size_t size,
				       struct fi_rma_iov remote[RT_IOV_LIMIT], size_t *count)
{
	size_t length = 0;

	if (message->rma_iov_count > RT_IOV_LIMIT)
		return 0;
	for (size_t i = 0; i < message->rma_iov_count; i++) {
		const struct fi_rma_ioc *range = &message->rma_iov[i];

		if (!range->count)
			continue;
		remote[*count] =
			(struct fi_rma_iov){range->addr, bytes_of(range->count, size), range->key};
		length += remote[(*count)++].len;
	}
	return length;
}

static RT_INLINE bool is_one_run(struct elements elements, size_t count)
{
	return elements.count == 1 && elements.ioc->count == count;
}

static RT_INLINE bool starts_on_gpu(struct elements elements)
{
	return elements.count && elements.descriptors && rt_hmem_is_on_gpu(*elements.descriptors);
}

static RT_INLINE bool is_on_host(struct fid_ep *ep, struct elements operands,
				 const struct extras *extras)
{
	return __builtin_expect(!rt_object(endpoint, ep)->domain->has_hmem, true) ||
	       !(starts_on_gpu(operands) || starts_on_gpu(extras->result) ||
		 starts_on_gpu(extras->compare));
}

/* Returns 0 unless the pair is offered, and so many elements make a short atomic. */
static RT_INLINE size_t length_if_short(struct fid_ep *ep, enum rt_call call, unsigned int datatype,
					unsigned int op, size_t count)
{
	size_t size = datatype < RT_DATATYPE_COUNT && op < RT_OP_COUNT
			      ? rt_object(endpoint, ep)->word_sizes[call][datatype][op]
			      : 0;

	if (__builtin_expect(count == 1, true))
		return size;
	return count <= sizeof(uint64_t) && count * size <= sizeof(uint64_t) ? count * size : 0;
}

/* Returns 0 unless it is a short atomic. */
static RT_INLINE size_t short_length(struct fid_ep *ep, const struct fi_msg_atomic *message,
				     const struct extras *extras, uint64_t flags)
{
	struct elements operands = {message->msg_iov,
				    message->op == FI_ATOMIC_READ ? 0 : message->iov_count,
				    message->desc};
	size_t count = message->rma_iov_count == 1 ? message->rma_iov->count : 0;

	return !(flags & ~(RT_TRANSMIT_DEFAULTS | FI_MORE)) && is_on_host(ep, operands, extras) &&
			       (message->op == FI_ATOMIC_READ || is_one_run(operands, count)) &&
			       (extras->call == RT_CALL_PLAIN ||
				is_one_run(extras->result, count)) &&
			       (extras->call != RT_CALL_COMPARE ||
				is_one_run(extras->compare, count))
		       ? length_if_short(ep, extras->call, message->datatype, message->op, count)
		       : 0;
}

static RT_INLINE ssize_t post_short(struct fid_ep *ep, const struct fi_msg_atomic *message,
				    const struct extras *extras, uint64_t flags, size_t length)
{
	const struct fi_rma_ioc *range = message->rma_iov;
	struct rt_short_atomic atomic = {
		.flags = flags | FI_ATOMIC | (extras->call == RT_CALL_PLAIN ? FI_WRITE : FI_READ),
		.destination = message->addr,
		.context = message->context,
		.key = range->key,
		.address = range->addr,
		.operand = message->op == FI_ATOMIC_READ ? NULL : message->msg_iov->addr,
		.compare = extras->call == RT_CALL_COMPARE ? extras->compare.ioc->addr : NULL,
		.result = extras->call == RT_CALL_PLAIN ? NULL : extras->result.ioc->addr,
		.length = (uint32_t)length,
		.count = (uint8_t)range->count,
		.datatype = (uint8_t)message->datatype,
		.op = (uint8_t)message->op,
	};

	return rt_submit_short(&rt_object(endpoint, ep)->engine, &atomic, extras->call);
}

static RT_NOINLINE RT_FLATTEN ssize_t post_long(struct fid_ep *ep,
						const struct fi_msg_atomic *message,
						const struct extras *extras, uint64_t flags)
{
	struct iovec source[RT_IOV_LIMIT], compare[RT_IOV_LIMIT], result[RT_IOV_LIMIT];
	struct elements operands = {message->msg_iov, message->iov_count, message->desc};
	struct fi_rma_iov remote[RT_IOV_LIMIT];
	struct rt_post post;
	size_t size;

	if (!rt_pair_offered(rt_object(endpoint, ep)->pairs, extras->call, message->datatype,
			     message->op))
		return rt_refuse(ep, -FI_EOPNOTSUPP);
	rt_post_init(&post, flags, message->addr, message->context, message->data);
	post.datatype = (uint8_t)message->datatype;
	post.op = (uint8_t)message->op;
	post.remote = remote;
	size = rt_datatypes[message->datatype].size;
	post.length = convert_remote(message, size, remote, &post.remote_count);
	if (!post.length)
		return rt_refuse(ep, -FI_EMSGSIZE);

	if (message->op == FI_ATOMIC_READ)
		post.flags &= ~(FI_INJECT | FI_REMOTE_CQ_DATA);
	else if (!convert(operands, size, post.length, source, &post.source))
		return rt_refuse(ep, -FI_EMSGSIZE);
	if (extras->call == RT_CALL_PLAIN)
		return rt_post(ep, &post, FI_ATOMIC | FI_WRITE);

	if (!convert(extras->result, size, post.length, result, &post.result) ||
	    (extras->call == RT_CALL_COMPARE &&
	     !convert(extras->compare, size, post.length, compare, &post.compare)))
		return rt_refuse(ep, -FI_EMSGSIZE);
	return rt_post(ep, &post, FI_ATOMIC | FI_READ);
}

static RT_INLINE ssize_t post_atomic(struct fid_ep *ep, const struct fi_msg_atomic *message,
				     const struct extras *extras, uint64_t flags)
{
	size_t length = short_length(ep, message, extras, flags);

	return length ? post_short(ep, message, extras, flags, length)
		      : post_long(ep, message, extras, flags);
}

/* The remote range is as long as the operands or, for a read, the results. */
static RT_INLINE ssize_t post_contiguous(struct fid_ep *ep, struct elements operands,
					 const struct aim *aim, const struct extras *extras,
					 uint64_t flags)
{
	struct elements measure = aim->op == FI_ATOMIC_READ ? extras->result : operands;
	struct fi_rma_ioc remote = {aim->address, 0, aim->key};
	struct fi_msg_atomic message = {
		.msg_iov = operands.ioc,
		.desc = operands.descriptors,
		.iov_count = operands.count,
		.addr = aim->destination,
		.rma_iov = &remote,
		.rma_iov_count = 1,
		.datatype = aim->datatype,
		.op = aim->op,
		.context = aim->context,
	};

	for (size_t i = 0; i < rt_min(measure.count, RT_IOV_LIMIT); i++)
		remote.count += bytes_of(measure.ioc[i].count, 1);
	return post_atomic(ep, &message, extras, flags);
}

static const struct extras no_extras = {.call = RT_CALL_PLAIN};

static RT_NOINLINE ssize_t post_long_buffers(struct fid_ep *ep, enum rt_call call,
					     struct fi_ioc operands, void *descriptor, void *result,
					     void *result_descriptor, struct aim aim,
					     uint64_t flags)
{
	struct fi_ioc results = {result, operands.count};
	struct extras extras = {.call = call,
				.result = {&results, call == RT_CALL_FETCH, &result_descriptor}};

	return post_contiguous(ep, (struct elements){&operands, 1, &descriptor}, &aim, &extras,
			       flags);
}

static RT_INLINE bool is_either_on_gpu(const void *descriptor, const void *other)
{
	return rt_hmem_is_on_gpu(descriptor) || rt_hmem_is_on_gpu(other);
}

/* The commonest calls have one buffer of each kind, and make no message if they are short. */
static RT_INLINE ssize_t post_buffers(struct fid_ep *ep, enum rt_call call, const void *buffer,
				      size_t count, void *descriptor, void *result,
				      void *result_descriptor, struct aim aim, uint64_t flags)
{
	struct rt_endpoint *endpoint = rt_object(endpoint, ep);
	size_t length = length_if_short(ep, call, aim.datatype, aim.op, count);

	if (length &&
	    !(__builtin_expect(endpoint->domain->has_hmem, false) &&
	      is_either_on_gpu(aim.op == FI_ATOMIC_READ ? NULL : descriptor, result_descriptor)))
		return rt_submit_short(
			&endpoint->engine,
			&(struct rt_short_atomic){
				.flags = flags | FI_ATOMIC |
					 (call == RT_CALL_PLAIN ? FI_WRITE : FI_READ),
				.destination = aim.destination,
				.context = aim.context,
				.key = aim.key,
				.address = aim.address,
				.operand = (void *)buffer,
				.result = result,
				.length = (uint32_t)length,
				.count = (uint8_t)count,
				.datatype = (uint8_t)aim.datatype,
				.op = (uint8_t)aim.op,
			},
			call);
	return post_long_buffers(ep, call, (struct fi_ioc){(void *)buffer, count}, descriptor,
				 result, result_descriptor, aim, flags);
}

static RT_INLINE ssize_t post_message(struct fid_ep *ep, const struct fi_msg_atomic *message,
				      const struct extras *extras, uint64_t flags)
{
	/* It would aim at a tagged receive, and the key would be a tag. */
	if (flags & FI_TAGGED)
		return rt_refuse(ep, -FI_EOPNOTSUPP);
	return post_atomic(ep, message, extras, rt_transmit_flags(ep, flags));
}

static RT_FLATTEN ssize_t plain_msg(struct fid_ep *ep, const struct fi_msg_atomic *message,
				    uint64_t flags)
{
	return post_message(ep, message, &no_extras, flags);
}

static RT_INLINE ssize_t plain_vector(struct fid_ep *ep, const struct fi_ioc *iov, void **desc,
				      size_t count, fi_addr_t destination, uint64_t address,
				      uint64_t key, enum fi_datatype datatype, enum fi_op op,
				      void *context)
{
	struct aim aim = {destination, address, key, datatype, op, context};

	return post_contiguous(ep, (struct elements){iov, count, desc}, &aim, &no_extras,
			       rt_transmit_defaults(ep));
}

static RT_FLATTEN ssize_t plain(struct fid_ep *ep, const void *buffer, size_t count, void *desc,
				fi_addr_t destination, uint64_t address, uint64_t key,
				enum fi_datatype datatype, enum fi_op op, void *context)
{
	return post_buffers(ep, RT_CALL_PLAIN, buffer, count, desc, NULL, NULL,
			    (struct aim){destination, address, key, datatype, op, context},
			    rt_transmit_defaults(ep));
}

static RT_FLATTEN ssize_t inject(struct fid_ep *ep, const void *buffer, size_t count,
				 fi_addr_t destination, uint64_t address, uint64_t key,
				 enum fi_datatype datatype, enum fi_op op)
{
	return post_buffers(ep, RT_CALL_PLAIN, buffer, count, NULL, NULL, NULL,
			    (struct aim){destination, address, key, datatype, op, NULL}, FI_INJECT);
}

static RT_FLATTEN ssize_t fetch_msg(struct fid_ep *ep, const struct fi_msg_atomic *message,
				    struct fi_ioc *results, void **result_desc, size_t result_count,
				    uint64_t flags)
{
	struct extras extras = {.call = RT_CALL_FETCH,
				.result = {results, result_count, result_desc}};

	return post_message(ep, message, &extras, flags);
}

static RT_INLINE ssize_t fetch_vector(struct fid_ep *ep, const struct fi_ioc *iov, void **desc,
				      size_t count, struct fi_ioc *results, void **result_desc,
				      size_t result_count, fi_addr_t destination, uint64_t address,
				      uint64_t key, enum fi_datatype datatype, enum fi_op op,
				      void *context)
{
	struct extras extras = {.call = RT_CALL_FETCH,
				.result = {results, result_count, result_desc}};
	struct aim aim = {destination, address, key, datatype, op, context};

	return post_contiguous(ep, (struct elements){iov, count, desc}, &aim, &extras,
			       rt_transmit_defaults(ep));
}

static RT_FLATTEN ssize_t fetch(struct fid_ep *ep, const void *buffer, size_t count, void *desc,
				void *result, void *result_desc, fi_addr_t destination,
				uint64_t address, uint64_t key, enum fi_datatype datatype,
				enum fi_op op, void *context)
{
	return post_buffers(ep, RT_CALL_FETCH, buffer, count, desc, result, result_desc,
			    (struct aim){destination, address, key, datatype, op, context},
			    rt_transmit_defaults(ep));
}

static ssize_t compare_msg(struct fid_ep *ep, const struct fi_msg_atomic *message,
			   const struct fi_ioc *compares, void **compare_desc, size_t compare_count,
			   struct fi_ioc *results, void **result_desc, size_t result_count,
			   uint64_t flags)
{
	struct extras extras = {RT_CALL_COMPARE,
				{results, result_count, result_desc},
				{compares, compare_count, compare_desc}};

	return post_message(ep, message, &extras, flags);
}

static RT_INLINE ssize_t compare_vector(struct fid_ep *ep, const struct fi_ioc *iov, void **desc,
					size_t count, const struct fi_ioc *compares,
					void **compare_desc, size_t compare_count,
					struct fi_ioc *results, void **result_desc,
					size_t result_count, fi_addr_t destination,
					uint64_t address, uint64_t key, enum fi_datatype datatype,
					enum fi_op op, void *context)
{
	struct extras extras = {RT_CALL_COMPARE,
				{results, result_count, result_desc},
				{compares, compare_count, compare_desc}};
	struct aim aim = {destination, address, key, datatype, op, context};

	return post_contiguous(ep, (struct elements){iov, count, desc}, &aim, &extras,
			       rt_transmit_defaults(ep));
}

static ssize_t compare(struct fid_ep *ep, const void *buffer, size_t count, void *desc,
		       const void *compared, void *compare_desc, void *result, void *result_desc,
		       fi_addr_t destination, uint64_t address, uint64_t key,
		       enum fi_datatype datatype, enum fi_op op, void *context)
{
	struct fi_ioc operands = {(void *)buffer, count}, compares = {(void *)compared, count};
	struct fi_ioc results = {result, count};

	return compare_vector(ep, &operands, &desc, 1, &compares, &compare_desc, 1, &results,
			      &result_desc, 1, destination, address, key, datatype, op, context);
}

static int valid(struct fid_ep *ep, enum rt_call call, enum fi_datatype datatype, enum fi_op op,
		 size_t *count)
{
	struct rt_endpoint *endpoint = rt_object(endpoint, ep);
	struct fi_atomic_attr attr;
	int ret = rt_pair_query(endpoint->domain, endpoint->pairs, call, datatype, op, &attr);

	if (!ret && count)
		*count = attr.count;
	return ret;
}

static int plain_valid(struct fid_ep *ep, enum fi_datatype datatype, enum fi_op op, size_t *count)
{
	return valid(ep, RT_CALL_PLAIN, datatype, op, count);
}

static int fetch_valid(struct fid_ep *ep, enum fi_datatype datatype, enum fi_op op, size_t *count)
{
	return valid(ep, RT_CALL_FETCH, datatype, op, count);
}

static int compare_valid(struct fid_ep *ep, enum fi_datatype datatype, enum fi_op op, size_t *count)
{
	return valid(ep, RT_CALL_COMPARE, datatype, op, count);
}

struct fi_ops_atomic rt_atomic_ops = {
	.size = sizeof(struct fi_ops_atomic),
	.write = plain,
	.writev = plain_vector,
	.writemsg = plain_msg,
	.inject = inject,
	.readwrite = fetch,
	.readwritev = fetch_vector,
	.readwritemsg = fetch_msg,
	.compwrite = compare,
	.compwritev = compare_vector,
	.compwritemsg = compare_msg,
	.writevalid = plain_valid,
	.readwritevalid = fetch_valid,
	.compwritevalid = compare_valid,
};
