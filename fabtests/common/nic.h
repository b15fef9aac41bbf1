/* The fixture on the NIC route. FI_RATCHET_RAILS, set by the runner, names two NICs. */
#ifndef FABTESTS_COMMON_NIC_H
#define FABTESTS_COMMON_NIC_H

#include "fabtests/common/fixture.h"

enum origin_kind {
	ORIGIN_REMOTE,
	/* Its only rail is the NIC that is not the actor, or one that it cannot tell from it. */
	ORIGIN_OTHER_NIC,
	/* It has the local rail too. */
	ORIGIN_ON_NODE,
	ORIGIN_SELF,
	/* These have no RDMA. */
	ORIGIN_TCP,
	ORIGIN_LOCAL,
	ORIGIN_KINDS,
};

/* "PROVIDER:DEVICE" and "nic-DEVICE", of the first or the second NIC. */
const char *nic_rail(int index);
const char *nic_domain(int index);

bool nic_is_mock(void);

/* The target has every rail and the first NIC's domain. It and the origins have statistics. */
void open_nic_target(void);

/* Sets `origin` and `to_target`. */
void open_nic_origin(enum origin_kind kind);

int nic_fixture_open(void **state);

#define nic_test(function) \
	cmocka_unit_test_setup_teardown(function, nic_fixture_open, fixture_close)

/* The target's answer about its host memory. */
struct fi_ratchet_answer ask_target(int datatype, int op, uint64_t flags, size_t count);

#endif
