/* One test at a time, on a thread that lasts no longer. */
#include "prov/device/tester.h"

#include "prov/base/spawn.h"
#include "prov/device/nic.h"

static void *run(void *argument)
{
	struct rt_tester *tester = argument;

	atomic_store(&tester->result, rt_nic_test(tester->rail->candidate));
	return NULL;
}

void rt_tester_settle(struct rt_tester *tester)
{
	if (!tester->rail)
		return;
	pthread_join(tester->thread, NULL);
	tester->nics[tester->rail->index] = atomic_exchange(&tester->result, NULL);
	tester->rail = NULL;
}

const struct rt_nic *rt_tester_ask(struct rt_engine *engine, const struct rt_rail *rail)
{
	static const struct rt_nic untested = {.verdict = "there was no thread to test it"};
	struct rt_tester *tester = &engine->tester;

	rt_assert_held(&engine->lock);
	if (rail == engine->loopback.rail)
		return engine->loopback.run.nic;
	if (atomic_load(&tester->result))
		rt_tester_settle(tester);
	if (tester->nics[rail->index] || tester->rail)
		return tester->nics[rail->index];
	tester->rail = rail;
	if (!rt_spawn(&tester->thread, run, tester))
		return NULL;
	tester->rail = NULL;
	return &untested;
}
