/* What tracing may not change, and what it counts. */
#include <stdio.h>

#include "fabtests/common/trace_folder.h"

static struct node *open_traced(bool is_traced)
{
	return node_open_traced(is_traced,
				&(struct node_options){.stats = true, .transmit_depth = 4});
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
	trace_folder_empty((size_t)traces_origin + traces_target);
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
	assert_int_equal(trace_folder_empty(2), 100);
}

static void an_endpoint_that_is_not_enabled_still_refuses(void **state)
{
	struct node *node = open_traced(true);
	struct fid_ep *ep;

	assert_ok(fi_endpoint(node->domain, node->info, &ep, NULL));
	assert_int_equal(fi_atomic(ep, "x", 1, NULL, 0, 0, 0, FI_UINT8, FI_SUM, NULL),
			 -FI_EOPBADSTATE);
	assert_ok(fi_close(&ep->fid));
	trace_folder_empty(2);
}

static void a_folder_that_cannot_be_made_is_named(void **state)
{
	struct fi_info *hints = endpoint_hints("ratchet", FI_MSG);
	struct endpoint endpoint = {0};
	char path[sizeof(trace_folder) + 16];
	int ret;

	snprintf(path, sizeof(path), "%s/no/such", trace_folder);
	setenv("FI_RATCHET_TRACE", path, 1);
	assert_ok(endpoint_find(&endpoint, hints, NULL));
	capture_begin();
	ret = endpoint_open(&endpoint);
	assert_non_null(strstr(capture_end(), path));
	assert_int_equal(ret, -FI_ENOENT);
	endpoint_close(&endpoint);
	fi_freeinfo(hints);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		folder_test(stamps_add_no_frame_and_pass_only_between_two_that_trace),
		folder_test(a_post_that_must_be_repeated_counts_once),
		folder_test(an_endpoint_that_is_not_enabled_still_refuses),
		folder_test(a_folder_that_cannot_be_made_is_named),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
