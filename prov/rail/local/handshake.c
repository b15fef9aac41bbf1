/*
 * Opening a local link: the CM data, its answer, the connector's segments, the acceptor's. The
 * kernel lets a user have only `ulimit -n` descriptors in flight, over all processes, and none can
 * be taken back. So segments go only to a side that has just shown that it is running, and a send
 * that the kernel refuses is tried again, for as long as any of the rail's get through.
 */
#include "prov/rail/local/local.h"

#include <errno.h>
#include <fcntl.h>
#include <rdma/fi_errno.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "prov/base/log.h"
#include "prov/base/number.h"
#include "prov/rail/local/segment.h"
#include "prov/rail/local/socket.h"

enum {
	ACCEPTS_PER_CALL = 16
};

#define RESEND_INTERVAL RT_MILLISECOND
#define LISTENING_PAUSE (100 * RT_MILLISECOND)

int rt_local_connect(struct rt_rail *rail, const struct rt_rail_contact *contact,
		     const struct rt_cm_data *cm_data, struct rt_link **result)
{
	int socket = rt_socket_connect(contact->name.identity);
	struct rt_local_link *link;
	int ret;

	/* The socket's name exists only on the peer's node, so this is also the test for one. */
	if (socket == -ECONNREFUSED || socket == -EACCES)
		return -FI_EHOSTUNREACH;
	if (socket < 0)
		return socket;

	link = rt_local_link_new(rt_local_of(rail), socket, RT_LOCAL_AWAITING_ANSWER);
	if (!link)
		return -FI_ENOMEM;
	ret = rt_socket_send(socket, cm_data, sizeof(*cm_data), NULL, 0);
	/* A side that has hung up already may have said why, which an event will bring. */
	if (ret && ret != -EPIPE && ret != -ECONNRESET) {
		rt_local_link_free(link);
		return ret;
	}
	*result = &link->link;
	return 0;
}

static void tell_of_shortage(int error)
{
	if (error != RT_REJECT_BUSY)
		rt_tell_user("cannot open a link on this node: %s; see ulimit -n and -v",
			     strerror(-error));
}

static void give_up(struct rt_local_link *link, int error)
{
	error = rt_rail_rejection(link->link.rail, error);
	rt_socket_reject(link->socket, error);
	tell_of_shortage(error);
	rt_local_link_fail(link, error);
}

static bool map_rings(struct rt_local_link *link, int fd)
{
	link->rings = rt_segment_map(fd, sizeof(*link->rings));
	if (!link->rings)
		return false;
	link->writer.ring = &link->rings->rings[link->is_acceptor];
	link->reader.ring = &link->rings->rings[!link->is_acceptor];
	rt_cma_offer(&link->writer.ring->cma, &link->cma_proof);
	return true;
}

/* The connector makes the rings for each attempt, so that no descriptor waits with it. */
static int send_segments(struct rt_local_link *link)
{
	const struct rt_local *local = rt_local_of(link->link.rail);
	int fds[] = {local->shared_fd, local->regions_fd, -1};
	const uint64_t nothing = 0;
	int ret;

	if (link->is_acceptor)
		return rt_socket_send(link->socket, &nothing, sizeof(nothing), fds, 2);
	fds[2] = rt_segment_create(sizeof(*link->rings));
	if (fds[2] < 0)
		return fds[2];
	rt_segment_unmap(link->rings, sizeof(*link->rings));
	link->writer.ring = NULL;
	ret = map_rings(link, fds[2])
		      ? rt_socket_send(link->socket, &nothing, sizeof(nothing), fds, 3)
		      : -FI_ENOMEM;
	close(fds[2]);
	return ret;
}

/* Returns false if it must be tried again. */
static bool try_to_send_segments(struct rt_local_link *link)
{
	struct rt_local *local = rt_local_of(link->link.rail);
	int ret = send_segments(link);

	if (!ret)
		local->passed_at = rt_now();
	if (ret == -ETOOMANYREFS &&
	    rt_now() < rt_max(link->deadline, local->passed_at + local->patience))
		return false;
	rt_list_remove(&link->polled_node);
	if (rt_is_shortage(ret)) {
		give_up(link, ret);
	} else if (!ret && link->is_acceptor) {
		atomic_fetch_or(&link->peer_shared->doorbell, RT_BELL(RT_BELL_SOCKET));
		rt_local_link_come_up(link);
	} else {
		/* After an error, the next event is the socket's end. */
		link->state = RT_LOCAL_AWAITING_SEGMENTS;
	}
	return true;
}

static void start_sending_segments(struct rt_local_link *link)
{
	link->state = RT_LOCAL_SENDING_SEGMENTS;
	link->deadline = rt_now() + rt_local_of(link->link.rail)->patience;
	if (!try_to_send_segments(link))
		rt_list_append(&rt_local_of(link->link.rail)->sending, &link->polled_node);
}

static int receive_segments(struct rt_local_link *link)
{
	size_t count = link->is_acceptor ? 3 : 2;
	uint64_t nothing;
	bool is_mapped;
	int fds[3];
	int ret = rt_socket_receive(link->socket, &nothing, sizeof(nothing), fds, count);

	if (ret || link->peer_shared) {
		while (!ret && count--)
			close(fds[count]);
		return ret ? ret : -EPROTO;
	}
	link->peer_shared = rt_segment_map(fds[0], sizeof(*link->peer_shared));
	is_mapped = link->peer_shared && (!link->is_acceptor || map_rings(link, fds[2]));
	if (is_mapped) {
		link->link.peer_presence = &link->peer_shared->presence;
		link->link.peer_regions = rt_segment_map(fds[1], (size_t)getpagesize());
	}
	while (count--)
		close(fds[count]);
	return is_mapped ? 0 : -FI_ENOMEM;
}

static void answer_offer(struct rt_local_link *link)
{
	struct rt_rail *rail = link->link.rail;
	struct rt_cm_data cm_data;
	int ret = rt_socket_receive(link->socket, &cm_data, sizeof(cm_data), NULL, 0);

	if (ret == -EAGAIN)
		return;
	rt_list_remove(&link->polled_node);
	ret = ret ? RT_REJECT_FOR_GOOD
		  : rail->events->offered(rail->owner, &link->link, &cm_data, &link->answer);
	if (ret) {
		rt_socket_reject(link->socket, ret);
		rt_local_link_free(link);
		return;
	}
	link->state = RT_LOCAL_AWAITING_SEGMENTS;
	ret = rt_socket_send(link->socket, &link->answer, sizeof(link->answer), NULL, 0);
	if (ret)
		rt_local_link_fail(link, ret);
}

void rt_local_continue_handshake(struct rt_local_link *link)
{
	bool has_segments = link->state == RT_LOCAL_AWAITING_SEGMENTS;
	int ret;

	if (link->state == RT_LOCAL_ACCEPTED) {
		answer_offer(link);
		return;
	}
	ret = has_segments ? receive_segments(link)
			   : rt_socket_receive(link->socket, &link->answer, sizeof(link->answer),
					       NULL, 0);
	if (ret == -EAGAIN)
		return;
	if (rt_is_shortage(ret))
		give_up(link, ret);
	else if (ret || link->state == RT_LOCAL_SENDING_SEGMENTS)
		rt_local_link_fail(link, ret ? ret : -EPROTO);
	else if (has_segments && !link->is_acceptor)
		rt_local_link_come_up(link);
	else
		start_sending_segments(link);
}

static void set_listener_events(struct rt_local *local, uint32_t events)
{
	epoll_ctl(local->epoll, EPOLL_CTL_MOD, local->listener,
		  &(struct epoll_event){.events = events});
}

/* Otherwise the initiator would not learn the cause, and the listener would stay readable. */
static void reject_for_shortage(struct rt_local *local, int error)
{
	int socket;

	error = rt_rail_rejection(&local->rail, error);
	if (local->spare_fd >= 0)
		close(local->spare_fd);
	socket = rt_socket_accept(local->listener);
	if (socket >= 0) {
		rt_socket_reject(socket, error);
		close(socket);
	}
	local->spare_fd = fcntl(local->shared_fd, F_DUPFD_CLOEXEC, 0);
	if (socket == -EAGAIN)
		return;
	tell_of_shortage(error);
	if (rt_is_shortage(socket)) {
		set_listener_events(local, 0);
		local->listens_at = rt_now() + LISTENING_PAUSE;
	}
}

void rt_local_accept(struct rt_local *local)
{
	for (int i = 0; i < ACCEPTS_PER_CALL; i++) {
		int socket = rt_socket_accept(local->listener);
		struct rt_local_link *link;

		if (rt_is_shortage(socket))
			reject_for_shortage(local, socket);
		else if (socket < 0 && socket != -EAGAIN)
			rt_warn("local rail: cannot accept a link: %s\n", fi_strerror(-socket));
		link = socket < 0 ? NULL : rt_local_link_new(local, socket, RT_LOCAL_ACCEPTED);
		if (!link)
			return;
		link->deadline = rt_now() + RT_HELLO_TIMEOUT;
		rt_list_append(&local->unidentified, &link->polled_node);
		answer_offer(link);
	}
}

/*
 * It leaves room for those that the next rt_local_accept takes. A peer that was only slow connects
 * again.
 */
static uint64_t close_unidentified(struct rt_local *local)
{
	size_t count = 0;

	rt_list_each(node, &local->unidentified)
		count++;
	rt_list_each(node, &local->unidentified) {
		struct rt_local_link *link = rt_container(node, struct rt_local_link, polled_node);

		if (count-- <= RT_UNIDENTIFIED_MAX - ACCEPTS_PER_CALL && rt_now() < link->deadline)
			return link->deadline;
		rt_local_link_free(link);
	}
	return RT_NEVER;
}

uint64_t rt_local_retry_handshakes(struct rt_local *local)
{
	uint64_t due = close_unidentified(local);

	if (local->listens_at != RT_NEVER && rt_now() >= local->listens_at) {
		set_listener_events(local, EPOLLIN);
		local->listens_at = RT_NEVER;
	}
	rt_list_each(node, &local->sending)
		if (!try_to_send_segments(rt_container(node, struct rt_local_link, polled_node)))
			return rt_now() + RESEND_INTERVAL;
	return rt_min(due, local->listens_at);
}
