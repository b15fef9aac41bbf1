/* A generated test. All ranks draw the same programs, and shrink a failure in step. */
#include <string.h>

#include "util/check_mpi/source.h"
#include "util/check_mpi/watchdog.h"
#include "util/common/clock.h"
#include "util/common/random.h"
#include "util/program/shrink.h"

enum {
	PROGRAMS_MIN = 6,
	EMPTY_PROGRAMS_MAX = 200,
	/* A program is borrowed only if it fails again within so many runs. */
	LENDER_RUNS_MAX = 8,
};

static struct {
	struct library library;
	struct performance performance;
	struct actor actors[2];
	struct program program;
	struct shrinker shrinker;
	/* What a standalone program is written from. */
	const struct program *suspect;
	/* Some rank's clock had passed the deadline when the last program ended. */
	bool is_late;
	uint64_t canary_updates;
} state;

enum tally {
	TALLY_COMPLAINTS,
	TALLY_LATE,
	TALLY_BALANCE,
	TALLY_CANARY,
	TALLY_COUNT
};

/* Collective. The verdict is a skip if the library refused a call. */
static void run_program(int64_t deadline, struct verdict *verdict)
{
	const struct job *job = state.library.job;
	struct actor *actors = state.actors;
	uint64_t tally[TALLY_COUNT];

	watchdog_feed();
	performance_prepare(&state.performance, &state.library, &state.program);
	for (uint32_t thread = 0; thread < 2; thread++)
		actor_init(&actors[thread], &state.performance, job->rank, thread);
	script_perform(actors);
	*verdict = actors[actors[0].verdict.outcome == OUTCOME_PASS].verdict;
	tally[TALLY_COMPLAINTS] = verdict->outcome != OUTCOME_PASS;
	tally[TALLY_LATE] = clock_now() > deadline;
	tally[TALLY_BALANCE] = actors[0].balance + actors[1].balance;
	tally[TALLY_CANARY] = actors[0].canary_updates;
	job_add_up(tally, TALLY_COUNT);
	state.is_late = tally[TALLY_LATE];
	state.canary_updates += tally[TALLY_CANARY];
	if (tally[TALLY_COMPLAINTS])
		job_share_verdict(job, verdict);
	else
		judge_balance(&state.performance.model, tally[TALLY_BALANCE], verdict);
}

/* Returns the runs that it took to fail, or 0. */
static uint64_t repeat(uint64_t tries, int64_t deadline, struct verdict *verdict)
{
	state.is_late = false;
	for (uint64_t runs = 1; runs <= tries && !state.is_late; runs++) {
		run_program(deadline, verdict);
		if (verdict->outcome == OUTCOME_VIOLATION)
			return runs;
	}
	return 0;
}

/* Returns false if the program does not fail again. */
static bool shrink(int64_t end, struct verdict *verdict)
{
	int64_t start = clock_now();
	struct verdict trial;
	uint64_t first;

	shrink_start(&state.shrinker, &state.program, verdict);
	state.suspect = &state.shrinker.best;
	first = repeat(UINT64_MAX, start + (end - start) / 3, &trial);
	shrink_note_recurrence(&state.shrinker, first, state.library.job->settings.program_folder);
	for (state.is_late = !first;
	     !state.is_late &&
	     shrink_propose(&state.shrinker, &state.library.subject, &state.program);) {
		uint64_t runs = repeat(state.shrinker.tries, end, &trial);

		if (runs)
			shrink_note_failure(&state.shrinker, &state.program, &trial, runs);
	}
	shrink_describe(&state.shrinker, step_function, verdict);
	if (!first)
		verdict_add_evidence(verdict, "run by itself, it did not fail again");
	return first;
}

/* A borrowed program has its own verdict as the context. */
static void write_source(FILE *file, const void *context, const struct verdict *verdict)
{
	source_write_program(file, &state.library, state.suspect, context ? context : verdict);
}

/* A failure that does not recur would give a program that passes, so the search goes on. */
static void borrow_program(uint64_t seed, uint32_t number, int64_t end, struct verdict *verdict)
{
	static struct verdict other;

	for (state.is_late = false;
	     !state.is_late && library_generate(&state.library, &state.program, seed, ++number);) {
		if (state.program.step_count && repeat(1, end, &other) &&
		    repeat(LENDER_RUNS_MAX, end, &other)) {
			watchdog_note_source(write_source, &other);
			shrink(end, &other);
			verdict_add_evidence(verdict, "the saved program is a later one: %s",
					     other.sentence);
			return;
		}
	}
}

static void examine(uint64_t seed, uint32_t number, struct verdict *verdict)
{
	const struct job *job = state.library.job;
	int64_t end = clock_now() + shrink_time(job->timeout, job->settings.program_folder);

	watchdog_note_failure(verdict);
	if (!shrink(end, verdict) && job->settings.program_folder)
		borrow_program(seed, number, end, verdict);
}

/* The refused call's pair is left out from then on. */
static void strike_off(const struct verdict *refusal)
{
	const struct step *step =
		&state.program
			 .steps[refusal->culprit < state.program.step_count ? refusal->culprit : 0];

	if (state.library.test->recipe.pattern != PATTERN_PAIRS)
		state.library.offer.kinds[step_zone(&state.program, step)->kind]
			.limits[step->call][step->op] = 0;
}

static void search(const struct job *job, const struct mpi_test *test, struct verdict *verdict)
{
	int64_t end = test->recipe.pattern == PATTERN_PAIRS
			      ? INT64_MAX
			      : clock_now() + job->duration * test->quarters / 4;
	uint64_t seed = random_seed_for(job->seed, test->name), calls = 0;
	uint32_t passes = 0, refusals = 0;
	struct verdict refusal;

	for (uint32_t number = 0, empty = 0;
	     empty < EMPTY_PROGRAMS_MAX && (!state.is_late || passes + refusals < PROGRAMS_MIN) &&
	     library_generate(&state.library, &state.program, seed, number);
	     number++) {
		empty = state.program.step_count ? 0 : empty + 1;
		if (empty)
			continue;
		run_program(end, verdict);
		if (verdict->outcome == OUTCOME_VIOLATION) {
			examine(seed, number, verdict);
			return;
		}
		if (verdict->outcome == OUTCOME_SKIPPED) {
			refusal = *verdict;
			strike_off(&refusal);
		}
		*(verdict->outcome == OUTCOME_PASS ? &passes : &refusals) += 1;
		calls += (uint64_t)state.program.step_count * state.program.laps;
	}
	*verdict = (struct verdict){.operations = calls};
	if (refusals)
		verdict_say(verdict, passes ? OUTCOME_PASS : OUTCOME_SKIPPED,
			    "%u programs, and %u that the library refused, as in %s", passes,
			    refusals, refusal.sentence);
	else
		verdict_say(verdict, OUTCOME_PASS, "%u %s", passes,
			    test->recipe.pattern == PATTERN_PAIRS ? "pairs" : "programs");
}

static void weigh_race(const struct job *job, struct verdict *verdict)
{
	uint64_t total = 0, losses;

	for (uint32_t i = 0; i < state.library.subject.memories; i++)
		total += window_read_word(&state.library.windows[i], job->rank, 0);
	losses = state.canary_updates > total ? state.canary_updates - total : 0;
	verdict_weigh_canary(verdict, losses);
	verdict_weigh_contention(verdict, losses);
}

void test_programs(const struct job *job, const struct mpi_test *test, struct verdict *verdict)
{
	struct library *library = &state.library;
	uint32_t count = 0;

	library->job = job;
	library->test = test;
	state.is_late = false;
	state.canary_updates = 0;
	state.suspect = &state.program;
	if (test->has_threads && !job->has_threads)
		verdict_say(verdict, OUTCOME_SKIPPED, "the library has no MPI_THREAD_MULTIPLE");
	while (count < WINDOWS_MAX && test->windows[count] &&
	       window_open(&library->windows[count], job, test->windows[count], test->epochs,
			   recipe_memory_size(&test->recipe), verdict))
		count++;
	if (verdict->outcome == OUTCOME_PASS) {
		library_init(library, count);
		watchdog_note_source(write_source, NULL);
		search(job, test, verdict);
		if (verdict->outcome == OUTCOME_PASS && test->recipe.pattern == PATTERN_RACE)
			weigh_race(job, verdict);
		watchdog_save_source(verdict);
	}
	while (count--)
		window_close(&library->windows[count]);
}
