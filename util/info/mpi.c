/* Each MPI library's settings, and the paths that go into them. */
#include "util/info/mpi.h"

#include <dlfcn.h>
#include <err.h>
#include <limits.h>
#include <rdma/fabric.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "util/common/fatal.h"
#include "util/common/layer.h"
#include "util/common/provider.h"
#include "util/common/text.h"
#include "util/info/command.h"
#include "util/info/compose.h"
#include "util/info/forwarding.h"

#define USE_THE_LAYER \
	"so it cannot use libfabric, and these settings will not make Ratchet its transport. fi_ratchet_run still serves its one-sided calls"
#define MPICH_DEVICE "MPICH Device:"
#define RDMA_PRIORITY "OMPI_MCA_osc_rdma_priority"
#define PROGRESS_THRESHOLD "OMPI_MCA_btl_ofi_progress_threshold"

/* Of osc/rdma in Open MPI 4.1, where osc/pt2pt has 10 and osc/sm 100. */
#define BELOW_PT2PT "5"
#define ABOVE_PT2PT "50"

enum family {
	MPICH = 1 << 0,
	INTEL = 1 << 1,
	OPEN_MPI = 1 << 2,
};

static const struct library {
	const char *name;
	enum family family;
	/* Of Open MPI, or 0 for the one in PATH. */
	int major;
} libraries[] = {
	{"mpich", MPICH, 0},	   {"intel", INTEL, 0},	      {"openmpi", OPEN_MPI, 0},
	{"openmpi4", OPEN_MPI, 4}, {"openmpi5", OPEN_MPI, 5}, {0},
};

/* Each version of Open MPI ignores the other's, so these are right whichever mpirun is then run. */
static const struct setting {
	unsigned int families;
	const char *name;
	const char *value;
} settings[] = {
	{MPICH | INTEL, "FI_RATCHET_PROFILE", "mpich"},
	{MPICH, "MPIR_CVAR_CH4_NETMOD", "ofi"},
	{INTEL, "I_MPI_FABRICS", "ofi"},
	/*
	 * Intel's own libfabric has no built-in providers and reads one folder, so it would have
	 * either Ratchet or its rails. It is given the libfabric of the build, since after Intel's
	 * set-up script this command too runs on Intel's.
	 */
	{INTEL, "I_MPI_OFI_LIBRARY", FABRIC_LIBDIR "/libfabric.so.1"},
	/* mtl/ofi serves no window in a blocking send, and in 4.1 crashes on a cancelled one. */
	{OPEN_MPI, "OMPI_MCA_pml", "ob1"},
	{OPEN_MPI, "OMPI_MCA_btl", "self,ofi"},
	{OPEN_MPI, "OMPI_MCA_btl_ofi_mode", "2"},
	{OPEN_MPI, "OMPI_MCA_btl_ofi_provider_include", "ratchet"},
	/* This leaves sm, rdma and, in 4.1, pt2pt. */
	{OPEN_MPI, "OMPI_MCA_osc", "^ucx,portals4"},
	/* btl/ofi gets every operation wrong but the sum and the swap of integers. */
	{OPEN_MPI, "OMPI_MCA_osc_rdma_acc_use_amo", "0"},
	/* An accumulate goes in pieces of an eighth of this. */
	{OPEN_MPI, "OMPI_MCA_osc_rdma_buffer_size", "2097152"},
	/*
	 * With more, osc/pt2pt starts on the next request while it waits inside one. It then
	 * applies accumulates out of order, or never returns to the first.
	 */
	{OPEN_MPI, "OMPI_MCA_osc_pt2pt_receive_count", "1"},
	{0},
};

struct printer {
	const struct syntax *syntax;
	size_t count;
};

/* NULL unsets it. This process follows suit, so that later settings see the result. */
static void put(struct printer *printer, const char *name, const char *value)
{
	syntax_print(printer->syntax, printer->count++, name, value);
	if (value ? setenv(name, value, 1) : unsetenv(name))
		fatal(1, "no memory for a setting");
}

/* Frees the value. An empty one unsets the variable. */
static void put_composed(struct printer *printer, const char *name, char *value)
{
	put(printer, name, *value ? value : NULL);
	free(value);
}

static bool is_set_to(const char *name, const char *value)
{
	const char *current = getenv(name);
	char *copy = compose("%s", current ? current : "");
	bool is_same = !strcasecmp(text_trim(copy), value);

	free(copy);
	return is_same;
}

/* The copy that libfabric loads, or else the one that was installed or built with this command. */
static void find_provider(char folder[PATH_MAX])
{
	struct fi_info *names = NULL;
	char origin[PATH_MAX], *own = provider_own_folder();
	const char *found;
	void *library;

	fi_getinfo(FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION), NULL, NULL, FI_PROV_ATTR_ONLY,
		   NULL, &names);
	fi_freeinfo(names);
	library = dlopen(PROVIDER_FILE, RTLD_LAZY | RTLD_NOLOAD);
	found = library && !dlinfo(library, RTLD_DI_ORIGIN, origin) ? origin : own;
	if (!found || !realpath(found, folder))
		fatal(1, "cannot find " PROVIDER_FILE "; set FI_PROVIDER_PATH to its folder");
	provider_try(folder);
	free(own);
}

/* Intel's set-up script names a folder of core providers, which suit only Intel's libfabric. */
static bool has_core_providers(const char *folder)
{
	char *file = compose("%s/librxm-fi.so", folder);
	bool has_them = !access(file, F_OK);

	free(file);
	return has_them;
}

/* The folders already named stay, since a rail's provider may be in one. */
static char *provider_path(const char *folder, enum family family)
{
	const char *named = getenv("FI_PROVIDER_PATH");
	bool keeps_order = named && *named == '@';
	char *copy = compose("%s", named ? named + keeps_order : "");
	char *path = compose("%s%s", keeps_order ? "@" : "", folder), other[PATH_MAX];

	for (char *rest = copy; rest;)
		if (realpath(strsep(&rest, ":"), other) && strcmp(other, folder) != 0 &&
		    !(family == INTEL && has_core_providers(other)))
			compose_more(&path, ":%s", other);
	free(copy);
	return path;
}

/* Another library's variable goes, unless the user has given it another value. */
static void undo(struct printer *printer, const char *name, const char *value)
{
	if (is_set_to(name, value))
		put(printer, name, NULL);
}

static void put_table(struct printer *printer, enum family family)
{
	for (const struct setting *setting = settings; setting->name; setting++) {
		if (setting->families & family)
			put(printer, setting->name, setting->value);
		else
			undo(printer, setting->name, setting->value);
	}
}

/* Open MPI's own one-sided code gives wrong results that no setting cures. */
static void put_layer(struct printer *printer)
{
	struct layer_variables variables = layer_variables();

	put_composed(printer, FORWARDING_PRELOAD, variables.preload);
	if (variables.library_path)
		put_composed(printer, FORWARDING_LIBRARY_PATH, variables.library_path);
}

/*
 * osc/rdma in 4.1 gives wrong results and hangs where osc/pt2pt is right. But only osc/rdma can use
 * a thread or a NIC, so a user who asks for one gets it. Version 5 has no osc/pt2pt.
 */
static void put_open_mpi(struct printer *printer, int major)
{
	struct ompi_info info = ompi_info_ask(major);
	bool needs_rdma =
		is_set_to("FI_RATCHET_PROGRESS", "auto") || is_set_to("FI_RATCHET_ROUTE", "nic");

	if (info.lacks_libfabric)
		warnx("the Open MPI in PATH has no btl/ofi, " USE_THE_LAYER);
	put_layer(printer);
	put(printer, RDMA_PRIORITY, needs_rdma ? ABOVE_PT2PT : BELOW_PT2PT);
	/*
	 * osc/pt2pt answers a compare-and-swap with a blocking send, inside whatever call is
	 * waiting. Above MPI_THREAD_SINGLE that deadlocks, unless btl/ofi polls for the completion
	 * at once.
	 */
	if (info.major < 5)
		put(printer, PROGRESS_THRESHOLD, "0");
	else
		undo(printer, PROGRESS_THRESHOLD, "0");
	put_composed(printer, FORWARDING_ENV_LIST, forwarding_env_list(&info));
	/* Spawned processes of version 5 get no other list. */
	put_composed(printer, FORWARDING_PATTERNS, forwarding_patterns());
	free(info.env_list);
	free(info.env_list_delimiter);
}

static void undo_list(struct printer *printer, const char *name, char *(*users_part)(const char *))
{
	const char *current = getenv(name);
	char *users = current ? users_part(current) : NULL;

	if (users && strcmp(users, current) != 0)
		put_composed(printer, name, users);
	else
		free(users);
}

/* A layer that the user has preloaded for another library stays. */
static void undo_open_mpi(struct printer *printer)
{
	if (forwarding_has_additions())
		put_composed(printer, FORWARDING_PRELOAD, layer_other_preloads());
	undo(printer, RDMA_PRIORITY, BELOW_PT2PT);
	undo(printer, RDMA_PRIORITY, ABOVE_PT2PT);
	undo(printer, PROGRESS_THRESHOLD, "0");
	undo_list(printer, FORWARDING_ENV_LIST, forwarding_users_env_list);
	undo_list(printer, FORWARDING_PATTERNS, forwarding_users_patterns);
}

static void check_mpich(void)
{
	char *text = command_output((char *[]){"mpichversion", NULL});
	char *rest = text ? strstr(text, MPICH_DEVICE) : NULL;
	const char *device = rest ? text_trim(strsep(&rest, "\n") + strlen(MPICH_DEVICE)) : NULL;

	if (device && !strstr(device, "ofi"))
		warnx("the MPICH in PATH is built for %s, " USE_THE_LAYER, device);
	free(text);
}

static const char *name_in_path(void)
{
	static const char *const signs[][2] = {{"Intel(R) MPI", "intel"},
					       {"HYDRA", "mpich"},
					       {"Open MPI", "openmpi"},
					       {"OpenRTE", "openmpi"}};
	char *text = command_output((char *[]){"mpiexec", "--version", NULL});
	const char *name = NULL;

	for (size_t i = 0; text && !name && i < sizeof(signs) / sizeof(*signs); i++)
		name = strstr(text, signs[i][0]) ? signs[i][1] : NULL;
	free(text);
	if (!name)
		fatal(EXIT_MISUSE,
		      "PATH has no mpiexec of MPICH, Open MPI or Intel MPI; give --mpi the library's name");
	return name;
}

void mpi_print_settings(const char *name, const struct syntax *syntax)
{
	const struct library *library = libraries;
	struct printer printer = {.syntax = syntax};
	char folder[PATH_MAX];

	if (!strcasecmp(name, "auto"))
		name = name_in_path();
	while (library->name && strcasecmp(library->name, name) != 0)
		library++;
	if (!library->name)
		fatal(EXIT_MISUSE,
		      "--mpi takes mpich, openmpi or intel, or openmpi4, openmpi5 or auto, not \"%.40s\"",
		      name);
	find_provider(folder);
	if (library->family == MPICH)
		check_mpich();
	put(&printer, "FI_PROVIDER", "ratchet");
	put_composed(&printer, "FI_PROVIDER_PATH", provider_path(folder, library->family));
	put_table(&printer, library->family);
	if (library->family == OPEN_MPI)
		put_open_mpi(&printer, library->major);
	else
		undo_open_mpi(&printer);
	syntax_finish(syntax);
}
