/*
 * Over ssh, mpirun hands other hosts only its own variables and those that these lists name. What
 * is added to a list can be told from the user's part, so that a later run can take it out again.
 */
#include "util/info/forwarding.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "util/common/fatal.h"
#include "util/common/layer.h"
#include "util/common/text.h"
#include "util/info/compose.h"

#define PROVIDER "FI_PROVIDER"
#define PROVIDER_PATH "FI_PROVIDER_PATH"
#define DEFAULT_PATTERNS "OMPI_*,OPAL_*"
#define ADDED_PATTERN ",LD_PRELOAD,FI_*"

/* The item is NAME or NAME=VALUE, and ends at the delimiter. */
static bool names(const char *item, const char *name, char delimiter)
{
	return text_starts_with(item, name) &&
	       strchr((char[]){'=', delimiter, '\0'}, item[strlen(name)]);
}

static bool is_addition(const char *item, char delimiter)
{
	return names(item, PROVIDER_PATH, delimiter) ||
	       names(item, FORWARDING_PRELOAD, delimiter) ||
	       names(item, FORWARDING_LIBRARY_PATH, delimiter) ||
	       (text_starts_with(item, "FI_") &&
		item[strcspn(item, (char[]){'=', delimiter, '\0'})] != '=');
}

/* The additions start with the same two names, and an empty item parts them from the user's. */
char *forwarding_users_env_list(const char *list)
{
	size_t length = strlen(PROVIDER);
	char delimiter;

	if (!text_starts_with(list, PROVIDER) || !list[length] ||
	    !text_starts_with(list + length + 1, PROVIDER_PATH))
		return compose("%s", list);
	delimiter = list[length];
	while (is_addition(list, delimiter)) {
		list = strchrnul(list, delimiter);
		list += *list == delimiter;
	}
	return compose("%s", list + (*list == delimiter));
}

bool forwarding_has_additions(void)
{
	const char *patterns = getenv(FORWARDING_PATTERNS);

	return patterns && text_ends_with(patterns, ADDED_PATTERN);
}

/* The launcher of version 5 splits at semicolons, whatever the parameter says. */
static char choose_delimiter(int major, const char *configured)
{
	if (!configured)
		configured = getenv(FORWARDING_ENV_LIST "_delimiter");
	if (major >= 5 || !configured)
		return ';';
	if (strlen(configured) != 1)
		fatal(1,
		      "mca_base_env_list_delimiter is \"%.40s\", but Open MPI needs one character",
		      configured);
	return *configured;
}

/* Given a name alone, Open MPI would cut the value at its equals sign. */
static void add_path(char **list, const char *name, char delimiter)
{
	const char *path = getenv(name);

	compose_more(list, "%c%s", delimiter, name);
	if (path && strchr(path, '=') && !strchr(path, delimiter))
		compose_more(list, "=%s", path);
}

static void add_variables(char **list, char delimiter)
{
	const char *preloads = getenv(FORWARDING_PRELOAD);

	compose_more(list, PROVIDER);
	add_path(list, PROVIDER_PATH, delimiter);
	add_path(list, FORWARDING_PRELOAD, delimiter);
	if (preloads && text_starts_with(preloads, LAYER_FILE))
		add_path(list, FORWARDING_LIBRARY_PATH, delimiter);
	for (char **entry = environ; *entry; entry++)
		if (text_starts_with(*entry, "FI_") && !names(*entry, PROVIDER, '=') &&
		    !names(*entry, PROVIDER_PATH, '='))
			compose_more(list, "%c%.*s", delimiter, (int)strcspn(*entry, "="), *entry);
}

/* The last item for a variable wins, so one that would choose another provider is left out. */
static void add_users(char **list, char *users, char delimiter)
{
	bool is_first = true;

	while (users) {
		const char *item = strsep(&users, (char[]){delimiter, '\0'});

		if (!*item || names(item, PROVIDER, delimiter) ||
		    names(item, PROVIDER_PATH, delimiter))
			continue;
		if (is_first)
			compose_more(list, "%c", delimiter);
		compose_more(list, "%c%s", delimiter, item);
		is_first = false;
	}
}

char *forwarding_env_list(const struct ompi_info *info)
{
	char delimiter = choose_delimiter(info->major, info->env_list_delimiter);
	const char *current = getenv(FORWARDING_ENV_LIST);
	char *users = forwarding_users_env_list(current ? current : ""), *list = NULL;

	add_variables(&list, delimiter);
	add_users(&list, *users ? users : info->env_list, delimiter);
	free(users);
	return list;
}

char *forwarding_users_patterns(const char *patterns)
{
	if (!strcmp(patterns, DEFAULT_PATTERNS ADDED_PATTERN))
		return compose("%s", "");
	if (text_ends_with(patterns, ADDED_PATTERN))
		return compose("%.*s", (int)(strlen(patterns) - strlen(ADDED_PATTERN)), patterns);
	return compose("%s", patterns);
}

char *forwarding_patterns(void)
{
	const char *current = getenv(FORWARDING_PATTERNS);
	char *patterns = forwarding_users_patterns(current ? current : "");

	compose_more(&patterns, "%s" ADDED_PATTERN, *patterns ? "" : DEFAULT_PATTERNS);
	return patterns;
}
