/* The processor may not touch the NIC's elements, so the target connects to its own NIC. */
#include "prov/device/loopback.h"

#include <assert.h>
#include <errno.h>
#include <rdma/fi_errno.h>
#include <sys/random.h>

#include "prov/base/log.h"
#include "prov/conn/link.h"
#include "prov/device/nic.h"
#include "prov/device/nic_region.h"
#include "prov/wireup/hello.h"

static void finish_first(struct rt_engine *engine, bool failed)
{
	struct rt_async_op *async =
		rt_container(rt_list_pop(&engine->loopback.async_ops), struct rt_async_op, node);
	struct rt_nic_region *nic_region = rt_nic_region_find(engine, async->region->key);

	nic_region->pieces--;
	nic_region->has_strays |= failed;
	rt_async_end(engine, async, failed ? NULL : async->saved);
}

static void task_finished(struct rt_nic_run *run, int error)
{
	finish_first(run->engine, error);
	rt_loopback_advance(run->engine);
}

static void fail_waiting(struct rt_engine *engine)
{
	while (!rt_list_empty(&engine->loopback.async_ops))
		finish_first(engine, true);
}

/* From the pass and not from a submission, which must not see its own async op finish. */
static void connect_to_self(struct rt_retry *retry)
{
	struct rt_loopback *loopback = rt_container(retry, struct rt_loopback, connecting);
	struct rt_engine *engine = loopback->run.engine;
	int ret = rt_hello_connect(engine, NULL, loopback->rail, &loopback->rail->contact,
				   RT_PURPOSE_LOOPBACK, &loopback->link);

	if (!ret)
		return;
	rt_warn("NIC %s cannot connect to itself: %s\n", loopback->run.nic->name,
		fi_strerror(-ret));
	fail_waiting(engine);
}

int rt_loopback_open(struct rt_engine *engine)
{
	struct rt_loopback *loopback = &engine->loopback;

	rt_list_init(&loopback->accepted);
	rt_list_init(&loopback->async_ops);
	for (size_t i = 0; i < engine->rails.count && engine->options.nic; i++)
		if (engine->rails.all[i]->candidate == engine->options.nic)
			loopback->rail = engine->rails.all[i];
	if (!loopback->rail)
		return 0;

	loopback->run = (struct rt_nic_run){
		.engine = engine, .nic = rt_nic_test(engine->options.nic), .finish = task_finished};
	rt_nic_init(&loopback->run);
	rt_list_init(&loopback->connecting.node);
	loopback->connecting.attempt = connect_to_self;
	loopback->datatypes = loopback->run.nic->datatypes;
	if (getentropy(&loopback->nonce, sizeof(loopback->nonce)))
		return -errno;
	loopback->nonce |= 1;
	return 0;
}

static void end_links(struct rt_engine *engine)
{
	struct rt_loopback *loopback = &engine->loopback;

	if (loopback->link)
		rt_link_end(engine, loopback->link);
	loopback->link = loopback->run.link = NULL;
	rt_list_each(node, &loopback->accepted)
		rt_link_end(engine, rt_container(node, struct rt_link, peer_node));
}

void rt_loopback_close(struct rt_engine *engine)
{
	struct rt_loopback *loopback = &engine->loopback;

	if (!loopback->rail)
		return;
	loopback->rail = NULL;
	rt_list_remove(&loopback->connecting.node);
	end_links(engine);
	rt_links_close_ended(engine);
	rt_nic_cancel(&loopback->run, -FI_ECANCELED);
	fail_waiting(engine);
	rt_nic_regions_close(engine);
}

/*
 * The async op's memory holds its operands and then any compare values. Results replace the
 * operands.
 */
static void start_first(struct rt_loopback *loopback)
{
	const struct rt_async_op *async =
		rt_list_first(&loopback->async_ops, struct rt_async_op, node);
	const struct rt_registration *registration =
		&rt_nic_region_find(loopback->run.engine, async->region->key)->registration;
	const struct rt_device_work *work = &async->work;
	struct rt_nic_task task = {
		.address = registration->address + (work->address - async->region->start),
		.key = registration->key,
		.count = work->length / rt_datatypes[work->datatype].size,
		.datatype = work->datatype,
		.op = work->op,
		.is_native =
			rt_nic_is_native(loopback->run.nic->native_ops, work->datatype, work->op),
		.operands = work->operand ? &loopback->operands : NULL,
		.compares = work->compare ? &loopback->compares : NULL,
		.results = work->fetches ? &loopback->results : NULL,
	};

	rt_cursor_set_one(&loopback->operands, async->saved, work->length);
	rt_cursor_set_one(&loopback->compares, (void *)work->compare, work->length);
	rt_cursor_set_one(&loopback->results, async->saved, work->length);
	loopback->run.link = loopback->link;
	rt_nic_start(&loopback->run, &task);
}

void rt_loopback_advance(struct rt_engine *engine)
{
	struct rt_loopback *loopback = &engine->loopback;

	if (!loopback->rail || loopback->run.is_busy || rt_list_empty(&loopback->async_ops))
		return;
	if (!loopback->link)
		rt_retry_later(engine, &loopback->connecting);
	else if (loopback->link->is_up)
		start_first(loopback);
}

bool rt_loopback_submit(struct rt_engine *engine, const struct rt_async_op *model)
{
	struct rt_async_op *async = rt_async_begin(engine, model, true);

	rt_assert_held(&engine->lock);
	assert(engine->loopback.rail);
	if (!async)
		return false;
	rt_nic_region_find(engine, async->region->key)->pieces++;
	rt_list_append(&engine->loopback.async_ops, &async->node);
	rt_loopback_advance(engine);
	return true;
}

void rt_loopback_lose_link(struct rt_engine *engine, int error)
{
	struct rt_loopback *loopback = &engine->loopback;
	bool never_worked = loopback->link && !loopback->link->is_up;

	rt_warn("NIC %s lost its link to itself: %s\n", loopback->run.nic->name,
		fi_strerror(-error));
	end_links(engine);
	if (never_worked && !loopback->run.is_busy)
		fail_waiting(engine);
	rt_loopback_advance(engine);
}
