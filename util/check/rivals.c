/* Racers at the target that go round the provider: its processor, and a kernel on its GPU. */
#include "util/check/rivals.h"

#include <sched.h>
#include <stdlib.h>

#include "util/common/clock.h"
#include "util/common/fatal.h"

/* Short enough that an update by copying out and back is sure to lose one of the kernel's. */
#define KERNEL_INTERVAL (2 * MICROSECOND)

/* It paces itself, so that its share of the record lasts as long as the origins' calls do. */
static void *add_with_c11(void *argument)
{
	struct rival *rival = argument;
	struct workload *workload = &rival->workload;
	int64_t start = clock_now(), duration = rival->owner->options->plan.duration, elapsed;
	struct verdict verdict = {0};
	struct request request;

	while ((elapsed = clock_now() - start) < duration) {
		if ((double)workload->count >
		    (double)workload->capacity * (double)elapsed / (double)duration)
			continue;
		if (!workload_next(workload, workload->next_sequence, &request))
			break;
		request.results[0] =
			atomic_fetch_add((_Atomic uint64_t *)rival->owner->memory + request.element,
					 request.operands[0]);
		workload_finish(workload, &request, &verdict);
	}
	return NULL;
}

static enum racer_action action_of(enum operation_kind kind)
{
	if (kind == KIND_COMPARE_SWAP)
		return RACER_COMPARE_SWAP;
	return kind == KIND_SWAP ? RACER_SWAP : RACER_ADD;
}

/* The steps are drawn from a copy of the workload, and drawn again when their results are in. */
static void write_script(struct rival *rival)
{
	const struct rank *self = rival->owner;
	size_t count = (size_t)(self->options->plan.duration / KERNEL_INTERVAL) + 1;
	struct workload draft = rival->workload;
	struct request request;
	void *steps;

	count = count < draft.capacity ? count : draft.capacity;
	rival->steps = allocate(count, sizeof(*rival->steps));
	for (size_t i = 0; i < count && workload_next(&draft, 0, &request); i++)
		rival->steps[i] = (struct racer_step){action_of(request.kind), request.element,
						      request.operands[0], 0, UNWRITTEN};
	free(draft.operations);

	steps = self->gpu->allocate(count * sizeof(*rival->steps));
	self->gpu->upload(steps, rival->steps, count * sizeof(*rival->steps));
	rival->script =
		(struct racer_script){(uintptr_t)self->device_memory, (uintptr_t)steps, count,
				      (uint64_t)self->options->plan.duration / (count ? count : 1)};
}

static void read_script(struct rival *rival)
{
	struct workload *workload = &rival->workload;
	struct verdict verdict = {0};
	struct request request;

	while (!rival->owner->gpu->racer_has_finished())
		sched_yield();
	rival->owner->gpu->download(rival->steps, (void *)rival->script.steps,
				    rival->script.step_count * sizeof(*rival->steps));
	for (size_t i = 0; i < rival->script.step_count; i++) {
		workload_next(workload, workload->next_sequence, &request);
		request.compare = rival->steps[i].compare;
		request.results[0] = rival->steps[i].seen;
		workload_finish(workload, &request, &verdict);
	}
	free(rival->steps);
}

void rival_prepare(struct rival *rival)
{
	struct rank *self = rival->owner;

	if (self->test->needs.rival == RIVAL_PROCESSOR && self->gpu)
		rank_skip(self, "the processor cannot reach device memory");
	if (self->test->needs.rival != RIVAL_KERNEL)
		return;
	if (!self->gpu)
		rank_skip(self, "it needs -D cuda");
	rival->workload.ingredients &= ~(USE_READS | USE_VECTORS);
	write_script(rival);
}

void rival_start(struct rival *rival)
{
	if (rival->owner->gpu)
		rival->owner->gpu->start_racer(rival->script);
	else if (pthread_create(&rival->thread, NULL, add_with_c11, rival))
		rank_skip(rival->owner, "cannot start a thread");
}

void rival_finish(struct rival *rival)
{
	if (rival->owner->gpu)
		read_script(rival);
	else
		pthread_join(rival->thread, NULL);
}
