/*
 * A rail over a core provider. ofi.c moves frames in the buffers of packet.c, link.c keeps links,
 * remote.c does RDMA and atomics, registration.c registers, and open.c sets up. connected.c and
 * connectionless.c have what differs between the two types of endpoint. A NIC's connections have
 * the flow control of credits.c, and the completion queues of queues.c. probe.c works around
 * Soft-iWARP, and accept_guard.c around the tcp providers.
 */
#ifndef RT_RAIL_OFI_OFI_H
#define RT_RAIL_OFI_OFI_H

#include <errno.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>

#include "prov/base/number.h"
#include "prov/base/table.h"
#include "prov/rail/ofi/accept_guard.h"
#include "prov/rail/plan.h"
#include "prov/rail/rail.h"

enum {
	RT_OFI_RECEIVES = 16,
	RT_OFI_LINK_SENDS = 16,
	RT_OFI_CQ_SIZE = 4096,
	/* A link with credits has this many receives of its own, of this size. */
	RT_OFI_SLOTS = 16,
	RT_OFI_SLOT_SIZE = 2048,
	/* And its send queue holds this much work of every kind. */
	RT_OFI_LINK_WORK = 64,
};

enum rt_posted_kind {
	RT_POSTED_RECEIVE,
	RT_POSTED_SEND,
	RT_POSTED_ATOMIC,
	RT_POSTED_RDMA,
	RT_POSTED_SLOT,
};

/* Something that the core provider has been given. */
struct rt_posted {
	struct fi_context2 context;
	enum rt_posted_kind kind;
	/* NULL once the link is gone. */
	struct rt_ofi_link *link;
	struct rt_list node;
	void *descriptor;
};

struct rt_packet {
	struct rt_posted posted;
	struct rt_registration registration;
	/* It leaves in fragments, through its link's own memory. */
	bool is_unregistered;
	size_t size;
	struct iovec tail;
	/* As posted. Under FI_ASYNC_IOV, the core provider may read it until the completion. */
	struct iovec vector[2];
	/*
	 * Sent from here on. A shared receive queue does not say who sent, so the token does. A
	 * link with credits has those here.
	 */
	uint64_t token;
	uint8_t frame[RT_FRAME_MAX];
};

enum rt_ofi_state {
	/* Waiting for the core provider's connection. */
	RT_OFI_CONNECTING,
	RT_OFI_ACCEPTING,
	/* Waiting for CM data that comes as a message. */
	RT_OFI_AWAITING_ANSWER,
	/* The owner does not know of this one yet. */
	RT_OFI_AWAITING_OFFER,
	RT_OFI_UP,
	RT_OFI_DOWN,
};

struct rt_ofi_link {
	struct rt_link link;
	enum rt_ofi_state state;
	struct fid_ep *ep;
	fi_addr_t address;
	/* Random, so that one peer cannot pose as another. */
	uint64_t token;
	uint64_t peer_token;
	/* Reserved, or committed and waiting for room in the core provider. */
	struct rt_packet *packet;
	struct rt_list stalled_node;
	size_t sends;
	/* RDMA reads in flight, which are counted only if the rail `is_soft_iwarp`. */
	size_t reads;
	/* NULL unless the rail `has_credits`. */
	struct rt_credits *credits;
	struct rt_ofi_queue *queue;

	struct rt_cm_data cm_data;
	struct rt_list cm_node;
	uint64_t cm_deadline;
	/* Of a connection that is made from here; and the socket of its probe, or -1. */
	union rt_sockaddr destination;
	int probe;
};

/* One of the completion queues of a rail that `has_credits`. */
struct rt_ofi_queue {
	struct rt_list node;
	struct fid_cq *cq;
	int fd;
	size_t size;
	/* Entries that no link has a claim to. */
	size_t room;
	/* The credits of closed links, which its entries may still name. */
	struct rt_list retired;
	/* It may get an entry for work that was refused, so it is never read again. */
	bool is_spoilt;
};

struct rt_ofi {
	struct rt_rail rail;
	const struct rt_core_provider *provider;
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_cq *cq;
	/* The shared receive context, or the one connectionless endpoint. */
	struct fid_ep *receiver;
	struct fid_av *av;
	struct fid_eq *eq;
	struct fid_pep *listener;
	bool can_sleep;
	uint64_t next_key;

	/* Its links are a NIC's connections. It then has `queues`, and no `cq` or `receiver`. */
	bool has_credits;
	struct rt_list queues;
	/* Credits with something to try again. */
	struct rt_list due;
	size_t pulls;
	/*
	 * Each link has a queue of its own, and posts only more reads while it has some in flight.
	 */
	bool is_soft_iwarp;
	/* For a pull when no other packet can be had. NULL while it is in use. */
	struct rt_packet *last_sink;

	struct rt_table links_by_token;
	/* An event may name an endpoint that was closed since, so its fid is only looked up. */
	struct rt_table links_by_fid;
	struct rt_list stalled;
	/* The links that await an offer, oldest first. */
	struct rt_list handshaking;
	struct rt_list probing;
	struct rt_accept_guard guard;

	/* Packets, and then steps, that the core provider has; and those that are spare. */
	struct rt_list posted;
	struct rt_list posted_steps;
	/* Receives that it has refused. */
	struct rt_list unposted;
	size_t receive_count;
	/* The last frame was large. */
	bool is_bulky;
	struct rt_list spare_packets;
	size_t spare_packet_count;
	/* The fewest that were spare since the last trimming, and when the next is due. */
	size_t idle_packet_count;
	uint64_t next_trimming;
	struct rt_list spare_steps;
	struct rt_list step_blocks;
};

/* What opens a link, as connection data or as its first message. */
struct rt_ofi_cm_message {
	uint64_t token;
	struct rt_cm_data cm_data;
};

static inline struct rt_ofi *rt_ofi_of(struct rt_rail *rail)
{
	return rt_container(rail, struct rt_ofi, rail);
}

static inline struct rt_ofi_link *rt_ofi_link_of(struct rt_link *link)
{
	return rt_container(link, struct rt_ofi_link, link);
}

static inline int rt_ofi_post_receive(struct rt_ofi *ofi, struct rt_packet *packet)
{
	return (int)fi_recv(ofi->receiver, &packet->token,
			    sizeof(packet->token) + sizeof(packet->frame),
			    packet->posted.descriptor, FI_ADDR_UNSPEC, &packet->posted);
}

/*
 * tcp fills a receive as the bytes come, so peers that are cut off could hold them all. It uses
 * them in turn, so large frames stay in the cache only if there are few.
 */
static inline size_t rt_ofi_receives_wanted(const struct rt_ofi *ofi)
{
	size_t usual =
		ofi->is_bulky ? rt_min(ofi->rail.link_count + 1, RT_OFI_RECEIVES) : RT_OFI_RECEIVES;

	return rt_min(usual + ofi->rail.silent_links,
		      rt_max(RT_OFI_RECEIVES, ofi->info->rx_attr->size));
}

/* registration.c */
int rt_ofi_register(struct rt_rail *rail, void *memory, size_t size, uint64_t access,
		    struct rt_registration *registration);

/* packet.c. It gets NULL if no memory can be registered. */
struct rt_packet *rt_ofi_packet_get_registered(struct rt_ofi *ofi);
/* For sending, which a rail with credits can do from an unregistered one too. */
struct rt_packet *rt_ofi_packet_get(struct rt_ofi *ofi);
void rt_ofi_packet_put(struct rt_ofi *ofi, struct rt_packet *packet);
void rt_ofi_packet_free(struct rt_packet *packet);
/* Frees the spares that have long been idle. Returns when to call it again, or RT_NEVER. */
uint64_t rt_ofi_trim_packets(struct rt_ofi *ofi, uint64_t now);
/* Posts receives until there are as many as the rail wants. */
int rt_ofi_add_receives(struct rt_ofi *ofi);

/* ofi.c */
void *rt_ofi_reserve(struct rt_link *link, size_t size, size_t *room);
void rt_ofi_commit(struct rt_link *link, size_t size);
void rt_ofi_commit_with_tail(struct rt_link *link, size_t size, const void *tail, size_t tail_size);
size_t rt_ofi_poll(struct rt_rail *rail);
bool rt_ofi_arm(struct rt_rail *rail);
size_t rt_ofi_poll_with_credits(struct rt_rail *rail);

/* queues.c. The rail's first descriptor stands for all its queues. */
int rt_ofi_open_queues(struct rt_ofi *ofi);
void rt_ofi_close_queues(struct rt_ofi *ofi);
/* Claims an entry for all the work that one more link can have. */
int rt_ofi_claim_queue(struct rt_ofi *ofi, struct rt_ofi_queue **queue);
void rt_ofi_release_queue(struct rt_ofi_queue *queue);
bool rt_ofi_arm_queues(struct rt_rail *rail);
void rt_ofi_close_queue(struct rt_ofi_queue *queue);
/* verbs answers every failure to post with -FI_EAGAIN, and leaves the cause in errno. */
ssize_t rt_ofi_judge_refusal(struct rt_ofi_link *link);

static inline ssize_t rt_ofi_judge_post(struct rt_ofi_link *link, ssize_t ret)
{
	return ret == -FI_EAGAIN ? rt_ofi_judge_refusal(link) : ret;
}

#define RT_OFI_POST(link, call) (errno = 0, rt_ofi_judge_post(link, call))

/* Nothing that the link has posted will complete. */
static inline bool rt_ofi_is_spoilt(const struct rt_ofi_link *link)
{
	return link && link->queue && link->queue->is_spoilt;
}

/*
 * credits.c. A link's are opened before its endpoint, started once that is enabled, and retired
 * once it is closed.
 */
int rt_credits_open(struct rt_ofi_link *link, struct fid_cq **cq);
int rt_credits_start(struct rt_credits *credits);
void rt_credits_retire(struct rt_credits *credits);
/* The queue has been seen empty since they were retired. */
void rt_credits_free_retired(struct rt_ofi_queue *queue);
bool rt_credits_allow_frame(const struct rt_credits *credits);
/*
 * Sends a registered packet that fits a slot with `send`. It keeps a longer one, and then sets
 * `*is_kept`. An unregistered one gets -FI_EAGAIN until its last fragment has left.
 */
ssize_t rt_credits_send(struct rt_credits *credits, struct rt_packet *packet,
			ssize_t (*send)(struct rt_ofi_link *link, struct rt_packet *packet,
					bool *is_kept),
			bool *is_kept);
void rt_credits_finish(struct rt_posted *posted, size_t size, int error);
void rt_credits_retry(struct rt_ofi *ofi);

/* link.c */
struct rt_ofi_link *rt_ofi_link_new(struct rt_ofi *ofi, enum rt_ofi_state state);
void rt_ofi_disconnect(struct rt_link *link);
void rt_ofi_link_fail(struct rt_ofi_link *link, int error);
/* Hands a message to the link's handshake or owner. The link may be gone afterwards. */
void rt_ofi_deliver(struct rt_ofi_link *link, const void *message, size_t size);
void rt_ofi_await_offer(struct rt_ofi_link *link);
/* Sends the link's CM data as a message, followed by the rail's contact. */
void rt_ofi_send_cm_data(struct rt_ofi_link *link);
void rt_ofi_take_cm_data(struct rt_ofi_link *link, const void *message, size_t size);
/* The housekeeping that both types share, once the core provider has no event left. */
size_t rt_ofi_housekeep(struct rt_rail *rail);

/* probe.c */
int rt_probe_start(struct rt_ofi_link *link);
void rt_probe_end(struct rt_ofi_link *link);
/* Returns a link whose probe has ended, with 0 or its error; or NULL. */
struct rt_ofi_link *rt_probe_take_answer(struct rt_ofi *ofi, int *error);

/* remote.c */
int rt_ofi_atomic(struct rt_link *link, const struct rt_rail_atomic *atomic,
		  struct rt_rail_work *work);
int rt_ofi_rdma(struct rt_link *link, const struct rt_rdma *rdma, struct rt_rail_work *work);
bool rt_ofi_has_atomic(struct rt_rail *rail, unsigned int datatype, unsigned int op);
void rt_ofi_finish_step(struct rt_ofi *ofi, struct rt_posted *posted, int error);
/* Fails the steps on a link that has closed, or all of them if `link` is NULL. */
void rt_ofi_fail_steps(struct rt_ofi *ofi, struct rt_ofi_link *link);
void rt_ofi_free_steps(struct rt_ofi *ofi);

/* connected.c and connectionless.c. Listening sets the rail's contact. */
int rt_connected_listen(struct rt_ofi *ofi, const union rt_sockaddr *source);
int rt_connected_connect(struct rt_rail *rail, const struct rt_rail_contact *contact,
			 const struct rt_cm_data *cm_data, struct rt_link **link);
size_t rt_connected_housekeep(struct rt_rail *rail);

int rt_connectionless_listen(struct rt_ofi *ofi, const union rt_sockaddr *source);
int rt_connectionless_connect(struct rt_rail *rail, const struct rt_rail_contact *contact,
			      const struct rt_cm_data *cm_data, struct rt_link **link);
size_t rt_connectionless_housekeep(struct rt_rail *rail);
/* Puts the link's peer in the address vector. */
bool rt_connectionless_resolve(struct rt_ofi_link *link, const void *contact);
/* A message that names no link. */
void rt_connectionless_answer(struct rt_ofi *ofi, const void *message, size_t size);

#endif
