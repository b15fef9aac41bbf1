/*
 * Writes the MPI calls of a job into the working directory. Usage: forge_calls RANKS LATE_RANK SKEW
 *
 * The ranks meet at 20 barriers, 16 to a host. The late one computes for 10 ms before each, and the
 * others for 1 to 5 ms. Each host's clock is SKEW ms ahead of the one before.
 */
#include <err.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#include "fabtests/mock/traces/forge.h"

#define LATE_WORK (10 * MILLISECOND)
#define ROUND (LATE_WORK + 10 * MICROSECOND)

enum {
	BARRIERS = 20,
	RANKS_PER_HOST = 16,
};

static void forge(int rank, bool is_late, uint64_t start)
{
	struct rt_trace_header header = {
		RT_TRACE_MAGIC, RT_TRACE_OF_CALLS, rank, (uint64_t)rank + 1, start, .pid = 100};
	uint64_t work = is_late ? LATE_WORK : (uint64_t)(1 + rank % 5) * MILLISECOND;
	struct rt_trace_entry entry = {RT_TRACE_CALL, .call = {.left = start,
							       .target = -1,
							       .flags = RT_TRACE_BARRIER,
							       .name = "Barrier"}};
	FILE *file;

	snprintf(header.host, sizeof(header.host), "host%d", rank / RANKS_PER_HOST);
	file = forge_open(&header);
	for (uint64_t barrier = 0; barrier <= BARRIERS; barrier++) {
		entry.call.entered = entry.call.left + (barrier ? work : 0);
		entry.call.left = start + barrier * ROUND + MICROSECOND;
		entry.call.offers = entry.call.awaits = barrier + 1;
		fwrite(&entry, sizeof(entry), 1, file);
	}
	fwrite(&(struct rt_trace_entry){RT_TRACE_END, .end.closed = entry.call.left}, sizeof(entry),
	       1, file);
	forge_close(file);
}

int main(int argc, char **argv)
{
	if (argc != 4)
		errx(2, "usage: forge_calls RANKS LATE_RANK SKEW");
	for (int rank = 0; rank < strtol(argv[1], NULL, 10); rank++)
		forge(rank, rank == strtol(argv[2], NULL, 10),
		      EPOCH + (uint64_t)(rank / RANKS_PER_HOST * strtol(argv[3], NULL, 10) *
					 MILLISECOND));
	return 0;
}
