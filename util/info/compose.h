/* Strings of any length, for free(). A lack of memory ends the process. */
#ifndef UTIL_INFO_COMPOSE_H
#define UTIL_INFO_COMPOSE_H

char *compose(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));

/* Adds to the end of `*text`, which may be NULL. */
void compose_more(char **text, const char *format, ...) __attribute__((format(printf, 2, 3)));

#endif
