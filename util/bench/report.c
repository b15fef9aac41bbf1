/* Prints the results, as a table or as JSON. */
#include <rdma/fabric.h>
#include <stdio.h>
#include <string.h>

#include "util/bench/bench.h"
#include "util/common/clock.h"
#include "util/common/median.h"
#include "util/common/text.h"

enum {
	JSON_FORMAT_VERSION = 1,
	NAME_WIDTH = 15,
};

static const char *const units[] = {
	[METRIC_LATENCY] = "us",
	[METRIC_RATE] = "M/s",
	[METRIC_BANDWIDTH] = "GB/s",
	[METRIC_LOAD] = "%",
};

static const char *const outcomes[] = {
	[OUTCOME_MEASURED] = "measured",
	[OUTCOME_UNSUPPORTED] = "unsupported",
	[OUTCOME_FAILED] = "failed",
};

/* The median over the rounds of `result`, divided by the same round of `base` if there is one. */
static double summarise(const struct options *options, const struct result *result,
			const struct result *base)
{
	double values[ROUNDS_MAX];

	for (size_t i = 0; i < options->rounds; i++)
		values[i] = result->rounds[i] / (base ? base->rounds[i] : 1);
	return median(values, options->rounds);
}

/* Returns the best rival or limit after the first contender, or 0 with nothing to compare. */
static size_t best_other(const struct options *options, const struct bench_case *bench_case,
			 const struct result results[], bool is_limit)
{
	double sign = bench_case->metric == METRIC_LATENCY ? -1 : 1;
	size_t best = 0;

	/* A load may well be 0. */
	if (bench_case->metric == METRIC_LOAD)
		return 0;
	for (size_t i = 1; i < options->contender_count; i++)
		if (results[i].outcome == OUTCOME_MEASURED &&
		    (options->contenders[i].limit != LIMIT_NONE) == is_limit &&
		    (!best || sign * summarise(options, &results[i], NULL) >
				      sign * summarise(options, &results[best], NULL)))
			best = i;
	return results[0].outcome == OUTCOME_MEASURED ? best : 0;
}

static int width_of(const struct contender *contender)
{
	int length = (int)strlen(contender->label), least = (int)strlen("unsupported");

	return length > least ? length : least;
}

void report_begin(const struct options *options)
{
	if (options->json) {
		printf("{\"format\": %d, \"libfabric\": \"%u.%u\", \"rounds\": %zu, "
		       "\"round_ms\": %lld, \"memory\": \"%s\", \"cases\": [",
		       JSON_FORMAT_VERSION, FI_MAJOR(fi_version()), FI_MINOR(fi_version()),
		       options->rounds, (long long)(options->round_time / MILLISECOND),
		       options->cuda ? "cuda" : "host");
		return;
	}
	printf("libfabric %u.%u, %s progress, delivery completion, %smedians of %zu rounds of %lld ms\n\n",
	       FI_MAJOR(fi_version()), FI_MINOR(fi_version()),
	       options->automatic_progress ? "automatic" : "manual",
	       options->cuda ? "target on a GPU, " : "", options->rounds,
	       (long long)(options->round_time / MILLISECOND));
	printf("%-*s %-5s", NAME_WIDTH, "case", "unit");
	for (size_t i = 0; i < options->contender_count; i++)
		printf(" %*s", width_of(&options->contenders[i]), options->contenders[i].label);
	puts(options->contender_count > 1 ? "  first / best other" : "");
}

static void print_figure(int width, double figure)
{
	printf(" %*.*f", width, figure < 0.1 ? 4 : 3, figure);
}

static void print_row(const struct options *options, const struct bench_case *bench_case,
		      const struct result results[])
{
	size_t rival = best_other(options, bench_case, results, false);
	size_t limit = best_other(options, bench_case, results, true);
	size_t size = bench_case->size;
	int shift = size % (1 << 20) == 0 ? 20 : size % (1 << 10) == 0 ? 10 : 0;
	int length = printf("%s", bench_case->name);

	if (bench_case->is_swept)
		length += printf("/%zu%s", size >> shift, shift == 20 ? "m" : shift ? "k" : "");
	printf("%*s %-5s", length < NAME_WIDTH ? NAME_WIDTH - length : 0, "",
	       units[bench_case->metric]);
	for (size_t i = 0; i < options->contender_count; i++) {
		int width = width_of(&options->contenders[i]);

		if (results[i].outcome == OUTCOME_MEASURED)
			print_figure(width, summarise(options, &results[i], NULL));
		else
			printf(" %*s", width, outcomes[results[i].outcome]);
	}
	if (rival)
		printf("  %.2fx %s", summarise(options, &results[0], &results[rival]),
		       options->contenders[rival].label);
	if (limit)
		printf("  %.2fx %s", summarise(options, &results[0], &results[limit]),
		       options->contenders[limit].label);
	putchar('\n');

	for (size_t i = 0; i < options->contender_count; i++)
		if (results[i].outcome == OUTCOME_FAILED)
			printf("  %s: %s\n", options->contenders[i].label, results[i].problem);
}

static void print_json_result(const struct options *options, const struct contender *contender,
			      const struct result *result)
{
	printf("{\"provider\": ");
	text_write_json(stdout, contender->label);
	printf(", \"outcome\": \"%s\", ", outcomes[result->outcome]);
	if (result->outcome != OUTCOME_MEASURED) {
		printf("\"problem\": ");
		text_write_json(stdout, result->problem);
		putchar('}');
		return;
	}
	printf("\"median\": %.6g, \"rounds\": [", summarise(options, result, NULL));
	for (size_t i = 0; i < options->rounds; i++)
		printf("%s%.6g", i ? ", " : "", result->rounds[i]);
	printf("]}");
}

static void print_json_case(const struct options *options, const struct bench_case *bench_case,
			    const struct result results[])
{
	size_t rival = best_other(options, bench_case, results, false);
	size_t limit = best_other(options, bench_case, results, true);

	printf("\n {\"case\": \"%s\", \"bytes\": %zu, \"unit\": \"%s\", ", bench_case->name,
	       bench_case->size, units[bench_case->metric]);
	if (rival) {
		printf("\"ratio\": %.6g, \"against\": ",
		       summarise(options, &results[0], &results[rival]));
		text_write_json(stdout, options->contenders[rival].label);
		printf(", ");
	}
	if (limit)
		printf("\"limit_ratio\": %.6g, ", summarise(options, &results[0], &results[limit]));
	printf("\"results\": [");
	for (size_t i = 0; i < options->contender_count; i++) {
		printf("%s\n  ", i ? "," : "");
		print_json_result(options, &options->contenders[i], &results[i]);
	}
	printf("]}");
}

void report_case(const struct options *options, const struct bench_case *bench_case,
		 const struct result results[], bool first)
{
	if (options->json && !first)
		putchar(',');
	if (options->json)
		print_json_case(options, bench_case, results);
	else
		print_row(options, bench_case, results);
}

void report_end(const struct options *options, const struct skews *skews)
{
	if (!skews)
		fputs(options->json ? "\n]}\n" : "", stdout);
	else if (options->json)
		printf("\n], \"start_skew_us\": %.3f, \"barrier_skew_us\": %.3f}\n",
		       skews->harmonized, skews->barrier);
	else
		printf("\nRounds start harmonized. Median skew: %.3f us, and %.3f us after a plain barrier.\n",
		       skews->harmonized, skews->barrier);
}
