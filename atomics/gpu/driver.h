/*
 * What the provider needs from a GPU's driver. Calls return 0, or an error of the driver's own
 * that `explain` puts in words. They leave the calling thread's current context as it was.
 */
#ifndef RT_ATOMICS_GPU_DRIVER_H
#define RT_ATOMICS_GPU_DRIVER_H

#include <stdbool.h>
#include <stddef.h>

#include "atomics/gpu/command.h"

enum rt_memory_kind {
	RT_MEMORY_UNKNOWN,
	RT_MEMORY_PINNED,
	RT_MEMORY_DEVICE,
	RT_MEMORY_MANAGED,
};

struct rt_gpu_context {
	void *handle;
	/* A handle may be used again after its context is destroyed, but an id is not. */
	unsigned long long id;
	int device;
};

/* The allocation that holds an address. Only device and managed memory have more than a kind. */
struct rt_allocation {
	enum rt_memory_kind kind;
	struct rt_gpu_context context;
	uintptr_t start;
	size_t length;
};

struct rt_gpu_device {
	char name[64];
	/* Such as 0000:3b:00.0. */
	char bus_id[16];
	/* Such as 90. */
	int capability;
	/* One bit for each datatype that it can update atomically. */
	uint32_t datatypes;
};

/* The kernel, loaded into one of the application's contexts. Constant while open. */
struct rt_gpu {
	const struct rt_gpu_driver *driver;
	struct rt_gpu_context context;
	struct rt_gpu_device device;
	void *module;
	void *function;
};

/* A stream of the provider's own, and host memory that its kernels can reach. */
struct rt_gpu_stream {
	const struct rt_gpu *gpu;
	void *handle;
	void *memory;
	uint64_t memory_on_device;
};

/* Opening and closing can wait for the application's running kernels. Nothing else waits. */
struct rt_gpu_driver {
	int device_count;
	/* One bit for each datatype that all of them can update. */
	uint32_t datatypes;
	const char *(*explain)(int error);
	int (*describe)(int device, struct rt_gpu_device *description);
	/* The device of the calling thread's context, or -1. */
	int (*current_device)(void);
	/* Also makes the application's synchronous copies to it finish before they return. */
	int (*adopt)(uintptr_t address, struct rt_allocation *allocation);

	int (*open)(struct rt_gpu *gpu, const struct rt_gpu_context *context);
	void (*close)(struct rt_gpu *gpu);
	/* False once the application has destroyed the context. */
	bool (*is_alive)(const struct rt_gpu *gpu);
	/* `memory` is whole pages. */
	int (*open_stream)(struct rt_gpu_stream *stream, const struct rt_gpu *gpu, void *memory,
			   size_t size);
	void (*close_stream)(struct rt_gpu_stream *stream);

	int (*launch)(struct rt_gpu_stream *stream, struct rt_gpu_launch launch,
		      unsigned int blocks);
	/* Returns false while a kernel is unfinished, and otherwise sets `*error`. */
	bool (*is_idle)(struct rt_gpu_stream *stream, int *error);
};

/*
 * Returns NULL unless this process has loaded and started the driver, before which it can have no
 * device memory. It does neither itself: that takes long, and does not survive a fork.
 */
const struct rt_gpu_driver *rt_gpu_driver_if_running(void);

/* Loads and starts it if need be. Returns NULL if there is no GPU to use. */
const struct rt_gpu_driver *rt_gpu_driver_start(void);

/* Why there is no GPU to use, or NULL if there is one or may yet be. It starts nothing. */
const char *rt_gpu_absence(void);

/* The running driver's `datatypes`, and until then those of the newest GPUs. */
uint32_t rt_gpu_datatypes(void);

#endif
