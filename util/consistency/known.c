/* Reads the known failures, and matches verdicts with them. */
#include "util/consistency/known.h"

#include <stdlib.h>
#include <strings.h>

#include "util/common/text.h"
#include "util/consistency/formats.h"

#define SEPARATORS " \t\r\n,:"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum {
	FILE_SIZE_MAX = 1024 * 1024
};

static bool is_test(const char *name, const void *table, size_t entry_size, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (!strcasecmp(text_entry_name(table, entry_size, i), name))
			return true;
	return false;
}

/* Each diagnosis is kept between spaces. A line without any stands for all, as "*" does. */
static bool add_diagnoses(struct report_row *row, char **rest)
{
	const char *word = strtok_r(NULL, SEPARATORS, rest);

	row->is_listed = true;
	for (word = word ? word : "*"; word; word = strtok_r(NULL, SEPARATORS, rest)) {
		size_t used = strlen(row->known);

		if ((size_t)snprintf(row->known + used, KNOWN_SIZE - used, " %s ", word) >=
		    KNOWN_SIZE - used)
			return false;
	}
	return true;
}

static char *read_text(const char *path)
{
	char *text = allocate(FILE_SIZE_MAX + 2, 1);
	FILE *file = fopen(path, "re");
	size_t size = file ? fread(text, 1, FILE_SIZE_MAX + 1, file) : 0;

	if (!file || ferror(file))
		fatal(EXIT_MISUSE, "cannot read %s: %s", path, strerror(errno));
	fclose(file);
	if (strlen(text) != size)
		fatal(EXIT_MISUSE, "cannot read %s: it is not ASCII or UTF-8 text", path);
	if (size > FILE_SIZE_MAX)
		fatal(EXIT_MISUSE, "cannot read %s: it is longer than 1 MiB", path);
	return text;
}

void known_read(struct report *report, const void *table, size_t entry_size, size_t count)
{
	const char *path = report->settings->known_failures;
	char *text = read_text(path), *lines = text;

	if (text_starts_with(lines, BYTE_ORDER_MARK))
		lines += strlen(BYTE_ORDER_MARK);
	for (size_t number = 1; lines; number++) {
		char *line = strsep(&lines, "\n"), *rest;
		const char *name = strtok_r(strsep(&line, "#"), SEPARATORS, &rest);

		if (name && !report->settings->history && !is_test(name, table, entry_size, count))
			fatal(EXIT_MISUSE,
			      "%s, line %zu: there is no test \"%.40s\"; --help lists them", path,
			      number, name);
		for (size_t i = 0; name && i < report->row_count; i++)
			if (!strcasecmp(report->rows[i].test, name) &&
			    !add_diagnoses(&report->rows[i], &rest))
				fatal(EXIT_MISUSE, "%s, line %zu: %s has too many diagnoses", path,
				      number, name);
	}
	free(text);
}

static bool lists(const struct report_row *row, const char *word)
{
	char spaced[sizeof(row->verdict.diagnosis) + 2];

	snprintf(spaced, sizeof(spaced), " %s ", word);
	return *word && strcasestr(row->known, spaced);
}

bool known_covers(const struct report_row *row)
{
	return row->verdict.outcome >= OUTCOME_VIOLATION &&
	       (lists(row, "*") || lists(row, row->verdict.diagnosis) ||
		lists(row, outcome_names[row->verdict.outcome]));
}
