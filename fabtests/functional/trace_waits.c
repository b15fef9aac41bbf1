/* How a trace tells waiting from work. The suite `tracing` checks whole paths. */
#include <fcntl.h>
#include <glob.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "fabtests/common/members.h"
#include "fabtests/common/trace_folder.h"
#include "prov/common/trace_format.h"
#include "util/common/text.h"

#define LONG_WORK (400 * MILLISECOND)

struct sums {
	uint64_t wait;
	uint64_t work;
	uint64_t paused_wait;
	/* With the paused pieces before each receive. */
	uint64_t wait_for_receives;
	size_t receives;
	/* Of the last span with LONG_WORK or more. */
	enum rt_trace_operation before_long_work;
};

/* Closes the nodes, and reads the oldest of their traces, whose spans may not overlap. */
static struct sums sum_of_spans(size_t traces)
{
	char *pattern = text_format("%s/*" RT_TRACE_SUFFIX, trace_folder);
	struct sums sum = {.before_long_work = RT_TRACE_OPERATION_END};
	struct rt_trace_entry entry;
	uint64_t pieces = 0, worked_until = 0;
	glob_t paths;
	int file;

	fixture_close(NULL);
	assert_ok(glob(pattern, 0, NULL, &paths));
	file = open(paths.gl_pathv[0], O_RDONLY);
	lseek(file, sizeof(struct rt_trace_header), SEEK_SET);
	while (read(file, &entry, sizeof(entry)) == sizeof(entry) && entry.kind == RT_TRACE_SPAN) {
		assert_in_range(entry.span.resumed, worked_until, UINT64_MAX);
		worked_until = entry.span.resumed + entry.span.work;
		sum.wait += entry.span.wait;
		sum.work += entry.span.work;
		if (entry.span.work >= LONG_WORK)
			sum.before_long_work = entry.span.operation;
		if (entry.span.operation == RT_TRACE_PAUSED_POLL)
			sum.paused_wait += entry.span.wait;
		pieces += entry.span.wait;
		if (entry.span.operation == RT_TRACE_RECEIVE) {
			sum.receives++;
			sum.wait_for_receives += pieces;
		}
		if (entry.span.operation != RT_TRACE_PAUSED_POLL)
			pieces = 0;
	}
	close(file);
	globfree(&paths);
	free(pattern);
	trace_folder_empty(traces);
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
	origin = node_open_traced(true, NULL);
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
	target = node_open_traced(false, NULL);
	origin = node_open_traced(true, &(struct node_options){.progress = FI_PROGRESS_AUTO});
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
	return traces == 1 ? origin : node_open_traced(true, NULL);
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
		for (int i = 0; i < 3; i++)
			fi_cq_read(first->cq, NULL, 0);
		await_completion(origin);
		post_receive(origin);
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

/* The origin passes the news on from inside a poll. */
static void a_wait_goes_on_when_a_member_leaves_its_group(void **state)
{
	origin = node_open_traced(true, &(struct node_options){.collectives = true});
	target = node_open_traced(false, &(struct node_options){.collectives = true});
	node_add(origin, origin);
	to_origin = node_add(target, origin);
	to_target = node_add(origin, target);
	node_add(target, target);
	member_join(origin, 0, 1);
	member_join(target, 0, 1);
	assert_ok(await_join(origin));
	assert_ok(await_join(target));

	post_receive(origin);
	poll_between_sleeps();
	node_leave_group(target);
	poll_between_sleeps();
	send_and_sleep();
	await_completion(origin);
	assert_in_range(sum_of_spans(1).wait_for_receives, 170 * MILLISECOND, UINT64_MAX);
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

static bool queue_has_it_soon(void)
{
	struct fi_cq_tagged_entry entry;

	return fi_cq_sread(origin->cq, &entry, 1, NULL, 0) == 1;
}

static bool counter_has_it(void)
{
	return fi_cntr_read(origin->receives);
}

static void a_wait_ends_with_what_the_progress_thread_completes_inside_a_read(void **state)
{
	bool (*const reads[])(void) = {queue_has_it, queue_has_it_soon, counter_has_it};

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

static atomic_int lingers_after_waking = -1;
static atomic_uint linger_time;

/* The progress thread holds the engine while it makes a counter's descriptor readable. */
__attribute__((visibility("default"))) int eventfd_write(int fd, eventfd_t value)
{
	ssize_t written = write(fd, &value, sizeof(value));

	if (fd == atomic_load(&lingers_after_waking))
		usleep(atomic_load(&linger_time));
	return written == sizeof(value) ? 0 : -1;
}

/* The origin is traced. Returns the descriptor of its counter of remote writes. */
static int expect_writes(uint64_t *key)
{
	int fd = -1;

	origin = node_open_traced(true, &(struct node_options){.progress = FI_PROGRESS_AUTO,
							       .counts_requests = true});
	target = node_open_traced(false, NULL);
	to_origin = node_add(target, origin);
	*key = node_register(origin, fixture_memory(8), 8, REMOTE_ACCESS);
	POST(fi_write(target->ep, "x", 1, NULL, to_origin, 0, *key, NULL));
	await_completion(target);
	assert_ok(fi_control(&origin->remote_writes->fid, FI_GETWAIT, &fd));
	return fd;
}

/* Returns while the progress thread that served a write holds the engine, for `duration`. */
static void occupy_the_engine(int64_t duration, bool is_asleep)
{
	uint64_t key;
	struct pollfd wanted = {.fd = expect_writes(&key), .events = POLLIN};
	struct fid *fid = &origin->remote_writes->fid;

	for (int64_t start = clock_now(); fi_trywait(origin->fabric, &fid, 1);)
		assert_in_time(start);
	if (!is_asleep)
		post_receive(origin);
	atomic_store(&linger_time, (unsigned int)(duration / MICROSECOND));
	atomic_store(&lingers_after_waking, wanted.fd);
	assert_ok(fi_write(target->ep, "x", 1, NULL, to_origin, 0, key, NULL));
	for (int64_t start = clock_now(); !poll(&wanted, 1, 1); fi_cq_read(target->cq, NULL, 0))
		assert_in_time(start);
}

static void work_after_a_sleep_for_a_peers_write_is_work(void **state)
{
	occupy_the_engine(50 * MILLISECOND, true);
	assert_int_equal(fi_cntr_read(origin->remote_writes), 2);
	atomic_store(&lingers_after_waking, -1);
	usleep(LONG_WORK / MICROSECOND);
	fi_cq_read(origin->cq, NULL, 0);
	post_receive(origin);
	assert_in_range(sum_of_spans(1).work, LONG_WORK, UINT64_MAX);
}

static void polls_that_find_the_engine_busy_are_waiting(void **state)
{
	for (int64_t work = 0; work <= LONG_WORK; work += LONG_WORK) {
		struct sums sum;

		occupy_the_engine(work + LONG_WORK, false);
		usleep((useconds_t)(work / MICROSECOND));
		for (int64_t start = clock_now(); clock_now() - start < LONG_WORK * 5 / 4;)
			fi_cq_read(origin->cq, NULL, 0);
		atomic_store(&lingers_after_waking, -1);
		post_receive(origin);
		sum = sum_of_spans(1);
		assert_in_range(sum.wait, LONG_WORK / 2, UINT64_MAX);
		assert_in_range(sum.work, work, UINT64_MAX);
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
	origin = node_open_traced(true, NULL);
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

int main(void)
{
	const struct CMUnitTest tests[] = {
		folder_test(a_short_sleep_stays_waiting_when_the_processor_is_taken),
		folder_test(short_sleeps_between_polls_are_waiting_and_a_long_one_is_work),
		folder_test(a_wait_goes_on_after_a_pause_in_which_its_message_came),
		folder_test(work_that_ends_with_a_post_is_no_pause),
		folder_test(a_wait_goes_on_when_a_member_leaves_its_group),
		folder_test(a_wait_ends_with_what_the_progress_thread_completes_inside_a_read),
		folder_test(work_after_a_sleep_for_a_peers_write_is_work),
		folder_test(polls_that_find_the_engine_busy_are_waiting),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
