/*
 * The baseline for device memory: copy the elements out, add, and copy them back. It has no
 * transport, so no provider that works this way can be faster.
 */
#include "util/bench/worker.h"

void copy_back_operate(struct worker *worker)
{
	size_t size = worker->bench_case->size;
	uint64_t *words = (uint64_t *)(worker->data + size);

	worker->gpu->download(words, worker->device_data, size);
	if (worker->bench_case->action == ACTION_FETCH_ADD)
		worker->fetched_total += *words;
	if (worker->bench_case->action != ACTION_SUM_DOUBLES)
		for (size_t i = 0; i < size / sizeof(*words); i++)
			words[i] += ((uint64_t *)worker->data)[i];
	else
		for (size_t i = 0; i < size / sizeof(double); i++)
			((double *)words)[i] += ((double *)worker->data)[i];
	worker->gpu->upload(worker->device_data, words, size);
}
