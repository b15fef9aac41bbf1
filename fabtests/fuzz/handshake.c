/* Hellos and answers of any content, from unauthenticated clients and from holders of the address.
 */
#include "fabtests/fuzz/fuzz.h"

#include "prov/engine/progress.h"

static struct host *const host = &simulator.hosts[0];

/* The input is laid over a good hello, so zeros get in and each change is one step from that. */
static struct rt_cm_data read_hello(struct input *input, const struct host *from,
				    const struct host *to)
{
	struct rt_hello hello = {.magic = RT_WIRE_MAGIC,
				 .version = RT_WIRE_VERSION,
				 .from = from->engine.address.identity,
				 .to = to->engine.address.identity,
				 .session_id = 1,
				 .secret = to->engine.address.secret};
	struct rt_cm_data cm_data, changes;

	memcpy(&cm_data, &hello, sizeof(hello));
	take(input, &changes, sizeof(changes));
	for (size_t i = 0; i < RT_COUNT(cm_data.words); i++)
		cm_data.words[i] ^= changes.words[i];
	return cm_data;
}

static bool should_be_refused(const struct rt_cm_data *cm_data, bool has_auth_key)
{
	const struct rt_address *address = &host->engine.address;
	struct rt_hello hello;

	memcpy(&hello, cm_data, sizeof(hello));
	return has_auth_key || hello.magic != RT_WIRE_MAGIC || hello.version != RT_WIRE_VERSION ||
	       hello.to != address->identity ||
	       memcmp(&hello.secret, &address->secret, sizeof(hello.secret)) != 0;
}

static void offer(struct input *input, unsigned int plane, bool has_auth_key)
{
	struct rt_cm_data cm_data = read_hello(input, &simulator.hosts[1], host);
	struct rt_rail *rail = simulator.hosts[1].rails[plane];
	size_t links = host->rails[plane]->link_count;
	struct rt_link *link;

	must_hold(!rail->ops->connect(rail, &host->rails[plane]->contact, &cm_data, &link));
	simulator_run_until(simulator.now + RT_MILLISECOND);
	if (should_be_refused(&cm_data, has_auth_key))
		must_hold(host->rails[plane]->link_count <= links);
}

static void answer(struct input *input)
{
	struct rt_cm_data cm_data = read_hello(input, &simulator.hosts[1], host);
	struct rt_peer *peer;

	if (rt_peer_at(&host->engine, 1, &peer))
		return;
	memset((char *)&cm_data + offsetof(struct rt_hello, secret), 0, sizeof(struct rt_secret));
	rt_list_each(node, &peer->links.all) {
		struct rt_link *link = rt_container(node, struct rt_link, peer_node);

		if (link->opened_here && !link->is_up)
			link->rail->events->up(link->rail->owner, link, &cm_data);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	struct input input = {bytes, size};
	bool has_auth_key = take_byte(&input) & 1;

	begin_pair((struct rt_engine_options){.auth_key = {{has_auth_key, 0}}});
	simulator.hosts[1].is_halted = true;
	while (input.size) {
		uint8_t action = take_byte(&input);

		if (action & 2)
			UNDER_LOCK(host, answer(&input));
		else
			offer(&input, action & 1, has_auth_key);
		if (action & 4)
			rt_progress(&host->engine);
		if (action & 8)
			simulator_run_until(simulator.now + (action >> 6) * (300 * RT_MILLISECOND));
	}
	end_pair();
	return 0;
}
