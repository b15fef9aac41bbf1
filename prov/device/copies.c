/* Copies local buffers. Host memory is copied at once, and device memory by async ops. */
#include "prov/device/copies.h"

#include "prov/device/gpu_queue.h"

void rt_copies_finish(struct rt_engine *engine, const struct rt_async_op *async, const void *result)
{
	struct rt_copies *copies = async->copy.copies;

	if (!result)
		copies->failed = true;
	else if (async->copy.to)
		memcpy(async->copy.to, result, async->work.length);
	if (!--copies->pending)
		copies->settled(engine, copies);
}

static void submit(struct rt_engine *engine, unsigned int place, struct iovec run,
		   struct rt_async_op *async)
{
	async->work.address = (uintptr_t)run.iov_base;
	async->work.length = run.iov_len;
	async->work.datatype = RT_GPU_BYTES;
	async->finish = rt_copies_finish;
	if (rt_gpu_queues_submit(engine, place, async))
		async->copy.copies->pending++;
	else
		async->copy.copies->failed = true;
}

void rt_copies_scatter(struct rt_engine *engine, struct rt_copies *copies, struct rt_peer *peer,
		       struct rt_cursor *cursor, union rt_places places, const void *from,
		       size_t length)
{
	struct rt_async_op async = {.work.op = FI_ATOMIC_WRITE,
				    .peer = peer,
				    .from_record = true,
				    .copy.copies = copies};

	for (size_t done = 0; done < length;) {
		struct iovec run = rt_cursor_next(cursor, rt_min(length - done, RT_GPU_WORK_MAX));

		async.work.operand = (const char *)from + done;
		if (places.of[cursor->index])
			submit(engine, places.of[cursor->index], run, &async);
		else
			memcpy(run.iov_base, async.work.operand, run.iov_len);
		done += run.iov_len;
	}
}

void rt_copies_gather(struct rt_copies *copies, struct rt_peer *peer, struct rt_cursor *cursor,
		      union rt_places places, void *to, size_t length)
{
	struct rt_async_op async = {.work = {.op = FI_ATOMIC_READ, .fetches = true},
				    .peer = peer,
				    .copy.copies = copies};

	for (size_t done = 0; done < length;) {
		struct iovec run = rt_cursor_next(cursor, rt_min(length - done, RT_GPU_WORK_MAX));

		async.copy.to = (char *)to + done;
		if (places.of[cursor->index])
			submit(peer->engine, places.of[cursor->index], run, &async);
		else
			memcpy(async.copy.to, run.iov_base, run.iov_len);
		done += run.iov_len;
	}
}
