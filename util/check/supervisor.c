/* The first word from any rank decides a test: rank 0's verdict, a complaint, or a death. */
#include "util/check/supervisor.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "util/check/rank.h"
#include "util/check/survey.h"
#include "util/common/child.h"
#include "util/common/clock.h"
#include "util/common/fatal.h"

/* Time to remove shared-memory files after SIGTERM, which some providers do. */
#define GRACE (300 * MILLISECOND)

struct worker {
	unsigned int rank;
	struct child child;
	char *activity;
	struct docket *docket;
};

static const int stop_signals[] = {SIGINT, SIGTERM, SIGHUP};
static volatile sig_atomic_t stop_signal;

static void note_stop(int number)
{
	stop_signal = number;
}

/* While workers run, a stop waits until they have been ended in good order. */
static void handle_stops(void (*handler)(int))
{
	for (size_t i = 0; i < sizeof(stop_signals) / sizeof(stop_signals[0]); i++)
		signal(stop_signals[i], handler);
}

static void start_worker(struct worker *worker, const struct options *options, size_t test,
			 struct team teams[], unsigned int team_count, unsigned int index)
{
	worker->rank = teams[index].rank;
	worker->activity = mmap(NULL, ACTIVITY_SIZE, PROT_READ | PROT_WRITE,
				MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (worker->activity == MAP_FAILED)
		fatal(EXIT_MISUSE, "no memory: %s", strerror(errno));
	handle_stops(note_stop);
	worker->child = child_start();
	if (worker->child.pid)
		return;

	/* Its own group, so that whatever the provider starts ends with it. */
	setpgid(0, 0);
	handle_stops(SIG_DFL);
	setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
	team_close_others(teams, team_count, index);
	rank_main(options, &tests[test], teams[index], worker->child.socket, worker->activity,
		  worker->docket);
}

static void finish_workers(struct worker workers[], unsigned int count)
{
	for (unsigned int i = 0; i < count; i++)
		kill(workers[i].child.pid, SIGTERM);
	for (unsigned int i = 0; i < count; i++) {
		child_await(&workers[i].child, GRACE, NULL);
		kill(-workers[i].child.pid, SIGKILL);
		child_finish(&workers[i].child, 0);
		munmap(workers[i].activity, ACTIVITY_SIZE);
	}
	handle_stops(SIG_DFL);
	if (stop_signal)
		raise(stop_signal);
}

static void hear_worker(struct worker *worker, int64_t deadline, struct verdict *verdict)
{
	siginfo_t end = {0};
	char cause[64] = "stopped answering";

	if (socket_receive(worker->child.socket, verdict, sizeof(*verdict), deadline)) {
		verdict_sanitize(verdict);
		return;
	}
	if (child_await(&worker->child, SECOND, &end) && end.si_code == CLD_EXITED)
		snprintf(cause, sizeof(cause), "exited with status %d", end.si_status);
	else if (end.si_pid)
		snprintf(cause, sizeof(cause), "died of signal %d (%s)", end.si_status,
			 strsignal(end.si_status));
	*verdict = (struct verdict){0};
	verdict_say(verdict, OUTCOME_CRASH, "Rank %u, %s, %s while %.*s.", worker->rank,
		    worker->rank ? "an origin" : "the target", cause, ACTIVITY_SIZE,
		    worker->activity);
}

/* Returns the index of the first socket with something to read, or `count` at the deadline. */
static unsigned int first_to_speak(const int sockets[], unsigned int count, int64_t deadline)
{
	struct pollfd wanted[TEAM_MAX];

	for (unsigned int i = 0; i < count; i++)
		wanted[i] = (struct pollfd){sockets[i], POLLIN, 0};
	while (clock_now() < deadline && !stop_signal) {
		poll(wanted, count, 100);
		for (unsigned int i = 0; i < count; i++)
			if (wanted[i].revents)
				return i;
	}
	return count;
}

/* A rank that polls in vain reports that itself, so this limit is for one stuck inside a call. */
static int64_t time_limit(const struct plan *plan)
{
	return 2 * plan->duration + 2 * plan->timeout + SECOND * plan->ranks * plan->threads / 4;
}

static void declare_hang(const struct worker workers[], unsigned int count, int64_t limit,
			 struct verdict *verdict)
{
	verdict_say(verdict, OUTCOME_HANG, "The test stood still for %.3g s.",
		    (double)limit / SECOND);
	for (unsigned int i = 0; i < count; i++)
		verdict_add_evidence(verdict, "rank %u was %.*s", workers[i].rank, ACTIVITY_SIZE,
				     workers[i].activity);
}

/* A test that is only slow goes on announcing what it does, and gets more time. */
static unsigned int await_word(const struct worker *target, const int sockets[], unsigned int count,
			       int64_t limit)
{
	char before[ACTIVITY_SIZE];
	unsigned int speaker;

	do {
		memcpy(before, target->activity, sizeof(before));
		speaker = first_to_speak(sockets, count, clock_now() + limit);
	} while (speaker == count && memcmp(before, target->activity, sizeof(before)) != 0);
	return speaker;
}

void supervise_test(const struct options *options, struct network *network, size_t test,
		    struct docket *docket, struct verdict *verdict)
{
	unsigned int ranks = options->plan.ranks, local = network ? 1 : ranks, speaker;
	int64_t limit = time_limit(&options->plan);
	struct worker workers[TEAM_MAX] = {{.docket = docket}};
	struct team teams[TEAM_MAX];
	int sockets[TEAM_MAX] = {0};

	if (network)
		network_begin_test(network, test, &options->plan, &teams[0]);
	else
		team_make_local(teams, ranks);
	start_worker(&workers[0], options, test, teams, local, 0);
	for (unsigned int i = 1; i < local; i++)
		start_worker(&workers[i], options, test, teams, local, i);
	team_close_others(teams, local, local);
	for (unsigned int i = 0; i < ranks; i++)
		sockets[i] = i < local ? workers[i].child.socket : network->clients[i];

	*verdict = (struct verdict){0};
	speaker = await_word(&workers[0], sockets, ranks, limit);
	if (speaker < local)
		hear_worker(&workers[speaker], clock_now() + SECOND, verdict);
	else if (speaker < ranks)
		network_hear_client(network, speaker, verdict);
	else
		declare_hang(workers, local, limit, verdict);

	finish_workers(workers, local);
	if (network)
		network_end_test(network, &teams[0], speaker, verdict);
}

int supervise_for_server(struct options *options)
{
	struct membership membership;
	int status;
	size_t test;

	network_join(options, &membership);
	if (!survey_provider(options, NULL))
		return EXIT_MISUSE;
	while (network_next_test(&membership, &options->plan, &test, &status)) {
		struct team team = network_team(&membership);
		struct verdict verdict = {0};
		struct worker worker = {0};
		int sockets[2];

		start_worker(&worker, options, test, &team, 1, 0);
		close(team.sockets[0]);
		sockets[0] = worker.child.socket;
		sockets[1] = membership.server;
		if (first_to_speak(sockets, 2, NO_DEADLINE) == 0)
			hear_worker(&worker, clock_now() + SECOND, &verdict);
		finish_workers(&worker, 1);
		network_report(&membership, &verdict);
	}
	return status;
}
