/* Each MPI library's settings, and the paths that go into them. */
#include "util/info/mpi.h"

#include <dlfcn.h>
#include <limits.h>
#include <rdma/fabric.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "util/common/fatal.h"
#include "util/common/text.h"

#define PROVIDER_FILE "libratchet-fi.so"

struct printer {
	bool json;
	size_t count;
};

static void put(struct printer *printer, const char *name, const char *value)
{
	if (printer->json) {
		printf("%s\n  \"%s\": ", printer->count ? "," : "{", name);
		text_write_json(stdout, value);
	} else {
		printf("export %s=", name);
		text_write_shell(stdout, value);
		putchar('\n');
	}
	printer->count++;
}

/* The copy that libfabric loads, or else the one that was installed or built with this command. */
static void find_provider(char folder[PATH_MAX])
{
	struct fi_info *names = NULL;
	char origin[PATH_MAX];
	void *library;

	fi_getinfo(FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION), NULL, NULL, FI_PROV_ATTR_ONLY,
		   NULL, &names);
	fi_freeinfo(names);
	library = dlopen(PROVIDER_FILE, RTLD_LAZY | RTLD_NOLOAD);
	if (!library)
		library = dlopen("$ORIGIN/../lib/libfabric/" PROVIDER_FILE, RTLD_LAZY);
	if (!library)
		library = dlopen("$ORIGIN/../lib/" PROVIDER_FILE, RTLD_LAZY);
	if (!library || dlinfo(library, RTLD_DI_ORIGIN, origin) || !realpath(origin, folder))
		fatal(1, "cannot find " PROVIDER_FILE "; set FI_PROVIDER_PATH to its folder");
}

static FILE *open_text(char **text, size_t *size)
{
	FILE *file = open_memstream(text, size);

	if (!file)
		fatal(1, "no memory for a setting");
	return file;
}

/* The folders already named stay, since a rail's provider may be in one. */
static void put_provider_path(struct printer *printer, const char *folder)
{
	const char *named = getenv("FI_PROVIDER_PATH");
	char *copy = strdup(named ? named + (*named == '@') : ""), *rest = copy, *path;
	char other[PATH_MAX];
	size_t size;
	FILE *file = open_text(&path, &size);

	fprintf(file, "%s%s", named && *named == '@' ? "@" : "", folder);
	while (rest)
		if (realpath(strsep(&rest, ":"), other) && strcmp(other, folder) != 0)
			fprintf(file, ":%s", other);
	fclose(file);
	put(printer, "FI_PROVIDER_PATH", path);
	free(path);
	free(copy);
}

static void put_mpich(struct printer *printer, const char *folder)
{
	put_provider_path(printer, folder);
	put(printer, "FI_RATCHET_PROFILE", "mpich");
	put(printer, "MPIR_CVAR_CH4_NETMOD", "ofi");
}

/* Over ssh, mpirun hands other hosts only its own variables and these. Each must be set. */
static void put_forwarded(struct printer *printer)
{
	char *list;
	size_t size;
	FILE *file = open_text(&list, &size);

	fputs("FI_PROVIDER;FI_PROVIDER_PATH", file);
	for (char **entry = environ; *entry; entry++)
		if (!strncmp(*entry, "FI_", strlen("FI_")) &&
		    strncmp(*entry, "FI_PROVIDER", strlen("FI_PROVIDER")) != 0)
			fprintf(file, ";%.*s", (int)strcspn(*entry, "="), *entry);
	fclose(file);
	put(printer, "OMPI_MCA_mca_base_env_list", list);
	free(list);
}

static void put_open_mpi(struct printer *printer, const char *folder)
{
	put_provider_path(printer, folder);
	put(printer, "OMPI_MCA_pml", "cm");
	put(printer, "OMPI_MCA_mtl", "ofi");
	put(printer, "OMPI_MCA_btl", "self,ofi");
	put(printer, "OMPI_MCA_osc", "rdma,sm");
	put(printer, "OMPI_MCA_mtl_ofi_provider_include", "ratchet");
	put(printer, "OMPI_MCA_btl_ofi_provider_include", "ratchet");
	put_forwarded(printer);
}

/*
 * Intel's own libfabric has no built-in providers and reads one folder, so it would have either
 * Ratchet or its rails. Intel MPI is given the libfabric of the build, since after Intel's set-up
 * script this command too runs on Intel's.
 */
static void put_intel(struct printer *printer, const char *folder)
{
	put(printer, "FI_PROVIDER_PATH", folder);
	put(printer, "FI_RATCHET_PROFILE", "mpich");
	put(printer, "I_MPI_FABRICS", "ofi");
	put(printer, "I_MPI_OFI_LIBRARY", FABRIC_LIBDIR "/libfabric.so.1");
}

static const struct library {
	const char *name;
	void (*put)(struct printer *printer, const char *folder);
} libraries[] = {
	{"mpich", put_mpich},
	{"openmpi", put_open_mpi},
	{"intel", put_intel},
	{0},
};

void mpi_print_settings(const char *name, bool json)
{
	const struct library *library = libraries;
	struct printer printer = {.json = json};
	char folder[PATH_MAX];

	while (library->name && strcasecmp(library->name, name) != 0)
		library++;
	if (!library->name)
		fatal(EXIT_MISUSE, "--mpi takes mpich, openmpi or intel, not \"%.40s\"", name);
	find_provider(folder);
	put(&printer, "FI_PROVIDER", "ratchet");
	library->put(&printer, folder);
	if (json)
		puts("\n}");
}
