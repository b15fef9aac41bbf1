/* RDMA and atomics. The origin's process plays the target's NIC, on the target's memory. */
#include <sched.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "fabtests/mock/nic/nic.h"
#include "util/common/fatal.h"
#include "util/common/random.h"
#include "util/common/reference.h"

enum {
	/* One update in so many lets others run between its load and its store. */
	PAUSE_ODDS = 16
};

bool is_offered(int datatype, int op, uint64_t flags)
{
	enum call_class call = flags & FI_COMPARE_ATOMIC ? CALL_COMPARE : CALL_FETCH;

	if (!flags || op >= REFERENCE_DIFF || datatype > FI_DOUBLE ||
	    !reference_defines(call, datatype, op))
		return false;
	if (has_quirk("wide"))
		return true;
	return (op == FI_SUM || op == FI_CSWAP) &&
	       (datatype == FI_INT64 || datatype == FI_UINT64 ||
		(datatype == FI_DOUBLE && has_quirk("doubles")));
}

static bool reach(pid_t pid, uint64_t address, void *bytes, size_t length, bool writes)
{
	struct iovec local = {bytes, length}, remote = {(void *)address, length};

	return (writes ? process_vm_writev : process_vm_readv)(pid, &local, 1, &remote, 1, 0) ==
	       (ssize_t)length;
}

/* Returns the address in the target's process, or 0. */
static uint64_t resolve(const struct transfer *transfer)
{
	uint64_t rights = !transfer->bytes		    ? FI_REMOTE_READ | FI_REMOTE_WRITE
			  : transfer->op == FI_ATOMIC_WRITE ? FI_REMOTE_WRITE
							    : FI_REMOTE_READ;
	struct region region;

	if (!reach(transfer->target.pid,
		   transfer->target.regions + transfer->key % REGIONS_MAX * sizeof(region), &region,
		   sizeof(region), false) ||
	    region.fid.key != transfer->key || region.serial != transfer->target.serial ||
	    (rights & ~region.access) || transfer->address > region.length ||
	    transfer->length > region.length - transfer->address)
		return 0;
	return region.start + transfer->address;
}

static bool update(struct endpoint *endpoint, const struct transfer *transfer, uint64_t address)
{
	int datatype = transfer->datatype == FI_DOUBLE && has_quirk("doubles") ? FI_UINT64
									       : transfer->datatype;
	size_t stored = has_quirk("spills") ? sizeof(uint64_t) : transfer->length;
	uint64_t old = 0, next;

	if (address % transfer->length ||
	    !reach(transfer->target.pid, address, &old, transfer->length, false))
		return false;
	next = old;
	reference_apply(datatype, transfer->op, &next, &transfer->operand, &transfer->compare);
	if (transfer->op == FI_SUM && has_quirk("no-carry"))
		next = (uint32_t)next | ((old >> 32) + (transfer->operand >> 32)) << 32;
	if (!random_below(&endpoint->seed, PAUSE_ODDS))
		sched_yield();
	if (has_quirk("swapped"))
		old = __builtin_bswap64(old) >> 8 * (sizeof(old) - transfer->length);
	memcpy(transfer->result, &old, transfer->length);
	return reach(transfer->target.pid, address, &next, stored, true);
}

static bool run(struct endpoint *endpoint, const struct transfer *transfer)
{
	int lock = lock_nic(transfer->target.nic);
	uint64_t address = resolve(transfer);
	bool worked = address &&
		      (transfer->bytes ? reach(transfer->target.pid, address, transfer->bytes,
					       transfer->length, transfer->op == FI_ATOMIC_WRITE)
				       : update(endpoint, transfer, address));

	close(lock);
	return worked;
}

static void place_writes(struct endpoint *endpoint, const struct name *target)
{
	size_t kept = 0;

	for (size_t i = 0; i < endpoint->unplaced_count; i++)
		if (memcmp(&endpoint->unplaced[i].target, target, sizeof(*target)) != 0)
			endpoint->unplaced[kept++] = endpoint->unplaced[i];
		else
			run(endpoint, &endpoint->unplaced[i]);
	endpoint->unplaced_count = kept;
}

void run_a_transfer(struct endpoint *endpoint)
{
	struct transfer *chosen, transfer;
	bool worked = true;

	if (!endpoint->transfer_count)
		return;
	chosen = &endpoint->transfers[random_below(&endpoint->seed, endpoint->transfer_count)];
	transfer = *chosen;
	*chosen = endpoint->transfers[--endpoint->transfer_count];

	if (transfer.bytes && transfer.op == FI_ATOMIC_WRITE && has_quirk("iwarp") &&
	    endpoint->unplaced_count < COMPLETIONS_MAX) {
		endpoint->unplaced[endpoint->unplaced_count++] = transfer;
	} else {
		place_writes(endpoint, &transfer.target);
		worked = run(endpoint, &transfer);
	}
	complete(endpoint, transfer.context, 0, worked ? 0 : FI_EACCES);
}

static ssize_t post(struct fid_ep *ep, fi_addr_t peer, struct transfer transfer)
{
	struct endpoint *endpoint = (struct endpoint *)ep;

	if (endpoint->transfer_count == TRANSFERS_MAX)
		return -FI_EAGAIN;
	transfer.target = endpoint->vector->names[peer];
	endpoint->transfers[endpoint->transfer_count++] = transfer;
	return 0;
}

static ssize_t post_transfer(struct fid_ep *ep, const struct fi_msg_rma *message, int op)
{
	const struct iovec *iov = message->msg_iov;

	take_call(message->context, iov->iov_base, iov->iov_len, *message->desc);
	return post(ep, message->addr,
		    (struct transfer){.address = message->rma_iov->addr,
				      .key = message->rma_iov->key,
				      .length = iov->iov_len,
				      .op = op,
				      .bytes = iov->iov_base,
				      .context = message->context});
}

static ssize_t read_message(struct fid_ep *ep, const struct fi_msg_rma *message, uint64_t flags)
{
	return post_transfer(ep, message, FI_ATOMIC_READ);
}

static ssize_t write_message(struct fid_ep *ep, const struct fi_msg_rma *message, uint64_t flags)
{
	return post_transfer(ep, message, FI_ATOMIC_WRITE);
}

struct fi_ops_rma rma_ops = {sizeof(rma_ops), .readmsg = read_message, .writemsg = write_message};

static uint64_t value_of(const void *buffer, size_t length, const void *descriptor, void *context)
{
	uint64_t value = 0;

	if (has_quirk("pointers") || !buffer)
		return (uintptr_t)buffer;
	take_call(context, buffer, length, descriptor);
	memcpy(&value, buffer, length);
	return value;
}

static ssize_t compare(struct fid_ep *ep, const void *operand, size_t count, void *descriptor,
		       const void *compared, void *compare_descriptor, void *result,
		       void *result_descriptor, fi_addr_t peer, uint64_t address, uint64_t key,
		       enum fi_datatype datatype, enum fi_op op, void *context)
{
	size_t length = reference_size(datatype);

	if (count != 1 ||
	    !is_offered(datatype, op, op >= FI_CSWAP ? FI_COMPARE_ATOMIC : FI_FETCH_ATOMIC))
		fatal(1, "mocknic: an atomic was posted that is not offered");
	take_call(context, result, length, result_descriptor);
	return post(ep, peer,
		    (struct transfer){
			    .address = address,
			    .key = key,
			    .length = length,
			    .datatype = datatype,
			    .op = op,
			    .operand = value_of(operand, length, descriptor, context),
			    .compare = value_of(compared, length, compare_descriptor, context),
			    .result = result,
			    .context = context});
}

static ssize_t fetch(struct fid_ep *ep, const void *operand, size_t count, void *descriptor,
		     void *result, void *result_descriptor, fi_addr_t peer, uint64_t address,
		     uint64_t key, enum fi_datatype datatype, enum fi_op op, void *context)
{
	return compare(ep, operand, count, descriptor, NULL, NULL, result, result_descriptor, peer,
		       address, key, datatype, op, context);
}

static ssize_t compare_message(struct fid_ep *ep, const struct fi_msg_atomic *message,
			       const struct fi_ioc *compared, void **compare_descriptors,
			       size_t compare_count, struct fi_ioc *result,
			       void **result_descriptors, size_t result_count, uint64_t flags)
{
	return compare(ep, message->msg_iov->addr, message->msg_iov->count, *message->desc,
		       compared ? compared->addr : NULL, compared ? *compare_descriptors : NULL,
		       result->addr, *result_descriptors, message->addr, message->rma_iov->addr,
		       message->rma_iov->key, message->datatype, message->op, message->context);
}

static ssize_t fetch_message(struct fid_ep *ep, const struct fi_msg_atomic *message,
			     struct fi_ioc *result, void **result_descriptors, size_t result_count,
			     uint64_t flags)
{
	return compare_message(ep, message, NULL, NULL, 0, result, result_descriptors, 1, flags);
}

static int answer(int datatype, int op, uint64_t flags, size_t *count)
{
	*count = 1;
	return is_offered(datatype, op, flags) ? 0 : -FI_EOPNOTSUPP;
}

static int plain_valid(struct fid_ep *ep, enum fi_datatype datatype, enum fi_op op, size_t *count)
{
	return answer(datatype, op, 0, count);
}

static int fetch_valid(struct fid_ep *ep, enum fi_datatype datatype, enum fi_op op, size_t *count)
{
	return answer(datatype, op, FI_FETCH_ATOMIC, count);
}

static int compare_valid(struct fid_ep *ep, enum fi_datatype datatype, enum fi_op op, size_t *count)
{
	return answer(datatype, op, FI_COMPARE_ATOMIC, count);
}

struct fi_ops_atomic atomic_ops = {
	.size = sizeof(atomic_ops),
	.readwrite = fetch,
	.readwritemsg = fetch_message,
	.compwrite = compare,
	.compwritemsg = compare_message,
	.writevalid = plain_valid,
	.readwritevalid = fetch_valid,
	.compwritevalid = compare_valid,
};
