/* The short cuts that speed rests on: that they are taken, and that they strand nothing. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "fabtests/common/remote.h"

static const struct node_options confirming = {.transmit_flags = FI_DELIVERY_COMPLETE,
					       .stats = true};
static const uint64_t one = 1;

#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
#define COUNTS_ALLOCATIONS

static _Thread_local size_t allocations;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*,readability-inconsistent-declaration-parameter-name)
 */
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *memory, size_t size);

#pragma GCC visibility push(default)
void *malloc(size_t size)
{
	allocations++;
	return __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
	allocations++;
	return __libc_calloc(count, size);
}

void *realloc(void *memory, size_t size)
{
	allocations++;
	return __libc_realloc(memory, size);
}
#pragma GCC visibility pop
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl*,readability-inconsistent-declaration-parameter-name)
 */

static void do_everything(uint8_t *buffer, uint8_t *inbox, size_t size, uint64_t key)
{
	POST(fi_trecv(target->ep, inbox, size, NULL, to_origin, 0, 0, NULL));
	POST(fi_tsend(origin->ep, buffer, size, NULL, to_target, 0, NULL));
	POST(fi_atomic(origin->ep, buffer, size / 8, NULL, to_target, 0, key, FI_DOUBLE, FI_SUM,
		       NULL));
	await_completions(origin, 2);
	POST(fi_write(origin->ep, buffer, size, NULL, to_target, 0, key, NULL));
	await_completion(origin);
	POST(fi_read(origin->ep, buffer, size, NULL, to_target, 0, key, NULL));
	await_completion(origin);
	await_completion(target);
	fetch_add(origin, to_target, 0, key, 0);
}

/* The first rounds fill pools, and one in which this thread is descheduled may have frames put
 * aside. */
static void the_steady_path_allocates_nothing(void **state)
{
	uint8_t *buffer = fixture_memory(MIB), *inbox = fixture_memory(MIB);
	uint64_t key = node_register(target, fixture_memory(MIB), MIB, REMOTE_ACCESS);
	int64_t start = clock_now();

	allocations = 0;
	do_everything(buffer, inbox, 8, key);
	assert_int_not_equal(allocations, 0);
	while (allocations) {
		assert_in_time(start);
		allocations = 0;
		for (size_t i = 0; i < 10; i++)
			do_everything(buffer, inbox, i ? 8 : MIB, key);
	}
}
#endif

static bool is_on_network(void)
{
	const char *rails = getenv("FI_RATCHET_RAILS");

	return rails && !strstr(rails, "local");
}

/* Returns the target's statistics. */
static const char *transfer_both_ways(void)
{
	uint8_t *sent = fixture_memory(3 * MIB), *returned = fixture_memory(3 * MIB);
	uint64_t key;

	fixture_open_pair(&(struct node_options){.rails = "local", .stats = true});
	key = node_register(target, fixture_memory(3 * MIB), 3 * MIB, REMOTE_ACCESS);
	fetch_add(origin, to_target, 0, key, 0);
	fill_randomly(sent, 3 * MIB, 1);
	POST(fi_write(origin->ep, sent, 3 * MIB, NULL, to_target, 0, key, NULL));
	POST(fi_read(origin->ep, returned, 3 * MIB, NULL, to_target, 0, key, NULL));
	await_completions(origin, 2);
	assert_ok(memcmp(returned, sent, 3 * MIB));
	return node_close_with_stats(target);
}

static void forbid_reading_processes(void)
{
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_writev, 1, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	assert_ok(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	assert_ok(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
			&(struct sock_fprog){COUNT(steps), steps}));
}

static void large_local_payloads_are_copied_once_or_else_twice(void **state)
{
	struct child child = child_start();
	uint64_t moved = 1;

	if (!child.pid) {
		forbid_reading_processes();
		moved = stat_of(transfer_both_ways(), "local_bytes_moved");
		TELL(child.socket, moved);
		_exit(0);
	}
	HEAR(child.socket, moved);
	child_finish(&child, 0);
	assert_int_equal(moved, 0);
	assert_int_equal(stat_of(transfer_both_ways(), "local_bytes_moved"), 6 * MIB);

	setenv("FI_RATCHET_LOCAL_COPIES", "2", 1);
	assert_true(stat_of(transfer_both_ways(), "local_bytes_received") > 3 * MIB);
	unsetenv("FI_RATCHET_LOCAL_COPIES");
}

static _Noreturn void transfer_across_a_ban(void)
{
	uint8_t *sent = fixture_memory(3 * MIB), *returned = fixture_memory(3 * MIB);
	uint8_t *inbox = fixture_memory(3 * MIB);
	uint64_t key;

	fixture_open_pair(&(struct node_options){.rails = "local", .stats = true});
	key = node_register(target, fixture_memory(3 * MIB), 3 * MIB, REMOTE_ACCESS);
	fetch_add(origin, to_target, 0, key, 0);
	POST(fi_write(origin->ep, sent, 3 * MIB, NULL, to_target, 0, key, NULL));
	await_completion(origin);
	forbid_reading_processes();
	fill_randomly(sent, 3 * MIB, 1);
	POST(fi_write(origin->ep, sent, 3 * MIB, NULL, to_target, 0, key, NULL));
	POST(fi_read(origin->ep, returned, 3 * MIB, NULL, to_target, 0, key, NULL));
	POST(fi_send(origin->ep, sent, 3 * MIB, NULL, to_target, NULL));
	POST(fi_recv(target->ep, inbox, 3 * MIB, NULL, to_origin, NULL));
	await_completions(origin, 3);
	await_completion(target);
	assert_ok(memcmp(returned, sent, 3 * MIB));
	assert_ok(memcmp(inbox, sent, 3 * MIB));
	assert_true(stat_of(node_close_with_stats(target), "local_bytes_moved") >= 3 * MIB);
	_exit(0);
}

static void a_single_copy_that_is_no_longer_allowed_becomes_two(void **state)
{
	struct child child = process_start();

	if (!child.pid)
		transfer_across_a_ban();
	assert_ok(child_finish(&child, PATIENCE));
}

static _Noreturn void write_when_told(int parent)
{
	uint8_t *ones = memset(fixture_memory(MIB), 1, MIB);
	struct remote peer;
	char order;

	HEAR(parent, peer);
	origin = node_open(&(struct node_options){.rails = "local"});
	fetch_add(origin, node_add_name(origin, &peer.name), 0, peer.key, 1);
	HEAR(parent, order);
	POST(fi_write(origin->ep, ones, MIB, NULL, 0, 0, peer.key, NULL));
	await_error(origin, FI_EKEYREJECTED);
	_exit(0);
}

static _Noreturn void close_a_region_in_mid_relay(void)
{
	struct child writer = process_start();
	volatile uint8_t *region = fixture_memory(MIB);
	struct remote self = {0};
	size_t arrived = 0;

	if (!writer.pid)
		write_when_told(writer.socket);
	target = node_open(&(struct node_options){.rails = "local"});
	self.name = node_name(target);
	self.key = node_register(target, (void *)region, MIB, REMOTE_ACCESS);
	TELL(writer.socket, self);
	while (!region[0])
		fixture_progress();
	forbid_reading_processes();
	socket_send(writer.socket, "", 1);
	while (!region[8])
		fixture_progress();

	/* Under manual progress, the rest waits for the next call. */
	while (arrived < MIB && region[arrived])
		arrived++;
	usleep(100 * 1000);
	assert_true(arrived < MIB && !region[arrived]);
	process_stop(writer.pid);
	node_close_last_region(target);
	assert_ok(kill(writer.pid, SIGCONT));
	while (!child_await(&writer, 0, NULL))
		fixture_progress();
	_exit(child_finish(&writer, 0) != 0);
}

static void two_copies_need_the_target_s_calls_and_end_with_their_region(void **state)
{
	struct child child = process_start();

	if (!child.pid)
		close_a_region_in_mid_relay();
	assert_ok(child_finish(&child, PATIENCE));
}

static void one_poll_does_only_part_of_a_huge_write(void **state)
{
	uint8_t *region = fixture_memory(64 * MIB), *sent = fixture_memory(64 * MIB);
	uint64_t key = node_register(target, region, 64 * MIB, REMOTE_ACCESS);

	fetch_add(origin, to_target, 0, key, 0);
	sent[0] = sent[64 * MIB - 1] = 1;
	POST(fi_write(origin->ep, sent, 64 * MIB, NULL, to_target, 0, key, NULL));
	nanosleep(&(struct timespec){.tv_nsec = 20 * MILLISECOND}, NULL);
	for (int64_t start = clock_now(); !region[0]; fixture_progress())
		assert_in_time(start);
	assert_int_equal(region[64 * MIB - 1], 0);
	await_completion(origin);
	assert_int_equal(region[64 * MIB - 1], 1);
}

static void a_plain_send_needs_no_further_call_from_its_receiver(void **state)
{
	uint8_t *buffer = fixture_memory(2 * MIB);

	POST(fi_send(origin->ep, buffer, MIB, NULL, to_target, NULL));
	fetch_add(origin, to_target, 0, node_register(target, fixture_memory(8), 8, REMOTE_ACCESS),
		  0);
	fixture_progress_for(10 * MILLISECOND);
	POST(fi_recv(target->ep, buffer + MIB, MIB, NULL, to_origin, NULL));
	target->paused = true;
	await_completion(origin);
	await_completion(target);
}

/* If each waited for a ping to bring its acknowledgement, they would take minutes. */
static void a_confirmed_send_that_ends_with_a_long_piece_is_acknowledged(void **state)
{
	uint8_t *buffer = fixture_memory(200000);
	int64_t start = clock_now();

	fixture_open_pair(&confirming);
	for (size_t i = 0; i < 500; i++) {
		POST(fi_recv(target->ep, buffer + 100000, 100000, NULL, to_origin, NULL));
		POST(fi_send(origin->ep, buffer, 100000, NULL, to_target, NULL));
		await_completion(origin);
		await_completion(target);
		assert_in_time(start);
	}
}

/* Polls only this node, so that it answers before it polls again, as a process of its own would. */
static void receive_and_answer(struct node *node, fi_addr_t peer, uint64_t count)
{
	static uint64_t word;
	int64_t start = clock_now();

	while (fi_cntr_read(node->receives) < count)
		assert_in_time(start);
	assert_ok(fi_recv(node->ep, &word, sizeof(word), NULL, peer, NULL));
	assert_ok(fi_send(node->ep, &one, sizeof(one), NULL, peer, NULL));
}

static void an_acknowledgement_rides_on_the_answer_or_leaves_without_it(void **state)
{
	enum {
		VOLLEYS = 500
	};
	static uint64_t word;

	fixture_open_pair(&confirming);
	assert_ok(fi_recv(target->ep, &word, sizeof(word), NULL, to_origin, NULL));
	receive_and_answer(origin, to_target, 0);
	for (uint64_t i = 1; i <= VOLLEYS; i++) {
		receive_and_answer(target, to_origin, i);
		receive_and_answer(origin, to_target, i);
	}
	await_count(target->receives, VOLLEYS + 1);
	assert_ok(fi_cntr_wait(origin->sends, VOLLEYS + 1, PATIENCE / MILLISECOND));
	if (is_on_network())
		assert_in_range(stat_of(node_close_with_stats(target), "frames_sent"), VOLLEYS,
				2 * VOLLEYS - 100);
}

static void a_stream_of_sends_arrives_while_its_sender_is_away(void **state)
{
	enum {
		SENDS = 100
	};
	static uint64_t word;

	fixture_open_pair(&confirming);
	fetch_add(origin, to_target, 0, node_register(target, &word, 8, REMOTE_ACCESS), 0);
	for (size_t i = 0; i < SENDS; i++)
		assert_ok(fi_recv(target->ep, &word, sizeof(word), NULL, to_origin, NULL));
	for (size_t i = 0; i < SENDS; i++)
		assert_ok(fi_send(origin->ep, &one, sizeof(one), NULL, to_target, NULL));
	origin->paused = true;
	await_completions(target, SENDS);
}

/* On a network they share frames, and the last of those leaves without a further call. */
static void a_stream_of_injects_arrives_while_its_sender_is_away(void **state)
{
	enum {
		INJECTS = 1000
	};
	uint64_t *word = fixture_memory(sizeof(*word)), key, message;
	int64_t start = clock_now();
	uint64_t frames;

	fixture_open_pair(&(struct node_options){.uncounted = true, .stats = true});
	key = node_register(target, word, sizeof(*word), REMOTE_ACCESS);
	fetch_add(origin, to_target, 0, key, 0);
	for (uint64_t i = 0; i < INJECTS; i++) {
		POST(fi_inject_atomic(origin->ep, &one, 1, to_target, 0, key, FI_UINT64, FI_SUM));
		POST(fi_inject(origin->ep, &i, sizeof(i), to_target));
	}
	origin->paused = true;
	for (uint64_t i = 0; i < INJECTS; i++) {
		POST(fi_recv(target->ep, &message, sizeof(message), NULL, to_origin, NULL));
		await_completion(target);
		assert_int_equal(message, i);
	}
	for (; *word != INJECTS; fixture_progress())
		assert_in_time(start);
	frames = stat_of(node_close_with_stats(origin), "frames_sent");
	/* A sanitizer's calls are too slow to make a stream. */
	if (is_on_network() && !getenv("RATCHET_SANITIZED"))
		assert_in_range(frames, 1, INJECTS);
}

static void add_alone(uint64_t address, uint64_t key, int error)
{
	POST(fi_atomic(origin->ep, &one, 1, NULL, to_target, address, key, FI_UINT64, FI_SUM,
		       NULL));
	assert_int_equal(await_outcome(origin), error);
}

/* The target remembers that the last was good. */
static void a_lone_atomic_is_checked_though_its_like_was_good(void **state)
{
	uint64_t *words = fixture_memory(4 * sizeof(*words));
	uint64_t read_only = node_register(target, words, 3 * sizeof(*words), FI_REMOTE_READ);
	uint64_t key = node_register(target, words, 3 * sizeof(*words), REMOTE_ACCESS);
	const struct {
		uint64_t address, key;
		int error;
	} others[] = {
		{16, key, 0},
		{9, key, 0},
		{17, key, FI_EFAULT},
		{24, key, FI_EFAULT},
		{-UINT64_C(8), key, FI_EFAULT},
		{0, read_only, FI_EACCES},
		{0, key + read_only + 1, FI_EKEYREJECTED},
	};

	for (size_t i = 0; i < COUNT(others); i++) {
		add_alone(0, key, 0);
		add_alone(0, key, 0);
		add_alone(others[i].address, others[i].key, others[i].error);
	}
	add_alone(0, key, 0);
	node_close_last_region(target);
	add_alone(0, key, FI_EKEYREJECTED);
	assert_memory_equal(words, ((uint64_t[]){2 * COUNT(others) + 1, 0x100, 1, 0}),
			    4 * sizeof(*words));
}

static void a_plain_local_send_is_copied_once(void **state)
{
	uint8_t *sent = fixture_memory(MIB), *received = fixture_memory(MIB);

	fixture_open_pair(&(struct node_options){.rails = "local", .stats = true});
	fetch_add(origin, to_target, 0, node_register(target, received, 8, REMOTE_ACCESS), 0);
	fill_randomly(sent, MIB, 1);
	POST(fi_send(origin->ep, sent, MIB, NULL, to_target, NULL));
	fixture_progress_for(10 * MILLISECOND);
	POST(fi_recv(target->ep, received, MIB - 1, NULL, to_origin, NULL));
	assert_int_equal(await_error(target, FI_ETRUNC).olen, 1);
	await_completion(origin);
	assert_ok(memcmp(received, sent, MIB - 1));
	assert_int_equal(received[MIB - 1], 0);
	assert_int_equal(stat_of(node_close_with_stats(target), "local_bytes_moved"), MIB - 1);
}

static void a_reader_that_always_has_a_backlog_still_serves_its_peers(void **state)
{
	volatile uint64_t *word = fixture_memory(8);
	uint64_t key = node_register(target, (void *)word, 8, REMOTE_ACCESS);
	struct fi_cq_tagged_entry entry;
	int64_t start = clock_now();

	fetch_add(origin, to_target, 0, key, 0);
	for (size_t i = 0; i < 10; i++)
		POST(fi_send(target->ep, NULL, 0, NULL, to_origin, NULL));
	POST(fi_atomic(origin->ep, &one, 1, NULL, to_target, 0, key, FI_UINT64, FI_SUM, NULL));
	while (!*word) {
		assert_in_time(start);
		assert_ok(fi_trecv(target->ep, NULL, 0, NULL, to_origin, 0, 0, &entry));
		assert_ok(fi_cancel(&target->ep->fid, &entry));
		if (fi_cq_read(target->cq, &entry, 1) == -FI_EAVAIL)
			assert_int_equal(fi_cq_readerr(target->cq, &(struct fi_cq_err_entry){0}, 0),
					 1);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		bare_test(large_local_payloads_are_copied_once_or_else_twice),
		bare_test(two_copies_need_the_target_s_calls_and_end_with_their_region),
		bare_test(a_single_copy_that_is_no_longer_allowed_becomes_two),
		fixture_test(one_poll_does_only_part_of_a_huge_write),
		fixture_test(a_plain_send_needs_no_further_call_from_its_receiver),
		bare_test(a_confirmed_send_that_ends_with_a_long_piece_is_acknowledged),
#ifdef COUNTS_ALLOCATIONS
		fixture_test(the_steady_path_allocates_nothing),
#endif
		bare_test(an_acknowledgement_rides_on_the_answer_or_leaves_without_it),
		bare_test(a_stream_of_sends_arrives_while_its_sender_is_away),
		bare_test(a_stream_of_injects_arrives_while_its_sender_is_away),
		fixture_test(a_lone_atomic_is_checked_though_its_like_was_good),
		bare_test(a_plain_local_send_is_copied_once),
		fixture_test(a_reader_that_always_has_a_backlog_still_serves_its_peers),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
