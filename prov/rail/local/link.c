/* The life of a local link. Its socket carries the CM data, wake-ups and the news of its end. */
#include "prov/rail/local/local.h"

#include <assert.h>
#include <errno.h>
#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "prov/base/compiler.h"
#include "prov/base/own_files.h"
#include "prov/rail/local/segment.h"

enum {
	EVENTS_PER_CALL = 64
};

struct rt_local_link *rt_local_link_new(struct rt_local *local, int socket,
					enum rt_local_state state)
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
	link->is_acceptor = state == RT_LOCAL_ACCEPTED;
	rt_list_init(&link->polled_node);
	rt_list_append(&local->links, &link->node);
	local->rail.link_count++;
	return link;
}

static void remove_from_epoll(struct rt_local_link *link)
{
	epoll_ctl(rt_local_of(link->link.rail)->epoll, EPOLL_CTL_DEL, link->socket, NULL);
}

void rt_local_link_free(struct rt_local_link *link)
{
	struct rt_local *local = rt_local_of(link->link.rail);

	for (uint32_t i = link->loans_returned; i != link->loans_made; i++)
		rt_local_return_slot(link, link->loans[i % RT_LOCAL_LINK_SLOTS].slot);
	rt_segment_unmap(link->rings, sizeof(*link->rings));
	rt_segment_unmap(link->peer_shared, sizeof(*link->peer_shared));
	rt_segment_unmap(link->link.peer_regions, (size_t)getpagesize());

	/*
	 * A child that is being spawned holds the socket too, and then closing it would do neither.
	 */
	remove_from_epoll(link);
	shutdown(link->socket, SHUT_RDWR);
	rt_own_files_remove(link->socket);
	close(link->socket);

	rt_list_remove(&link->polled_node);
	rt_list_remove(&link->node);
	local->rail.link_count--;
	free(link);
}

void rt_local_start_polling(struct rt_local_link *link)
{
	rt_ring_unpark(&link->reader);
	rt_list_move(&rt_local_of(link->link.rail)->polled, &link->polled_node);
	link->heard_lately = true;
}

void rt_local_link_fail(struct rt_local_link *link, int error)
{
	struct rt_rail *rail = link->link.rail;

	if (link->state == RT_LOCAL_DOWN)
		return;
	if (link->state == RT_LOCAL_UP)
		rt_local_start_polling(link);
	else
		rt_list_remove(&link->polled_node);
	link->state = RT_LOCAL_DOWN;
	remove_from_epoll(link);
	rail->events->down(rail->owner, &link->link, error);
}

void rt_local_disconnect(struct rt_link *base)
{
	struct rt_local_link *link = rt_local_link_of(base);

	if (link->writer.ring)
		rt_cma_close(&link->writer.ring->cma, link->socket);
	if (link->state != RT_LOCAL_UP || link->loans_made == link->loans_returned) {
		rt_local_link_free(link);
		return;
	}
	link->state = RT_LOCAL_CLOSING;
	rt_list_remove(&link->polled_node);
	shutdown(link->socket, SHUT_WR);
}

void rt_local_link_come_up(struct rt_local_link *link)
{
	struct rt_rail *rail = link->link.rail;

	assert(link->state < RT_LOCAL_UP && link->rings && link->peer_shared);
	link->state = RT_LOCAL_UP;
	if (rail->rdma_limit)
		link->peer_process = rt_cma_try(&link->reader.ring->cma, link->socket);
	rt_local_start_polling(link);
	rail->events->up(rail->owner, &link->link, link->is_acceptor ? NULL : &link->answer);
}

static void receive_wakeup(struct rt_local_link *link)
{
	char byte;
	ssize_t received = recv(link->socket, &byte, sizeof(byte), 0);
	bool ended = received == 0 || (received < 0 && errno != EAGAIN);

	if (link->state == RT_LOCAL_CLOSING) {
		if (ended)
			rt_local_link_free(link);
	} else if (ended) {
		rt_local_link_fail(link, -FI_ECONNRESET);
	} else {
		rt_local_start_polling(link);
	}
}

RT_NOINLINE size_t rt_local_housekeep(struct rt_rail *rail)
{
	struct rt_local *local = rt_local_of(rail);
	struct epoll_event events[EVENTS_PER_CALL];
	int count = epoll_wait(local->epoll, events, EVENTS_PER_CALL, 0);

	for (int i = 0; i < count; i++) {
		struct rt_local_link *link = events[i].data.ptr;

		if (!link)
			rt_local_accept(local);
		else if (link->state < RT_LOCAL_UP)
			rt_local_continue_handshake(link);
		else
			receive_wakeup(link);
	}
	rail->next_housekeeping = rt_local_retry_handshakes(local);
	return count > 0 ? (size_t)count : 0;
}
