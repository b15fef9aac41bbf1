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

/* It exits as soon as its first byte is set. */
static _Noreturn void be_hasty_target(int socket)
{
	struct node *node = node_open(&(struct node_options){.rails = nic_rail(0)});
	volatile uint8_t *bytes = fixture_memory(LARGEST);
	struct remote self = {.name = node_name(node),
			      .key = node_register(node, (void *)bytes, LARGEST, REMOTE_ACCESS)};

	TELL(socket, self);
	while (!bytes[0])
		fixture_progress();
	exit(0);
}

/* It stops with a read and then a write of that byte on their way. */
static _Noreturn void be_late_origin(const struct remote *remote)
{
	uint8_t *bytes = fixture_memory(LARGEST), flag = 1;

	origin = node_open(&(struct node_options){.rails = nic_rail(1)});
	to_target = node_add_name(origin, &remote->name);
	fetch_add(origin, to_target, 8, remote->key, 0);
	raise(SIGSTOP);
	POST(fi_read(origin->ep, bytes, LARGEST, NULL, to_target, 0, remote->key, NULL));
	POST(fi_write(origin->ep, &flag, 1, NULL, to_target, 0, remote->key, NULL));
	fixture_progress_for(100 * MILLISECOND);
	raise(SIGSTOP);
	await_completions(origin, 2);
	_exit(0);
}

static void await_stop(pid_t pid)
{
	int status;

	assert_int_equal(waitpid(pid, &status, WUNTRACED), pid);
	assert_true(WIFSTOPPED(status));
}

/* This and the next come first, since verbs does not survive a fork. */
static void replies_outlast_a_target_that_exits(void **state)
{
	struct child hasty = process_start(), late;
	struct remote remote;

	if (!hasty.pid)
		be_hasty_target(hasty.socket);
	HEAR(hasty.socket, remote);
	late = process_start();
	if (!late.pid)
		be_late_origin(&remote);
	await_stop(late.pid);
	process_stop(hasty.pid);
	kill(late.pid, SIGCONT);
	await_stop(late.pid);
	kill(hasty.pid, SIGCONT);
	usleep(500 * 1000);
	kill(late.pid, SIGCONT);
	assert_int_equal(child_finish(&late, PATIENCE), 0);
	assert_int_equal(child_finish(&hasty, PATIENCE), 0);
}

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
		bare_test(replies_outlast_a_target_that_exits),
		bare_test(sixteen_senders_flood_a_receiver_that_runs_and_one_that_is_stopped),
		bare_test(rails_keep_their_buffers_from_children),
		nic_test(forks_do_not_take_a_region_from_under_the_nic),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
