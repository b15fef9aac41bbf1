/* What tracing may not change, and what it counts. The suite `tracing` checks the paths. */
#include <dirent.h>
#include <fcntl.h>
#include <glob.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "fabtests/common/fixture.h"
#include "prov/common/trace_format.h"
#include "util/common/text.h"

static char folder[64];

static int make_folder(void **state)
{
	snprintf(folder, sizeof(folder), "/tmp/ratchet-traces-XXXXXX");
	return !mkdtemp(folder);
}

static uint64_t atomics_in(int file)
{
	struct rt_trace_entry entry;
	uint64_t count = 0;

	lseek(file, sizeof(struct rt_trace_header), SEEK_SET);
	while (read(file, &entry, sizeof(entry)) == sizeof(entry))
		count += entry.kind == RT_TRACE_ADDRESS ? entry.address.calls : 0;
	close(file);
	return count;
}

/* Returns the atomics that they count. */
static uint64_t remove_traces(size_t expected)
{
	uint64_t atomics = 0;
	DIR *directory = opendir(folder);
	size_t count = 0;
	struct dirent *entry;

	if (!directory)
		give_up("expected %s", folder);
	while ((entry = readdir(directory))) {
		struct stat status;

		assert_ok(fstatat(dirfd(directory), entry->d_name, &status, 0));
		if (!S_ISREG(status.st_mode))
			continue;
		count++;
		atomics += atomics_in(openat(dirfd(directory), entry->d_name, O_RDONLY));
		assert_ok(unlinkat(dirfd(directory), entry->d_name, 0));
	}
	closedir(directory);
	assert_int_equal(count, expected);
	return atomics;
}

static int remove_folder(void **state)
{
	unsetenv("FI_RATCHET_TRACE");
	fixture_close(state);
	return rmdir(folder);
}

static struct node *open_traced(bool is_traced)
{
	char setting[sizeof(folder) + 4];

	snprintf(setting, sizeof(setting), " %s\r\n", is_traced ? folder : "");
	setenv("FI_RATCHET_TRACE", setting, 1);
	return node_open(&(struct node_options){.stats = true, .transmit_depth = 4});
}

struct traffic {
	uint64_t frames;
	uint64_t bytes;
};

/* Lengths on either side of those at which a frame has no room left for a stamp. */
static void exchange(uint8_t *sent, uint8_t *received, uint64_t key)
{
	static const size_t lengths[] = {0,    8,    1160, 1200,     1944,
					 1960, 2008, 2016, 64 * KIB, 64 * KIB + 1};

	for (size_t i = 0; i < COUNT(lengths); i++) {
		fill_randomly(sent, lengths[i], i);
		POST(fi_trecv(target->ep, received, lengths[i], NULL, to_origin, i, 0, NULL));
		POST(fi_tsend(origin->ep, sent, lengths[i], NULL, to_target, i, NULL));
		await_completion(target);
		await_completion(origin);
		assert_memory_equal(received, sent, lengths[i]);
		assert_int_equal(fetch_add(origin, to_target, 0, key, 1), i);
	}
}

static struct traffic traffic_of(bool traces_origin, bool traces_target)
{
	struct traffic traffic;
	const char *line;

	origin = open_traced(traces_origin);
	target = open_traced(traces_target);
	to_target = node_add(origin, target);
	to_origin = node_add(target, origin);
	exchange(fixture_memory(MIB), fixture_memory(MIB),
		 node_register(target, fixture_memory(8), 8, REMOTE_ACCESS));
	line = node_close_with_stats(origin);
	traffic.frames = stat_of(line, "frames_sent") + stat_of(line, "frames_received");
	traffic.bytes = stat_of(line, "bytes_sent") + stat_of(line, "bytes_received");
	fixture_close(NULL);
	remove_traces((size_t)traces_origin + traces_target);
	return traffic;
}

/* A run that takes long also has pings, so this is the least of several. */
static struct traffic least_traffic(bool traces_origin, bool traces_target, size_t runs,
				    uint64_t enough)
{
	struct traffic least = traffic_of(traces_origin, traces_target);

	while (--runs && least.frames > enough) {
		struct traffic traffic = traffic_of(traces_origin, traces_target);

		least = traffic.frames < least.frames ? traffic : least;
	}
	return least;
}

static void stamps_add_no_frame_and_pass_only_between_two_that_trace(void **state)
{
	struct traffic plain = least_traffic(false, false, 5, 0);
	struct traffic traced = least_traffic(true, true, 30, plain.frames);

	assert_in_range(traced.frames, 1, plain.frames);
	assert_true(traced.bytes > plain.bytes);
	assert_in_range(least_traffic(true, false, 30, plain.frames).bytes, 1, plain.bytes);
	assert_in_range(least_traffic(false, true, 30, plain.frames).bytes, 1, plain.bytes);
}

static void a_post_that_must_be_repeated_counts_once(void **state)
{
	static const uint64_t one = 1;
	uint64_t key;

	origin = open_traced(true);
	target = open_traced(true);
	to_target = node_add(origin, target);
	key = node_register(target, fixture_memory(8), 8, REMOTE_ACCESS);
	for (int i = 0; i < 100; i++)
		POST(fi_atomic(origin->ep, &one, 1, NULL, to_target, 0, key, FI_UINT64, FI_SUM,
			       NULL));
	await_completions(origin, 100);
	fixture_close(state);
	assert_int_equal(remove_traces(2), 100);
}

static void an_endpoint_that_is_not_enabled_still_refuses(void **state)
{
	struct node *node = open_traced(true);
	struct fid_ep *ep;

	assert_ok(fi_endpoint(node->domain, node->info, &ep, NULL));
	assert_int_equal(fi_atomic(ep, "x", 1, NULL, 0, 0, 0, FI_UINT8, FI_SUM, NULL),
			 -FI_EOPBADSTATE);
	assert_ok(fi_close(&ep->fid));
	remove_traces(2);
}

static void a_folder_that_cannot_be_made_is_named(void **state)
{
	struct fi_info *hints = endpoint_hints("ratchet", FI_MSG);
	struct endpoint endpoint = {0};
	char path[sizeof(folder) + 16];
	int ret;

	snprintf(path, sizeof(path), "%s/no/such", folder);
	setenv("FI_RATCHET_TRACE", path, 1);
	assert_ok(endpoint_find(&endpoint, hints, NULL));
	capture_begin();
	ret = endpoint_open(&endpoint);
	assert_non_null(strstr(capture_end(), path));
	assert_int_equal(ret, -FI_ENOENT);
	endpoint_close(&endpoint);
	fi_freeinfo(hints);
}

#define LONG_WORK (400 * MILLISECOND)

struct sums {
	uint64_t wait;
	uint64_t work;
	uint64_t paused_wait;
	size_t receives;
	/* Of the last span with LONG_WORK or more. */
	enum rt_trace_operation before_long_work;
};

/* Closes the nodes, and reads the oldest of their traces. */
static struct sums sum_of_spans(size_t traces)
{
	char *pattern = text_format("%s/*" RT_TRACE_SUFFIX, folder);
	struct sums sum = {.before_long_work = RT_TRACE_OPERATION_END};
	struct rt_trace_entry entry;
	glob_t paths;
	int file;

	fixture_close(NULL);
	assert_ok(glob(pattern, 0, NULL, &paths));
	file = open(paths.gl_pathv[0], O_RDONLY);
	lseek(file, sizeof(struct rt_trace_header), SEEK_SET);
	while (read(file, &entry, sizeof(entry)) == sizeof(entry) && entry.kind == RT_TRACE_SPAN) {
		sum.wait += entry.span.wait;
		sum.work += entry.span.work;
		if (entry.span.work >= LONG_WORK)
			sum.before_long_work = entry.span.operation;
		if (entry.span.operation == RT_TRACE_PAUSED_POLL)
			sum.paused_wait += entry.span.wait;
		sum.receives += entry.span.operation == RT_TRACE_RECEIVE;
	}
	close(file);
	globfree(&paths);
	free(pattern);
	remove_traces(traces);
	return sum;
}

/* Ends the wait with a long sleep, which is work. */
static void assert_has_waited(uint64_t least)
{
	struct sums sum;

	usleep(50 * 1000);
	fixture_progress();
	sum = sum_of_spans(1);
	assert_in_range(sum.wait, least, UINT64_MAX);
	assert_in_range(sum.work, 50 * MILLISECOND, UINT64_MAX);
}

static void poll_between_sleeps(void)
{
	for (int i = 0; i < 100; i++) {
		fixture_progress();
		usleep(1000);
	}
}

static void short_sleeps_between_polls_are_waiting_and_a_long_one_is_work(void **state)
{
	origin = open_traced(true);
	poll_between_sleeps();
	assert_has_waited(70 * MILLISECOND);
}

static void post_receive(struct node *node)
{
	POST(fi_trecv(node->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, 0, 0, NULL));
}

/* The origin is traced, and its progress thread may complete the receive that it has posted. */
static void expect_a_message(void)
{
	target = open_traced(false);
	setenv("FI_RATCHET_TRACE", folder, 1);
	origin = node_open(&(struct node_options){.progress = FI_PROGRESS_AUTO});
	to_target = node_add(origin, target);
	to_origin = node_add(target, origin);
	post_receive(target);
	POST(fi_tsend(origin->ep, NULL, 0, NULL, to_target, 0, NULL));
	await_completion(target);
	await_completion(origin);
	post_receive(origin);
}

static void send_and_sleep(void)
{
	assert_ok(fi_tsend(target->ep, NULL, 0, NULL, to_origin, 0, NULL));
	fi_cq_read(target->cq, NULL, 0);
	usleep(10 * 1000);
}

/* With two traced endpoints, the thread comes back to the one that has nothing to wait for. */
static struct node *endpoint_after_work(size_t traces)
{
	return traces == 1 ? origin : open_traced(true);
}

static void a_wait_goes_on_after_a_pause_in_which_its_message_came(void **state)
{
	for (size_t traces = 1; traces <= 2; traces++) {
		struct node *first;
		struct sums sum;

		expect_a_message();
		first = endpoint_after_work(traces);
		post_receive(first);
		poll_between_sleeps();
		send_and_sleep();
		usleep(LONG_WORK / MICROSECOND);
		fi_cq_read(first->cq, NULL, 0);
		await_completion(origin);
		sum = sum_of_spans(traces);
		assert_int_equal(sum.before_long_work, RT_TRACE_PAUSED_POLL);
		assert_in_range(sum.paused_wait, 70 * MILLISECOND, UINT64_MAX);
		assert_int_equal(sum.receives, 1);
	}
}

static void work_that_ends_with_a_post_is_no_pause(void **state)
{
	for (size_t traces = 1; traces <= 2; traces++) {
		struct node *first;

		expect_a_message();
		first = endpoint_after_work(traces);
		poll_between_sleeps();
		usleep(LONG_WORK / MICROSECOND);
		post_receive(first);
		fixture_progress();
		send_and_sleep();
		await_completion(origin);
		assert_int_equal(sum_of_spans(traces).before_long_work, RT_TRACE_POLL);
	}
}

static _Thread_local bool sends_at_next_yield;

/* The provider calls this between an empty poll and its look at the queue or the counter. */
__attribute__((visibility("default"))) int sched_yield(void)
{
	if (sends_at_next_yield) {
		sends_at_next_yield = false;
		send_and_sleep();
	}
	return (int)syscall(SYS_sched_yield);
}

static bool queue_has_it(void)
{
	struct fi_cq_tagged_entry entry;

	return fi_cq_read(origin->cq, &entry, 1) == 1;
}

static bool counter_has_it(void)
{
	return fi_cntr_read(origin->receives);
}

static void a_wait_ends_with_what_the_progress_thread_completes_inside_a_read(void **state)
{
	bool (*const reads[])(void) = {queue_has_it, counter_has_it};

	for (size_t i = 0; i < COUNT(reads); i++) {
		int64_t start;

		expect_a_message();
		sends_at_next_yield = true;
		for (start = clock_now(); !reads[i]();)
			assert_in_time(start);
		usleep(50 * 1000);
		post_receive(origin);
		assert_int_equal(sum_of_spans(1).receives, 1);
	}
}

static void *spin_until(void *is_done)
{
	while (!atomic_load((atomic_bool *)is_done))
		continue;
	return NULL;
}

static void a_short_sleep_stays_waiting_when_the_processor_is_taken(void **state)
{
	cpu_set_t allowed, one = {0};
	atomic_bool is_done = false;
	pthread_t rivals[31];

	if (access("/proc/thread-self/schedstat", R_OK))
		skip();
	origin = open_traced(true);
	assert_ok(sched_getaffinity(0, sizeof(allowed), &allowed));
	CPU_SET((size_t)sched_getcpu(), &one);
	assert_ok(sched_setaffinity(0, sizeof(one), &one));
	for (size_t i = 0; i < COUNT(rivals); i++)
		assert_ok(pthread_create(&rivals[i], NULL, spin_until, &is_done));
	fixture_progress();
	for (int i = 0; i < 5; i++) {
		usleep(1000);
		for (int64_t start = clock_now(); clock_now() - start < 100 * MILLISECOND;)
			sched_yield();
		fixture_progress();
	}
	atomic_store(&is_done, true);
	for (size_t i = 0; i < COUNT(rivals); i++)
		pthread_join(rivals[i], NULL);
	assert_ok(sched_setaffinity(0, sizeof(allowed), &allowed));
	assert_has_waited(200 * MILLISECOND);
}

#define folder_test(function) cmocka_unit_test_setup_teardown(function, make_folder, remove_folder)

int main(void)
{
	const struct CMUnitTest tests[] = {
		folder_test(a_short_sleep_stays_waiting_when_the_processor_is_taken),
		folder_test(short_sleeps_between_polls_are_waiting_and_a_long_one_is_work),
		folder_test(a_wait_goes_on_after_a_pause_in_which_its_message_came),
		folder_test(work_that_ends_with_a_post_is_no_pause),
		folder_test(a_wait_ends_with_what_the_progress_thread_completes_inside_a_read),
		folder_test(stamps_add_no_frame_and_pass_only_between_two_that_trace),
		folder_test(a_post_that_must_be_repeated_counts_once),
		folder_test(an_endpoint_that_is_not_enabled_still_refuses),
		folder_test(a_folder_that_cannot_be_made_is_named),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
