/* What the programs that forge traces share. */
#ifndef FABTESTS_MOCK_TRACES_FORGE_H
#define FABTESTS_MOCK_TRACES_FORGE_H

#include <err.h>
#include <inttypes.h>
#include <stdio.h>

#include "prov/common/trace_format.h"
#include "util/common/clock.h"

#define EPOCH (UINT64_C(1700000000) * SECOND)

/* Starts a trace in the working directory, under the name that the provider would give it. */
static inline FILE *forge_open(const struct rt_trace_header *header)
{
	char name[64];
	FILE *file;

	snprintf(name, sizeof(name), "%" PRIu64 "-%016" PRIx64 RT_TRACE_SUFFIX, header->opened,
		 header->identity);
	file = fopen(name, "w");
	if (!file)
		err(1, "%s", name);
	fwrite(header, sizeof(*header), 1, file);
	return file;
}

static inline void forge_close(FILE *file)
{
	if (fclose(file))
		err(1, "cannot write a trace");
}

#endif
