/* Text that is built in memory, for the report. */
#ifndef UTIL_QUALIFY_PAGE_H
#define UTIL_QUALIFY_PAGE_H

#include <stdio.h>

/* It must not move while it is open. */
struct page {
	FILE *file;
	char *text;
	size_t size;
};

/* These two end the process if there is no memory. The text is for free(). */
FILE *page_open(struct page *page);
char *page_close(struct page *page);

/* Returns a file's text for free(), or NULL. */
char *page_load(const char *path);

/* Writes whole lines, each indented, so that they cannot pass for the report's own. */
void page_quote(FILE *file, const char *text);

/* Replaces the control characters of a name that is to stand within a line. */
void page_make_plain(char *text, size_t size);

#endif
