/* A step as one MPI call, and its buffers before and after. */
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "util/check_mpi/actor.h"
#include "util/check_mpi/layout.h"
#include "util/check_mpi/types.h"
#include "util/common/fatal.h"

enum {
	/* Before each buffer. A type with a lower bound starts in it. */
	GAP = 2 * VALUE_SIZE_MAX,
	/* Here a buffer is MPI_BOTTOM. In the style before, its type has a lower bound. */
	STYLE_ABSOLUTE = LAYOUT_STYLES - 1,
};

/* Of completing requests. The first two take all at once, and the last four whichever are done. */
enum way {
	WAY_WAITALL,
	WAY_TESTALL,
	WAY_WAIT,
	WAY_WAIT_BACKWARDS,
	WAY_TEST,
	WAY_GET_STATUS,
	WAY_WAITANY,
	WAY_TESTANY,
	WAY_WAITSOME,
	WAY_TESTSOME,
	WAY_COUNT,
};

struct buffer {
	struct layout layout;
	size_t offset;
};

/* Neighbouring elements of a buffer. */
struct run {
	size_t offset;
	uint32_t first;
	uint32_t count;
	char place[32];
};

struct argument {
	void *address;
	char text[32];
	struct typed typed;
};

static const struct step *step_at(const struct actor *actor, uint32_t index)
{
	return &actor->program->steps[index];
}

static bool has_list(const struct step *step, enum list list)
{
	return list == LIST_OPERANDS ||
	       step->call >= (list == LIST_RESULTS ? CALL_FETCH : CALL_COMPARE);
}

/* Returns where the step's buffers end. */
static size_t lay_out(const struct program *program, const struct step *step, size_t offset,
		      struct buffer buffers[LIST_COUNT])
{
	size_t size = value_size(step_zone(program, step)->datatype);

	for (enum list list = 0; list < LIST_COUNT; list++) {
		buffers[list].layout =
			layout_of_buffer(step_count_elements(step), size,
					 list == LIST_COMPARES ? 0 : step->layouts[list]);
		buffers[list].offset = offset = (offset + GAP) / size * size;
		offset += has_list(step, list) ? buffers[list].layout.span * size : 0;
	}
	return offset + GAP;
}

void performance_prepare(struct performance *performance, const struct library *library,
			 const struct program *program)
{
	struct buffer buffers[LIST_COUNT];

	performance->library = library;
	performance->program = program;
	model_start(&performance->model, program);
	for (uint32_t i = 0; i < program->step_count; i++)
		performance->starts[i + 1] =
			lay_out(program, &program->steps[i], performance->starts[i], buffers);
	if (performance->starts[program->step_count] <= performance->buffers_size)
		return;
	free(performance->buffers);
	performance->buffers_size = 2 * performance->starts[program->step_count];
	performance->buffers = allocate_lazily(performance->buffers_size, 1);
}

/* Steps from a zeroed run to the first, and on. Returns false after the last. */
static bool next_run(const struct actor *actor, const struct buffer *buffer, size_t size,
		     struct run *run)
{
	const struct range *range = buffer->layout.ranges;
	uint32_t index = run->first += run->count;

	for (; index >= range->count; index -= range++->count)
		if (range + 1 == buffer->layout.ranges + buffer->layout.range_count)
			return false;
	run->count = range->stride ? range->block : range->count;
	run->offset = buffer->offset + range_place(range, index) * size;
	if (actor->file)
		snprintf(run->place, sizeof(run->place), "buffers + %zu", run->offset);
	return true;
}

static void overwrite(struct actor *actor, size_t offset, size_t size)
{
	if (actor->file)
		source_write_line(actor->file, actor->indent, "memset(buffers + %zu, 0xa5, %zu);",
				  offset, size);
	else
		memset(actor->performance->buffers + offset, GUARD_BYTE, size);
}

void call_fill_buffers(struct actor *actor, uint32_t index)
{
	struct performance *performance = actor->performance;
	const struct step *step = step_at(actor, index);
	int datatype = step_zone(actor->program, step)->datatype;
	size_t size = value_size(datatype), start = performance->starts[index];
	struct buffer buffers[LIST_COUNT];

	overwrite(actor, start, lay_out(actor->program, step, start, buffers) - start);
	for (enum list list = 0; list < LIST_RESULTS && has_list(step, list); list++) {
		for (struct run run = {0}; next_run(actor, &buffers[list], size, &run);) {
			const uint8_t *values =
				performance->model.lists[index][list] + run.first * size;

			if (actor->file)
				source_write_fill(actor->file, actor->indent, actor->program,
						  datatype, run.place, values, run.count);
			else
				memcpy(performance->buffers + run.offset, values, run.count * size);
		}
	}
}

static struct argument make_argument(struct actor *actor, const struct zone *zone,
				     const struct buffer *buffer, int slot)
{
	size_t first = buffer->offset + buffer->layout.ranges[0].first * value_size(zone->datatype);
	MPI_Aint shift = buffer->layout.style == STYLE_ABSOLUTE - 1 ? VALUE_SIZE_MAX : 0;
	struct argument argument = {.address = actor->performance->buffers + first - shift};
	char shift_text[48];

	if (actor->file) {
		snprintf(argument.text, sizeof(argument.text), "buffers + %zu",
			 first - (size_t)shift);
		snprintf(shift_text, sizeof(shift_text), "%ld", (long)shift);
	}
	if (buffer->layout.style == STYLE_ABSOLUTE) {
		shift = (MPI_Aint)argument.address;
		snprintf(shift_text, sizeof(shift_text), "address_of(%s)", argument.text);
		if (!actor->file)
			MPI_Get_address(argument.address, &shift);
		argument = (struct argument){MPI_BOTTOM, "MPI_BOTTOM", {0}};
	}
	argument.typed = layout_make_type(actor, &buffer->layout, zone, shift, shift_text, slot);
	return argument;
}

/* One call's arguments. */
struct call {
	const struct step *step;
	struct argument operands;
	struct argument compare;
	struct argument results;
	struct typed target;
	struct mpi_op op;
	int rank;
	MPI_Aint displacement;
	MPI_Win win;
	MPI_Request *request;
	/* The rank and the displacement, and the window and any request. */
	char aim_text[64];
	char end_text[48];
};

#define BUFFER(argument) (argument).address, (argument).typed.count, (argument).typed.type
#define BUFFER_TEXT(argument) (argument).text, (argument).typed.count, (argument).typed.name
#define TARGET call->rank, call->displacement, call->target.count, call->target.type
#define TARGET_TEXT call->aim_text, call->target.count, call->target.name

static int post(const struct call *call)
{
	bool fetches = call->step->call != CALL_PLAIN;

	if (call->step->call == CALL_COMPARE)
		return MPI_Compare_and_swap(call->operands.address, call->compare.address,
					    call->results.address, call->target.type, call->rank,
					    call->displacement, call->win);
	switch (call->step->form) {
	case FORM_FETCH_AND_OP:
		return MPI_Fetch_and_op(call->operands.address, call->results.address,
					call->target.type, call->rank, call->displacement,
					call->op.handle, call->win);
	case FORM_REQUEST:
		return fetches ? MPI_Rget_accumulate(BUFFER(call->operands), BUFFER(call->results),
						     TARGET, call->op.handle, call->win,
						     call->request)
			       : MPI_Raccumulate(BUFFER(call->operands), TARGET, call->op.handle,
						 call->win, call->request);
	case FORM_TRANSFER:
		return fetches ? MPI_Get(BUFFER(call->results), TARGET, call->win)
			       : MPI_Put(BUFFER(call->operands), TARGET, call->win);
	case FORM_REQUESTED_TRANSFER:
		return fetches ? MPI_Rget(BUFFER(call->results), TARGET, call->win, call->request)
			       : MPI_Rput(BUFFER(call->operands), TARGET, call->win, call->request);
	default:
		return fetches ? MPI_Get_accumulate(BUFFER(call->operands), BUFFER(call->results),
						    TARGET, call->op.handle, call->win)
			       : MPI_Accumulate(BUFFER(call->operands), TARGET, call->op.handle,
						call->win);
	}
}

static void write_call(const struct actor *actor, const struct call *call)
{
	const struct step *step = call->step;
	const char *name = step_function(step);

	if (step->call == CALL_COMPARE)
		source_write_line(actor->file, actor->indent, "%s(%s, %s, %s, %s, %s, %s);", name,
				  call->operands.text, call->compare.text, call->results.text,
				  call->target.name, call->aim_text, call->end_text);
	else if (step->form == FORM_FETCH_AND_OP)
		source_write_line(actor->file, actor->indent, "%s(%s, %s, %s, %s, %s, %s);", name,
				  call->operands.text, call->results.text, call->target.name,
				  call->aim_text, call->op.name, call->end_text);
	else if (step->form >= FORM_TRANSFER)
		source_write_line(actor->file, actor->indent, "%s(%s, %d, %s, %s, %d, %s, %s);",
				  name, BUFFER_TEXT(step->call ? call->results : call->operands),
				  TARGET_TEXT, call->end_text);
	else if (step->call == CALL_PLAIN)
		source_write_line(actor->file, actor->indent, "%s(%s, %d, %s, %s, %d, %s, %s, %s);",
				  name, BUFFER_TEXT(call->operands), TARGET_TEXT, call->op.name,
				  call->end_text);
	else
		source_write_line(actor->file, actor->indent,
				  "%s(%s, %d, %s, %s, %d, %s, %s, %d, %s, %s, %s);", name,
				  BUFFER_TEXT(call->operands), BUFFER_TEXT(call->results),
				  TARGET_TEXT, call->op.name, call->end_text);
}

/* Any request goes after the actor's others. */
static void issue(struct actor *actor, uint32_t index, struct call *call)
{
	const struct zone *zone = step_zone(actor->program, call->step);
	MPI_Aint base = actor->library->windows[zone->memory].bases[zone->target];
	bool had_passed = actor->verdict.outcome == OUTCOME_PASS;

	call->request = &actor->requests[actor->request_count];
	if (actor->file) {
		int length = call->rank == MPI_PROC_NULL
				     ? sprintf(call->aim_text, "MPI_PROC_NULL, ")
				     : sprintf(call->aim_text, "%d, ", call->rank);

		length += base ? sprintf(call->aim_text + length, "bases[%d][%d] + ", zone->memory,
					 zone->target)
			       : 0;
		sprintf(call->aim_text + length, "%ld", (long)(call->displacement - base));
		sprintf(call->end_text,
			step_has_request(call->step) ? "windows[%d], &requests[%d]" : "windows[%d]",
			zone->memory, actor->request_count);
		write_call(actor, call);
		return;
	}
	*call->request = MPI_REQUEST_NULL;
	job_note_error(post(call), step_function(call->step), &actor->verdict);
	if (had_passed)
		actor->verdict.culprit = index;
}

void call_make(struct actor *actor, uint32_t index)
{
	const struct step *step = step_at(actor, index);
	const struct zone *zone = step_zone(actor->program, step);
	const struct window *window = &actor->library->windows[zone->memory];
	struct layout layout = layout_of_target(actor->program, step, step->layouts[LIST_TARGET]);
	size_t unit = (size_t)window_unit(window, zone->target),
	       offset = step_offset(actor->program, step), shift = offset % unit;
	struct call call = {.step = step,
			    .op = types_op(zone->datatype, step->op),
			    .rank = window_rank(window, zone->target),
			    .win = window->win};
	struct buffer buffers[LIST_COUNT];
	char shift_text[24] = "";

	/* The last style leaves most of the way to the type's own displacement. */
	shift += layout.style == STYLE_ABSOLUTE && !(window->traits & WINDOW_BARE)
			 ? offset / 2 / unit * unit
			 : 0;
	call.displacement = window->bases[zone->target] + (MPI_Aint)((offset - shift) / unit);
	if (actor->file)
		snprintf(shift_text, sizeof(shift_text), "%zu", shift);
	lay_out(actor->program, step, actor->performance->starts[index], buffers);
	call.target = layout_make_type(actor, &layout, zone, (MPI_Aint)shift, shift_text, 0);
	if (step->op == FI_ATOMIC_READ &&
	    ((step->flags & STEP_BARE) || step->form >= FORM_TRANSFER))
		call.operands = (struct argument){
			NULL, "NULL", {MPI_DATATYPE_NULL, 0, false, "MPI_DATATYPE_NULL"}};
	else
		call.operands = make_argument(actor, zone, &buffers[LIST_OPERANDS], 1);
	if (step->call == CALL_COMPARE)
		call.compare = make_argument(actor, zone, &buffers[LIST_COMPARES], 0);
	if (step->call != CALL_PLAIN)
		call.results = make_argument(actor, zone, &buffers[LIST_RESULTS], 2);

	if (step->wrong == VOID_TARGET)
		call.rank = MPI_PROC_NULL;
	if (step->wrong == VOID_COUNT)
		call.operands.typed.count = call.results.typed.count = call.target.count = 0;
	issue(actor, index, &call);
	if (step_has_request(step))
		actor->requesters[actor->request_count++] = (uint16_t)index;
	actor->states[index] = CALL_PENDING;
	actor->is_dirty[zone->memory][zone->target] = true;
	layout_free_type(actor, &call.target);
	layout_free_type(actor, &call.operands.typed);
	layout_free_type(actor, &call.results.typed);
}

static void take_results(struct actor *actor, uint32_t index, const struct buffer *buffer)
{
	struct performance *performance = actor->performance;
	const struct step *step = step_at(actor, index);
	size_t size = value_size(step_zone(actor->program, step)->datatype);
	uint8_t *results = allocate_lazily(step_count_elements(step), size);

	for (struct run run = {0}; next_run(actor, buffer, size, &run);
	     overwrite(actor, run.offset, run.count * size)) {
		if (actor->file)
			source_write_result_check(actor->file, actor->indent, &performance->model,
						  index, run.place, run.first, run.count);
		else
			memcpy(results + run.first * size, performance->buffers + run.offset,
			       run.count * size);
	}
	if (!actor->file && actor->verdict.outcome == OUTCOME_PASS)
		judge_results(&performance->model, index, results, &actor->balance,
			      &actor->verdict);
	free(results);
}

void call_retire(struct actor *actor, uint32_t index)
{
	struct performance *performance = actor->performance;
	const struct step *step = step_at(actor, index);
	int datatype = step_zone(actor->program, step)->datatype;
	size_t size = value_size(datatype), start = performance->starts[index],
	       length = performance->starts[index + 1] - start;
	bool is_changed = false;
	struct buffer buffers[LIST_COUNT];

	if (actor->states[index] != CALL_PENDING)
		return;
	actor->states[index] = CALL_LOCALLY_COMPLETE;
	lay_out(actor->program, step, start, buffers);
	if (step->call != CALL_PLAIN && !step->wrong)
		take_results(actor, index, &buffers[LIST_RESULTS]);
	for (enum list list = 0; list < LIST_RESULTS && has_list(step, list); list++) {
		for (struct run run = {0}; next_run(actor, &buffers[list], size, &run);
		     overwrite(actor, run.offset, run.count * size)) {
			const uint8_t *values =
				performance->model.lists[index][list] + run.first * size;

			if (!actor->file)
				is_changed |= memcmp(performance->buffers + run.offset, values,
						     run.count * size) != 0;
			else if (!strcmp(actor->verdict.diagnosis, "changed-operand"))
				source_write_operand_check(actor->file, actor->indent,
							   actor->program, datatype, run.place,
							   values, run.count);
		}
	}
	if (actor->file)
		source_write_line(
			actor->file, actor->indent,
			"expect(\"the memory beside the buffers of call %u\", buffers + %zu, %zu, \"a5\");",
			index, start, length);
	else if (actor->verdict.outcome == OUTCOME_PASS &&
		 (is_changed || !is_guard(performance->buffers + start, length)))
		judge_accuse(actor->program, index, &actor->verdict,
			     is_changed ? "changed-operand" : "wide-write",
			     is_changed	   ? "changed a buffer that it may only read"
			     : step->wrong ? "has no target or no elements, and wrote a result"
					   : "wrote beside its results");
}

static int test_until_done(MPI_Request *request, bool only_looks)
{
	int is_done = 0, error;

	while (!(error = only_looks ? MPI_Request_get_status(*request, &is_done, MPI_STATUS_IGNORE)
				    : MPI_Test(request, &is_done, MPI_STATUS_IGNORE)) &&
	       !is_done)
		sched_yield();
	return error;
}

/* Each is judged as soon as it is reported complete, before another call can complete it. */
static void await_some_requests(struct actor *actor, enum way way, MPI_Status statuses[])
{
	static _Thread_local int indices[STEPS_MAX];
	int count = actor->request_count, done = 0, flag = 0, error = MPI_SUCCESS;

	while (done != MPI_UNDEFINED && !error) {
		if (way == WAY_WAITANY || way == WAY_TESTANY) {
			flag = 1;
			error = way == WAY_WAITANY
					? MPI_Waitany(count, actor->requests, indices, statuses)
					: MPI_Testany(count, actor->requests, indices, &flag,
						      statuses);
			done = flag && *indices == MPI_UNDEFINED ? MPI_UNDEFINED : flag;
		} else {
			error = (way == WAY_WAITSOME ? MPI_Waitsome : MPI_Testsome)(
				count, actor->requests, &done, indices, statuses);
		}
		for (int i = 0; !error && done != MPI_UNDEFINED && i < done; i++)
			call_retire(actor, actor->requesters[indices[i]]);
		if (!done)
			sched_yield();
	}
	job_note_error(error, "completion of requests", &actor->verdict);
}

static int test_all_until_done(int count, MPI_Request requests[], MPI_Status statuses[])
{
	int is_done = 0, error;

	while (!(error = MPI_Testall(count, requests, &is_done, statuses)) && !is_done)
		sched_yield();
	return error;
}

static void await_request(struct actor *actor, int which, enum way way)
{
	MPI_Request *request = &actor->requests[which];

	if (way == WAY_TEST)
		ACT(actor, test_until_done(request, false),
		    "for (int is_done = 0; !is_done;)\n\t\t\tMPI_Test(&requests[%d], &is_done, statuses);",
		    which);
	if (way == WAY_GET_STATUS)
		ACT(actor, test_until_done(request, true),
		    "for (int is_done = 0; !is_done;)\n\t\t\tMPI_Request_get_status(requests[%d], &is_done, statuses);",
		    which);
	if (way == WAY_TEST || way == WAY_GET_STATUS)
		call_retire(actor, actor->requesters[which]);
	if (way > WAY_TESTALL && way != WAY_TEST)
		ACT(actor, MPI_Wait(request, MPI_STATUS_IGNORE),
		    "MPI_Wait(&requests[%d], statuses);", which);
	call_retire(actor, actor->requesters[which]);
}

void call_await_requests(struct actor *actor, uint32_t choice)
{
	static const char *const names[] = {"Waitany", "Testany", "Waitsome", "Testsome"};
	static _Thread_local MPI_Status statuses[STEPS_MAX];
	enum way way = choice % WAY_COUNT;
	int count = actor->request_count;

	if (count && way == WAY_WAITALL)
		ACT(actor, MPI_Waitall(count, actor->requests, statuses),
		    "MPI_Waitall(%d, requests, statuses);", count);
	else if (count && way == WAY_TESTALL)
		ACT(actor, test_all_until_done(count, actor->requests, statuses),
		    "for (int is_done = 0; !is_done;)\n\t\t\tMPI_Testall(%d, requests, &is_done, statuses);",
		    count);
	else if (count && way >= WAY_WAITANY && !actor->file)
		await_some_requests(actor, way, statuses);
	for (int i = 0; i < count; i++) {
		if (way >= WAY_WAITANY && actor->file)
			source_write_line(
				actor->file, actor->indent,
				"while (requests[%d] != MPI_REQUEST_NULL)\n\t\t\tMPI_%s(%d, requests, starts, %sstatuses);",
				i, names[way - WAY_WAITANY], count,
				way == WAY_WAITANY ? "" : "starts + 1, ");
		await_request(actor, way == WAY_WAIT_BACKWARDS ? count - 1 - i : i, way);
	}
	actor->request_count = 0;
}
