/* It only asks for relief, which wireup/idle.c gives in a later pass. */
#include "prov/conn/shortage.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "prov/state/retry.h"

enum {
	/*
	 * With fewer links it is the application that has the descriptors, and they would be closed
	 * at every turn.
	 */
	LINKS_MIN = 16,
	/* Left for the application, and for handshakes. A link that comes in may take half. */
	RESERVE = 32,
};

/* With no session ended for this long, the reserve is used, and then calls fail. */
#define PATIENCE (2 * RT_SECOND)

static size_t count_links(const struct rt_engine *engine)
{
	size_t count = 0;

	for (size_t i = 0; i < engine->rails.count; i++)
		count += engine->rails.all[i]->is_hardware ? 0 : engine->rails.all[i]->link_count;
	return count;
}

/* The lowest free number is the next to be used, so no more are free than lie above it. */
static bool is_within(const struct rt_engine *engine, size_t reserve)
{
	int lowest = fcntl(engine->thread.wake_fd, F_DUPFD_CLOEXEC, 0);
	struct rlimit limit;

	if (lowest < 0)
		return errno == EMFILE;
	close(lowest);
	return !getrlimit(RLIMIT_NOFILE, &limit) && (size_t)lowest + reserve >= limit.rlim_cur;
}

static bool ask_for_relief(struct rt_engine *engine)
{
	struct rt_shortage *shortage = &engine->wireup.shortage;
	uint64_t now = rt_now();

	if (now - shortage->last_felt > PATIENCE)
		shortage->last_relief = now;
	shortage->last_felt = now;
	rt_retry_later(engine, &shortage->relieving);
	return now - shortage->last_relief < PATIENCE;
}

bool rt_shortage_defers(struct rt_engine *engine, bool is_incoming)
{
	return count_links(engine) >= LINKS_MIN && is_within(engine, RESERVE) &&
	       ask_for_relief(engine) && (!is_incoming || is_within(engine, RESERVE / 2));
}

bool rt_shortage_may_pass(struct rt_engine *engine)
{
	return count_links(engine) >= LINKS_MIN && is_within(engine, RESERVE) &&
	       (ask_for_relief(engine) || engine->wireup.shortage.has_offers);
}
