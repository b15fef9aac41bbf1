/* What a step's processes print on one node, within a bound, with their statistics added up. */
#ifndef UTIL_QUALIFY_TRANSCRIPT_H
#define UTIL_QUALIFY_TRANSCRIPT_H

#include <stdint.h>
#include <stdio.h>

enum {
	TRANSCRIPT_SIZE = 128 * 1024,
	TRANSCRIPT_LINE_SIZE = 4096,
	TRANSCRIPT_TOTALS_MAX = 128,
};

/* Zero is empty. */
struct transcript {
	char text[TRANSCRIPT_SIZE];
	size_t length;
	/* Bytes that were cut from the middle. */
	size_t omitted;
	struct total {
		char key[64];
		uint64_t value;
	} totals[TRANSCRIPT_TOTALS_MAX];
	size_t total_count;
};

/* What one process has printed since its last line. */
struct transcript_line {
	char text[TRANSCRIPT_LINE_SIZE];
	size_t length;
};

void transcript_add(struct transcript *transcript, struct transcript_line *line, const char *bytes,
		    size_t size);

/* The sum of a key of FI_RATCHET_STATS, over the endpoints that have closed. */
uint64_t transcript_total(const struct transcript *transcript, const char *key);

void transcript_write(const struct transcript *transcript, FILE *file);

#endif
