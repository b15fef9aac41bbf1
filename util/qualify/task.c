/* No shell is involved: a command is quoted only to be shown. */
#include "util/qualify/task.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "util/common/fatal.h"
#include "util/common/text.h"
#include "util/qualify/crew.h"
#include "util/qualify/machine.h"
#include "util/qualify/page.h"

/* For the rest of a step's processes, once one has ended. */
#define GRACE (5 * SECOND)

void command_add(struct command *command, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	if (command->count == COMMAND_WORDS_MAX ||
	    vasprintf(&command->words[command->count++], format, arguments) < 0)
		fatal(EXIT_MISUSE, "no room for a command");
	va_end(arguments);
}

void task_begin_command(const struct task *task, struct command *command)
{
	command_add(command, "fi_ratchet_%s", task->tool == TOOL_CHECK ? "check" : "bench");
	if (task->port)
		command_add(command, "--port=%" PRIu32, task->port);
	if (task->tool != TOOL_CHECK)
		return;
	command_add(command, "--provider=ratchet");
	command_add(command, "--domain=%s", task->domain);
	command_add(command, "--timeout=%g", (double)task->timeout / SECOND);
	if (task->count)
		command_add(command, "--count=%" PRIu64, task->count);
}

static void set(FILE *file, const char *name, const char *value)
{
	if (setenv(name, value, 1))
		fatal(EXIT_MISUSE, "no memory for a setting");
	fprintf(file, " %s=", name);
	text_write_shell(file, value);
}

static void write_word(FILE *file, const char *word)
{
	size_t name_length = word[0] == '-' ? strcspn(word, "=") : 0;

	name_length += name_length && word[name_length];
	fprintf(file, " %.*s", (int)name_length, word);
	if (word[name_length])
		text_write_shell(file, word + name_length);
}

static void prepare(const struct task *task, const struct command *command, FILE *file)
{
	fputc('$', file);
	set(file, "FI_RATCHET_RAILS", task->rails);
	/* The benchmark names no domain, and gets that of the first rail's NIC. */
	set(file, "FI_RATCHET_ROUTE", strcmp(task->domain, "cpu") == 0 ? "cpu" : "nic");
	set(file, "FI_RATCHET_STATS", "1");
	for (size_t i = 0; i < command->count; i++)
		write_word(file, command->words[i]);
	fputc('\n', file);
}

/* A rail that has no IP address gets tcp beside it, which could carry a whole step unnoticed. */
static bool has_used_first_rail(const struct task *task, const struct transcript *transcript)
{
	char *key =
		text_format("%.*s_frames_received", (int)strcspn(task->rails, "/:,"), task->rails);
	bool has_used = transcript_total(transcript, key);

	free(key);
	return has_used;
}

char *task_run(const struct task *task, struct command *command, size_t copies, int socket,
	       struct result *result)
{
	struct crew *crew = allocate_lazily(1, sizeof(*crew));
	struct counters counters;
	struct page page;
	FILE *file = page_open(&page);

	prepare(task, command, file);
	counters_read(&counters);
	while (copies--)
		crew_start(crew, (const char *const *)command->words, -1);
	*result =
		(struct result){.is_late = !crew_await(crew, socket, clock_now() + task->deadline)};
	result->status = crew_finish(crew, result->is_late ? 0 : GRACE);
	result->has_used_rail = has_used_first_rail(task, &crew->transcript);
	result->has_used_nic = transcript_total(&crew->transcript, "atomics_nic_direct") != 0;
	transcript_write(&crew->transcript, file);
	counters_write_growth(&counters, file);

	while (command->count)
		free(command->words[--command->count]);
	free(crew);
	return page_close(&page);
}
