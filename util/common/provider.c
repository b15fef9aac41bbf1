/* It is found from the running command, so an installed tree can be moved. */
#include "util/common/provider.h"

#include <dlfcn.h>
#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "util/common/fatal.h"
#include "util/common/text.h"

static bool has_provider(const char *folder)
{
	char *file = text_format("%s/" PROVIDER_FILE, folder);
	bool has_it = !access(file, F_OK);

	free(file);
	return has_it;
}

/* Returns the real path of a folder, as seen from a file's, for free(), or NULL. */
static char *beside(const char *file, const char *relative)
{
	char *whole = realpath(file, NULL), *path, *folder;

	if (!whole)
		return NULL;
	path = text_format("%.*s/%s", (int)(strrchr(whole, '/') - whole), whole, relative);
	folder = realpath(path, NULL);
	free(path);
	free(whole);
	return folder;
}

char *provider_own_folder(void)
{
	static const char *const places[] = {"../lib/libfabric", "../lib64/libfabric",
					     ("../lib/" MULTIARCH "/libfabric"), "../lib"};

	for (size_t i = 0; i < sizeof(places) / sizeof(*places); i++) {
		char *folder = beside("/proc/self/exe", places[i]);

		if (folder && has_provider(folder))
			return folder;
		free(folder);
	}
	return NULL;
}

void provider_try(const char *folder)
{
	char *file = text_format("%s/" PROVIDER_FILE, folder);
	void *library = dlopen(file, RTLD_NOW);

	if (library)
		dlclose(library);
	else
		warnx("cannot load the provider: %s", dlerror());
	free(file);
}

/* Of the libfabric that is running. Returns it for free(), or NULL if it does not exist. */
static char *searched_folder(void)
{
	Dl_info place;

	return dladdr(dlsym(RTLD_NEXT, "fi_getinfo"), &place) ? beside(place.dli_fname, "libfabric")
							      : NULL;
}

/* Returns it for free(). */
static char *search_path(void)
{
	const char *named = getenv("FI_PROVIDER_PATH");
	char *own, *searched, *path;

	if (named && *named)
		return text_format("%s", named + (*named == '@'));
	own = provider_own_folder();
	searched = searched_folder();
	if (own && strchr(own, ':'))
		warnx("libfabric cannot take the folder %s; move Ratchet to one without :", own);
	if (!own || (searched && !strcmp(own, searched))) {
		path = text_format("%s", searched ? searched : "");
	} else {
		path = text_format("%s%s%s", own, searched ? ":" : "", searched ? searched : "");
		if (setenv("FI_PROVIDER_PATH", path, 1))
			fatal(EXIT_MISUSE, "no memory for FI_PROVIDER_PATH");
	}
	free(own);
	free(searched);
	return path;
}

void provider_prepare(void)
{
	char *path = search_path();

	for (char *rest = path; rest;) {
		const char *folder = strsep(&rest, ":");

		if (has_provider(folder)) {
			provider_try(folder);
			break;
		}
	}
	free(path);
}
