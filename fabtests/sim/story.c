/*
 * A story is a series of episodes, each a burst of traffic with one fault in it. Rail faults,
 * absences, stops and trouble at first contact must cause no error. The last host may also be
 * killed, closed, cut off or stopped for good, and then its peers must have their errors in time.
 * In some stories allocations fail, and any error is allowed.
 */
#include "fabtests/sim/story.h"

#include <inttypes.h>
#include <rdma/fi_errno.h>

#include "prov/state/peer.h"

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
	uint64_t stops;
	/* A host is away from its program until then. */
	uint64_t away_until[HOSTS_MAX];
} story;

static bool is_running(const struct program *program)
{
	const struct host *host = program->host;

	return !host->is_halted &&
	       world.now >= rt_max(story.away_until[host->index], host->stopped_until);
}

static bool is_dead(unsigned int index)
{
	return story.death && &programs[index] == story.victim;
}

static void choose_world(void)
{
	static const uint64_t timeouts[] = {2 * RT_SECOND, 10 * RT_SECOND, 60 * RT_SECOND};
	unsigned int hosts = 3 + (unsigned int)roll(HOSTS_MAX - 2);

	memset(&story, 0, sizeof(story));
	story.timeout = timeouts[roll(RT_COUNT(timeouts))];
	world.plane_count = one_in(5) ? 1 : 2 + (unsigned int)roll(PLANES_MAX - 1);
	world.link_depth = 1 + roll(32);
	world.has_rdma = one_in(3);
	world.writes_end_early = one_in(2);
	world.registration_odds = one_in(2) ? 0 : 2 + roll(20);
	world.move_afterlife = one_in(2) ? 0 : roll(story.timeout / 4);
	for (size_t i = 0; i < PLANES_MAX; i++)
		world.delays[i] = (2 + roll(one_in(2) ? 20 : 400)) * RT_MICROSECOND;
	for (unsigned int i = 0; i < hosts; i++)
		program_open(&programs[i], world_add_host((struct rt_engine_options){
						   .transmit_depth = one_in(4) ? 1 + roll(8) : 64,
						   .background = (enum rt_apply_mode)roll(3),
						   .timeout = story.timeout,
						   .one_lane = one_in(4)}));
	world_introduce();
	if (!world.sabotage && one_in(2)) {
		story.victim = &programs[hosts - 1];
		story.victim->races = false;
	}
	if (!world.sabotage && one_in(6))
		world.allocation_odds = 10 + roll(400);
}

static void check_deadlines(const struct program *program)
{
	uint64_t since;

	if (!story.death || program == story.victim)
		return;
	/* Time in which a host is stopped itself does not count. */
	since = rt_max(program_waiting_since(program, story.victim->host->index),
		       program->host->stopped_until);
	if (since != RT_NEVER &&
	    world.now > rt_max(since, story.death) + story.timeout + 3 * POLL_INTERVAL_MAX)
		violation("late-error", "Host %u waits for a dead peer past the timeout.",
			  program->host->index);
}

static void step(uint64_t duration, bool posts)
{
	world_run_until(world.now + duration);
	for (struct program *program = programs; program < &programs[world.host_count]; program++) {
		if (!is_running(program))
			continue;
		for (uint64_t count = posts ? roll(4) : 0; count--;)
			program_post(program);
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
	for (unsigned int i = 0; i < world.host_count; i++)
		for (unsigned int peer = 0; peer < world.host_count && !programs[i].host->is_halted;
		     peer++)
			if (program_waiting_since(&programs[i], peer) != RT_NEVER ||
			    (!is_dead(i) && !is_dead(peer) && !world.failed_allocations &&
			     programs[i].with[peer].received != programs[peer].with[i].sent))
				return false;
	return true;
}

static void settle(void)
{
	uint64_t deadline = world.now, interval = 10 * RT_MICROSECOND;

	for (size_t i = 0; i < HOSTS_MAX; i++)
		deadline = rt_max(deadline, story.away_until[i]);
	deadline += 2 * story.timeout + 10 * RT_SECOND;
	while (!is_settled() && program_verdict.outcome == OUTCOME_PASS) {
		step(interval, false);
		interval = rt_min(interval + interval / 8, POLL_INTERVAL_MAX);
		if (world.now > deadline)
			violation("stall", "Operations neither complete nor fail.");
	}
}

static struct host *any_host(void)
{
	return &world.hosts[roll(world.host_count - (story.death != 0))];
}

static bool has_other_plane(const struct host *first, const struct host *second, unsigned int plane)
{
	for (unsigned int other = 0; other < world.plane_count; other++)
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
	for (struct host *other = world.hosts; other < &world.hosts[world.host_count]; other++)
		if (!is_dead(other->index) && !has_other_plane(host, other, plane) &&
		    (world.has_rdma || !knows_rails_of(host, other) ||
		     !knows_rails_of(other, host)))
			return false;
	return true;
}

static bool others_are_served(const struct host *stopped)
{
	for (unsigned int i = 0; i < world.host_count; i++)
		for (unsigned int peer = 0; peer < world.host_count && !is_dead(i); peer++)
			if (i != stopped->index && peer != stopped->index && !is_dead(peer) &&
			    program_waiting_since(&programs[i], peer) != RT_NEVER)
				return false;
	return true;
}

/* While it is stopped, with work queued to it, the other hosts go on with each other. */
static uint64_t stop(struct host *host)
{
	uint64_t interval = 10 * RT_MICROSECOND;

	world_trace("FAULT: host %u is stopped", host->index);
	host->stopped_until = world.now + story.timeout / 2;
	story.stops++;
	burst();
	while (!others_are_served(host) && world.now < host->stopped_until) {
		step(interval, false);
		interval = rt_min(interval + interval / 8, POLL_INTERVAL_MAX);
	}
	if (world.now >= host->stopped_until && !world.failed_allocations)
		violation("held-up", "Other hosts wait for the stopped host %u.", host->index);
	return host->stopped_until;
}

/* Returns the time by which it is over. */
static uint64_t strike(void)
{
	struct host *host = any_host(), *other = any_host();
	unsigned int plane = (unsigned int)roll(world.plane_count);
	uint64_t choice = roll(6), end = world.now + roll(story.timeout / 3);

	if (choice == 0) {
		world_trace("FAULT: host %u goes away", host->index);
		story.away_until[host->index] =
			world.now + roll(one_in(4) ? 3 * story.timeout : RT_SECOND);
		return story.away_until[host->index];
	}
	if (choice == 1 && has_other_plane(host, other, plane)) {
		world_trace("FAULT: reset between %u and %u on plane %u", host->index, other->index,
			    plane);
		network_reset(host, other, plane);
		return world.now;
	}
	if (choice == 2) {
		world_trace("FAULT: links of host %u stall on plane %u", host->index, plane);
		network_stall(host, plane, end);
		return end;
	}
	if (choice == 3)
		return stop(host);
	/* Traffic must go on even if the cut outlasts the test's patience. */
	host->cut_until[plane] = can_do_without(host, plane) && one_in(2) ? RT_NEVER : end;
	world_trace("FAULT: host %u is cut from plane %u", host->index, plane);
	return host->cut_until[plane] == RT_NEVER ? world.now : host->cut_until[plane];
}

/* The host takes nothing from its peers for a while. */
static void hinder(struct host *host, uint64_t until)
{
	uint64_t choice = roll(3);

	world_trace("FAULT: host %u is %s", host->index,
		    choice == 0	  ? "away"
		    : choice == 1 ? "stopped"
				  : "cut off");
	if (choice == 0)
		story.away_until[host->index] = until;
	if (choice == 1)
		host->stopped_until = until;
	for (size_t plane = 0; choice == 2 && plane < PLANES_MAX; plane++)
		host->cut_until[plane] = until;
}

static uint64_t received_from(const struct program *sender)
{
	uint64_t count = 0;

	for (unsigned int i = 0; i < world.host_count; i++)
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
	struct program *victim = story.victim;

	if (!one_in(4))
		hinder(&world.hosts[roll(world.host_count - 1)],
		       world.now + roll(story.timeout / 2));
	for (uint64_t count = roll(40); count--;)
		program_post_parting(victim);
	program_poll(victim);
	story.has_closed = true;
	story.received_at_closing = received_from(victim);
	world.meanwhile = poll_programs;
	world_close_host(victim->host);
	world.meanwhile = NULL;
}

static void end_victim(void)
{
	static const char *const fates[] = {"killed", "cut off", "stopped for good", "closed",
					    "closed"};
	struct host *host = story.victim->host;
	uint64_t choice = roll(RT_COUNT(fates));

	world_trace("FAULT: host %u is %s", host->index, fates[choice]);
	if (world.move_afterlife && one_in(2) && choice < 3)
		world.move_afterlife = 2 * story.timeout;
	if (choice == 0)
		network_kill(host);
	for (size_t plane = 0; choice == 1 && plane < PLANES_MAX; plane++)
		host->cut_until[plane] = RT_NEVER;
	if (choice == 2)
		host->is_halted = true;
	if (choice >= 3)
		close_victim();
	story.death = world.now;
}

static void mend_cuts(void)
{
	for (unsigned int i = 0; i < world.host_count; i++)
		for (size_t plane = 0; plane < PLANES_MAX && !is_dead(i); plane++)
			world.hosts[i].cut_until[plane] =
				rt_min(world.hosts[i].cut_until[plane], world.now);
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
	world_run_until(rt_max(over, is_fatal ? story.death + 2 * story.timeout : 0));
	world.move_afterlife = rt_min(world.move_afterlife, story.timeout / 4);
	mend_cuts();
	/* Whatever a mended link had held must come out before the next fault can be judged. */
	world_run_until(world.now + 50 * RT_MILLISECOND + (one_in(2) ? roll(3 * RT_SECOND) : 0));
}

/* The first calls meet an outage or a stopped host, or are broken off. */
static void trouble_first_contact(void)
{
	struct host *host = any_host();
	uint64_t over = world.now + roll(story.timeout / 2);

	world_trace("FAULT: first contact with host %u fails", host->index);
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
	world_run_until(over);
}

static bool has_all_links(void)
{
	for (unsigned int i = 0; i < world.host_count; i++)
		for (unsigned int j = 0; j < i && !is_dead(i); j++)
			for (unsigned int plane = 0; plane < world.plane_count; plane++)
				if (!network_connects(&world.hosts[i], &world.hosts[j], plane))
					return false;
	return true;
}

static void await_rails(void)
{
	uint64_t deadline = world.now + RECONNECT_TIME;

	while (!world.failed_allocations && program_verdict.outcome == OUTCOME_PASS &&
	       !has_all_links()) {
		for (unsigned int i = 0; i < world.host_count; i++)
			for (unsigned int peer = 0; peer < i && !is_dead(i); peer++)
				program_post_ticket(&programs[i], peer);
		settle();
		world_run_until(world.now + 150 * RT_MILLISECOND);
		if (world.now > deadline)
			violation("rail-unused", "A rail that has returned is not used again.");
	}
}

/* What has completed or was injected arrives, even if its sender has closed since. */
static void judge_promises(unsigned int origin, unsigned int target)
{
	const struct dealings *dealings = &programs[origin].with[target];
	uint64_t sums = programs[target].window->injected[origin];
	bool is_binding = !world.failed_allocations && !is_dead(target) &&
			  (!is_dead(origin) || story.has_closed);

	if (sums > dealings->sums_injected || (is_binding && sums < dealings->sums_injected))
		violation("lost-inject",
			  "Host %u has %" PRIu64 " of %u's %" PRIu64 " injected sums.", target,
			  sums, origin, dealings->sums_injected);
	for (uint64_t i = 0; is_binding && i < dealings->sent; i++)
		if (dealings->is_promised[i] && !programs[target].with[origin].has_arrived[i])
			violation("lost-message", "Host %u never got message %" PRIu64 " from %u.",
				  target, i, origin);
}

static void judge_pair(unsigned int origin, unsigned int target, struct tally *tally)
{
	const struct dealings *dealings = &programs[origin].with[target];
	uint64_t count = programs[target].window->tickets[origin];

	if (dealings->error && !world.failed_allocations && !is_dead(origin) && !is_dead(target))
		violation("needless-error", "Host %u had an error from %u: %s.", origin, target,
			  fi_strerror(dealings->error));
	if (count < dealings->tickets_got || count > dealings->tickets_asked)
		violation("wrong-count", "Host %u counts %" PRIu64 " tickets of %u.", target, count,
			  origin);
	judge_promises(origin, target);
	tally->operations += dealings->tickets_asked + dealings->sent + dealings->last_write;
	tally->peers_lost += dealings->error != 0;
	tally->timeouts += dealings->error == FI_ETIMEDOUT;
}

static void judge_history(struct tally *tally)
{
	struct history history = {.header.ordered = true};
	size_t count = 0;

	for (unsigned int i = 0; i < world.host_count; i++) {
		/* What a failed atomic did is unknown. */
		if (programs[i].races && programs[i].with[0].error)
			return;
		count += programs[i].workload.count;
	}
	workload_open_history(&history, programs[0].window->elements, count);
	count = 0;
	for (const struct program *one = programs; one < &programs[world.host_count]; one++)
		for (size_t i = 0; i < one->workload.count; i++)
			history.operations[count++] = one->workload.operations[i];
	if (history_flaw(&history))
		fatal(EXIT_FAILURE, "the history is flawed: %s", history_flaw(&history));
	history_check(&history, &program_verdict);
	history_free(&history);
	tally->operations += count;
}

static void count(const struct rt_engine *engine, struct tally *tally)
{
	tally->frames_reordered += engine->stats.frames_reordered;
	tally->retransmissions += engine->stats.retransmissions;
	tally->links_lost += engine->stats.links_lost;
	for (size_t i = 0; i < engine->rails.count; i++)
		tally->bytes_moved += engine->rails.all[i]->stats.bytes_moved;
}

/* An engine with nothing to do must let its keeper sleep for good. */
static void check_rest(void)
{
	world_run_until(world.now + 2 * story.timeout + 20 * RT_SECOND);
	for (int round = 0; round < 3; round++)
		step(2 * story.timeout, false);
	world_run_until(world.now + story.timeout + 2 * RT_SECOND);
	for (const struct host *host = world.hosts; host < &world.hosts[world.host_count]; host++)
		if (!host->is_halted && host->thread_due != RT_NEVER)
			violation("restless", "Host %u's keeper never comes to rest.", host->index);
}

void story_run(uint64_t seed, enum sabotage sabotage, bool is_traced, struct tally *tally)
{
	uint64_t episodes, fatal_one;

	world_begin(seed);
	world.sabotage = sabotage;
	world.is_traced = is_traced;
	program_verdict = (struct verdict){0};
	choose_world();
	if (one_in(2))
		trouble_first_contact();
	episodes = 2 + roll(4);
	fatal_one = story.victim ? roll(episodes) : episodes;
	for (uint64_t i = 0; i < episodes && program_verdict.outcome == OUTCOME_PASS; i++)
		episode(i == fatal_one);
	await_rails();
	check_rest();

	for (unsigned int i = 0; i < world.host_count * world.host_count; i++)
		judge_pair(i / world.host_count, i % world.host_count, tally);
	if (program_verdict.outcome == OUTCOME_PASS)
		judge_history(tally);
	for (unsigned int i = 0; i < world.host_count; i++)
		count(&world.hosts[i].engine, tally);
	tally->failed_allocations += world.failed_allocations;
	tally->failed_registrations += world.failed_registrations;
	tally->failed_calls += world.failed_calls;
	tally->stops += story.stops;
	if (story.has_closed)
		tally->parting_messages += received_from(story.victim) - story.received_at_closing;
	world_end();
	tally->digest = random_scramble(tally->digest) ^ world.digest;
	for (unsigned int i = 0; i < world.host_count; i++)
		program_close(&programs[i]);
}
