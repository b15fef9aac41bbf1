/* fi_ratchet_check. Only its children call libfabric. */
#include <stdlib.h>

#include "util/check/supervisor.h"
#include "util/common/fatal.h"
#include "util/consistency/report.h"

static struct report report;

static int check_saved_history(const struct options *options)
{
	static struct history history;
	const char *problem = history_load(&history, options->history_path);
	struct verdict verdict;

	if (problem)
		fatal(EXIT_MISUSE, "cannot check %s: %s", options->history_path, problem);
	report_open(&report, &(struct report_paths){.json = options->json_path,
						    .junit = options->junit_path,
						    .history = options->history_path});
	report.subject = history.header.subject;
	report.seed = history.header.seed;
	report_begin_test(&report, history.header.test, 1);
	history_check(&history, &verdict);
	report_end_test(&report, &verdict);
	return report_close(&report);
}

static void run_tests(const struct options *options, struct network *network)
{
	size_t planned = 0;

	for (size_t i = 0; i < test_count; i++)
		planned += options->chosen[i];
	for (size_t i = 0; i < test_count && !(network && network->broken); i++) {
		struct verdict verdict;

		if (!options->chosen[i])
			continue;
		report_begin_test(&report, tests[i].name, planned);
		supervise_test(options, network, i, &verdict);
		verdict.races |= verdict.outcome == OUTCOME_SKIPPED && tests[i].run == test_race;
		report_end_test(&report, &verdict);
	}
}

int main(int argc, char **argv)
{
	struct options options;
	struct network network = {0};
	int status;

	output_start();
	options_parse(argc, argv, &options);
	if (options.history_path)
		return check_saved_history(&options);

	/* The provider is named, so a filter could only hide it or what it runs on. */
	unsetenv("FI_PROVIDER");
	if (options.role == ROLE_CLIENT)
		return supervise_for_server(&options);

	report.subject = options.provider;
	report.seed = options.plan.seed;
	report_open(&report, &(struct report_paths){.json = options.json_path,
						    .junit = options.junit_path,
						    .save_folder = options.save_folder});
	if (options.role == ROLE_SERVER)
		network_gather(&options, &network);

	run_tests(&options, options.role == ROLE_SERVER ? &network : NULL);
	status = report_close(&report);
	if (options.role == ROLE_SERVER)
		network_dismiss(&network, status);
	return status;
}
