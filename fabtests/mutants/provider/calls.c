/* The ten atomic calls and the three valid calls, each reduced to one description. */
#include "fabtests/mutants/provider/mutant.h"

#define ONE_BUFFER(memory, descriptor) \
	((struct buffers){&(struct fi_ioc){(void *)(memory), count}, &(descriptor), 1})

/* Posts a call that names one remote range, as long as its buffers. */
static ssize_t post_range(struct fid_ep *fid, struct call call, struct buffers operands,
			  fi_addr_t peer, uint64_t address, uint64_t key, enum fi_datatype datatype,
			  enum fi_op op, void *context)
{
	struct fi_rma_ioc range = {.addr = address, .count = SIZE_MAX, .key = key};

	call.message = (struct fi_msg_atomic){
		.msg_iov = operands.entries,
		.desc = operands.descriptors,
		.iov_count = operands.count,
		.addr = peer,
		.rma_iov = &range,
		.rma_iov_count = 1,
		.datatype = datatype,
		.op = op,
		.context = context,
	};
	return post_call(fid, &call);
}

static ssize_t base_single(struct fid_ep *fid, const void *operand, size_t count, void *descriptor,
			   fi_addr_t peer, uint64_t address, uint64_t key,
			   enum fi_datatype datatype, enum fi_op op, void *context)
{
	struct call call = {.family = FAMILY_BASE, .form = FORM_SINGLE};

	return post_range(fid, call, ONE_BUFFER(operand, descriptor), peer, address, key, datatype,
			  op, context);
}

static ssize_t base_vector(struct fid_ep *fid, const struct fi_ioc *operands, void **descriptors,
			   size_t count, fi_addr_t peer, uint64_t address, uint64_t key,
			   enum fi_datatype datatype, enum fi_op op, void *context)
{
	struct call call = {.family = FAMILY_BASE, .form = FORM_VECTOR};

	return post_range(fid, call, (struct buffers){operands, descriptors, count}, peer, address,
			  key, datatype, op, context);
}

static ssize_t base_message(struct fid_ep *fid, const struct fi_msg_atomic *message, uint64_t flags)
{
	struct call call = {
		.family = FAMILY_BASE, .form = FORM_MESSAGE, .message = *message, .flags = flags};

	return post_call(fid, &call);
}

static int base_valid(struct fid_ep *fid, enum fi_datatype datatype, enum fi_op op, size_t *count)
{
	return datatype_limit(FAMILY_BASE, datatype, op, count);
}

static ssize_t fetch_single(struct fid_ep *fid, const void *operand, size_t count, void *descriptor,
			    void *result, void *result_descriptor, fi_addr_t peer, uint64_t address,
			    uint64_t key, enum fi_datatype datatype, enum fi_op op, void *context)
{
	struct call call = {.family = FAMILY_FETCH,
			    .form = FORM_SINGLE,
			    .results = ONE_BUFFER(result, result_descriptor)};

	return post_range(fid, call, ONE_BUFFER(operand, descriptor), peer, address, key, datatype,
			  op, context);
}

static ssize_t fetch_vector(struct fid_ep *fid, const struct fi_ioc *operands, void **descriptors,
			    size_t count, struct fi_ioc *results, void **result_descriptors,
			    size_t result_count, fi_addr_t peer, uint64_t address, uint64_t key,
			    enum fi_datatype datatype, enum fi_op op, void *context)
{
	struct call call = {.family = FAMILY_FETCH,
			    .form = FORM_VECTOR,
			    .results = {results, result_descriptors, result_count}};

	return post_range(fid, call, (struct buffers){operands, descriptors, count}, peer, address,
			  key, datatype, op, context);
}

static ssize_t fetch_message(struct fid_ep *fid, const struct fi_msg_atomic *message,
			     struct fi_ioc *results, void **result_descriptors, size_t result_count,
			     uint64_t flags)
{
	struct call call = {.family = FAMILY_FETCH,
			    .form = FORM_MESSAGE,
			    .message = *message,
			    .results = {results, result_descriptors, result_count},
			    .flags = flags};

	return post_call(fid, &call);
}

static int fetch_valid(struct fid_ep *fid, enum fi_datatype datatype, enum fi_op op, size_t *count)
{
	return datatype_limit(FAMILY_FETCH, datatype, op, count);
}

static ssize_t compare_single(struct fid_ep *fid, const void *operand, size_t count,
			      void *descriptor, const void *compare, void *compare_descriptor,
			      void *result, void *result_descriptor, fi_addr_t peer,
			      uint64_t address, uint64_t key, enum fi_datatype datatype,
			      enum fi_op op, void *context)
{
	struct call call = {.family = FAMILY_COMPARE,
			    .form = FORM_SINGLE,
			    .compares = ONE_BUFFER(compare, compare_descriptor),
			    .results = ONE_BUFFER(result, result_descriptor)};

	return post_range(fid, call, ONE_BUFFER(operand, descriptor), peer, address, key, datatype,
			  op, context);
}

static ssize_t compare_vector(struct fid_ep *fid, const struct fi_ioc *operands, void **descriptors,
			      size_t count, const struct fi_ioc *compares,
			      void **compare_descriptors, size_t compare_count,
			      struct fi_ioc *results, void **result_descriptors,
			      size_t result_count, fi_addr_t peer, uint64_t address, uint64_t key,
			      enum fi_datatype datatype, enum fi_op op, void *context)
{
	struct call call = {.family = FAMILY_COMPARE,
			    .form = FORM_VECTOR,
			    .compares = {compares, compare_descriptors, compare_count},
			    .results = {results, result_descriptors, result_count}};

	return post_range(fid, call, (struct buffers){operands, descriptors, count}, peer, address,
			  key, datatype, op, context);
}

static ssize_t compare_message(struct fid_ep *fid, const struct fi_msg_atomic *message,
			       const struct fi_ioc *compares, void **compare_descriptors,
			       size_t compare_count, struct fi_ioc *results,
			       void **result_descriptors, size_t result_count, uint64_t flags)
{
	struct call call = {.family = FAMILY_COMPARE,
			    .form = FORM_MESSAGE,
			    .message = *message,
			    .compares = {compares, compare_descriptors, compare_count},
			    .results = {results, result_descriptors, result_count},
			    .flags = flags};

	return post_call(fid, &call);
}

static int compare_valid(struct fid_ep *fid, enum fi_datatype datatype, enum fi_op op,
			 size_t *count)
{
	return datatype_limit(FAMILY_COMPARE, datatype, op, count);
}

static ssize_t base_inject(struct fid_ep *fid, const void *operand, size_t count, fi_addr_t peer,
			   uint64_t address, uint64_t key, enum fi_datatype datatype, enum fi_op op)
{
	struct call call = {.family = FAMILY_BASE, .form = FORM_INJECT};
	void *descriptor = NULL;

	return post_range(fid, call, ONE_BUFFER(operand, descriptor), peer, address, key, datatype,
			  op, NULL);
}

struct fi_ops_atomic atomic_calls = {
	.size = sizeof(atomic_calls),
	.inject = base_inject,
	.write = base_single,
	.writev = base_vector,
	.writemsg = base_message,
	.writevalid = base_valid,
	.readwrite = fetch_single,
	.readwritev = fetch_vector,
	.readwritemsg = fetch_message,
	.readwritevalid = fetch_valid,
	.compwrite = compare_single,
	.compwritev = compare_vector,
	.compwritemsg = compare_message,
	.compwritevalid = compare_valid,
};
