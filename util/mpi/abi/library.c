/*
 * A program may load MPI late and privately, as Python does, where no ordinary lookup sees it. So
 * the library is sought among the loaded objects, at the first call.
 */
#include "util/mpi/abi/library.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdlib.h>

#include "util/mpi/abi/error.h"

enum {
	/* More than any library's MPI_MAX_LIBRARY_VERSION_STRING. */
	VERSION_SIZE = 16 * 1024
};

struct library mpi;

/* From dlopen, and where it is loaded. */
static void *library;
static Dl_info library_place;

struct nth_object {
	size_t index;
	char *name;
};

static int copy_name(struct dl_phdr_info *object, size_t size, void *argument)
{
	struct nth_object *wanted = argument;

	(void)size;
	if (wanted->index--)
		return 0;
	wanted->name = strdup(object->dlpi_name);
	return 1;
}

/* Returns NULL past the last. The loader's list cannot be held while an object is opened. */
static char *name_of_object(size_t index)
{
	struct nth_object wanted = {index, NULL};

	dl_iterate_phdr(copy_name, &wanted);
	return wanted.name;
}

static void *base_of(const void *symbol)
{
	Dl_info place;

	return symbol && dladdr(symbol, &place) ? place.dli_fbase : NULL;
}

void *library_other_symbol(const char *name)
{
	void *symbol = NULL;
	char *file;

	/* The first object is the program, whose lookups find the layer. */
	for (size_t i = 1; !symbol && (file = name_of_object(i)); i++) {
		void *object = dlopen(file, RTLD_LAZY | RTLD_NOLOAD);

		free(file);
		symbol = object ? dlsym(object, name) : NULL;
		if (base_of(symbol) == base_of(&mpi))
			symbol = NULL;
		if (object)
			dlclose(object);
	}
	return symbol;
}

void *library_symbol(const char *name)
{
	return dlsym(library, name);
}

void *library_tool(const char *name)
{
	void *next = dlsym(RTLD_NEXT, name);

	return base_of(next) == library_place.dli_fbase ? NULL : next;
}

static bool is_standard(void)
{
	int (*get_version)(int *, int *) = library_symbol("PMPI_Abi_get_version");
	int major = 0, minor;

	return get_version && !get_version(&major, &minor) && major == 1;
}

static const struct abi *recognise(const char *version)
{
	static const char *const mpich_family[] = {"MPICH", "Intel(R) MPI", "MVAPICH"};

	/* Before the standard, libraries of this name had drafts of it. */
	if (strstr(library_place.dli_fname, "libmpi_abi"))
		return is_standard() ? &abi_standard : NULL;
	if (library_symbol("ompi_mpi_comm_world"))
		return strstr(version, "Open MPI v4.") || strstr(version, "Open MPI v5.")
			       ? &abi_open_mpi
			       : NULL;
	for (size_t i = 0; i < sizeof(mpich_family) / sizeof(*mpich_family); i++)
		if (strstr(version, mpich_family[i]))
			return &abi_mpich;
	return NULL;
}

/* A program has its own copy of each object that it names, and the library then uses that copy. */
static void resolve(handle_t *handles, const struct abi_handle *table, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		void *object = table[i].symbol ? dlsym(RTLD_DEFAULT, table[i].symbol) : NULL;

		if (table[i].symbol && !object)
			object = library_symbol(table[i].symbol);
		handles[i] = object ? (handle_t)object : table[i].value;
	}
}

#define FIND_CALL(name, ...) is_whole &= (found.name = library_symbol("PMPI_" #name)) != NULL;
#define FIND_LARGE_CALL(name, ...) found.name = library_symbol("PMPI_" #name);

static bool adopt(const struct abi *abi)
{
	struct library found = {
		.abi = abi,
		.handle_mask = abi->handle_size == sizeof(int) ? UINT32_MAX : UINTPTR_MAX,
		.constants = abi->constants,
	};
	bool is_whole = true;

	resolve(found.handles, abi->handles, HANDLE_END);
	resolve(found.ops, abi->ops, OP_END);
	resolve(found.datatypes, abi->datatypes, TYPE_END);
	LIBRARY_CALLS(FIND_CALL)
	LIBRARY_LARGE_CALLS(FIND_LARGE_CALL)
	if (is_whole)
		mpi = found;
	return is_whole;
}

static void find(void)
{
	void *symbol = library_other_symbol("PMPI_Comm_rank");
	int (*get_version)(char *, int *);
	char version[VERSION_SIZE] = "";
	const struct abi *abi;
	int length;

	if (symbol && dladdr(symbol, &library_place))
		library = dlopen(library_place.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
	if (!library)
		error_abort("the program calls MPI, but has loaded no MPI library");
	get_version = library_symbol("PMPI_Get_library_version");
	if (get_version)
		get_version(version, &length);
	abi = recognise(version);
	if (!abi || !adopt(abi))
		error_tell(
			"the binary interface of %s (\"%.*s\") is not one that Ratchet knows, so that library keeps all windows",
			library_place.dli_fname, (int)strcspn(version, ",\n"), version);
}

void library_find(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, find);
}

int library_copy_no_attribute(handle_t object, int key, void *extra, void *value, void *copy,
			      int *is_copied)
{
	(void)object, (void)key, (void)extra, (void)value, (void)copy;
	*is_copied = 0;
	return 0;
}
