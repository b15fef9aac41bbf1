/* What the verdicts add up to, and the three ways of writing that. */
#include "util/consistency/formats.h"

#include <inttypes.h>
#include <stdlib.h>

#include "util/common/text.h"
#include "util/consistency/known.h"

enum {
	JSON_FORMAT_VERSION = 1
};

const char *const outcome_names[OUTCOME_END] = {"pass",	     "inconclusive", "skipped",
						"violation", "crash",	     "hang"};

/* The rows that have anything to show. */
struct summary {
	struct report_row rows[TESTS_MAX];
	size_t row_count;
	/* The row of a test that the run ended in through no fault of the subject, or NULL. */
	const struct report_row *interrupted;
	size_t counts[OUTCOME_END];
	size_t failures;
	size_t known_failures;
	bool wants_race;
	bool has_raced;
};

static bool is_failure(const struct report_row *row)
{
	return row->verdict.outcome >= OUTCOME_VIOLATION;
}

static bool is_unexpected_pass(const struct report_row *row)
{
	return row->is_listed && row->verdict.outcome == OUTCOME_PASS;
}

static const struct summary *summarize(const struct report *report)
{
	static struct summary summary;

	memset(&summary, 0, sizeof(summary));
	for (const struct report_row *source = report->rows;
	     source < report->rows + report->row_count; source++) {
		struct report_row *row = &summary.rows[summary.row_count];

		if (!source->rounds && source != report->running)
			continue;
		*row = *source;
		summary.row_count++;
		if (source == report->running) {
			verdict_say(&row->verdict,
				    report->shares_fate ? OUTCOME_CRASH : OUTCOME_INCONCLUSIVE,
				    "The run ended during this test.");
			summary.interrupted = report->shares_fate ? NULL : row;
		}
		summary.counts[row->verdict.outcome]++;
		summary.known_failures += known_covers(row);
		summary.failures += is_failure(row) && !known_covers(row);
		summary.wants_race |= row->verdict.races;
		summary.has_raced |= row->verdict.races && row->verdict.outcome == OUTCOME_PASS;
	}
	return &summary;
}

/* Passing the tests that need no race does not make up for never having seen one. */
static int status_of(const struct summary *summary)
{
	if (summary->failures)
		return 1;
	if (!summary->known_failures &&
	    (!summary->counts[OUTCOME_PASS] || (summary->wants_race && !summary->has_raced)))
		return EXIT_NOTHING_RAN;
	return 0;
}

int format_exit_status(const struct report *report)
{
	return status_of(summarize(report));
}

static const char *conclusion_of(const struct summary *summary)
{
	if (summary->failures)
		return "violation";
	if (summary->interrupted)
		return "interrupted";
	if (!status_of(summary))
		return summary->known_failures ? "only known failures" : "consistent";
	return summary->counts[OUTCOME_SKIPPED] == summary->row_count ? "nothing ran"
								      : "inconclusive";
}

static void print_failure(FILE *file, const struct report *report, const struct report_row *row)
{
	fprintf(file, "\n%s: %s\n", row->test, row->verdict.sentence);
	for (const char *line = row->verdict.evidence; *line; line += *line == '\n') {
		int length = (int)strcspn(line, "\n");

		fprintf(file, "    %.*s\n", length, line);
		line += length;
	}
	if (row->seed != report->seed)
		fprintf(file, "    its seed was %" PRIu64 "\n", row->seed);
	if (row->verdict.has_program)
		fprintf(file, "    standalone program: %s/%s.c\n", report->settings->program_folder,
			row->test);
}

static void print_row(FILE *file, int width, const struct report_row *row)
{
	const struct verdict *verdict = &row->verdict;
	char contention[24] = "-", canary[24] = "-";

	if (verdict->races)
		snprintf(contention, sizeof(contention), "%" PRIu64, verdict->contention);
	if (verdict->has_canary)
		snprintf(canary, sizeof(canary), "%" PRIu64, verdict->canary);
	fprintf(file, "%-*s  %-12s %10" PRIu64 " %10s %7s  %s%s\n", width, row->test,
		outcome_names[verdict->outcome], verdict->operations, contention, canary,
		is_failure(row) ? verdict->diagnosis : verdict->sentence,
		known_covers(row) ? " (known)" : "");
}

void format_table(FILE *file, const struct report *report)
{
	const struct summary *summary = summarize(report);
	const struct report_row *end = summary->rows + summary->row_count;
	int width = (int)strlen("test");

	fputc('\n', file);
	for (size_t i = 0; i < report->fact_count; i++)
		fprintf(file, "%-18s %s\n", report->facts[i].name, report->facts[i].value);
	for (const struct report_row *row = summary->rows; row < end; row++)
		width = (int)strlen(row->test) > width ? (int)strlen(row->test) : width;
	fprintf(file, "\n%-*s  %-12s %10s %10s %7s\n", width, "test", "verdict", "operations",
		"contention", "canary");
	for (const struct report_row *row = summary->rows; row < end; row++)
		print_row(file, width, row);
	for (const struct report_row *row = summary->rows; row < end; row++) {
		if (is_failure(row) && !known_covers(row))
			print_failure(file, report, row);
		if (is_unexpected_pass(row))
			fprintf(file, "\n%s: unexpected pass. It is listed in %s.\n", row->test,
				report->settings->known_failures);
	}
	fprintf(file, "\n%s: %s (%zu passed, %zu failed, ", report->subject, conclusion_of(summary),
		summary->counts[OUTCOME_PASS], summary->failures);
	if (report->settings->known_failures)
		fprintf(file, "%zu failed as known, ", summary->known_failures);
	fprintf(file, "%zu inconclusive, %zu skipped; seed %" PRIu64 ")\n",
		summary->counts[OUTCOME_INCONCLUSIVE], summary->counts[OUTCOME_SKIPPED],
		report->seed);
}

static void print_json_text(FILE *file, const char *key, const char *text)
{
	fprintf(file, "\"%s\": ", key);
	text_write_json(file, text);
	fputs(", ", file);
}

static void print_json_row(FILE *file, const struct report *report, const struct report_row *row)
{
	const struct verdict *verdict = &row->verdict;

	print_json_text(file, "test", row->test);
	print_json_text(file, "verdict", outcome_names[verdict->outcome]);
	print_json_text(file, "diagnosis", verdict->diagnosis);
	print_json_text(file, "explanation", verdict->sentence);
	print_json_text(file, "evidence", verdict->evidence);
	if (known_covers(row) || is_unexpected_pass(row))
		print_json_text(file, "known", known_covers(row) ? "failure" : "unexpected pass");
	if (verdict->has_program) {
		char *path = text_format("%s/%s.c", report->settings->program_folder, row->test);

		print_json_text(file, "program", path);
		free(path);
	}
	if (verdict->races)
		fprintf(file, "\"contention\": %" PRIu64 ", ", verdict->contention);
	if (verdict->has_canary)
		fprintf(file, "\"canary\": %" PRIu64 ", ", verdict->canary);
	fprintf(file,
		"\"seed\": \"%" PRIu64 "\", \"rounds\": %" PRIu32 ", \"operations\": %" PRIu64
		", \"seconds\": %.3f}",
		row->seed, row->rounds, verdict->operations, row->seconds);
}

void format_json(FILE *file, const struct report *report)
{
	const struct summary *summary = summarize(report);

	/* A seed is text, since many readers keep only 53 bits of a number. */
	fprintf(file, "{\"format\": %d, \"seed\": \"%" PRIu64 "\", ", JSON_FORMAT_VERSION,
		report->seed);
	print_json_text(file, "subject", report->subject);
	print_json_text(file, "conclusion", conclusion_of(summary));
	fputs("\"facts\": {", file);
	for (size_t i = 0; i < report->fact_count; i++) {
		fprintf(file, "%s\n \"%s\": ", i ? "," : "", report->facts[i].name);
		text_write_json(file, report->facts[i].value);
	}
	fputs("},\n\"tests\": [", file);
	for (size_t i = 0; i < summary->row_count; i++) {
		fputs(i ? ",\n {" : "\n {", file);
		print_json_row(file, report, &summary->rows[i]);
	}
	fputs("\n]}\n", file);
}

static void print_xml_attribute(FILE *file, const char *name, const char *text)
{
	fprintf(file, " %s=\"", name);
	text_write_xml(file, text);
	fputc('"', file);
}

static void print_junit_case(FILE *file, const struct report *report, const struct report_row *row,
			     bool is_interrupted)
{
	const struct verdict *verdict = &row->verdict;
	bool fails = is_failure(row) && !known_covers(row);
	const char *tag = fails ? "failure" : is_interrupted ? "error" : "skipped";

	fprintf(file, "  <testcase time=\"%.3f\"", row->seconds);
	print_xml_attribute(file, "classname", report->subject);
	print_xml_attribute(file, "name", row->test);
	fputc('>', file);
	if (verdict->outcome != OUTCOME_PASS) {
		char *message = text_format("%s%s", known_covers(row) ? "Known failure. " : "",
					    verdict->sentence);

		fprintf(file, "<%s", tag);
		if (fails)
			print_xml_attribute(file, "type",
					    *verdict->diagnosis ? verdict->diagnosis
								: outcome_names[verdict->outcome]);
		print_xml_attribute(file, "message", message);
		fputc('>', file);
		text_write_xml(file, verdict->evidence);
		fprintf(file, "</%s>", tag);
		free(message);
	}
	if (is_unexpected_pass(row))
		fputs("<system-out>Unexpected pass: it is listed as a known failure.</system-out>",
		      file);
	fputs("</testcase>\n", file);
}

void format_junit(FILE *file, const struct report *report)
{
	const struct summary *summary = summarize(report);
	size_t errors = summary->interrupted != NULL;

	fprintf(file,
		"<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuite tests=\"%zu\" failures=\"%zu\" errors=\"%zu\" skipped=\"%zu\"",
		summary->row_count, summary->failures, errors,
		summary->row_count - summary->failures - errors - summary->counts[OUTCOME_PASS]);
	print_xml_attribute(file, "name", report->subject);
	fprintf(file, ">\n  <properties>\n    <property name=\"seed\" value=\"%" PRIu64 "\"/>\n",
		report->seed);
	for (size_t i = 0; i < report->fact_count; i++) {
		fprintf(file, "    <property name=\"%s\"", report->facts[i].name);
		print_xml_attribute(file, "value", report->facts[i].value);
		fputs("/>\n", file);
	}
	fputs("  </properties>\n", file);
	for (size_t i = 0; i < summary->row_count; i++)
		print_junit_case(file, report, &summary->rows[i],
				 &summary->rows[i] == summary->interrupted);
	fputs("</testsuite>\n", file);
}
