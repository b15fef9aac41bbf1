/* Makes a rank's share of a program's calls, and holds the provider to its entries and counts. */
#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "util/check/programs/calls.h"
#include "util/common/clock.h"

enum {
	NAPS_PER_PROGRAM = 16,
	NAP_MICROSECONDS = 100,
	/* While it waits for one port, an origin polls its others after so many turns. */
	TURNS_PER_ROUND = 16,
	EVERY_ORIGIN = UINT8_MAX,
};

/* After an error, fi_domain(3) lets an endpoint discard its other calls and refuse new ones. */
#define PATIENCE_AFTER_ERROR (250 * MILLISECOND)

enum flight_state {
	FLIGHT_IDLE,
	FLIGHT_AWAITS_ENTRY,
	FLIGHT_AWAITS_COUNT,
	FLIGHT_DONE,
	FLIGHT_FAILED,
};

/* Whichever thread reads a call's entry ends its flight. */
struct flight {
	struct fi_context2 context;
	struct port *port;
	struct buffers buffers;
	_Atomic enum flight_state state;
	bool fetches;
};

/* A thread that makes the calls of one origin, or of all. */
struct runner {
	struct stage *stage;
	uint32_t origin;
	/* Its flight for calls that are no step. */
	uint32_t side_call;
	/* Its steps below this one are over. */
	uint32_t settled;
	uint64_t canary_updates;
	int64_t heard;
	/* The servers are held until it says that it has made its calls. */
	bool owes_word;
};

static struct flight flights[STEPS_MAX + SIDE_CALLS];

/* For the program that is running. */
static struct {
	_Atomic uint64_t balance;
	atomic_uint threads_ready;
	/* These are used only in serial programs. */
	bool may_fail;
	unsigned int naps;
	int latest_error;
	struct account account;
	uint32_t latest_entries[PORTS_MAX][TARGETS_MAX];
} run;

static bool is_in_flight(const struct flight *flight)
{
	enum flight_state state = atomic_load(&flight->state);

	return state == FLIGHT_AWAITS_ENTRY || state == FLIGHT_AWAITS_COUNT;
}

static size_t counter_of(const struct flight *flight)
{
	return flight->fetches && flight->port->terms->wish.queues.counting != COUNT_TOGETHER;
}

static struct fid_cntr *counter_at(const struct port *port, size_t counter)
{
	return counter ? port->endpoint->reads : port->endpoint->writes;
}

static void end_flight(struct flight *flight, enum flight_state state)
{
	if (atomic_load(&flight->state) == FLIGHT_AWAITS_ENTRY)
		atomic_fetch_sub(&flight->port->entries_awaited, 1);
	atomic_store(&flight->state, state);
}

static void succeed(struct stage *stage, struct flight *flight)
{
	uint32_t index = (uint32_t)(flight - flights);
	uint64_t balance = 0;

	if (index < STEPS_MAX && stage->program.steps[index].wrong)
		run.account.has_false_success = true;
	else if (index < STEPS_MAX && !run.account.has_casualty)
		call_judge_buffers(stage, index, &flight->buffers, &balance);
	atomic_fetch_add(&run.balance, balance);
	end_flight(flight, FLIGHT_DONE);
}

static void fail(struct stage *stage, struct flight *flight, int error, const char *how)
{
	uint32_t index = (uint32_t)(flight - flights);

	if (!run.may_fail && index >= STEPS_MAX)
		rank_violation(stage->rank, "failed-call", "A valid call on one uint64 %s: %s.",
			       how, fi_strerror(error));
	if (!run.may_fail)
		call_accuse(stage, index, "failed-call", "is valid, and %s: %s", how,
			    fi_strerror(error));
	run.latest_error = error;
	if (!run.account.error)
		run.account.error = error;
	run.account.has_casualty |= index < STEPS_MAX && !stage->program.steps[index].wrong;
	end_flight(flight, FLIGHT_FAILED);
}

static struct flight *flight_of(const struct port *port, void *context, enum flight_state state)
{
	uintptr_t offset = (uintptr_t)context - (uintptr_t)flights;
	struct flight *flight = context;

	if (offset >= sizeof(flights) || offset % sizeof(*flights))
		return NULL;
	return atomic_load(&flight->state) == state && flight->port == port ? flight : NULL;
}

/* The error of a call that asked for no entry need not name it. */
static void take_error(struct stage *stage, struct port *port, const struct fi_cq_err_entry *entry)
{
	struct flight *flight = flight_of(port, entry->op_context, FLIGHT_AWAITS_ENTRY);

	for (uint32_t i = 0; !flight && i < stage->program.step_count; i++)
		flight = flight_of(port, &flights[i], FLIGHT_AWAITS_COUNT);
	if (!flight)
		rank_violation(
			stage->rank, "stray-error",
			"An origin got an entry that is no call's completion: the error \"%s\" with %s.",
			fi_strerror(abs(entry->err)),
			entry->op_context ? "the context of no call in flight" : "no context");
	if (entry->err <= 0)
		rank_violation(stage->rank, "wrong-entry",
			       "An error entry has the code %d, which must be positive.",
			       entry->err);
	atomic_fetch_add(&port->counts.failed[counter_of(flight)], 1);
	fail(stage, flight, entry->err, "failed");
}

/* A fetching update may have either direction, and an entry may have neither. */
static void check_entry(struct stage *stage, struct port *port, uint32_t index, uint64_t flags)
{
	const struct step *step = &stage->program.steps[index];
	bool is_both = step->call != CALL_PLAIN && step->op != FI_ATOMIC_READ;
	uint64_t direction = step->call == CALL_PLAIN ? FI_WRITE : FI_READ;
	uint32_t *latest = &run.latest_entries[terms_port_of(&stage->terms, step)]
					      [step_zone(&stage->program, step)->target];

	if ((stage->terms.features & FEATURE_ENTRY_FLAGS) &&
	    (!(flags & FI_ATOMIC) ||
	     (!is_both && (flags & (FI_READ | FI_WRITE)) && !(flags & direction))))
		call_accuse(stage, index, "wrong-entry",
			    "has an entry with the flags %#" PRIx64
			    ", in place of FI_ATOMIC and %s",
			    flags, direction == FI_READ ? "FI_READ" : "FI_WRITE");
	if (!port->terms->is_strict || stage->terms.races || run.may_fail)
		return;
	if (index < *latest)
		call_accuse(stage, index, "reordered-completion",
			    "completed after call %u, although FI_ORDER_STRICT is advertised",
			    *latest);
	*latest = index;
}

static size_t entry_size(enum fi_cq_format format)
{
	if (format == FI_CQ_FORMAT_TAGGED)
		return sizeof(struct fi_cq_tagged_entry);
	if (format == FI_CQ_FORMAT_DATA)
		return sizeof(struct fi_cq_data_entry);
	return format == FI_CQ_FORMAT_MSG ? sizeof(struct fi_cq_msg_entry)
					  : sizeof(struct fi_cq_entry);
}

/* With a timeout, in milliseconds, it sleeps in the provider. */
static ssize_t fetch_entries(const struct stage *stage, const struct port *port, void *entries,
			     int timeout)
{
	size_t batch = program_batch(&stage->program);
	struct fid_cq *cq = port->endpoint->cq;
	fi_addr_t sources[BATCH_MAX];
	ssize_t count = -FI_ENOSYS;

	if (timeout)
		return fi_cq_sread(cq, entries, batch, NULL, timeout);
	if (batch == BATCH_MAX)
		count = fi_cq_readfrom(cq, entries, batch, sources);
	return count == -FI_ENOSYS ? fi_cq_read(cq, entries, batch) : count;
}

static void read_queue(struct stage *stage, struct port *port, int timeout)
{
	size_t size = entry_size(port->terms->wish.queues.format),
	       batch = program_batch(&stage->program);
	struct fi_cq_tagged_entry entries[BATCH_MAX + 2];
	struct fi_cq_err_entry error = {0};
	ssize_t count;

	memset((uint8_t *)entries + batch * size, GUARD_BYTE, 2 * sizeof(*entries));
	count = fetch_entries(stage, port, entries, timeout);
	if (count == -FI_EAVAIL && fi_cq_readerr(port->endpoint->cq, &error, 0) > 0)
		take_error(stage, port, &error);
	if (count > 0 && ((size_t)count > batch ||
			  !is_guard((uint8_t *)entries + batch * size, 2 * sizeof(*entries))))
		rank_violation(
			stage->rank, "wrong-entry",
			"A read of a queue wrote more than the %zu entries that it had room for.",
			batch);
	for (ssize_t i = 0; i < count; i++) {
		struct fi_cq_tagged_entry entry = {0};
		struct flight *flight;

		memcpy(&entry, (uint8_t *)entries + (size_t)i * size, size);
		flight = flight_of(port, entry.op_context, FLIGHT_AWAITS_ENTRY);
		if (!flight)
			rank_violation(
				stage->rank, "extra-completion",
				"An origin got an entry for a call that was not in flight, or had asked for none.");
		if (flight < flights + STEPS_MAX)
			check_entry(stage, port, (uint32_t)(flight - flights), entry.flags);
		succeed(stage, flight);
	}
}

void execute_poll(struct stage *stage, struct port *port)
{
	read_queue(stage, port->owner, 0);
	if (port->endpoint->receives)
		rank_serve_queue(stage->rank, port->endpoint->receives);
}

static _Noreturn void accuse_counter(struct stage *stage, const struct port *port, size_t counter,
				     const char *moment)
{
	struct fid_cntr *cntr = counter_at(port, counter);

	rank_violation(stage->rank, "wrong-count",
		       "%s, the counter of %s stands at %" PRIu64 " with %" PRIu64
		       " errors. It should be %" PRIu64 " with %" PRIu64 ".",
		       moment,
		       port->terms->wish.queues.counting == COUNT_TOGETHER ? "reads and writes"
		       : counter					   ? "reads"
									   : "writes",
		       fi_cntr_read(cntr), fi_cntr_readerr(cntr),
		       port->counts.posted[counter] - port->counts.failed[counter],
		       (uint64_t)port->counts.failed[counter]);
}

/* Returns whether the counter shows every call that has been made. */
static bool is_counted(struct stage *stage, struct port *port, size_t counter)
{
	uint64_t value = fi_cntr_read(counter_at(port, counter)),
		 due = port->counts.posted[counter] - port->counts.failed[counter];

	if (value > due)
		accuse_counter(stage, port, counter, "Before more calls were made");
	return value == due;
}

/* A count does not say which call it is for, so all that it stands for must be in. */
static void read_counter(struct runner *runner, struct port *port, size_t counter, int timeout)
{
	struct stage *stage = runner->stage;
	struct fid_cntr *cntr = counter_at(port, counter);
	uint64_t due = port->counts.posted[counter] - port->counts.failed[counter];

	/* The next count, which a batch of completions may step over. */
	if (timeout && (stage->program.seed & 1)) {
		uint64_t next = fi_cntr_read(cntr) + 1;

		due = next < due ? next : due;
	}
	if (timeout && !fi_cntr_wait(cntr, due, timeout) && fi_cntr_read(cntr) < due)
		accuse_counter(stage, port, counter,
			       "After fi_cntr_wait has returned with success");
	if (is_counted(stage, port, counter)) {
		for (uint32_t i = runner->settled; i < stage->program.step_count; i++)
			if (flight_of(port, &flights[i], FLIGHT_AWAITS_COUNT) &&
			    counter_of(&flights[i]) == counter)
				succeed(stage, &flights[i]);
	} else if (port->entries_awaited || run.may_fail ||
		   fi_cntr_readerr(cntr) > port->counts.failed[counter]) {
		read_queue(stage, port, 0);
	}
}

/* Returns false if an endpoint that has had an error is not to be waited for any longer. */
static bool keep_waiting(struct runner *runner, const struct flight *flight, unsigned int turn,
			 const char *how)
{
	struct stage *stage = runner->stage;
	int64_t timeout = stage->rank->options->plan.timeout, waited = clock_now() - runner->heard;
	uint32_t index = (uint32_t)(flight - flights);
	struct verdict verdict = {0};
	char deed[128];

	if (run.account.error && waited > PATIENCE_AFTER_ERROR) {
		run.account.is_spent = run.account.has_casualty = true;
		return false;
	}
	if (waited >= timeout) {
		snprintf(deed, sizeof(deed), "%s for %.3g s, while both sides polled", how,
			 (double)timeout / SECOND);
		if (index < STEPS_MAX)
			judge_accuse(&stage->program, index, &verdict, "", deed);
		else
			verdict_violation(&verdict, "", "A call on one uint64 %s.", deed);
		verdict.outcome = OUTCOME_HANG;
		rank_conclude(stage->rank, &verdict);
	}
	for (uint32_t i = 0; turn % TURNS_PER_ROUND == TURNS_PER_ROUND - 1 && i < stage->port_count;
	     i++)
		if (stage->ports[i].owner != flight->port)
			execute_poll(stage, &stage->ports[i]);
	if (!stage->rank->team.rank && stage->terms.arrangement == SERVERS_APART)
		servers_poll(stage);
	/* There may be more ranks than processors, and most providers only spin. */
	sched_yield();
	return true;
}

/* A wait that only its timeout ends is a hang, even if the call is then found complete. */
static void await_flight(struct runner *runner, struct flight *flight)
{
	struct stage *stage = runner->stage;
	int64_t timeout = stage->rank->options->plan.timeout;
	bool blocks = is_in_flight(flight) && (flight->port->terms->traits & TRAIT_BLOCKS) &&
		      !run.account.error;

	if (is_in_flight(flight))
		runner->heard = clock_now();
	for (unsigned int turn = 0; is_in_flight(flight); turn++) {
		int milliseconds =
			blocks && !run.account.error ? (int)(timeout / MILLISECOND) + 1 : 0;
		bool awaits_entry = atomic_load(&flight->state) != FLIGHT_AWAITS_COUNT;

		if (run.naps && turn) {
			run.naps--;
			usleep(NAP_MICROSECONDS);
		}
		if (awaits_entry)
			read_queue(stage, flight->port, milliseconds);
		else
			read_counter(runner, flight->port, counter_of(flight),
				     run.may_fail || flight->port->entries_awaited ? 0
										   : milliseconds);
		if ((blocks || is_in_flight(flight)) &&
		    !keep_waiting(runner, flight, turn,
				  awaits_entry ? "did not complete" : "was not counted"))
			return;
	}
}

static bool is_mine(const struct runner *runner, uint32_t index)
{
	return runner->origin == EVERY_ORIGIN ||
	       runner->stage->program.steps[index].origin == runner->origin;
}

static void settle(struct runner *runner, uint32_t steps)
{
	for (; runner->settled < steps && !run.account.is_spent; runner->settled++)
		if (is_mine(runner, runner->settled))
			await_flight(runner, &flights[runner->settled]);
}

/* A flight is marked before its call is made, since another thread may read its entry. */
static bool launch(struct runner *runner, struct flight *flight, enum flight_state state,
		   ssize_t (*post)(struct runner *, struct flight *))
{
	struct port *port = flight->port;

	runner->heard = clock_now();
	for (unsigned int turn = 0;; turn++) {
		ssize_t ret;

		atomic_fetch_add(&port->entries_awaited, state == FLIGHT_AWAITS_ENTRY);
		atomic_store(&flight->state, state);
		ret = post(runner, flight);
		if (!ret)
			break;
		end_flight(flight, FLIGHT_IDLE);
		if (ret != -FI_EAGAIN) {
			fail(runner->stage, flight, (int)-ret, "was refused");
			return false;
		}
		read_queue(runner->stage, port, 0);
		if (!keep_waiting(runner, flight, turn, "was refused with FI_EAGAIN"))
			return false;
	}
	atomic_fetch_add(&port->counts.posted[counter_of(flight)], 1);
	return true;
}

static ssize_t post_step(struct runner *runner, struct flight *flight)
{
	return call_post(runner->stage, (uint32_t)(flight - flights), &flight->buffers, flight);
}

/* A provider may send nothing until it is polled. */
static void release_servers(struct runner *runner)
{
	read_queue(runner->stage, runner->stage->ports, 0);
	direct_note_posts(runner->stage);
	runner->owes_word = false;
}

static void run_steps(struct runner *runner)
{
	struct stage *stage = runner->stage;
	const struct program *program = &stage->program;

	runner->settled = 0;
	for (uint32_t i = 0; i < program->step_count; i++)
		if (is_mine(runner, i))
			call_fill_buffers(stage, i, &flights[i].buffers);
	for (uint32_t i = 0; i < program->step_count && !run.account.is_spent; i++) {
		const struct step *step = &program->steps[i];
		enum flight_state state = step_has_entry(&stage->terms, step) ? FLIGHT_AWAITS_ENTRY
					  : step->form == FORM_INJECT	      ? FLIGHT_DONE
									      : FLIGHT_AWAITS_COUNT;

		if (!is_mine(runner, i))
			continue;
		settle(runner, step->wrong == WRONG_CLOSED ? i : step->awaits);
		if (step->wrong == WRONG_CLOSED && !direct_close_region(stage))
			run.account.is_spent = run.account.has_casualty = true;
		else if (launch(runner, &flights[i], state, post_step) &&
			 step_is_injected(&stage->terms, step))
			call_reclaim_operands(stage, i, &flights[i].buffers);
	}
	if (runner->owes_word)
		release_servers(runner);
	settle(runner, program->step_count);
}

/* The three words of a side call: its operand, its compare value and its result. */
static uint64_t *side_words(const struct runner *runner)
{
	return (uint64_t *)(runner->stage->buffers +
			    recipe_buffer_size(&runner->stage->terms.recipe) +
			    (size_t)(runner->side_call - STEPS_MAX) * SIDE_BUFFER_SIZE);
}

/* A compare value of all ones only reads the canary. A store may have to be a compare-swap. */
static ssize_t post_side_call(struct runner *runner, struct flight *flight)
{
	struct stage *stage = runner->stage;
	const uint32_t(*limits)[REFERENCE_OPS] = stage->terms.offer.kinds[FI_UINT64].limits;
	uint32_t server = stage->terms.races ? runner->origin % stage->terms.server_count : 0;
	struct remote_memory memory = stage->addresses[server].memories[0];
	uint64_t *words = side_words(runner);
	uint8_t *given = stage->device_buffers
				 ? stage->device_buffers + ((uint8_t *)words - stage->buffers)
				 : (uint8_t *)words;
	struct fi_ioc lists[] = {{given, 1}, {given + 8, 1}, {given + 16, 1}};
	void **descriptor = &flight->port->registration.descriptor;
	struct fi_msg_atomic message = {
		lists,
		descriptor,
		1,
		flight->port->peers[server],
		&(struct fi_rma_ioc){memory.address + CANARY_OFFSET, 1, memory.key},
		1,
		FI_UINT64,
		FI_CSWAP,
		flight,
		0};

	if (words[1] == UINT64_MAX || limits[CALL_FETCH][FI_ATOMIC_WRITE]) {
		message.op = words[1] == UINT64_MAX ? FI_SUM : FI_ATOMIC_WRITE;
		return fi_fetch_atomicmsg(flight->port->endpoint->ep, &message, &lists[2],
					  descriptor, 1, FI_COMPLETION);
	}
	return fi_compare_atomicmsg(flight->port->endpoint->ep, &message, &lists[1], descriptor, 1,
				    &lists[2], descriptor, 1, FI_COMPLETION);
}

static bool call_aside(struct runner *runner, struct port *port, uint64_t operand, uint64_t compare)
{
	struct flight *flight = &flights[runner->side_call];
	uint64_t *words = side_words(runner);

	words[0] = operand;
	words[1] = compare;
	flight->port = port;
	flight->fetches = true;
	if (launch(runner, flight, FLIGHT_AWAITS_ENTRY, post_side_call))
		await_flight(runner, flight);
	return atomic_load(&flight->state) == FLIGHT_DONE;
}

static bool can_call_aside(const struct terms *terms)
{
	const uint32_t(*limits)[REFERENCE_OPS] = terms->offer.kinds[FI_UINT64].limits;

	return limits[CALL_FETCH][FI_SUM] &&
	       (limits[CALL_FETCH][FI_ATOMIC_WRITE] || limits[CALL_COMPARE][FI_CSWAP]);
}

/* The canary is read before the calls and written after them. */
static void *run_laps(void *argument)
{
	struct runner *runner = argument;
	struct stage *stage = runner->stage;
	bool has_canary = (stage->program.manner & MANNER_CANARY) && can_call_aside(&stage->terms);

	atomic_fetch_add(&run.threads_ready, 1);
	while (stage->terms.arrangement == SERVERS_THREADS &&
	       atomic_load(&run.threads_ready) < SIDE_CALLS)
		sched_yield();
	if (has_canary && runner->owes_word)
		release_servers(runner);
	if (has_canary)
		call_aside(runner, stage->ports, 0, UINT64_MAX);
	for (uint32_t lap = 0; lap < stage->program.laps; lap++)
		run_steps(runner);
	if (has_canary)
		runner->canary_updates += call_aside(
			runner, stage->ports, side_words(runner)[2] + 1, side_words(runner)[2]);
	return NULL;
}

static size_t count_counters(const struct port *port)
{
	enum endpoint_counting counting = port->terms->wish.queues.counting;

	return port->owner != port	 ? 0
	       : counting == COUNT_APART ? 2
					 : counting == COUNT_TOGETHER || counting == COUNT_WRITES;
}

/* fi_cntr(3) lets a value lag, and an inject's does. */
static void await_counts(struct stage *stage, struct port *port, const char *moment)
{
	int64_t deadline = clock_now() + stage->rank->options->plan.timeout;

	for (size_t counter = 0; counter < count_counters(port); counter++) {
		while (!is_counted(stage, port, counter) ||
		       fi_cntr_readerr(counter_at(port, counter)) != port->counts.failed[counter]) {
			is_counted(stage, port, count_counters(port) - 1);
			if (clock_now() > deadline)
				accuse_counter(stage, port, counter, moment);
			read_queue(stage, port, 0);
			if (!stage->rank->team.rank)
				servers_poll(stage);
			sched_yield();
		}
	}
}

static void raise_counts(struct stage *stage, struct port *port)
{
	int64_t deadline = clock_now() + stage->rank->options->plan.timeout;

	for (size_t counter = 0; counter < count_counters(port); counter++) {
		struct fid_cntr *cntr = counter_at(port, counter);

		if (!FI_CHECK_OP(cntr->ops, struct fi_ops_cntr, set) ||
		    fi_cntr_set(cntr, HIGH_COUNT))
			continue;
		port->counts.posted[counter] = HIGH_COUNT + port->counts.failed[counter];
		while (fi_cntr_read(cntr) != HIGH_COUNT)
			if (clock_now() > deadline)
				accuse_counter(stage, port, counter, "After fi_cntr_set");
	}
}

/*
 * An endpoint that an error has disabled may fail later calls, and may be enabled again. One that
 * applies the next call and goes on working was not disabled, so it may not repeat the error.
 */
static bool is_working(struct runner *runner, struct port *port)
{
	uint64_t token = runner->stage->program.seed | UINT64_C(1) << 32;
	bool repeats;

	if (call_aside(runner, port, token, 0))
		return true;
	repeats = run.latest_error == run.account.error;
	if (run.account.is_spent || !call_aside(runner, port, 0, UINT64_MAX))
		return false;
	if (repeats && side_words(runner)[2] == token)
		rank_violation(
			runner->stage->rank, "inherited-error",
			"A valid call, made when a bad one had failed, took effect and got the same error: %s.",
			fi_strerror(run.account.error));
	return true;
}

static void recover(struct runner *runner)
{
	struct stage *stage = runner->stage;

	run.account.is_spent |= stage->terms.is_connected || !can_call_aside(&stage->terms);
	for (struct port *port = stage->ports;
	     !run.account.is_spent && port < stage->ports + stage->port_count; port++) {
		await_counts(stage, port, "After a call has failed");
		if (!is_working(runner, port) && !run.account.is_spent)
			run.account.is_spent = fi_enable(port->endpoint->ep) ||
					       !call_aside(runner, port, 0, UINT64_MAX);
	}
}

void execute_prepare(struct stage *stage)
{
	const struct program *program = &stage->program;
	size_t offset = 0;

	if (!stage->terms.races)
		model_advance(&stage->model, program->step_count);
	for (uint32_t i = 0; i < program->step_count; i++) {
		const struct step *step = &program->steps[i];

		step_lay_out(program, step, offset, &flights[i].buffers);
		offset = flights[i].buffers.end;
		flights[i].port = stage->ports[terms_port_of(&stage->terms, step)].owner;
		flights[i].fetches = step->call != CALL_PLAIN;
		atomic_store(&flights[i].state, FLIGHT_IDLE);
		if (stage->terms.races &&
		    terms_rank_of(&stage->terms, step->origin) == stage->rank->team.rank)
			model_draw_race_step(&stage->model, i);
	}
}

void execute_program(struct stage *stage, struct account *account)
{
	struct runner runners[SIDE_CALLS] = {
		{.stage = stage, .origin = EVERY_ORIGIN, .side_call = STEPS_MAX},
		{.stage = stage, .side_call = STEPS_MAX + 1}};
	size_t count = stage->terms.races ? 0 : 1;
	pthread_t thread;

	memset(&run, 0, sizeof(run));
	run.may_fail = program_may_fail(&stage->terms, &stage->program);
	run.naps = stage->program.manner & MANNER_SLEEPY ? NAPS_PER_PROGRAM : 0;
	if (stage->program.manner & MANNER_NEW_ADDRESSES)
		stage_renew_addresses(stage, stage->ports);
	for (uint32_t origin = 0; stage->terms.races && origin < terms_count_origins(&stage->terms);
	     origin++)
		if (terms_rank_of(&stage->terms, origin) == stage->rank->team.rank)
			runners[count++].origin = origin;
	for (uint32_t i = 0; (stage->program.manner & MANNER_HIGH_COUNTS) && i < stage->port_count;
	     i++)
		raise_counts(stage, &stage->ports[i]);
	runners[0].owes_word = stage->terms.races && (stage->program.manner & MANNER_LAZY) &&
			       stage->rank->team.rank;
	if (count > 1 && pthread_create(&thread, NULL, run_laps, &runners[1]))
		rank_skip(stage->rank, "cannot start a thread");
	run_laps(&runners[0]);
	if (count > 1)
		pthread_join(thread, NULL);

	if (run.account.error)
		recover(&runners[0]);
	for (uint32_t i = 0; !run.account.is_spent && i < stage->port_count; i++)
		await_counts(stage, &stage->ports[i], "When all calls have completed");
	for (uint32_t i = 0; !run.may_fail && i < stage->program.step_count; i++)
		if (atomic_load(&flights[i].state) == FLIGHT_DONE)
			call_judge_afterwards(stage, i, &flights[i].buffers);
	*account = run.account;
	account->balance = atomic_load(&run.balance);
	account->canary_updates = runners[0].canary_updates + runners[1].canary_updates;
}
