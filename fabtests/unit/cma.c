/* Copies between processes' own memory, with this process on both sides. */
#include <rdma/fi_errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "fabtests/common/test.h"
#include "prov/rail/local/cma.h"

static struct rt_cma cma;
static uint64_t proof, owned, copy;
static int sockets[2];

static int offer(void **state)
{
	cma = (struct rt_cma){0};
	rt_cma_offer(&cma, &proof);
	owned = 1;
	copy = 2;
	return socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets);
}

static int close_sockets(void **state)
{
	return close(sockets[0]) | close(sockets[1]);
}

/* An emulator or a container may forbid it. */
static pid_t try_or_skip(void)
{
	pid_t owner = rt_cma_try(&cma, sockets[1]);

	assert_int_equal(owner != 0, cma.works);
	if (!owner)
		skip();
	return owner;
}

static int write_owned(pid_t owner)
{
	return rt_cma_copy(
		&cma, owner, false,
		&(struct rt_rdma){.memory = &copy, .length = 8, .address = (uintptr_t)&owned});
}

static void nothing_is_written_once_the_owner_has_closed(void **state)
{
	pid_t owner = try_or_skip();

	assert_ok(write_owned(owner));
	assert_int_equal(owned, 2);
	copy = 3;
	rt_cma_close(&cma, sockets[0]);
	assert_int_equal(write_owned(owner), -FI_ECONNRESET);
	assert_int_equal(owned, 2);
}

static void a_process_without_the_proof_is_left_alone(void **state)
{
	proof++;
	assert_int_equal(rt_cma_try(&cma, sockets[1]), 0);
	assert_false(cma.works);
	assert_int_not_equal(write_owned(getpid()), 0);
	assert_int_equal(owned, 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(nothing_is_written_once_the_owner_has_closed, offer,
						close_sockets),
		cmocka_unit_test_setup_teardown(a_process_without_the_proof_is_left_alone, offer,
						close_sockets),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
