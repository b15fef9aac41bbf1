/* Operations through a handle on the target's mapped region. They leave nothing in flight. */
#include "util/bench/worker.h"

void at_once_prepare(struct worker *worker)
{
	int ret;

	do
		ret = worker->mapped_ops->open(worker->ep, worker->peer, worker->peer_memory.key,
					       &worker->handle);
	while (ret == -FI_EAGAIN);
	if (ret)
		worker_give_up(worker, ret == -FI_EOPNOTSUPP ? OUTCOME_UNSUPPORTED : OUTCOME_FAILED,
			       "cannot open a handle: %s", fi_strerror(-ret));
}

static int call(struct worker *worker, uint64_t *fetched)
{
	const struct fi_ratchet_mapped_ops *ops = worker->mapped_ops;
	enum action action = worker->bench_case->action;
	uint64_t address = worker->peer_memory.address;
	size_t size = worker->bench_case->size;

	if (action == ACTION_FETCH_ADD || action == ACTION_SUM)
		return ops->atomic(worker->handle, address, FI_UINT64, FI_SUM,
				   size / sizeof(uint64_t), worker->data, NULL,
				   action == ACTION_FETCH_ADD ? fetched : NULL);
	if (action == ACTION_WRITE)
		return ops->write(worker->handle, address, worker->data, size);
	if (action == ACTION_READ)
		return ops->read(worker->handle, address, worker->data, size);
	if (worker->has_rows)
		return ops->atomic_strided(worker->handle, &worker->rows_call);
	return ops->atomic(worker->handle, address, FI_DOUBLE, FI_SUM, size / sizeof(double),
			   worker->data, NULL, NULL);
}

void at_once_operate(struct worker *worker, size_t count)
{
	while (count) {
		uint64_t fetched = 0;
		int ret = call(worker, &fetched);

		if (ret && ret != -FI_EAGAIN)
			worker_give_up(worker, OUTCOME_FAILED, "a handle's call: %s",
				       fi_strerror(-ret));
		worker->fetched_total += fetched;
		count -= !ret;
	}
}
