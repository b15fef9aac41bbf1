/* The layer is found from the running command, so an installed tree can be moved. */
#include "util/common/layer.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "util/common/fatal.h"
#include "util/common/text.h"

/* `make install` leaves a link in the first of these folders if LIBDIR is neither. */
static void find_layer(char path[PATH_MAX])
{
	static const char *const folders[] = {"../lib", "../lib/" MULTIARCH};
	char command[PATH_MAX];
	bool is_found = false;

	if (!realpath("/proc/self/exe", command))
		fatal(EXIT_MISUSE, "cannot read /proc/self/exe: %s", strerror(errno));
	*strrchr(command, '/') = '\0';
	for (size_t i = 0; i < sizeof(folders) / sizeof(*folders) && !is_found; i++) {
		char *candidate = text_format("%s/%s/" LAYER_FILE, command, folders[i]);

		is_found = realpath(candidate, path);
		free(candidate);
	}
	if (!is_found)
		fatal(EXIT_MISUSE, "cannot find %s/../lib/" LAYER_FILE, command);
}

char *layer_other_preloads(void)
{
	const char *preloads = getenv("LD_PRELOAD");
	char *copy = text_format("%s", preloads ? preloads : ""), *others = text_format("%s", "");

	for (char *rest = copy; rest;) {
		const char *item = strsep(&rest, ": ");
		char *longer;

		if (!*item || text_ends_with(item, LAYER_FILE))
			continue;
		longer = text_format("%s%s%s", others, *others ? ":" : "", item);
		free(others);
		others = longer;
	}
	free(copy);
	return others;
}

static void set_list(void (*set)(const char *, const char *), const char *name, const char *first,
		     const char *rest)
{
	char *list = text_format("%s%s%s", first, rest && *rest ? ":" : "", rest ? rest : "");

	set(name, list);
	free(list);
}

/* The loader splits LD_PRELOAD at spaces too, but not its search path. */
void layer_preload(void (*set)(const char *name, const char *value))
{
	char *others = layer_other_preloads(), path[PATH_MAX];
	bool has_space;

	find_layer(path);
	has_space = strchr(path, ' ');
	if (strchr(path, ':') || (has_space && strchr(path, ';')))
		fatal(EXIT_MISUSE,
		      "the dynamic loader cannot take the path %s; move Ratchet to one without : or ;",
		      path);
	set_list(set, "LD_PRELOAD", has_space ? LAYER_FILE : path, others);
	if (has_space) {
		*strrchr(path, '/') = '\0';
		set_list(set, "LD_LIBRARY_PATH", path, getenv("LD_LIBRARY_PATH"));
	}
	free(others);
}
