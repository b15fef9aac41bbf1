/* A path is chosen by the key, the call and the rails. The query extension confirms it. */
#include "util/check/ratchet/paths.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "util/common/clock.h"
#include "util/common/text.h"
#include "util/consistency/workload.h"

#define RAILS "FI_RATCHET_RAILS"
#define REMOTE_ACCESS (FI_REMOTE_READ | FI_REMOTE_WRITE)

enum {
	/* Before the test's memory, so that its vectors cross a boundary of pages and of locks. */
	LEAD = (size_t)64 * 1024 - VECTOR_MAX / 2 * sizeof(uint64_t),
};

void extensions_open(struct rank *self, struct endpoint *endpoint)
{
	struct fid *domain = &endpoint->domain->fid;

	if (!FI_CHECK_OP(domain->ops, struct fi_ops, ops_open) ||
	    fi_open_ops(domain, FI_RATCHET_QUERY_OPS, 0, (void **)&self->query, NULL) ||
	    fi_open_ops(domain, FI_RATCHET_STRIDED_OPS, 0, (void **)&self->strided, NULL) ||
	    fi_open_ops(domain, FI_RATCHET_MAPPED_OPS, 0, (void **)&self->mapped, NULL))
		rank_skip(self, "it needs Ratchet's extensions");
	if (self->options->plan.iface)
		rank_skip(self, "it needs host memory");
}

void paths_allocate(struct rank *self, struct target *target, struct target_address *address)
{
	bool is_virtual = target->endpoint.info->domain_attr->mr_mode & FI_MR_VIRT_ADDR;
	void *memory;
	int ret = self->mapped->allocate(target->endpoint.domain, LEAD + MEMORY_SIZE, REMOTE_ACCESS,
					 0, &memory, &target->mapped, NULL);

	if (ret)
		rank_skip(self, "cannot allocate a mapped region: %s", fi_strerror(-ret));
	self->memory = (uint8_t *)memory + LEAD;
	address->mapped.address = is_virtual ? (uintptr_t)self->memory : LEAD;
	address->mapped.key = fi_mr_key(target->mapped);
}

/* Where the choice is left to Ratchet, tcp is the rail that every machine has. */
static void leave_out_local_rail(const char *rails)
{
	char *list = strdup(rails), *rest = list, others[1024] = "";
	size_t length = 0;

	for (char *name; rest && (name = text_next_item(&rest)) && length < sizeof(others);)
		if (strcasecmp(name, "local") != 0 && strcasecmp(name, "auto") != 0)
			length += (size_t)snprintf(others + length, sizeof(others) - length, "%s,",
						   name);
	if (length || !strcasestr(rails, "local"))
		setenv(RAILS, length ? others : "tcp", 1);
	free(list);
}

/* Ratchet reads its settings again as a domain opens, so they are put back only for the next. */
int paths_find_endpoint(struct origin *origin, const struct fi_info *hints)
{
	const struct options *options = origin->owner->options;
	const char *setting = getenv(RAILS);
	static char *given;

	if (!given)
		given = strdup(setting ? setting : "auto");
	if (!given)
		rank_skip(origin->owner, "no memory");
	if (origin->path == PATH_NETWORK && options->role == ROLE_ALONE) {
		leave_out_local_rail(given);
		if (!endpoint_find(origin->endpoint, hints, options->source))
			return 0;
	}
	setenv(RAILS, given, 1);
	return endpoint_find(origin->endpoint, hints, options->source);
}

static bool has_local_rail(const struct origin *origin)
{
	struct fi_ratchet_rail rail = {.size = sizeof(rail)};

	for (size_t i = 0; !origin->owner->query->rail(origin->endpoint->domain, i, &rail); i++)
		if (strcmp(rail.name, "local") == 0)
			return rail.role != FI_RATCHET_ROLE_UNUSED;
	return false;
}

static struct fi_ratchet_answer ask_about(struct origin *origin, uint64_t key)
{
	struct fi_ratchet_question question = {sizeof(question), FI_UINT64, FI_SUM, 0, 1};
	struct fi_ratchet_answer answer = {.size = sizeof(answer)};
	struct rank *self = origin->owner;
	int64_t deadline = clock_now() + self->options->plan.timeout;
	int ret;

	while ((ret = self->query->peer(origin->endpoint->ep, origin->target, key, &question,
					&answer)) == -FI_EAGAIN &&
	       clock_now() < deadline)
		sched_yield();
	if (ret)
		rank_violation(self, "failed-call", "A query about the target's region failed: %s.",
			       fi_strerror(-ret));
	return answer;
}

static void expect_mapped(struct origin *origin, bool found, bool expected, const char *region)
{
	if (found != expected)
		rank_violation(origin->owner, "wrong-path",
			       "Origin %u is told that it %s %s itself.", origin->number,
			       found ? "updates" : "does not update", region);
}

void paths_verify(struct origin *origin)
{
	struct rank *self = origin->owner;
	struct fi_ratchet_answer answer = ask_about(origin, origin->address.mapped.key);
	bool maps = answer.properties & FI_RATCHET_MAPPED;
	bool may_be_near = has_local_rail(origin);
	bool is_near = may_be_near && (maps || self->options->role == ROLE_ALONE);
	int ret;

	expect_mapped(origin, maps, is_near && answer.actor == FI_RATCHET_ACTOR_CPU,
		      may_be_near ? "a mapped region on its node" : "a region across a network");
	answer = ask_about(origin, origin->address.ordinary.key);
	expect_mapped(origin, answer.properties & FI_RATCHET_MAPPED, false, "an ordinary region");

	if (!is_near)
		origin->path = PATH_NETWORK;
	else if (!maps || origin->path == PATH_NETWORK)
		origin->path = PATH_FRAMES;
	ret = maps ? self->mapped->open(origin->endpoint->ep, origin->target,
					origin->address.mapped.key, &origin->handle)
		   : 0;
	if (ret)
		rank_violation(self, "failed-call", "A handle on a mapped region was refused: %s.",
			       fi_strerror(-ret));
	paths_take(origin, origin->path);
}

void paths_take(struct origin *origin, enum path path)
{
	origin->address.memory =
		path == PATH_FRAMES ? origin->address.ordinary : origin->address.mapped;
	origin->uses_handle = path == PATH_HANDLE && origin->handle;
}

void paths_report(struct rank *self)
{
	unsigned int totals[PATH_COUNT];

	for (enum path path = 0; path < PATH_COUNT; path++) {
		uint64_t count = 0;

		for (size_t i = 0; i < self->origin_count; i++)
			count += self->origins[i].path == path;
		totals[path] = (unsigned int)rank_total(self, count);
	}
	if (self->team.rank || self->verdict.outcome != OUTCOME_PASS)
		return;
	if (totals[PATH_FRAMES] + totals[PATH_NETWORK] == self->total_origins)
		verdict_say(&self->verdict, OUTCOME_INCONCLUSIVE, "no origin could map the region");
	else
		verdict_say(&self->verdict, OUTCOME_PASS,
			    "origins: %u handle, %u direct, %u framed, %u network, %u changing",
			    totals[PATH_HANDLE], totals[PATH_DIRECT], totals[PATH_FRAMES],
			    totals[PATH_NETWORK], totals[PATH_CHANGING]);
}

/* Patterns and lists take turns. */
static ssize_t try_strided(struct origin *origin, struct call *call)
{
	size_t size = reference_size(call->datatype);
	struct fi_ratchet_block blocks[VECTOR_MAX];
	struct fi_ratchet_layout layout = {
		.block_length = size,
		.dimension_count = 1,
		.dimensions = {{call->count, (int64_t)(call->stride * size)}},
	};
	struct fi_ratchet_strided strided = {
		.size = sizeof(strided),
		.datatype = call->datatype,
		.op = call->op,
		.dest_addr = origin->target,
		.addr = origin->address.memory.address + call->offset,
		.key = origin->address.memory.key,
		.remote_layout = &layout,
		.buf = call->operands,
		.desc = origin->registration.descriptor,
		.result = call->kind == CALL_PLAIN ? NULL : call->results,
		.result_desc = origin->registration.descriptor,
		.context = &call->context,
	};

	if (origin->posts % 2 && call->count <= VECTOR_MAX) {
		for (size_t i = 0; i < call->count; i++)
			blocks[i] =
				(struct fi_ratchet_block){(int64_t)(i * call->stride * size), size};
		layout = (struct fi_ratchet_layout){.blocks = blocks, .block_count = call->count};
	}
	if (origin->uses_handle)
		return origin->owner->mapped->atomic_strided(origin->handle, &strided);
	return origin->owner->strided->atomic(origin->endpoint->ep, &strided, FI_COMPLETION);
}

ssize_t paths_try_call(struct origin *origin, struct call *call)
{
	if (call->stride > 1)
		return try_strided(origin, call);
	return origin->owner->mapped->atomic(origin->handle,
					     origin->address.memory.address + call->offset,
					     call->datatype, call->op, call->count, call->operands,
					     call->kind == CALL_COMPARE ? call->compares : NULL,
					     call->kind == CALL_PLAIN ? NULL : call->results);
}
