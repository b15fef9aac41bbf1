#include <complex.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void (*end_program)(int status) = _exit;

#define FAIL(...) (printf("FAIL: " __VA_ARGS__), puts(""), fflush(stdout), end_program(1), _exit(1))

/* Data is written as bytes in hexadecimal, in the order of memory, and repeats to the size. */
static inline void fill(uint8_t *bytes, size_t size, const char *hex)
{
	size_t period = strlen(hex) / 2;

	for (size_t i = 0; i < size && i < period; i++)
		bytes[i] = (uint8_t)strtol((char[]){hex[2 * i], hex[2 * i + 1], 0}, NULL, 16);
	for (size_t i = period; i < size; i++)
		bytes[i] = bytes[i - period];
}

/* A byte of "xx" may be anything. Returns where the first other one differs, or the size. */
static inline size_t compare(const uint8_t *bytes, size_t size, const char *hex)
{
	size_t period = strlen(hex) / 2, i = 0;

	for (const char *digits = hex; i < size; digits = hex + 2 * (++i % period))
		if (*digits != 'x' &&
		    bytes[i] != strtol((char[]){digits[0], digits[1], 0}, NULL, 16))
			break;
	return i;
}

/* While a call may still be on its way, a mismatch is only noted. */
static int is_patient, mismatches;

static inline void expect(const char *what, const uint8_t *bytes, size_t size, const char *hex)
{
	size_t i = compare(bytes, size, hex);

	mismatches += is_patient && i < size;
	if (!is_patient && i < size)
		FAIL("%s has %02x and not %.2s, at byte %zu", what, bytes[i],
		     hex + 2 * i % strlen(hex), i);
}

static inline void expect_nan(const char *what, long double value)
{
	mismatches += is_patient && value == value;
	if (!is_patient && value == value)
		FAIL("%s has %Lg and not NaN", what, value);
}

/* Each element must be one of the values. */
static inline void expect_one_of(const char *what, const uint8_t *bytes, size_t count, size_t size,
				 const char *const values[])
{
	for (size_t i = 0, j = 0; i < count; i++, j = 0)
		while (compare(bytes + i * size, size, values[j]) < size)
			if (!values[++j])
				FAIL("%s has a value that no call stored, in element %zu", what, i);
}
