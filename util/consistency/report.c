/* Takes the tests in turn, and keeps the report's files whole while they run. */
#include "util/consistency/report.h"

#include <dirent.h>
#include <stdlib.h>

#include "util/common/clock.h"
#include "util/common/random.h"
#include "util/common/text.h"
#include "util/consistency/formats.h"
#include "util/consistency/known.h"

#define HISTORY_SUFFIX ".history"
#define PROGRAM_SUFFIX ".c"

typedef void format_function(FILE *file, const struct report *report);

static struct output open_output(const char *path)
{
	struct output output = {0};

	if (path)
		output = strcmp(path, "-") == 0 ? STANDARD_OUTPUT : output_open(path);
	if (path && !output.file)
		fatal(EXIT_MISUSE, "cannot write %s: %s", path, strerror(errno));
	return output;
}

static void make_folder(const char *folder, const char *contents)
{
	char *inside = text_format("%s/.", folder);

	if ((mkdir(folder, 0777) && errno != EEXIST) || access(inside, W_OK))
		fatal(EXIT_MISUSE, "cannot save %s in %s: %s", contents, folder, strerror(errno));
	free(inside);
}

static void spare(const struct report *report, const char *role, const char *path)
{
	output_spare_path(STANDARD_OUTPUT, role, path);
	output_spare_path(report->json, role, path);
	output_spare_path(report->junit, role, path);
}

/* The reports exist by now, so one that a test's file would replace is found too. */
static void spare_folder(const struct report *report, const char *role, const char *folder,
			 const char *suffix)
{
	DIR *listing = folder ? opendir(folder) : NULL;

	if (!listing)
		return;
	for (const struct dirent *entry; (entry = readdir(listing));) {
		char *path = text_format("%s/%s", folder, entry->d_name);

		if (text_ends_with(path, suffix))
			spare(report, role, path);
		free(path);
	}
	closedir(listing);
}

static void open_files(struct report *report)
{
	const struct report_settings *settings = report->settings;

	if (settings->json && settings->junit && strcmp(settings->json, settings->junit) == 0)
		fatal(EXIT_MISUSE, "--json and --junit cannot both write to %s", settings->json);
	if (settings->save_folder)
		make_folder(settings->save_folder, "histories");
	if (settings->program_folder)
		make_folder(settings->program_folder, "programs");
	report->json = open_output(settings->json);
	report->junit = open_output(settings->junit);

	output_spare_output(report->junit, report->json);
	if (settings->history)
		spare(report, "the history ", settings->history);
	if (settings->known_failures)
		spare(report, "the known failures ", settings->known_failures);
	spare_folder(report, "the history ", settings->save_folder, HISTORY_SUFFIX);
	spare_folder(report, "the program ", settings->program_folder, PROGRAM_SUFFIX);
	output_truncate(report->json);
	output_truncate(report->junit);
}

void report_open(struct report *report, const struct report_settings *settings, const void *table,
		 size_t entry_size, size_t count)
{
	report->settings = settings;
	report->opened = clock_now();
	for (size_t i = 0; i < count; i++) {
		struct report_row *row = &report->rows[report->row_count];

		if (!settings->chosen[i])
			continue;
		row->index = i;
		snprintf(row->test, sizeof(row->test), "%s", text_entry_name(table, entry_size, i));
		report->row_count++;
	}
	if (settings->known_failures)
		known_read(report, table, entry_size, count);
	open_files(report);
}

void report_judge(struct history *history, const char *subject, const char *test,
		  const struct report_settings *settings, struct verdict *verdict)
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
	if (!settings->save_folder || (settings->soak && verdict->outcome < OUTCOME_VIOLATION))
		return;
	path = text_format("%s/%s" HISTORY_SUFFIX, settings->save_folder, test);
	problem = history_save(history, path);
	if (problem)
		warnx("cannot save %s: %s", path, problem);
	verdict->is_unsaved = problem != NULL;
	free(path);
}

void report_save_program(const struct report_settings *settings, const char *test,
			 void (*write)(FILE *file, const void *context), const void *context,
			 struct verdict *verdict)
{
	char *path = text_format("%s/%s" PROGRAM_SUFFIX, settings->program_folder, test);
	struct output output = {fopen(path, "we"), path};

	if (output.file)
		write(output.file, context);
	else
		warn("cannot write %s", path);
	verdict->has_program = output.file && output_close(output);
	verdict->is_unsaved |= !verdict->has_program;
	free(path);
}

static bool is_rewritable(struct output output)
{
	struct stat file;

	return output.file && output.file != stdout && output.file != stderr &&
	       !fstat(fileno(output.file), &file) && S_ISREG(file.st_mode);
}

/* In one write, with spaces over what is left of the last one, so a kill finds the file whole. */
static bool rewrite(struct output output, format_function *format, const struct report *report)
{
	int fd = fileno(output.file);
	off_t before = lseek(fd, 0, SEEK_END), length;
	char *text = NULL;
	size_t size = 0, done = 0;
	FILE *memory = open_memstream(&text, &size);

	if (!memory)
		return false;
	format(memory, report);
	length = ftell(memory);
	fprintf(memory, "%*s", before > length ? (int)(before - length) : 0, "");
	for (ssize_t written = !fclose(memory); written > 0 && done < size;)
		if ((written = pwrite(fd, text + done, size - done, (off_t)done)) > 0)
			done += (size_t)written;
	free(text);
	return size && done == size && !ftruncate(fd, length);
}

static bool is_open(const struct report_row *row)
{
	return !row->rounds || row->verdict.outcome <= OUTCOME_INCONCLUSIVE;
}

/* A soak goes round the tests that have neither failed nor been skipped. */
static struct report_row *find_next(struct report *report)
{
	const struct report_settings *settings = report->settings;

	for (size_t i = 0; settings->fails_fast && i < report->row_count; i++)
		if (report->rows[i].verdict.outcome >= OUTCOME_VIOLATION &&
		    !known_covers(&report->rows[i]))
			return NULL;
	for (size_t i = 0; i < report->row_count; i++) {
		if (report->next_row == report->row_count) {
			report->next_row = 0;
			report->round++;
		}
		if (report->round && clock_now() - report->opened >= settings->soak)
			return NULL;
		if (is_open(&report->rows[report->next_row++]))
			return &report->rows[report->next_row - 1];
	}
	return NULL;
}

bool report_begin_test(struct report *report, size_t *test, uint64_t *seed)
{
	struct report_row *row = report->running = find_next(report);

	if (!row)
		return false;
	*test = row->index;
	*seed = row->seed =
		report->round
			? (uint32_t)random_scramble(random_scramble(report->seed) + report->round)
			: report->seed;
	/* A failure to write will come again at the end, and is reported then. */
	if (is_rewritable(report->json))
		rewrite(report->json, format_json, report);
	if (is_rewritable(report->junit))
		rewrite(report->junit, format_junit, report);
	fprintf(stderr, "[%zu/%zu] %s ... ", report->next_row, report->row_count, row->test);
	report->started = clock_now();
	return true;
}

void report_end_test(struct report *report, const struct verdict *verdict)
{
	struct report_row *row = report->running;
	struct verdict before = row->verdict;

	if (!row->rounds++ || verdict->outcome == OUTCOME_PASS ||
	    verdict->outcome >= OUTCOME_VIOLATION)
		row->verdict = *verdict;
	row->verdict.operations = before.operations + verdict->operations;
	row->verdict.contention = before.contention + verdict->contention;
	row->verdict.canary = before.canary + verdict->canary;
	row->seconds += (double)(clock_now() - report->started) / SECOND;
	report->running = NULL;
	fprintf(stderr, "%s\n", outcome_names[verdict->outcome]);
}

static bool write_to(struct output output, format_function *format, const struct report *report)
{
	if (!output.file)
		return true;
	if (!is_rewritable(output)) {
		format(output.file, report);
	} else if (!rewrite(output, format, report)) {
		warn("cannot write %s", output.name);
		return false;
	}
	return output_close(output);
}

int report_close(struct report *report)
{
	bool is_taken = report->json.file == stdout || report->junit.file == stdout;
	bool is_written =
		write_to(is_taken ? STANDARD_ERROR : STANDARD_OUTPUT, format_table, report);

	is_written &= write_to(report->json, format_json, report);
	is_written &= write_to(report->junit, format_junit, report);
	for (size_t i = 0; i < report->row_count; i++)
		is_written &= !report->rows[i].verdict.is_unsaved;
	return is_written ? format_exit_status(report) : EXIT_MISUSE;
}
