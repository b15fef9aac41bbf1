/* Nodes with different rails. */
#include "fabtests/common/nic.h"

#include <stdio.h>

const char *nic_rail(int index)
{
	static char rails[2][64];
	const char *setting = getenv("FI_RATCHET_RAILS");

	if (!setting || sscanf(setting, "%63[^,],%63[^,]", rails[0], rails[1]) != 2)
		fatal(EXIT_MISUSE, "FI_RATCHET_RAILS must name two NICs, as PROVIDER:DEVICE");
	return rails[index];
}

const char *nic_domain(int index)
{
	static char domains[2][80];

	snprintf(domains[index], sizeof(domains[index]), "nic-%s",
		 strchr(nic_rail(index), ':') + 1);
	return domains[index];
}

bool nic_is_mock(void)
{
	return getenv("MOCKNIC_PERSONALITY") || strstr(nic_rail(0), "mocknic");
}

void open_nic_target(void)
{
	char rails[160];

	snprintf(rails, sizeof(rails), "local,%s,%s,tcp:lo", nic_rail(0), nic_rail(1));
	target = node_open(
		&(struct node_options){.rails = rails, .domain = nic_domain(0), .stats = true});
}

void open_nic_origin(enum origin_kind kind)
{
	char on_node[80];
	const char *rails[ORIGIN_KINDS] = {
		[ORIGIN_REMOTE] = nic_rail(0), [ORIGIN_OTHER_NIC] = nic_rail(1),
		[ORIGIN_ON_NODE] = on_node,    [ORIGIN_TCP] = "tcp:lo",
		[ORIGIN_LOCAL] = "local",
	};

	snprintf(on_node, sizeof(on_node), "local,%s", nic_rail(0));
	origin = kind == ORIGIN_SELF
			 ? target
			 : node_open(&(struct node_options){
				   .rails = rails[kind], .domain = "cpu", .stats = true});
	to_target = node_add(origin, target);
}

int nic_fixture_open(void **state)
{
	open_nic_target();
	open_nic_origin(ORIGIN_REMOTE);
	return 0;
}

struct fi_ratchet_answer ask_target(int datatype, int op, uint64_t flags, size_t count)
{
	struct fi_ratchet_question question = {sizeof(question), datatype, op, flags, count};
	struct fi_ratchet_answer answer = {.size = sizeof(answer)};

	assert_ok(query_of(target)->memory(target->domain, FI_HMEM_SYSTEM, 0, &question, &answer));
	return answer;
}
