/* Whom the mock plays. docs/hardware.md says where in libfabric each habit comes from. */
#include <stdlib.h>
#include <string.h>

#include "fabtests/mock/nic/nic.h"
#include "util/common/fatal.h"

#define ATOMIC_ORDERS \
	(FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAR | FI_ORDER_ATOMIC_WAW)

static const struct personality personalities[] = {
	{
		.name = "mocknic",
		.domains = {"mock0", "mock1"},
		.fabric = "mock",
		.mode = FI_CONTEXT2,
		.mr_mode = FI_MR_LOCAL | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT,
		.key_size = 8,
		.msg_order = FI_ORDER_SAS,
		.inject_size = 64,
		.message_max = 1 << 30,
		/* Fewer than Ratchet would post, so that it meets a full queue. */
		.transmit_size = 12,
		.receive_size = 64,
		.waiting = WAITING_DIFFERS,
		.habits = HAS_FLOW_CONTROL,
	},
	{
		.name = "cxi",
		.domains = {"cxi0", "cxi1"},
		.fabric = "cxi",
		.mr_mode = FI_MR_ALLOCATED | FI_MR_ENDPOINT,
		.optional_mr_mode = FI_MR_PROV_KEY,
		.key_size = 4,
		.msg_order = FI_ORDER_SAS | FI_ORDER_WAW | FI_ORDER_RMA_WAW | FI_ORDER_RMA_RAR |
			     FI_ORDER_ATOMIC_WAW | FI_ORDER_ATOMIC_RAR,
		.inject_size = 192,
		.message_max = UINT32_MAX,
		.eager_max = 16384,
		.transmit_size = 1024,
		.receive_size = 1024,
		.waiting = WAITING_WORKS,
		.habits = CACHES_UPDATES | CACHES_KEYS | HAS_FLOW_CONTROL | HAS_MANY_ATOMICS,
	},
	{
		.name = "efa",
		.domains = {"efa_0-rdm", "efa_1-rdm"},
		.fabric = "efa",
		.mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY,
		.optional_mr_mode = FI_MR_LOCAL,
		.key_size = 4,
		.msg_order = FI_ORDER_SAS | ATOMIC_ORDERS,
		.inject_size = 4096,
		.message_max = SIZE_MAX,
		.eager_max = 8192,
		.transmit_size = 4096,
		.receive_size = 8192,
		.waiting = WAITING_WORKS,
		.habits = HAS_SHARED_MEMORY | NEEDS_EVENT_QUEUE | NEEDS_API_1_18 |
			  WRITES_BY_READING | EMULATES_ATOMICS,
	},
	{
		.name = "opx",
		.domains = {"hfi1_0", "hfi1_1"},
		.fabric = "OPX",
		.mode = FI_CONTEXT2 | FI_ASYNC_IOV,
		.key_size = 8,
		.msg_order = ATOMIC_ORDERS,
		.inject_size = 16,
		.message_max = SIZE_MAX,
		.eager_max = 16384,
		.transmit_size = SIZE_MAX,
		.receive_size = SIZE_MAX,
		.waiting = WAITING_PRETENDED,
		.habits = ECHOES_HINTS | EMULATES_ATOMICS | EMULATES_RDMA,
	},
	{
		.name = "psm3",
		.domains = {"irdma0", "irdma1"},
		.fabric = "RoCE-192.0.2.0/24",
		.mode = FI_CONTEXT,
		.key_size = 8,
		.msg_order = FI_ORDER_SAS | ATOMIC_ORDERS,
		.inject_size = 64,
		.message_max = UINT32_MAX - 4095,
		.eager_max = 64000,
		.transmit_size = SIZE_MAX,
		.receive_size = SIZE_MAX,
		.waiting = WAITING_MUTE,
		.habits = LISTS_AN_ALIAS | EMULATES_ATOMICS | EMULATES_RDMA,
	},
	{0},
};

const struct personality *personality = personalities;

void choose_personality(void)
{
	const char *name = getenv("MOCKNIC_PERSONALITY");

	while (name && personality->name && strcmp(personality->name, name) != 0)
		personality++;
	if (!personality->name)
		fatal(1, "mocknic: there is no personality named %s", name);
}

bool has_habit(enum habit habit)
{
	return personality->habits & habit;
}

bool has_quirk(const char *name)
{
	const char *quirks = getenv("MOCKNIC_QUIRKS");

	return quirks && strstr(quirks, name);
}

bool is_full(size_t count, size_t limit)
{
	return count == limit || count == QUEUE_MAX;
}
