/* The tests that record a history and check it. */
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "util/check/canary.h"
#include "util/check/ratchet/paths.h"
#include "util/check/rivals.h"
#include "util/common/clock.h"
#include "util/common/fatal.h"
#include "util/common/median.h"
#include "util/common/random.h"
#include "util/common/socket.h"
#include "util/consistency/report.h"
#include "util/consistency/workload.h"

enum {
	CALLS_MIN = 128,
	CALLS_PER_CANARY = 4,
	DUELS_MAX = 100 * 1000,
	/* One in this many of a busy target's spells lasts until a call has been served. */
	LONG_SPELL_PERIOD = 16,
};

#define SPELL_TIME MILLISECOND
/* The least time for each element, on average, of an origin that needs no answer. */
#define DIRECT_PACE (MICROSECOND / 2)

static const struct {
	enum call_class call;
	int op;
} kinds[KIND_END] = {
	[KIND_READ] = {CALL_FETCH, FI_ATOMIC_READ},  [KIND_FETCH_ADD] = {CALL_FETCH, FI_SUM},
	[KIND_SWAP] = {CALL_FETCH, FI_ATOMIC_WRITE}, [KIND_COMPARE_SWAP] = {CALL_COMPARE, FI_CSWAP},
	[KIND_FETCH_MAX] = {CALL_FETCH, FI_MAX},     [KIND_SUM] = {CALL_PLAIN, FI_SUM},
};

struct racer {
	struct origin *origin;
	size_t window;
	struct workload workload;
	struct request requests[WINDOW];
	pthread_t thread;
};

static struct racer racers[THREADS_MAX];

static bool is_ordered(const struct rank *self)
{
	for (size_t i = 0; i < ORDER_COUNT; i++)
		if (!self->orders[i] || self->order_sizes[i] <= VECTOR_MAX * sizeof(uint64_t))
			return false;
	return true;
}

static size_t limit_of(struct origin *origin, enum operation_kind kind)
{
	return origin_limit(origin, kinds[kind].call, FI_UINT64, kinds[kind].op);
}

/* Leaves out what the provider lacks, and skips the test if that leaves nothing of its point. */
static void fit_to_provider(struct origin *origin, struct workload *workload)
{
	static const unsigned int users[KIND_END] = {
		[KIND_READ] = USE_READS,
		[KIND_FETCH_ADD] = USE_FETCH_ADD | USE_MIXED,
		[KIND_SWAP] = USE_SWAP | USE_MIXED,
		[KIND_COMPARE_SWAP] = USE_COMPARE_SWAP | USE_MIXED,
		[KIND_FETCH_MAX] = USE_MIXED,
		[KIND_SUM] = USE_SUM,
	};
	unsigned int asked = workload->ingredients;

	workload->vector_limit = VECTOR_MAX;
	for (enum operation_kind kind = 0; kind < KIND_END; kind++) {
		size_t limit = limit_of(origin, kind);

		if (!limit)
			workload->ingredients &= ~users[kind];
		else if ((users[kind] & asked & (USE_READS | USE_FETCH_ADD | USE_SUM)) &&
			 limit < workload->vector_limit)
			workload->vector_limit = (unsigned int)limit;
	}
	if (!(workload->ingredients & ~(USE_READS | USE_VECTORS)))
		rank_skip(origin->owner, "its operations on uint64 are not offered");
	if (asked == (USE_FETCH_ADD | USE_SUM) && origin->owner->test->run == test_race)
		origin_require(origin, CALL_PLAIN, FI_SUM);
	if ((asked & USE_VECTORS) && !origin->owner->test->needs.domains &&
	    workload->vector_limit == 1)
		rank_skip(origin->owner, "a call may have only one element");
}

static struct workload workload_of(const struct rank *self, unsigned int number)
{
	return (struct workload){
		.origin = number,
		.ingredients = self->test->variant,
		.seed = random_scramble(self->options->plan.seed + number),
		.capacity = OPERATIONS_MAX / (self->total_origins + !!self->test->needs.rival),
	};
}

static void begin(struct rank *self)
{
	if (!self->team.rank) {
		workload_initial_values((uint64_t *)self->memory);
		rank_store(self, 0, ELEMENT_COUNT * sizeof(uint64_t));
	}
	for (size_t i = 0; i < self->origin_count; i++) {
		struct racer *racer = &racers[i];

		racer->workload = workload_of(self, self->origins[i].number);
		racer->origin = &self->origins[i];
		racer->window = rank_is_alone(self) ? 1 : WINDOW;
		if (self->test->variant)
			fit_to_provider(racer->origin, &racer->workload);
		if (self->test->needs.mapped)
			paths_verify(racer->origin);
	}
	team_barrier(&self->team);
}

static void post(struct racer *racer, size_t slot)
{
	const struct request *request = &racer->requests[slot];
	struct call *call =
		origin_prepare(racer->origin, slot, kinds[request->kind].call,
			       kinds[request->kind].op, request->element, request->count);

	call->stride = request->stride;
	memcpy(call->operands, request->operands, request->count * sizeof(uint64_t));
	memcpy(call->compares, &request->compare, sizeof(request->compare));
	origin_post(racer->origin, call);
}

static void retire(struct racer *racer, size_t slot)
{
	struct request *request = &racer->requests[slot];
	struct call *call = &racer->origin->calls[slot];
	static _Thread_local struct verdict verdict;

	origin_await(racer->origin, call);
	memcpy(request->results, call->results, request->count * sizeof(uint64_t));
	if (!workload_finish(&racer->workload, request, &verdict)) {
		verdict.operations = racer->workload.count;
		rank_conclude(racer->origin->owner, &verdict);
	}
}

/* An origin that applies its own calls would fill its record before the others had begun. */
static bool is_ahead(const struct racer *racer, int64_t elapsed)
{
	double count = (double)racer->workload.count;
	double share = (double)elapsed / (double)racer->origin->owner->options->plan.duration;

	return racer->origin->handle && (count * DIRECT_PACE > (double)elapsed ||
					 count > share * (double)racer->workload.capacity);
}

/* In runs, so that a call may find others of either path ahead of it. */
static void change_path(struct racer *racer)
{
	static const enum path paths[] = {PATH_HANDLE, PATH_DIRECT, PATH_FRAMES};

	if (!random_below(&racer->workload.seed, 4))
		paths_take(racer->origin, paths[random_below(&racer->workload.seed, 3)]);
}

/* A starved origin goes on for longer, since a pass on a few calls would show little. */
static int64_t time_for(const struct plan *plan, uint32_t posted)
{
	return plan->duration + (posted < CALLS_MIN ? plan->timeout / 2 : 0);
}

/*
 * Calls are retired oldest first, so `settled` is simply the next one to retire. Contexts
 * rotate even with one call in flight, or a second completion would pass for the next call's.
 */
static void *race(void *argument)
{
	struct racer *racer = argument;
	struct origin *origin = racer->origin;
	int64_t start = clock_now(), elapsed;
	uint32_t posted = 0, settled = 0;

	while ((elapsed = clock_now() - start) < time_for(&origin->owner->options->plan, posted)) {
		if (is_ahead(racer, elapsed)) {
			origin_poll(origin);
			sched_yield();
			continue;
		}
		if (origin->handle && origin->path == PATH_CHANGING)
			change_path(racer);
		if (posted - settled == racer->window)
			retire(racer, settled++ % WINDOW);
		if (!workload_next(&racer->workload, settled, &racer->requests[posted % WINDOW]))
			break;
		post(racer, posted++ % WINDOW);
		if (racer->window > 1 && posted % CALLS_PER_CANARY == 0)
			canary_step(origin);
	}
	canary_finish(origin);
	while (settled < posted)
		retire(racer, settled++ % WINDOW);
	origin_linger(racer->origin);
	return NULL;
}

static void run_racers(struct rank *self)
{
	for (size_t i = 1; i < self->origin_count; i++)
		if (pthread_create(&racers[i].thread, NULL, race, &racers[i]))
			rank_skip(self, "cannot start a thread");
	if (self->origin_count)
		race(&racers[0]);
	for (size_t i = 1; i < self->origin_count; i++)
		pthread_join(racers[i].thread, NULL);
}

static size_t count_recorded(size_t racer_count)
{
	size_t count = 0;

	for (size_t i = 0; i < racer_count; i++)
		count += racers[i].workload.count;
	return count;
}

static void send_records(struct rank *self)
{
	uint64_t count = count_recorded(self->origin_count);

	team_send(&self->team, 0, &count, sizeof(count));
	for (size_t i = 0; i < self->origin_count; i++)
		team_send(&self->team, 0, racers[i].workload.operations,
			  racers[i].workload.count * sizeof(struct operation));
}

/* The target's own racer, if any, has the highest origin number. */
static void gather_records(struct rank *self, const struct workload *own, struct history *history)
{
	size_t used = 0;

	rank_load(self, 0, ELEMENT_COUNT * sizeof(uint64_t));
	workload_open_history(history, (uint64_t *)self->memory, OPERATIONS_MAX);
	for (unsigned int rank = 1; rank < self->team.size; rank++) {
		uint64_t count;

		team_receive(&self->team, rank, &count, sizeof(count));
		if (count > OPERATIONS_MAX - own->count - used)
			rank_violation(self, "stray-write",
				       "Rank %u's record of calls was overwritten.", rank);
		team_receive(&self->team, rank, history->operations + used,
			     count * sizeof(struct operation));
		used += count;
	}
	if (own->count)
		memcpy(history->operations + used, own->operations,
		       own->count * sizeof(struct operation));
	history->header.operation_count = used + own->count;
}

static void judge(struct rank *self, const struct workload *own)
{
	const struct options *options = self->options;
	struct history history = {
		.header = {.seed = options->plan.seed, .ordered = is_ordered(self)}};

	rank_announce(self, "checking the history");
	if (self->team.rank) {
		send_records(self);
	} else {
		gather_records(self, own, &history);
		report_judge(&history, options->provider, self->test->name, &options->settings,
			     &self->verdict);
		history_free(&history);
	}
	/* One origin cannot lose its own updates. */
	if (!self->test->needs.solo)
		canary_weigh(self);
}

void test_race(struct rank *self)
{
	begin(self);
	run_racers(self);
	team_barrier(&self->team);
	judge(self, &racers[0].workload);
	if (self->test->needs.mapped)
		paths_report(self);
}

static uint64_t digest_memory(const struct rank *self)
{
	uint64_t digest = 0;

	for (size_t i = 0; i < ELEMENT_COUNT; i++)
		digest += atomic_load_explicit((_Atomic uint64_t *)self->memory + i,
					       memory_order_relaxed);
	return digest;
}

/* An origin that has finished says so, at the barrier. */
static bool is_race_over(const struct rank *self)
{
	return socket_is_readable(self->team.sockets[1], 0);
}

/* Makes no call for a while. Returns whether the memory changed meanwhile. */
static bool compute(struct rank *self, bool awaits_change)
{
	int64_t start = clock_now(), patience = self->options->plan.timeout / 2;
	uint64_t before = digest_memory(self);

	while (clock_now() - start < SPELL_TIME)
		continue;
	while (awaits_change && digest_memory(self) == before && !is_race_over(self))
		if (clock_now() - start > patience)
			rank_violation(
				self, "no-progress",
				"The provider advertises FI_PROGRESS_AUTO, yet no call took effect "
				"in the %.3g s after its target's last poll.",
				(double)patience / SECOND);
	return digest_memory(self) != before;
}

void test_busy(struct rank *self)
{
	bool is_automatic = self->progress == FI_PROGRESS_AUTO;
	size_t spells = 0, served = 0;

	begin(self);
	run_racers(self);
	for (; !self->team.rank && !is_race_over(self); spells++) {
		fi_cq_read(self->targets[0].endpoint.cq, NULL, 0);
		served += compute(self, is_automatic && spells % LONG_SPELL_PERIOD == 1);
	}
	team_barrier(&self->team);
	judge(self, &racers[0].workload);
	if (!self->team.rank && self->verdict.outcome == OUTCOME_PASS)
		verdict_say(&self->verdict, OUTCOME_PASS,
			    "calls took effect in %zu of %zu gaps between polls", served, spells);
}

void test_once(struct rank *self)
{
	test_race(self);
	self->verdict.races = false;
	if (self->verdict.outcome == OUTCOME_INCONCLUSIVE)
		verdict_say(&self->verdict, OUTCOME_PASS, "%s", "");
}

void test_rival(struct rank *self)
{
	struct rival rival = {.owner = self, .workload = workload_of(self, self->total_origins)};

	if (!self->team.rank)
		rival_prepare(&rival);
	begin(self);
	if (!self->team.rank)
		rival_start(&rival);
	run_racers(self);
	team_barrier(&self->team);
	if (!self->team.rank)
		rival_finish(&rival);
	judge(self, &rival.workload);
}

static void call_on_duel_element(struct racer *racer, enum operation_kind kind)
{
	racer->requests[0] = (struct request){
		.kind = kind, .element = COMPARED_ELEMENT, .count = 1, .stride = 1};
	if (!workload_start(&racer->workload, racer->workload.next_sequence, &racer->requests[0]))
		rank_skip(racer->origin->owner, "too many origins");
}

struct start {
	/* On the machine's one clock if all ranks share it, and otherwise from the deadline. */
	int64_t time;
	int64_t in_time;
};

static struct start duel(struct racer *racer, struct rt_harmony *harmony, enum operation_kind look)
{
	bool one_machine = racer->origin->owner->options->role == ROLE_ALONE;
	struct start start;
	int64_t deadline;

	call_on_duel_element(racer, look);
	post(racer, 0);
	retire(racer, 0);
	canary_step(racer->origin);
	canary_finish(racer->origin);

	call_on_duel_element(racer, KIND_COMPARE_SWAP);
	deadline = rt_harmony_agree(harmony);
	start.in_time = rt_harmony_wait(harmony, deadline);
	start.time = clock_now() - (one_machine ? 0 : deadline);
	post(racer, 0);
	retire(racer, 0);
	canary_step(racer->origin);
	canary_finish(racer->origin);
	return start;
}

/* Returns the time between the first origin's start and the last's, in microseconds. */
static double measure_round(struct rank *self, struct rt_harmony *harmony, size_t *in_time)
{
	int64_t first = INT64_MAX, last = 0;
	bool all = true;

	rt_harmony_agree(harmony);
	for (unsigned int rank = 1; rank < self->team.size; rank++) {
		struct start start;

		team_receive(&self->team, rank, &start, sizeof(start));
		first = start.time < first ? start.time : first;
		last = start.time > last ? start.time : last;
		all &= start.in_time != 0;
	}
	*in_time += all;
	return (double)(last - first) / MICROSECOND;
}

void test_duel(struct rank *self)
{
	double *skews = allocate(DUELS_MAX, sizeof(*skews));
	enum operation_kind look = KIND_READ;
	struct rt_harmony harmony;
	size_t rounds = 0, in_time = 0;
	int64_t end;

	if (self->origin_count) {
		origin_require(&self->origins[0], CALL_COMPARE, FI_CSWAP);
		look = limit_of(&self->origins[0], KIND_READ) ? KIND_READ : KIND_COMPARE_SWAP;
	}
	begin(self);
	team_start_harmony(&self->team, &harmony);
	end = clock_now() + self->options->plan.duration;

	for (bool going = true; going; rounds++) {
		if (self->team.rank) {
			struct start start = duel(&racers[0], &harmony, look);

			team_send(&self->team, 0, &start, sizeof(start));
		} else {
			skews[rounds] = measure_round(self, &harmony, &in_time);
		}
		going = clock_now() < end && rounds + 1 < DUELS_MAX / self->total_origins;
		team_broadcast(&self->team, &going, sizeof(going));
	}
	judge(self, &racers[0].workload);
	/* Winners change from round to round in any case. Only a start in time is a race. */
	if (!self->team.rank)
		verdict_weigh_contention(&self->verdict, self->total_origins > 1 ? in_time : 0);
	if (!self->team.rank && self->verdict.outcome == OUTCOME_PASS)
		verdict_say(&self->verdict, OUTCOME_PASS,
			    "%zu of %zu starts in time, median skew %.2f us", in_time, rounds,
			    median(skews, rounds));
	free(skews);
}
