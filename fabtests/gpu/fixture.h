/* The test fixture's GPU side. The same tests run on a real driver and on the stand-in. */
#ifndef FABTESTS_GPU_FIXTURE_H
#define FABTESTS_GPU_FIXTURE_H

#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include "fabtests/common/fixture.h"
#include "fabtests/mock/cuda/controls.h"

#define ANY_ACCESS (FI_SEND | FI_RECV | FI_READ | FI_WRITE | REMOTE_ACCESS)

/* Registered memory. Only the functions below may touch what is at `address`. */
struct buffer {
	uint8_t *address;
	void *descriptor;
	uint64_t key;
};

extern const struct node_options with_hmem;

/* Makes the device's primary context the thread's current one. Skips the test if there is none. */
void use_device(int device);

/* Zeroed memory on the current device, which lasts until gpu_fixture_close. */
uint8_t *device_memory(size_t size);

int try_to_register(struct node *node, void *memory, size_t size, enum fi_hmem_iface iface,
		    struct buffer *buffer);
struct buffer device_buffer(struct node *node, size_t size);

void upload(void *to, const void *from, size_t size);
void download(void *to, const void *from, size_t size);
uint64_t device_word(const void *address);

/* Fills device memory as fill_randomly does, and returns a copy in host memory. */
uint8_t *fill_device(void *address, size_t size, uint64_t seed);
void assert_device_equal(const void *address, const void *expected, size_t size);

/* Starts a kernel of application.cu beside the provider's, or skips the test if that cannot be. */
void start_kernel(const char *name, void *memory);
void await_kernel(void);

int gpu_fixture_start(void **state);
int gpu_fixture_open(void **state);
int gpu_fixture_close(void **state);

#define gpu_test(function) \
	cmocka_unit_test_setup_teardown(function, gpu_fixture_open, gpu_fixture_close)
#define bare_gpu_test(function) \
	cmocka_unit_test_setup_teardown(function, gpu_fixture_start, gpu_fixture_close)

#endif
