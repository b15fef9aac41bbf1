/* Modules and streams. Each stream is a thread, which starts every kernel a little late. */
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "fabtests/mock/cuda/mock.h"
#include "util/common/random.h"

enum {
	QUEUE_SIZE = 1024,
	FUNCTIONS_MAX = 8,
	DELAY_MICROSECONDS_MAX = 40,
};

struct CUfunc_st {
	CUmodule module;
	const struct mock_kernel *kernel;
};

struct CUmod_st {
	CUmodule older;
	unsigned long long context_id;
	const char *ptx;
	int target;
	struct CUfunc_st functions[FUNCTIONS_MAX];
};

struct CUstream_st {
	CUcontext context;
	unsigned long long context_id;
	pthread_t thread;
	/* Guards the rest. */
	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct {
		const struct mock_kernel *kernel;
		struct mock_launch launch;
	} queue[QUEUE_SIZE];
	uint64_t launched, finished;
	/* Reported once, so that a test can go on. */
	CUresult injected_error;
	bool destroyed;
};

static atomic_bool held;

/* None is freed, so that the use of one that an unload or a reset has ended is caught. */
static _Atomic CUmodule newest_module;

void mock_cuda_hold(bool hold)
{
	held = hold;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
	const char *target = strstr(image, ".target sm_");
	int number = target ? (int)strtol(target + strlen(".target sm_"), NULL, 10) : 0;

	ENTER(mock_enter_idle, context);
	if (!number || number > context->capability)
		return CUDA_ERROR_INVALID_PTX;
	*module = calloc(1, sizeof(**module));
	**module = (struct CUmod_st){.context_id = context->id, .ptx = image, .target = number};
	(*module)->older = atomic_exchange(&newest_module, *module);
	mock_objects++;
	return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
	const char *entry = strstr(module->ptx, name);

	ENTER(mock_enter_idle, context);
	for (size_t i = 0; entry && mock_kernels[i].name; i++) {
		if (strcmp(mock_kernels[i].name, name) != 0)
			continue;
		module->functions[i] = (struct CUfunc_st){module, &mock_kernels[i]};
		*function = &module->functions[i];
		return CUDA_SUCCESS;
	}
	return CUDA_ERROR_NOT_FOUND;
}

CUresult cuModuleUnload(CUmodule module)
{
	ENTER(mock_enter_idle, context);
	/* A real driver would be using freed memory. */
	if (module->context_id != context->id)
		abort();
	module->context_id = 0;
	mock_objects--;
	return CUDA_SUCCESS;
}

static CUresult run_next(CUstream stream)
{
	const struct mock_kernel *kernel = stream->queue[stream->finished % QUEUE_SIZE].kernel;
	struct mock_launch *launch = &stream->queue[stream->finished % QUEUE_SIZE].launch;

	usleep((useconds_t)random_below(&launch->seed, DELAY_MICROSECONDS_MAX));
	while (held && kernel == mock_kernels)
		usleep(DELAY_MICROSECONDS_MAX);
	if (mock_fails("kernel"))
		return CUDA_ERROR_LAUNCH_FAILED;
	mock_begin_kernel(stream->context);
	if (!stream->context->error)
		kernel->run(launch);
	return CUDA_SUCCESS;
}

static void *run_stream(void *argument)
{
	CUstream stream = argument;

	prctl(PR_SET_TIMERSLACK, 1);
	pthread_mutex_lock(&stream->lock);
	while (!stream->destroyed || stream->finished < stream->launched) {
		CUresult error;

		if (stream->finished == stream->launched) {
			pthread_cond_wait(&stream->changed, &stream->lock);
			continue;
		}
		pthread_mutex_unlock(&stream->lock);
		error = run_next(stream);
		pthread_mutex_lock(&stream->lock);
		stream->injected_error = error ? error : stream->injected_error;
		stream->finished++;
		stream->context->busy--;
		pthread_cond_broadcast(&stream->changed);
	}
	pthread_mutex_unlock(&stream->lock);
	return NULL;
}

CUresult cuStreamCreateWithPriority(CUstream *result, unsigned int flags, int priority)
{
	CUstream stream;

	ENTER(mock_enter_idle, context);
	/* Any other would wait for the application's default stream. */
	if (flags != CU_STREAM_NON_BLOCKING)
		return CUDA_ERROR_INVALID_VALUE;
	stream = calloc(1, sizeof(*stream));
	stream->context = context;
	stream->context_id = context->id;
	pthread_mutex_init(&stream->lock, NULL);
	pthread_cond_init(&stream->changed, NULL);
	pthread_create(&stream->thread, NULL, run_stream, stream);
	mock_objects++;
	*result = stream;
	return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned int flags)
{
	return cuStreamCreateWithPriority(stream, flags, 0);
}

CUresult cuStreamDestroy(CUstream stream)
{
	ENTER(mock_enter, context);
	if (stream->context_id != context->id)
		abort();
	pthread_mutex_lock(&stream->lock);
	stream->destroyed = true;
	pthread_cond_broadcast(&stream->changed);
	pthread_mutex_unlock(&stream->lock);
	pthread_join(stream->thread, NULL);
	free(stream);
	mock_objects--;
	return CUDA_SUCCESS;
}

static CUresult look_at(CUstream stream, CUcontext context, bool waits)
{
	CUresult ret = mock_check_capture();

	if (ret || stream->context_id != context->id)
		return ret ? ret : CUDA_ERROR_INVALID_HANDLE;
	pthread_mutex_lock(&stream->lock);
	while (waits && stream->finished < stream->launched)
		pthread_cond_wait(&stream->changed, &stream->lock);
	ret = CUDA_ERROR_NOT_READY;
	if (stream->finished == stream->launched) {
		ret = stream->injected_error ? stream->injected_error : context->error;
		stream->injected_error = CUDA_SUCCESS;
	}
	pthread_mutex_unlock(&stream->lock);
	return ret;
}

CUresult cuStreamQuery(CUstream stream)
{
	ENTER(mock_enter, context);
	return look_at(stream, context, false);
}

/* Work on the default stream is done before its call returns. */
CUresult cuStreamSynchronize(CUstream stream)
{
	ENTER(mock_enter, context);
	mock_count_wait();
	return stream ? look_at(stream, context, true) : CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void)
{
	ENTER(mock_enter_idle, context);
	return context->error;
}

CUresult cuLaunchKernel(CUfunction function, unsigned int grid_x, unsigned int grid_y,
			unsigned int grid_z, unsigned int block_x, unsigned int block_y,
			unsigned int block_z, unsigned int shared_size, CUstream stream,
			void **parameters, void **extra)
{
	struct mock_launch launch = {grid_x, block_x, function->module->target, 0, {0}};

	ENTER(mock_enter, context);
	if (!stream || stream->context_id != context->id ||
	    function->module->context_id != context->id)
		return CUDA_ERROR_INVALID_HANDLE;
	memcpy(launch.parameter, parameters[0], function->kernel->parameter_size);

	pthread_mutex_lock(&stream->lock);
	if (stream->launched - stream->finished == QUEUE_SIZE)
		abort();
	launch.seed = stream->launched;
	stream->queue[stream->launched % QUEUE_SIZE].kernel = function->kernel;
	stream->queue[stream->launched++ % QUEUE_SIZE].launch = launch;
	context->busy++;
	pthread_cond_broadcast(&stream->changed);
	pthread_mutex_unlock(&stream->lock);
	return CUDA_SUCCESS;
}
