/* A long transcript keeps its start and its end, where a cause and a verdict are likeliest. */
#include "util/qualify/transcript.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "util/common/text.h"

#define STATISTICS "ratchet: pid="

enum {
	HEAD_SIZE = TRANSCRIPT_SIZE / 4,
	CUT_SIZE = TRANSCRIPT_SIZE / 4,
};

static size_t place_of(const struct transcript *transcript, const char *key)
{
	size_t place = 0;

	while (place < transcript->total_count && strcmp(transcript->totals[place].key, key) != 0)
		place++;
	return place;
}

uint64_t transcript_total(const struct transcript *transcript, const char *key)
{
	size_t place = place_of(transcript, key);

	return place < transcript->total_count ? transcript->totals[place].value : 0;
}

static void add_statistics(struct transcript *transcript, char *words)
{
	while (words) {
		char *value = strsep(&words, " "), *key = strsep(&value, "=");
		uint64_t number = value ? strtoull(value, NULL, 10) : 0;
		size_t place = place_of(transcript, key);

		if (!number || place == TRANSCRIPT_TOTALS_MAX || !strcmp(key, "rank") ||
		    !strcmp(key, "host"))
			continue;
		transcript->total_count += place == transcript->total_count;
		snprintf(transcript->totals[place].key, sizeof(transcript->totals->key), "%s", key);
		transcript->totals[place].value += number;
	}
}

static void append(struct transcript *transcript, const struct transcript_line *line)
{
	if (transcript->length + line->length + 1 > TRANSCRIPT_SIZE) {
		transcript->length -= CUT_SIZE;
		transcript->omitted += CUT_SIZE;
		memmove(transcript->text + HEAD_SIZE, transcript->text + HEAD_SIZE + CUT_SIZE,
			transcript->length - HEAD_SIZE);
	}
	memcpy(transcript->text + transcript->length, line->text, line->length);
	transcript->length += line->length;
	transcript->text[transcript->length++] = '\n';
}

static void end_line(struct transcript *transcript, struct transcript_line *line)
{
	char *statistics;

	line->text[line->length] = '\0';
	statistics = strstr(line->text, STATISTICS);
	/* They may have broken into a line of progress, which then goes on. */
	if (statistics) {
		add_statistics(transcript, statistics + strlen(STATISTICS));
		line->length = (size_t)(statistics - line->text);
		return;
	}
	/* The checker's table repeats these. */
	if (line->text[0] != '[' || !text_ends_with(line->text, " ... pass"))
		append(transcript, line);
	line->length = 0;
}

void transcript_add(struct transcript *transcript, struct transcript_line *line, const char *bytes,
		    size_t size)
{
	for (size_t i = 0; i < size; i++) {
		if (bytes[i] == '\n' || line->length == TRANSCRIPT_LINE_SIZE - 1)
			end_line(transcript, line);
		if (bytes[i] != '\n')
			line->text[line->length++] = (char)(bytes[i] ? bytes[i] : '?');
	}
}

void transcript_write(const struct transcript *transcript, FILE *file)
{
	size_t head = transcript->omitted ? HEAD_SIZE : 0;

	if (head)
		fprintf(file, "%.*s\n[%zu bytes are left out]\n", (int)head, transcript->text,
			transcript->omitted);
	fwrite(transcript->text + head, 1, transcript->length - head, file);
	for (size_t i = 0; i < transcript->total_count; i++)
		fprintf(file, "%s%s=%" PRIu64 "%s",
			i ? "" : "statistics: ", transcript->totals[i].key,
			transcript->totals[i].value, i + 1 < transcript->total_count ? " " : "\n");
}
