/*
 * A stand-in for libcuda.so.1, which runs the project's kernels on threads of the host. Its device
 * addresses fault if the host touches them, it checks contexts and bounds, its streams run late,
 * and the calls that wait for running kernels on a real GPU wait here too.
 *
 *   MOCK_CUDA_ANNOUNCE  if set, it says on stderr that it is loaded
 *   MOCK_CUDA_DEVICES   compute capabilities, such as "90,80"; the default is "90,90"
 *   MOCK_CUDA_FAIL      a function that always fails
 *   MOCK_CUDA_TORN      if set, the provider's additions are a load and a later store
 *
 * These controls are weak, so that a test finds them NULL under the real driver.
 */
#ifndef FABTESTS_MOCK_CUDA_CONTROLS_H
#define FABTESTS_MOCK_CUDA_CONTROLS_H

#include <stdbool.h>
#include <stdint.h>

#define MOCK_CONTROL __attribute__((weak, visibility("default")))

/* While held, the provider's kernel does not start, as on a device that is full. */
MOCK_CONTROL void mock_cuda_hold(bool held);

/* The function fails once, after `skipped` more calls. "kernel" fails a kernel as it runs. */
MOCK_CONTROL void mock_cuda_fail(const char *function, unsigned int skipped);

/* How many calls there have been of the functions that can wait for the device. */
MOCK_CONTROL uint64_t mock_cuda_waits(void);

/* Modules, streams and registered host ranges that have not been released. */
MOCK_CONTROL int64_t mock_cuda_objects(void);

#endif
