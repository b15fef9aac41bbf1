/* Threads that race here find the same. */
#include "util/mpi/front/export.h"

#include "util/mpi/window/job.h"

__attribute__((noinline)) void *export_tool(struct definitions *definitions)
{
	if (!definitions->tool) {
		job_prepare();
		definitions->tool = library_tool(definitions->name + 1);
		definitions->is_unwrapped = !definitions->tool;
	}
	return definitions->tool;
}

__attribute__((noinline)) void *export_library(struct definitions *definitions)
{
	if (!definitions->library) {
		job_prepare();
		definitions->library = library_symbol(definitions->name);
		if (!definitions->library)
			error_abort("the program calls %s, which its MPI library lacks",
				    definitions->name + 1);
	}
	return definitions->library;
}
