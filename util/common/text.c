/* Trimming, splitting and escaping. */
#include "util/common/text.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>
#include <strings.h>

#include "util/common/fatal.h"

enum {
	REPLACEMENT = 0xfffd
};

char *text_trim(char *text)
{
	size_t length;

	while (isspace((unsigned char)*text))
		text++;
	for (length = strlen(text); length && isspace((unsigned char)text[length - 1]);)
		text[--length] = '\0';
	return text;
}

bool text_starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text_ends_with(const char *text, const char *suffix)
{
	size_t length = strlen(text), tail = strlen(suffix);

	return length >= tail && strcmp(text + length - tail, suffix) == 0;
}

char *text_format(const char *format, ...)
{
	va_list arguments;
	char *text;

	va_start(arguments, format);
	if (vasprintf(&text, format, arguments) < 0)
		fatal(EXIT_MISUSE, "no memory for a string");
	va_end(arguments);
	return text;
}

char *text_next_item(char **list)
{
	while (*list) {
		char *item = text_trim(strsep(list, ","));

		if (*item)
			return item;
	}
	return NULL;
}

char **text_copy_arguments(int argc, char *const argv[])
{
	/* It lasts as long as the process, as the original does. */
	static char **copy;

	copy = allocate((size_t)argc + 1, sizeof(*copy));
	for (int i = 0; i < argc; i++)
		copy[i] = text_format("%s", argv[i]);
	return copy;
}

const char *text_entry_name(const void *table, size_t entry_size, size_t index)
{
	return *(const char *const *)((const char *)table + index * entry_size);
}

void text_choose(char *list, const char *noun, const void *table, size_t entry_size, size_t count,
		 bool chosen[])
{
	char *name = text_next_item(&list);

	if (!name)
		fatal(EXIT_MISUSE, "name at least one %s; --help lists them", noun);
	for (; name; name = text_next_item(&list)) {
		size_t i = 0;

		while (i < count && strcasecmp(text_entry_name(table, entry_size, i), name) != 0)
			i++;
		if (i == count)
			fatal(EXIT_MISUSE, "there is no %s \"%.40s\"; --help lists them", noun,
			      name);
		chosen[i] = true;
	}
}

/* Decodes one UTF-8 character and steps past it. */
static uint32_t next_character(const char **text)
{
	static const uint32_t least[] = {0, 0x80, 0x800, 0x10000};
	unsigned char lead = (unsigned char)*(*text)++;
	unsigned int following = lead >= 0xf0 ? 3 : lead >= 0xe0 ? 2 : 1;
	uint32_t code = lead & (0x3fU >> following);

	if (lead < 0x80)
		return lead;
	if (lead < 0xc0 || lead >= 0xf8)
		return REPLACEMENT;
	for (unsigned int i = 0; i < following; i++) {
		if ((**text & 0xc0) != 0x80)
			return REPLACEMENT;
		code = code << 6 | (*(*text)++ & 0x3f);
	}
	if (code < least[following] || code > 0x10ffff || (code >= 0xd800 && code < 0xe000))
		return REPLACEMENT;
	return code;
}

void text_write_json(FILE *file, const char *text)
{
	fputc('"', file);
	while (*text) {
		const char *start = text;
		uint32_t code = next_character(&text);

		if (code == '"' || code == '\\')
			fprintf(file, "\\%c", (char)code);
		else if (code < ' ' || code == REPLACEMENT)
			fprintf(file, "\\u%04x", code);
		else
			fwrite(start, 1, (size_t)(text - start), file);
	}
	fputc('"', file);
}

void text_write_xml(FILE *file, const char *text)
{
	while (*text) {
		const char *start = text;
		uint32_t code = next_character(&text);

		/* XML has no way to write these at all. */
		if ((code < ' ' && code != '\t' && code != '\n' && code != '\r') ||
		    code == 0xfffe || code == 0xffff)
			code = REPLACEMENT;
		if (code < ' ' || code == REPLACEMENT ||
		    (code < 0x80 && strchr("<>&\"", (int)code)))
			fprintf(file, "&#%u;", code);
		else
			fwrite(start, 1, (size_t)(text - start), file);
	}
}

void text_write_shell(FILE *file, const char *text)
{
	bool is_plain = *text;

	for (const char *next = text; *next; next++)
		is_plain &= isalnum((unsigned char)*next) || strchr("_-+.,:/", *next);
	if (is_plain) {
		fputs(text, file);
		return;
	}
	fputc('\'', file);
	for (; *text; text++) {
		if (*text == '\'')
			fputs("'\\'", file);
		fputc(*text, file);
	}
	fputc('\'', file);
}

bool text_names_cuda(char *text)
{
	text = text_trim(text);
	if (strcasecmp(text, "cuda") != 0 && strcasecmp(text, "host") != 0)
		fatal(EXIT_MISUSE, "--device is cuda or host, not \"%.40s\"", text);
	return strcasecmp(text, "cuda") == 0;
}
