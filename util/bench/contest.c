/* The parent's side of one case: a pair of workers for each contender, taking turns. */
#include <stdio.h>
#include <unistd.h>

#include "util/bench/bare.h"
#include "util/bench/hosts.h"
#include "util/bench/ucx.h"
#include "util/common/child.h"
#include "util/common/clock.h"

#define PATIENCE (10 * SECOND)
#define EXIT_GRACE (3 * SECOND)

struct pair {
	struct child workers[ROLE_COUNT];
	/* The origin is the client's child, and has only a socket here. */
	bool is_split;
	size_t place;
};

static void fail(struct result *result, enum outcome outcome, const char *problem)
{
	result->outcome = outcome;
	snprintf(result->problem, sizeof(result->problem), "%s", problem);
}

/* Takes the notes as they come, since a worker that has failed leaves the other waiting. */
static bool collect(struct pair *pair, int64_t time, struct note notes[ROLE_COUNT],
		    struct result *result)
{
	int64_t deadline = clock_now() + time + PATIENCE;
	bool heard[ROLE_COUNT] = {false};

	for (enum role role = 0; !heard[ROLE_ORIGIN] || !heard[ROLE_TARGET]; role = !role) {
		int socket = pair->workers[role].socket;
		int64_t turn = clock_now() + (role == ROLE_ORIGIN ? 2 * time : 0) + MILLISECOND;

		if (clock_now() > deadline) {
			fail(result, OUTCOME_FAILED, "it hangs");
			return false;
		}
		if (heard[role] || !socket_is_readable(socket, turn))
			continue;
		if (!socket_receive(socket, &notes[role], sizeof(notes[role]), deadline)) {
			fail(result, OUTCOME_FAILED, "a process crashed");
			return false;
		}
		if (notes[role].outcome != OUTCOME_MEASURED) {
			notes[role].problem[PROBLEM_SIZE - 1] = '\0';
			fail(result,
			     notes[role].outcome == OUTCOME_UNSUPPORTED ? OUTCOME_UNSUPPORTED
									: OUTCOME_FAILED,
			     notes[role].problem);
			return false;
		}
		heard[role] = true;
	}
	return true;
}

static void tell_both(struct pair *pair)
{
	socket_send(pair->workers[ROLE_TARGET].socket, "", 1);
	socket_send(pair->workers[ROLE_ORIGIN].socket, "", 1);
}

static void start_pair(struct pair *pair, const struct options *options,
		       const struct contender *contender, const struct bench_case *bench_case)
{
	struct team teams[ROLE_COUNT];

	team_make_local(teams, ROLE_COUNT);
	for (enum role role = 0; role < ROLE_COUNT; role++) {
		pair->workers[role] = child_start();
		if (!pair->workers[role].pid)
			(contender->is_ucx ? ucx_main : worker_main)(options, contender, bench_case,
								     teams[role],
								     pair->workers[role].socket);
	}
	team_close_others(teams, ROLE_COUNT, ROLE_COUNT);
}

static void start_bare_pair(struct pair *pair, const struct options *options,
			    const struct contender *contender, const struct bench_case *bench_case)
{
	struct bare_channel channel;

	bare_open(&channel, contender, bench_case->size);
	for (enum role role = 0; role < ROLE_COUNT; role++) {
		pair->workers[role] = child_start();
		if (!pair->workers[role].pid)
			bare_main(options, bench_case, &channel, role, pair->workers[role].socket);
	}
	bare_close(&channel);
}

static void start_split_pair(struct pair *pair, const struct options *options,
			     const struct contender *contender, const struct bench_case *bench_case)
{
	struct child *target = &pair->workers[ROLE_TARGET];
	struct team team;

	pair->workers[ROLE_ORIGIN].socket =
		hosts_start_origin(options, pair->place, bench_case, &team);
	*target = child_start();
	if (!target->pid)
		worker_main(options, contender, bench_case, team, target->socket);
	close(team.sockets[ROLE_ORIGIN]);
}

static void finish_pair(struct pair *pair, int64_t grace)
{
	if (pair->is_split)
		hosts_finish_origin(pair->place, pair->workers[ROLE_ORIGIN].socket, grace);
	else
		child_finish(&pair->workers[ROLE_ORIGIN], grace);
	child_finish(&pair->workers[ROLE_TARGET], grace);
}

static bool introduce(struct pair *pair, struct result *result)
{
	struct note notes[ROLE_COUNT];

	if (!collect(pair, 0, notes, result))
		return false;
	for (enum role role = 0; role < ROLE_COUNT; role++)
		socket_send(pair->workers[role].socket, &notes[!role], sizeof(struct note));
	return true;
}

static double figure_of(const struct bench_case *bench_case, const struct note *note)
{
	double nanoseconds = (double)note->elapsed / (double)note->operations;

	if (bench_case->metric == METRIC_LOAD)
		return 100 * (double)note->processor_time / (double)note->elapsed;
	if (bench_case->metric == METRIC_BANDWIDTH)
		return (double)bench_case->size / nanoseconds;
	if (bench_case->metric == METRIC_RATE)
		return 1e3 / nanoseconds;
	return nanoseconds / (bench_case->action == ACTION_PING_PONG ? 2e3 : 1e3);
}

static bool run_round(struct pair *pair, const struct options *options,
		      const struct bench_case *bench_case, struct result *result, size_t round)
{
	struct note notes[ROLE_COUNT];

	tell_both(pair);
	if (!collect(pair, options->round_time, notes, result))
		return false;
	tell_both(pair);
	result->rounds[round] = figure_of(
		bench_case, &notes[bench_case->metric == METRIC_LOAD ? ROLE_TARGET : ROLE_ORIGIN]);
	return true;
}

void contest_run(const struct options *options, const struct bench_case *bench_case,
		 struct result results[])
{
	struct pair pairs[CONTENDERS_MAX];
	size_t count = options->contender_count;

	/* The first round only warms up, and is overwritten. */
	for (size_t i = 0; i < count; i++) {
		results[i].outcome = OUTCOME_MEASURED;
		pairs[i] = (struct pair){.is_split = options->is_server, .place = i};
		if (pairs[i].is_split)
			start_split_pair(&pairs[i], options, &options->contenders[i], bench_case);
		else if (options->contenders[i].limit)
			start_bare_pair(&pairs[i], options, &options->contenders[i], bench_case);
		else
			start_pair(&pairs[i], options, &options->contenders[i], bench_case);
		if (!introduce(&pairs[i], &results[i]) ||
		    !run_round(&pairs[i], options, bench_case, &results[i], 0))
			finish_pair(&pairs[i], 0);
	}
	for (size_t round = 0; round < options->rounds; round++)
		for (size_t i = 0; i < count; i++)
			if (results[i].outcome == OUTCOME_MEASURED &&
			    !run_round(&pairs[i], options, bench_case, &results[i], round))
				finish_pair(&pairs[i], 0);
	for (size_t i = 0; i < count; i++)
		if (results[i].outcome == OUTCOME_MEASURED)
			finish_pair(&pairs[i], EXIT_GRACE);
}
