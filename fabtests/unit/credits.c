/* The flow control of a NIC's connections, with tcp in the place of verbs. */
#include <rdma/fi_errno.h>
#include <unistd.h>

#include "fabtests/common/test.h"
#include "prov/rail/ofi/ofi.h"
#include "prov/rail/ofi/open.h"
#include "util/common/clock.h"
#include "util/common/random.h"

enum {
	/* More than the first completion queue has room for. */
	LINKS = 30,
	FRAMES = 200,
};

/* One end of a link. A frame is full of its number. */
struct end {
	struct rt_link *link;
	bool is_up;
	uint64_t sent;
	uint64_t received;
};

static struct rt_rail *rails[2];
static struct end ends[2][LINKS];
static size_t downs;

static int offered(void *owner, struct rt_link *link, const struct rt_cm_data *cm_data,
		   struct rt_cm_data *answer)
{
	link->peer = &ends[1][cm_data->words[0]];
	ends[1][cm_data->words[0]].link = link;
	return 0;
}

static void up(void *owner, struct rt_link *link, const struct rt_cm_data *answer)
{
	((struct end *)link->peer)->is_up = true;
}

static size_t size_of(uint64_t number)
{
	static const size_t sizes[] = {16,   200,	  RT_OFI_SLOT_SIZE - 8, RT_OFI_SLOT_SIZE,
				       9000, RT_FRAME_MAX};

	return sizes[random_scramble(number) % COUNT(sizes)];
}

static void frame(void *owner, struct rt_link *link, const void *bytes, size_t size)
{
	struct end *end = link->peer;

	assert_int_equal(size, size_of(end->received));
	assert_all_bytes(bytes, size, (uint8_t)end->received++);
}

static void down(void *owner, struct rt_link *link, int error)
{
	downs++;
}

static void drive(struct rt_rail *rail, int64_t start)
{
	assert_true(clock_now() - start < PATIENCE);
	rail->ops->housekeep(rail);
	rail->ops->poll(rail);
}

static void drive_both(int64_t start)
{
	drive(rails[0], start);
	drive(rails[1], start);
}

static bool send_next(struct end *end)
{
	size_t size = size_of(end->sent), room;
	void *space = end->link->rail->ops->reserve(end->link, size, &room);

	if (!space)
		return false;
	memset(space, (uint8_t)end->sent++, size);
	end->link->rail->ops->commit(end->link, size);
	return true;
}

static int open_rails(void **state)
{
	static const struct rt_rail_events events = {
		.offered = offered, .up = up, .frame = frame, .down = down};
	struct rt_candidate candidate = {
		.provider = rt_core_provider_find(""),
		.is_hardware = true,
		.ip.v4 = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}}};
	struct fi_info *hints = fi_allocinfo();
	int64_t start = clock_now();

	hints->caps = FI_MSG | FI_RMA;
	hints->ep_attr->type = FI_EP_MSG;
	hints->domain_attr->mr_mode =
		FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
	hints->fabric_attr->prov_name = strdup("tcp");
	assert_ok(
		fi_getinfo(FI_VERSION(1, 17), "127.0.0.1", "0", FI_SOURCE, hints, &candidate.info));
	for (size_t i = 0; i < COUNT(rails); i++) {
		assert_ok(rt_ofi_open(&candidate, NULL, &rails[i]));
		rails[i]->events = &events;
	}
	fi_freeinfo(hints);
	fi_freeinfo(candidate.info);
	memset(ends, 0, sizeof(ends));
	downs = 0;
	for (size_t i = 0; i < LINKS; i++) {
		assert_ok(rails[0]->ops->connect(rails[0], &rails[1]->contact,
						 &(struct rt_cm_data){{i}}, &ends[0][i].link));
		ends[0][i].link->peer = &ends[0][i];
		while (!ends[0][i].is_up || !ends[1][i].is_up)
			drive_both(start);
	}
	return 0;
}

static void disconnect(struct end *end)
{
	if (end->link)
		end->link->rail->ops->disconnect(end->link);
	end->link = NULL;
}

static int close_rails(void **state)
{
	for (size_t side = 0; side < COUNT(rails); side++) {
		for (size_t i = 0; i < LINKS; i++)
			disconnect(&ends[side][i]);
		rails[side]->ops->close(rails[side]);
	}
	return 0;
}

static void a_sender_stops_short_of_the_receives_that_it_was_given(void **state)
{
	int64_t start = clock_now();

	for (int i = 0; i < 100; i++) {
		send_next(ends[0]);
		drive(rails[0], start);
	}
	assert_int_equal(ends[0]->sent, RT_OFI_SLOTS - 1);
	while (!send_next(ends[0]))
		drive_both(start);
}

static void flood(uint64_t frames)
{
	int64_t start = clock_now();
	uint64_t seed = 1;

	for (size_t done = 0; done < COUNT(rails) * LINKS;) {
		size_t side = random_below(&seed, 2);

		done = 0;
		for (size_t i = 0; i < LINKS; i++) {
			while (ends[side][i].sent < frames && random_below(&seed, 20) &&
			       send_next(&ends[side][i]))
				continue;
			done += (ends[0][i].received == frames) + (ends[1][i].received == frames);
		}
		drive(rails[random_below(&seed, 2)], start);
		assert_in_range(rt_ofi_of(rails[0])->pulls, 0, 64 + LINKS);
	}
	assert_int_equal(downs, 0);
}

static void floods_both_ways_arrive_in_order(void **state)
{
	flood(FRAMES);
}

static int refuse_to_register(struct fid *fid, const void *buffer, size_t length, uint64_t access,
			      uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **mr,
			      void *context)
{
	return -FI_ENOMEM;
}

/* As if it had reached its limit on locked memory, and stopped peers held all its packets. */
static void exhaust(struct rt_rail *rail)
{
	static struct fi_ops_mr ops;
	struct rt_ofi *ofi = rt_ofi_of(rail);

	ops = *ofi->domain->mr;
	ops.reg = refuse_to_register;
	ofi->domain->mr = &ops;
	for (struct rt_packet *packet; (packet = rt_ofi_packet_get_registered(ofi));)
		rt_ofi_packet_free(packet);
}

static void frames_move_when_no_more_memory_can_be_registered(void **state)
{
	exhaust(rails[0]);
	flood(10);
	exhaust(rails[1]);
	flood(20);
}

static size_t count_claimed_entries(struct rt_rail *rail)
{
	size_t claimed = 0;

	rt_list_each(node, &rt_ofi_of(rail)->queues) {
		const struct rt_ofi_queue *queue = rt_container(node, struct rt_ofi_queue, node);

		assert_true(queue->room <= queue->size);
		claimed += queue->size - queue->room;
	}
	return claimed;
}

static void links_that_close_in_a_flood_give_everything_back(void **state)
{
	struct rt_ofi *ofi = rt_ofi_of(rails[0]);
	int64_t start = clock_now();

	assert_int_equal(count_claimed_entries(rails[0]),
			 LINKS * (RT_OFI_SLOTS + RT_OFI_LINK_WORK));
	for (size_t i = 0; i < LINKS; i++) {
		while (send_next(&ends[0][i]) || send_next(&ends[1][i]))
			continue;
	}
	assert_true(ofi->spare_packet_count < RT_OFI_LINK_SENDS);
	for (size_t i = 0; i < LINKS; i++) {
		drive_both(start);
		disconnect(&ends[0][i]);
	}
	assert_true(ofi->spare_packet_count > LINKS * RT_OFI_SLOTS / 2);
	while (count_claimed_entries(rails[0]) || downs < LINKS ||
	       ofi->spare_packet_count > RT_OFI_LINK_SENDS) {
		drive_both(start);
		usleep(1000);
	}
	assert_int_equal(ofi->pulls, 0);
	assert_non_null(ofi->last_sink);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(
			a_sender_stops_short_of_the_receives_that_it_was_given, open_rails,
			close_rails),
		cmocka_unit_test_setup_teardown(floods_both_ways_arrive_in_order, open_rails,
						close_rails),
		cmocka_unit_test_setup_teardown(frames_move_when_no_more_memory_can_be_registered,
						open_rails, close_rails),
		cmocka_unit_test_setup_teardown(links_that_close_in_a_flood_give_everything_back,
						open_rails, close_rails),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
