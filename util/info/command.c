/* Its errors are dropped, and it has a deadline. */
#include "util/info/command.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "util/common/fatal.h"

enum {
	PATIENCE_SECONDS = 20
};

_Noreturn static void become(char *const arguments[], int output)
{
	int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);

	dup2(output, STDOUT_FILENO);
	dup2(nothing, STDIN_FILENO);
	dup2(nothing, STDERR_FILENO);
	unsetenv("OMPI_MCA_mca_base_env_list");
	alarm(PATIENCE_SECONDS);
	execvp(arguments[0], arguments);
	_exit(1);
}

char *command_output(char *const arguments[])
{
	char *text = NULL;
	size_t size;
	int ends[2];
	pid_t child = pipe2(ends, O_CLOEXEC) ? -1 : fork();
	FILE *file;

	if (child < 0)
		fatal(1, "cannot run %s: %m", arguments[0]);
	if (!child)
		become(arguments, ends[1]);
	close(ends[1]);
	file = fdopen(ends[0], "r");
	if (!file)
		fatal(1, "no memory to read from %s", arguments[0]);
	if (getdelim(&text, &size, '\0', file) < 0) {
		free(text);
		text = NULL;
	}
	fclose(file);
	waitpid(child, NULL, 0);
	return text;
}
