/* Compares one of the layer's tables, which ABI names, with this library's headers. It needs no
 * launcher. */
#include <dlfcn.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>

#include "util/mpi/abi/library.h"

#undef MPI

#ifndef ABI
#define ABI abi_open_mpi
#endif

static int checks, failures;

static void compare(const char *name, intptr_t in_table, intptr_t in_header)
{
	checks++;
	if (in_table == in_header)
		return;
	failures++;
	printf("%s is %#tx, but the table has %#tx\n", name, in_header, in_table);
}

static intptr_t resolve(struct abi_handle handle)
{
	return handle.symbol ? (intptr_t)dlsym(RTLD_DEFAULT, handle.symbol)
			     : (intptr_t)handle.value;
}

/* A build makes null those datatypes that its compilers lack. */
static void compare_datatype(const char *name, intptr_t in_table, intptr_t in_header)
{
	if (in_header != resolve(ABI.handles[HANDLE_DATATYPE_NULL]))
		compare(name, in_table, in_header);
}

#define BITS(handle) \
	((intptr_t)((uintptr_t)(handle) & \
		    (UINTPTR_MAX >> 8 * (sizeof(uintptr_t) - ABI.handle_size))))
#define CONSTANT(name) compare("MPI_" #name, ABI.constants.name, MPI_##name);
#define NAMED(name) compare("MPI_" #name, resolve(ABI.handles[HANDLE_##name]), BITS(MPI_##name));
#define OPERATION(name) compare("MPI_" #name, resolve(ABI.ops[OP_##name]), BITS(MPI_##name));
#define DATATYPE(name, family) \
	compare_datatype("MPI_" #name, resolve(ABI.datatypes[TYPE_##name]), BITS(MPI_##name));
#define SIZE(type, size) compare("the size of " #type, (intptr_t)(size), sizeof(type));
#define CALL(name, ...) \
	compare("the presence of PMPI_" #name, true, dlsym(RTLD_DEFAULT, "PMPI_" #name) != NULL);

static void compare_types(void)
{
	SIZE(MPI_Comm, ABI.handle_size)
	SIZE(MPI_Datatype, ABI.handle_size)
	SIZE(MPI_Errhandler, ABI.handle_size)
	SIZE(MPI_Group, ABI.handle_size)
	SIZE(MPI_Info, ABI.handle_size)
	SIZE(MPI_Op, ABI.handle_size)
	SIZE(MPI_Request, ABI.handle_size)
	SIZE(MPI_Win, ABI.handle_size)
	SIZE(MPI_Aint, sizeof(int64_t))
	SIZE(MPI_Count, sizeof(int64_t))
	compare("whether a status fits", true, sizeof(MPI_Status) <= sizeof(struct status));
	compare("MPI_SUCCESS", 0, MPI_SUCCESS);
	compare("MPI_BOTTOM", 0, (intptr_t)MPI_BOTTOM);
}

int main(void)
{
	char version[MPI_MAX_LIBRARY_VERSION_STRING];
	int length;

	MPI_Get_library_version(version, &length);
	ABI_CONSTANTS(CONSTANT)
	ABI_HANDLES(NAMED)
	ABI_OPS(OPERATION)
	ABI_DATATYPES(DATATYPE)
	LIBRARY_CALLS(CALL)
	compare_types();
#if defined(MPICH_NUMVERSION) && MPICH_NUMVERSION >= 40300000
	compare("MPIX_ASYNC_NOPROGRESS", MPICH_ASYNC_GOES_ON, MPIX_ASYNC_NOPROGRESS);
	compare("MPIX_ASYNC_DONE", MPICH_ASYNC_IS_DONE, MPIX_ASYNC_DONE);
	compare("MPIX_STREAM_NULL", MPICH_NULL_STREAM, MPIX_STREAM_NULL);
#endif
	printf("%d of %d agree with %.20s\n", checks - failures, checks, version);
	return failures != 0;
}
