/* Reads the other commands' JSON in place. A value is a pointer to its first character, or NULL. */
#ifndef UTIL_QUALIFY_JSON_H
#define UTIL_QUALIFY_JSON_H

#include <stdbool.h>
#include <stddef.h>

const char *json_member(const char *object, const char *name);

/* The elements of an array, in turn. */
const char *json_first(const char *array);
const char *json_next(const char *element);

/* Returns false, with an empty text, if the value is not a string or does not fit. */
bool json_text(const char *value, char *text, size_t size);

bool json_is_text(const char *value, const char *expected);

#endif
