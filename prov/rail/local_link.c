/* The life of a local link. Its socket carries the greetings, wake-ups and the news of its end. */
#include "prov/rail/local.h"

#include <errno.h>
#include <fcntl.h>
#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "prov/base/compiler.h"
#include "prov/base/log.h"
#include "prov/base/own_files.h"
#include "prov/rail/segment.h"
#include "prov/rail/socket.h"

enum {
	EVENTS_PER_CALL = 64
};

/* Takes the socket, and closes it on failure. */
static struct rt_local_link *link_new(struct rt_local *local, int socket, enum rt_local_state state)
{
	struct rt_local_link *link = calloc(1, sizeof(*link));
	struct epoll_event event = {.events = EPOLLIN, .data.ptr = link};

	if (!link || rt_own_files_add(socket) ||
	    epoll_ctl(local->epoll, EPOLL_CTL_ADD, socket, &event)) {
		free(link);
		rt_own_files_remove(socket);
		close(socket);
		return NULL;
	}
	link->link.rail = &local->rail;
	link->state = state;
	link->socket = socket;
	rt_list_init(&link->polled_node);
	rt_list_append(&local->links, &link->node);
	local->rail.link_count++;
	return link;
}

static void stop_watching(struct rt_local_link *link)
{
	epoll_ctl(rt_local_of(link->link.rail)->epoll, EPOLL_CTL_DEL, link->socket, NULL);
}

void rt_local_link_free(struct rt_local_link *link)
{
	struct rt_local *local = rt_local_of(link->link.rail);

	for (uint32_t i = link->loans_returned; i != link->loans_made; i++)
		local->free_slots[local->free_slot_count++] =
			link->loans[i % RT_LOCAL_LINK_SLOTS].slot;
	rt_segment_unmap(link->rings, sizeof(*link->rings));
	rt_segment_unmap(link->peer_commons, sizeof(*link->peer_commons));

	/* A child that is being spawned holds the socket too, and then closing it would do neither.
	 */
	stop_watching(link);
	shutdown(link->socket, SHUT_RDWR);
	rt_own_files_remove(link->socket);
	close(link->socket);

	rt_list_remove(&link->polled_node);
	rt_list_remove(&link->node);
	local->rail.link_count--;
	free(link);
}

static void start_polling(struct rt_local_link *link)
{
	rt_ring_unpark(&link->reader);
	rt_list_append_once(&rt_local_of(link->link.rail)->polled, &link->polled_node);
	link->heard_lately = true;
}

void rt_local_link_fail(struct rt_local_link *link, int error)
{
	struct rt_rail *rail = link->link.rail;

	if (link->state == RT_LOCAL_DOWN)
		return;
	if (link->state == RT_LOCAL_UP)
		start_polling(link);
	link->state = RT_LOCAL_DOWN;
	stop_watching(link);
	rail->events->down(rail->owner, &link->link, error);
}

void rt_local_disconnect(struct rt_link *base)
{
	struct rt_local_link *link = rt_local_link_of(base);

	if (link->writer.ring)
		rt_reach_close(&link->writer.ring->reach, link->socket);
	if (link->state != RT_LOCAL_UP || link->loans_made == link->loans_returned) {
		rt_local_link_free(link);
		return;
	}
	link->state = RT_LOCAL_LEAVING;
	rt_list_remove(&link->polled_node);
	shutdown(link->socket, SHUT_WR);
}

static int send_offer(struct rt_local *local, struct rt_local_link *link,
		      const struct rt_greeting *greeting)
{
	int fds[] = {local->commons_fd, rt_segment_create(sizeof(*link->rings))};
	int ret = -FI_ENOMEM;

	if (fds[1] < 0)
		return fds[1];
	link->rings = rt_segment_map(fds[1], sizeof(*link->rings));
	if (link->rings) {
		link->writer.ring = &link->rings->from_connector;
		link->reader.ring = &link->rings->to_connector;
		rt_reach_offer(&link->writer.ring->reach, &link->reach_proof);
		ret = rt_socket_send(link->socket, greeting, sizeof(*greeting), fds, 2);
	}
	close(fds[1]);
	return ret;
}

int rt_local_connect(struct rt_rail *rail, const struct rt_rail_contact *contact,
		     const struct rt_greeting *greeting, struct rt_link **result)
{
	int socket = rt_socket_connect(contact->name.identity);
	struct rt_local_link *link;
	int ret;

	/* The socket's name exists only on the peer's node, so this is also the test for one. */
	if (socket == -ECONNREFUSED || socket == -EACCES)
		return -FI_EHOSTUNREACH;
	if (socket < 0)
		return socket;

	link = link_new(rt_local_of(rail), socket, RT_LOCAL_CONNECTING);
	if (!link)
		return -FI_ENOMEM;
	ret = send_offer(rt_local_of(rail), link, greeting);
	if (ret) {
		rt_local_link_free(link);
		return ret == -EPIPE ? -FI_ECONNREFUSED : ret;
	}
	*result = &link->link;
	return 0;
}

static int receive_offer(struct rt_local_link *link, struct rt_greeting *greeting)
{
	int fds[2];
	int ret = rt_socket_receive(link->socket, greeting, sizeof(*greeting), fds, 2);

	if (ret)
		return ret;
	link->peer_commons = rt_segment_map(fds[0], sizeof(*link->peer_commons));
	link->rings = rt_segment_map(fds[1], sizeof(*link->rings));
	close(fds[0]);
	close(fds[1]);
	if (!link->peer_commons || !link->rings)
		return -FI_EIO;
	link->writer.ring = &link->rings->to_connector;
	link->reader.ring = &link->rings->from_connector;
	rt_reach_offer(&link->writer.ring->reach, &link->reach_proof);
	return 0;
}

static void come_up(struct rt_local_link *link, const struct rt_greeting *answer)
{
	struct rt_rail *rail = link->link.rail;

	link->state = RT_LOCAL_UP;
	if (rail->move_limit)
		link->peer_process = rt_reach_try(&link->reader.ring->reach, link->socket);
	start_polling(link);
	rail->events->up(rail->owner, &link->link, answer);
}

static void answer_offer(struct rt_local *local, struct rt_local_link *link)
{
	struct rt_rail *rail = &local->rail;
	struct rt_greeting greeting, answer;
	int ret = receive_offer(link, &greeting);

	if (ret == -EAGAIN)
		return;
	rt_list_remove(&link->polled_node);
	if (ret || !rail->events->offered(rail->owner, &link->link, &greeting, &answer)) {
		rt_local_link_free(link);
		return;
	}

	ret = rt_socket_send(link->socket, &answer, sizeof(answer), &local->commons_fd, 1);
	if (ret) {
		rt_local_link_fail(link, ret);
		return;
	}
	atomic_fetch_add(&link->peer_commons->bell, 1);
	come_up(link, NULL);
}

static void receive_answer(struct rt_local_link *link)
{
	struct rt_greeting answer;
	int fd;
	int ret = rt_socket_receive(link->socket, &answer, sizeof(answer), &fd, 1);

	if (ret == -EAGAIN)
		return;
	if (ret) {
		rt_local_link_fail(link, ret);
		return;
	}
	link->peer_commons = rt_segment_map(fd, sizeof(*link->peer_commons));
	close(fd);
	if (link->peer_commons)
		come_up(link, &answer);
	else
		rt_local_link_fail(link, -FI_EIO);
}

static void receive_wakeup(struct rt_local_link *link)
{
	char byte;
	ssize_t received = recv(link->socket, &byte, sizeof(byte), 0);
	bool ended = received == 0 || (received < 0 && errno != EAGAIN);

	if (link->state == RT_LOCAL_LEAVING) {
		if (ended)
			rt_local_link_free(link);
	} else if (ended) {
		rt_local_link_fail(link, -FI_ECONNRESET);
	} else {
		start_polling(link);
	}
}

/* Otherwise the peer would wait for ever, and the listener would stay readable. */
static void turn_away(struct rt_local *local)
{
	int socket;

	if (local->spare_fd >= 0)
		close(local->spare_fd);
	socket = rt_socket_accept(local->listener);
	if (socket >= 0)
		close(socket);
	local->spare_fd = fcntl(local->commons_fd, F_DUPFD_CLOEXEC, 0);
}

static void accept_link(struct rt_local *local)
{
	int socket = rt_socket_accept(local->listener);
	struct rt_local_link *link;

	if (socket < 0) {
		rt_warn("local rail: cannot accept a link: %s\n", fi_strerror(-socket));
		if (socket == -EMFILE || socket == -ENFILE)
			turn_away(local);
		return;
	}
	link = link_new(local, socket, RT_LOCAL_ACCEPTED);
	if (!link)
		return;
	link->greeting_deadline = rt_now() + RT_GREETING_TIME;
	rt_list_append(&local->greeting, &link->polled_node);
	answer_offer(local, link);
}

static void expire_greetings(struct rt_local *local)
{
	local->rail.next_tend = RT_NEVER;
	rt_list_each(node, &local->greeting) {
		struct rt_local_link *link = rt_container(node, struct rt_local_link, polled_node);

		if (rt_now() < link->greeting_deadline) {
			local->rail.next_tend = link->greeting_deadline;
			return;
		}
		rt_local_link_free(link);
	}
}

RT_APART size_t rt_local_tend(struct rt_rail *rail)
{
	struct rt_local *local = rt_local_of(rail);
	struct epoll_event events[EVENTS_PER_CALL];
	int count = epoll_wait(local->epoll, events, EVENTS_PER_CALL, 0);

	for (int i = 0; i < count; i++) {
		struct rt_local_link *link = events[i].data.ptr;

		if (!link)
			accept_link(local);
		else if (link->state == RT_LOCAL_ACCEPTED)
			answer_offer(local, link);
		else if (link->state == RT_LOCAL_CONNECTING)
			receive_answer(link);
		else
			receive_wakeup(link);
	}
	if (count < EVENTS_PER_CALL)
		expire_greetings(local);
	return count > 0 ? (size_t)count : 0;
}
