/*
 * A program's epochs. Results and memory are judged straight after the call that completes them,
 * and no barrier stands where a fence, a post or a wait must do the work.
 */
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <unistd.h>

#include "util/check_mpi/actor.h"
#include "util/check_mpi/watchdog.h"
#include "util/common/clock.h"
#include "util/common/random.h"

enum {
	EVERY = -1,
	STRAGGLE_MICROSECONDS = 300,
	WIPED_BYTE = 0x5a,
};

/* Racing ranks on one host start this long after the last has arrived. */
#define START_DELAY (40 * MICROSECOND)

/* The steps between two synchronizations of all ranks. */
struct phase {
	struct actor *actor;
	uint32_t first;
	uint32_t end;
	bool is_last;
	/* For its choices, which every rank makes alike. */
	uint64_t seed;
	/* Another thread will flush its calls. */
	bool is_handed_over;
};

static const struct window *window_at(const struct actor *actor, int index)
{
	return &actor->library->windows[index];
}

static bool uses_window(const struct actor *actor, int index)
{
	for (uint32_t i = 0; i < actor->program->zone_count; i++)
		if (actor->program->zones[i].memory == index)
			return true;
	return false;
}

#define EACH_WINDOW(actor, w) \
	for (int w = 0; w < WINDOWS_MAX; w++) \
		if (uses_window(actor, w))
#define WIN(w) window_at(actor, w)->win

static bool has_manner(const struct actor *actor, enum manner manner)
{
	return actor->program->manner & manner;
}

static void barrier(struct actor *actor)
{
	ACT(actor, (job_barrier(), 0), "barrier();");
}

static void straggle(struct actor *actor, uint32_t moment)
{
	uint32_t seed = actor->program->seed;

	if (has_manner(actor, MANNER_STRAGGLER) && seed % 2 == moment &&
	    (int)(seed / 2 % (uint32_t)actor->library->job->ranks) == actor->rank)
		ACT(actor, usleep(STRAGGLE_MICROSECONDS) & 0, "usleep(%d);", STRAGGLE_MICROSECONDS);
}

static void retire_calls(struct phase *phase, int window, int target)
{
	struct actor *actor = phase->actor;

	for (uint32_t i = phase->first; i < phase->end; i++) {
		const struct zone *zone = step_zone(actor->program, &actor->program->steps[i]);

		if (actor->states[i] == CALL_PENDING && zone->memory == window &&
		    (target == EVERY || zone->target == target))
			call_retire(actor, i);
	}
}

static void note_complete(struct phase *phase, int window, int target)
{
	for (int rank = 0; rank < phase->actor->library->job->ranks; rank++)
		phase->actor->is_dirty[window][rank] &= target != EVERY && rank != target;
	retire_calls(phase, window, target);
}

static int lock_asserts(const struct actor *actor)
{
	return has_manner(actor, MANNER_NO_CHECK) &&
			       program_epoch(actor->program) != EPOCH_EXCLUSIVE
		       ? MPI_MODE_NOCHECK
		       : 0;
}

static void lock(struct actor *actor, int w, int target, bool is_exclusive, int asserts)
{
	int rank = window_rank(window_at(actor, w), target);

	ACT(actor,
	    MPI_Win_lock(is_exclusive ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED, rank, asserts,
			 WIN(w)),
	    "MPI_Win_lock(%s, %d, %s, windows[%d]);",
	    is_exclusive ? "MPI_LOCK_EXCLUSIVE" : "MPI_LOCK_SHARED", rank,
	    asserts ? "MPI_MODE_NOCHECK" : "0", w);
	actor->is_locked[w][target] = true;
}

static void unlock(struct phase *phase, int w, int target)
{
	struct actor *actor = phase->actor;
	int rank = window_rank(window_at(actor, w), target);

	ACT(actor, MPI_Win_unlock(rank, WIN(w)), "MPI_Win_unlock(%d, windows[%d]);", rank, w);
	actor->is_locked[w][target] = false;
	note_complete(phase, w, target);
}

static void unlock_each(struct phase *phase)
{
	for (int w = 0; w < WINDOWS_MAX; w++)
		for (int target = 0; target < phase->actor->library->job->ranks; target++)
			if (phase->actor->is_locked[w][target])
				unlock(phase, w, target);
}

static void lock_all(struct actor *actor, int w)
{
	ACT(actor, MPI_Win_lock_all(lock_asserts(actor), WIN(w)),
	    "MPI_Win_lock_all(%s, windows[%d]);", lock_asserts(actor) ? "MPI_MODE_NOCHECK" : "0",
	    w);
}

static void unlock_all(struct actor *actor, int w)
{
	ACT(actor, MPI_Win_unlock_all(WIN(w)), "MPI_Win_unlock_all(windows[%d]);", w);
}

static void flush(struct phase *phase, int w, int target, bool is_local)
{
	struct actor *actor = phase->actor;
	int rank = target == EVERY ? 0 : window_rank(window_at(actor, w), target);

	if (target == EVERY && is_local)
		ACT(actor, MPI_Win_flush_local_all(WIN(w)), "MPI_Win_flush_local_all(windows[%d]);",
		    w);
	else if (target == EVERY)
		ACT(actor, MPI_Win_flush_all(WIN(w)), "MPI_Win_flush_all(windows[%d]);", w);
	else if (is_local)
		ACT(actor, MPI_Win_flush_local(rank, WIN(w)),
		    "MPI_Win_flush_local(%d, windows[%d]);", rank, w);
	else
		ACT(actor, MPI_Win_flush(rank, WIN(w)), "MPI_Win_flush(%d, windows[%d]);", rank, w);
	if (is_local)
		retire_calls(phase, w, target);
	else
		note_complete(phase, w, target);
}

/* Requests complete before the flushes or after, and targets are flushed singly or at once. */
static void complete_own_calls(struct phase *phase, uint64_t choice, bool is_local)
{
	struct actor *actor = phase->actor;

	if (choice & 2)
		call_await_requests(actor, (uint32_t)(choice >> 8));
	for (int w = 0; w < WINDOWS_MAX; w++) {
		for (int target = 0; target < actor->library->job->ranks; target++) {
			if (!actor->is_dirty[w][target])
				continue;
			flush(phase, w, choice & 1 ? EVERY : target, is_local);
			if (choice & 1)
				break;
		}
	}
	call_await_requests(actor, (uint32_t)(choice >> 8));
}

/* An exclusive lock is held alone, so that no two ranks can wait for each other. */
static void approach(struct phase *phase, const struct step *step)
{
	struct actor *actor = phase->actor;
	const struct zone *zone = step_zone(actor->program, step);
	enum epoch epoch = program_epoch(actor->program);

	if ((step->flags & STEP_FLUSHES) && actor->is_dirty[zone->memory][zone->target]) {
		if (epoch != EPOCH_LOCK_ALL && (step->seed & 1))
			unlock(phase, zone->memory, zone->target);
		else
			flush(phase, zone->memory, step->seed & 6 ? zone->target : EVERY, false);
	}
	if (!(epoch & (EPOCH_LOCK | EPOCH_EXCLUSIVE)) ||
	    actor->is_locked[zone->memory][zone->target])
		return;
	if (epoch == EPOCH_EXCLUSIVE)
		unlock_each(phase);
	lock(actor, zone->memory, zone->target, epoch == EPOCH_EXCLUSIVE, lock_asserts(actor));
}

static void make_calls(struct phase *phase)
{
	struct actor *actor = phase->actor;

	for (uint32_t i = phase->first; i < phase->end; i++)
		if (actor->program->steps[i].origin == actor->origin)
			call_fill_buffers(actor, i);
	straggle(actor, 1);
	for (uint32_t i = phase->first; i < phase->end; i++) {
		const struct step *step = &actor->program->steps[i];

		if (step->origin != actor->origin)
			continue;
		if (!actor->file && step_count_elements(step) > 1)
			watchdog_feed();
		approach(phase, step);
		call_make(actor, i);
		if (phase->is_handed_over)
			continue;
		if ((step->flags & STEP_LOCAL) && step_has_request(step) && (step->seed & 8))
			call_await_requests(actor, step->seed >> 8);
		else if (step->flags & STEP_LOCAL)
			complete_own_calls(phase, step->seed >> 4, true);
	}
}

static void visit_zone(struct actor *actor, uint32_t index, bool stores)
{
	const struct zone *zone = &actor->program->zones[index];
	const struct model *model = &actor->performance->model;
	uint8_t *memory = window_at(actor, zone->memory)->memory + zone->offset;
	char place[48];

	if (actor->file) {
		snprintf(place, sizeof(place), "memories[%d] + %u", zone->memory, zone->offset);
		if (!stores)
			source_write_guard_check(actor->file, actor->indent, actor->program, index,
						 place);
		(stores ? source_write_zone_fill
			: source_write_zone_check)(actor->file, actor->indent, model, index, place);
	} else if (stores) {
		memset(memory - GUARD_SIZE, GUARD_BYTE, zone_bytes(zone) + (size_t)2 * GUARD_SIZE);
		memcpy(memory, model->initial[index], zone_bytes(zone));
	} else if (actor->verdict.outcome == OUTCOME_PASS) {
		judge_zone(model, index, memory, &actor->balance, &actor->verdict);
	}
}

static void sync_window(struct actor *actor, int w)
{
	if (program_epoch(actor->program) == EPOCH_LOCK_ALL)
		ACT(actor, MPI_Win_sync(WIN(w)), "MPI_Win_sync(windows[%d]);", w);
}

/* The rank's own loads or stores, with what its epoch needs around them. */
static void visit_zones(struct actor *actor, bool stores)
{
	bool locks = program_epoch(actor->program) & (EPOCH_LOCK | EPOCH_EXCLUSIVE);

	for (uint32_t i = 0; i < actor->program->zone_count; i++) {
		int w = actor->program->zones[i].memory;

		if (actor->program->zones[i].target != actor->rank)
			continue;
		if (locks)
			lock(actor, w, actor->rank, stores, 0);
		if (!stores)
			sync_window(actor, w);
		visit_zone(actor, i, stores);
		if (stores)
			sync_window(actor, w);
		if (locks)
			unlock(&(struct phase){.actor = actor}, w, actor->rank);
	}
}

/* When a program is repeated, a read that comes too early must not find the right values. */
static void wipe_zones(struct actor *actor)
{
	for (const struct zone *zone = actor->program->zones;
	     zone < actor->program->zones + actor->program->zone_count; zone++) {
		uint8_t *memory = window_at(actor, zone->memory)->memory + zone->offset;

		if (zone->target == actor->rank && zone->count)
			ACT(actor, (memset(memory, WIPED_BYTE, zone_bytes(zone)), 0),
			    "memset(memories[%d] + %u, %#x, %zu);", zone->memory, zone->offset,
			    WIPED_BYTE, zone_bytes(zone));
	}
}

static void attach_zones(struct actor *actor, bool attaches)
{
	for (const struct zone *zone = actor->program->zones;
	     zone < actor->program->zones + actor->program->zone_count; zone++) {
		int w = zone->memory;
		uint8_t *memory = window_at(actor, w)->memory + zone->offset;

		if (zone->target != actor->rank || !zone->count ||
		    !(window_at(actor, w)->traits & WINDOW_BARE))
			continue;
		if (attaches)
			ACT(actor, MPI_Win_attach(WIN(w), memory, (MPI_Aint)zone_bytes(zone)),
			    "MPI_Win_attach(windows[%d], memories[%d] + %u, %zu);", w, w,
			    zone->offset, zone_bytes(zone));
		else
			ACT(actor, MPI_Win_detach(WIN(w), memory),
			    "MPI_Win_detach(windows[%d], memories[%d] + %u);", w, w, zone->offset);
	}
}

static bool looks_after(const struct phase *phase)
{
	return phase->is_last || (has_manner(phase->actor, MANNER_WATCHFUL) &&
				  phase->actor->program->rule == RULE_SERIAL);
}

static void fence(struct actor *actor, int asserts, const char *text)
{
	EACH_WINDOW(actor, w)
	ACT(actor, MPI_Win_fence(asserts, WIN(w)), "MPI_Win_fence(%s, windows[%d]);", text, w);
}

#define FENCE(actor, asserts) fence(actor, asserts, #asserts)

static void run_fenced(struct phase *phase)
{
	struct actor *actor = phase->actor;
	bool asserts = has_manner(actor, MANNER_ASSERTS);

	make_calls(phase);
	if (asserts && looks_after(phase))
		FENCE(actor, MPI_MODE_NOSTORE | MPI_MODE_NOPUT | MPI_MODE_NOSUCCEED);
	else if (phase->is_last)
		FENCE(actor, MPI_MODE_NOSUCCEED);
	else if (asserts)
		FENCE(actor, MPI_MODE_NOSTORE);
	else
		FENCE(actor, 0);
	EACH_WINDOW(actor, w)
	note_complete(phase, w, EVERY);
	if (!looks_after(phase))
		return;
	visit_zones(actor, false);
	if (!phase->is_last && asserts)
		FENCE(actor, MPI_MODE_NOPRECEDE | MPI_MODE_NOSTORE);
	else if (!phase->is_last)
		FENCE(actor, 0);
}

/* The origins that call this rank, or the targets that it calls. Sometimes everyone is named. */
static int list_partners(const struct phase *phase, int w, bool are_origins, int ranks[RANKS_MAX])
{
	const struct actor *actor = phase->actor;
	bool is_partner[RANKS_MAX] = {false};
	int count = 0;

	for (const struct step *step = actor->program->steps + phase->first;
	     step < actor->program->steps + phase->end; step++) {
		const struct zone *zone = step_zone(actor->program, step);

		if (zone->memory == w && (are_origins ? zone->target : step->origin) == actor->rank)
			is_partner[are_origins ? step->origin : zone->target] = true;
	}
	for (int i = 0, size = actor->library->job->ranks; i < size; i++)
		if (is_partner[(size - i + (int)(phase->seed >> 8 & 255)) % size] ||
		    phase->seed % 4 == 0)
			ranks[count++] = (size - i + (int)(phase->seed >> 8 & 255)) % size;
	return count;
}

static void open_group_epoch(const struct phase *phase, int w, bool posts)
{
	struct actor *actor = phase->actor;
	int ranks[RANKS_MAX], count = list_partners(phase, w, posts, ranks),
			      asserts = lock_asserts(actor);
	MPI_Group world, group;

	if (actor->file) {
		fprintf(actor->file, "\t\tMPI_Win_%s(group_of(%d, (int[]){",
			posts ? "post" : "start", count);
		for (int i = 0; i < count; i++)
			fprintf(actor->file, "%s%d", i ? ", " : "", ranks[i]);
		fprintf(actor->file, "%s}), %s, windows[%d]);\n", count ? "" : "0",
			asserts ? "MPI_MODE_NOCHECK" : "0", w);
		return;
	}
	MPI_Comm_group(MPI_COMM_WORLD, &world);
	MPI_Group_incl(world, count, ranks, &group);
	job_note_error((posts ? MPI_Win_post : MPI_Win_start)(group, asserts, WIN(w)),
		       posts ? "MPI_Win_post" : "MPI_Win_start", &actor->verdict);
	if (count)
		MPI_Group_free(&group);
	MPI_Group_free(&world);
}

static int test_exposure(MPI_Win win)
{
	int is_done = 0, error;

	while (!(error = MPI_Win_test(win, &is_done)) && !is_done)
		sched_yield();
	return error;
}

static void run_in_groups(struct phase *phase)
{
	struct actor *actor = phase->actor;

	EACH_WINDOW(actor, w)
	open_group_epoch(phase, w, true);
	if (lock_asserts(actor))
		barrier(actor);
	EACH_WINDOW(actor, w)
	open_group_epoch(phase, w, false);
	make_calls(phase);
	EACH_WINDOW(actor, w)
	{
		ACT(actor, MPI_Win_complete(WIN(w)), "MPI_Win_complete(windows[%d]);", w);
		note_complete(phase, w, EVERY);
	}
	EACH_WINDOW(actor, w)
	{
		if (phase->seed & 16)
			ACT(actor, test_exposure(WIN(w)),
			    "for (int is_done = 0; !is_done;)\n\t\t\tMPI_Win_test(windows[%d], &is_done);",
			    w);
		else
			ACT(actor, MPI_Win_wait(WIN(w)), "MPI_Win_wait(windows[%d]);", w);
	}
	if (looks_after(phase))
		visit_zones(actor, false);
	if (!phase->is_last && !has_manner(actor, MANNER_RUNS_AHEAD))
		barrier(actor);
}

static void run_passively(struct phase *phase)
{
	struct actor *actor = phase->actor;
	uint64_t choice = random_scramble(phase->seed + actor->origin);

	make_calls(phase);
	if (program_epoch(actor->program) != EPOCH_LOCK_ALL) {
		if (!(choice & 48))
			complete_own_calls(phase, choice, choice & 64);
		unlock_each(phase);
	} else if (!(choice & 48) && !actor->library->test->has_threads) {
		EACH_WINDOW(actor, w)
		{
			unlock_all(actor, w);
			note_complete(phase, w, EVERY);
			lock_all(actor, w);
		}
	} else {
		complete_own_calls(phase, choice, false);
	}
	call_await_requests(actor, (uint32_t)(choice >> 8));
}

static void run_phase(struct phase *phase)
{
	enum epoch epoch = program_epoch(phase->actor->program);

	if (epoch == EPOCH_FENCE)
		run_fenced(phase);
	else if (epoch == EPOCH_GROUPS)
		run_in_groups(phase);
	else
		run_passively(phase);
}

static void end_passive_phase(struct phase *phase)
{
	if (program_epoch(phase->actor->program) & EPOCHS_ACTIVE)
		return;
	barrier(phase->actor);
	if (looks_after(phase))
		visit_zones(phase->actor, false);
	if (looks_after(phase) && !phase->is_last)
		barrier(phase->actor);
}

static void run_phases(struct actor *actor)
{
	const struct program *program = actor->program;
	struct phase phase = {.actor = actor};

	while (!phase.is_last) {
		for (phase.first = phase.end++;
		     phase.end < program->step_count &&
		     !(program->steps[phase.end].flags & STEP_OPENS_PHASE);)
			phase.end++;
		phase.is_last = phase.end == program->step_count;
		phase.seed = random_scramble(program->seed + (uint64_t)phase.is_last);
		model_advance(&actor->performance->model, phase.end);
		run_phase(&phase);
		end_passive_phase(&phase);
	}
}

static void *run_laps(void *argument)
{
	struct actor *actor = argument;
	struct phase phase = {
		actor, 0, actor->program->step_count, false, random_scramble(actor->program->seed),
		false};
	bool is_active = program_epoch(actor->program) & EPOCHS_ACTIVE;
	bool hands_over = has_manner(actor, MANNER_HANDS_OVER) && actor->origin % 2;
	uint32_t laps = actor->program->laps - (is_active || hands_over);

	ACT(actor, 0, "for (int lap = 0; lap < %u; lap++) {", laps);
	actor->indent++;
	for (uint32_t lap = 0; lap < (actor->file ? 1 : laps); lap++)
		run_phase(&phase);
	actor->indent--;
	ACT(actor, 0, "}");
	phase.is_last = true;
	phase.is_handed_over = hands_over;
	if (is_active)
		run_phase(&phase);
	if (hands_over) {
		make_calls(&phase);
		call_await_requests(actor, 0);
	}
	return NULL;
}

static void flush_for_second_thread(struct actor *actor)
{
	const struct program *program = actor->program;

	for (uint32_t i = 0; i < program->step_count; i++) {
		const struct zone *zone = step_zone(program, &program->steps[i]);

		if (program->steps[i].origin != actor->origin + 1)
			continue;
		actor->states[i] =
			step_has_request(&program->steps[i]) ? CALL_LOCALLY_COMPLETE : CALL_PENDING;
		actor->is_dirty[zone->memory][zone->target] = true;
	}
	complete_own_calls(&(struct phase){.actor = actor, .end = program->step_count},
			   program->seed, false);
}

/* The rank reads the canary before its calls, and writes it after them. */
static void touch_canary(struct actor *actor, uint64_t *seen, bool writes)
{
	const struct window *window = window_at(actor, actor->program->zones[0].memory);
	int rank = window_rank(window, 0);
	uint64_t next = *seen + 1, ignored;
	bool locks = program_epoch(actor->program) == EPOCH_LOCK;

	if (actor->file || !has_manner(actor, MANNER_CANARY) ||
	    (program_epoch(actor->program) & EPOCHS_ACTIVE))
		return;
	if (locks)
		MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, window->win);
	job_note_error(window_touch_canary(window, 0, writes ? &next : NULL, seen, &ignored),
		       "MPI_Fetch_and_op", &actor->verdict);
	(locks ? MPI_Win_unlock : MPI_Win_flush)(rank, window->win);
	actor->canary_updates += writes;
}

/* Clocks on other hosts may be anywhere, so nobody waits long. */
static void start_together(struct actor *actor)
{
	uint64_t total;
	int64_t start;

	barrier(actor);
	if (actor->file)
		return;
	total = (uint64_t)clock_now() / (uint64_t)actor->library->job->ranks;
	job_add_up(&total, 1);
	start = (int64_t)total + START_DELAY;
	while (clock_now() < start && start - clock_now() < START_DELAY)
		continue;
}

static void run_race(struct actor *actors)
{
	struct actor *actor = actors;
	struct model *model = &actor->performance->model;
	bool has_thread = actor->library->test->has_threads;
	uint64_t seen = 0;
	pthread_t thread;

	if (actor->file || actor->program->zones[0].target == actor->rank)
		model_advance(model, actor->program->step_count);
	for (uint32_t i = 0; i < actor->program->step_count; i++)
		if (library_rank_of(actor->library, actor->program->steps[i].origin) == actor->rank)
			model_draw_race_step(model, i);
	start_together(actor);
	touch_canary(actor, &seen, false);
	if (has_thread)
		ACT(actor, pthread_create(&thread, NULL, run_laps, &actors[1]) ? MPI_ERR_NO_MEM : 0,
		    "pthread_create(&thread, NULL, second_thread_%d, NULL);", actor->rank);
	has_thread &= actor->file || actor->verdict.outcome == OUTCOME_PASS;
	run_laps(actor);
	if (has_thread)
		ACT(actor, pthread_join(thread, NULL), "pthread_join(thread, NULL);");
	if (has_thread && has_manner(actor, MANNER_HANDS_OVER))
		flush_for_second_thread(actor);
	touch_canary(actor, &seen, true);
	end_passive_phase(&(struct phase){.actor = actor, .is_last = true});
}

void actor_init(struct actor *actor, struct performance *performance, int rank, uint32_t thread)
{
	memset(actor, 0, offsetof(struct actor, requests));
	actor->performance = performance;
	actor->library = performance->library;
	actor->program = performance->program;
	actor->rank = rank;
	actor->origin =
		actor->library->test->has_threads ? 2 * (uint32_t)rank + thread : (uint32_t)rank;
	actor->indent = 1;
}

void script_perform_second_thread(struct actor *actor)
{
	for (uint32_t i = 0; i < actor->program->step_count; i++)
		model_draw_race_step(&actor->performance->model, i);
	run_laps(actor);
}

/* A lock that MPI_MODE_NOCHECK has left in disorder then hangs this program, and not the next. */
static void try_own_locks(struct actor *actor)
{
	barrier(actor);
	EACH_WINDOW(actor, w)
	{
		lock(actor, w, actor->rank, true, 0);
		unlock(&(struct phase){.actor = actor}, w, actor->rank);
	}
}

void script_perform(struct actor *actors)
{
	struct actor *actor = actors;
	enum epoch epoch = program_epoch(actor->program);

	straggle(actor, 0);
	attach_zones(actor, true);
	/* Nothing else says that memory has been attached. */
	if (window_at(actor, 0)->traits & WINDOW_BARE)
		barrier(actor);
	EACH_WINDOW(actor, w)
	if (epoch == EPOCH_LOCK_ALL)
		lock_all(actor, w);
	visit_zones(actor, true);
	if (epoch == EPOCH_FENCE && has_manner(actor, MANNER_ASSERTS))
		FENCE(actor, MPI_MODE_NOPRECEDE);
	else if (epoch == EPOCH_FENCE)
		FENCE(actor, 0);
	else if (actor->program->rule == RULE_SERIAL && epoch != EPOCH_GROUPS)
		barrier(actor);

	if (actor->program->rule == RULE_SERIAL)
		run_phases(actor);
	else
		run_race(actors);
	if (epoch & EPOCHS_ACTIVE)
		wipe_zones(actor);
	EACH_WINDOW(actor, w)
	if (epoch == EPOCH_LOCK_ALL)
		unlock_all(actor, w);
	if (has_manner(actor, MANNER_NO_CHECK))
		try_own_locks(actor);
	attach_zones(actor, false);
}
