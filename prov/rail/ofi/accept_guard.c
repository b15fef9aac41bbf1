/*
 * Scans the process's descriptors in rounds for sockets accepted at the listening address. Only the
 * core provider closes those, and it runs under the same lock as this.
 */
#include "prov/rail/ofi/accept_guard.h"

#include <errno.h>
#include <linux/tcp.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "prov/base/log.h"
#include "prov/base/number.h"
#include "prov/base/own_files.h"

enum {
	/* A new descriptor is the lowest that is free, so none lies far past the others. */
	FDS_PAST_THE_HIGHEST = 64,
	FDS_PER_CALL = 32,
	/* Rounds take at most this part of the time. */
	DUTY = 1000,
	/* As tcpi_state has it. */
	STATE_ESTABLISHED = 1,
};

#define ROUND_INTERVAL RT_SECOND
/* Calls this soon after a round come from the wake-up that it asked for. */
#define AFTERMATH (10 * RT_MILLISECOND)

enum finding {
	FOUND_CLOSED,
	FOUND_OTHER,
	FOUND_LISTENER,
	FOUND_ACCEPTED,
};

static enum finding identify(const struct rt_accept_guard *guard, int fd, struct tcp_info *info)
{
	const union rt_sockaddr *listen_address = &guard->listen_address;
	union rt_sockaddr name = {0};
	socklen_t size = sizeof(name);
	int listens = 0;

	if (getsockname(fd, &name.any, &size))
		return errno == EBADF ? FOUND_CLOSED : FOUND_OTHER;
	if (name.any.sa_family != listen_address->any.sa_family ||
	    name.v4.sin_port != listen_address->v4.sin_port ||
	    !(rt_sockaddr_is_wildcard(listen_address) ||
	      rt_sockaddr_same_host(&name, listen_address)))
		return FOUND_OTHER;
	size = sizeof(*info);
	if (getsockopt(fd, IPPROTO_TCP, TCP_INFO, info, &size) ||
	    size <= offsetof(struct tcp_info, tcpi_data_segs_out))
		return FOUND_OTHER;
	size = sizeof(listens);
	getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &size);
	return listens ? FOUND_LISTENER : FOUND_ACCEPTED;
}

static bool is_active(const struct rt_accept_guard *guard)
{
	return guard->listen_address.any.sa_family != AF_UNSPEC;
}

static int take_spare(struct rt_accept_guard *guard)
{
	if (guard->spare_fd < 0)
		guard->spare_fd = eventfd(0, EFD_CLOEXEC);
	return guard->spare_fd < 0 ? -errno : 0;
}

/* Accepted sockets inherit the time limit. A whole request comes in one packet, and needs none. */
void rt_accept_guard_start(struct rt_accept_guard *guard, const union rt_sockaddr *listen_address)
{
	const struct timeval shortest = {.tv_usec = 1};
	enum finding finding = FOUND_OTHER;
	struct tcp_info info;

	*guard = (struct rt_accept_guard){.listen_address = *listen_address, .spare_fd = -1};
	for (int fd = 0;
	     finding != FOUND_LISTENER && fd <= guard->highest_fd + FDS_PAST_THE_HIGHEST; fd++) {
		finding = identify(guard, fd, &info);
		if (finding != FOUND_CLOSED)
			guard->highest_fd = fd;
	}
	if (finding != FOUND_LISTENER) {
		*guard = (struct rt_accept_guard){0};
		return;
	}
	guard->listener = guard->highest_fd;
	setsockopt(guard->listener, SOL_SOCKET, SO_RCVTIMEO, &shortest, sizeof(shortest));
	rt_own_files_add(guard->listener);
	take_spare(guard);
}

void rt_accept_guard_stop(struct rt_accept_guard *guard)
{
	if (!is_active(guard))
		return;
	rt_own_files_remove(guard->listener);
	if (guard->spare_fd >= 0)
		close(guard->spare_fd);
}

/* One that has been answered is a link, and one with bytes to read is about to be served. */
static bool is_silent(enum finding finding, int fd, const struct tcp_info *info)
{
	int unread = 0;

	return finding == FOUND_ACCEPTED && !info->tcpi_data_segs_out &&
	       info->tcpi_state == STATE_ESTABLISHED && !ioctl(fd, FIONREAD, &unread) && !unread;
}

/* It looks again, since the descriptor may be another's by now. A slow peer will connect again. */
static void close_if_silent(const struct rt_accept_guard *guard, int fd)
{
	struct tcp_info info = {0};

	if (is_silent(identify(guard, fd, &info), fd, &info) && !shutdown(fd, SHUT_RDWR))
		rt_warn("closed a connection that was silent after %llu bytes\n",
			info.tcpi_bytes_received);
}

static void keep_youngest(struct rt_accept_guard *guard, int fd, uint32_t silence)
{
	size_t place = guard->accepted_count;

	if (place < RT_GUARDED_SOCKETS) {
		guard->accepted_count++;
	} else {
		place = 0;
		for (size_t i = 1; i < RT_GUARDED_SOCKETS; i++)
			if (guard->accepted[i].silence > guard->accepted[place].silence)
				place = i;
		if (silence > guard->accepted[place].silence) {
			close_if_silent(guard, fd);
			return;
		}
		close_if_silent(guard, guard->accepted[place].fd);
	}
	guard->accepted[place].fd = fd;
	guard->accepted[place].silence = silence;
}

static void inspect(struct rt_accept_guard *guard, int fd)
{
	struct tcp_info info = {0};
	enum finding finding = identify(guard, fd, &info);

	if (finding != FOUND_CLOSED)
		guard->highest_fd = fd;
	guard->has_work |= finding == FOUND_ACCEPTED && !info.tcpi_data_segs_out;
	if (!is_silent(finding, fd, &info))
		return;
	if (info.tcpi_last_data_recv * RT_MILLISECOND >= RT_HELLO_TIMEOUT)
		close_if_silent(guard, fd);
	else
		keep_youngest(guard, fd, info.tcpi_last_data_recv);
}

static bool is_round_over(const struct rt_accept_guard *guard)
{
	return guard->next_fd > guard->highest_fd + FDS_PAST_THE_HIGHEST &&
	       guard->next_fd > guard->last_highest_fd + FDS_PAST_THE_HIGHEST;
}

static void continue_round(struct rt_accept_guard *guard, uint64_t now)
{
	if (!guard->next_fd) {
		guard->last_highest_fd = guard->highest_fd;
		guard->has_work = false;
		guard->time_spent = 0;
		guard->new_sockets = guard->accepted_count = 0;
	}
	for (int i = 0; i < FDS_PER_CALL; i++)
		inspect(guard, guard->next_fd++);
	guard->round_ended = rt_now();
	guard->time_spent += guard->round_ended - now;
	if (!is_round_over(guard))
		return;
	guard->next_fd = 0;
	guard->next_round =
		now + rt_max(ROUND_INTERVAL, guard->has_work ? 0 : DUTY * guard->time_spent);
}

static void make_whole_round(struct rt_accept_guard *guard)
{
	guard->highest_fd = (int)rt_max((size_t)guard->highest_fd,
					guard->next_fd ? (size_t)guard->last_highest_fd : 0);
	guard->next_fd = 0;
	do
		continue_round(guard, rt_now());
	while (guard->next_fd);
}

static void make_room(struct rt_accept_guard *guard)
{
	int test_fd = eventfd(0, EFD_CLOEXEC);

	if (test_fd >= 0) {
		close(test_fd);
	} else if (guard->spare_fd >= 0) {
		close(guard->spare_fd);
		guard->spare_fd = -1;
	} else {
		rt_tell_user("cannot accept a connection: %s; see ulimit -n", strerror(errno));
		guard->is_stuck = true;
	}
}

void rt_accept_guard_poll_listener(struct rt_accept_guard *guard)
{
	struct pollfd listener = {guard->listener, POLLIN, 0};

	if (!is_active(guard))
		return;
	guard->is_stuck = false;
	if (poll(&listener, 1, 0) <= 0) {
		take_spare(guard);
		return;
	}
	make_room(guard);
	if (guard->new_sockets == RT_GUARDED_SOCKETS)
		make_whole_round(guard);
	guard->new_sockets += !guard->is_stuck;
}

int rt_accept_guard_take_request(struct rt_accept_guard *guard)
{
	if (!is_active(guard))
		return 0;
	guard->new_sockets -= guard->new_sockets > 0;
	return take_spare(guard);
}

uint64_t rt_accept_guard_housekeep(struct rt_accept_guard *guard, uint64_t now)
{
	if (!is_active(guard))
		return RT_NEVER;
	if (guard->next_fd || (guard->has_work && now >= guard->next_round)) {
		continue_round(guard, now);
	} else if (!guard->has_work && now - guard->round_ended > AFTERMATH) {
		guard->has_work = true;
		guard->next_round = rt_max(guard->next_round, now + ROUND_INTERVAL);
	}
	return guard->next_fd ? now : guard->has_work ? guard->next_round : RT_NEVER;
}
