/* Processes that talk beside the provider under test, over sockets that all lead to rank 0. */
#ifndef UTIL_COMMON_TEAM_H
#define UTIL_COMMON_TEAM_H

#include <stdbool.h>
#include <stddef.h>

#include "prov/common/harmony.h"

enum {
	TEAM_MAX = 64
};

struct team {
	unsigned int rank;
	unsigned int size;
	/* By the rank at the other end. */
	int sockets[TEAM_MAX];
	/* Called over and over during a wait. Without it, waits sleep. */
	void (*idle)(void *context);
	void *context;
};

/* Makes the sockets of a team on this machine, before the forks. */
void team_make_local(struct team teams[], unsigned int size);

/* Closes the sockets of every rank but `keep`, which may be none of them. */
void team_close_others(struct team teams[], unsigned int size, unsigned int keep);

/* If the other end has gone, these wait to be ended by whoever reports why it went. */
void team_send(struct team *team, unsigned int to, const void *bytes, size_t size);
void team_receive(struct team *team, unsigned int from, void *bytes, size_t size);

/* From rank 0. */
void team_broadcast(struct team *team, void *bytes, size_t size);
void team_barrier(struct team *team);

void team_start_harmony(struct team *team, struct rt_harmony *harmony);

#endif
