/* Seeded property tests of the hash table and the shared-memory ring. */
#include "fabtests/common/test.h"
#include "prov/base/table.h"
#include "prov/rail/local/ring.h"

static void the_table_agrees_with_an_array(void **state)
{
	enum {
		KEYS = 300
	};
	static char values[2];
	struct rt_table table = {0};
	void *model[KEYS] = {NULL};
	uint64_t seed = 1;

	for (int step = 0; step < 20000; step++) {
		uint64_t key = random_below(&seed, KEYS), choice = random_below(&seed, 4);
		size_t count = 0;

		model[key] = choice < 2 ? &values[choice] : NULL;
		if (model[key])
			assert_ok(rt_table_put(&table, key << 40, model[key]));
		else
			rt_table_remove(&table, key << 40);
		for (uint64_t other = 0; other < KEYS; other++) {
			assert_ptr_equal(rt_table_get(&table, other << 40), model[other]);
			count += model[other] != NULL;
		}
		assert_int_equal(table.count, count);
	}
	rt_table_clear(&table);
}

/* Every line of the payload starts with the mark that the line will need in the next lap. */
static void fill_with_future_marks(uint8_t *bytes, uint32_t position)
{
	fill_randomly(bytes, RT_RING_ENTRY_MAX, position);
	for (uint32_t line = 1; line < RT_RING_ENTRY_LINES; line++) {
		uint32_t mark = position + line + RT_RING_LINES + 1;

		memcpy(bytes + (size_t)line * RT_RING_LINE - RT_RING_ENTRY_HEADER, &mark,
		       sizeof(mark));
	}
}

static void the_ring_delivers_exactly_what_was_published(void **state)
{
	static struct rt_ring ring;
	const uint32_t start = UINT32_MAX - 100000;
	struct rt_ring_writer writer = {&ring, start, start, start};
	struct rt_ring_reader reader = {&ring, start};
	uint8_t bytes[RT_RING_ENTRY_MAX];
	size_t waiting = 0, refusals = 0;
	uint64_t seed = 1;

	ring.consumed = start;
	for (int step = 0; step < 200000; step++) {
		size_t size =
			random_below(&seed, random_below(&seed, 2) ? 100 : RT_RING_ENTRY_MAX + 1);
		uint32_t note;
		const void *entry = rt_ring_peek(&reader, &note);

		assert_int_equal(entry != NULL, waiting > 0);
		if (entry && random_below(&seed, 2)) {
			fill_with_future_marks(bytes, reader.position);
			assert_ok(memcmp(entry, bytes, note));
			rt_ring_consume(&reader, note);
			waiting--;
		} else if (rt_ring_room(&writer) > size) {
			fill_with_future_marks(bytes, writer.position);
			assert_false(rt_ring_mark(&writer, rt_ring_fill(&writer, bytes, size),
						  (uint32_t)size));
			waiting++;
		} else {
			refusals++;
		}
	}
	assert_true(refusals > 0 && writer.position < start);
}

static void a_parked_reader_is_told_once(void **state)
{
	static struct rt_ring ring;
	struct rt_ring_writer writer = {.ring = &ring};
	struct rt_ring_reader reader = {.ring = &ring};
	uint8_t bytes[RT_RING_LINE] = {0};

	assert_true(rt_ring_park(&reader, 5));
	assert_int_equal(rt_ring_mark(&writer, rt_ring_fill(&writer, bytes, 0), 0), 5);
	assert_false(rt_ring_mark(&writer, rt_ring_fill(&writer, bytes, 0), 0));
	assert_false(rt_ring_park(&reader, 5));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_table_agrees_with_an_array),
		cmocka_unit_test(the_ring_delivers_exactly_what_was_published),
		cmocka_unit_test(a_parked_reader_is_told_once),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
