/* A small unordered array. */
#include "prov/state/engine_set.h"

#include <rdma/fi_errno.h>
#include <stdlib.h>

#include "prov/state/engine.h"

static size_t index_of(const struct rt_roster *roster, const struct rt_engine *engine)
{
	size_t index = 0;

	while (index < roster->count && roster->engines[index] != engine)
		index++;
	return index;
}

static int append(struct rt_roster *roster, struct rt_engine *engine)
{
	struct rt_engine **engines =
		reallocarray(roster->engines, roster->count + 1, sizeof(struct rt_engine *));

	if (!engines)
		return -FI_ENOMEM;
	engines[roster->count++] = engine;
	roster->engines = engines;
	return 0;
}

int rt_roster_add(struct rt_roster *roster, struct rt_engine *engine)
{
	int ret = 0;

	rt_lock(&roster->lock);
	if (index_of(roster, engine) == roster->count)
		ret = append(roster, engine);
	rt_unlock(&roster->lock);
	return ret;
}

void rt_roster_remove(struct rt_roster *roster, struct rt_engine *engine)
{
	size_t index;

	rt_lock(&roster->lock);
	index = index_of(roster, engine);
	if (index < roster->count)
		roster->engines[index] = roster->engines[--roster->count];
	rt_unlock(&roster->lock);
}

void rt_roster_forget(struct rt_roster *roster)
{
	roster->count = 0;
	rt_lock_reset(&roster->lock);
}

void rt_roster_clear(struct rt_roster *roster)
{
	free(roster->engines);
}
