/* A report may be shown on a terminal, so no control character gets into it. */
#include "util/qualify/page.h"

#include <ctype.h>
#include <stdlib.h>

#include "util/common/fatal.h"

FILE *page_open(struct page *page)
{
	page->file = open_memstream(&page->text, &page->size);
	if (!page->file)
		fatal(EXIT_MISUSE, "no memory for the report");
	return page->file;
}

char *page_close(struct page *page)
{
	if (fclose(page->file))
		fatal(EXIT_MISUSE, "no memory for the report");
	return page->text;
}

char *page_load(const char *path)
{
	FILE *file = fopen(path, "re");
	char *text = NULL;
	size_t size = 0;

	if (!file)
		return NULL;
	if (getdelim(&text, &size, '\0', file) < 0) {
		free(text);
		text = NULL;
	}
	fclose(file);
	return text;
}

static char plain(char letter)
{
	return (char)(iscntrl((unsigned char)letter) && letter != '\t' ? '?' : letter);
}

void page_quote(FILE *file, const char *text)
{
	for (; *text; text += *text == '\n') {
		if (*text != '\n')
			fputs("    ", file);
		for (; *text && *text != '\n'; text++)
			fputc(plain(*text), file);
		fputc('\n', file);
	}
}

void page_make_plain(char *text, size_t size)
{
	text[size - 1] = '\0';
	for (; *text; text++)
		*text = plain(*text);
}
