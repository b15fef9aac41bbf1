/* The target runs ucx_perftest's server and the origin its client, which alone does the timing. */
#include "util/bench/ucx.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "util/common/child.h"
#include "util/common/clock.h"
#include "util/common/text.h"

#define PROGRAM "ucx_perftest"

enum {
	/* For the first round, whose speed sets the length of the next. */
	FIRST_COUNT = 2000,
	LINE_SIZE = 256,
};

struct run {
	struct child child;
	FILE *output;
};

static struct run start(struct worker *worker, char *const arguments[])
{
	struct run run = {.child = child_start()};

	if (!run.child.pid) {
		dup2(run.child.socket, STDOUT_FILENO);
		execvp(PROGRAM, arguments);
		worker_give_up(worker, OUTCOME_UNSUPPORTED, "cannot run " PROGRAM ": %s",
			       strerror(errno));
	}
	run.output = fdopen(dup(run.child.socket), "r");
	if (!run.output)
		worker_give_up(worker, OUTCOME_FAILED, "cannot read from " PROGRAM);
	return run;
}

/* Leaves its last line in `line`. */
static void finish(struct worker *worker, struct run *run, char line[LINE_SIZE])
{
	while (fgets(line, LINE_SIZE, run->output))
		continue;
	fclose(run->output);
	if (child_finish(&run->child, SECOND))
		worker_give_up(worker, OUTCOME_FAILED, PROGRAM ": %s", text_trim(line));
}

/* Returns a socket, or -1. It shares the port with any other that is not listening. */
static int bind_port(uint16_t port)
{
	struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(port)};
	int bound = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), on = 1;

	if (!setsockopt(bound, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) &&
	    !bind(bound, (struct sockaddr *)&address, sizeof(address)))
		return bound;
	close(bound);
	return -1;
}

/* The socket stays bound, so that no connection takes the port between rounds. */
static uint16_t reserve_port(struct worker *worker)
{
	struct sockaddr_in address = {0};
	socklen_t size = sizeof(address);
	int holder = bind_port(0);

	if (holder < 0 || getsockname(holder, (struct sockaddr *)&address, &size))
		worker_give_up(worker, OUTCOME_FAILED, "no port is free");
	return ntohs(address.sin_port);
}

static bool has_listener(uint16_t port)
{
	int probe = bind_port(port);

	if (probe >= 0)
		close(probe);
	return probe < 0;
}

static void serve(struct worker *worker, uint16_t port)
{
	char line[LINE_SIZE] = "", *service = text_format("%u", port);
	struct run run = start(worker, (char *[]){PROGRAM, "-p", service, NULL});

	/* Its client tries only once. */
	while (!child_await(&run.child, MILLISECOND, NULL))
		if (has_listener(port)) {
			team_barrier(&worker->team);
			break;
		}
	finish(worker, &run, line);
	free(service);
}

/* Returns operations a second, which is the last column of its result. */
static double originate(struct worker *worker, uint16_t port, uint64_t count)
{
	char *test = worker->bench_case->action == ACTION_FETCH_ADD ? "ucp_fadd" : "ucp_add";
	char line[LINE_SIZE] = "", service[8], window[24], timed[24], untimed[24], *column;
	struct run run;
	double rate;

	snprintf(service, sizeof(service), "%u", port);
	snprintf(window, sizeof(window), "%zu", worker->bench_case->window);
	snprintf(timed, sizeof(timed), "%llu", (unsigned long long)count);
	snprintf(untimed, sizeof(untimed), "%llu", (unsigned long long)count / 10 + 1);
	team_barrier(&worker->team);
	run = start(worker, (char *[]){PROGRAM, "127.0.0.1", "-p", service, "-t", test, "-s", "8",
				       "-O", window, "-n", timed, "-w", untimed, "-f", "-v", NULL});
	finish(worker, &run, line);
	column = strrchr(line, ',');
	rate = column ? strtod(column + 1, NULL) : 0;
	if (!(rate > 0))
		worker_give_up(worker, OUTCOME_FAILED, PROGRAM " gave no rate: %s",
			       text_trim(line));
	return rate;
}

void ucx_main(const struct options *options, const struct contender *contender,
	      const struct bench_case *bench_case, struct team team, int parent)
{
	static struct worker worker;
	uint64_t count = FIRST_COUNT;
	struct note note = {0};
	uint16_t port = 0;
	char order;

	worker = (struct worker){.bench_case = bench_case, .parent = parent, .team = team};
	if (bench_case->action > ACTION_SUM || bench_case->is_injected ||
	    bench_case->size != sizeof(uint64_t) || bench_case->activity != ACTIVITY_POLL ||
	    options->cuda || options->target_namespace)
		worker_give_up(&worker, OUTCOME_UNSUPPORTED,
			       "it is for 8-byte atomics on a polling target's host memory");
	child_bind_processor(team.rank);
	setenv("UCX_TLS", contender->paths[0] ? contender->paths[team.rank] : "sm,self", 1);
	setenv("UCX_NET_DEVICES", "lo", 0);
	setenv("UCX_WARN_INVALID_CONFIG", "n", 0);
	if (team.rank == ROLE_ORIGIN)
		port = reserve_port(&worker);
	team_broadcast(&worker.team, &port, sizeof(port));
	socket_send(parent, &note, sizeof(note));
	if (!socket_receive(parent, &note, sizeof(note), NO_DEADLINE))
		exit(0);

	while (socket_receive(parent, &order, 1, NO_DEADLINE)) {
		if (team.rank == ROLE_ORIGIN) {
			double rate = originate(&worker, port, count);

			note.operations = count;
			note.elapsed = (int64_t)((double)count / rate * SECOND);
			count = (uint64_t)(rate * (double)options->round_time / SECOND) + 1;
		} else {
			serve(&worker, port);
		}
		socket_send(parent, &note, sizeof(note));
		socket_receive(parent, &order, 1, NO_DEADLINE);
	}
	exit(0);
}
