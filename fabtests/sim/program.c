/* Posting, and judging each completion. */
#include "fabtests/sim/program.h"

#include <inttypes.h>
#include <rdma/fi_errno.h>

#include "prov/engine/progress.h"
#include "prov/engine/regions.h"
#include "prov/engine/submit.h"

enum {
	KEY = 1,
	RACE_OPERATIONS_MAX = 20000,
};

struct program programs[HOSTS_MAX];
struct verdict program_verdict;

/* An inject is reported only if it fails, and then these say to which host it went. */
static struct errand inject_contexts[HOSTS_MAX];

void program_open(struct program *program, struct host *host)
{
	*program = (struct program){
		.host = host,
		.window = world_allocate(sizeof(struct window)),
		.races = true,
		.workload = {.origin = host->index,
			     .ingredients = USE_FETCH_ADD | USE_SWAP | USE_COMPARE_SWAP | USE_SUM |
					    USE_MIXED | USE_READS | USE_VECTORS,
			     .seed = roll(UINT64_MAX),
			     .capacity = RACE_OPERATIONS_MAX,
			     .vector_limit = VECTOR_MAX},
	};
	inject_contexts[host->index].peer = host->index;
	workload_initial_values(program->window->elements);
	program->region = (struct rt_region){.key = KEY,
					     .start = (uintptr_t)program->window,
					     .length = sizeof(struct window),
					     .rights = RT_RECORD_READS | RT_RECORD_WRITES};
	rt_regions_add(&host->regions, &program->region);
	if (one_in(2))
		host->engine.reports.counters[RT_COUNTED_SEND] =
			host->engine.reports.counters[RT_COUNTED_WRITE] = &program->counter;
}

static uint8_t pattern_at(uint64_t number, size_t offset)
{
	return (uint8_t)(number * 29 + offset + (offset >> 8) * 7 + (offset >> 16));
}

static void give_buffer(struct errand *errand, size_t size, bool is_source)
{
	errand->size = size;
	errand->buffer = world_allocate(size + 1);
	for (size_t i = 0; is_source && i < size; i++)
		errand->buffer[i] = pattern_at(errand->number, i);
}

static bool has_pattern(const struct errand *errand, size_t size)
{
	for (size_t i = 0; i < size; i++)
		if (errand->buffer[i] != pattern_at(errand->number, i))
			return false;
	return true;
}

static void release(struct errand *errand)
{
	free(errand->buffer);
	errand->buffer = NULL;
	errand->kind = ERRAND_FREE;
}

static void note_error(struct program *program, const struct errand *errand, int error)
{
	world_trace("host %u: an operation to %u fails: %s", program->host->index, errand->peer,
		    fi_strerror(error));
	if (!program->with[errand->peer].error)
		program->with[errand->peer].error = error;
}

/* As the API does, it takes the short way with one word. */
static ssize_t hand_over(struct rt_engine *engine, const struct rt_post *post)
{
	enum rt_call call = post->compare.count	 ? RT_CALL_COMPARE
			    : post->result.count ? RT_CALL_FETCH
						 : RT_CALL_PLAIN;

	if (!(post->flags & FI_ATOMIC) || post->length != sizeof(uint64_t))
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
static bool submit(struct program *program, struct errand *errand, struct rt_post *post)
{
	bool injects = post->flags & FI_INJECT;
	ssize_t ret;

	post->flags |= injects ? 0 : FI_COMPLETION;
	post->destination = errand->peer;
	post->context = injects ? (void *)&inject_contexts[errand->peer] : errand;
	errand->posted_at = world.now;
	IN_PROVIDER(ret = hand_over(&program->host->engine, post));
	if (ret && ret != -FI_EAGAIN)
		note_error(program, errand, (int)-ret);
	if (ret || injects)
		release(errand);
	return !ret;
}

static bool submit_atomic(struct program *program, struct errand *errand, size_t offset, uint8_t op)
{
	struct request *request = &errand->request;
	size_t length = request->count * sizeof(uint64_t);
	struct iovec operands = {request->operands, length}, results = {request->results, length};
	struct iovec compare = {&request->compare, length};
	struct fi_rma_iov remote = {offset, length, KEY};
	bool fetches = request->kind != KIND_SUM;

	return submit(program, errand,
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

static void post_race(struct program *program, struct errand *errand)
{
	static const uint8_t ops[KIND_END] = {
		[KIND_READ] = FI_ATOMIC_READ,  [KIND_FETCH_ADD] = FI_SUM,
		[KIND_SWAP] = FI_ATOMIC_WRITE, [KIND_COMPARE_SWAP] = FI_CSWAP,
		[KIND_FETCH_MAX] = FI_MAX,     [KIND_SUM] = FI_SUM,
	};
	struct request *request = &errand->request;

	if (!workload_next(&program->workload, 0, request))
		return;
	errand->kind = ERRAND_RACE;
	errand->peer = 0;
	if (!submit_atomic(program, errand, request->element * sizeof(uint64_t),
			   ops[request->kind]))
		program->workload.count -= request->count;
}

static struct errand *free_errand(struct program *program, unsigned int peer)
{
	for (struct errand *errand = program->errands; errand < &program->errands[PROGRAM_WINDOW];
	     errand++) {
		if (errand->kind)
			continue;
		errand->peer = peer;
		return errand;
	}
	return NULL;
}

void program_post_ticket(struct program *program, unsigned int peer)
{
	struct errand *errand = free_errand(program, peer);

	if (!errand)
		return;
	errand->kind = ERRAND_TICKET;
	errand->number = program->with[peer].tickets_asked;
	errand->request = (struct request){.kind = KIND_FETCH_ADD, .count = 1, .operands = {1}};
	program->with[peer].tickets_asked += submit_atomic(
		program, errand,
		offsetof(struct window, tickets) + program->host->index * sizeof(uint64_t), FI_SUM);
}

static size_t any_size(void)
{
	return 1 + roll(one_in(12) ? BULK_MAX : one_in(3) ? 40000 : 300);
}

/* A read does not wait for the write before it, and must see it all the same. */
static void post_bulk(struct program *program, struct errand *errand)
{
	struct dealings *dealings = &program->with[errand->peer];
	bool reads = dealings->last_write && one_in(2);
	size_t size = reads ? dealings->last_write_size : any_size();
	struct fi_rma_iov remote = {
		offsetof(struct window, bulk) + (size_t)program->host->index * BULK_MAX, size, KEY};
	struct rt_post post = {.flags = FI_RMA | (reads ? FI_READ : FI_WRITE),
			       .length = size,
			       .remote = &remote,
			       .remote_count = 1};
	struct iovec iov;

	errand->kind = reads ? ERRAND_READ : ERRAND_WRITE;
	errand->number = dealings->last_write + !reads;
	give_buffer(errand, size, !reads);
	iov = (struct iovec){errand->buffer, size};
	*(reads ? &post.result : &post.source) = (struct rt_buffers){&iov, 1, NULL};
	if (submit(program, errand, &post)) {
		dealings->last_write = errand->number;
		dealings->last_write_size = size;
	}
}

static void post_send(struct program *program, struct errand *errand, size_t size, uint64_t flags)
{
	struct dealings *dealings = &program->with[errand->peer];
	struct iovec iov;

	if (dealings->sent == MESSAGES_MAX)
		return;
	errand->kind = ERRAND_SEND;
	errand->number = dealings->sent;
	give_buffer(errand, size, true);
	iov = (struct iovec){errand->buffer, size};
	if (submit(program, errand,
		   &(struct rt_post){.flags = FI_TAGGED | FI_SEND | flags,
				     .tag = errand->number << 32 | size,
				     .length = size,
				     .source = {&iov, 1, NULL}}))
		dealings->is_promised[dealings->sent++] = flags & FI_INJECT;
}

static void inject_sum(struct program *program, struct errand *errand)
{
	uint64_t one = 1;
	struct iovec operand = {&one, sizeof(one)}, none = {0};
	struct fi_rma_iov remote = {offsetof(struct window, injected) +
					    program->host->index * sizeof(one),
				    sizeof(one), KEY};

	program->with[errand->peer].sums_injected +=
		submit(program, errand,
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
	struct errand *errand = free_errand(program, (unsigned int)roll(world.host_count));
	uint64_t choice = roll(3);

	if (!errand)
		return;
	if (choice == 0)
		inject_sum(program, errand);
	else if (choice == 1)
		post_send(program, errand, 1 + roll(RT_INJECT_SIZE), FI_INJECT);
	else
		post_send(program, errand, 1 + roll(RT_PIECE_MAX), 0);
}

void program_post(struct program *program)
{
	struct errand *errand = free_errand(program, (unsigned int)roll(world.host_count));
	uint64_t choice = roll(11);

	if (!errand)
		return;
	if (choice < 5 && program->races)
		post_race(program, errand);
	else if (choice < 8)
		program_post_ticket(program, errand->peer);
	else if (choice < 9)
		post_bulk(program, errand);
	else if (choice < 10)
		post_send(program, errand, any_size(), one_in(2) ? FI_DELIVERY_COMPLETE : 0);
	else
		program_post_parting(program);
}

static void post_receive(struct program *program, unsigned int peer)
{
	struct errand *errand = &program->errands[PROGRAM_WINDOW + peer];
	struct iovec iov;
	ssize_t ret;

	if (!errand->buffer)
		give_buffer(errand, BULK_MAX, false);
	errand->kind = ERRAND_RECEIVE;
	errand->peer = peer;
	errand->number = program->with[peer].received;
	iov = (struct iovec){errand->buffer, errand->size};
	IN_PROVIDER(ret = rt_submit_receive(
			    &program->host->engine,
			    &(struct rt_receive_post){.flags = FI_TAGGED | FI_COMPLETION,
						      .source = peer,
						      .context = errand,
						      .ignore = UINT64_MAX,
						      .iov = &iov,
						      .iov_count = 1}));
	program->with[peer].is_receiving = !ret;
}

static void judge_receive(struct program *program, struct errand *errand,
			  const struct fi_cq_tagged_entry *entry)
{
	struct dealings *dealings = &program->with[errand->peer];

	/* A sender that has had an error may have lost messages, and must know it. */
	if (programs[errand->peer].with[program->host->index].error || world.failed_allocations)
		errand->number = rt_max(errand->number, entry->tag >> 32);
	if (entry->tag != (errand->number << 32 | entry->len) || !has_pattern(errand, entry->len))
		violation("wrong-message", "Host %u expected message %" PRIu64 " from %u.",
			  program->host->index, errand->number, errand->peer);
	else
		dealings->has_arrived[errand->number] = true;
	dealings->received = errand->number + 1;
}

static void judge(struct program *program, struct errand *errand,
		  const struct fi_cq_tagged_entry *entry)
{
	unsigned int index = program->host->index;
	/* A lost peer may connect anew, and what failed before may not have happened. */
	bool has_gaps = program->with[errand->peer].error;
	uint64_t ticket = errand->request.results[0];

	if (errand->kind == ERRAND_FREE)
		violation("stray-completion", "Host %u got a completion twice.", index);
	if (errand->kind == ERRAND_RACE && program_verdict.outcome == OUTCOME_PASS)
		workload_finish(&program->workload, &errand->request, &program_verdict);
	if (errand->kind == ERRAND_TICKET &&
	    (has_gaps ? ticket > errand->number : ticket != errand->number))
		violation("wrong-ticket", "Host %u drew %" PRIu64 " from %u, not %" PRIu64 ".",
			  index, ticket, errand->peer, errand->number);
	if (errand->kind == ERRAND_READ && !has_gaps && !has_pattern(errand, errand->size))
		violation("wrong-read", "Host %u did not read write %" PRIu64 " back from %u.",
			  index, errand->number, errand->peer);
	if (errand->kind == ERRAND_RECEIVE)
		judge_receive(program, errand, entry);
	if (errand->kind == ERRAND_SEND)
		program->with[errand->peer].is_promised[errand->number] = true;
	program->with[errand->peer].tickets_got += errand->kind == ERRAND_TICKET;
}

static bool take_completion(struct program *program)
{
	struct rt_completions *queue = &program->host->queue;
	struct rt_completion completion = {0};
	struct errand *errand;

	if (rt_completions_pop(queue, &completion.entry, sizeof(completion.entry), 1, NULL) != 1 &&
	    !rt_completions_pop_error(queue, &completion))
		return false;
	errand = completion.entry.op_context;
	if (completion.error)
		note_error(program, errand, completion.error);
	else
		judge(program, errand, &completion.entry);
	if (errand->kind == ERRAND_RECEIVE) {
		program->with[errand->peer].received += completion.error != 0;
		program->with[errand->peer].is_receiving = false;
	} else {
		release(errand);
	}
	return true;
}

static bool post_receives(struct program *program)
{
	bool has_posted = false;

	for (unsigned int peer = 0; peer < world.host_count; peer++) {
		const struct dealings *dealings = &program->with[peer];

		if (dealings->is_receiving ||
		    dealings->received >= programs[peer].with[program->host->index].sent)
			continue;
		post_receive(program, peer);
		has_posted = true;
	}
	return has_posted;
}

void program_poll(struct program *program)
{
	IN_PROVIDER(rt_progress(&program->host->engine));
	do
		while (take_completion(program))
			continue;
	while (post_receives(program));
}

uint64_t program_waiting_since(const struct program *program, unsigned int peer)
{
	uint64_t oldest = RT_NEVER;

	for (size_t i = 0; i < PROGRAM_WINDOW; i++)
		if (program->errands[i].kind && program->errands[i].peer == peer)
			oldest = rt_min(oldest, program->errands[i].posted_at);
	return oldest;
}

void program_close(struct program *program)
{
	for (size_t i = 0; i < RT_COUNT(program->errands); i++)
		release(&program->errands[i]);
	free(program->window);
	free(program->workload.operations);
}
