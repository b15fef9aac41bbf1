/* A command's output: it reaches its file or the command fails, and it harms no other file. */
#ifndef UTIL_COMMON_OUTPUT_H
#define UTIL_COMMON_OUTPUT_H

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/common/fatal.h"

/* `file` is NULL for one that was not asked for, or could not be opened. */
struct output {
	FILE *file;
	const char *name;
};

#define STANDARD_OUTPUT ((struct output){stdout, "standard output"})
#define STANDARD_ERROR ((struct output){stderr, "standard error"})

/* The first call of every command. After it, a write that fails returns its cause. */
static inline void output_start(void)
{
	/* The next file or socket would take a closed stream's number. This refuses writes. */
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0 && open("/", O_PATH) < 0)
			fatal(EXIT_MISUSE, "cannot reserve descriptor %d: %s", fd, strerror(errno));
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
}

/* Only a regular file can be overwritten: /dev/null or a terminal takes any number of writers. */
static inline void output_spare_file(struct output output, const struct stat *file,
				     const char *role, const char *name)
{
	struct stat own;

	if (output.file && S_ISREG(file->st_mode) && !fstat(fileno(output.file), &own) &&
	    own.st_dev == file->st_dev && own.st_ino == file->st_ino)
		fatal(EXIT_MISUSE, "cannot write %s: it is the same file as %s%s", output.name,
		      role, name);
}

/*
 * These two end the process if the output is that file, under any name. `role` goes before the path
 * in the message.
 */
static inline void output_spare_path(struct output output, const char *role, const char *path)
{
	struct stat file;

	if (!stat(path, &file))
		output_spare_file(output, &file, role, path);
}

static inline void output_spare_output(struct output output, struct output other)
{
	struct stat file;

	if (other.file && other.file != output.file && !fstat(fileno(other.file), &file))
		output_spare_file(output, &file, "", other.name);
}

/* The file keeps its contents until output_truncate, so that it can still be refused. */
static inline struct output output_open(const char *path)
{
	int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
	struct output output = {fd < 0 ? NULL : fdopen(fd, "w"), path};

	if (output.file) {
		output_spare_output(output, STANDARD_OUTPUT);
		output_spare_output(output, STANDARD_ERROR);
	}
	return output;
}

static inline void output_truncate(struct output output)
{
	/* EINVAL is for pipes and devices, which have no contents. */
	if (output.file && output.file != stdout && ftruncate(fileno(output.file), 0) &&
	    errno != EINVAL)
		fatal(EXIT_MISUSE, "cannot write %s: %s", output.name, strerror(errno));
}

/* These return false after a message. Call them straight after writing, while errno holds. */
static inline bool output_flush(struct output output)
{
	if (!fflush(output.file) && !ferror(output.file))
		return true;
	warn("cannot write %s", output.name);
	return false;
}

/* A network file system may report a full disk only now. */
static inline bool output_close(struct output output)
{
	bool is_flushed = output_flush(output);

	if (output.file == stderr || !fclose(output.file) || !is_flushed)
		return is_flushed;
	warn("cannot write %s", output.name);
	return false;
}

/* Closes standard output. Returns `status` if all of it was written, or else EXIT_MISUSE. */
static inline int output_finish(int status)
{
	return output_close(STANDARD_OUTPUT) ? status : EXIT_MISUSE;
}

_Noreturn static inline void output_version(const char *command)
{
	printf("%s (Ratchet) " RATCHET_VERSION "\n", command);
	exit(output_finish(0));
}

#endif
