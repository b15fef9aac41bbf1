/* Runs ompi_info, since only it knows which parameter files count, and in what order. */
#include "util/info/ompi_info.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "util/info/command.h"

#define PARAMETER "mca:mca:base:param:mca_base_"

/* Returns the rest of the line that has the key, for free(), or NULL if that is empty. */
static char *value_of(const char *text, const char *key)
{
	const char *value = text ? strstr(text, key) : NULL;
	size_t length;
	bool is_quoted;

	if (!value)
		return NULL;
	value += strlen(key);
	length = strcspn(value, "\n");
	/* ompi_info puts quotes around a value with a colon, and escapes nothing. */
	is_quoted = memchr(value, ':', length) && *value == '"' && value[length - 1] == '"';
	return length ? strndup(value + is_quoted, length - (is_quoted ? 2 : 0)) : NULL;
}

static int major_version(char *command)
{
	char *text = command_output((char *[]){command, "--version", NULL});
	char *version = value_of(text, "Open MPI v");
	int major = version ? (int)strtol(version, NULL, 10) : 0;

	free(version);
	free(text);
	return major;
}

/* The launcher in a folder may be a link into an installation that is not in PATH itself. */
static bool find_command(const char *folder, char command[PATH_MAX])
{
	char launcher[PATH_MAX];

	snprintf(command, PATH_MAX, "%s/mpirun", folder);
	if (realpath(command, launcher)) {
		snprintf(command, PATH_MAX, "%.*s/ompi_info",
			 (int)(strrchr(launcher, '/') - launcher), launcher);
		if (!access(command, X_OK))
			return true;
	}
	snprintf(command, PATH_MAX, "%s/ompi_info", folder);
	return !access(command, X_OK);
}

static struct ompi_info read_parameters(char *command, int major)
{
	char *text = command_output((char *[]){command, "--parsable", "--level", "9", "--param",
					       "mca", "base", "--param", "btl", "ofi", NULL});
	struct ompi_info info = {
		.major = major,
		.lacks_libfabric = text && strstr(text, PARAMETER) && !strstr(text, "mca:btl:ofi:"),
		.env_list = value_of(text, PARAMETER "env_list:value:"),
		.env_list_delimiter = value_of(text, PARAMETER "env_list_delimiter:value:"),
	};

	free(text);
	return info;
}

struct ompi_info ompi_info_ask(int major)
{
	const char *path = getenv("PATH");
	char *copy = path ? strdup(path) : NULL, command[PATH_MAX];
	struct ompi_info info = {0};

	for (char *rest = copy; rest && !info.major;) {
		const char *folder = strsep(&rest, ":");
		int found =
			find_command(*folder ? folder : ".", command) ? major_version(command) : 0;

		if (found && (!major || found == major))
			info = read_parameters(command, found);
	}
	free(copy);
	if (!info.major)
		info.major = major;
	return info;
}
