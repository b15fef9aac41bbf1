/*
 * Soft-iWARP connects with a blocking socket, which takes minutes if the packets are dropped. So a
 * link there first tries a socket of its own, and connects once that has had an answer. It aims at
 * port 0, which refuses: a connection that ends before its first message can crash Linux 6.1's
 * listener.
 */
#include "prov/rail/ofi/ofi.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#define PROBE_INTERVAL (2 * RT_MILLISECOND)

static void look_again_soon(struct rt_ofi *ofi)
{
	ofi->rail.next_housekeeping =
		rt_min(ofi->rail.next_housekeeping, rt_now() + PROBE_INTERVAL);
}

int rt_probe_start(struct rt_ofi_link *link)
{
	struct rt_ofi *ofi = rt_ofi_of(link->link.rail);
	union rt_sockaddr source = ofi->rail.contact.name.ip, host = link->destination;

	link->probe = socket(source.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (link->probe < 0)
		return -errno;
	/* The port has the same place in both families. */
	source.v4.sin_port = host.v4.sin_port = 0;
	if (bind(link->probe, &source.any, sizeof(source)) ||
	    (connect(link->probe, &host.any, sizeof(host)) && errno != EINPROGRESS &&
	     errno != ECONNREFUSED))
		return -errno;
	rt_list_append(&ofi->probing, &link->cm_node);
	look_again_soon(ofi);
	return 0;
}

void rt_probe_end(struct rt_ofi_link *link)
{
	if (link->probe >= 0)
		close(link->probe);
	link->probe = -1;
}

struct rt_ofi_link *rt_probe_take_answer(struct rt_ofi *ofi, int *error)
{
	rt_list_each(node, &ofi->probing) {
		struct rt_ofi_link *link = rt_container(node, struct rt_ofi_link, cm_node);
		socklen_t size = sizeof(*error);

		if (poll(&(struct pollfd){link->probe, POLLOUT, 0}, 1, 0) <= 0) {
			look_again_soon(ofi);
			continue;
		}
		getsockopt(link->probe, SOL_SOCKET, SO_ERROR, error, &size);
		*error = *error == ECONNREFUSED ? 0 : -*error;
		rt_probe_end(link);
		rt_list_remove(node);
		return link;
	}
	return NULL;
}
