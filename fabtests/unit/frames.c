/* Frames that no well-behaved peer on one link sends: reordered, malformed or unreasonable. */
#include "fabtests/common/test.h"
#include "prov/engine/dispatch.h"
#include "prov/engine/engine.h"
#include "prov/engine/regions.h"
#include "prov/engine/teardown.h"
#include "prov/proto/flush.h"
#include "prov/wireup/idle.h"
#include "prov/wireup/peers.h"

enum {
	KEY = 7,
	WORDS = 8,
};

static struct rt_engine engine;
static struct rt_regions regions;
static struct rt_peer *peer;
static uint64_t memory[WORDS];
static struct rt_region region;

/* A link whose last frame stays where the test can read it. */
static uint64_t sent[RT_FRAME_MAX / sizeof(uint64_t)];
static size_t sent_size;

static void *capture_reserve(struct rt_link *link, size_t size, size_t *room)
{
	*room = sizeof(sent);
	return sent;
}

static void capture_commit(struct rt_link *link, size_t size)
{
	sent_size = size;
}

static const struct rt_rail_ops capture_ops = {.reserve = capture_reserve,
					       .commit = capture_commit};
static struct rt_rail capture_rail = {.ops = &capture_ops};
static struct rt_link capture_link = {.rail = &capture_rail};

static struct rt_frame_header last_header(void)
{
	struct rt_frame_header header;

	memcpy(&header, sent, sizeof(header));
	return header;
}

static void meet_peer(void)
{
	peer = rt_peer_new(&engine, 1);
	assert_non_null(peer);
	peer->links.best = &capture_link;
	rt_peer_set_state(peer, RT_PEER_UP);
}

static int start(void **state)
{
	static const struct rt_plan no_rails;
	struct rt_engine_options options = {.plan = &no_rails, .regions = &regions};

	memset(memory, 0, sizeof(memory));
	region = (struct rt_region){.key = KEY,
				    .start = (uintptr_t)&memory[1],
				    .length = sizeof(memory) - 2 * sizeof(*memory),
				    .rights = RT_RECORD_READS | RT_RECORD_WRITES};
	assert_ok(rt_regions_add(&regions, &region));
	assert_ok(rt_engine_open(&engine, &options));
	rt_lock(&engine.lock);
	engine.progress.apply_mode = RT_APPLY_ALL;
	meet_peer();
	return 0;
}

static int finish(void **state)
{
	rt_unlock(&engine.lock);
	rt_engine_close(&engine);
	rt_regions_close(&regions);
	regions = (struct rt_regions){0};
	return 0;
}

struct frame {
	struct rt_frame_header header;
	uint64_t records[16];
	size_t size;
};

static struct rt_record atomic_record(uint8_t op, uint8_t datatype, uint32_t length)
{
	return (struct rt_record){.head = {RT_RECORD_ATOMIC, RT_RECORD_LAST, datatype, op, length},
				  .remote = {KEY, 0, 0}};
}

static struct frame frame_of(uint32_t sequence, struct rt_record record, uint64_t payload)
{
	struct frame frame = {.header.sequence = sequence, .size = rt_record_size(&record.head)};

	memcpy(rt_record_write(&record, frame.records), &payload, sizeof(payload));
	return frame;
}

static void deliver(const struct frame *frame)
{
	rt_dispatch_frame(peer, NULL, frame, sizeof(frame->header) + frame->size);
	rt_flush_all(&engine);
}

static void shuffled_frames_apply_in_sequence_across_the_wrap(void **state)
{
	enum {
		FRAMES = 200
	};
	uint64_t seed = 1, expected = 0;
	uint32_t sequence = peer->inbound.sequence = UINT32_MAX - 1023;
	struct frame frames[FRAMES];

	/* Sums and products do not commute, so any other order gives another value. */
	for (uint64_t i = 0; i < FRAMES; i++) {
		frames[i] = frame_of(
			sequence, atomic_record(i % 2 ? FI_PROD : FI_SUM, FI_UINT64, 8), 2 * i + 3);
		sequence += (uint32_t)frames[i].size;
		expected = i % 2 ? expected * (2 * i + 3) : expected + 2 * i + 3;
	}
	for (size_t left = FRAMES; left; left--) {
		size_t chosen = random_below(&seed, left);

		deliver(&frames[chosen]);
		frames[chosen] = frames[left - 1];
	}
	assert_int_equal(memory[1], expected);
	assert_int_equal(last_header().served, FRAMES);
	assert_true(engine.stats.frames_reordered > 0);
}

static void assert_refused(struct rt_record record, enum rt_nak nak)
{
	struct frame frame = frame_of(peer->inbound.sequence, record, 1);
	struct rt_record reply = {0};

	deliver(&frame);
	assert_true(rt_record_parse(&sent[2], sent_size - sizeof(frame.header), &reply));
	assert_int_equal(reply.head.type, RT_RECORD_NAK);
	assert_int_equal(reply.head.op, nak);
	assert_int_equal(peer->state, RT_PEER_UP);
	assert_all_bytes(memory, sizeof(memory), 0);
}

static void the_target_checks_what_the_origin_should_have(void **state)
{
	assert_refused(atomic_record(FI_BOR, FI_DOUBLE, 8), RT_NAK_PAIR);
	assert_refused(atomic_record(200, FI_UINT64, 8), RT_NAK_PAIR);
	assert_refused(atomic_record(FI_SUM, 200, 8), RT_NAK_PAIR);
	assert_refused(atomic_record(FI_CSWAP, FI_UINT64, 8), RT_NAK_PAIR);
	assert_refused(atomic_record(FI_SUM, FI_UINT64, 12), RT_NAK_LENGTH);
	assert_refused(atomic_record(FI_SUM, FI_UINT64, 0), RT_NAK_LENGTH);
	assert_refused(
		(struct rt_record){.head = {RT_RECORD_READ, RT_RECORD_LAST, 0, 0, UINT32_MAX}},
		RT_NAK_LENGTH);
	peer->session.foreign_long_double = true;
	assert_refused(atomic_record(FI_SUM, FI_LONG_DOUBLE, sizeof(long double)),
		       RT_NAK_LONG_DOUBLE);
}

static void assert_drops_peer(struct frame frame)
{
	deliver(&frame);
	assert_int_equal(peer->state, RT_PEER_BROKEN);
	assert_all_bytes(memory, sizeof(memory), 0);
	rt_peer_free(peer);
	meet_peer();
}

static bool may_come_unasked(unsigned int type)
{
	return type == RT_RECORD_EAGER || type == RT_RECORD_LOOKUP ||
	       type == RT_RECORD_INVALIDATE || type == RT_RECORD_INVALIDATED ||
	       type == RT_RECORD_VECTOR || type == RT_RECORD_IDLE;
}

static void assert_answered(enum rt_record_type type, enum rt_record_type answer)
{
	struct rt_record record = {.head.type = (uint8_t)type, .remote.key = KEY + 1}, reply = {0};
	struct frame frame = frame_of(peer->inbound.sequence, record, 0);

	deliver(&frame);
	assert_true(rt_record_parse(&sent[2], sent_size - sizeof(frame.header), &reply));
	assert_int_equal(reply.head.type, answer);
	assert_int_equal(reply.remote.key, KEY + 1);
	assert_int_equal(peer->state, RT_PEER_UP);
}

static void records_about_unknown_keys_are_answered(void **state)
{
	assert_answered(RT_RECORD_LOOKUP, RT_RECORD_REGION);
	assert_answered(RT_RECORD_INVALIDATE, RT_RECORD_INVALIDATED);
}

static void protocol_errors_drop_the_peer(void **state)
{
	struct frame good = frame_of(0, atomic_record(FI_SUM, FI_UINT64, 8), 1), bad;

	for (size_t cut = 1; cut < good.size; cut++) {
		bad = good;
		bad.size = cut;
		assert_drops_peer(bad);
	}
	bad = good;
	bad.header.sequence = RT_WINDOW;
	assert_drops_peer(bad);
	assert_drops_peer((struct frame){.header.ack = 8});
	assert_drops_peer((struct frame){.header.served = 1});
	assert_drops_peer((struct frame){.records = {RT_RECORD_TYPE_END}, .size = 8});
	for (unsigned int type = RT_RECORD_RESULT; type < RT_RECORD_TYPE_END; type++)
		if (!may_come_unasked(type))
			assert_drops_peer(frame_of(
				0, (struct rt_record){.head = {.type = (uint8_t)type, .length = 8}},
				0));
}

static struct frame idle_frame(uint32_t sequence, enum rt_idle_step step)
{
	return frame_of(sequence,
			(struct rt_record){.head = {.type = RT_RECORD_IDLE, .op = (uint8_t)step}},
			0);
}

static void assert_last_step(enum rt_idle_step step)
{
	struct rt_record reply = {0};

	assert_true(rt_record_parse(&sent[2], sent_size - sizeof(struct rt_frame_header), &reply));
	assert_int_equal(reply.head.type, RT_RECORD_IDLE);
	assert_int_equal(reply.head.op, step);
}

static void an_agreement_that_must_wait_is_released_at_once(void **state)
{
	struct frame sum = frame_of(0, atomic_record(FI_SUM, FI_UINT64, 8), 1);
	struct frame agreement = idle_frame((uint32_t)sum.size, RT_IDLE_AGREE);

	assert_true(rt_idling_offer(peer));
	deliver(&agreement);
	assert_last_step(RT_IDLE_RELEASE);
	deliver(&sum);
	assert_int_equal(peer->state, RT_PEER_UP);
	assert_int_equal(peer->idling.state, RT_IDLING_NONE);
}

static void a_release_waits_for_no_earlier_record(void **state)
{
	struct frame offer = idle_frame(0, RT_IDLE_OFFER);
	struct frame sum = frame_of((uint32_t)offer.size, atomic_record(FI_SUM, FI_UINT64, 8), 1);
	struct frame release = idle_frame((uint32_t)(offer.size + sum.size), RT_IDLE_RELEASE);

	deliver(&offer);
	assert_last_step(RT_IDLE_AGREE);
	deliver(&release);
	assert_true(rt_peer_is_open(peer));
	deliver(&sum);
	assert_true(rt_peer_is_open(peer));
	assert_int_equal(memory[1], 1);
}

static void mutated_frames_stay_inside_the_region(void **state)
{
	bool reached_the_end = false;
	uint64_t seed = 1;

	for (int round = 0; round < 100000; round++) {
		struct rt_record record =
			atomic_record((uint8_t)random_below(&seed, RT_OP_COUNT),
				      (uint8_t)random_below(&seed, RT_DATATYPE_COUNT), 16);
		struct frame frame = frame_of(peer->inbound.sequence, record, random_next(&seed));

		for (int i = 0; i < 3; i++)
			((uint8_t *)frame
				 .records)[random_below(&seed, 4) ? random_below(&seed, 5) : 16] =
				(uint8_t)random_below(&seed, 49);
		deliver(&frame);
		if (peer->state != RT_PEER_UP) {
			rt_peer_free(peer);
			meet_peer();
		}
		assert_true(memory[0] == 0 && memory[WORDS - 1] == 0);
		reached_the_end |= memory[WORDS - 2] != 0;
	}
	assert_true(reached_the_end);
}

#define frame_test(function) cmocka_unit_test_setup_teardown(function, start, finish)

int main(void)
{
	const struct CMUnitTest tests[] = {
		frame_test(shuffled_frames_apply_in_sequence_across_the_wrap),
		frame_test(the_target_checks_what_the_origin_should_have),
		frame_test(records_about_unknown_keys_are_answered),
		frame_test(protocol_errors_drop_the_peer),
		frame_test(an_agreement_that_must_wait_is_released_at_once),
		frame_test(a_release_waits_for_no_earlier_record),
		frame_test(mutated_frames_stay_inside_the_region),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
