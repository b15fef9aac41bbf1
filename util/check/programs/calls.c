/* All ten of libfabric's atomic functions. */
#include "util/check/programs/calls.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "util/common/fatal.h"

/* The arguments of a call, which the provider may not read after it has returned. */
struct arguments {
	struct fi_ioc lists[LIST_COUNT][PIECES_MAX];
	void *descriptors[PIECES_MAX];
	struct fi_rma_ioc ranges[RANGES_MAX];
	struct fi_msg_atomic message;
};

void call_accuse(struct stage *stage, uint32_t index, const char *diagnosis, const char *format,
		 ...)
{
	struct verdict verdict = {0};
	char deed[256];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(deed, sizeof(deed), format, arguments);
	va_end(arguments);
	judge_accuse(&stage->program, index, &verdict, diagnosis, deed);
	rank_conclude(stage->rank, &verdict);
}

static size_t element_size(const struct stage *stage, uint32_t index)
{
	return value_size(step_zone(&stage->program, &stage->program.steps[index])->datatype);
}

static void store(const struct stage *stage, size_t start, size_t end)
{
	if (stage->device_buffers)
		stage->rank->gpu->upload(stage->device_buffers + start, stage->buffers + start,
					 end - start);
}

static void load(const struct stage *stage, size_t start, size_t end)
{
	if (stage->device_buffers)
		stage->rank->gpu->download(stage->buffers + start, stage->device_buffers + start,
					   end - start);
}

void call_fill_buffers(struct stage *stage, uint32_t index, const struct buffers *buffers)
{
	size_t size = element_size(stage, index);

	memset(stage->buffers + buffers->start, GUARD_BYTE, buffers->end - buffers->start);
	for (enum list list = 0; list < LIST_RESULTS; list++)
		for (const struct piece *piece = buffers->pieces[list];
		     piece < buffers->pieces[list] + buffers->piece_counts[list]; piece++)
			memcpy(stage->buffers + piece->offset,
			       stage->model.lists[index][list] + piece->first * size,
			       piece->count * size);
	store(stage, buffers->start, buffers->end);
}

static ssize_t post_simple(struct fid_ep *ep, enum call_class call, struct arguments *arguments)
{
	const struct fi_msg_atomic *message = &arguments->message;
	const struct fi_rma_ioc *range = arguments->ranges;
	void *operands = arguments->lists[LIST_OPERANDS]->addr,
	     *results = arguments->lists[LIST_RESULTS]->addr;
	void *descriptor = arguments->descriptors[0];

	if (call == CALL_PLAIN)
		return fi_atomic(ep, operands, range->count, descriptor, message->addr, range->addr,
				 range->key, message->datatype, message->op, message->context);
	if (call == CALL_FETCH)
		return fi_fetch_atomic(ep, operands, range->count, descriptor, results, descriptor,
				       message->addr, range->addr, range->key, message->datatype,
				       message->op, message->context);
	return fi_compare_atomic(ep, operands, range->count, descriptor,
				 arguments->lists[LIST_COMPARES]->addr, descriptor, results,
				 descriptor, message->addr, range->addr, range->key,
				 message->datatype, message->op, message->context);
}

static ssize_t post_vector(struct fid_ep *ep, enum call_class call, struct arguments *arguments,
			   const size_t counts[])
{
	const struct fi_msg_atomic *message = &arguments->message;
	const struct fi_rma_ioc *range = arguments->ranges;
	void **descriptors = arguments->descriptors;

	if (call == CALL_PLAIN)
		return fi_atomicv(ep, message->msg_iov, descriptors, message->iov_count,
				  message->addr, range->addr, range->key, message->datatype,
				  message->op, message->context);
	if (call == CALL_FETCH)
		return fi_fetch_atomicv(ep, message->msg_iov, descriptors, message->iov_count,
					arguments->lists[LIST_RESULTS], descriptors,
					counts[LIST_RESULTS], message->addr, range->addr,
					range->key, message->datatype, message->op,
					message->context);
	return fi_compare_atomicv(ep, message->msg_iov, descriptors, message->iov_count,
				  arguments->lists[LIST_COMPARES], descriptors,
				  counts[LIST_COMPARES], arguments->lists[LIST_RESULTS],
				  descriptors, counts[LIST_RESULTS], message->addr, range->addr,
				  range->key, message->datatype, message->op, message->context);
}

static ssize_t post_message(struct fid_ep *ep, enum call_class call, struct arguments *arguments,
			    const size_t counts[], uint64_t flags)
{
	void **descriptors = arguments->descriptors;

	if (call == CALL_PLAIN)
		return fi_atomicmsg(ep, &arguments->message, flags);
	if (call == CALL_FETCH)
		return fi_fetch_atomicmsg(ep, &arguments->message, arguments->lists[LIST_RESULTS],
					  descriptors, counts[LIST_RESULTS], flags);
	return fi_compare_atomicmsg(ep, &arguments->message, arguments->lists[LIST_COMPARES],
				    descriptors, counts[LIST_COMPARES],
				    arguments->lists[LIST_RESULTS], descriptors,
				    counts[LIST_RESULTS], flags);
}

ssize_t call_post(struct stage *stage, uint32_t index, const struct buffers *buffers, void *context)
{
	const struct step *step = &stage->program.steps[index];
	const struct port *port = &stage->ports[terms_port_of(&stage->terms, step)];
	uint32_t server = terms_server_of(&stage->terms, &stage->program, step);
	uint8_t *base = stage->device_buffers && step->form != FORM_INJECT ? stage->device_buffers
									   : stage->buffers;
	bool is_bare = step->flags & STEP_BARE;
	struct fid_ep *ep = port->endpoint->ep;
	struct arguments arguments = {0};
	ssize_t ret;

	for (enum list list = 0; list < LIST_COUNT; list++)
		for (size_t i = 0; i < buffers->piece_counts[list]; i++)
			arguments.lists[list][i] = (struct fi_ioc){
				is_bare && step->op == FI_ATOMIC_READ && list == LIST_OPERANDS
					? NULL
					: base + buffers->pieces[list][i].offset,
				buffers->pieces[list][i].count};
	for (size_t i = 0; i < PIECES_MAX; i++)
		arguments.descriptors[i] = port->registration.descriptor;
	for (size_t i = 0; i < step->range_count; i++)
		arguments.ranges[i] = step_aim(&stage->program, step, i,
					       stage->zones[server][step->ranges[i].zone]);
	arguments.message = (struct fi_msg_atomic){
		arguments.lists[LIST_OPERANDS],
		arguments.descriptors,
		buffers->piece_counts[LIST_OPERANDS],
		port->peers[server],
		arguments.ranges,
		step->range_count,
		step_zone(&stage->program, step)->datatype,
		step->op,
		is_bare && !step_has_entry(&stage->terms, step) ? NULL : context,
		0};

	if (step->form == FORM_SIMPLE)
		ret = post_simple(ep, step->call, &arguments);
	else if (step->form == FORM_VECTOR)
		ret = post_vector(ep, step->call, &arguments, buffers->piece_counts);
	else if (step->form == FORM_MESSAGE)
		ret = post_message(ep, step->call, &arguments, buffers->piece_counts,
				   step_flags(&stage->terms, &stage->program, index));
	else
		ret = fi_inject_atomic(ep, arguments.lists[LIST_OPERANDS]->addr,
				       arguments.ranges->count, port->peers[server],
				       arguments.ranges->addr, arguments.ranges->key,
				       arguments.message.datatype, step->op);
	explicit_bzero(&arguments, sizeof(arguments));
	return ret;
}

void call_reclaim_operands(struct stage *stage, uint32_t index, const struct buffers *buffers)
{
	size_t size = element_size(stage, index);

	load(stage, buffers->start, buffers->results_start);
	for (enum list list = 0; list < LIST_RESULTS; list++) {
		for (const struct piece *piece = buffers->pieces[list];
		     piece < buffers->pieces[list] + buffers->piece_counts[list]; piece++) {
			if (memcmp(stage->buffers + piece->offset,
				   stage->model.lists[index][list] + piece->first * size,
				   piece->count * size) != 0)
				call_accuse(stage, index, "changed-operand",
					    "changed a buffer that it may only read");
			memset(stage->buffers + piece->offset, GUARD_BYTE, piece->count * size);
		}
	}
	if (!is_guard(stage->buffers + buffers->start, buffers->results_start - buffers->start))
		call_accuse(stage, index, "stray-write", "wrote beside its operands");
	store(stage, buffers->start, buffers->results_start);
}

void call_judge_buffers(struct stage *stage, uint32_t index, const struct buffers *buffers,
			uint64_t *balance)
{
	const struct step *step = &stage->program.steps[index];
	size_t size = element_size(stage, index), bytes = step_bytes(&stage->program, step);
	uint8_t few[4 * VALUE_SIZE_MAX],
		*results = bytes > sizeof(few) ? allocate_lazily(bytes, 1) : few;
	struct verdict verdict;

	/* At once, since a provider that is late may be only just late. */
	load(stage, buffers->results_start, buffers->end);
	for (const struct piece *piece = buffers->pieces[LIST_RESULTS];
	     piece < buffers->pieces[LIST_RESULTS] + buffers->piece_counts[LIST_RESULTS]; piece++) {
		memcpy(results + piece->first * size, stage->buffers + piece->offset,
		       piece->count * size);
		memset(stage->buffers + piece->offset, GUARD_BYTE, piece->count * size);
	}
	if (!step_is_injected(&stage->terms, step))
		call_reclaim_operands(stage, index, buffers);
	memset(&verdict, 0, offsetof(struct verdict, evidence) + 1);
	if (step->call != CALL_PLAIN &&
	    !judge_results(&stage->model, index, results, balance, &verdict))
		rank_conclude(stage->rank, &verdict);
	if (!is_guard(stage->buffers + buffers->results_start,
		      buffers->end - buffers->results_start))
		call_accuse(stage, index, "wide-write", "wrote beside its results");
	store(stage, buffers->results_start, buffers->end);
	if (results != few)
		free(results);
}

void call_judge_afterwards(struct stage *stage, uint32_t index, const struct buffers *buffers)
{
	load(stage, buffers->start, buffers->end);
	if (!is_guard(stage->buffers + buffers->start, buffers->end - buffers->start))
		call_accuse(stage, index, "late-write",
			    "had its buffers written after it had completed");
}
