/* The commands' own use of a GPU, apart from any provider's. A failure ends the process. */
#ifndef UTIL_GPU_GPU_H
#define UTIL_GPU_GPU_H

#include <stdbool.h>
#include <stddef.h>

#include "util/gpu/racer.h"

struct gpu {
	/* Zeroed. It lasts as long as the process. */
	void *(*allocate)(size_t size);
	/* These have finished when they return. They do not wait for the racer. */
	void (*upload)(void *to, const void *from, size_t size);
	void (*download)(void *to, const void *from, size_t size);

	void (*start_racer)(struct racer_script script);
	bool (*racer_has_finished)(void);
};

/* Uses the first visible device. Returns NULL, and why, if there is none. */
const struct gpu *gpu_open(const char **reason);

#endif
