/* What each step asks of the checker or the benchmark. */
#include <string.h>

#include "util/common/text.h"
#include "util/qualify/qualify.h"

#define QUICK_TESTS "pairs,order-waw,mixed,vector,bad-range"
#define WIDE_TESTS \
	"pairs,visibility,sizes,backlog,everything,mixed,vector,rails,race,bad-modes,strided,busy"

#define QUICK_CASES "fetch-add,write-1m"
#define CPU_CASES "fetch-add,fetch-add-64,sum-64,sum-1m,write-1m,read-1m,tagged,tagged-1m"
#define NIC_CASES "fetch-add,fetch-add-64,sum-64,sum-1m-int,busy"

/* A NIC takes a vector element by element. */
enum {
	QUICK_NIC_COUNT = 200,
	NIC_COUNT = 20000,
};

static const struct pair *first_pair(const struct run *run, const struct step *step)
{
	for (size_t i = 0; !step->pair && i < run->pair_count; i++)
		if (!run->pairs[i].is_unreachable)
			return &run->pairs[i];
	return step->pair;
}

static void list_rails(const struct run *run, const struct step *step, enum side side, char *list)
{
	const struct pair *first = first_pair(run, step);
	size_t room = step->subject == SUBJECT_RAIL ? 0 : TASK_RAILS_MAX - 1;

	list = stpcpy(list, first->rails[side]->name);
	for (const struct pair *pair = run->pairs; room && pair < run->pairs + run->pair_count;
	     pair++) {
		if (pair == first || pair->is_unreachable)
			continue;
		list = stpcpy(stpcpy(list, ","), pair->rails[side]->name);
		room--;
	}
}

/* Returns NULL if the step can run. */
static const char *obstacle(const struct run *run, const struct step *step)
{
	const struct pair *pair = first_pair(run, step);

	if (step->subject == SUBJECT_LOCAL)
		return NULL;
	if (!pair || pair->is_unreachable)
		return "there was no contact";
	if (step->subject == SUBJECT_NIC &&
	    !(*pair->rails[SIDE_LEADER]->domain && *pair->rails[SIDE_FOLLOWER]->domain))
		return "only one node's NIC passed its self-test";
	return NULL;
}

bool step_make_task(const struct run *run, struct step *step, enum side side, struct task *task)
{
	const struct options *options = run->options;

	if (obstacle(run, step)) {
		snprintf(step->reason, sizeof(step->reason), "%s", obstacle(run, step));
		return false;
	}
	*task = (struct task){.tool = step->kind == STEP_BENCH ? TOOL_BENCH : TOOL_CHECK,
			      .timeout = options->timeout,
			      .deadline = options->deadline,
			      .rails = "local",
			      .domain = "cpu"};
	if (step->subject != SUBJECT_LOCAL)
		list_rails(run, step, side, task->rails);
	if (step->subject == SUBJECT_NIC) {
		memcpy(task->domain, step->pair->rails[side]->domain, sizeof(task->domain));
		task->count = options->is_quick ? QUICK_NIC_COUNT : NIC_COUNT;
	}
	return true;
}

static void add_for_check(const struct options *options, const struct step *step,
			  const char *folder, struct command *command)
{
	const char *tests = options->is_quick ? QUICK_TESTS : step->is_thorough ? NULL : WIDE_TESTS;

	command_add(command, "--json=%s/" STEP_JSON, folder);
	if (step->kind == STEP_CONTACT) {
		command_add(command, "--tests=once");
		return;
	}
	command_add(command, "--reproduce=%s", folder);
	if (options->tests || tests)
		command_add(command, "--tests=%s", options->tests ? options->tests : tests);
	if (options->is_quick)
		command_add(command, "--duration=0.1");
}

static const char *device_of(const struct rail *rail)
{
	const char *colon = strchr(rail->name, ':');

	return colon ? colon + 1 : "";
}

static void add_bare(const struct pair *pair, const char *suffix, struct command *command)
{
	const char *name = pair->rails[SIDE_LEADER]->name;

	command_add(command, "--provider=%.*s%s@%s@%s", (int)strcspn(name, "/:"), name, suffix,
		    device_of(pair->rails[SIDE_FOLLOWER]), device_of(pair->rails[SIDE_LEADER]));
}

/* Connected providers have RDM endpoints only through rxm, which never uses a NIC's atomics. */
static void add_bare_providers(const struct pair *pair, struct command *command)
{
	const char *name = pair->rails[SIDE_LEADER]->name;
	bool is_verbs = text_starts_with(name, "verbs:");
	bool is_connected =
		is_verbs || text_starts_with(name, "tcp:") || text_starts_with(name, "net:");

	add_bare(pair, is_connected ? ";ofi_rxm" : "", command);
	if (is_verbs)
		add_bare(pair, "/msg", command);
}

static void add_for_bench(const struct run *run, const struct step *step, struct command *command)
{
	bool is_quick = run->options->is_quick;
	const char *cases = step->subject == SUBJECT_NIC ? NIC_CASES : CPU_CASES;

	command_add(command, "--provider=ratchet");
	if (step->subject != SUBJECT_LOCAL)
		add_bare_providers(first_pair(run, step), command);
	command_add(command, "--judge-first");
	command_add(command, "--cases=%s", is_quick ? QUICK_CASES : cases);
	command_add(command, "--rounds=%d", is_quick ? 1 : 5);
}

void step_make_command(const struct run *run, const struct step *step, const struct task *task,
		       const char *folder, struct command *command)
{
	task_begin_command(task, command);
	if (step->subject != SUBJECT_LOCAL)
		command_add(command, "--server");
	if (step->kind == STEP_BENCH)
		add_for_bench(run, step, command);
	else
		add_for_check(run->options, step, folder, command);
}
