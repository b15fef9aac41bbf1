/* A candidate that passes leaves the processes fit for the next. One that fails needs new ones. */
#include "util/check/minimize.h"

#include <sys/mman.h>

#include "util/check/programs/docket.h"
#include "util/common/clock.h"
#include "util/consistency/report.h"
#include "util/program/source.h"

/* While a program is shrunk, a call that takes this long hangs. */
#define SHORT_TIMEOUT (SECOND / 2)

struct inquest {
	struct options options;
	struct network *network;
	size_t test;
	struct docket *docket;
	const struct verdict *verdict;
};

static bool fails_in_program(struct inquest *inquest, enum docket_task task,
			     struct verdict *verdict)
{
	inquest->docket->task = task;
	inquest->docket->is_running = false;
	supervise_test(&inquest->options, inquest->network, inquest->test, inquest->docket,
		       verdict);
	if (tests[inquest->test].preset && preset_oversteps(tests[inquest->test].preset) &&
	    verdict->outcome > OUTCOME_VIOLATION)
		verdict_say(verdict, OUTCOME_INCONCLUSIVE,
			    "a call that it need not take %s, which the manual does not rule out",
			    verdict->outcome == OUTCOME_CRASH ? "crashed" : "hung");
	return verdict->outcome >= OUTCOME_VIOLATION && inquest->docket->is_running &&
	       !(inquest->network && inquest->network->broken);
}

/* Returns false if the program does not fail without those before it. */
static bool shrink(struct inquest *inquest, int64_t time)
{
	struct docket *docket = inquest->docket;
	int64_t end = clock_now() + time;
	struct verdict verdict;

	if (inquest->options.plan.timeout > SHORT_TIMEOUT)
		inquest->options.plan.timeout = SHORT_TIMEOUT;
	docket->deadline = clock_now() + time / 3;
	if (!fails_in_program(inquest, TASK_CONFIRM, &verdict))
		return false;
	docket->deadline = end;
	shrink_note_recurrence(&docket->shrinker, docket->runs,
			       inquest->options.settings.program_folder);
	while (clock_now() < docket->deadline && !(inquest->network && inquest->network->broken))
		if (fails_in_program(inquest, TASK_SHRINK, &verdict))
			shrink_note_failure(&docket->shrinker, &docket->program, &verdict,
					    docket->runs);
	return true;
}

static void write_source(FILE *file, const void *context)
{
	const struct inquest *inquest = context;

	if (tests[inquest->test].is_standalone)
		source_write_named_test(file, &tests[inquest->test], &inquest->options,
					inquest->verdict);
	else
		docket_write_source(file, inquest->docket, &inquest->options, inquest->verdict);
}

/* `name` is that of the test whose failure the program is for. */
static void examine(struct inquest *inquest, const char *name, struct verdict *verdict)
{
	const struct report_settings *settings = &inquest->options.settings;
	struct shrinker *shrinker = &inquest->docket->shrinker;
	int64_t timeout = inquest->options.plan.timeout;
	bool is_alone = true;

	shrink_start(shrinker, &inquest->docket->program, verdict);
	/* Each trial of a hang takes its timeout. */
	if (settings->program_folder || verdict->outcome != OUTCOME_HANG)
		is_alone = shrink(inquest, shrink_time(timeout, settings->program_folder));
	shrink_describe(shrinker, step_function, verdict);
	if (!is_alone)
		verdict_add_evidence(verdict, "run by itself, it did not fail again");
	inquest->options.plan.timeout = timeout;
	inquest->verdict = verdict;
	if (settings->program_folder && source_can_write(&shrinker->best) &&
	    !inquest->docket->terms.is_on_device)
		report_save_program(settings, name, write_source, inquest, verdict);
}

/* A test that has no program of its own borrows one from a generated test on like endpoints. */
static void borrow_program(struct inquest *inquest, struct verdict *verdict)
{
	const struct test *failed = &tests[inquest->test];
	struct verdict other;

	for (inquest->test = 0; tests[inquest->test].preset != failed->kin;)
		inquest->test++;
	inquest->options.plan.duration *= 4;
	if (fails_in_program(inquest, TASK_SEARCH, &other)) {
		examine(inquest, failed->name, &other);
		verdict->has_program = other.has_program;
		verdict->is_unsaved |= other.is_unsaved;
		verdict_add_evidence(verdict, "%s fails too: %s", tests[inquest->test].name,
				     other.sentence);
	}
	inquest->verdict = verdict;
}

void minimize_test(const struct options *options, struct network *network, size_t test,
		   struct verdict *verdict)
{
	struct inquest inquest = {*options, network, test, NULL, verdict};

	inquest.docket = mmap(NULL, sizeof(*inquest.docket), PROT_READ | PROT_WRITE,
			      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (inquest.docket == MAP_FAILED)
		fatal(EXIT_MISUSE, "no memory: %s", strerror(errno));
	if (fails_in_program(&inquest, TASK_SEARCH, verdict))
		examine(&inquest, tests[test].name, verdict);
	else if (verdict->outcome >= OUTCOME_VIOLATION && tests[test].is_standalone &&
		 options->settings.program_folder)
		report_save_program(&options->settings, tests[test].name, write_source, &inquest,
				    verdict);
	else if (verdict->outcome >= OUTCOME_VIOLATION && tests[test].kin &&
		 options->settings.program_folder && !(network && network->broken))
		borrow_program(&inquest, verdict);
	munmap(inquest.docket, sizeof(*inquest.docket));
}
