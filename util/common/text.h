/* Reading lists that people type, and writing text into other formats. */
#ifndef UTIL_COMMON_TEXT_H
#define UTIL_COMMON_TEXT_H

#include <stdbool.h>
#include <stdio.h>

/* Cuts the spaces off both ends, in place. */
char *text_trim(char *text);

bool text_starts_with(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);

/* Returns a string for free(). Ends the process if there is no memory. */
char *text_format(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Returns the next non-empty item of a comma-separated list, trimmed, or NULL. Changes the list. */
char *text_next_item(char **list);

/* Copies `argv` for a parser that changes it, so that a report can have it as it was typed. */
char **text_copy_arguments(int argc, char *const argv[]);

/* For a table whose entries start with their names. */
const char *text_entry_name(const void *table, size_t entry_size, size_t index);

/*
 * Marks the entries that a list names, in any case. Each entry of the table starts with its name.
 * Ends the process if the list is empty or has another name; `noun` says what they are.
 */
void text_choose(char *list, const char *noun, const void *table, size_t entry_size, size_t count,
		 bool chosen[]);

/* Writes a quoted JSON string. Bytes that are not UTF-8 become U+FFFD. */
void text_write_json(FILE *file, const char *text);

/* Writes one word for a POSIX shell, quoted if it needs to be. */
void text_write_shell(FILE *file, const char *text);

/* Writes XML text or an attribute's value, without quotes, and repairs bytes as for JSON. */
void text_write_xml(FILE *file, const char *text);

/* Returns whether the argument of -D names CUDA, or ends the process with EXIT_MISUSE. */
bool text_names_cuda(char *text);

#endif
