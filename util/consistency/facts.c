/* What a reader of a report needs in order to repeat the run. */
#include <stdarg.h>
#include <stdlib.h>

#include "util/common/text.h"
#include "util/consistency/report.h"

void report_add_fact(struct report *report, const char *name, const char *format, ...)
{
	struct report_fact *fact = &report->facts[report->fact_count];
	va_list arguments;

	va_start(arguments, format);
	if (report->fact_count == REPORT_FACTS_MAX ||
	    vasprintf(&fact->value, format, arguments) < 0)
		fatal(EXIT_MISUSE, "no room for the report's %s", name);
	va_end(arguments);
	fact->name = name;
	report->fact_count++;
}

/* Reports get published, so nothing goes into one that may be a job's secret. */
static bool is_setting(const char *variable)
{
	static const char *const starts[] = {"FI_",	   "LD_PRELOAD=", "OMPI_MCA_",
					     "MPIR_CVAR_", "MPICH_",	  "I_MPI_",
					     "UCX_",	   "MV2_",	  "PSM3_"};
	static const char *const secrets[] = {"KEY",	  "UUID",    "TOKEN",	   "SECRET",
					      "PASSWORD", "COOKIE",  "AUTH",	   "_orte_",
					      "_ess",	  "_HYDRA_", "I_MPI_INFO_"};
	const char *value = strchrnul(variable, '=');
	bool is_wanted = false;

	for (size_t i = 0; i < sizeof(starts) / sizeof(starts[0]); i++)
		is_wanted |= text_starts_with(variable, starts[i]);
	for (size_t i = 0; is_wanted && i < sizeof(secrets) / sizeof(secrets[0]); i++) {
		const char *found = strcasestr(variable, secrets[i]);

		is_wanted = !found || found > value;
	}
	return is_wanted && *value && value[1];
}

/* As a shell would take them. */
static void add_words(struct report *report, const char *name, char *const words[],
		      bool are_variables)
{
	char *text = NULL;
	size_t size;
	FILE *file = open_memstream(&text, &size);

	for (; file && *words; words++) {
		int name_length = are_variables ? (int)strcspn(*words, "=") + 1 : 0;

		if (are_variables && !is_setting(*words))
			continue;
		fprintf(file, "%s%.*s", ftell(file) ? " " : "", name_length, *words);
		text_write_shell(file, *words + name_length);
	}
	if (!file || fclose(file))
		fatal(EXIT_MISUSE, "no room for the report's %s", name);
	report_add_fact(report, name, "%s", text);
	free(text);
}

void report_add_common_facts(struct report *report, char *const argv[])
{
	report_add_fact(report, "checker", "%s %s", program_invocation_short_name, RATCHET_VERSION);
	add_words(report, "command", argv, false);
	add_words(report, "environment", environ, true);
}
