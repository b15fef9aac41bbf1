/* Posting, and judging each completion. */
#include "fabtests/sim/program.h"

#include <inttypes.h>
#include <rdma/fi_errno.h>

#include "prov/engine/progress.h"
#include "prov/engine/regions.h"
#include "prov/engine/submit.h"
#include "prov/proto/strided.h"

enum {
	KEY = 1,
	RACE_OPERATIONS_MAX = 20000,
	FLEETING_SIZE = RT_MAPPED_STRIPE_SIZE + VECTOR_MAX * sizeof(uint64_t),
	BOTH_RIGHTS = RT_RECORD_READS | RT_RECORD_WRITES,
};

struct program programs[HOSTS_MAX];
struct verdict program_verdict;

/* An inject is reported only if it fails, and then these say to which host it went. */
static struct pending_op inject_contexts[HOSTS_MAX];

static void open_mapped(struct program *program, struct rt_region *region, size_t length)
{
	*region = node_describe(node_allocate(program->host, length, BOTH_RIGHTS));
	rt_regions_add(&program->host->regions, region);
}

void program_replace_region(struct program *program)
{
	struct rt_region *region = &program->fleeting;

	simulator_trace("host %u replaces a mapped region", program->host->index);
	rt_regions_remove(&program->host->regions, region);
	for (size_t i = 0; i < FLEETING_SIZE / sizeof(uint64_t); i++) {
		uint64_t value = ((const uint64_t *)region->start)[i];

		if (value && value != program->generation)
			violation("stale-write",
				  "A call on a closed region of host %u changed the next.",
				  program->host->index);
	}
	node_free(program->host, region->mapped);
	program->closed_key = region->key;
	program->generation++;
	open_mapped(program, region, FLEETING_SIZE);
}

void program_open(struct program *program, struct host *host, bool is_mapped)
{
	*program = (struct program){
		.host = host,
		.generation = 1,
		.races = true,
		.workload = {.origin = host->index,
			     .ingredients = USE_FETCH_ADD | USE_SWAP | USE_COMPARE_SWAP | USE_SUM |
					    USE_MIXED | USE_READS | USE_VECTORS | USE_STRIDES,
			     .seed = roll(UINT64_MAX),
			     .capacity = RACE_OPERATIONS_MAX,
			     .vector_limit = VECTOR_MAX},
	};
	if (is_mapped) {
		open_mapped(program, &program->mapped, sizeof(struct window));
		open_mapped(program, &program->fleeting, FLEETING_SIZE);
	}
	program->window = is_mapped ? (struct window *)program->mapped.start
				    : simulator_allocate(sizeof(struct window));
	inject_contexts[host->index].peer = host->index;
	workload_initial_values(program->window->elements);
	program->region = (struct rt_region){.key = KEY,
					     .start = (uintptr_t)program->window,
					     .length = sizeof(struct window),
					     .rights = BOTH_RIGHTS};
	rt_regions_add(&host->regions, &program->region);
	if (one_in(2))
		host->engine.reports.counters[RT_COUNTED_SEND] =
			host->engine.reports.counters[RT_COUNTED_WRITE] = &program->counter;
}

/* Either key of a mapped window, so that an origin that is near keeps changing its path. */
static uint64_t key_at(unsigned int peer)
{
	return programs[peer].mapped.mapped && !one_in(4) ? programs[peer].mapped.key : KEY;
}

static uint8_t pattern_at(uint64_t number, size_t offset)
{
	return (uint8_t)(number * 29 + offset + (offset >> 8) * 7 + (offset >> 16));
}

/* Where the buffer has this byte of the data. */
static uint8_t *byte_at(const struct pending_op *pending, size_t offset)
{
	const int64_t *places = pending->shape.places;

	return places ? pending->buffer + places[offset / sizeof(uint64_t)] +
				offset % sizeof(uint64_t)
		      : pending->buffer + offset;
}

static void give_buffer(struct pending_op *pending, size_t size, bool is_source)
{
	pending->size = size;
	pending->buffer =
		simulator_allocate(pending->shape.places ? SHAPE_SPREAD * size : size + 1);
	for (size_t i = 0; is_source && i < size; i++)
		*byte_at(pending, i) = pattern_at(pending->number, i);
}

static bool has_pattern(const struct pending_op *pending, size_t size)
{
	for (size_t i = 0; i < size; i++)
		if (*byte_at(pending, i) != pattern_at(pending->number, i))
			return false;
	return true;
}

static void release(struct pending_op *pending)
{
	free(pending->buffer);
	pending->buffer = NULL;
	shape_free(&pending->shape);
	pending->shape = (struct shape){0};
	pending->kind = PENDING_FREE;
}

static void note_error(struct program *program, const struct pending_op *pending, int error)
{
	simulator_trace("host %u: an operation to %u fails: %s", program->host->index,
			pending->peer, fi_strerror(error));
	if (!program->with[pending->peer].error)
		program->with[pending->peer].error = error;
}

/* As the API does, it takes the short way with one word. */
static ssize_t hand_over(struct rt_engine *engine, const struct rt_post *post)
{
	enum rt_call call = post->compare.count	 ? RT_CALL_COMPARE
			    : post->result.count ? RT_CALL_FETCH
						 : RT_CALL_PLAIN;

	if ((post->flags & (FI_ATOMIC | RT_STRIDED)) != FI_ATOMIC ||
	    post->length != sizeof(uint64_t))
		return rt_submit(engine, post);
	return rt_submit_short(engine,
			       &(struct rt_short_atomic){.flags = post->flags,
							 .destination = post->destination,
							 .context = post->context,
							 .key = post->remote->key,
							 .address = post->remote->addr,
							 .operand = post->source.iov->iov_base,
							 .compare = post->compare.iov->iov_base,
							 .result = post->result.iov->iov_base,
							 .length = sizeof(uint64_t),
							 .count = 1,
							 .datatype = post->datatype,
							 .op = post->op},
			       call);
}

/* Returns false if the provider has not taken it. */
static bool submit(struct program *program, struct pending_op *pending, struct rt_post *post)
{
	bool injects = post->flags & FI_INJECT;
	ssize_t ret;

	post->flags |= injects ? 0 : FI_COMPLETION;
	post->destination = pending->peer;
	post->context = injects ? (void *)&inject_contexts[pending->peer] : pending;
	pending->posted_at = simulator.now;
	IN_PROVIDER(ret = hand_over(&program->host->engine, post));
	if (ret && ret != -FI_EAGAIN)
		note_error(program, pending, (int)-ret);
	if (ret || injects)
		release(pending);
	return !ret;
}

/* `post` has its flags, length, datatype and operation. */
static bool submit_strided(struct program *program, struct pending_op *pending, uint64_t key,
			   const struct rt_strided_post *layouts, struct rt_post post)
{
	struct fi_rma_iov range;
	struct rt_extent extent;

	rt_layout_measure(layouts->remote, &extent);
	range = (struct fi_rma_iov){layouts->address + (uint64_t)extent.low, extent.span, key};
	post.flags |= RT_STRIDED;
	post.strided = layouts;
	post.remote = &range;
	post.remote_count = 1;
	if (!submit(program, pending, &post))
		return false;
	program->strided_posts++;
	return true;
}

static bool submit_spaced_atomic(struct program *program, struct pending_op *pending, uint64_t key,
				 size_t offset, uint8_t op)
{
	struct request *request = &pending->request;
	struct fi_ratchet_layout layout = {
		.block_length = sizeof(uint64_t),
		.dimension_count = 1,
		.dimensions = {{request->count, (int64_t)(request->stride * sizeof(uint64_t))}}};

	return submit_strided(
		program, pending, key,
		&(struct rt_strided_post){.address = offset,
					  .remote = &layout,
					  .source = request->operands,
					  .result = request->results},
		(struct rt_post){.flags = FI_ATOMIC |
					  (request->kind == KIND_SUM ? FI_WRITE : FI_READ),
				 .length = request->count * sizeof(uint64_t),
				 .datatype = FI_UINT64,
				 .op = op});
}

static bool submit_atomic(struct program *program, struct pending_op *pending, uint64_t key,
			  size_t offset, uint8_t op)
{
	struct request *request = &pending->request;
	size_t length = request->count * sizeof(uint64_t);
	struct iovec operands = {request->operands, length}, results = {request->results, length};
	struct iovec compare = {&request->compare, length};
	struct fi_rma_iov remote = {offset, length, key};
	bool fetches = request->kind != KIND_SUM;

	if (request->stride > 1)
		return submit_spaced_atomic(program, pending, key, offset, op);
	return submit(program, pending,
		      &(struct rt_post){.flags = FI_ATOMIC | (fetches ? FI_READ : FI_WRITE),
					.length = length,
					.datatype = FI_UINT64,
					.op = op,
					.source = {&operands, op != FI_ATOMIC_READ, NULL},
					.compare = {&compare, op == FI_CSWAP, NULL},
					.result = {&results, fetches, NULL},
					.remote = &remote,
					.remote_count = 1});
}

static void post_race(struct program *program, struct pending_op *pending)
{
	static const uint8_t ops[KIND_END] = {
		[KIND_READ] = FI_ATOMIC_READ,  [KIND_FETCH_ADD] = FI_SUM,
		[KIND_SWAP] = FI_ATOMIC_WRITE, [KIND_COMPARE_SWAP] = FI_CSWAP,
		[KIND_FETCH_MAX] = FI_MAX,     [KIND_SUM] = FI_SUM,
	};
	struct request *request = &pending->request;

	if (!workload_next(&program->workload, 0, request))
		return;
	pending->kind = PENDING_RACE;
	pending->peer = 0;
	if (!submit_atomic(program, pending, key_at(0),
			   offsetof(struct window, elements) + request->element * sizeof(uint64_t),
			   ops[request->kind]))
		program->workload.count -= request->count;
}

static struct pending_op *free_pending_op(struct program *program, unsigned int peer)
{
	for (struct pending_op *pending = program->pending_ops;
	     pending < &program->pending_ops[PROGRAM_WINDOW]; pending++) {
		if (pending->kind)
			continue;
		pending->peer = peer;
		return pending;
	}
	return NULL;
}

void program_post_ticket(struct program *program, unsigned int peer)
{
	struct pending_op *pending = free_pending_op(program, peer);

	if (!pending)
		return;
	pending->kind = PENDING_TICKET;
	pending->number = program->with[peer].tickets_asked;
	pending->request = (struct request){.kind = KIND_FETCH_ADD, .count = 1, .operands = {1}};
	program->with[peer].tickets_asked += submit_atomic(
		program, pending, key_at(peer),
		offsetof(struct window, tickets) + program->host->index * sizeof(uint64_t), FI_SUM);
}

/* Swaps the region's number into a vector that lies in both its stripes. */
static void post_fleeting(struct program *program, struct pending_op *pending)
{
	const struct program *owner = &programs[pending->peer];
	struct request *request = &pending->request;

	pending->kind = PENDING_FLEETING;
	pending->is_too_late = owner->closed_key && one_in(4);
	pending->number = owner->generation - pending->is_too_late;
	*request = (struct request){
		.kind = KIND_SWAP, .count = VECTOR_MAX / 2, .stride = 1 + (unsigned int)roll(2)};
	for (size_t i = 0; i < request->count; i++) {
		request->operands[i] = pending->number;
		request->results[i] = UNWRITTEN;
	}
	submit_atomic(
		program, pending, pending->is_too_late ? owner->closed_key : owner->fleeting.key,
		RT_MAPPED_STRIPE_SIZE - request->count / 2 * sizeof(uint64_t), FI_ATOMIC_WRITE);
}

void program_post_fleeting(struct program *program, unsigned int peer)
{
	struct pending_op *pending = free_pending_op(program, peer);

	if (pending)
		post_fleeting(program, pending);
}

static size_t any_size(void)
{
	return 1 + roll(one_in(12) ? BULK_MAX : one_in(3) ? 40000 : 300);
}

static size_t bulk_of(const struct program *program)
{
	return offsetof(struct window, bulk) + (size_t)program->host->index * BULK_MAX;
}

/* As RMA or as an atomic. A read has the last write's remote layout, and a local one of its own. */
static void post_strided_bulk(struct program *program, struct pending_op *pending, bool reads)
{
	struct peer_state *state = &program->with[pending->peer];
	size_t limit = 1 + any_size() / SHAPE_SPREAD / sizeof(uint64_t) * 9 / 10;
	size_t size = reads ? state->last_write_size
			    : shape_draw_count(&simulator.seed, limit) * sizeof(uint64_t);
	uint64_t first_seed = reads ? state->last_write_shape : 1 + roll(UINT32_MAX),
		 seed = first_seed;
	struct rt_post post = {.flags = reads ? FI_READ : FI_WRITE, .length = size};
	struct rt_strided_post layouts;
	struct shape remote;

	post.flags |= one_in(2) ? FI_RMA : FI_ATOMIC;
	if (post.flags & FI_ATOMIC) {
		post.datatype = FI_UINT64;
		post.op = reads ? FI_ATOMIC_READ : FI_ATOMIC_WRITE;
	}
	shape_draw(&remote, &seed, size / sizeof(uint64_t), sizeof(uint64_t));
	shape_draw(&pending->shape, &simulator.seed, size / sizeof(uint64_t), sizeof(uint64_t));
	give_buffer(pending, size, !reads);
	layouts = (struct rt_strided_post){.address = bulk_of(program) + remote.start,
					   .remote = &remote.layout};
	if (reads) {
		layouts.result = pending->buffer + pending->shape.start;
		layouts.result_layout = &pending->shape.layout;
	} else {
		layouts.source = pending->buffer + pending->shape.start;
		layouts.source_layout = &pending->shape.layout;
	}
	if (submit_strided(program, pending, key_at(pending->peer), &layouts, post)) {
		state->last_write = pending->number;
		state->last_write_size = size;
		state->last_write_shape = first_seed;
	}
	shape_free(&remote);
}

/* A read does not wait for the write before it, and must see it all the same. */
static void post_bulk(struct program *program, struct pending_op *pending)
{
	struct peer_state *state = &program->with[pending->peer];
	bool reads = state->last_write && one_in(2);
	size_t size = reads ? state->last_write_size : any_size();
	struct fi_rma_iov remote = {bulk_of(program), size, key_at(pending->peer)};
	struct rt_post post = {.flags = FI_RMA | (reads ? FI_READ : FI_WRITE),
			       .length = size,
			       .remote = &remote,
			       .remote_count = 1};
	struct iovec iov;

	pending->kind = reads ? PENDING_READ : PENDING_WRITE;
	pending->number = state->last_write + !reads;
	if (reads ? state->last_write_shape != 0 : one_in(3)) {
		post_strided_bulk(program, pending, reads);
		return;
	}
	give_buffer(pending, size, !reads);
	iov = (struct iovec){pending->buffer, size};
	*(reads ? &post.result : &post.source) = (struct rt_buffers){&iov, 1, NULL};
	if (submit(program, pending, &post)) {
		state->last_write = pending->number;
		state->last_write_size = size;
		state->last_write_shape = 0;
	}
}

static void post_send(struct program *program, struct pending_op *pending, size_t size,
		      uint64_t flags)
{
	struct peer_state *state = &program->with[pending->peer];
	struct iovec iov;

	if (state->sent == MESSAGES_MAX)
		return;
	pending->kind = PENDING_SEND;
	pending->number = state->sent;
	give_buffer(pending, size, true);
	iov = (struct iovec){pending->buffer, size};
	if (submit(program, pending,
		   &(struct rt_post){.flags = FI_TAGGED | FI_SEND | flags,
				     .tag = pending->number << 32 | size,
				     .length = size,
				     .source = {&iov, 1, NULL}}))
		state->is_promised[state->sent++] = flags & FI_INJECT;
}

static void inject_sum(struct program *program, struct pending_op *pending)
{
	uint64_t one = 1;
	struct iovec operand = {&one, sizeof(one)}, none = {0};
	struct fi_rma_iov remote = {offsetof(struct window, injected) +
					    program->host->index * sizeof(one),
				    sizeof(one), key_at(pending->peer)};

	program->with[pending->peer].sums_injected +=
		submit(program, pending,
		       &(struct rt_post){.flags = FI_ATOMIC | FI_WRITE | FI_INJECT,
					 .length = sizeof(one),
					 .datatype = FI_UINT64,
					 .op = FI_SUM,
					 .source = {&operand, 1, NULL},
					 .compare.iov = &none,
					 .result.iov = &none,
					 .remote = &remote,
					 .remote_count = 1});
}

void program_post_parting(struct program *program)
{
	struct pending_op *pending =
		free_pending_op(program, (unsigned int)roll(simulator.host_count));
	uint64_t choice = roll(3);

	if (!pending)
		return;
	if (choice == 0)
		inject_sum(program, pending);
	else if (choice == 1)
		post_send(program, pending, 1 + roll(RT_INJECT_SIZE), FI_INJECT);
	else
		post_send(program, pending, 1 + roll(RT_PIECE_MAX), 0);
}

void program_post(struct program *program)
{
	struct pending_op *pending =
		free_pending_op(program, (unsigned int)roll(simulator.host_count));
	uint64_t choice = roll(11);

	if (!pending)
		return;
	if (programs[pending->peer].fleeting.mapped && one_in(6))
		post_fleeting(program, pending);
	else if (choice < 5 && program->races)
		post_race(program, pending);
	else if (choice < 8)
		program_post_ticket(program, pending->peer);
	else if (choice < 9)
		post_bulk(program, pending);
	else if (choice < 10)
		post_send(program, pending, any_size(), one_in(2) ? FI_DELIVERY_COMPLETE : 0);
	else
		program_post_parting(program);
}

static void post_receive(struct program *program, unsigned int peer)
{
	struct pending_op *pending = &program->pending_ops[PROGRAM_WINDOW + peer];
	struct iovec iov;
	ssize_t ret;

	if (!pending->buffer)
		give_buffer(pending, BULK_MAX, false);
	pending->kind = PENDING_RECEIVE;
	pending->peer = peer;
	pending->number = program->with[peer].received;
	iov = (struct iovec){pending->buffer, pending->size};
	IN_PROVIDER(ret = rt_submit_receive(
			    &program->host->engine,
			    &(struct rt_receive_post){.flags = FI_TAGGED | FI_COMPLETION,
						      .source = peer,
						      .context = pending,
						      .ignore = UINT64_MAX,
						      .iov = &iov,
						      .iov_count = 1}));
	program->with[peer].is_receiving = !ret;
}

static void judge_receive(struct program *program, struct pending_op *pending,
			  const struct fi_cq_tagged_entry *entry)
{
	struct peer_state *state = &program->with[pending->peer];

	/* A sender that has had an error may have lost messages, and must know it. */
	if (programs[pending->peer].with[program->host->index].error ||
	    simulator.failed_allocations)
		pending->number = rt_max(pending->number, entry->tag >> 32);
	if (entry->tag != (pending->number << 32 | entry->len) || !has_pattern(pending, entry->len))
		violation("wrong-message", "Host %u expected message %" PRIu64 " from %u.",
			  program->host->index, pending->number, pending->peer);
	else
		state->has_arrived[pending->number] = true;
	state->received = pending->number + 1;
}

static void judge_fleeting(const struct program *program, const struct pending_op *pending)
{
	if (pending->is_too_late)
		violation("false-success", "Host %u updated a region that %u had closed.",
			  program->host->index, pending->peer);
	for (size_t i = 0; i < pending->request.count; i++)
		if (pending->request.results[i] && pending->request.results[i] != pending->number)
			violation("wrong-result",
				  "Host %u read another region of %u than it named.",
				  program->host->index, pending->peer);
}

static bool is_closed_region_error(const struct pending_op *pending, int error)
{
	return pending->kind == PENDING_FLEETING && error == rt_nak_errno(RT_NAK_KEY) &&
	       pending->number < programs[pending->peer].generation;
}

static void judge(struct program *program, struct pending_op *pending,
		  const struct fi_cq_tagged_entry *entry)
{
	unsigned int index = program->host->index;
	/* A lost peer may connect anew, and what failed before may not have happened. */
	bool has_gaps = program->with[pending->peer].error;
	uint64_t ticket = pending->request.results[0];

	if (pending->kind == PENDING_FREE)
		violation("stray-completion", "Host %u got a completion twice.", index);
	if (pending->kind == PENDING_RACE && program_verdict.outcome == OUTCOME_PASS)
		workload_finish(&program->workload, &pending->request, &program_verdict);
	if (pending->kind == PENDING_TICKET &&
	    (has_gaps ? ticket > pending->number : ticket != pending->number))
		violation("wrong-ticket", "Host %u drew %" PRIu64 " from %u, not %" PRIu64 ".",
			  index, ticket, pending->peer, pending->number);
	if (pending->kind == PENDING_READ && !has_gaps && !has_pattern(pending, pending->size))
		violation("wrong-read", "Host %u did not read write %" PRIu64 " back from %u.",
			  index, pending->number, pending->peer);
	if (pending->kind == PENDING_FLEETING)
		judge_fleeting(program, pending);
	if (pending->kind == PENDING_RECEIVE)
		judge_receive(program, pending, entry);
	if (pending->kind == PENDING_SEND)
		program->with[pending->peer].is_promised[pending->number] = true;
	program->with[pending->peer].tickets_got += pending->kind == PENDING_TICKET;
}

static bool take_completion(struct program *program)
{
	struct rt_completions *queue = &program->host->queue;
	struct rt_completion completion = {0};
	struct pending_op *pending;

	if (rt_completions_pop(queue, &completion.entry, sizeof(completion.entry), 1, NULL) != 1 &&
	    !rt_completions_pop_error(queue, &completion))
		return false;
	pending = completion.entry.op_context;
	if (is_closed_region_error(pending, completion.error))
		program->closed_region_errors++;
	else if (completion.error)
		note_error(program, pending, completion.error);
	else
		judge(program, pending, &completion.entry);
	if (pending->kind == PENDING_RECEIVE) {
		program->with[pending->peer].received += completion.error != 0;
		program->with[pending->peer].is_receiving = false;
	} else {
		release(pending);
	}
	return true;
}

static bool post_receives(struct program *program)
{
	bool has_posted = false;

	for (unsigned int peer = 0; peer < simulator.host_count; peer++) {
		const struct peer_state *state = &program->with[peer];

		if (state->is_receiving ||
		    state->received >= programs[peer].with[program->host->index].sent)
			continue;
		post_receive(program, peer);
		has_posted = true;
	}
	return has_posted;
}

void program_poll(struct program *program)
{
	struct host *host = program->host;

	IN_PROVIDER(rt_progress(&host->engine));
	program->rearming_polls += rt_thread_is_armed(&host->engine.thread);
	if (!simulator_thread_is_watchful(host))
		violation("overslept", "A poll left host %u's thread with nothing to wake it.",
			  host->index);
	do
		while (take_completion(program))
			continue;
	while (post_receives(program));
}

uint64_t program_waiting_since(const struct program *program, unsigned int peer)
{
	uint64_t oldest = RT_NEVER;

	for (size_t i = 0; i < PROGRAM_WINDOW; i++)
		if (program->pending_ops[i].kind && program->pending_ops[i].peer == peer)
			oldest = rt_min(oldest, program->pending_ops[i].posted_at);
	return oldest;
}

void program_close(struct program *program)
{
	for (size_t i = 0; i < RT_COUNT(program->pending_ops); i++)
		release(&program->pending_ops[i]);
	if (!program->mapped.mapped)
		free(program->window);
	free(program->workload.operations);
}
