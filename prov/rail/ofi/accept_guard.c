/* Only the core provider closes the sockets at the door, and it runs under the caller's lock. */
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
	FOUND_VISITOR,
};

static enum finding identify(const struct rt_doorman *doorman, int fd, struct tcp_info *info)
{
	const union rt_sockaddr *door = &doorman->door;
	union rt_sockaddr name = {0};
	socklen_t size = sizeof(name);
	int listens = 0;

	if (getsockname(fd, &name.any, &size))
		return errno == EBADF ? FOUND_CLOSED : FOUND_OTHER;
	if (name.any.sa_family != door->any.sa_family || name.v4.sin_port != door->v4.sin_port ||
	    !(rt_sockaddr_is_wildcard(door) || rt_sockaddr_same_host(&name, door)))
		return FOUND_OTHER;
	size = sizeof(*info);
	if (getsockopt(fd, IPPROTO_TCP, TCP_INFO, info, &size) ||
	    size <= offsetof(struct tcp_info, tcpi_data_segs_out))
		return FOUND_OTHER;
	size = sizeof(listens);
	getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &size);
	return listens ? FOUND_LISTENER : FOUND_VISITOR;
}

static bool is_on_duty(const struct rt_doorman *doorman)
{
	return doorman->door.any.sa_family != AF_UNSPEC;
}

static int take_spare(struct rt_doorman *doorman)
{
	if (doorman->spare_fd < 0)
		doorman->spare_fd = eventfd(0, EFD_CLOEXEC);
	return doorman->spare_fd < 0 ? -errno : 0;
}

/* Accepted sockets inherit the time limit. A whole request comes in one packet, and needs none. */
void rt_doorman_start(struct rt_doorman *doorman, const union rt_sockaddr *door)
{
	const struct timeval shortest = {.tv_usec = 1};
	enum finding finding = FOUND_OTHER;
	struct tcp_info info;

	*doorman = (struct rt_doorman){.door = *door, .spare_fd = -1};
	for (int fd = 0;
	     finding != FOUND_LISTENER && fd <= doorman->highest_fd + FDS_PAST_THE_HIGHEST; fd++) {
		finding = identify(doorman, fd, &info);
		if (finding != FOUND_CLOSED)
			doorman->highest_fd = fd;
	}
	if (finding != FOUND_LISTENER) {
		*doorman = (struct rt_doorman){0};
		return;
	}
	doorman->listener = doorman->highest_fd;
	setsockopt(doorman->listener, SOL_SOCKET, SO_RCVTIMEO, &shortest, sizeof(shortest));
	rt_own_files_add(doorman->listener);
	take_spare(doorman);
}

void rt_doorman_stop(struct rt_doorman *doorman)
{
	if (!is_on_duty(doorman))
		return;
	rt_own_files_remove(doorman->listener);
	if (doorman->spare_fd >= 0)
		close(doorman->spare_fd);
}

/* One that has been answered is a link, and one with bytes to read is about to be heard. */
static bool is_silent(enum finding finding, int fd, const struct tcp_info *info)
{
	int unread = 0;

	return finding == FOUND_VISITOR && !info->tcpi_data_segs_out &&
	       info->tcpi_state == STATE_ESTABLISHED && !ioctl(fd, FIONREAD, &unread) && !unread;
}

/* It looks again, since the descriptor may be another's by now. A slow peer will call again. */
static void dismiss(const struct rt_doorman *doorman, int fd)
{
	struct tcp_info info = {0};

	if (is_silent(identify(doorman, fd, &info), fd, &info) && !shutdown(fd, SHUT_RDWR))
		rt_warn("closed a connection that was silent after %llu bytes\n",
			info.tcpi_bytes_received);
}

static void keep_youngest(struct rt_doorman *doorman, int fd, uint32_t silence)
{
	size_t place = doorman->visitor_count;

	if (place < RT_DOORMAN_VISITORS) {
		doorman->visitor_count++;
	} else {
		place = 0;
		for (size_t i = 1; i < RT_DOORMAN_VISITORS; i++)
			if (doorman->visitors[i].silence > doorman->visitors[place].silence)
				place = i;
		if (silence > doorman->visitors[place].silence) {
			dismiss(doorman, fd);
			return;
		}
		dismiss(doorman, doorman->visitors[place].fd);
	}
	doorman->visitors[place].fd = fd;
	doorman->visitors[place].silence = silence;
}

static void inspect(struct rt_doorman *doorman, int fd)
{
	struct tcp_info info = {0};
	enum finding finding = identify(doorman, fd, &info);

	if (finding != FOUND_CLOSED)
		doorman->highest_fd = fd;
	doorman->has_work |= finding == FOUND_VISITOR && !info.tcpi_data_segs_out;
	if (!is_silent(finding, fd, &info))
		return;
	if (info.tcpi_last_data_recv * RT_MILLISECOND >= RT_GREETING_TIME)
		dismiss(doorman, fd);
	else
		keep_youngest(doorman, fd, info.tcpi_last_data_recv);
}

static bool is_round_over(const struct rt_doorman *doorman)
{
	return doorman->next_fd > doorman->highest_fd + FDS_PAST_THE_HIGHEST &&
	       doorman->next_fd > doorman->last_highest_fd + FDS_PAST_THE_HIGHEST;
}

static void continue_round(struct rt_doorman *doorman, uint64_t now)
{
	if (!doorman->next_fd) {
		doorman->last_highest_fd = doorman->highest_fd;
		doorman->has_work = false;
		doorman->time_spent = 0;
		doorman->newcomers = doorman->visitor_count = 0;
	}
	for (int i = 0; i < FDS_PER_CALL; i++)
		inspect(doorman, doorman->next_fd++);
	doorman->round_ended = rt_now();
	doorman->time_spent += doorman->round_ended - now;
	if (!is_round_over(doorman))
		return;
	doorman->next_fd = 0;
	doorman->next_round =
		now + rt_max(ROUND_INTERVAL, doorman->has_work ? 0 : DUTY * doorman->time_spent);
}

static void make_whole_round(struct rt_doorman *doorman)
{
	doorman->highest_fd = (int)rt_max((size_t)doorman->highest_fd,
					  doorman->next_fd ? (size_t)doorman->last_highest_fd : 0);
	doorman->next_fd = 0;
	do
		continue_round(doorman, rt_now());
	while (doorman->next_fd);
}

static void make_room(struct rt_doorman *doorman)
{
	int probe = eventfd(0, EFD_CLOEXEC);

	if (probe >= 0) {
		close(probe);
	} else if (doorman->spare_fd >= 0) {
		close(doorman->spare_fd);
		doorman->spare_fd = -1;
	} else {
		rt_tell_user("cannot accept a connection: %s; see ulimit -n", strerror(errno));
		doorman->is_stuck = true;
	}
}

void rt_doorman_watch_listener(struct rt_doorman *doorman)
{
	struct pollfd listener = {doorman->listener, POLLIN, 0};

	if (!is_on_duty(doorman))
		return;
	doorman->is_stuck = false;
	if (poll(&listener, 1, 0) <= 0) {
		take_spare(doorman);
		return;
	}
	make_room(doorman);
	if (doorman->newcomers == RT_DOORMAN_VISITORS)
		make_whole_round(doorman);
	doorman->newcomers += !doorman->is_stuck;
}

int rt_doorman_take_request(struct rt_doorman *doorman)
{
	if (!is_on_duty(doorman))
		return 0;
	doorman->newcomers -= doorman->newcomers > 0;
	return take_spare(doorman);
}

uint64_t rt_doorman_tend(struct rt_doorman *doorman, uint64_t now)
{
	if (!is_on_duty(doorman))
		return RT_NEVER;
	if (doorman->next_fd || (doorman->has_work && now >= doorman->next_round)) {
		continue_round(doorman, now);
	} else if (!doorman->has_work && now - doorman->round_ended > AFTERMATH) {
		doorman->has_work = true;
		doorman->next_round = rt_max(doorman->next_round, now + ROUND_INTERVAL);
	}
	return doorman->next_fd ? now : doorman->has_work ? doorman->next_round : RT_NEVER;
}
