/* What the parts of the stand-in share. */
#ifndef FABTESTS_MOCK_CUDA_MOCK_H
#define FABTESTS_MOCK_CUDA_MOCK_H

#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include <pthread.h>
#include <stdatomic.h>

#include "fabtests/mock/cuda/controls.h"
#include "fabtests/mock/cuda/kernels.h"

/* The driver fixes every signature. */
#pragma GCC diagnostic ignored "-Wunused-parameter"

struct CUctx_st {
	int device;
	int capability;
	/* 0 while it is not active. */
	_Atomic unsigned long long id;
	/* After a fault, every call in the context fails with it. */
	_Atomic CUresult error;
	/* Kernels launched and not finished. */
	atomic_int busy;
};

extern _Atomic int64_t mock_objects;

bool mock_fails(const char *function);

/* Ends the process unless cuInit has been called. The driver would refuse the call. */
void mock_require_start(const char *function);

/* Checks that the thread has a usable context, and that no failure is due. */
CUresult mock_enter(const char *function, CUcontext *context);

/* The same, and then waits for the context's kernels. */
CUresult mock_enter_idle(const char *function, CUcontext *context);

void mock_count_wait(void);

/* A call that is not allowed during a graph capture spoils it, unless the thread is relaxed. */
CUresult mock_check_capture(void);

/* A kernel of this context starts on this thread. */
void mock_begin_kernel(CUcontext context);

void mock_free_all(CUcontext context);

#define ENTER(how, context) \
	CUcontext context; \
	CUresult entry_error = how(__func__, &(context)); \
\
	if (entry_error) \
	return entry_error

#endif
