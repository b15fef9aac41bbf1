/* Only the core provider closes the sockets at the door, and it runs under the caller's lock. */
#include "prov/rail/doorman.h"

#include <errno.h>
#include <linux/tcp.h>
#include <sys/ioctl.h>

#include "prov/base/log.h"
#include "prov/base/number.h"
#include "prov/rail/rail.h"

enum {
	/* A new descriptor is the lowest that is free, so none lies far past the others. */
	FDS_PAST_THE_HIGHEST = 64,
	FDS_PER_CALL = 32,
	/* Rounds take at most this part of the time. */
	DUTY = 1000,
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

/* Accepted sockets inherit the time limit. A whole request comes in one packet, and needs none. */
void rt_doorman_start(struct rt_doorman *doorman, const union rt_sockaddr *door)
{
	const struct timeval shortest = {.tv_usec = 1};
	enum finding finding = FOUND_OTHER;
	struct tcp_info info;

	*doorman = (struct rt_doorman){.door = *door};
	for (int fd = 0;
	     finding != FOUND_LISTENER && fd <= doorman->highest_fd + FDS_PAST_THE_HIGHEST; fd++) {
		finding = identify(doorman, fd, &info);
		if (finding != FOUND_CLOSED)
			doorman->highest_fd = fd;
	}
	if (finding == FOUND_LISTENER)
		setsockopt(doorman->highest_fd, SOL_SOCKET, SO_RCVTIMEO, &shortest,
			   sizeof(shortest));
}

static void inspect(struct rt_doorman *doorman, int fd)
{
	struct tcp_info info = {0};
	enum finding finding = identify(doorman, fd, &info);
	int unread = 0;

	if (finding != FOUND_CLOSED)
		doorman->highest_fd = fd;
	/* One that has been answered is a link. */
	if (finding != FOUND_VISITOR || info.tcpi_data_segs_out)
		return;
	doorman->has_work = true;
	if (info.tcpi_last_data_recv * RT_MILLISECOND >= RT_GREETING_TIME &&
	    !ioctl(fd, FIONREAD, &unread) && !unread && !shutdown(fd, SHUT_RDWR))
		rt_warn("closed a connection that was silent after %llu bytes\n",
			info.tcpi_bytes_received);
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

uint64_t rt_doorman_tend(struct rt_doorman *doorman, uint64_t now)
{
	if (doorman->door.any.sa_family == AF_UNSPEC)
		return RT_NEVER;
	if (doorman->next_fd || (doorman->has_work && now >= doorman->next_round)) {
		continue_round(doorman, now);
	} else if (!doorman->has_work && now - doorman->round_ended > AFTERMATH) {
		doorman->has_work = true;
		doorman->next_round = rt_max(doorman->next_round, now + ROUND_INTERVAL);
	}
	return doorman->next_fd ? now : doorman->has_work ? doorman->next_round : RT_NEVER;
}
