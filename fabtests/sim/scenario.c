/*
 * A scenario is a series of episodes, each a burst of traffic with one fault in it. Rail faults,
 * absences, stops, held locks and trouble at first contact must cause no error. The last host may
 * also be killed, closed, cut off or stopped for good, and then its peers must have their errors in
 * time. In some scenarios allocations fail, and any error is allowed.
 */
#include "fabtests/sim/scenario.h"

#include <inttypes.h>
#include <rdma/fi_errno.h>

#include "prov/state/operation.h"
#include "prov/wireup/idle.h"

/* The simulated programs poll at least this often while they wait. */
#define POLL_INTERVAL_MAX (20 * RT_MILLISECOND)
/* Long enough for a hanging attempt to be given up, and the next to be made. */
#define RECONNECT_TIME (14 * RT_SECOND)

static struct {
	uint64_t timeout;
	struct program *victim;
	uint64_t death;
	/* It has closed its engine, after no error. Its peers had this many of its messages then.
	 */
	bool has_closed;
	uint64_t received_at_closing;
	/* The odds against a host's offering to end a session in a step, or 0 if none does. */
	uint64_t offering_odds;
	uint64_t stops;
	uint64_t halfway_at_target;
	uint64_t halfway_at_origin;
	/* A host is away from its program until then. */
	uint64_t away_until[HOSTS_MAX];
} scenario;

static bool is_running(const struct program *program)
{
	const struct host *host = program->host;

	return !host->is_halted &&
	       simulator.now >= rt_max(scenario.away_until[host->index], host->stopped_until);
}

static bool is_dead(unsigned int index)
{
	return scenario.death && &programs[index] == scenario.victim;
}

/* Host 0's window is the one most often mapped, since the race is there. */
static void add_host(unsigned int index)
{
	struct host *host = simulator_add_host(
		(struct rt_engine_options){.transmit_depth = one_in(4) ? 1 + roll(8) : 64,
					   .background = (enum rt_apply_mode)roll(RT_APPLY_ALL + 1),
					   .timeout = scenario.timeout,
					   .one_lane = one_in(4)});
	bool is_mapped = !simulator.frame_fault && one_in(index ? 16 : 5);

	program_open(&programs[index], host, is_mapped);
	for (size_t i = 0; is_mapped && i < HOSTS_MAX; i++)
		host->is_near[i] = !one_in(3);
}

static void choose_simulator(void)
{
	static const uint64_t timeouts[] = {2 * RT_SECOND, 10 * RT_SECOND, 60 * RT_SECOND};
	unsigned int hosts = 3 + (unsigned int)roll(HOSTS_MAX - 2);

	memset(&scenario, 0, sizeof(scenario));
	scenario.timeout = timeouts[roll(RT_COUNT(timeouts))];
	simulator.plane_count = one_in(5) ? 1 : 2 + (unsigned int)roll(PLANES_MAX - 1);
	simulator.link_depth = 1 + roll(32);
	simulator.has_rdma = one_in(3);
	simulator.writes_end_early = one_in(2);
	simulator.registration_odds = one_in(2) ? 0 : 2 + roll(20);
	simulator.rdma_afterlife = one_in(2) ? 0 : roll(scenario.timeout / 4);
	for (size_t i = 0; i < PLANES_MAX; i++)
		simulator.delays[i] = (2 + roll(one_in(2) ? 20 : 400)) * RT_MICROSECOND;
	for (unsigned int i = 0; i < hosts; i++)
		add_host(i);
	simulator_introduce();
	if (!simulator.frame_fault && one_in(2)) {
		scenario.victim = &programs[hosts - 1];
		scenario.victim->races = false;
	}
	if (!simulator.frame_fault && one_in(6))
		simulator.allocation_odds = 10 + roll(400);
	if (!simulator.frame_fault && one_in(3))
		scenario.offering_odds = 1 + roll(8);
}

static void check_deadlines(const struct program *program)
{
	uint64_t since;

	if (!scenario.death || program == scenario.victim)
		return;
	/* Time in which a host is stopped itself does not count. */
	since = rt_max(program_waiting_since(program, scenario.victim->host->index),
		       program->host->stopped_until);
	if (since != RT_NEVER && simulator.now > rt_max(since, scenario.death) + scenario.timeout +
							 3 * POLL_INTERVAL_MAX)
		violation("late-error", "Host %u waits for a dead peer past the timeout.",
			  program->host->index);
}

static void offer_to_end_a_session(struct rt_engine *engine)
{
	uint64_t identity = simulator.hosts[roll(simulator.host_count)].engine.address.identity;
	struct rt_peer *peer = rt_table_get(&engine->peers.by_identity, identity);

	rt_lock(&engine->lock);
	if (peer)
		IN_PROVIDER(rt_idling_offer(peer));
	rt_unlock(&engine->lock);
}

static void step(uint64_t duration, bool posts)
{
	simulator_run_until(simulator.now + duration);
	for (struct program *program = programs; program < &programs[simulator.host_count];
	     program++) {
		if (!is_running(program))
			continue;
		if (scenario.offering_odds && one_in(scenario.offering_odds))
			offer_to_end_a_session(&program->host->engine);
		for (uint64_t count = posts ? roll(4) : 0; count--;)
			program_post(program);
		if (posts && program->fleeting.mapped && one_in(12))
			program_replace_region(program);
		if (posts && one_in(3))
			continue;
		program_poll(program);
		check_deadlines(program);
	}
}

static void burst(void)
{
	for (uint64_t steps = 2 + roll(12); steps--;)
		step(roll(60) * RT_MICROSECOND, true);
}

static bool is_settled(void)
{
	for (unsigned int i = 0; i < simulator.host_count; i++)
		for (unsigned int peer = 0;
		     peer < simulator.host_count && !programs[i].host->is_halted; peer++)
			if (program_waiting_since(&programs[i], peer) != RT_NEVER ||
			    (!is_dead(i) && !is_dead(peer) && !simulator.failed_allocations &&
			     programs[i].with[peer].received != programs[peer].with[i].sent))
				return false;
	return true;
}

static void settle(void)
{
	uint64_t deadline = simulator.now, interval = 10 * RT_MICROSECOND;

	for (size_t i = 0; i < HOSTS_MAX; i++)
		deadline = rt_max(deadline, scenario.away_until[i]);
	deadline += 2 * scenario.timeout + 10 * RT_SECOND;
	while (!is_settled() && program_verdict.outcome == OUTCOME_PASS) {
		step(interval, false);
		interval = rt_min(interval + interval / 8, POLL_INTERVAL_MAX);
		if (simulator.now > deadline)
			violation("stall", "Operations neither complete nor fail.");
	}
}

static struct host *any_host(void)
{
	return &simulator.hosts[roll(simulator.host_count - (scenario.death != 0))];
}

static bool has_other_plane(const struct host *first, const struct host *second, unsigned int plane)
{
	for (unsigned int other = 0; other < simulator.plane_count; other++)
		if (other != plane && network_connects(first, second, other))
			return true;
	return false;
}

static bool knows_rails_of(struct host *host, const struct host *other)
{
	const struct rt_peer *peer =
		rt_table_get(&host->engine.peers.by_identity, other->engine.address.identity);

	return peer && peer->links.reconnect.contacts;
}

/* Another plane need have no link yet, unless it is for RDMA. */
static bool can_do_without(struct host *host, unsigned int plane)
{
	for (struct host *other = simulator.hosts; other < &simulator.hosts[simulator.host_count];
	     other++)
		if (!is_dead(other->index) && !has_other_plane(host, other, plane) &&
		    (simulator.has_rdma || !knows_rails_of(host, other) ||
		     !knows_rails_of(other, host)))
			return false;
	return true;
}

static bool others_are_served(const struct host *stopped)
{
	for (unsigned int i = 0; i < simulator.host_count; i++)
		for (unsigned int peer = 0; peer < simulator.host_count && !is_dead(i); peer++)
			if (i != stopped->index && peer != stopped->index && !is_dead(peer) &&
			    program_waiting_since(&programs[i], peer) != RT_NEVER)
				return false;
	return true;
}

/* While it is stopped, with work queued to it, the other hosts go on with each other. */
static uint64_t stop(struct host *host)
{
	uint64_t interval = 10 * RT_MICROSECOND;

	simulator_trace("FAULT: host %u is stopped", host->index);
	host->stopped_until = simulator.now + scenario.timeout / 2;
	scenario.stops++;
	burst();
	while (!others_are_served(host) && simulator.now < host->stopped_until) {
		step(interval, false);
		interval = rt_min(interval + interval / 8, POLL_INTERVAL_MAX);
	}
	if (simulator.now >= host->stopped_until && !simulator.failed_allocations)
		violation("held-up", "Other hosts wait for the stopped host %u.", host->index);
	return host->stopped_until;
}

/* A request whose frames have begun to leave is no longer in its lane. */
static bool has_applied_part(const struct rt_peer *peer)
{
	const struct rt_list *lane = &peer->outgoing.lanes[RT_LANE_REQUESTS];

	return !rt_list_empty(lane) && rt_list_first(lane, struct rt_operation, node)->issued;
}

static void count_halfway_requests(void)
{
	for (unsigned int i = 0; i < simulator.host_count; i++) {
		if (simulator.hosts[i].is_halted)
			continue;
		rt_list_each(node, &simulator.hosts[i].engine.peers.all) {
			const struct rt_peer *peer = rt_container(node, struct rt_peer, node);

			scenario.halfway_at_target += peer->incoming.piece_done != 0;
			scenario.halfway_at_origin += has_applied_part(peer);
		}
	}
}

/* Vectors start in the first stripe, so those that meet a lock on the second are half applied. */
static uint64_t hold_lock(struct program *owner)
{
	const struct rt_region *region = one_in(2) ? &owner->fleeting : &owner->mapped;
	uint64_t until = simulator.now + 2 * RT_MILLISECOND +
			 roll(one_in(16) ? RT_SECOND : 5 * RT_MILLISECOND);

	simulator_trace("FAULT: a lock of host %u is held", owner->host->index);
	node_hold_stripe(region->mapped, !one_in(8), until);
	for (unsigned int i = 0; i < simulator.host_count; i++)
		if (is_running(&programs[i]))
			program_post_fleeting(&programs[i], owner->host->index);
	for (uint64_t steps = 8; steps--;)
		step(roll(200) * RT_MICROSECOND, true);
	count_halfway_requests();
	return until;
}

/* Returns the time by which it is over. */
static uint64_t strike(void)
{
	struct host *host = any_host(), *other = any_host();
	unsigned int plane = (unsigned int)roll(simulator.plane_count);
	uint64_t choice = roll(6), end = simulator.now + roll(scenario.timeout / 3);

	for (unsigned int i = 0; i < simulator.host_count; i++)
		if (programs[i].mapped.mapped && !is_dead(i) && one_in(3))
			return hold_lock(&programs[i]);
	if (choice == 0) {
		simulator_trace("FAULT: host %u goes away", host->index);
		scenario.away_until[host->index] =
			simulator.now + roll(one_in(4) ? 3 * scenario.timeout : RT_SECOND);
		return scenario.away_until[host->index];
	}
	if (choice == 1 && has_other_plane(host, other, plane)) {
		simulator_trace("FAULT: reset between %u and %u on plane %u", host->index,
				other->index, plane);
		network_reset(host, other, plane);
		return simulator.now;
	}
	if (choice == 2) {
		simulator_trace("FAULT: links of host %u stall on plane %u", host->index, plane);
		network_stall(host, plane, end);
		return end;
	}
	if (choice == 3)
		return stop(host);
	/* Traffic must go on even if the cut outlasts the test's patience. */
	host->cut_until[plane] = can_do_without(host, plane) && one_in(2) ? RT_NEVER : end;
	simulator_trace("FAULT: host %u is cut from plane %u", host->index, plane);
	return host->cut_until[plane] == RT_NEVER ? simulator.now : host->cut_until[plane];
}

/* The host takes nothing from its peers for a while. */
static void hinder(struct host *host, uint64_t until)
{
	uint64_t choice = roll(3);

	simulator_trace("FAULT: host %u is %s", host->index,
			choice == 0   ? "away"
			: choice == 1 ? "stopped"
				      : "cut off");
	if (choice == 0)
		scenario.away_until[host->index] = until;
	if (choice == 1)
		host->stopped_until = until;
	for (size_t plane = 0; choice == 2 && plane < PLANES_MAX; plane++)
		host->cut_until[plane] = until;
}

static uint64_t received_from(const struct program *sender)
{
	uint64_t count = 0;

	for (unsigned int i = 0; i < simulator.host_count; i++)
		count += programs[i].with[sender->host->index].received;
	return count;
}

static void poll_programs(void)
{
	step(0, false);
}

/* It leaves as soon as it has seen its sends complete, though their receiver may be hindered. */
static void close_victim(void)
{
	struct program *victim = scenario.victim;

	if (!one_in(4))
		hinder(&simulator.hosts[roll(simulator.host_count - 1)],
		       simulator.now + roll(scenario.timeout / 2));
	for (uint64_t count = roll(40); count--;)
		program_post_parting(victim);
	program_poll(victim);
	scenario.has_closed = true;
	scenario.received_at_closing = received_from(victim);
	simulator.meanwhile = poll_programs;
	simulator_close_host(victim->host);
	simulator.meanwhile = NULL;
}

static void end_victim(void)
{
	static const char *const outcomes[] = {"killed", "cut off", "stopped for good", "closed",
					       "closed"};
	struct host *host = scenario.victim->host;
	uint64_t choice = roll(RT_COUNT(outcomes));

	simulator_trace("FAULT: host %u is %s", host->index, outcomes[choice]);
	if (simulator.rdma_afterlife && one_in(2) && choice < 3)
		simulator.rdma_afterlife = 2 * scenario.timeout;
	if (choice == 0)
		network_kill(host);
	for (size_t plane = 0; choice == 1 && plane < PLANES_MAX; plane++)
		host->cut_until[plane] = RT_NEVER;
	if (choice == 2)
		host->is_halted = true;
	if (choice >= 3)
		close_victim();
	scenario.death = simulator.now;
}

static void restore_cuts(void)
{
	for (unsigned int i = 0; i < simulator.host_count; i++)
		for (size_t plane = 0; plane < PLANES_MAX && !is_dead(i); plane++)
			simulator.hosts[i].cut_until[plane] =
				rt_min(simulator.hosts[i].cut_until[plane], simulator.now);
}

static void episode(bool is_fatal)
{
	uint64_t over = 0;

	if (one_in(4))
		step(0, true);
	else
		burst();
	if (is_fatal)
		end_victim();
	else
		over = strike();
	burst();
	settle();
	simulator_run_until(rt_max(over, is_fatal ? scenario.death + 2 * scenario.timeout : 0));
	simulator.rdma_afterlife = rt_min(simulator.rdma_afterlife, scenario.timeout / 4);
	restore_cuts();
	/* Whatever a restored link had held must come out before the next fault can be judged. */
	simulator_run_until(simulator.now + 50 * RT_MILLISECOND +
			    (one_in(2) ? roll(3 * RT_SECOND) : 0));
}

/* The first calls meet an outage or a stopped host, or are broken off. */
static void trouble_first_contact(void)
{
	struct host *host = any_host();
	uint64_t over = simulator.now + roll(scenario.timeout / 2);

	simulator_trace("FAULT: first contact with host %u fails", host->index);
	if (one_in(2))
		host->unreachable_until = over;
	else if (one_in(2))
		host->stopped_until = over;
	for (uint64_t count = 1 + roll(4); count--;) {
		step(roll(200) * RT_MICROSECOND, true);
		network_break_calls(host);
	}
	burst();
	settle();
	simulator_run_until(over);
}

static bool has_all_links(void)
{
	for (unsigned int i = 0; i < simulator.host_count; i++)
		for (unsigned int j = 0; j < i && !is_dead(i); j++)
			for (unsigned int plane = 0; plane < simulator.plane_count; plane++)
				if (!network_connects(&simulator.hosts[i], &simulator.hosts[j],
						      plane))
					return false;
	return true;
}

static void await_rails(void)
{
	uint64_t deadline = simulator.now + RECONNECT_TIME;

	scenario.offering_odds = 0;
	while (!simulator.failed_allocations && program_verdict.outcome == OUTCOME_PASS &&
	       !has_all_links()) {
		for (unsigned int i = 0; i < simulator.host_count; i++)
			for (unsigned int peer = 0; peer < i && !is_dead(i); peer++)
				program_post_ticket(&programs[i], peer);
		settle();
		simulator_run_until(simulator.now + 150 * RT_MILLISECOND);
		if (simulator.now > deadline)
			violation("rail-unused", "A rail that has returned is not used again.");
	}
}

/* What has completed or was injected arrives, even if its sender has closed since. */
static void judge_promises(unsigned int origin, unsigned int target)
{
	const struct peer_state *state = &programs[origin].with[target];
	uint64_t sums = programs[target].window->injected[origin];
	bool is_binding = !simulator.failed_allocations && !is_dead(target) &&
			  (!is_dead(origin) || scenario.has_closed);

	if (sums > state->sums_injected || (is_binding && sums < state->sums_injected))
		violation("lost-inject",
			  "Host %u has %" PRIu64 " of %u's %" PRIu64 " injected sums.", target,
			  sums, origin, state->sums_injected);
	for (uint64_t i = 0; is_binding && i < state->sent; i++)
		if (state->is_promised[i] && !programs[target].with[origin].has_arrived[i])
			violation("lost-message", "Host %u never got message %" PRIu64 " from %u.",
				  target, i, origin);
}

static void judge_pair(unsigned int origin, unsigned int target, struct coverage *coverage)
{
	const struct peer_state *state = &programs[origin].with[target];
	uint64_t count = programs[target].window->tickets[origin];

	if (state->error && !simulator.failed_allocations && !is_dead(origin) && !is_dead(target))
		violation("needless-error", "Host %u had an error from %u: %s.", origin, target,
			  fi_strerror(state->error));
	if (count < state->tickets_got || count > state->tickets_asked)
		violation("wrong-count", "Host %u counts %" PRIu64 " tickets of %u.", target, count,
			  origin);
	judge_promises(origin, target);
	coverage->operations += state->tickets_asked + state->sent + state->last_write;
	coverage->peers_lost += state->error != 0;
	coverage->timeouts += state->error == FI_ETIMEDOUT;
}

static void judge_history(struct coverage *coverage)
{
	struct history history = {.header.ordered = true};
	size_t count = 0;

	for (unsigned int i = 0; i < simulator.host_count; i++) {
		/* What a failed atomic did is unknown. */
		if (programs[i].races && programs[i].with[0].error)
			return;
		count += programs[i].workload.count;
	}
	workload_open_history(&history, programs[0].window->elements, count);
	count = 0;
	for (const struct program *one = programs; one < &programs[simulator.host_count]; one++)
		for (size_t i = 0; i < one->workload.count; i++)
			history.operations[count++] = one->workload.operations[i];
	if (history_flaw(&history))
		fatal(EXIT_FAILURE, "the history is flawed: %s", history_flaw(&history));
	history_check(&history, &program_verdict);
	history_free(&history);
	coverage->operations += count;
}

static void count(const struct program *program, struct coverage *coverage)
{
	const struct rt_engine *engine = &program->host->engine;

	coverage->strided_posts += program->strided_posts;
	coverage->direct_atomics += engine->stats.atomics_mapped;
	coverage->direct_bytes += engine->stats.bytes_mapped;
	if (program->mapped.mapped)
		coverage->framed_atomics += engine->stats.atomics_by_datatype[FI_UINT64];
	coverage->closed_region_errors += program->closed_region_errors;
	coverage->rearming_polls += program->rearming_polls;
	coverage->frames_reordered += engine->stats.frames_reordered;
	coverage->retransmissions += engine->stats.retransmissions;
	coverage->links_lost += engine->stats.links_lost;
	coverage->idle_closes += engine->stats.idle_closes;
	for (size_t i = 0; i < engine->rails.count; i++)
		coverage->bytes_moved += engine->rails.all[i]->stats.bytes_moved;
}

/* An engine with nothing to do must let its progress thread sleep for good. */
static void check_rest(void)
{
	simulator_run_until(simulator.now + 2 * scenario.timeout + 20 * RT_SECOND);
	for (int round = 0; round < 3; round++)
		step(2 * scenario.timeout, false);
	simulator_run_until(simulator.now + scenario.timeout + 2 * RT_SECOND);
	for (const struct host *host = simulator.hosts;
	     host < &simulator.hosts[simulator.host_count]; host++)
		if (!host->is_halted && host->thread_due != RT_NEVER)
			violation("restless", "Host %u's progress thread never comes to rest.",
				  host->index);
}

void scenario_run(uint64_t seed, enum frame_fault frame_fault, bool is_traced,
		  struct coverage *coverage)
{
	uint64_t episodes, fatal_one;

	simulator_begin(seed);
	simulator.frame_fault = frame_fault;
	simulator.is_traced = is_traced;
	program_verdict = (struct verdict){0};
	choose_simulator();
	if (one_in(2))
		trouble_first_contact();
	episodes = 2 + roll(4);
	fatal_one = scenario.victim ? roll(episodes) : episodes;
	for (uint64_t i = 0; i < episodes && program_verdict.outcome == OUTCOME_PASS; i++)
		episode(i == fatal_one);
	await_rails();
	check_rest();

	if (simulator.stray_nudges)
		violation("stray-nudge", "A nudge went to a host that could not take it.");
	for (unsigned int i = 0; i < simulator.host_count * simulator.host_count; i++)
		judge_pair(i / simulator.host_count, i % simulator.host_count, coverage);
	if (program_verdict.outcome == OUTCOME_PASS)
		judge_history(coverage);
	for (unsigned int i = 0; i < simulator.host_count; i++)
		count(&programs[i], coverage);
	coverage->failed_allocations += simulator.failed_allocations;
	coverage->failed_registrations += simulator.failed_registrations;
	coverage->failed_calls += simulator.failed_calls;
	coverage->stops += scenario.stops;
	coverage->halfway_at_target += scenario.halfway_at_target;
	coverage->halfway_at_origin += scenario.halfway_at_origin;
	coverage->nudges += simulator.nudges;
	if (scenario.has_closed)
		coverage->parting_messages +=
			received_from(scenario.victim) - scenario.received_at_closing;
	simulator_end();
	coverage->digest = random_scramble(coverage->digest) ^ simulator.digest;
	for (unsigned int i = 0; i < simulator.host_count; i++)
		program_close(&programs[i]);
}
