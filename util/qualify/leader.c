/* The first node, which decides the steps and writes the report. */
#include "util/common/output.h"
#include "util/common/socket.h"
#include "util/qualify/qualify.h"
#include "util/qualify/stop.h"
#include "util/qualify/talk.h"

static bool can_go_on(const struct run *run)
{
	return !stop_signal() && run->socket >= 0;
}

static void survey_nodes(struct run *run)
{
	struct node *follower = &run->nodes[SIDE_FOLLOWER];

	run->descriptions[SIDE_LEADER] = node_survey(&run->nodes[SIDE_LEADER], run->options->argv);
	report_save(run);
	if (talk_await(run->socket, clock_now() + 2 * SURVEY_TIME))
		run->descriptions[SIDE_FOLLOWER] =
			talk_receive(run->socket, follower, sizeof(*follower));
	node_sanitize(follower);
	if (!run->descriptions[SIDE_FOLLOWER]) {
		close(run->socket);
		run->socket = -1;
	}
}

/* A failure to save will come again at the end, and counts then. */
static void run_steps(struct run *run)
{
	for (size_t i = 0; i < run->step_count && can_go_on(run); i++) {
		struct step *step = &run->steps[i];

		/* This is what the report says if the process is killed. */
		step->outcome = OUTCOME_INTERRUPTED;
		report_save(run);
		fprintf(stderr, "[%zu/%zu] %s ... ", i + 1, run->step_count, step->title);
		step_run(run, step);
		fprintf(stderr, "%s\n", outcome_words[step->outcome]);
	}
}

static int end_with(struct run *run, int status, const char *conclusion)
{
	run->conclusion = conclusion;
	return status;
}

static int conclude(struct run *run)
{
	uint32_t own = run->nodes[SIDE_LEADER].status, other = run->nodes[SIDE_FOLLOWER].status;
	size_t counts[OUTCOME_COUNT] = {0}, checks = 0;

	for (const struct step *step = run->steps; step < run->steps + run->step_count; step++) {
		counts[step->outcome]++;
		checks += step->outcome == OUTCOME_PASS && step->kind == STEP_CHECK &&
			  step->subject != SUBJECT_LOCAL;
	}
	if (stop_signal())
		return end_with(run, 1, "interrupted");
	if (run->socket < 0)
		return end_with(run, 1, "interrupted, since contact with node 2 was lost");
	if (own == 1 || other == 1 || counts[OUTCOME_FAILED])
		return end_with(run, 1, "FAILED");
	if (own || other)
		return end_with(run, EXIT_MISUSE,
				"nothing ran, since Ratchet does not load on both nodes");
	if (!checks && !counts[OUTCOME_INCONCLUSIVE])
		return end_with(run, EXIT_NOTHING_RAN, "no rail joins the two nodes");
	if (counts[OUTCOME_INCONCLUSIVE])
		return end_with(run, EXIT_NOTHING_RAN, "inconclusive");
	return end_with(run, 0, "passed");
}

int leader_run(struct options *options)
{
	static struct run run;
	struct order order = {.kind = ORDER_DISMISS};
	int status;

	run.options = options;
	run.began = time(NULL);
	report_open(&run);
	run.socket = meeting_begin(&options->meeting);
	close(options->meeting.listener);
	stop_defer();

	survey_nodes(&run);
	if (can_go_on(&run) && !run.nodes[SIDE_LEADER].status && !run.nodes[SIDE_FOLLOWER].status)
		plan_make(&run);
	run_steps(&run);
	status = conclude(&run);

	report_write_summary(&run, stdout);
	if (report_save(&run))
		printf("\nThe report is in %s\n", options->output);
	else
		status = EXIT_MISUSE;
	status = output_finish(status);
	/* Only now, since a launcher kills the job when a rank fails. */
	order.status = (uint32_t)status;
	socket_send(run.socket, &order, sizeof(order));
	return status;
}
