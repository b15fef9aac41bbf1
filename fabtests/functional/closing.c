/* What has completed or was injected arrives, though its sender leaves while the receiver is away.
 */
#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "fabtests/common/remote.h"

enum {
	/* Longer than a closing endpoint waits in its grace period. */
	AWAY_SECONDS = 3,
	/* More than a link's window holds. */
	POSTS_MAX = 20000,
	SIZE = 256,
	MESSAGE_SIZE = 32 * 1024,
	BULK_SIZE = 4 * 1024 * 1024,
};

enum call {
	CALL_SEND,
	CALL_INJECT,
	CALL_INJECT_WRITE,
	CALL_INJECT_ATOMIC,
	CALL_END,
};

enum absence {
	/* Its progress thread still runs, but leaves its memory alone. */
	ABSENCE_COMPUTING,
	ABSENCE_BEHIND_WRITE,
	ABSENCE_STOPPED,
	ABSENCE_STOPPED_BEFORE_CONTACT,
	ABSENCE_END,
};

enum departure {
	DEPARTURE_CLOSE,
	DEPARTURE_EXIT,
	/* It posts from a library's destructor. */
	DEPARTURE_LATE,
};

struct pair {
	enum call call;
	enum absence absence;
	bool is_counted;
	enum departure departure;
	struct child sender;
	struct child receiver;
	struct endpoint_name name;
	uint64_t key;
	uint64_t count;
};

struct window {
	uint64_t hello;
	uint64_t words[POSTS_MAX];
	uint8_t bulk[BULK_SIZE];
};

static void await_order(int parent, void *order, size_t size)
{
	assert_true(socket_receive(parent, order, size, NO_DEADLINE));
}

static void take_messages(uint64_t count)
{
	uint64_t *buffer = fixture_memory(MESSAGE_SIZE);

	for (uint64_t i = 1; i <= count; i++) {
		POST(fi_trecv(target->ep, buffer, MESSAGE_SIZE, NULL, FI_ADDR_UNSPEC, 0, UINT64_MAX,
			      NULL));
		assert_int_equal(await_completion(target).tag, i);
		assert_int_equal(*buffer, i);
	}
}

static void await_word(const volatile uint64_t *word, uint64_t value)
{
	for (int64_t start = clock_now(); *word != value; fixture_progress())
		assert_in_time(start);
}

static _Noreturn void receive(struct pair *pair, int parent)
{
	struct window *window = fixture_memory(sizeof(*window));

	target = node_open(NULL);
	pair->name = node_name(target);
	pair->key = node_register(target, window, sizeof(*window), REMOTE_ACCESS);
	TELL(parent, pair->name);
	TELL(parent, pair->key);
	if (pair->absence != ABSENCE_STOPPED_BEFORE_CONTACT)
		await_word(&window->hello, 1);
	await_order(parent, &pair->count, sizeof(pair->count));
	if (pair->call == CALL_INJECT_ATOMIC)
		await_word(window->words, pair->count);
	else if (pair->call != CALL_INJECT_WRITE)
		take_messages(pair->count);
	for (uint64_t i = 0; pair->call == CALL_INJECT_WRITE && i < pair->count; i++)
		await_word(&window->words[i], i + 1);
	_exit(0);
}

static ssize_t post(const struct pair *pair, uint64_t number)
{
	static uint64_t words[MESSAGE_SIZE / sizeof(uint64_t)];
	const uint64_t one = 1;

	words[0] = number;
	if (pair->call == CALL_SEND)
		return fi_tsend(origin->ep, words, MESSAGE_SIZE, NULL, to_target, number, NULL);
	if (pair->call == CALL_INJECT)
		return fi_tinject(origin->ep, words, SIZE, to_target, number);
	if (pair->call == CALL_INJECT_WRITE)
		return fi_inject_write(
			origin->ep, words, sizeof(*words), to_target,
			offsetof(struct window, words) + (number - 1) * sizeof(*words), pair->key);
	return fi_inject_atomic(origin->ep, &one, 1, to_target, offsetof(struct window, words),
				pair->key, FI_UINT64, FI_SUM);
}

/* Returns false if the provider has not answered for it within a moment. */
static bool hand_over(const struct pair *pair, uint64_t number)
{
	int64_t deadline = clock_now() + 100 * MILLISECOND;
	struct fi_cq_tagged_entry entry;
	ssize_t ret;

	while ((ret = post(pair, number)) == -FI_EAGAIN && clock_now() < deadline)
		usleep(1000);
	while (!ret && pair->call == CALL_SEND && fi_cq_read(origin->cq, &entry, 1) != 1)
		ret = clock_now() < deadline ? usleep(1000) : -FI_EAGAIN;
	if (ret != -FI_EAGAIN)
		assert_ok(ret);
	return !ret;
}

static struct pair *own_pair;

static void post_all(void)
{
	struct pair *pair = own_pair;

	if (pair->absence == ABSENCE_BEHIND_WRITE)
		POST(fi_write(origin->ep, fixture_memory(BULK_SIZE), BULK_SIZE, NULL, to_target,
			      offsetof(struct window, bulk), pair->key, NULL));
	while (pair->count < POSTS_MAX && hand_over(pair, pair->count + 1))
		pair->count++;
	TELL(pair->sender.socket, pair->count);
}

static void do_late(void (*work)(void))
{
	char program[PATH_MAX], path[PATH_MAX + 16];
	void (**late_work)(void);

	assert_non_null(realpath("/proc/self/exe", program));
	snprintf(path, sizeof(path), "%s/liblate.so", dirname(program));
	late_work = dlsym(dlopen(path, RTLD_NOW), "late_work");
	if (!late_work)
		give_up("expected to load %s", path);
	*late_work = work;
}

static _Noreturn void send_and_leave(struct pair *pair, int parent)
{
	char order;

	own_pair = pair;
	origin = node_open(&(struct node_options){.uncounted = !pair->is_counted});
	to_target = node_add_name(origin, &pair->name);
	if (pair->absence != ABSENCE_STOPPED_BEFORE_CONTACT)
		fetch_add(origin, to_target, offsetof(struct window, hello), pair->key, 1);
	TELL(parent, pair->count);
	await_order(parent, &order, 1);
	if (pair->departure == DEPARTURE_LATE)
		do_late(post_all);
	else
		post_all();
	if (pair->departure == DEPARTURE_CLOSE)
		fixture_close(NULL);
	exit(0);
}

static void start(struct pair *pair)
{
	pair->receiver = process_start();
	if (!pair->receiver.pid)
		receive(pair, pair->receiver.socket);
	HEAR(pair->receiver.socket, pair->name);
	HEAR(pair->receiver.socket, pair->key);
	pair->sender = process_start();
	if (!pair->sender.pid)
		send_and_leave(pair, pair->sender.socket);
	HEAR(pair->sender.socket, pair->count);
	if (pair->absence >= ABSENCE_STOPPED)
		process_stop(pair->receiver.pid);
	socket_send(pair->sender.socket, "", 1);
}

/* Nothing need be taken on where nothing can be made safe, but elsewhere something must be. */
static bool must_take_some(const struct pair *pair)
{
	if (pair->absence == ABSENCE_STOPPED_BEFORE_CONTACT)
		return pair->is_counted && pair->call != CALL_SEND;
	return pair->absence != ABSENCE_BEHIND_WRITE;
}

static void finish(struct pair *pair)
{
	assert_ok(kill(pair->receiver.pid, SIGCONT));
	TELL(pair->receiver.socket, pair->count);
	if (child_finish(&pair->receiver, 2 * PATIENCE) || child_finish(&pair->sender, PATIENCE) ||
	    (!pair->count && must_take_some(pair)))
		give_up("expected %d to arrive, with call %d, absence %d, counters %d and departure %d",
			(int)pair->count, pair->call, pair->absence, pair->is_counted,
			pair->departure);
}

/* The pairs wait at the same time. */
static void assert_all_arrive(enum departure departure)
{
	struct pair pairs[2 * CALL_END * ABSENCE_END];

	/* Loading libfabric's providers takes longer than all else, so the children inherit them.
	 */
	node_open(NULL);
	fixture_close(NULL);
	for (size_t i = 0; i < COUNT(pairs); i++) {
		pairs[i] = (struct pair){.call = i % CALL_END,
					 .absence = i / CALL_END % ABSENCE_END,
					 .is_counted = i / CALL_END / ABSENCE_END,
					 .departure = departure};
		start(&pairs[i]);
	}
	for (size_t i = 0; i < COUNT(pairs); i++)
		HEAR(pairs[i].sender.socket, pairs[i].count);
	sleep(AWAY_SECONDS);
	for (size_t i = 0; i < COUNT(pairs); i++)
		finish(&pairs[i]);
}

static void the_sender_closes(void **state)
{
	assert_all_arrive(DEPARTURE_CLOSE);
}

static void the_sender_only_exits(void **state)
{
	assert_all_arrive(DEPARTURE_EXIT);
}

static void the_sender_posts_as_it_exits(void **state)
{
	assert_all_arrive(DEPARTURE_LATE);
}

/* The write may be dropped, and the message before it needs nothing more of its sender. */
static void closing_does_not_wait_for_what_is_not_owed(void **state)
{
	uint8_t *bulk = fixture_memory(MIB);
	uint64_t key = node_register(target, bulk, MIB, REMOTE_ACCESS);

	POST(fi_inject(origin->ep, "x", 1, to_target));
	POST(fi_recv(target->ep, bulk, 1, NULL, to_origin, NULL));
	await_completion(target);
	POST(fi_write(origin->ep, bulk, MIB, NULL, to_target, 0, key, NULL));
	assert_string_equal(node_close_with_stats(origin), "");
}

static void closing_ends_at_the_timeout_and_says_so(void **state)
{
	struct remote peer = remote_start(8);

	setenv("FI_RATCHET_TIMEOUT", "1", 1);
	origin = node_open(NULL);
	unsetenv("FI_RATCHET_TIMEOUT");
	process_stop(peer.child.pid);
	POST(fi_inject(origin->ep, "x", 1, node_add_name(origin, &peer.name)));
	assert_non_null(strstr(node_close_with_stats(origin), "has not taken what was sent to it"));
	child_finish(&peer.child, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		bare_test(the_sender_closes),
		bare_test(the_sender_only_exits),
		bare_test(the_sender_posts_as_it_exits),
		fixture_test(closing_does_not_wait_for_what_is_not_owed),
		bare_test(closing_ends_at_the_timeout_and_says_so),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
