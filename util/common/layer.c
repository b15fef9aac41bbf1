/* The layer is found from the running command, so an installed tree can be moved. */
#include "util/common/layer.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>

#include "util/common/fatal.h"
#include "util/common/text.h"

/* Loading it does nothing, and shows that a program could. */
static void find_layer(char path[PATH_MAX])
{
	static const char *const places[] = {
		"$ORIGIN/../lib/" LAYER_FILE, "$ORIGIN/../lib64/" LAYER_FILE,
		"$ORIGIN/../lib/" MULTIARCH "/" LAYER_FILE, LAYER_FILE};
	struct link_map *object;
	void *layer = NULL;

	for (size_t i = 0; i < sizeof(places) / sizeof(*places) && !layer; i++) {
		const char *error;

		layer = dlopen(places[i], RTLD_NOW);
		error = layer ? NULL : dlerror();
		if (error && !strstr(error, LAYER_FILE ": cannot open"))
			fatal(EXIT_MISUSE, "cannot load the MPI layer: %s", error);
	}
	if (!layer || dlinfo(layer, RTLD_DI_LINKMAP, &object) || !realpath(object->l_name, path))
		fatal(EXIT_MISUSE,
		      "cannot load " LAYER_FILE
		      " from this command's prefix; put its folder in LD_LIBRARY_PATH");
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

/* It may be there already. */
static char *put_first(const char *item, const char *list)
{
	size_t length = strlen(item);

	if (list && !strncmp(list, item, length) && (!list[length] || list[length] == ':'))
		return text_format("%s", list);
	return text_format("%s%s%s", item, list && *list ? ":" : "", list ? list : "");
}

/* The loader splits LD_PRELOAD at spaces too, but not its search path. */
struct layer_variables layer_variables(void)
{
	char *others = layer_other_preloads(), path[PATH_MAX];
	struct layer_variables variables = {0};
	bool has_space;

	find_layer(path);
	has_space = strchr(path, ' ');
	if (strchr(path, ':') || (has_space && strchr(path, ';')))
		fatal(EXIT_MISUSE,
		      "the dynamic loader cannot take the path %s; move Ratchet to one without : or ;",
		      path);
	variables.preload = put_first(has_space ? LAYER_FILE : path, others);
	*strrchr(path, '/') = '\0';
	if (has_space)
		variables.library_path = put_first(path, getenv("LD_LIBRARY_PATH"));
	free(others);
	return variables;
}
