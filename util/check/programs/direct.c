/* A generated test. Rank 0 draws each program, sets its memory, sends it out and judges it. */
#include <inttypes.h>
#include <sched.h>
#include <string.h>

#include "util/check/programs/calls.h"
#include "util/check/programs/docket.h"
#include "util/common/clock.h"
#include "util/common/random.h"

enum {
	/* A slow provider gets through this many, however long they take. */
	PROGRAMS_MIN = 6,
	/*
	 * A probe that misses its feature's fault leaves it to fail the later tests. And programs
	 * of a call or two show little until there are many.
	 */
	MANY_PROGRAMS_MIN = 60,
	NAPS_PER_PROGRAM = 12,
	/* After so many programs in a row without a step, there is nothing to run. */
	EMPTY_PROGRAMS_MAX = 200,
};

/* An origin may need its target before it can make all its calls. */
#define HOLD_TIME (3 * MILLISECOND)
#define NAP_TIME (100 * MICROSECOND)
/* For one candidate while a program is shrunk. */
#define TRIAL_TIME (400 * MILLISECOND)

/* From rank 0 to an origin, and back. */
enum word {
	WORD_PROGRAM,
	/* The origin, which has not polled since its last completion, is to poll again. */
	WORD_POLL,
	WORD_END,
	WORD_ACCOUNT,
	WORD_CLOSE_REGION,
	WORD_POSTED,
};

struct director {
	struct stage *stage;
	struct docket *docket;
	struct provider provider;
	struct registration regions[ZONES_MAX];
	/* The sum of the origins' accounts for one program. */
	struct account account;
	/* The calls that each server's counters of writes and reads must show. */
	uint64_t arrivals[TARGETS_MAX][2];
	uint64_t canary_updates;
	uint64_t calls;
	uint32_t programs;
	size_t longest;
};

static bool makes_calls(const struct stage *stage, unsigned int rank)
{
	return stage->terms.races || rank == terms_rank_of(&stage->terms, 0);
}

static void tell_origins(struct stage *stage, const void *bytes, size_t size)
{
	for (unsigned int rank = 1; rank < stage->rank->team.size && makes_calls(stage, rank);
	     rank++)
		team_send(&stage->rank->team, rank, bytes, size);
}

static struct server *server_of(struct stage *stage, const struct zone *zone)
{
	return &stage->servers[zone->target];
}

/* The zone's first element, as the target now has it. */
static uint8_t *load_zone(struct stage *stage, const struct zone *zone)
{
	struct server *server = server_of(stage, zone);
	size_t start = zone->offset - GUARD_SIZE;

	if (server->device_memory)
		stage->rank->gpu->download(server->memories[0] + start,
					   server->device_memory + start,
					   zone_bytes(zone) + (size_t)2 * GUARD_SIZE);
	return server->memories[zone->memory] + zone->offset;
}

static void register_zone(struct director *director, uint32_t index)
{
	struct stage *stage = director->stage;
	const struct zone *zone = &stage->program.zones[index];
	struct server *server = server_of(stage, zone);
	uint8_t *memory =
		server->device_memory ? server->device_memory : server->memories[zone->memory];
	int ret;

	server->endpoint.next_key = zone_key(&stage->terms, index);
	server->endpoint.uses_regattr = index % 2;
	ret = endpoint_register(&server->endpoint, memory + zone->offset, zone_bytes(zone),
				stage->rank->options->plan.iface, zone_access(zone),
				&director->regions[index]);
	if (ret == -FI_ENOKEY)
		rank_violation(stage->rank, "failed-call",
			       "A key that no open region has was refused as being in use.");
	rank_require(stage->rank, &server->endpoint, ret);
	stage->zones[zone->target][index] = (struct zone_address){
		director->regions[index].remote.address, director->regions[index].remote.key, 0x55};
	/* A wrong call's zone is the only one with a region of its own. */
	while ((director->regions[index].remote.key ^
		stage->zones[zone->target][index].wrong_bits) == server->standing[0].remote.key)
		stage->zones[zone->target][index].wrong_bits++;
}

static void set_zone(struct director *director, uint32_t index)
{
	struct stage *stage = director->stage;
	const struct zone *zone = &stage->program.zones[index];
	struct server *server = server_of(stage, zone);
	size_t start = zone->offset - GUARD_SIZE, size = zone_bytes(zone) + (size_t)2 * GUARD_SIZE;

	memset(server->memories[zone->memory] + start, GUARD_BYTE, size);
	memcpy(server->memories[zone->memory] + zone->offset, stage->model.initial[index],
	       zone_bytes(zone));
	if (server->device_memory)
		stage->rank->gpu->upload(server->device_memory + start, server->memories[0] + start,
					 size);
	for (uint32_t i = 0; i < stage->terms.server_count; i++) {
		struct remote_memory memory = stage->addresses[i].memories[zone->memory];

		stage->zones[i][index] =
			(struct zone_address){memory.address + zone->offset, memory.key, 0};
	}
	if (zone->rights && zone->count)
		register_zone(director, index);
}

/* fi_mr(3) lets a region that is bound to an open endpoint refuse. Its key is then used up. */
static bool close_region(struct director *director, uint32_t index)
{
	struct fid_mr *mr = director->regions[index].mr;

	director->regions[index].mr = NULL;
	if (mr && fi_close(&mr->fid))
		director->account.is_spent = true;
	return !director->account.is_spent;
}

static const struct step *find_wrong_step(const struct program *program)
{
	for (uint32_t i = 0; i < program->step_count; i++)
		if (program->steps[i].wrong)
			return &program->steps[i];
	return NULL;
}

/* A call that is only partly wrong may have been applied in part. */
static bool judge_memory(struct director *director, struct verdict *verdict)
{
	struct stage *stage = director->stage;
	const struct program *program = &stage->program;
	const struct step *wrong = find_wrong_step(program);
	uint64_t balance = director->account.balance;

	*verdict = (struct verdict){.culprit = UINT32_MAX};
	for (uint32_t i = 0; i < program->zone_count; i++) {
		bool is_wrongs = wrong && wrong->ranges[0].zone == i;
		bool is_unknown = director->account.has_casualty ||
				  (is_wrongs && step_may_apply_in_part(wrong));
		const uint8_t *memory = load_zone(stage, &program->zones[i]);
		char deed[128];

		if (is_unknown ? judge_guards(&stage->model, i, memory, verdict)
			       : judge_zone(&stage->model, i, memory, &balance, verdict))
			continue;
		if (!is_wrongs)
			return false;
		snprintf(deed, sizeof(deed), "was made %s, and changed the target's memory",
			 wrong_words[wrong->wrong]);
		return judge_accuse(program, (uint32_t)(wrong - program->steps), verdict,
				    "unchecked-access", deed);
	}
	return judge_balance(&stage->model, balance, verdict);
}

/* Returns how many calls the servers' counters have yet to show. */
static uint64_t count_missing_arrivals(struct director *director)
{
	struct stage *stage = director->stage;
	uint64_t missing = 0;

	for (uint32_t i = 0; i < stage->terms.server_count; i++) {
		const struct server *server = &stage->servers[i];
		uint64_t counts[2] = {
			fi_cntr_read(server->region_counter ? server->region_counter
							    : server->endpoint.writes),
			server->region_counter ? 0 : fi_cntr_read(server->endpoint.reads)};

		for (size_t fetches = 0; fetches < 2; fetches++) {
			if (counts[fetches] > director->arrivals[i][fetches])
				rank_violation(stage->rank, "wrong-count",
					       "The target's counter of %s stands at %" PRIu64
					       ", after %" PRIu64 " calls that it counts.",
					       fetches ? "FI_REMOTE_READ" : "FI_REMOTE_WRITE",
					       counts[fetches], director->arrivals[i][fetches]);
			missing += director->arrivals[i][fetches] - counts[fetches];
		}
	}
	return missing;
}

/* A count at the target says that the update can be seen. Returns whether all are in. */
static bool watch_arrivals(struct director *director)
{
	struct verdict verdict;

	if (count_missing_arrivals(director))
		return false;
	if (judge_memory(director, &verdict))
		return true;
	verdict_add_evidence(&verdict, "the target's counters showed every call");
	rank_conclude(director->stage->rank, &verdict);
}

/* Returns true if it was the origin's account. */
static bool hear_origin(struct director *director, unsigned int rank)
{
	struct team *team = &director->stage->rank->team;
	struct account account;
	enum word word;

	if (!socket_receive(team->sockets[rank], &word, sizeof(word), NO_DEADLINE))
		rank_await_end();
	if (word == WORD_POSTED)
		return false;
	if (word == WORD_CLOSE_REGION) {
		bool is_closed = close_region(
			director, find_wrong_step(&director->stage->program)->ranges[0].zone);

		team_send(team, rank, &is_closed, sizeof(is_closed));
		return false;
	}
	if (!socket_receive(team->sockets[rank], &account, sizeof(account), NO_DEADLINE))
		rank_await_end();
	account.balance += director->account.balance;
	account.canary_updates += director->account.canary_updates;
	account.is_spent |= director->account.is_spent;
	director->account = account;
	return true;
}

/* The socket comes before the provider, so a call that completed too early is still undone. */
static void await_account(struct director *director, unsigned int rank)
{
	struct stage *stage = director->stage;
	unsigned int naps =
		!stage->terms.races && (stage->program.manner & MANNER_LAZY) ? NAPS_PER_PROGRAM : 0;
	bool watches = stage->terms.features & FEATURE_TARGET_COUNTERS;
	int64_t deadline;

	while (!socket_is_readable(stage->rank->team.sockets[rank],
				   naps ? clock_now() + NAP_TIME : 0) ||
	       !hear_origin(director, rank)) {
		if (stage->terms.races)
			servers_take_turn(stage);
		else
			servers_poll(stage);
		watches = watches && !watch_arrivals(director);
		if (!naps && !stage->terms.races)
			sched_yield();
		naps -= naps > 0;
	}
	if (watches)
		tell_origins(stage, &(enum word){WORD_POLL}, sizeof(enum word));
	for (deadline = clock_now() + stage->rank->options->plan.timeout;
	     watches && !watch_arrivals(director); servers_poll(stage))
		if (clock_now() > deadline)
			rank_violation(
				stage->rank, "wrong-count",
				"All calls have completed, and the target's counters lack %" PRIu64
				" of them.",
				count_missing_arrivals(director));
}

/* Memory that is wrong now and right later was only late, which a loose call may be. */
static void judge_in_time(struct director *director)
{
	struct stage *stage = director->stage;
	const struct step *wrong = find_wrong_step(&stage->program);
	bool is_loose = program_is_loose(&stage->program);
	int64_t timeout = stage->rank->options->plan.timeout,
		deadline = clock_now() + (is_loose ? timeout : timeout / 100);
	struct verdict first, later;

	if (judge_memory(director, &first)) {
		if (director->account.has_false_success)
			call_accuse(stage, (uint32_t)(wrong - stage->program.steps),
				    "false-success", "was made %s, and completed with success",
				    wrong_words[wrong->wrong]);
		return;
	}
	tell_origins(stage, &(enum word){WORD_POLL}, sizeof(enum word));
	do {
		servers_poll(stage);
		sched_yield();
		if (!judge_memory(director, &later))
			continue;
		if (is_loose)
			return;
		verdict_violation(
			&first, "early-completion",
			"Every call had delivery completion, and the target's memory showed them only later.");
		rank_conclude(stage->rank, &first);
	} while (clock_now() < deadline);
	rank_conclude(stage->rank, &later);
}

static void count_calls(struct director *director)
{
	const struct program *program = &director->stage->program;

	director->programs++;
	director->calls += (uint64_t)program->step_count * program->laps;
	for (const struct step *step = program->steps; step < program->steps + program->step_count;
	     step++) {
		for (int is_read = 0; is_read < 2; is_read++)
			director->arrivals[step_zone(program, step)->target][is_read] +=
				step_arrives_as(&director->stage->terms, step, is_read);
		director->longest = step_bytes(program, step) > director->longest
					    ? step_bytes(program, step)
					    : director->longest;
	}
}

/* Lazy servers of a race then find all the origins' calls waiting, and take them at one instant. */
static void start_origins(struct director *director)
{
	struct stage *stage = director->stage;
	bool is_lazy = stage->terms.races && (stage->program.manner & MANNER_LAZY);
	int64_t deadline = clock_now() + HOLD_TIME;

	atomic_store(&stage->board->is_lazy, is_lazy);
	atomic_store(&stage->board->is_held, is_lazy);
	tell_origins(stage, stage->zones, sizeof(stage->zones));
	for (unsigned int rank = 1; is_lazy && rank < stage->rank->team.size; rank++)
		if (socket_is_readable(stage->rank->team.sockets[rank], deadline))
			hear_origin(director, rank);
	atomic_store(&stage->board->is_held, false);
	if (is_lazy && stage->port_count)
		servers_await_pulse();
}

/* It returns only if the program has passed. */
static void run_program(struct director *director)
{
	struct stage *stage = director->stage;
	struct docket *docket = director->docket;
	const struct program *program = &stage->program;

	memcpy(&docket->program, program, program_size(program));
	docket->is_running = true;
	rank_announce(stage->rank, "serving program %u", director->programs);
	director->account = (struct account){0};
	count_calls(director);
	tell_origins(stage, &(enum word){WORD_PROGRAM}, sizeof(enum word));
	tell_origins(stage, program, program_size(program));
	model_start(&stage->model, program);
	model_advance(&stage->model, program->step_count);
	for (uint32_t i = 0; i < program->zone_count; i++)
		set_zone(director, i);
	if (stage->port_count)
		execute_prepare(stage);
	start_origins(director);

	if (stage->port_count)
		execute_program(stage, &director->account);
	for (unsigned int rank = 1; rank < stage->rank->team.size && makes_calls(stage, rank);
	     rank++)
		await_account(director, rank);
	judge_in_time(director);
	director->canary_updates += director->account.canary_updates;
	for (uint32_t i = 0; i < program->zone_count; i++)
		close_region(director, i);
	docket->is_running = false;
}

static void search(struct director *director)
{
	struct stage *stage = director->stage;
	const struct plan *plan = &stage->rank->options->plan;
	int64_t end = clock_now() + plan->duration * stage->preset->quarters / 4;
	uint64_t seed = random_seed_for(plan->seed, stage->rank->test->name);
	bool is_timed = stage->terms.recipe.pattern != PATTERN_PAIRS;
	uint32_t fewest = stage->preset->needs_many ? MANY_PROGRAMS_MIN : PROGRAMS_MIN;

	for (uint32_t number = 0, empty = 0;
	     empty < EMPTY_PROGRAMS_MAX && !director->account.is_spent; number++) {
		if ((is_timed && director->programs >= fewest && clock_now() > end) ||
		    !provider_generate(&director->provider, stage->preset, &stage->program, seed,
				       number))
			break;
		empty = stage->program.step_count ? 0 : empty + 1;
		if (!empty)
			run_program(director);
	}
}

static void repeat(struct director *director, uint64_t tries, int64_t deadline)
{
	for (director->docket->runs = 1;
	     director->docket->runs <= tries && !director->account.is_spent;
	     director->docket->runs++) {
		run_program(director);
		if (clock_now() > deadline)
			break;
	}
}

static void weigh_race(struct director *director, struct verdict *verdict)
{
	struct stage *stage = director->stage;
	const struct server *server = stage->servers;
	uint64_t canary, losses;

	if (server->device_memory)
		stage->rank->gpu->download(&canary, server->device_memory + CANARY_OFFSET,
					   sizeof(canary));
	else
		canary = atomic_load((_Atomic uint64_t *)(server->memories[0] + CANARY_OFFSET));
	losses = director->canary_updates > canary ? director->canary_updates - canary : 0;
	verdict_weigh_canary(verdict, losses);
	verdict_weigh_contention(verdict,
				 stage->terms.arrangement < SERVERS_ENDPOINTS
					 ? losses
					 : stage->board->turns - stage->board->careless_turns);
}

static void sum_up(struct director *director)
{
	struct stage *stage = director->stage;
	struct verdict *verdict = &stage->rank->verdict;

	verdict->operations = director->calls;
	if (!director->programs && preset_oversteps(stage->preset))
		verdict_say(verdict, OUTCOME_PASS,
			    "every pair is offered, with a limit that is out of reach");
	else if (!director->programs)
		verdict_say(verdict, OUTCOME_SKIPPED, "no pair is offered");
	else if (stage->terms.recipe.pattern == PATTERN_PAIRS)
		verdict_say(verdict, OUTCOME_PASS, "%u pairs", director->programs);
	else if (director->account.is_spent)
		verdict_say(
			verdict, OUTCOME_PASS,
			"%u programs, until an error ended the endpoint or a region would not close",
			director->programs);
	else
		verdict_say(verdict, OUTCOME_PASS, "%u programs, calls of up to %zu bytes%s",
			    director->programs, director->longest,
			    stage->preset->features & ~stage->terms.features & FEATURE_FORMS
				    ? ", without the forms that failed"
				    : "");
	if (director->programs && stage->terms.races)
		weigh_race(director, verdict);
}

static void direct(struct stage *stage)
{
	struct docket *docket = stage->rank->docket;
	struct director director = {.stage = stage, .docket = docket};

	docket->terms = stage->terms;
	provider_init(&director.provider, &stage->terms, stage->preset);
	if (docket->task == TASK_SEARCH)
		search(&director);
	if (docket->task == TASK_CONFIRM) {
		memcpy(&stage->program, &docket->shrinker.best,
		       program_size(&docket->shrinker.best));
		repeat(&director, stage->preset->wrongs ? 1 : UINT64_MAX, docket->deadline);
	}
	while (docket->task == TASK_SHRINK && clock_now() < docket->deadline &&
	       !director.account.is_spent) {
		if (shrink_propose(&docket->shrinker, &director.provider.subject, &stage->program))
			repeat(&director, stage->preset->wrongs ? 1 : docket->shrinker.tries,
			       clock_now() + TRIAL_TIME);
		else
			docket->deadline = 0;
		/* A standalone program makes a wrong call only once, in fresh processes. */
		if (stage->preset->wrongs)
			break;
	}
	atomic_store(&stage->board->is_lazy, false);
	tell_origins(stage, &(enum word){WORD_END}, sizeof(enum word));
	sum_up(&director);
}

void direct_note_posts(struct stage *stage)
{
	team_send(&stage->rank->team, 0, &(enum word){WORD_POSTED}, sizeof(enum word));
}

bool direct_close_region(struct stage *stage)
{
	bool is_closed;

	team_send(&stage->rank->team, 0, &(enum word){WORD_CLOSE_REGION}, sizeof(enum word));
	team_receive(&stage->rank->team, 0, &is_closed, sizeof(is_closed));
	return is_closed;
}

/* The origin does not poll after its last completion, which could finish a call late. */
static void follow(struct stage *stage)
{
	struct team *team = &stage->rank->team;
	void (*idle)(void *) = team->idle;
	struct program *program = &stage->program;
	struct {
		enum word word;
		struct account account;
	} __attribute__((packed)) answer = {.word = WORD_ACCOUNT};
	struct account account;
	enum word word;

	for (team_receive(team, 0, &word, sizeof(word)); word != WORD_END;
	     team_receive(team, 0, &word, sizeof(word))) {
		team->idle = idle;
		if (word == WORD_POLL)
			continue;
		team_receive(team, 0, program, offsetof(struct program, steps));
		team_receive(team, 0, program->steps,
			     program->step_count * sizeof(*program->steps));
		model_start(&stage->model, program);
		execute_prepare(stage);
		team_receive(team, 0, stage->zones, sizeof(stage->zones));
		execute_program(stage, &account);
		answer.account = account;
		team_send(team, 0, &answer, sizeof(answer));
		/* A call that was given up may yet complete. */
		if (account.is_spent)
			idle = NULL;
		team->idle = program_is_loose(program) || stage->terms.races ? idle : NULL;
	}
	team->idle = idle;
}

void test_programs(struct rank *self)
{
	static struct stage stage;

	stage_open(&stage, self);
	rank_announce(self, "making calls");
	if (!self->team.rank)
		direct(&stage);
	else if (makes_calls(&stage, self->team.rank))
		follow(&stage);
	stage_close(&stage);
}
