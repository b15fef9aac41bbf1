/* Settings, written for a shell, a modulefile or a program. */
#ifndef UTIL_INFO_SYNTAX_H
#define UTIL_INFO_SYNTAX_H

#include <stddef.h>

struct syntax;

/* Ends the process if there is none of that name. */
const struct syntax *syntax_named(const char *name);

/* `index` counts the settings before this one. A NULL value unsets the variable. */
void syntax_print(const struct syntax *syntax, size_t index, const char *name, const char *value);
void syntax_finish(const struct syntax *syntax);

#endif
