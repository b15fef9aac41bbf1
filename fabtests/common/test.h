/* cmocka, and the small things that every test uses. */
#ifndef FABTESTS_COMMON_TEST_H
#define FABTESTS_COMMON_TEST_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "util/common/clock.h"
#include "util/common/fatal.h"
#include "util/common/random.h"

/* cmocka passes every test a state, and these keep theirs in plain variables. */
#pragma GCC diagnostic ignored "-Wunused-parameter"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define KIB ((size_t)1024)
#define MIB (1024 * KIB)

/* Long enough that only a hang reaches it. */
#define PATIENCE (30 * SECOND)

#define assert_ok(call) assert_int_equal((call), 0)

/* fail_msg, which static analysis knows not to return. */
#define give_up(...) \
	do { \
		fail_msg(__VA_ARGS__); \
		abort(); \
	} while (0)

/* For `fabtests/run -k`. cmocka 1.1 takes no filter from the environment by itself. */
__attribute__((constructor)) static void select_tests(void)
{
	cmocka_set_test_filter(getenv("CMOCKA_TEST_FILTER"));
}

static inline void fill_randomly(void *memory, size_t size, uint64_t seed)
{
	for (size_t offset = 0; offset < size; offset += sizeof(uint64_t)) {
		uint64_t word = random_next(&seed);

		memcpy((char *)memory + offset, &word,
		       size - offset < sizeof(word) ? size - offset : sizeof(word));
	}
}

static inline void assert_all_bytes(const void *memory, size_t size, uint8_t value)
{
	for (size_t i = 0; i < size; i++)
		if (((const uint8_t *)memory)[i] != value)
			give_up("byte %zu of %zu is %#x, expected %#x", i, size,
				((const uint8_t *)memory)[i], value);
}

#endif
