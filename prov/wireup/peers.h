/* An engine's table of peers. Called under the engine's lock. */
#ifndef RT_WIREUP_PEERS_H
#define RT_WIREUP_PEERS_H

#include "prov/state/peer.h"

void rt_peers_init(struct rt_engine *engine);
void rt_peers_close(struct rt_peers *peers);

/* Returns a peer that is connecting and has no link yet, or NULL. */
struct rt_peer *rt_peer_new(struct rt_engine *engine, uint64_t identity);

/* The same, in the place of one that is then to be destroyed. */
struct rt_peer *rt_peer_new_successor(const struct rt_peer *old);

/* Finds the peer at an address vector's index, and connects to it on first use. */
int rt_peer_at(struct rt_engine *engine, fi_addr_t index, struct rt_peer **peer);

/* The same if no lookup is needed, and otherwise NULL. */
static inline struct rt_peer *rt_peer_known_at(const struct rt_engine *engine, fi_addr_t index)
{
	return index < engine->peers.by_index_count &&
			       atomic_load_explicit(&engine->av_table->removals,
						    memory_order_relaxed) ==
				       engine->peers.removals_seen
		       ? engine->peers.by_index[index]
		       : NULL;
}

/* As rt_peer_at, but it fails if the index has since been given to another, or the peer is lost. */
int rt_peer_named(struct rt_engine *engine, fi_addr_t index, uint64_t identity,
		  struct rt_peer **peer);

/* A shortage at first contact fails what was posted, or else one call, and is then forgotten. */
bool rt_peer_was_only_short(const struct rt_peer *peer);

/* For a call that a failed peer makes fail. The peer may be gone afterwards. */
int rt_peer_take_error(struct rt_peer *peer);

/* Closes its links, which ends its work on them. Its operations have yet to fail. */
void rt_peer_hang_up(struct rt_peer *peer);

/* Frees the frames and timers of a peer that has been through rt_peer_hang_up. */
void rt_peer_release(struct rt_peer *peer);

/* Forgets a peer that has no operations: one that is lost, or was never used. */
void rt_peer_destroy(struct rt_peer *peer);

#endif
