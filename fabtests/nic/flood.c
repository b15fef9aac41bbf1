/* Many senders and one receiver, and forks in the midst of traffic. The suite verbs reads the
 * device's counters around this. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fabtests/common/nic.h"
#include "fabtests/common/remote.h"

enum {
	SENDERS = 16,
	WRITES = 120,
	LARGEST = 40000,
};

/* Frames that are injected, that fit a receive, that just do not, and that are long. */
static const size_t sizes[] = {8, 8, 300, 1900, 8, 2100, 8, LARGEST};

static void post_writes(struct node *senders[], const fi_addr_t peers[], const uint8_t *bytes,
			uint64_t key)
{
	for (size_t round = 0; round < WRITES; round++)
		for (size_t i = 0; i < SENDERS; i++)
			POST(fi_write(senders[i]->ep, bytes + i + round,
				      sizes[round % COUNT(sizes)], NULL, peers[i], i * LARGEST, key,
				      NULL));
}

static void await_writes(struct node *senders[])
{
	for (size_t i = 0; i < SENDERS; i++)
		await_completions(senders[i], WRITES);
}

/* It comes first, since verbs does not survive a fork. */
static void sixteen_senders_flood_a_receiver_that_runs_and_one_that_is_stopped(void **state)
{
	struct remote remote = remote_start((size_t)SENDERS * LARGEST);
	uint8_t *bytes = fixture_memory(LARGEST + SENDERS + WRITES),
		*found = fixture_memory(LARGEST);
	struct node *senders[SENDERS];
	fi_addr_t peers[SENDERS];

	for (size_t i = 0; i < LARGEST + SENDERS + WRITES; i++)
		bytes[i] = (uint8_t)(i * i / 7);
	for (size_t i = 0; i < SENDERS; i++) {
		senders[i] = node_open(&(struct node_options){.rails = nic_rail(1)});
		peers[i] = node_add_name(senders[i], &remote.name);
	}
	post_writes(senders, peers, bytes, remote.key);
	await_writes(senders);

	process_stop(remote.child.pid);
	post_writes(senders, peers, bytes, remote.key);
	fixture_progress_for(300 * MILLISECOND);
	kill(remote.child.pid, SIGCONT);
	await_writes(senders);
	for (size_t i = 0; i < SENDERS; i++) {
		POST(fi_read(senders[i]->ep, found, LARGEST, NULL, peers[i], i * LARGEST,
			     remote.key, NULL));
		await_completion(senders[i]);
		assert_memory_equal(found, bytes + i + WRITES - 1, LARGEST);
	}
	for (size_t i = 0; i < SENDERS; i++)
		node_close_endpoint(senders[i]);
	child_finish(&remote.child, 0);
}

static size_t count_mappings_kept_from_children(void)
{
	FILE *file = fopen("/proc/self/smaps", "re");
	char line[512];
	size_t count = 0;

	assert_non_null(file);
	while (fgets(line, sizeof(line), file))
		count += !strncmp(line, "VmFlags:", 8) && strstr(line, " dc");
	fclose(file);
	return count;
}

static void rails_keep_their_buffers_from_children(void **state)
{
	size_t before = count_mappings_kept_from_children();

	node_open(&(struct node_options){.rails = "tcp:lo"});
	assert_true(count_mappings_kept_from_children() > before);
}

/* The parent stores to the region's page after each fork, which is what would move it. */
static void forks_do_not_take_a_region_from_under_the_nic(void **state)
{
	uint64_t *words = fixture_memory(16), key = node_register(target, words, 16, REMOTE_ACCESS),
		 one = 1;

	for (uint64_t round = 0; round < 4; round++) {
		pid_t child;

		POST(fi_atomic(origin->ep, &one, 1, NULL, to_target, 0, key, FI_UINT64, FI_SUM,
			       NULL));
		child = fork();
		if (!child) {
			pause();
			_exit(0);
		}
		words[1] = round;
		assert_ok(system("exit 0")); /* NOLINT(cert-env33-c): it is what is tested */
		await_completion(origin);
		assert_int_equal(fetch_add(origin, to_target, 0, key, 1), 2 * round + 1);
		assert_int_equal(fetch_add(origin, to_target, 8, key, 0), round);
		assert_int_equal(words[0], 2 * round + 2);
		kill(child, SIGKILL);
		waitpid(child, NULL, 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		bare_test(sixteen_senders_flood_a_receiver_that_runs_and_one_that_is_stopped),
		bare_test(rails_keep_their_buffers_from_children),
		nic_test(forks_do_not_take_a_region_from_under_the_nic),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
