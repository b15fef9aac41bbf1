/* Many processes that all deal with each other at once. */
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "fabtests/common/remote.h"

enum {
	ROUNDS = 4,
	PROCESSES_MAX = 128,
	NOBODY = 65534,
	/* Past what travels with its envelope. */
	MESSAGE_WORDS = 10000,
};

static size_t processes;
static struct endpoint_name names[PROCESSES_MAX];

/* All use the same key, each in its own domain. */
static void exchange(size_t self, uint64_t key, uint64_t *sent, uint64_t *received)
{
	uint64_t addend = self + 1, fetched[PROCESSES_MAX];

	for (size_t i = 0; i < processes; i++) {
		size_t peer = (self + i) % processes;

		POST(fi_recv(origin->ep, received + peer * MESSAGE_WORDS,
			     MESSAGE_WORDS * sizeof(*received), NULL, peer, NULL));
		POST(fi_fetch_atomic(origin->ep, &addend, 1, NULL, &fetched[peer], NULL, peer, 0,
				     key, FI_UINT64, FI_SUM, NULL));
		POST(fi_send(origin->ep, sent, MESSAGE_WORDS * sizeof(*sent), NULL, peer, NULL));
	}
	await_completions(origin, 3 * processes);
}

/* Root is exempt from the limit on descriptors in flight, but a user namespace's root is not. */
static void become_ordinary(void)
{
	assert_ok(setrlimit(RLIMIT_NOFILE, &(struct rlimit){1024, 1024}));
	if (setuid(NOBODY))
		return;
	assert_ok(prctl(PR_SET_DUMPABLE, 1));
	assert_ok(prctl(PR_SET_PDEATHSIG, SIGKILL));
}

static _Noreturn void take_part(int parent, size_t self)
{
	uint64_t *word = fixture_memory(8), *sent = fixture_memory(MESSAGE_WORDS * sizeof(*sent));
	uint64_t *received = fixture_memory(processes * sizeof(*received) * MESSAGE_WORDS), key;

	become_ordinary();
	origin = node_open(NULL);
	key = node_register(origin, word, 8, REMOTE_ACCESS);
	names[self] = node_name(origin);
	TELL(parent, names[self]);
	HEAR(parent, names);
	for (size_t peer = 0; peer < processes; peer++)
		node_add_name(origin, &names[peer]);
	for (size_t round = 0; round < ROUNDS; round++) {
		for (size_t i = 0; i < MESSAGE_WORDS; i++)
			sent[i] = (round * processes + self) * MESSAGE_WORDS + i;
		exchange(self, key, sent, received);
		for (size_t i = 0; i < processes * MESSAGE_WORDS; i++)
			assert_int_equal(received[i], round * processes * MESSAGE_WORDS + i);
	}
	TELL(parent, self);
	while (!socket_is_readable(parent, 0))
		fixture_progress();
	TELL(parent, *word);
	fixture_close(NULL);
	_exit(0);
}

static void an_ordinary_user_s_processes_exchange_with_each_other(void **state)
{
	const char *rails = getenv("FI_RATCHET_RAILS");
	struct child children[PROCESSES_MAX];
	uint64_t word;

	/* A whole node's on the local rail. A network takes far longer to connect as many. */
	processes = PROCESSES_MAX / (rails && !strcmp(rails, "local") ? 1 : 2);
	/* Another user may not be able to read the provider's file. */
	node_open(NULL);
	fixture_close(NULL);
	for (size_t i = 0; i < processes; i++) {
		children[i] = process_start();
		if (!children[i].pid)
			take_part(children[i].socket, i);
	}
	for (size_t i = 0; i < processes; i++)
		HEAR(children[i].socket, names[i]);
	for (size_t i = 0; i < processes; i++)
		TELL(children[i].socket, names);
	for (size_t i = 0; i < processes; i++)
		HEAR(children[i].socket, word);
	for (size_t i = 0; i < processes; i++)
		TELL(children[i].socket, word);
	for (size_t i = 0; i < processes; i++) {
		HEAR(children[i].socket, word);
		assert_int_equal(word, ROUNDS * processes * (processes + 1) / 2);
		assert_ok(child_finish(&children[i], PATIENCE));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_ordinary_user_s_processes_exchange_with_each_other)};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
