/* The endpoint's thread: what it serves, that it rests, and that the application does not feel it.
 */
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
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

static void assert_comes_to_rest(useconds_t duration)
{
	int64_t start = clock_now();
	size_t thread_count;
	uint64_t before;

	do {
		assert_in_time(start);
		before = wake_ups(&thread_count);
		usleep(duration);
	} while (!before || before != wake_ups(&thread_count));
	assert_int_equal(thread_count, 2);
}

static void it_comes_to_rest_when_idle(void **state)
{
	fixture_open_pair(&automatic);
	fetch_add(origin, to_target, 0, node_register(target, fixture_memory(8), 8, REMOTE_ACCESS),
		  1);
	assert_comes_to_rest(1200 * 1000);
}

/*
 * The target polls for so long, and then not for a millisecond. Returns true if a sum that is
 * posted then completes within that absence, which is too short for the thread's timer.
 */
static bool is_served_between_polls(uint64_t key, int64_t polling)
{
	struct fi_cq_tagged_entry entry;
	int64_t left = clock_now();
	bool is_served = false, is_in_time;

	do
		fi_cq_read(target->cq, NULL, 0);
	while (clock_now() - left < polling);
	left = clock_now();
	fi_cq_read(target->cq, NULL, 0);
	assert_ok(fi_atomic(origin->ep, &one, 1, NULL, to_target, 0, key, FI_UINT64, FI_SUM, NULL));
	while (!is_served && clock_now() - left < MILLISECOND)
		is_served = fi_cq_read(origin->cq, &entry, 1) == 1;
	is_in_time = is_served && clock_now() - left < MILLISECOND;
	while (clock_now() - left < MILLISECOND)
		fi_cq_read(origin->cq, NULL, 0);
	if (!is_served)
		await_completion(origin);
	return is_in_time;
}

static uint64_t connect_to_word(void)
{
	uint64_t key = node_register(target, fixture_memory(8), 8, REMOTE_ACCESS);

	fetch_add(origin, to_target, 0, key, 0);
	return key;
}

/* A busy machine only makes this take more rounds. */
static void assert_served_between_polls(uint64_t key, int64_t polling)
{
	int64_t start = clock_now();

	for (size_t served = 0; served < 30; served += is_served_between_polls(key, polling))
		assert_in_time(start);
}

static void it_serves_a_target_that_polls_once_a_millisecond(void **state)
{
	fixture_open_pair(&automatic);
	assert_served_between_polls(connect_to_word(), 0);
}

/* The thread leaves the rails to a target that polls hard, so only a nudge brings it back. */
static void it_serves_a_target_that_has_just_stopped_polling(void **state)
{
	uint64_t nudges = 0;

	/* On a busy machine the target may not get to poll hard. */
	for (int64_t start = clock_now(); !nudges; fixture_close(NULL)) {
		assert_in_time(start);
		fixture_open_pair(
			&(struct node_options){.progress = FI_PROGRESS_AUTO, .stats = true});
		assert_served_between_polls(connect_to_word(), 300 * MICROSECOND);
		nudges = stat_of(node_close_with_stats(origin), "nudges");
	}
}

static void a_target_that_made_the_first_contact_is_nudged_too(void **state)
{
	fixture_open_pair(&automatic);
	fetch_add(target, to_origin, 0, node_register(origin, fixture_memory(8), 8, REMOTE_ACCESS),
		  0);
	assert_served_between_polls(connect_to_word(), 300 * MICROSECOND);
}

static void under_manual_progress_it_never_serves_between_polls(void **state)
{
	uint64_t *word = fixture_memory(8), key;

	fixture_open_pair(&(struct node_options){.progress = FI_PROGRESS_MANUAL, .stats = true});
	key = node_register(target, word, 8, REMOTE_ACCESS);
	fetch_add(origin, to_target, 0, key, 0);
	for (uint64_t round = 0; round < 40; round++) {
		POST(fi_atomic(origin->ep, &one, 1, NULL, to_target, 0, key, FI_UINT64, FI_SUM,
			       NULL));
		target->paused = true;
		fixture_progress_for((round % 10 ? 1 : 10) * MILLISECOND);
		assert_int_equal(*word, round);
		target->paused = false;
		await_completion(origin);
	}
	assert_int_equal(stat_of(node_close_with_stats(origin), "nudges"), 0);
}

/* Returns false unless this descriptor of the process is a datagram socket with a name. */
static bool send_noise_to(int listener)
{
	static const size_t sizes[] = {0, 1, 7, 8, 8, 9, 1000};
	struct sockaddr_storage name = {0};
	socklen_t name_size = sizeof(name), type_size = sizeof(int);
	uint8_t noise[1000];
	int type, sender;

	if (listener <= STDERR_FILENO ||
	    getsockopt(listener, SOL_SOCKET, SO_TYPE, &type, &type_size) || type != SOCK_DGRAM ||
	    getsockname(listener, (struct sockaddr *)&name, &name_size) ||
	    name_size <= sizeof(name.ss_family))
		return false;
	sender = socket(name.ss_family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	for (size_t i = 0; i < 30 * COUNT(sizes); i++) {
		fill_randomly(noise, sizeof(noise), i);
		sendto(sender, noise, sizes[i % COUNT(sizes)], 0, (struct sockaddr *)&name,
		       name_size);
	}
	close(sender);
	return true;
}

static void wrong_nudges_change_nothing_and_it_rests_after_right_ones(void **state)
{
	size_t listeners = 0;
	uint64_t key;

	fixture_open_pair(&automatic);
	for (int fd = 0; fd < 256; fd++)
		listeners += send_noise_to(fd);
	assert_true(listeners >= 2);
	assert_comes_to_rest(50 * 1000);
	assert_quiet(target);
	key = connect_to_word();
	assert_int_equal(fetch_add(origin, to_target, 0, key, 0), 0);
	assert_served_between_polls(key, 300 * MICROSECOND);
	assert_comes_to_rest(300 * 1000);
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
		bare_test(it_serves_a_target_that_polls_once_a_millisecond),
		bare_test(it_serves_a_target_that_has_just_stopped_polling),
		bare_test(a_target_that_made_the_first_contact_is_nudged_too),
		bare_test(under_manual_progress_it_never_serves_between_polls),
		bare_test(wrong_nudges_change_nothing_and_it_rests_after_right_ones),
		bare_test(it_takes_no_signal),
		bare_test(it_survives_fork_and_exec),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
