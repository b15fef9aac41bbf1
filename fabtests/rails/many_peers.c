/* One endpoint with many peers, on the rail that FI_RATCHET_RAILS names. They share one process. */
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "fabtests/common/remote.h"

enum {
	PEERS = 64,
	/* For links, beyond the 32 descriptors that Ratchet leaves free. */
	ROOM = 20,
	LAPS = 3,
};

struct card {
	struct endpoint_name name;
	struct remote_memory word;
};

static const uint64_t one = 1;
static struct card cards[PEERS];
static struct child crowd;
static _Thread_local size_t sends;

/* The local rail writes to a socket only with this. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
__attribute__((visibility("default"))) ssize_t send(int socket, const void *bytes, size_t size,
						    int flags)
{
	sends++;
	return sendto(socket, bytes, size, flags, NULL, 0);
}

static void open_peer(struct endpoint *endpoint, struct endpoint *host, uint64_t *word,
		      struct card *card)
{
	struct fi_info *hints = endpoint_hints("ratchet", FI_ATOMIC | FI_MSG);
	struct registration registration;

	hints->tx_attr->op_flags = 0;
	hints->domain_attr->data_progress = FI_PROGRESS_AUTO;
	assert_ok(endpoint_find(endpoint, hints, NULL));
	fi_freeinfo(hints);
	endpoint->host = host;
	assert_ok(endpoint_open(endpoint));
	assert_ok(endpoint_register(endpoint, word, sizeof(*word), FI_HMEM_SYSTEM, REMOTE_ACCESS,
				    &registration));
	assert_ok(endpoint_name(endpoint, &card->name));
	card->word = registration.remote;
}

static void await_entry(struct endpoint *endpoint)
{
	struct fi_cq_entry entry;

	assert_int_equal(fi_cq_sread(endpoint->cq, &entry, 1, NULL, PATIENCE / MILLISECOND), 1);
}

/* Each adds 1 to the word on the card, all at once. */
static void add_to(struct endpoint peers[], const struct card *card)
{
	for (size_t i = 0; i < PEERS; i++) {
		fi_addr_t address;

		assert_ok(endpoint_add_peer(&peers[i], &card->name, &address));
		assert_ok(fi_atomic(peers[i].ep, &one, 1, NULL, address, card->word.address,
				    card->word.key, FI_UINT64, FI_SUM, NULL));
	}
	for (size_t i = 0; i < PEERS; i++)
		await_entry(&peers[i]);
}

/* It serves in the background. For each card that it is sent, all add to that word. */
static _Noreturn void be_crowd(int parent)
{
	static struct endpoint peers[PEERS];
	static uint64_t words[PEERS];
	struct card card;

	unsetenv("FI_RATCHET_STATS");
	for (size_t i = 0; i < PEERS; i++)
		open_peer(&peers[i], i ? peers : NULL, &words[i], &cards[i]);
	TELL(parent, cards);
	while (socket_receive(parent, &card, sizeof(card), NO_DEADLINE)) {
		add_to(peers, &card);
		TELL(parent, card);
	}
	_exit(0);
}

static int meet_crowd(void **state)
{
	crowd = process_start();
	if (!crowd.pid)
		be_crowd(crowd.socket);
	HEAR(crowd.socket, cards);
	origin = node_open(&(struct node_options){.stats = true});
	for (size_t i = 0; i < PEERS; i++)
		assert_int_equal(node_add_name(origin, &cards[i].name), i);
	return 0;
}

static void limit_descriptors(rlim_t count)
{
	struct rlimit limit;

	assert_ok(getrlimit(RLIMIT_NOFILE, &limit));
	limit.rlim_cur = count < limit.rlim_max ? count : limit.rlim_max;
	assert_ok(setrlimit(RLIMIT_NOFILE, &limit));
}

static int leave_crowd(void **state)
{
	limit_descriptors(RLIM_INFINITY);
	child_finish(&crowd, 0);
	return fixture_close(state);
}

static void leave_room_for_few(void)
{
	int lowest = dup(crowd.socket);

	close(lowest);
	limit_descriptors((rlim_t)lowest + 32 + ROOM);
}

static uint64_t add_one(size_t peer)
{
	return fetch_add(origin, peer, cards[peer].word.address, cards[peer].word.key, 1);
}

static void assert_a_file_opens(void)
{
	int file = open("/dev/null", O_RDONLY | O_CLOEXEC);

	assert_true(file >= 0);
	close(file);
}

/* Each fetch shows that the sums before it were applied once, and in order. */
static void an_origin_has_more_peers_than_descriptors(void **state)
{
	leave_room_for_few();
	for (uint64_t lap = 0; lap < LAPS; lap++) {
		for (size_t i = 0; i < PEERS; i++)
			POST(fi_atomic(origin->ep, &one, 1, NULL, i, cards[i].word.address,
				       cards[i].word.key, FI_UINT64, FI_SUM, NULL));
		await_completions(origin, PEERS);
		for (size_t i = 0; i < PEERS; i++)
			assert_int_equal(add_one(i), 2 * lap + 1);
		assert_a_file_opens();
	}
	assert_true(stat_of(node_close_with_stats(origin), "idle_closes") >= PEERS);
}

static struct card card_of_origin(uint64_t *word)
{
	return (struct card){node_name(origin),
			     {0, node_register(origin, word, sizeof(*word), REMOTE_ACCESS)}};
}

static void let_all_add(struct card card)
{
	int64_t start = clock_now();

	TELL(crowd.socket, card);
	while (!socket_is_readable(crowd.socket, 0)) {
		assert_in_time(start);
		fixture_progress();
	}
	HEAR(crowd.socket, card);
}

static void a_target_has_more_peers_than_descriptors(void **state)
{
	uint64_t *word = fixture_memory(sizeof(*word));
	struct card card = card_of_origin(word);

	leave_room_for_few();
	for (uint64_t lap = 1; lap <= LAPS; lap++) {
		let_all_add(card);
		assert_int_equal(*word, lap * PEERS);
	}
	assert_true(stat_of(node_close_with_stats(origin), "idle_closes") >= PEERS);
}

static bool is_local(void)
{
	const char *rails = getenv("FI_RATCHET_RAILS");

	return !rails || strstr(rails, "local");
}

static void use_each_once(struct node *node)
{
	for (size_t i = 0; i < PEERS; i++) {
		if (i % 2)
			fetch_add(node, i, cards[i].word.address, cards[i].word.key, 1);
		else
			POST(fi_inject(node->ep, &one, sizeof(one), i));
	}
	/* Pings and acknowledgements come at ticks 0.2 s apart. */
	fixture_progress_for(SECOND / 2);
}

static uint64_t close_and_count_frames(struct node *node)
{
	const char *stats = node_close_with_stats(node);

	return stat_of(stats, "frames_sent") + stat_of(stats, "frames_received");
}

/* A second node shows what first contact and closing cost. */
static void a_peer_that_is_used_now_and_then_costs_few_frames(void **state)
{
	enum {
		OPERATIONS = 5 * PEERS
	};
	struct node *baseline;
	uint64_t frames;

	if (is_local())
		skip();
	baseline = node_open(&(struct node_options){.stats = true});
	for (size_t i = 0; i < PEERS; i++)
		node_add_name(baseline, &cards[i].name);
	use_each_once(baseline);
	for (size_t turn = 0; turn <= OPERATIONS / PEERS; turn++)
		use_each_once(origin);
	frames = close_and_count_frames(origin);
	frames -= close_and_count_frames(baseline);
	print_message("%.2f frames for an operation\n", (double)frames / OPERATIONS);
	assert_in_range(frames, OPERATIONS, OPERATIONS * 5 / 2);
}

/* The target has stopped looking at most of their rings before each is used. */
static void local_peers_wake_a_polling_target_without_a_system_call(void **state)
{
	static struct node *origins[32];
	uint64_t *word = fixture_memory(sizeof(*word)), key;
	size_t woken = COUNT(origins);
	int64_t start = clock_now();

	if (!is_local())
		skip();
	target = node_open(NULL);
	key = node_register(target, word, sizeof(*word), REMOTE_ACCESS);
	for (size_t i = 0; i < COUNT(origins); i++) {
		origins[i] = node_open(NULL);
		fetch_add(origins[i], node_add(origins[i], target), 0, key, 1);
	}
	/* If this thread is descheduled, the target's thread goes to sleep on the sockets. */
	while (woken) {
		assert_in_time(start);
		woken = 0;
		for (size_t i = 0; i < COUNT(origins); i++) {
			uint64_t before = *word;

			for (int polls = 0; polls < 10 * 1000; polls++)
				fi_cq_read(target->cq, NULL, 0);
			sends = 0;
			assert_ok(fi_atomic(origins[i]->ep, &one, 1, NULL, 0, 0, key, FI_UINT64,
					    FI_SUM, NULL));
			woken += sends;
			await_completion(origins[i]);
			assert_int_equal(*word, before + 1);
		}
		woken = woken > COUNT(origins) / 4 ? woken : 0;
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(an_origin_has_more_peers_than_descriptors,
						meet_crowd, leave_crowd),
		cmocka_unit_test_setup_teardown(a_target_has_more_peers_than_descriptors,
						meet_crowd, leave_crowd),
		cmocka_unit_test_setup_teardown(a_peer_that_is_used_now_and_then_costs_few_frames,
						meet_crowd, leave_crowd),
		bare_test(local_peers_wake_a_polling_target_without_a_system_call),
	};

	limit_descriptors(RLIM_INFINITY);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
