/* A list for each name, so that a process with one name never searches. */
#include "prov/api/claims.h"

#include <pthread.h>
#include <rdma/fi_errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "prov/api/limits.h"
#include "prov/base/lock.h"
#include "prov/base/log.h"

struct actor {
	struct actor *next;
	char name[RT_DOMAIN_NAME_SIZE];
	struct rt_list claims;
};

static struct rt_lock lock;
static struct actor *actors;

static void hold(void)
{
	rt_lock(&lock);
}

static void release(void)
{
	rt_unlock(&lock);
}

static __attribute__((constructor)) void register_fork_handlers(void)
{
	pthread_atfork(hold, release, release);
}

static bool has_any_of(const struct actor *actor, const struct rt_claim *claim)
{
	rt_list_each(node, &actor->claims) {
		const struct rt_claim *other = rt_container(node, struct rt_claim, node);

		if (other->start - claim->start < claim->length ||
		    claim->start - other->start < other->length)
			return true;
	}
	return false;
}

static int add(struct rt_claim *claim, const char *domain)
{
	struct actor *own = NULL;

	for (struct actor *actor = actors; actor; actor = actor->next) {
		if (strcmp(actor->name, domain) == 0) {
			own = actor;
		} else if (has_any_of(actor, claim)) {
			rt_tell_user(
				"cannot register memory for remote writes in domain %s: it is registered "
				"in %s, and the atomics of the two are not atomic against each other",
				domain, actor->name);
			return -FI_EBUSY;
		}
	}
	if (!own) {
		own = calloc(1, sizeof(*own));
		if (!own)
			return -FI_ENOMEM;
		snprintf(own->name, sizeof(own->name), "%s", domain);
		rt_list_init(&own->claims);
		own->next = actors;
		actors = own;
	}
	rt_list_append(&own->claims, &claim->node);
	return 0;
}

int rt_claim_add(struct rt_claim *claim, const char *domain)
{
	int ret;

	hold();
	ret = add(claim, domain);
	release();
	return ret;
}

void rt_claim_remove(struct rt_claim *claim)
{
	hold();
	rt_list_remove(&claim->node);
	release();
}
