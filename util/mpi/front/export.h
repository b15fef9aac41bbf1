/*
 * Defines MPI's functions under both their names. Another tool that wraps the MPI_ name is still
 * called, and the layer does its work when that calls the PMPI_ name.
 */
#ifndef UTIL_MPI_FRONT_EXPORT_H
#define UTIL_MPI_FRONT_EXPORT_H

#include <stdatomic.h>

#include "util/mpi/abi/error.h"
#include "util/mpi/trace/events.h"
#include "util/mpi/transport/lock.h"
#include "util/mpi/window/window.h"

#define EXPORTED __attribute__((visibility("default")))
#define FLATTEN __attribute__((flatten))

/* A function's other definitions, which are found at its first call. */
struct definitions {
	const char *name;
	/* It has been found that no tool has one. */
	atomic_bool is_unwrapped;
	void *_Atomic tool;
	void *_Atomic library;
};

void *export_tool(struct definitions *definitions);

/* Ends the process if the library has none. */
void *export_library(struct definitions *definitions);

/* In the body of an EXPORT: the library's own function, which takes the same arguments. */
#define LIBRARY(name) ((__typeof__(PMPI_##name) *)export_library(&definitions_##name))

/* The function's body follows. A trace leaves it out. */
#define EXPORT(name, parameters, arguments) \
	DECLARE_EXPORT(name, parameters) \
	FLATTEN int PMPI_##name parameters \
	{ \
		return serve_##name arguments; \
	} \
	DEFINE_EXPORT(name, parameters, arguments)

/* The same for a call that a trace has. `event` describes one that has succeeded. */
#define EXPORT_WITH_EVENT(name, parameters, arguments, event) \
	DECLARE_EXPORT(name, parameters) \
	static __attribute__((cold, noinline)) int trace_##name parameters \
	{ \
		bool has_entered = log_enter(#name); \
		int ret = serve_##name arguments; \
\
		if (has_entered) { \
			log_return(); \
			if (!ret) \
				event; \
			log_leave(); \
		} \
		return ret; \
	} \
	FLATTEN int PMPI_##name parameters \
	{ \
		if (__builtin_expect(log_is_open, false)) \
			return trace_##name arguments; \
		return serve_##name arguments; \
	} \
	DEFINE_EXPORT(name, parameters, arguments)

#define DECLARE_EXPORT(name, parameters) \
	static struct definitions definitions_##name = {"PMPI_" #name, false, NULL, NULL}; \
	static inline __attribute__((always_inline)) int serve_##name parameters; \
	EXPORTED int PMPI_##name parameters; \
	EXPORTED int MPI_##name parameters;

#define DEFINE_EXPORT(name, parameters, arguments) \
	static __attribute__((cold, noinline)) int wrap_##name parameters \
	{ \
		__typeof__(PMPI_##name) *tool = export_tool(&definitions_##name); \
\
		return (tool ? tool : PMPI_##name)arguments; \
	} \
	int MPI_##name parameters \
	{ \
		if (atomic_load_explicit(&definitions_##name.is_unwrapped, memory_order_relaxed)) \
			return PMPI_##name arguments; \
		return wrap_##name arguments; \
	} \
	static inline int serve_##name parameters

/* Returns with the layer's lock if the layer serves the window, and otherwise NULL. */
static inline struct window *export_enter(handle_t handle)
{
	struct window *window;

	lock_take();
	window = window_find(handle & mpi.handle_mask);
	if (!window)
		lock_release();
	return window;
}

static inline int export_leave(const struct window *window, const char *call, int ret)
{
	handle_t handle = window->handle;

	lock_release();
	return ret ? error_raise(handle, call, ret) : 0;
}

/* A function with a parameter `win`. `work` is an expression that has `window`. */
#define EXPORT_ON_WINDOW(name, parameters, arguments, work) \
	EXPORT_SYNCHRONIZATION(name, parameters, arguments, work, event_access(win, -1))

#define EXPORT_SYNCHRONIZATION(name, parameters, arguments, work, event) \
	EXPORT_WITH_EVENT(name, parameters, arguments, event) \
	{ \
		struct window *window = export_enter(win); \
\
		return window ? export_leave(window, "MPI_" #name, work) \
			      : LIBRARY(name) arguments; \
	}

#define MASKED(handle) ((handle)&mpi.handle_mask)

#endif
