/*
 * Writes a trace into the working directory for each line of its input:
 *
 *     IDENTITY RANK PID OPENED CLOSED PEER
 *
 * Times are in milliseconds. An endpoint whose CLOSED is 0 was killed, and left only its header.
 * Any other has one span, which continues the path of PEER unless that is 0.
 */
#include <stdio.h>
#include <stdlib.h>

#include "fabtests/mock/traces/forge.h"

static void write_entries(FILE *file, const struct rt_trace_header *header, uint64_t closed,
			  uint64_t peer)
{
	/* In a chain from identity 1, each endpoint adds 1 us of work to the path. */
	struct rt_trace_span span = {.resumed = header->opened,
				     .work = MICROSECOND,
				     .before.computation = peer * MICROSECOND,
				     .peer = peer,
				     .follows_peer = peer != 0};
	struct rt_trace_end end = {.closed = closed,
				   .moment = closed,
				   .path.computation = span.before.computation + span.work};
	struct rt_trace_entry entries[] = {{RT_TRACE_SPAN, .span = span},
					   {RT_TRACE_END, .end = end}};

	fwrite(entries, sizeof(entries), 1, file);
}

static void forge(char *line)
{
	struct rt_trace_header header = {RT_TRACE_MAGIC, RT_TRACE_OF_ENDPOINT, .host = "host"};
	uint64_t closed, peer;
	FILE *file;

	header.identity = strtoull(line, &line, 10);
	header.rank = (int32_t)strtol(line, &line, 10);
	header.pid = strtoull(line, &line, 10);
	header.opened = EPOCH + strtoull(line, &line, 10) * MILLISECOND;
	closed = strtoull(line, &line, 10);
	peer = strtoull(line, &line, 10);

	file = forge_open(&header);
	if (closed)
		write_entries(file, &header, EPOCH + closed * MILLISECOND, peer);
	forge_close(file);
}

int main(void)
{
	char line[200];

	while (fgets(line, sizeof(line), stdin))
		forge(line);
	return 0;
}
