/* The endpoint's thread: what it serves, that it rests, and that the application does not feel it.
 */
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fabtests/common/fixture.h"

static const struct node_options automatic = {.progress = FI_PROGRESS_AUTO};
static const uint64_t one = 1;

static void assert_serves_transfers(uint64_t key, const uint8_t *region)
{
	uint8_t *sent = fixture_memory(MIB), *back = fixture_memory(MIB),
		*received = fixture_memory(MIB);

	fill_randomly(sent, MIB, 1);
	POST(fi_recv(target->ep, received, MIB, NULL, FI_ADDR_UNSPEC, NULL));
	target->paused = true;
	POST(fi_write(origin->ep, sent, MIB, NULL, to_target, 0, key, NULL));
	POST(fi_read(origin->ep, back, MIB, NULL, to_target, 0, key, NULL));
	POST(fi_sendmsg(origin->ep,
			&(struct fi_msg){.msg_iov = &(struct iovec){sent, MIB},
					 .iov_count = 1,
					 .addr = to_target},
			FI_DELIVERY_COMPLETE));
	await_completions(origin, 3);
	assert_ok(memcmp(back, sent, MIB));
	await_completion(target);
	assert_ok(memcmp(region, sent, MIB));
	assert_ok(memcmp(received, sent, MIB));
}

static void it_serves_everything_under_automatic_progress(void **state)
{
	uint8_t *region = fixture_memory(MIB + 8);
	uint64_t key;

	fixture_open_pair(&automatic);
	key = node_register(target, region, MIB + 8, REMOTE_ACCESS);
	assert_serves_transfers(key, region);
	for (uint64_t i = 0; i < 200; i++)
		assert_int_equal(fetch_add(origin, to_target, MIB, key, 1), i);
}

static void open_with_profile(const char *progress)
{
	setenv("FI_RATCHET_PROFILE", "mpich", 1);
	setenv("FI_RATCHET_PROGRESS", progress, 1);
	fixture_open_pair(&(struct node_options){.progress = FI_PROGRESS_MANUAL});
	unsetenv("FI_RATCHET_PROFILE");
	unsetenv("FI_RATCHET_PROGRESS");
}

static void under_the_mpich_profile_it_serves_all_but_atomics(void **state)
{
	uint64_t *region = fixture_memory(MIB + 16), *words = region + MIB / 8, key;

	open_with_profile("");
	key = node_register(target, region, MIB + 16, REMOTE_ACCESS);
	assert_serves_transfers(key, (uint8_t *)region);

	/* What follows an atomic keeps its place behind it. */
	for (uint64_t round = 0; round < 3; round++) {
		target->paused = true;
		POST(fi_atomic(origin->ep, &one, 1, NULL, to_target, MIB, key, FI_UINT64, FI_SUM,
			       NULL));
		POST(fi_inject_write(origin->ep, &(uint64_t){round + 1}, 8, to_target, MIB + 8,
				     key));
		fixture_progress_for(50 * MILLISECOND);
		assert_true(words[0] == round && words[1] == round);
		target->paused = false;
		await_completion(origin);
		await_count(origin->writes, 1 + 2 * (round + 1));
		assert_true(words[0] == round + 1 && words[1] == round + 1);
	}
}

static void unless_progress_is_set_to_manual(void **state)
{
	uint64_t *word = fixture_memory(8), key;

	open_with_profile("manual");
	key = node_register(target, word, 8, REMOTE_ACCESS);
	target->paused = true;
	POST(fi_write(origin->ep, &one, 8, NULL, to_target, 0, key, NULL));
	fixture_progress_for(100 * MILLISECOND);
	assert_int_equal(*word, 0);
}

/* How often the provider's threads have run. They name themselves once they have started. */
static uint64_t wake_ups(size_t *thread_count)
{
	uint64_t sum = 0;
	glob_t tasks;

	*thread_count = 0;
	assert_ok(glob("/proc/self/task/*/status", 0, NULL, &tasks));
	for (size_t i = 0; i < tasks.gl_pathc; i++) {
		FILE *file = fopen(tasks.gl_pathv[i], "re");
		char line[256];
		bool is_progress_thread =
			file && fgets(line, sizeof(line), file) && strstr(line, "\tratchet\n");

		*thread_count += is_progress_thread;
		while (is_progress_thread && fgets(line, sizeof(line), file))
			if (strstr(line, "ctxt_switches:"))
				sum += strtoull(strchr(line, ':') + 1, NULL, 10);
		if (file)
			fclose(file);
	}
	globfree(&tasks);
	return sum;
}

static void it_comes_to_rest_when_idle(void **state)
{
	int64_t start = clock_now();
	size_t thread_count;
	uint64_t before;

	fixture_open_pair(&automatic);
	fetch_add(origin, to_target, 0, node_register(target, fixture_memory(8), 8, REMOTE_ACCESS),
		  1);
	do {
		assert_in_time(start);
		before = wake_ups(&thread_count);
		usleep(1200 * 1000);
	} while (!before || before != wake_ups(&thread_count));
	assert_int_equal(thread_count, 2);
}

/* A signal for the process goes to any thread that does not block it, and this one would kill. */
static void it_takes_no_signal(void **state)
{
	sigset_t set, previous;

	fixture_open_pair(&automatic);
	sigemptyset(&set);
	sigaddset(&set, SIGUSR1);
	assert_ok(pthread_sigmask(SIG_BLOCK, &set, &previous));
	assert_ok(kill(getpid(), SIGUSR1));
	usleep(20 * 1000);
	assert_int_equal(sigtimedwait(&set, NULL, &(struct timespec){0}), SIGUSR1);
	assert_ok(pthread_sigmask(SIG_SETMASK, &previous, NULL));
}

static void it_survives_fork_and_exec(void **state)
{
	uint64_t key;

	fixture_open_pair(&automatic);
	key = node_register(target, fixture_memory(8), 8, REMOTE_ACCESS);
	target->paused = true;
	for (uint64_t i = 0; i < 20; i++) {
		pid_t pid = fork();
		int status;

		if (!pid) {
			execlp("true", "true", NULL);
			_exit(1);
		}
		assert_int_equal(fetch_add(origin, to_target, 0, key, 1), 2 * i);
		assert_int_equal(waitpid(pid, &status, 0), pid);
		assert_ok(status);
		assert_int_equal(fetch_add(origin, to_target, 0, key, 1), 2 * i + 1);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		bare_test(it_serves_everything_under_automatic_progress),
		bare_test(under_the_mpich_profile_it_serves_all_but_atomics),
		bare_test(unless_progress_is_set_to_manual),
		bare_test(it_comes_to_rest_when_idle),
		bare_test(it_takes_no_signal),
		bare_test(it_survives_fork_and_exec),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
