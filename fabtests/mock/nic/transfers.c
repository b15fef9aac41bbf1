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

/* Nothing multiplies, and floats have no logical operations. */
static bool is_among_many(int datatype, int op)
{
	if (op == FI_PROD || datatype > FI_DOUBLE_COMPLEX)
		return false;
	if (datatype <= FI_UINT64)
		return true;
	return op != FI_LOR && op != FI_LAND && op != FI_LXOR;
}

bool is_offered(int datatype, int op, uint64_t flags)
{
	enum call_class call = flags & FI_COMPARE_ATOMIC ? CALL_COMPARE : CALL_FETCH;

	if (!flags || op >= REFERENCE_DIFF || datatype > FI_DOUBLE_COMPLEX ||
	    !reference_defines(call, datatype, op))
		return false;
	if (has_habit(HAS_MANY_ATOMICS))
		return is_among_many(datatype, op);
	if (has_quirk("wide") || has_habit(EMULATES_ATOMICS))
		return datatype <= FI_DOUBLE;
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

static bool find_region(const struct transfer *transfer, struct region *region)
{
	for (uint64_t place = 0; place < REGION_PLACES; place++) {
		size_t index = (transfer->key + place) % REGIONS_MAX;

		if (!reach(transfer->target.pid, transfer->target.regions + index * sizeof(*region),
			   region, sizeof(*region), false))
			return false;
		if (region->is_enabled && region->fid.key == transfer->key)
			return !region->serial || region->serial == transfer->target.serial;
	}
	return false;
}

static uint64_t rights_for(const struct transfer *transfer)
{
	if (!transfer->bytes)
		return FI_REMOTE_READ | FI_REMOTE_WRITE;
	if (transfer->op == FI_ATOMIC_READ)
		return FI_REMOTE_READ;
	return FI_REMOTE_WRITE | (has_habit(WRITES_BY_READING) ? FI_RECV : 0);
}

/* Returns the address in the target's process, or 0. */
static uint64_t resolve(const struct transfer *transfer)
{
	struct region region;
	uint64_t offset;

	if (!find_region(transfer, &region) || (rights_for(transfer) & ~region.access))
		return 0;
	offset = transfer->address - region.address;
	return offset <= region.length && transfer->length <= region.length - offset
		       ? region.start + offset
		       : 0;
}

/* The new value waits among the unplaced, as a write of its `operand`. */
static bool keep_in_cache(struct endpoint *endpoint, const struct transfer *update, uint64_t next)
{
	struct transfer *write = &endpoint->unplaced[endpoint->unplaced_count];

	if (!has_habit(CACHES_UPDATES) || (update->flags & FI_DELIVERY_COMPLETE) ||
	    endpoint->unplaced_count == UNPLACED_MAX)
		return false;
	*write = *update;
	write->op = FI_ATOMIC_WRITE;
	write->operand = next;
	write->result = NULL;
	write->flags = FI_DELIVERY_COMPLETE;
	endpoint->unplaced_count++;
	return true;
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
	if (transfer->result)
		memcpy(transfer->result, &old, transfer->length);
	return keep_in_cache(endpoint, transfer, next) ||
	       reach(transfer->target.pid, address, &next, stored, true);
}

static bool run(struct endpoint *endpoint, const struct transfer *transfer)
{
	uint64_t address;
	bool worked;

	lock_nic(transfer->target.nic);
	address = resolve(transfer);
	worked = address &&
		 (transfer->bytes ? reach(transfer->target.pid, address, transfer->bytes,
					  transfer->length, transfer->op == FI_ATOMIC_WRITE)
				  : update(endpoint, transfer, address));
	unlock_nic(transfer->target.nic);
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
	    endpoint->unplaced_count < UNPLACED_MAX) {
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

	if (is_full(endpoint->transfer_count, personality->transmit_size))
		return -FI_EAGAIN;
	transfer.target = endpoint->vector->names[peer];
	endpoint->transfers[endpoint->transfer_count++] = transfer;
	return 0;
}

static ssize_t post_transfer(struct fid_ep *ep, const struct fi_msg_rma *message, int op)
{
	void *descriptor = message->desc ? *message->desc : NULL;
	const struct iovec *iov = message->msg_iov;
	int ret;

	if (has_habit(EMULATES_RDMA))
		fatal(1, "mocknic: %s would leave RDMA to the target's processor",
		      personality->name);
	take_call((struct endpoint *)ep, message->context, iov->iov_base, iov->iov_len, descriptor);
	ret = descriptor ? 0 : pin(iov->iov_base, iov->iov_len, op == FI_ATOMIC_READ);
	if (ret)
		return ret;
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

static uint64_t value_of(const struct endpoint *endpoint, const struct fi_ioc *buffer,
			 size_t length, void **descriptors, void *context)
{
	uint64_t value = 0;

	if (!buffer || !buffer->addr)
		return 0;
	if (has_quirk("pointers"))
		return (uintptr_t)buffer->addr;
	take_call(endpoint, context, buffer->addr, length, descriptors ? *descriptors : NULL);
	memcpy(&value, buffer->addr, length);
	return value;
}

static ssize_t compare_message(struct fid_ep *ep, const struct fi_msg_atomic *message,
			       const struct fi_ioc *compared, void **compare_descriptors,
			       size_t compare_count, struct fi_ioc *result,
			       void **result_descriptors, size_t result_count, uint64_t flags)
{
	const struct endpoint *endpoint = (struct endpoint *)ep;
	size_t length = reference_size(message->datatype);
	void *context = message->context;

	if (message->msg_iov->count != 1 || length > sizeof(uint64_t) ||
	    !is_offered(message->datatype, message->op,
			message->op >= FI_CSWAP ? FI_COMPARE_ATOMIC : FI_FETCH_ATOMIC))
		fatal(1, "mocknic: an atomic was posted that is not offered, or is not one word");
	if (has_habit(EMULATES_ATOMICS))
		fatal(1, "mocknic: %s would leave an atomic to the target's processor",
		      personality->name);
	take_call(endpoint, context, result->addr, length,
		  result_descriptors ? *result_descriptors : NULL);
	return post(ep, message->addr,
		    (struct transfer){.address = message->rma_iov->addr,
				      .key = message->rma_iov->key,
				      .length = length,
				      .datatype = message->datatype,
				      .op = message->op,
				      .operand = value_of(endpoint, message->msg_iov, length,
							  message->desc, context),
				      .compare = value_of(endpoint, compared, length,
							  compare_descriptors, context),
				      .result = result->addr,
				      .context = context,
				      .flags = flags});
}

static ssize_t fetch_message(struct fid_ep *ep, const struct fi_msg_atomic *message,
			     struct fi_ioc *result, void **result_descriptors, size_t result_count,
			     uint64_t flags)
{
	return compare_message(ep, message, NULL, NULL, 0, result, result_descriptors, 1, flags);
}

static ssize_t compare(struct fid_ep *ep, const void *operand, size_t count, void *descriptor,
		       const void *compared, void *compare_descriptor, void *result,
		       void *result_descriptor, fi_addr_t peer, uint64_t address, uint64_t key,
		       enum fi_datatype datatype, enum fi_op op, void *context)
{
	struct fi_msg_atomic message = {.msg_iov = &(struct fi_ioc){(void *)operand, count},
					.desc = &descriptor,
					.addr = peer,
					.rma_iov = &(struct fi_rma_ioc){address, count, key},
					.datatype = datatype,
					.op = op,
					.context = context};

	return compare_message(ep, &message, &(struct fi_ioc){(void *)compared, count},
			       &compare_descriptor, 1, &(struct fi_ioc){result, count},
			       &result_descriptor, 1, ((struct endpoint *)ep)->op_flags);
}

static ssize_t fetch(struct fid_ep *ep, const void *operand, size_t count, void *descriptor,
		     void *result, void *result_descriptor, fi_addr_t peer, uint64_t address,
		     uint64_t key, enum fi_datatype datatype, enum fi_op op, void *context)
{
	return compare(ep, operand, count, descriptor, NULL, NULL, result, result_descriptor, peer,
		       address, key, datatype, op, context);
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
