/* RDMA and atomics on an OFI rail. Each call in flight is a step. */
#include "prov/rail/ofi/ofi.h"

#include <rdma/fi_atomic.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>

#include "atomics/types.h"
#include "prov/base/compiler.h"

enum {
	BLOCK_STEPS = 128
};

/* The NIC reads and writes these values, never the application's, which it could do too late. */
struct step {
	struct rt_posted posted;
	/* NULL once the owner has been told of a failure. */
	struct rt_rail_work *work;
	uint64_t operand;
	uint64_t compare;
	uint64_t result;
	/* It counts among its link's `reads`. */
	bool holds_link;
};

struct block {
	struct rt_list node;
	struct rt_registration registration;
	struct step steps[BLOCK_STEPS];
};

static int add_block(struct rt_ofi *ofi)
{
	struct block *block = rt_locality_allocate(&ofi->rail.locality, sizeof(*block));
	int ret = block ? 0 : -FI_ENOMEM;

	if (!ret)
		ret = rt_ofi_register(&ofi->rail, block, sizeof(*block), FI_READ | FI_WRITE,
				      &block->registration);
	if (ret) {
		rt_locality_free(block, sizeof(*block));
		return ret;
	}
	rt_list_append(&ofi->step_blocks, &block->node);
	for (size_t i = 0; i < BLOCK_STEPS; i++) {
		block->steps[i].posted.descriptor = block->registration.descriptor;
		rt_list_append(&ofi->spare_steps, &block->steps[i].posted.node);
	}
	return 0;
}

void rt_ofi_free_steps(struct rt_ofi *ofi)
{
	while (!rt_list_empty(&ofi->step_blocks)) {
		struct block *block =
			rt_container(rt_list_pop(&ofi->step_blocks), struct block, node);

		rt_registration_end(&block->registration);
		rt_locality_free(block, sizeof(*block));
	}
}

/* The step stays among the spares until the core provider has taken it. */
static int next_step(struct rt_ofi_link *link, struct step **step)
{
	struct rt_ofi *ofi = rt_ofi_of(link->link.rail);
	int ret = link->state == RT_OFI_UP ? 0 : -FI_ECONNRESET;

	if (!ret && rt_list_empty(&ofi->spare_steps))
		ret = add_block(ofi);
	*step = rt_list_first(&ofi->spare_steps, struct step, posted.node);
	return ret;
}

static int note_posted(struct rt_ofi_link *link, struct step *step, enum rt_posted_kind kind,
		       struct rt_rail_work *work, ssize_t ret)
{
	if (ret)
		return (int)ret;
	step->posted.kind = kind;
	step->posted.link = link;
	step->work = work;
	link->reads += step->holds_link;
	rt_list_move(&rt_ofi_of(link->link.rail)->posted_steps, &step->posted.node);
	return 0;
}

bool rt_ofi_has_atomic(struct rt_rail *rail, unsigned int datatype, unsigned int op)
{
	struct fi_atomic_attr attr;

	return !fi_query_atomic(rt_ofi_of(rail)->domain, datatype, op, &attr,
				rt_op_compares(op) ? FI_COMPARE_ATOMIC : FI_FETCH_ATOMIC);
}

RT_HOT int rt_ofi_atomic(struct rt_link *base, const struct rt_rail_atomic *atomic,
			 struct rt_rail_work *work)
{
	struct rt_ofi_link *link = rt_ofi_link_of(base);
	const void *operand, *compare;
	struct step *step;
	void *descriptor;
	ssize_t ret = next_step(link, &step);

	if (ret)
		return (int)ret;
	step->operand = atomic->operand;
	step->compare = atomic->compare;
	step->result = 0;
	step->holds_link = false;
	operand = atomic->values_as_pointers ? (void *)atomic->operand : &step->operand;
	compare = atomic->values_as_pointers ? (void *)atomic->compare : &step->compare;
	descriptor = step->posted.descriptor;

	if (rt_op_compares(atomic->op))
		ret = fi_compare_atomic(link->ep, operand, 1, descriptor, compare, descriptor,
					&step->result, descriptor, link->address, atomic->address,
					atomic->key, atomic->datatype, atomic->op, step);
	else
		ret = fi_fetch_atomic(link->ep, operand, 1, descriptor, &step->result, descriptor,
				      link->address, atomic->address, atomic->key, atomic->datatype,
				      atomic->op, step);
	return note_posted(link, step, RT_POSTED_ATOMIC, work, ret);
}

int rt_ofi_rdma(struct rt_link *base, const struct rt_rdma *rdma, struct rt_rail_work *work)
{
	struct rt_ofi_link *link = rt_ofi_link_of(base);
	struct iovec local = {rdma->memory, rdma->length};
	struct fi_rma_iov remote = {rdma->address, rdma->length, rdma->key};
	void *descriptor = rdma->descriptor;
	struct fi_msg_rma message = {&local, &descriptor, 1, link->address, &remote, 1, NULL, 0};
	bool reads = rdma->reads || rdma->flushes;
	struct step *step;
	ssize_t ret = next_step(link, &step);

	if (ret)
		return link->state == RT_OFI_UP ? RT_RDMA_IMPOSSIBLE : (int)ret;
	if (link->reads && !reads)
		return -FI_EAGAIN;
	message.context = step;
	step->holds_link = reads && rt_ofi_of(base->rail)->is_soft_iwarp;
	if (rdma->flushes) {
		local = (struct iovec){&step->result, 1};
		descriptor = step->posted.descriptor;
		remote = (struct fi_rma_iov){rdma->address + rdma->length - 1, 1, rdma->key};
	}
	ret = RT_OFI_POST(link, reads ? fi_readmsg(link->ep, &message, FI_COMPLETION)
				      : fi_writemsg(link->ep, &message,
						    FI_COMPLETION | FI_DELIVERY_COMPLETE));
	if (rt_ofi_is_spoilt(link))
		rt_ofi_link_fail(link, (int)ret);
	/* cxi pins a buffer that has no descriptor only now, and has sent nothing if it cannot. */
	if (ret && ret != -FI_EAGAIN && !rdma->descriptor && !rdma->flushes)
		return RT_RDMA_IMPOSSIBLE;
	return note_posted(link, step, RT_POSTED_RDMA, work, ret);
}

void rt_ofi_finish_step(struct rt_ofi *ofi, struct rt_posted *posted, int error)
{
	struct step *step = rt_container(posted, struct step, posted);
	struct rt_ofi_link *link = posted->link;
	struct rt_rail_work *work = step->work;

	rt_list_remove(&posted->node);
	rt_list_append(ofi->spare_steps.next, &posted->node);
	if (link)
		link->reads -= step->holds_link;
	/* A verbs connection is of no use after an error, and it says so only later or never. */
	if (link && error)
		rt_ofi_link_fail(link, error);
	if (work)
		work->done(work, error, step->result);
}

void rt_ofi_fail_steps(struct rt_ofi *ofi, struct rt_ofi_link *link)
{
	rt_list_each(node, &ofi->posted_steps) {
		struct step *step = rt_container(node, struct step, posted.node);
		struct rt_rail_work *work = step->work;

		if (link && step->posted.link != link)
			continue;
		step->posted.link = NULL;
		if (rt_ofi_is_spoilt(link))
			rt_list_move(&ofi->spare_steps, node);
		/*
		 * Without a connection to close, nothing stops an RDMA read or write but its end.
		 */
		if (!work ||
		    (link && ofi->receiver && ofi->av && step->posted.kind == RT_POSTED_RDMA))
			continue;
		step->work = NULL;
		work->done(work, -FI_ECONNRESET, 0);
	}
}
