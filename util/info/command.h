/* Asks an MPI library's command about that library. */
#ifndef UTIL_INFO_COMMAND_H
#define UTIL_INFO_COMMAND_H

/* Returns all that it prints, for free(), or NULL. A bare name is sought in PATH. */
char *command_output(char *const arguments[]);

#endif
