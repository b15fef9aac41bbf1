/* An engine is the protocol behind one endpoint: its rails, its peers and its operations. */
#ifndef RT_STATE_ENGINE_H
#define RT_STATE_ENGINE_H

#include "atomics/cpu.h"
#include "prov/rail/nudge.h"
#include "prov/rail/plan.h"
#include "prov/state/async.h"
#include "prov/state/av_table.h"
#include "prov/state/region.h"
#include "prov/state/reports.h"
#include "prov/state/wakeup.h"

/* Which records a pass of progress may act on, besides those that leave memory alone. */
enum rt_apply_mode {
	RT_APPLY_NOTHING,
	/*
	 * Messages and replies. Of requests, from here on, those that the NIC would serve unasked.
	 */
	RT_APPLY_AS_NIC,
	RT_APPLY_ALL_BUT_ATOMICS,
	RT_APPLY_ALL,
};

struct rt_engine_options {
	/* It outlasts the engine. `nic` is the rail that is the actor, or NULL. */
	const struct rt_plan *plan;
	const struct rt_candidate *nic;
	/* Where to listen. All zeros leaves it to the engine. */
	struct rt_address source;
	/* The identity of the scalable endpoint that it is a context of, or 0. */
	uint64_t owner;
	/* Which receive context it is. */
	uint8_t context;
	/*
	 * If set, it is that endpoint's redirector: it has no peers, and redirects all initiators
	 * to these.
	 */
	const struct rt_address *contexts;
	size_t context_count;
	struct rt_regions *regions;
	size_t transmit_depth;
	/* What the progress thread may do to the application's memory. */
	enum rt_apply_mode background;
	/* In nanoseconds, or 0 for none. */
	uint64_t timeout;
	/* NULL for no trace. It outlasts the engine. */
	const char *trace_folder;
	/* A digest of the auth_key, or zeros if there is none. */
	struct rt_secret auth_key;
	/* Messages keep their order with one-sided operations. */
	bool one_lane;
	bool report_sources;
	bool print_stats;
	bool single_copy;
};

struct rt_stats {
	uint64_t atomics_issued;
	uint64_t atomics_by_datatype[RT_DATATYPE_COUNT];
	uint64_t atomics_gpu;
	uint64_t atomics_loopback;
	/* As the origin, unlike the three above. */
	uint64_t atomics_offloaded;
	/* Elements and bytes that it has applied to mapped regions: posted, and through handles. */
	uint64_t atomics_mapped;
	uint64_t bytes_mapped;
	_Atomic uint64_t atomics_at_once;
	_Atomic uint64_t bytes_at_once;
	uint64_t nudges;
	uint64_t nic_steps;
	uint64_t handovers;
	uint64_t frames_reordered;
	uint64_t retransmissions;
	uint64_t links_lost;
	uint64_t idle_closes;
};

/* Posted receives and unmatched messages of one kind, tagged or not, oldest first. */
struct rt_match_lists {
	struct rt_list receives;
	struct rt_list messages;
};

/* Collectives and persistent requests (coll/). */
struct rt_tasks {
	struct rt_list all;
	size_t active_count;
	/* Those whose round has ended, and groups that are yet to be revoked. */
	struct rt_list due;
	struct rt_list failed_groups;
	/* Collectives' messages that came early. */
	struct rt_list messages;
	/* By address, and by the hash of their members. */
	struct rt_table groups;
	struct rt_table group_names;
	uint64_t joins;
	/* Of the event queue that joins are reported to, or NULL. */
	struct rt_waitset *events;
};

/* engine/rails.c opens them, the local one first. */
struct rt_rails {
	struct rt_rail *all[RT_RAILS_MAX];
	size_t count;
	/* The first, or NULL if that is a network. */
	struct rt_rail *local;
	/* The network rail that last had anything to do, or NULL until one has had a link. */
	struct rt_rail *recent;
};

/* wireup/peers.c */
struct rt_peers {
	struct rt_list all;
	struct rt_table by_identity;
	/* Caches, good while the address table's `removals` equals `removals_seen`. */
	struct rt_peer **by_index;
	size_t by_index_count;
	struct rt_table by_context;
	uint64_t removals_seen;
};

/* Of descriptors (conn/shortage.c, wireup/idle.c). */
struct rt_shortage {
	uint64_t last_felt;
	/* When a session last ended for it, or else when it began. */
	uint64_t last_relief;
	struct rt_retry relieving;
	uint64_t next_offers;
	/* Some peer had yet to answer one, at the last look. */
	bool has_offers;
};

/* Links on their way up or down (wireup/). */
struct rt_wireup {
	/*
	 * While a peer is connecting, every pass does the rails' housekeeping, but only up to this
	 * time.
	 */
	size_t connecting_count;
	uint64_t eager_until;
	/*
	 * Peers that are due another connection attempt, and a time no later than the first of
	 * those.
	 */
	struct rt_list retrying;
	uint64_t next_attempt;
	struct rt_list ended_links;
	/* Links whose initiators were redirected to another context, and have yet to hang up. */
	struct rt_list redirected_links;
	struct rt_shortage shortage;
};

/* Any part may leave work here, and only a pass of progress does it. */
struct rt_pending {
	/* Peers with something to send; with frames held back; and with a link that has ended. */
	struct rt_list unflushed;
	struct rt_list holding;
	struct rt_list failing;
	/* Peers whose silence would matter. */
	struct rt_list monitored;
	/* Peers with automatic progress that may owe a reply. */
	struct rt_list awaited;
	struct rt_list retries;
};

/* Outgoing operations (proto/). */
struct rt_tx {
	struct rt_pool pool;
	/* Those that count against the transmit depth. */
	size_t count;
	/* Sends whose RTS has left, by id. They do not count, or they could block the rest. */
	struct rt_table offers;
	uint64_t next_offer;
	/* The last operation had FI_MORE. */
	bool more_promised;
	/* In the bounce buffers of those whose input is on a GPU. */
	size_t staged_bytes;
};

/* Receives and unmatched messages (proto/match.c, proto/receive.c). */
struct rt_rx {
	struct rt_pool pool;
	struct rt_match_lists untagged;
	struct rt_match_lists tagged;
	struct rt_list claimed;
	size_t min_multi_receive;
	/* NULL, or where its receives come from, and what is added to their flags. */
	struct rt_shared_receives *shared;
	uint64_t shared_flags;
	/* It has had shared receives, which outlast it, so it reports them even as it closes. */
	bool has_borrowed;
};

/* A request on one word, which compares nothing, that the recent region has allowed. */
struct rt_good_short {
	/* Of a frame with only its record, or 0 if there is none. */
	size_t frame_size;
	uint64_t first_word;
	struct rt_record_head head;
	/* The highest, in the region, at which such a word fits. */
	uint64_t last_offset;
	rt_kernel *kernel;
	bool is_addition;
};

/* proto/target.c */
struct rt_target {
	struct rt_cpu cpu;
	/* The region of the last request, or NULL. */
	struct rt_region *recent_region;
	struct rt_good_short good_short;
	/* One of the counters is for peers' requests. */
	bool counts_requests;
};

enum {
	RT_FRAME_COPY_SIZES = 14
};

/* conn/copies.c */
struct rt_frame_copies {
	struct rt_pool pools[RT_FRAME_COPY_SIZES];
};

/* zcopy/origin.c and zcopy/target.c */
struct rt_zcopy_pools {
	struct rt_pool offers;
	struct rt_pool transfers;
};

/* engine/progress.c and engine/timeout.c */
struct rt_progress {
	/* Of this pass. */
	enum rt_apply_mode apply_mode;
	uint64_t passes;
	/* A pass has only frames to send and to poll for, until rt_engine_note_work is called. */
	bool is_quiet;
	uint64_t next_housekeeping;
	uint64_t housekeeping_interval;
	/* When the monitored peers are next looked at. */
	uint64_t next_tick;
};

struct rt_engine {
	/* Guards everything below but the progress thread, along with the rails and the peers. */
	struct rt_lock lock;
	bool started;
	/* It is a forked child's copy of its parent's, and so never starts or closes. */
	bool is_inherited;
	struct rt_engine_options options;
	struct rt_address address;
	struct rt_av_table *av_table;
	struct rt_reports reports;
	/* NULL unless it is traced. */
	struct rt_trace *trace;

	struct rt_rails rails;
	struct rt_nudge_sockets nudge_sockets;
	struct rt_peers peers;
	struct rt_wireup wireup;
	struct rt_pending pending;
	struct rt_tx tx;
	struct rt_rx rx;
	struct rt_tasks tasks;
	struct rt_target target;
	struct rt_loopback loopback;
	struct rt_tester tester;
	struct rt_gpu_queues gpu_queues;
	struct rt_pool bounces;
	struct rt_async_ops async_ops;
	struct rt_zcopy_pools zcopy;
	struct rt_frame_copies frame_copies;
	struct rt_progress progress;
	struct rt_stats stats;
	struct rt_process_hook hook;
	struct rt_progress_thread thread;
};

/* Work has been left for a pass of progress, other than a peer to flush. */
static inline void rt_engine_note_work(struct rt_engine *engine)
{
	engine->progress.is_quiet = false;
}

static inline void rt_target_set_region(struct rt_target *target, struct rt_region *region)
{
	target->recent_region = region;
	target->good_short.frame_size = 0;
}

/* Something has been posted on a network rail, so an answer is likely there. */
static inline void rt_engine_used_rail(struct rt_engine *engine, struct rt_rail *rail)
{
	rail->empty_polls = 0;
	engine->rails.recent = rail;
	if (rail->sending_disarms)
		rt_thread_rearm(&engine->thread);
}

static inline bool rt_engine_has_several_networks(const struct rt_engine *engine)
{
	return engine->rails.count > 1U + engine->options.plan->local;
}

#endif
