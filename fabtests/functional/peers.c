/* First contact, many peers, and peers that close. */
#include <stdio.h>
#include <unistd.h>

#include "fabtests/common/fixture.h"

#define ANY FI_ADDR_UNSPEC

static void everyone_connects_to_everyone_at_once(void **state)
{
	enum {
		NODES = 12,
		MESSAGES = 20
	};
	struct node *nodes[NODES];

	for (size_t i = 0; i < NODES; i++)
		nodes[i] = node_open(&(struct node_options){.selective = true});
	for (size_t i = 0; i < (size_t)NODES * NODES; i++)
		assert_int_equal(node_add(nodes[i / NODES], nodes[i % NODES]), i % NODES);

	/* Between the waves, the rings of quiet peers are parked. */
	for (uint64_t wave = 0; wave < 2; wave++) {
		for (uint64_t i = 0; i < (uint64_t)NODES * NODES * MESSAGES; i++)
			POST(fi_tinject(nodes[i % NODES]->ep, NULL, 0, i / NODES % NODES,
					i / NODES / NODES));
		for (size_t i = 0; i < (size_t)NODES * NODES * MESSAGES; i++) {
			struct fi_msg_tagged any = {.addr = i / NODES % NODES,
						    .ignore = UINT64_MAX};

			POST(fi_trecvmsg(nodes[i % NODES]->ep, &any, FI_COMPLETION));
			assert_int_equal(await_completion(nodes[i % NODES]).tag, i / NODES / NODES);
		}
		for (int i = 0; i < 10000; i++)
			fixture_progress();
	}
}

static void an_explicit_service_is_reached_by_name(void **state)
{
	struct node *server =
		node_open(&(struct node_options){.host = "127.0.0.1", .service = "27611"});
	struct node *client = node_open(NULL);
	struct fi_info *hints = fixture_hints(), *info;
	struct endpoint_name name = node_name(server);
	fi_addr_t address, source;
	char byte = 0;

	assert_ok(fi_getinfo(FI_VERSION(1, 17), "localhost", "27611", 0, hints, &info));
	assert_memory_equal(info->dest_addr, name.bytes, info->dest_addrlen);
	fi_freeinfo(info);
	fi_freeinfo(hints);

	assert_int_equal(fi_av_insertsvc(client->av, "127.0.0.1", "27611", &address, 0, NULL), 1);
	POST(fi_inject(client->ep, "c", 1, address));
	POST(fi_recv(server->ep, &byte, 1, NULL, ANY, NULL));
	await_completion(server);
	POST(fi_inject(server->ep, "s", 1, node_add(server, client)));
	POST(fi_recv(client->ep, &byte, 1, NULL, address, NULL));
	await_completion_from(client, &source);
	assert_true(byte == 's' && source == address);
}

static void a_closed_endpoint_is_unreachable(void **state)
{
	node_close_endpoint(target);
	assert_unreachable(origin, to_target);
	assert_unreachable(origin, to_target);
}

static void messages_outlive_their_senders_endpoint(void **state)
{
	enum {
		MESSAGES = 5000
	};
	uint8_t bytes[256] = {0};

	target->paused = true;
	for (size_t i = 0; i < MESSAGES; i++)
		POST(fi_tinject(origin->ep, bytes, sizeof(bytes), to_target, i));
	node_close_endpoint(origin);
	target->paused = false;
	for (size_t i = 0; i < MESSAGES; i++) {
		POST(fi_trecv(target->ep, bytes, sizeof(bytes), NULL, to_origin, i, 0, NULL));
		await_completion(target);
	}
}

static void closing_with_operations_in_flight_writes_nothing_later(void **state)
{
	size_t size = 64 * MIB;
	uint8_t *region = memset(fixture_memory(size), 1, size), *fetched = fixture_memory(size);
	uint64_t key = node_register(target, region, size, REMOTE_ACCESS);

	POST(fi_send(origin->ep, region, MIB, NULL, to_target, NULL));
	POST(fi_recv(origin->ep, fetched, 1, NULL, ANY, NULL));
	POST(fi_read(origin->ep, fetched, size, NULL, to_target, 0, key, NULL));
	for (int64_t start = clock_now(); !fetched[0]; fixture_progress())
		assert_in_time(start);
	node_close_endpoint(origin);
	memset(fetched, 0, size);
	assert_quiet(origin);
	assert_all_bytes(fetched, size, 0);

	/* The RTS arrived, but its payload is gone. */
	POST(fi_recv(target->ep, region, MIB, NULL, ANY, NULL));
	await_error(target, FI_ECONNRESET);
}

static void a_restarted_service_is_reached_after_reinsertion(void **state)
{
	const struct node_options place = {.host = "127.0.0.1", .service = "27612"};
	struct node *client = node_open(NULL);

	for (int life = 0; life < 2; life++) {
		struct node *server = node_open(&place);
		uint64_t word = 0, key = node_register(server, &word, 8, REMOTE_ACCESS);
		fi_addr_t address = node_add(client, server);

		assert_int_equal(fetch_add(client, address, 0, key, 1), 0);
		node_close_endpoint(server);
		assert_unreachable(client, address);
		assert_ok(fi_av_remove(client->av, &address, 1, 0));
	}
}

static void statistics_count_elements_and_frames(void **state)
{
	const char *rail = getenv("FI_RATCHET_RAILS"), *line;
	double addends[5] = {0};
	char frames[64];
	uint64_t key;

	setenv("FI_RATCHET_STATS", " Yes ", 1);
	target = node_open(NULL);
	unsetenv("FI_RATCHET_STATS");
	origin = node_open(NULL);
	to_target = node_add(origin, target);
	key = node_register(target, fixture_memory(64), 64, REMOTE_ACCESS);
	fetch_add(origin, to_target, 0, key, 1);
	POST(fi_atomic(origin->ep, addends, 5, NULL, to_target, 0, key, FI_DOUBLE, FI_SUM, NULL));
	await_completion(origin);

	capture_begin();
	node_close_endpoint(target);
	node_close_endpoint(origin);
	line = capture_end();
	snprintf(frames, sizeof(frames),
		 " %.*s_frames_received=", rail ? (int)strcspn(rail, ":,") : 5,
		 rail ? rail : "local");
	assert_ptr_equal(strstr(line, "ratchet: "), line);
	assert_non_null(
		strstr(line, " atomics_issued=0 atomics_cpu=6 atomics_uint64=1 atomics_double=5 "));
	assert_non_null(strstr(line, frames));
	assert_true(strtol(strstr(line, frames) + strlen(frames), NULL, 10) >= 2);
	assert_ptr_equal(strchr(line, '\n'), line + strlen(line) - 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		bare_test(everyone_connects_to_everyone_at_once),
		bare_test(an_explicit_service_is_reached_by_name),
		fixture_test(a_closed_endpoint_is_unreachable),
		fixture_test(messages_outlive_their_senders_endpoint),
		fixture_test(closing_with_operations_in_flight_writes_nothing_later),
		bare_test(a_restarted_service_is_reached_after_reinsertion),
		bare_test(statistics_count_elements_and_frames),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
