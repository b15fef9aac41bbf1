/*
 * A connected rail's state, shared by its data path (connected.c), its links (connected_link.c)
 * and its set-up (connected_open.c).
 */
#ifndef RT_RAIL_CONNECTED_H
#define RT_RAIL_CONNECTED_H

#include <rdma/fi_endpoint.h>

#include "prov/base/pool.h"
#include "prov/base/table.h"
#include "prov/rail/rail.h"

enum {
	RT_CONNECTED_RECEIVES = 16,
	RT_CONNECTED_LINK_SENDS = 16,
};

struct rt_connected_link;

struct rt_packet {
	struct fi_context2 context;
	bool is_receive;
	/* The link that is sending it. NULL once that link is gone. */
	struct rt_connected_link *link;
	struct rt_list node;
	size_t size;
	/* Sent from here on. A shared receive queue does not say who sent, so the token does. */
	uint64_t token;
	uint8_t frame[RT_FRAME_MAX];
};

enum rt_connected_state {
	RT_CONNECTED_CONNECTING,
	RT_CONNECTED_ACCEPTING,
	RT_CONNECTED_UP,
	RT_CONNECTED_DOWN,
};

struct rt_connected_link {
	struct rt_link link;
	enum rt_connected_state state;
	struct fid_ep *ep;
	/* Random, so that one peer cannot pose as another. */
	uint64_t token;
	uint64_t peer_token;
	/* Reserved, or committed and waiting for room in the core provider. */
	struct rt_packet *packet;
	struct rt_list stalled_node;
	size_t sends;
};

struct rt_connected {
	struct rt_rail rail;
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_eq *eq;
	struct fid_cq *cq;
	struct fid_ep *receive_queue;
	struct fid_pep *listener;
	struct rt_table links_by_token;
	/* An event may name an endpoint that was closed since, so its fid is only looked up. */
	struct rt_table links_by_fid;
	struct rt_list stalled;
	/* Packets that the core provider has. */
	struct rt_list posted;
	struct rt_pool packets;
};

static inline struct rt_connected *rt_connected_of(struct rt_rail *rail)
{
	return rt_container(rail, struct rt_connected, rail);
}

static inline struct rt_connected_link *rt_connected_link_of(struct rt_link *link)
{
	return rt_container(link, struct rt_connected_link, link);
}

int rt_connected_post_receive(struct rt_connected *connected, struct rt_packet *packet);
void *rt_connected_reserve(struct rt_link *link, size_t size, size_t *room);
void rt_connected_commit(struct rt_link *link, size_t size);
size_t rt_connected_poll(struct rt_rail *rail);
bool rt_connected_arm(struct rt_rail *rail);

int rt_connected_connect(struct rt_rail *rail, const struct rt_address *address,
			 const struct rt_greeting *greeting, struct rt_link **link);
void rt_connected_disconnect(struct rt_link *link);
size_t rt_connected_tend(struct rt_rail *rail);
void rt_connected_link_fail(struct rt_connected_link *link, int error);

#endif
