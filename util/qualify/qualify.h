/* fi_ratchet_qualify: a run, as its leader sees it. */
#ifndef UTIL_QUALIFY_QUALIFY_H
#define UTIL_QUALIFY_QUALIFY_H

#include <stdio.h>
#include <time.h>

#include "util/common/meeting.h"
#include "util/qualify/task.h"

struct options {
	struct meeting meeting;
	char *const *argv;
	const char *output;
	/* The checker's tests, in place of the usual. */
	const char *tests;
	bool is_quick;
	int64_t timeout;
	int64_t deadline;
};

enum side {
	SIDE_LEADER,
	SIDE_FOLLOWER,
	SIDE_COUNT,
};

/* A rail of each node, which should reach each other. */
struct pair {
	const struct rail *rails[SIDE_COUNT];
	bool is_unreachable;
};

enum step_kind {
	/* A moment's check, so that a rail which leads nowhere costs only one timeout. */
	STEP_CONTACT,
	STEP_CHECK,
	STEP_BENCH,
};

enum subject {
	SUBJECT_LOCAL,
	SUBJECT_RAIL,
	SUBJECT_ALL_RAILS,
	/* The NIC route of one pair, with all the rails. */
	SUBJECT_NIC,
};

enum outcome {
	OUTCOME_NOT_RUN,
	OUTCOME_INTERRUPTED,
	OUTCOME_PASS,
	OUTCOME_SKIPPED,
	OUTCOME_INCONCLUSIVE,
	OUTCOME_FAILED,
	OUTCOME_COUNT,
};

struct step {
	enum step_kind kind;
	enum subject subject;
	/* NULL for the local rail and for all rails. */
	struct pair *pair;
	/* A check that runs every test. */
	bool is_thorough;
	char *title;

	enum outcome outcome;
	char reason[256];
	double seconds;
	/* Its section of the report, or NULL. */
	char *account;
};

enum {
	STEPS_MAX = 5 * NODE_RAILS_MAX + 4
};

struct run {
	const struct options *options;
	time_t began;
	/* To the follower, or -1 once that has gone. */
	int socket;
	struct node nodes[SIDE_COUNT];
	/* NULL until the node has been surveyed. */
	char *descriptions[SIDE_COUNT];
	struct pair pairs[NODE_RAILS_MAX];
	size_t pair_count;
	struct step steps[STEPS_MAX];
	size_t step_count;
	/* NULL until the run has ended. */
	const char *conclusion;
};

/* These two return the exit status. */
int leader_run(struct options *options);
int follower_run(struct options *options);

/* plan.c: pairs the nodes' rails, and lists the steps. */
void plan_make(struct run *run);
bool plan_has_paired(const struct run *run, enum side side, const struct rail *rail);

/* step.c: runs the step on both nodes, and judges it. */
void step_run(struct run *run, struct step *step);

/* command.c. Returns false, with the step's reason, if it cannot run. */
bool step_make_task(const struct run *run, struct step *step, enum side side, struct task *task);
/* The leader's command, whose files go in `folder`. */
void step_make_command(const struct run *run, const struct step *step, const struct task *task,
		       const char *folder, struct command *command);

/* report.c. Ends the process if the report cannot be made. */
void report_open(const struct run *run);
/* Replaces the file by a whole one. Returns false after a message. */
bool report_save(const struct run *run);
void report_write_summary(const struct run *run, FILE *file);
extern const char *const outcome_words[OUTCOME_COUNT];

#define STEP_JSON "check.json"

#endif
