/* The options that both checkers have. */
#ifndef UTIL_CONSISTENCY_SETTINGS_H
#define UTIL_CONSISTENCY_SETTINGS_H

#include <getopt.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
	TESTS_MAX = 80
};

/* Each path is NULL for none. */
struct report_settings {
	bool chosen[TESTS_MAX];
	bool excluded[TESTS_MAX];
	/* "-" is standard output. */
	const char *json;
	const char *junit;
	/* The history that is judged, and the folders for the tests' histories and programs. */
	const char *history;
	const char *save_folder;
	const char *program_folder;
	const char *known_failures;
	bool fails_fast;
	/* How long the tests are repeated, or 0. */
	int64_t soak;
};

enum {
	SETTING_JSON = 256,
	SETTING_JUNIT,
	SETTING_SAVE,
	SETTING_REPRODUCE,
	SETTING_KNOWN_FAILURES,
	SETTING_FAIL_FAST,
	SETTING_SOAK,
	SETTING_END,
};

#define SETTINGS_LETTERS "t:x:"
#define SETTINGS_OPTIONS \
	{"tests", required_argument, NULL, 't'}, {"exclude", required_argument, NULL, 'x'}, \
		{"json", required_argument, NULL, SETTING_JSON}, \
		{"junit", required_argument, NULL, SETTING_JUNIT}, \
		{"save", required_argument, NULL, SETTING_SAVE}, \
		{"reproduce", required_argument, NULL, SETTING_REPRODUCE}, \
		{"known-failures", required_argument, NULL, SETTING_KNOWN_FAILURES}, \
		{"fail-fast", no_argument, NULL, SETTING_FAIL_FAST}, \
	{ \
		"soak", required_argument, NULL, SETTING_SOAK \
	}

#define SETTINGS_USAGE \
	"  -t, --tests LIST        the tests to run, separated by commas (default: all)\n" \
	"  -x, --exclude LIST      tests to leave out\n" \
	"      --fail-fast         stop at the first failure that is not a known one\n" \
	"      --known-failures FILE  lines of TEST [DIAGNOSIS]..., which do not fail the run\n" \
	"      --soak TIME         repeat the tests with fresh seeds for that long, such as 8h\n" \
	"      --json FILE, --junit FILE  also write a report; - is standard output\n" \
	"      --save FOLDER       keep each history, as TEST.history\n" \
	"      --reproduce FOLDER  write each failure as a standalone program, TEST.c\n"

/* Returns false if the option is another. Each entry of the table starts with a test's name. */
bool settings_take_option(struct report_settings *settings, int letter, char *text,
			  const void *table, size_t entry_size, size_t count);

/* Chooses the usual tests unless some were named, and then leaves out the excluded. */
void settings_choose_tests(struct report_settings *settings, const bool usual[], size_t count);

#endif
