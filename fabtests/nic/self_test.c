/* An origin tests its own NIC at its first atomic. A process does so once, so this has one test. */
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "fabtests/common/nic.h"

/* The mock's second NIC does no atomic until this is closed. */
static int hold_the_second_nic(void)
{
	struct sockaddr_un name = {AF_UNIX, "\0mocknic-1-0-0"};
	int lock = socket(AF_UNIX, SOCK_DGRAM, 0);

	assert_ok(bind(lock, (struct sockaddr *)&name, sizeof(name)));
	return lock;
}

static void an_endpoint_goes_on_while_its_nic_is_tested(void **state)
{
	uint64_t *words = fixture_memory(16), one = 1, key;
	int lock;

	open_nic_target();
	open_nic_origin(ORIGIN_OTHER_NIC);
	key = node_register(target, words, 16, REMOTE_ACCESS);
	lock = hold_the_second_nic();
	POST(fi_atomic(origin->ep, &one, 1, NULL, to_target, 0, key, FI_UINT64, FI_SUM, NULL));
	fixture_progress_for(200 * MILLISECOND);
	assert_int_equal(words[0], 0);
	close(lock);
	await_completion(origin);
	assert_int_equal(words[0], 1);
	assert_int_equal(stat_of(node_close_with_stats(origin), "atomics_nic_direct"), 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		bare_test(an_endpoint_goes_on_while_its_nic_is_tested),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
