/*
 * MPI needs an operation to move only at the next synchronization. So small ones are held, and
 * leave in one frame. And operands are copied if that is cheap, so that a local flush waits for
 * nothing.
 */
#include "util/mpi/transport/transfer.h"

#include <rdma/fi_atomic.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>

#include "util/mpi/abi/error.h"
#include "util/mpi/data/shape.h"
#include "util/mpi/transport/lock.h"

enum {
	/* Copying this much takes a small part of a round trip over a network. */
	STAGED_MAX = 64 * 1024,
	ALL_STAGED_MAX = 4 * 1024 * 1024,
};

static int fail(int rank, int error)
{
	return error == -FI_ENOMEM ? FAIL_FOR_MEMORY()
				   : FAIL(OTHER, "an operation on rank %d failed: %s", rank,
					  network_error_text(error));
}

int transfer_take_error(struct target *target)
{
	if (!target->has_failed)
		return 0;
	target->has_failed = false;
	target->reports++;
	target->traffic->failed_count--;
	return fail(target->rank, target->error);
}

int transfer_wait_for(struct target *target, uint64_t count)
{
	uint8_t reports = target->reports;
	struct wait wait = {0};

	while (!target_has_ended(target, count))
		progress_step(&wait);
	if (!target->has_failed && target->reports != reports)
		return fail(target->rank, target->error);
	return transfer_take_error(target);
}

/* Another thread may do the same while this one waits. */
static int connect_to(struct target *target)
{
	struct fi_ratchet_handle *handle = NULL;
	struct wait wait = {0};
	int ret = 0;

	while (!target->is_connected &&
	       (ret = network.mapped->open(network.ep, target->address, target->control.key,
					   &handle)) == -FI_EAGAIN)
		progress_step(&wait);
	if (target->is_connected)
		return 0;
	if (ret && ret != -FI_EOPNOTSUPP)
		return fail(target->rank, ret);
	target->is_connected = true;
	target->control.handle = handle;
	if (handle && target->data.key == target->control.key) {
		target->data.handle = handle;
		target->path = PATH_MAPPED;
	}
	return 0;
}

void transfer_disconnect(struct target *target)
{
	if (target->control.handle)
		network.mapped->close(target->control.handle);
}

static bool is_strided(const struct transfer *transfer)
{
	return transfer->remote_layout || transfer->source_layout || transfer->result_layout;
}

/* `whole` takes the remote layout if that is contiguous. */
static struct fi_ratchet_strided describe(const struct transfer *transfer,
					  struct fi_ratchet_layout *whole)
{
	if (!transfer->remote_layout)
		*whole = (struct fi_ratchet_layout){.block_length = transfer->length};
	return (struct fi_ratchet_strided){
		.size = sizeof(struct fi_ratchet_strided),
		.datatype = transfer->datatype,
		.op = transfer->op,
		.addr = transfer->address,
		.remote_layout = transfer->remote_layout ? transfer->remote_layout : whole,
		.buf = transfer->source,
		.buf_layout = transfer->source_layout,
		.result = transfer->result,
		.result_layout = transfer->result_layout,
	};
}

static int apply_strided(struct fi_ratchet_handle *handle, const struct transfer *transfer)
{
	struct fi_ratchet_layout whole;
	struct fi_ratchet_strided call = describe(transfer, &whole);

	if (transfer->kind == TRANSFER_ATOMIC)
		return network.mapped->atomic_strided(handle, &call);
	return transfer->fetches ? network.mapped->read_strided(handle, &call)
				 : network.mapped->write_strided(handle, &call);
}

/* It may be long, and handles are thread-safe. */
static int apply(struct fi_ratchet_handle *handle, const struct transfer *transfer)
{
	int ret;

	lock_release();
	if (is_strided(transfer))
		ret = apply_strided(handle, transfer);
	else if (transfer->kind == TRANSFER_ATOMIC)
		ret = network.mapped->atomic(handle, transfer->address, transfer->datatype,
					     transfer->op, transfer->count, transfer->source,
					     transfer->compare, transfer->result);
	else if (transfer->fetches)
		ret = network.mapped->read(handle, transfer->address, transfer->result,
					   transfer->length);
	else
		ret = network.mapped->write(handle, transfer->address, transfer->source,
					    transfer->length);
	lock_take();
	return ret;
}

static ssize_t post_strided(const struct transfer *transfer, uint64_t key, struct pending *pending,
			    uint64_t flags)
{
	struct fi_ratchet_layout whole;
	struct fi_ratchet_strided call = describe(transfer, &whole);

	call.dest_addr = pending->target->address;
	call.key = key;
	call.context = pending;
	if (transfer->kind == TRANSFER_ATOMIC)
		return network.strided->atomic(network.ep, &call, flags);
	return transfer->fetches ? network.strided->read(network.ep, &call, flags)
				 : network.strided->write(network.ep, &call, flags);
}

static ssize_t post_rma(const struct transfer *transfer, uint64_t key, struct pending *pending,
			uint64_t flags)
{
	struct iovec local = {transfer->fetches ? transfer->result : (void *)transfer->source,
			      transfer->length};
	struct fi_rma_iov remote = {transfer->address, transfer->length, key};
	struct fi_msg_rma message = {.msg_iov = &local,
				     .iov_count = 1,
				     .addr = pending->target->address,
				     .rma_iov = &remote,
				     .rma_iov_count = 1,
				     .context = pending};

	return transfer->fetches ? fi_readmsg(network.ep, &message, flags)
				 : fi_writemsg(network.ep, &message, flags);
}

static ssize_t post_atomic(const struct transfer *transfer, uint64_t key, struct pending *pending,
			   uint64_t flags)
{
	struct fi_ioc operands = {(void *)transfer->source, transfer->count};
	struct fi_ioc compares = {(void *)transfer->compare, transfer->count};
	struct fi_ioc results = {transfer->result, transfer->count};
	struct fi_rma_ioc remote = {transfer->address, transfer->count, key};
	struct fi_msg_atomic message = {.msg_iov = &operands,
					.iov_count = 1,
					.addr = pending->target->address,
					.rma_iov = &remote,
					.rma_iov_count = 1,
					.datatype = transfer->datatype,
					.op = transfer->op,
					.context = pending};

	if (transfer->compare)
		return fi_compare_atomicmsg(network.ep, &message, &compares, NULL, 1, &results,
					    NULL, 1, flags);
	return transfer->fetches
		       ? fi_fetch_atomicmsg(network.ep, &message, &results, NULL, 1, flags)
		       : fi_atomicmsg(network.ep, &message, flags);
}

static int post(const struct transfer *transfer, uint64_t key, struct pending *pending,
		uint64_t flags)
{
	struct target *target = pending->target;
	struct wait wait = {0};
	ssize_t ret;

	for (;;) {
		if (is_strided(transfer))
			ret = post_strided(transfer, key, pending, flags);
		else if (transfer->kind == TRANSFER_ATOMIC)
			ret = post_atomic(transfer, key, pending, flags);
		else
			ret = post_rma(transfer, key, pending, flags);
		if (ret != -FI_EAGAIN)
			break;
		progress_step(&wait);
	}
	if (ret)
		return fail(target->rank, (int)ret);
	target->posted++;
	target->traffic->outstanding++;
	/* Behind another, the provider holds even those without FI_MORE. */
	progress.is_holding |= flags || target->posted - target->ended > 1;
	progress.is_urgent |= transfer->kind != TRANSFER_ATOMIC || transfer->fetches ||
			      transfer->op == FI_ATOMIC_WRITE;
	return 0;
}

static int post_staged(struct target *target, uint64_t key, const struct transfer *transfer)
{
	struct pending *pending = malloc(sizeof(*pending) + transfer->length);
	struct transfer staged = *transfer;
	int ret;

	if (!pending)
		return FAIL_FOR_MEMORY();
	*pending = (struct pending){target, transfer->length};
	layout_gather(pending + 1, transfer->source, transfer->source_layout, transfer->length);
	staged.source = pending + 1;
	staged.source_layout = NULL;
	ret = post(&staged, key, pending, FI_MORE);
	if (ret)
		free(pending);
	else
		progress.staged += transfer->length;
	return ret;
}

static int post_cheapest(struct target *target, uint64_t key, const struct transfer *transfer)
{
	int ret;

	if (!transfer->fetches && transfer->length <= network.inject_size && !is_strided(transfer))
		return post(transfer, key, &target->pending, FI_INJECT | FI_MORE);
	if (!transfer->fetches && transfer->length <= STAGED_MAX &&
	    progress.staged < ALL_STAGED_MAX)
		return post_staged(target, key, transfer);
	ret = post(transfer, key, &target->pending, 0);
	/* Programs rely on a rank's operations on itself ending at once, as in every library. */
	if (!ret && target->is_self)
		return transfer_wait_for(target, target->posted);
	if (!ret) {
		target->borrowed = target->posted;
		target->traffic->has_borrowed = true;
	}
	return ret;
}

int transfer_start(struct target *target, struct remote *remote, const struct transfer *transfer)
{
	struct wait wait = {0};
	int ret = target->is_connected ? 0 : connect_to(target);

	if (ret)
		return ret;
	if (!remote->handle)
		return post_cheapest(target, remote->key, transfer);
	while ((ret = apply(remote->handle, transfer)) == -FI_EAGAIN)
		progress_step(&wait);
	/* The datatype is a NIC's. */
	if (ret == -FI_EOPNOTSUPP)
		return post_cheapest(target, remote->key, transfer);
	return ret ? fail(target->rank, ret) : 0;
}
