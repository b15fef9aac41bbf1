/* MPI's calls that start and end a job, and that make, describe and free windows. */
#include "util/mpi/front/export.h"

#include "util/mpi/window/create.h"
#include "util/mpi/window/epoch.h"
#include "util/mpi/window/job.h"
#include "util/mpi/window/request.h"

static int after_init(int ret)
{
	if (!ret)
		job_start();
	return ret;
}

EXPORT(Init, (int *count, char ***arguments), (count, arguments))
{
	return after_init(LIBRARY(Init)(count, arguments));
}

EXPORT(Init_thread, (int *count, char ***arguments, int wanted, int *level),
       (count, arguments, wanted, level))
{
	return after_init(LIBRARY(Init_thread)(count, arguments, wanted, level));
}

EXPORT(Finalize, (void), ())
{
	int ret;

	events_finish();
	job_wind_down();
	ret = LIBRARY(Finalize)();
	job_end();
	return ret;
}

EXPORT(Session_init, (handle_t info, handle_t handler, void *session), (info, handler, session))
{
	int ret = LIBRARY(Session_init)(info, handler, session);

	if (!ret)
		job_enter_session();
	return ret;
}

EXPORT(Session_finalize, (void *session), (session))
{
	int ret;

	job_wind_down();
	ret = LIBRARY(Session_finalize)(session);
	if (!ret)
		job_end();
	return ret;
}

static void event_creation(handle_t comm, const void *win)
{
	bool is_served = export_enter(handle_load(win, 0));

	if (is_served)
		lock_release();
	event_window_made(comm, handle_load(win, 0), is_served);
}

/* The handle may have been a served window's, which another thread is still freeing. */
static int after_declining(int ret, const void *win)
{
	struct window *dying = !ret && mpi.abi ? export_enter(handle_load(win, 0)) : NULL;

	if (dying) {
		window_remove(dying);
		lock_release();
	}
	return ret;
}

#define CREATION(name, parameters, arguments, ...) \
	EXPORT_WITH_EVENT(name, parameters, arguments, event_creation(comm, win)) \
	{ \
		int ret; \
\
		return window_create((struct window_call){__VA_ARGS__, info, comm, win}, &ret) \
			       ? ret \
			       : after_declining(LIBRARY(name) arguments, win); \
	}

#define ALLOCATION(name, unit_t, flavor) \
	CREATION(name, \
		 (int64_t size, unit_t unit, handle_t info, handle_t comm, void *base, void *win), \
		 (size, unit, info, comm, base, win), flavor, base, size, unit)

#define WITH_UNIT(suffix, unit_t) \
	CREATION(Win_create##suffix, \
		 (void *base, int64_t size, unit_t unit, handle_t info, handle_t comm, void *win), \
		 (base, size, unit, info, comm, win), FLAVOR_CREATE, base, size, unit) \
	ALLOCATION(Win_allocate##suffix, unit_t, FLAVOR_ALLOCATE) \
	ALLOCATION(Win_allocate_shared##suffix, unit_t, FLAVOR_SHARED) \
	EXPORT_ON_WINDOW(Win_shared_query##suffix, \
			 (handle_t win, int rank, int64_t *size, unit_t *unit, void *base), \
			 (win, rank, size, unit, base), \
			 query_shared(window, rank, size, unit, sizeof(*unit), base))

static int query_shared(const struct window *window, int rank, int64_t *size, void *unit,
			size_t unit_size, void *base)
{
	int64_t large_unit;
	int ret;

	if (!size || !unit || !base)
		return FAIL(ARG, "there is no place for a result");
	ret = window_shared_query(window, rank, size, &large_unit, base);
	if (!ret)
		memcpy(unit, &large_unit, unit_size);
	return ret;
}

static int set_info(struct window *window, handle_t info)
{
	hints_read(&window->hints, info);
	return 0;
}

EXPORT_WITH_EVENT(Win_set_name, (handle_t win, const char *name), (win, name),
		  event_window_named(win, name))
{
	return LIBRARY(Win_set_name)(win, name);
}

/* Its event needs the handle, which it clears. */
EXPORT_WITH_EVENT(Win_free, (void *win), (win), (void)0)
{
	struct window *window = win && mpi.abi ? export_enter(handle_load(win, 0)) : NULL;
	int ret;

	if (win && log_is_in_call() && !log_call.window)
		event_fence(handle_load(win, 0));
	if (!window)
		return LIBRARY(Win_free)(win);
	ret = epoch_close_window(window);
	requests_advance();
	ret = export_leave(window, "MPI_Win_free", ret);
	return ret ? ret : window_free(window, win);
}

/* All but the base are given by their address. */
EXPORT(Win_get_attr, (handle_t win, int key, void *value, int *is_set), (win, key, value, is_set))
{
	struct window *window = value && is_set ? export_enter(win) : NULL;
	void *attribute = window ? window_attribute(window, key) : NULL;

	if (window)
		lock_release();
	if (!attribute)
		return LIBRARY(Win_get_attr)(win, key, value, is_set);
	*(void **)value = key == MPI(WIN_BASE) ? window->base : attribute;
	*is_set = 1;
	return 0;
}

/* clang-format off */
WITH_UNIT(, int)
WITH_UNIT(_c, int64_t)

CREATION(Win_create_dynamic, (handle_t info, handle_t comm, void *win), (info, comm, win),
	 FLAVOR_DYNAMIC, NULL, 0, 1)

EXPORT_ON_WINDOW(Win_attach, (handle_t win, void *base, int64_t size), (win, base, size),
		 window_attach(window, base, size))
EXPORT_ON_WINDOW(Win_detach, (handle_t win, const void *base), (win, base),
		 window_detach(window, base))
EXPORT_ON_WINDOW(Win_get_group, (handle_t win, void *group), (win, group),
		 window_get_group(window, group))
EXPORT_ON_WINDOW(Win_set_info, (handle_t win, handle_t info), (win, info),
		 set_info(window, MASKED(info)))
EXPORT_ON_WINDOW(Win_get_info, (handle_t win, void *info), (win, info),
		 hints_write(&window->hints, info))
/* clang-format on */
