/* Registering a packet is slow, so the spares follow the load up at once, and down only later. */
#include "prov/rail/ofi/ofi.h"

#include "prov/base/number.h"

enum {
	SPARES_KEPT = RT_OFI_LINK_SENDS
};

#define TRIMMING_INTERVAL RT_SECOND

void rt_ofi_packet_free(struct rt_packet *packet)
{
	rt_registration_end(&packet->registration);
	rt_locality_free(packet, sizeof(*packet));
}

static struct rt_packet *take_spare(struct rt_ofi *ofi, struct rt_list *node)
{
	rt_list_remove(node);
	ofi->spare_packet_count--;
	ofi->idle_packet_count = rt_min(ofi->idle_packet_count, ofi->spare_packet_count);
	return rt_container(node, struct rt_packet, posted.node);
}

struct rt_packet *rt_ofi_packet_get_registered(struct rt_ofi *ofi)
{
	uint64_t access = FI_SEND | FI_RECV | (ofi->has_credits ? FI_READ | FI_REMOTE_READ : 0);
	struct rt_packet *packet;

	if (ofi->spare_packet_count)
		return take_spare(ofi, ofi->spare_packets.next);
	packet = rt_locality_allocate(&ofi->rail.locality, sizeof(*packet));
	if (!packet)
		return NULL;
	if (rt_ofi_register(&ofi->rail, packet, sizeof(*packet), access, &packet->registration)) {
		rt_ofi_packet_free(packet);
		return NULL;
	}
	packet->posted.descriptor = packet->registration.descriptor;
	return packet;
}

struct rt_packet *rt_ofi_packet_get(struct rt_ofi *ofi)
{
	struct rt_packet *packet = rt_ofi_packet_get_registered(ofi);

	if (packet || !ofi->has_credits)
		return packet;
	packet = rt_locality_allocate(&ofi->rail.locality, sizeof(*packet));
	if (packet)
		packet->is_unregistered = true;
	return packet;
}

/* The last one used is the next, since it is in the cache. */
void rt_ofi_packet_put(struct rt_ofi *ofi, struct rt_packet *packet)
{
	if (packet->is_unregistered) {
		rt_ofi_packet_free(packet);
		return;
	}
	rt_list_append(ofi->spare_packets.next, &packet->posted.node);
	ofi->spare_packet_count++;
}

uint64_t rt_ofi_trim_packets(struct rt_ofi *ofi, uint64_t now)
{
	if (now >= ofi->next_trimming) {
		for (size_t idle = ofi->idle_packet_count; idle > SPARES_KEPT; idle--)
			rt_ofi_packet_free(take_spare(ofi, ofi->spare_packets.prev));
		ofi->idle_packet_count = ofi->spare_packet_count;
		ofi->next_trimming = now + TRIMMING_INTERVAL;
	}
	return ofi->spare_packet_count > SPARES_KEPT ? ofi->next_trimming : RT_NEVER;
}

int rt_ofi_add_receives(struct rt_ofi *ofi)
{
	int ret = 0;

	while (!ret && !ofi->has_credits && ofi->receive_count < rt_ofi_receives_wanted(ofi)) {
		struct rt_packet *packet = rt_ofi_packet_get(ofi);

		if (!packet)
			return -FI_ENOMEM;
		packet->posted.kind = RT_POSTED_RECEIVE;
		packet->posted.link = NULL;
		ret = rt_ofi_post_receive(ofi, packet);
		rt_list_append(ret ? &ofi->unposted : &ofi->posted, &packet->posted.node);
		ofi->receive_count++;
	}
	return ret;
}
