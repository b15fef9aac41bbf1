/* The table, JSON and JUnit XML. */
#include "util/consistency/report.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/common/clock.h"
#include "util/common/fatal.h"
#include "util/common/text.h"

#define HISTORY_SUFFIX ".history"

enum {
	JSON_FORMAT_VERSION = 1
};

static const char *const outcomes[OUTCOME_END] = {"pass",      "inconclusive", "skipped",
						  "violation", "crash",	       "hang"};

static bool is_failure(const struct verdict *verdict)
{
	return verdict->outcome >= OUTCOME_VIOLATION;
}

static struct output open_output(const char *path)
{
	struct output output = {0};

	if (path)
		output = strcmp(path, "-") == 0 ? STANDARD_OUTPUT : output_open(path);
	if (path && !output.file)
		fatal(EXIT_MISUSE, "cannot write %s: %s", path, strerror(errno));
	return output;
}

static void make_folder(const char *folder)
{
	char *inside = text_format("%s/.", folder);

	if ((mkdir(folder, 0777) && errno != EEXIST) || access(inside, W_OK))
		fatal(EXIT_MISUSE, "cannot save histories in %s: %s", folder, strerror(errno));
	free(inside);
}

static void spare_history(const struct report *report, const char *path)
{
	output_spare_path(STANDARD_OUTPUT, "the history ", path);
	output_spare_path(report->json, "the history ", path);
	output_spare_path(report->junit, "the history ", path);
}

/* The reports exist by now, so one that a test's history would replace is found too. */
static void spare_saved_histories(const struct report *report, const char *folder)
{
	DIR *listing = opendir(folder);

	if (!listing)
		return;
	for (const struct dirent *entry; (entry = readdir(listing));) {
		char *path = text_format("%s/%s", folder, entry->d_name);

		if (text_ends_with(path, HISTORY_SUFFIX))
			spare_history(report, path);
		free(path);
	}
	closedir(listing);
}

void report_open(struct report *report, const struct report_paths *paths)
{
	if (paths->json && paths->junit && strcmp(paths->json, paths->junit) == 0)
		fatal(EXIT_MISUSE, "--json and --junit cannot both write to %s", paths->json);
	if (paths->save_folder)
		make_folder(paths->save_folder);
	report->json = open_output(paths->json);
	report->junit = open_output(paths->junit);

	output_spare_output(report->junit, report->json);
	if (paths->history)
		spare_history(report, paths->history);
	if (paths->save_folder)
		spare_saved_histories(report, paths->save_folder);
	output_truncate(report->json);
	output_truncate(report->junit);
}

void report_judge(struct history *history, const char *subject, const char *test,
		  const char *folder, struct verdict *verdict)
{
	const char *problem = history_flaw(history);
	char *path;

	if (problem) {
		verdict_violation(verdict, "stray-write",
				  "The record of calls was overwritten: %s.", problem);
		return;
	}
	snprintf(history->header.subject, HISTORY_NAME_SIZE, "%s", subject);
	snprintf(history->header.test, HISTORY_NAME_SIZE, "%s", test);
	history_check(history, verdict);
	if (!folder)
		return;
	path = text_format("%s/%s" HISTORY_SUFFIX, folder, test);
	problem = history_save(history, path);
	if (problem)
		warnx("cannot save %s: %s", path, problem);
	verdict->is_unsaved = problem != NULL;
	free(path);
}

void report_begin_test(struct report *report, const char *test, size_t planned)
{
	snprintf(report->rows[report->row_count].test, HISTORY_NAME_SIZE, "%s", test);
	fprintf(stderr, "[%zu/%zu] %s ... ", report->row_count + 1, planned, test);
	report->started = clock_now();
}

void report_end_test(struct report *report, const struct verdict *verdict)
{
	struct report_row *row = &report->rows[report->row_count++];

	row->seconds = (double)(clock_now() - report->started) / SECOND;
	row->verdict = *verdict;
	fprintf(stderr, "%s\n", outcomes[verdict->outcome]);
}

static size_t count_of_outcome(const struct report *report, enum outcome outcome)
{
	size_t count = 0;

	for (size_t i = 0; i < report->row_count; i++)
		count += report->rows[i].verdict.outcome == outcome;
	return count;
}

static size_t count_failures(const struct report *report)
{
	return count_of_outcome(report, OUTCOME_VIOLATION) +
	       count_of_outcome(report, OUTCOME_CRASH) + count_of_outcome(report, OUTCOME_HANG);
}

/* Passing the tests that need no race does not make up for never having seen one. */
static int status_of(const struct report *report)
{
	uint64_t contention = 0;
	bool wanted = false;

	for (size_t i = 0; i < report->row_count; i++) {
		contention += report->rows[i].verdict.contention;
		wanted |= report->rows[i].verdict.races;
	}
	if (count_failures(report))
		return 1;
	if (!count_of_outcome(report, OUTCOME_PASS) || (wanted && !contention))
		return EXIT_NOTHING_RAN;
	return 0;
}

static const char *conclusion_of(const struct report *report)
{
	if (status_of(report) != EXIT_NOTHING_RAN)
		return status_of(report) ? "violation" : "consistent";
	return count_of_outcome(report, OUTCOME_SKIPPED) == report->row_count ? "nothing ran"
									      : "inconclusive";
}

static void print_failure(FILE *file, const struct report_row *row)
{
	fprintf(file, "\n%s: %s\n", row->test, row->verdict.sentence);
	for (const char *line = row->verdict.evidence; *line; line += *line == '\n') {
		int length = (int)strcspn(line, "\n");

		fprintf(file, "    %.*s\n", length, line);
		line += length;
	}
}

static void print_table(FILE *file, const struct report *report)
{
	int width = (int)strlen("test");

	for (size_t i = 0; i < report->row_count; i++)
		if ((int)strlen(report->rows[i].test) > width)
			width = (int)strlen(report->rows[i].test);
	fprintf(file, "\n%-*s  %-12s %10s %10s\n", width, "test", "verdict", "operations",
		"contention");
	for (size_t i = 0; i < report->row_count; i++) {
		const struct verdict *verdict = &report->rows[i].verdict;
		char contention[24] = "-";

		if (verdict->races)
			snprintf(contention, sizeof(contention), "%" PRIu64, verdict->contention);
		fprintf(file, "%-*s  %-12s %10" PRIu64 " %10s  %s\n", width, report->rows[i].test,
			outcomes[verdict->outcome], verdict->operations, contention,
			is_failure(verdict) ? verdict->diagnosis : verdict->sentence);
	}
	for (size_t i = 0; i < report->row_count; i++)
		if (is_failure(&report->rows[i].verdict))
			print_failure(file, &report->rows[i]);
	fprintf(file,
		"\n%s: %s (%zu passed, %zu failed, %zu inconclusive, %zu skipped; seed %" PRIu64
		")\n",
		report->subject, conclusion_of(report), count_of_outcome(report, OUTCOME_PASS),
		count_failures(report), count_of_outcome(report, OUTCOME_INCONCLUSIVE),
		count_of_outcome(report, OUTCOME_SKIPPED), report->seed);
}

static void print_json_text(FILE *file, const char *key, const char *text)
{
	fprintf(file, "\"%s\": ", key);
	text_write_json(file, text);
	fputs(", ", file);
}

static void print_json(FILE *file, const struct report *report)
{
	/* The seed is text, since many readers keep only 53 bits of a number. */
	fprintf(file, "{\"format\": %d, \"seed\": \"%" PRIu64 "\", ", JSON_FORMAT_VERSION,
		report->seed);
	print_json_text(file, "subject", report->subject);
	print_json_text(file, "conclusion", conclusion_of(report));
	fputs("\"tests\": [", file);
	for (size_t i = 0; i < report->row_count; i++) {
		const struct verdict *verdict = &report->rows[i].verdict;

		fputs(i ? ",\n {" : "\n {", file);
		print_json_text(file, "test", report->rows[i].test);
		print_json_text(file, "verdict", outcomes[verdict->outcome]);
		print_json_text(file, "diagnosis", verdict->diagnosis);
		print_json_text(file, "explanation", verdict->sentence);
		print_json_text(file, "evidence", verdict->evidence);
		if (verdict->races)
			fprintf(file, "\"contention\": %" PRIu64 ", ", verdict->contention);
		fprintf(file, "\"operations\": %" PRIu64 ", \"seconds\": %.3f}",
			verdict->operations, report->rows[i].seconds);
	}
	fputs("\n]}\n", file);
}

static void print_xml_attribute(FILE *file, const char *name, const char *text)
{
	fprintf(file, " %s=\"", name);
	text_write_xml(file, text);
	fputc('"', file);
}

static void print_junit_case(FILE *file, const struct report *report, const struct report_row *row)
{
	const struct verdict *verdict = &row->verdict;
	const char *tag = is_failure(verdict) ? "failure" : "skipped";

	fprintf(file, "  <testcase time=\"%.3f\"", row->seconds);
	print_xml_attribute(file, "classname", report->subject);
	print_xml_attribute(file, "name", row->test);
	fputc('>', file);
	if (verdict->outcome != OUTCOME_PASS) {
		fprintf(file, "<%s", tag);
		if (is_failure(verdict))
			print_xml_attribute(file, "type",
					    *verdict->diagnosis ? verdict->diagnosis
								: outcomes[verdict->outcome]);
		print_xml_attribute(file, "message", verdict->sentence);
		fputc('>', file);
		text_write_xml(file, verdict->evidence);
		fprintf(file, "</%s>", tag);
	}
	fputs("</testcase>\n", file);
}

static void print_junit(FILE *file, const struct report *report)
{
	size_t failures = count_failures(report);

	fprintf(file,
		"<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
		"<testsuite tests=\"%zu\" failures=\"%zu\" errors=\"0\" skipped=\"%zu\"",
		report->row_count, failures,
		report->row_count - failures - count_of_outcome(report, OUTCOME_PASS));
	print_xml_attribute(file, "name", report->subject);
	fprintf(file,
		">\n  <properties><property name=\"seed\" value=\"%" PRIu64 "\"/></properties>\n",
		report->seed);
	for (size_t i = 0; i < report->row_count; i++)
		print_junit_case(file, report, &report->rows[i]);
	fputs("</testsuite>\n", file);
}

static bool write_to(struct output output, void (*print)(FILE *, const struct report *),
		     const struct report *report)
{
	if (!output.file)
		return true;
	print(output.file, report);
	return output_close(output);
}

int report_close(struct report *report)
{
	bool is_taken = report->json.file == stdout || report->junit.file == stdout;
	bool is_written =
		write_to(is_taken ? STANDARD_ERROR : STANDARD_OUTPUT, print_table, report);

	is_written &= write_to(report->json, print_json, report);
	is_written &= write_to(report->junit, print_junit, report);
	for (size_t i = 0; i < report->row_count; i++)
		is_written &= !report->rows[i].verdict.is_unsaved;
	return is_written ? status_of(report) : EXIT_MISUSE;
}
