/* Reads the kernel's list of this process's mappings. */
#include "atomics/mapping.h"

#include <stdio.h>
#include <stdlib.h>

/* A line reads "START-END rwxp ...", with "s" in place of "p" for a shared mapping. */
static bool parse_line(const char *line, uintptr_t *start, uintptr_t *end)
{
	char *rest;

	*start = strtoull(line, &rest, 16);
	*end = strtoull(rest + 1, &rest, 16);
	return rest[4] == 'p';
}

bool rt_mapping_is_private(uintptr_t start, size_t length)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	uintptr_t covered = start;
	size_t capacity = 0;
	char *line = NULL;

	if (!maps)
		return false;

	while (covered - start < length && getline(&line, &capacity, maps) > 0) {
		uintptr_t from, to;
		bool is_private = parse_line(line, &from, &to);

		if (to <= covered)
			continue;
		if (from > covered || !is_private)
			break;
		covered = to;
	}
	free(line);
	fclose(maps);
	return covered - start >= length;
}
