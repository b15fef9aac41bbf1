/* Opening and joining them, and their calls. */
#include "fabtests/common/members.h"

struct node *members[MEMBERS_MAX];
size_t member_count;

void member_join(struct node *node, fi_addr_t first, fi_addr_t last)
{
	struct fi_av_set_attr attr = {.start_addr = first, .end_addr = last, .stride = 1};
	struct fid_av_set *set = NULL;
	fi_addr_t address;

	if (fi_av_set(node->av, &attr, &set, NULL))
		give_up("expected an AV set");
	assert_ok(fi_av_set_addr(set, &address));
	assert_ok(fi_join_collective(node->ep, address, set, 0, &node->group, node));
	assert_ok(fi_close(&set->fid));
}

int await_join(struct node *node)
{
	struct fi_eq_err_entry error = {0};
	int64_t start = clock_now();
	struct fi_eq_entry entry;
	uint32_t event;
	ssize_t ret;

	while ((ret = fi_eq_read(node->eq, &event, &entry, sizeof(entry), 0)) == -FI_EAGAIN) {
		assert_in_time(start);
		fixture_progress();
	}
	if (ret == -FI_EAVAIL) {
		assert_int_equal(fi_eq_readerr(node->eq, &error, 0), sizeof(error));
		return error.err;
	}
	assert_int_equal(event, FI_JOIN_COMPLETE);
	assert_ptr_equal(entry.fid, &node->group->fid);
	assert_ptr_equal(entry.context, node);
	return 0;
}

void members_open(size_t count, const struct node_options *given)
{
	struct node_options options = given ? *given : (struct node_options){0};

	options.collectives = true;
	member_count = count;
	for (size_t i = 0; i < count; i++)
		members[i] = node_open(&options);
	for (size_t i = 0; i < count; i++) {
		for (size_t j = 0; j < count; j++)
			node_add(members[i], members[j]);
		member_join(members[i], 0, count - 1);
	}
	for (size_t i = 0; i < count; i++)
		assert_ok(await_join(members[i]));
}

struct fi_ratchet_request_ops *requests_of(struct node *node)
{
	struct fi_ratchet_request_ops *ops = NULL;

	assert_ok(fi_open_ops(&node->domain->fid, FI_RATCHET_REQUEST_OPS, 0, (void **)&ops, NULL));
	return ops;
}

ssize_t post_collective(struct node *node, const struct fi_ratchet_collective *call, void *context)
{
	fi_addr_t group = fi_mc_addr(node->group);

	switch (call->coll) {
	case FI_BARRIER:
		return fi_barrier(node->ep, group, context);
	case FI_BROADCAST:
		return fi_broadcast(node->ep, call->result, call->count, call->result_desc, group,
				    call->root_addr, call->datatype, 0, context);
	case FI_ALLREDUCE:
		return fi_allreduce(node->ep, call->buf, call->count, call->desc, call->result,
				    call->result_desc, group, call->datatype, call->op, 0, context);
	case FI_ALLGATHER:
		return fi_allgather(node->ep, call->buf, call->count, call->desc, call->result,
				    call->result_desc, group, call->datatype, 0, context);
	default:
		return fi_alltoall(node->ep, call->buf, call->count, call->desc, call->result,
				   call->result_desc, group, call->datatype, 0, context);
	}
}

struct fi_ratchet_request *init_collective(struct node *node, struct fi_ratchet_collective call,
					   void *context)
{
	struct fi_ratchet_request *request = NULL;

	call.size = sizeof(call);
	call.coll_addr = fi_mc_addr(node->group);
	assert_ok(requests_of(node)->collective_init(node->ep, &call, 0, context, &request));
	return request;
}
