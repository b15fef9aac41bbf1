/* Any bytes as an address: checked, printed, inserted and connected to. */
#include "fabtests/fuzz/fuzz.h"

static void use(const struct rt_address *address)
{
	struct host *host = &simulator.hosts[0];
	struct rt_address other = *address;
	char text[128], other_text[sizeof(text)];
	struct rt_rail_contact contact;
	struct rt_peer *peer;
	fi_addr_t index;
	int ret;

	other.secret.words[0] = ~other.secret.words[0];
	other.secret.words[1] = ~other.secret.words[1];
	must_hold(rt_address_format(address, text, sizeof(text)) < (int)sizeof(text));
	rt_address_format(&other, other_text, sizeof(other_text));
	must_hold(strcmp(text, other_text) == 0);
	must_hold(!rt_address_contact(address, RT_ADDRESS_CONTACTS, &contact));

	must_hold(!rt_av_table_insert(&host->av_table, address, &index));
	UNDER_LOCK(host, ret = rt_peer_at(&host->engine, index, &peer));
	if (!ret)
		must_hold(peer->identity == address->identity);
	simulator_run_until(simulator.now + 300 * RT_MILLISECOND);
	if (address->secret.words[1] & 1)
		must_hold(!rt_av_table_remove(&host->av_table, index));
}

/* The input is laid over a good address, so each change is one step from that. */
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	struct input input = {bytes, size};

	begin_pair((struct rt_engine_options){0});
	while (input.size) {
		struct rt_address address;

		take(&input, &address, sizeof(address));
		for (size_t i = 0; i < sizeof(address); i++)
			((uint8_t *)&address)[i] ^=
				((uint8_t *)&simulator.hosts[1].engine.address)[i];
		if (rt_address_valid(&address) && address.identity)
			use(&address);
	}
	end_pair();
	return 0;
}
