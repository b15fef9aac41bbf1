/* fi_ratchet_check. Only its children call libfabric. */
#include <limits.h>
#include <stdlib.h>

#include "util/check/minimize.h"
#include "util/check/programs/preset.h"
#include "util/check/survey.h"
#include "util/common/clock.h"
#include "util/common/provider.h"
#include "util/common/text.h"

static struct report report;

static int check_saved_history(struct options *options, char **argv)
{
	static struct history history;
	const char *problem = history_load(&history, options->settings.history),
		   *name = history.header.test;
	struct verdict verdict;
	uint64_t seed;
	size_t test;

	if (problem)
		fatal(EXIT_MISUSE, "cannot check %s: %s", options->settings.history, problem);
	report.subject = history.header.subject;
	report.seed = history.header.seed;
	options->settings.chosen[0] = true;
	report_open(&report, &options->settings, &name, sizeof(name), 1);
	report_add_common_facts(&report, argv);
	report_begin_test(&report, &test, &seed);
	history_check(&history, &verdict);
	report_end_test(&report, &verdict);
	return report_close(&report);
}

static void add_facts(const struct options *options, const struct network *network)
{
	const struct plan *plan = &options->plan;
	char host[HOST_NAME_MAX + 1] = "";

	gethostname(host, sizeof(host) - 1);
	report_add_fact(&report, "hosts", "%s%s", host, network ? network->hosts : "");
	report_add_fact(&report, "plan",
			"%u origins, %u threads, %u domains, duration %g s, timeout %g s",
			plan->ranks - 1, plan->threads, plan->domains,
			(double)plan->duration / SECOND, (double)plan->timeout / SECOND);
}

static int run_tests(struct options *options, struct network *network)
{
	size_t index;

	if (!survey_provider(options, &report))
		return EXIT_MISUSE;
	add_facts(options, network);
	while (!(network && network->broken) &&
	       report_begin_test(&report, &index, &options->plan.seed)) {
		const struct test *test = &tests[index];
		struct options prolonged = *options;
		struct verdict verdict;

		do
			minimize_test(&prolonged, network, index, &verdict);
		while (options->plan.ranks > 2 && !(network && network->broken) &&
		       verdict_prolongs(&verdict, &prolonged.plan.duration));
		verdict.races |=
			verdict.outcome == OUTCOME_SKIPPED &&
			(test->preset ? preset_races(test->preset) : test->run == test_race);
		if (verdict.outcome >= OUTCOME_VIOLATION && test->preset && test->preset->is_probe)
			options->failed_features |= test->preset->features;
		report_end_test(&report, &verdict);
	}
	return report_close(&report);
}

int main(int argc, char **argv)
{
	static struct network network;
	struct options options;
	int status;

	output_start();
	options_parse(argc, text_copy_arguments(argc, argv), &options);
	if (options.settings.history)
		return check_saved_history(&options, argv);

	/* The provider is named, so a filter could only hide it or what it runs on. */
	unsetenv("FI_PROVIDER");
	provider_prepare();
	if (options.role == ROLE_CLIENT)
		return supervise_for_server(&options);

	report.subject = options.provider;
	report.seed = options.plan.seed;
	report_open(&report, &options.settings, tests, sizeof(*tests), test_count);
	report_add_common_facts(&report, argv);
	if (options.role != ROLE_SERVER)
		return run_tests(&options, NULL);
	network_gather(&options, &network);
	status = run_tests(&options, &network);
	network_dismiss(&network, status);
	return status;
}
