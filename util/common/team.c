/* Messages, broadcast and barrier over a star of sockets. */
#include "util/common/team.h"

#include <errno.h>
#include <sched.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "util/common/clock.h"
#include "util/common/fatal.h"
#include "util/common/socket.h"

void team_make_local(struct team teams[], unsigned int size)
{
	for (unsigned int rank = 0; rank < size; rank++) {
		int pair[2] = {-1, -1};

		if (rank && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair))
			fatal(EXIT_MISUSE, "cannot make a socket: %s", strerror(errno));
		teams[rank] = (struct team){.rank = rank, .size = size, .sockets[0] = pair[0]};
		teams[0].sockets[rank] = pair[1];
	}
}

void team_close_others(struct team teams[], unsigned int size, unsigned int keep)
{
	for (unsigned int rank = 1; rank < size; rank++) {
		if (keep != 0)
			close(teams[0].sockets[rank]);
		if (keep != rank)
			close(teams[rank].sockets[0]);
	}
}

static _Noreturn void wait_for_the_end(void)
{
	for (;;)
		pause();
}

void team_send(struct team *team, unsigned int to, const void *bytes, size_t size)
{
	if (!socket_send(team->sockets[to], bytes, size))
		wait_for_the_end();
}

void team_receive(struct team *team, unsigned int from, void *bytes, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t received = recv(team->sockets[from], (char *)bytes + done, size - done,
					team->idle ? MSG_DONTWAIT : 0);

		if (received > 0) {
			done += (size_t)received;
		} else if (!received || (errno != EAGAIN && errno != EINTR)) {
			wait_for_the_end();
		} else if (team->idle) {
			team->idle(team->context);
			sched_yield();
		}
	}
}

void team_broadcast(struct team *team, void *bytes, size_t size)
{
	if (team->rank)
		team_receive(team, 0, bytes, size);
	for (unsigned int rank = 1; !team->rank && rank < team->size; rank++)
		team_send(team, rank, bytes, size);
}

void team_barrier(struct team *team)
{
	char byte = 0;

	if (team->rank)
		team_send(team, 0, &byte, 1);
	for (unsigned int rank = 1; !team->rank && rank < team->size; rank++)
		team_receive(team, rank, &byte, 1);
	team_broadcast(team, &byte, 1);
}

static void harmony_send(void *team, unsigned int to, int64_t word)
{
	team_send(team, to, &word, sizeof(word));
}

static int64_t harmony_receive(void *team, unsigned int from)
{
	int64_t word;

	team_receive(team, from, &word, sizeof(word));
	return word;
}

static int64_t harmony_now(void *team)
{
	(void)team;
	return clock_now();
}

static void harmony_idle(void *team)
{
	(void)team;
	sched_yield();
}

void team_start_harmony(struct team *team, struct rt_harmony *harmony)
{
	static const struct rt_harmony_ops ops = {harmony_send, harmony_receive, harmony_now,
						  harmony_idle, .fan_out = TEAM_MAX};

	rt_harmony_init(harmony, &ops, team, team->rank, team->size);
}
