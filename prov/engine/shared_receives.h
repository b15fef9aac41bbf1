/* Receives that any of several engines may take. Unmatched messages stay with their engine. */
#ifndef RT_ENGINE_SHARED_RECEIVES_H
#define RT_ENGINE_SHARED_RECEIVES_H

#include "prov/proto/match.h"

struct rt_shared_receives {
	struct rt_roster members;
	/* Under the roster's lock: where a search starts, so that no member's messages starve. */
	size_t next_turn;
	/* Guards the list. Taken after an engine's lock. */
	struct rt_lock lock;
	struct rt_list posted;
};

void rt_shared_receives_open(struct rt_shared_receives *shared);
void rt_shared_receives_close(struct rt_shared_receives *shared);

/*
 * Before the engine starts. `flags` are added to each receive that it takes. Fails with -FI_EINVAL
 * if the other members have another directory.
 */
int rt_shared_receives_join(struct rt_shared_receives *shared, struct rt_engine *engine,
			    uint64_t flags);
void rt_shared_receives_leave(struct rt_shared_receives *shared, struct rt_engine *engine);

ssize_t rt_shared_receives_post(struct rt_shared_receives *shared,
				const struct rt_receive_post *post);
void rt_shared_receives_cancel(struct rt_shared_receives *shared, void *context);

/* Under a member's lock: gives it the oldest receive that matches, or NULL. */
struct rt_receive *rt_shared_receives_take(struct rt_engine *engine,
					   const struct rt_envelope *envelope);

#endif
