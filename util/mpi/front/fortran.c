/*
 * Fortran's bindings call C's functions, but for MPI_WIN_GET_ATTR. The library answers that for the
 * handle's own window, and the layer then corrects the value of a predefined attribute.
 */
#include "util/mpi/front/export.h"

#include "util/mpi/window/job.h"

/* In mpi_f08, `error` may be NULL. */
typedef void get_attribute_function(const int *win, const int *key, int64_t *value, void *is_set,
				    int *error);

static void correct(int win, int key, int64_t *value)
{
	const char *name = mpi.abi->window_from_fortran;
	handle_t (*from_fortran)(int) = name ? library_symbol(name) : NULL;
	struct window *window = export_enter(from_fortran ? from_fortran(win) : (handle_t)win);
	void *attribute;

	if (!window)
		return;
	attribute = window_attribute(window, key - mpi.abi->fortran_key_offset);
	if (attribute == &window->base)
		*value = (int64_t)(uintptr_t)window->base;
	else if (attribute == &window->bytes)
		*value = window->bytes;
	else if (attribute)
		*value = *(int *)attribute;
	lock_release();
}

static get_attribute_function *find(const char *name)
{
	get_attribute_function *function = library_other_symbol(name);

	job_prepare();
	if (!function)
		error_abort("the program calls %s, which its MPI library lacks", name);
	return function;
}

#define GET_ATTRIBUTE(name) \
	EXPORTED get_attribute_function name; \
	void name(const int *win, const int *key, int64_t *value, void *is_set, int *error) \
	{ \
		static get_attribute_function *_Atomic next; \
\
		if (!next) \
			next = find(#name); \
		next(win, key, value, is_set, error); \
		if (mpi.abi) \
			correct(*win, *key, value); \
	}

GET_ATTRIBUTE(mpi_win_get_attr)
GET_ATTRIBUTE(mpi_win_get_attr_)
GET_ATTRIBUTE(mpi_win_get_attr__)
GET_ATTRIBUTE(pmpi_win_get_attr)
GET_ATTRIBUTE(pmpi_win_get_attr_)
GET_ATTRIBUTE(pmpi_win_get_attr__)
GET_ATTRIBUTE(MPI_WIN_GET_ATTR)
GET_ATTRIBUTE(PMPI_WIN_GET_ATTR)
GET_ATTRIBUTE(mpi_win_get_attr_f08_)
GET_ATTRIBUTE(pmpi_win_get_attr_f08_)
GET_ATTRIBUTE(pmpir_win_get_attr_f08_)
