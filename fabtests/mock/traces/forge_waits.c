/*
 * Writes the traces of two endpoints into the working directory.
 * Usage: forge_waits [poll|paused|receive WAIT WORK]...
 *
 * These are the spans of rank 1, in milliseconds. What it receives is from rank 0, which has none.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fabtests/mock/traces/forge.h"

static uint8_t operation_of(const char *word)
{
	if (!strcmp(word, "receive"))
		return RT_TRACE_RECEIVE;
	return strcmp(word, "paused") ? RT_TRACE_POLL : RT_TRACE_PAUSED_POLL;
}

static void forge(int rank, char **words)
{
	struct rt_trace_header header = {RT_TRACE_MAGIC, RT_TRACE_OF_ENDPOINT,
					 rank,		 (uint64_t)rank + 1,
					 EPOCH,		 .host = "host"};
	struct rt_trace_entry entry = {RT_TRACE_SPAN, .span = {.resumed = EPOCH, .peer = 1}};
	FILE *file = forge_open(&header);

	for (; words[0] && words[1] && words[2]; words += 3) {
		entry.span.operation = operation_of(words[0]);
		entry.span.wait = strtoull(words[1], NULL, 10) * MILLISECOND;
		entry.span.resumed += entry.span.work + entry.span.wait;
		entry.span.work = strtoull(words[2], NULL, 10) * MILLISECOND;
		fwrite(&entry, sizeof(entry), 1, file);
	}
	entry = (struct rt_trace_entry){RT_TRACE_END, .end.closed = EPOCH + 100 * SECOND};
	fwrite(&entry, sizeof(entry), 1, file);
	forge_close(file);
}

int main(int argc, char **argv)
{
	forge(0, argv + argc);
	forge(1, argv + 1);
	return 0;
}
