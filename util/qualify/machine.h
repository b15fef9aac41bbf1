/* What the kernel says of this node and its NICs. */
#ifndef UTIL_QUALIFY_MACHINE_H
#define UTIL_QUALIFY_MACHINE_H

#include <glob.h>
#include <stdio.h>

/* Versions, hardware, limits, and the settings that are no secret. */
void machine_describe(FILE *file, char *const argv[]);

/* The NICs' own counters of traffic, retries and errors, at one moment. */
struct counters {
	glob_t paths;
	unsigned long long *values;
};

void counters_read(struct counters *counters);

/* Writes those that have grown since, and frees them all. */
void counters_write_growth(struct counters *counters, FILE *file);

#endif
