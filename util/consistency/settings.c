/* Reads the options that both checkers have. */
#include "util/consistency/settings.h"

#include <string.h>

#include "util/common/fatal.h"
#include "util/common/text.h"

bool settings_take_option(struct report_settings *settings, int letter, char *text,
			  const void *table, size_t entry_size, size_t count)
{
	if (letter == 't' || letter == 'x')
		text_choose(text, "test", table, entry_size, count,
			    letter == 't' ? settings->chosen : settings->excluded);
	else if (letter == SETTING_JSON)
		settings->json = text;
	else if (letter == SETTING_JUNIT)
		settings->junit = text;
	else if (letter == SETTING_SAVE)
		settings->save_folder = text;
	else if (letter == SETTING_REPRODUCE)
		settings->program_folder = text;
	else if (letter == SETTING_KNOWN_FAILURES)
		settings->known_failures = text;
	else if (letter == SETTING_FAIL_FAST)
		settings->fails_fast = true;
	else if (letter == SETTING_SOAK)
		settings->soak = parse_seconds("--soak", text);
	else
		return false;
	return true;
}

void settings_choose_tests(struct report_settings *settings, const bool usual[], size_t count)
{
	if (!memchr(settings->chosen, true, count))
		memcpy(settings->chosen, usual, count);
	for (size_t i = 0; i < count; i++)
		settings->chosen[i] &= !settings->excluded[i];
	if (!memchr(settings->chosen, true, count))
		fatal(EXIT_MISUSE, "--exclude leaves no test to run");
}
