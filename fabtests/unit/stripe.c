/* How large frames are shared between two links, as their acks come in. */
#include <unistd.h>

#include "fabtests/common/test.h"
#include "prov/conn/stripe.h"

enum {
	FRAME = 64 * 1024,
	/* Each link has shown this many frames, at 1 ms each. */
	SHOWN = 4,
};

static struct rt_engine engine;
static struct rt_peer peer;
static struct rt_rail first_rail, second_rail;
static struct rt_link links[2];

static int open_equal_links(void **state)
{
	peer = (struct rt_peer){.engine = &engine, .links = {.best = links, .stripe_count = 2}};
	rt_list_init(&engine.pending.unflushed);
	rt_list_init(&peer.outbound.node);
	for (uint8_t i = 0; i < 2; i++) {
		struct rt_rail *rail = i ? &second_rail : &first_rail;

		*rail = (struct rt_rail){.is_network = true, .index = i, .polls = 1};
		links[i] = (struct rt_link){.peer = &peer, .rail = rail, .is_up = true};
		links[i].meter = (struct rt_link_meter){.busy_since = rt_now(),
							.bytes = (uint64_t)SHOWN * FRAME,
							.time = SHOWN * RT_MILLISECOND};
		peer.links.stripes[i] = &links[i];
	}
	return 0;
}

static void send_on_second(void)
{
	assert_ptr_equal(rt_stripe_choose(&peer, FRAME, 1U << 1), &links[1]);
	rt_stripe_charge(&links[1], FRAME);
}

static void read_second_ack(void)
{
	rt_stripe_meter_frame(&links[1], FRAME / RT_LINK_ACK_UNIT << RT_LINK_ACK_SHIFT, 0);
}

/* Of four frames in a row. */
static size_t share_of_second(void)
{
	size_t share = 0;

	for (int i = 0; i < SHOWN; i++) {
		struct rt_link *link = rt_stripe_choose(&peer, FRAME, UINT32_MAX);

		assert_non_null(link);
		rt_stripe_charge(link, FRAME);
		share += link == &links[1];
	}
	return share;
}

static void an_ack_that_lay_unread_does_not_slow_its_link(void **state)
{
	send_on_second();
	usleep(50 * 1000);
	read_second_ack();
	assert_int_equal(share_of_second(), 2);
}

static void an_ack_that_polls_did_not_find_slows_its_link(void **state)
{
	send_on_second();
	usleep(50 * 1000);
	second_rail.polls++;
	read_second_ack();
	assert_int_equal(share_of_second(), 0);
}

static void unread_time_counts_if_the_link_was_still_busy(void **state)
{
	send_on_second();
	send_on_second();
	usleep(50 * 1000);
	read_second_ack();
	second_rail.polls++;
	read_second_ack();
	assert_int_equal(share_of_second(), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(an_ack_that_lay_unread_does_not_slow_its_link,
				       open_equal_links),
		cmocka_unit_test_setup(an_ack_that_polls_did_not_find_slows_its_link,
				       open_equal_links),
		cmocka_unit_test_setup(unread_time_counts_if_the_link_was_still_busy,
				       open_equal_links),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
