/* The tests of standalone/litmus.h, which is also their standalone program. */
#include "util/check_mpi/standalone/litmus.h"

#include <string.h>

#include "util/check_mpi/source.h"
#include "util/check_mpi/watchdog.h"
#include "util/common/clock.h"

SOURCE_EMBED(standalone_litmus, "util/check_mpi/standalone/litmus.h");

struct trial {
	const struct job *job;
	const char *(*run)(struct litmus *litmus, unsigned int round);
	const char *function;
	const char *diagnosis;
	struct window window;
};

static void write_source(FILE *file, const void *context, const struct verdict *verdict)
{
	const struct trial *trial = context;

	source_write_opening(file, trial->job, NULL, verdict);
	fputs(standalone_litmus, file);
	source_write_main(file, &trial->window, 1);
	source_write_line(
		file, 1,
		"struct litmus litmus = {windows[0], (uint64_t *)memories[0], rank, RANKS, 0, 0, 0, 0};");
	source_write_line(file, 1, "unsigned int round = 0;\n\tconst char *complaint;\n");
	source_write_line(
		file, 1,
		"MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, windows[0]);\n\tmemset(memories[0], 0, %zu);",
		trial->window.size);
	source_write_line(file, 1, "MPI_Win_unlock(rank, windows[0]);\n\tbarrier();\n\tdo {");
	source_write_line(
		file, 2, "if ((complaint = %s(&litmus, round++)))\n\t\t\tFAIL(\"%%s\", complaint);",
		trial->function);
	source_write_end(file, "0");
}

static void run_trial(struct trial *trial, const struct mpi_test *test, struct verdict *verdict)
{
	const struct job *job = trial->job;
	int64_t end = clock_now() + job->duration * test->quarters / 4;
	struct litmus litmus = {.rank = job->rank, .ranks = job->ranks};
	uint64_t counts[3] = {0};

	if (!window_open(&trial->window, job, test->windows[0], test->epochs,
			 (RELAY_WORD + 2 * RANKS_MAX) * sizeof(uint64_t), verdict))
		return;
	if (trial->window.traits & WINDOW_SAME_OP)
		verdict_say(verdict, OUTCOME_SKIPPED,
			    "the info accumulate_ops=same_op rules out its reads");
	litmus.win = trial->window.win;
	litmus.words = (uint64_t *)trial->window.memory;
	watchdog_note_source(write_source, trial);
	for (unsigned int round = 0; !counts[0] && verdict->outcome == OUTCOME_PASS; round++) {
		const char *complaint = trial->run(&litmus, round);

		if (complaint)
			verdict_violation(verdict, trial->diagnosis, "%s", complaint);
		counts[0] = complaint || clock_now() > end;
		job_add_up(counts, 1);
		watchdog_feed();
	}
	if (!job_share_verdict(job, verdict)) {
		memcpy(counts, (uint64_t[]){litmus.calls, litmus.contention, litmus.canary_updates},
		       sizeof(counts));
		job_add_up(counts, 3);
		verdict->operations = counts[0];
		verdict_weigh_contention(verdict, counts[1]);
		verdict_weigh_canary(verdict,
				     counts[2] - window_read_word(&trial->window, job->rank,
								  CANARY_WORD * sizeof(uint64_t)));
	}
	watchdog_save_source(verdict);
	window_close(&trial->window);
}

void test_locks(const struct job *job, const struct mpi_test *test, struct verdict *verdict)
{
	run_trial(&(struct trial){job, run_locks, "run_locks", "broken-lock", {0}}, test, verdict);
}

void test_relay(const struct job *job, const struct mpi_test *test, struct verdict *verdict)
{
	run_trial(&(struct trial){job, run_relay, "run_relay", "stale-value", {0}}, test, verdict);
}
