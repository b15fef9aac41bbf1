/* The keyed hash, against its authors' test vectors: the key is 0 to 15, and the input 0, 1, 2...
 */
#include "prov/base/siphash.h"

#include "fabtests/common/test.h"

static void it_gives_the_published_values(void **state)
{
	static const struct {
		size_t size;
		uint64_t digest[2];
	} vectors[] = {
		{0, {0xe6a825ba047f81a3, 0x930255c71472f66d}},
		{1, {0x44af996bd8c187da, 0x45fc229b11597634}},
		{7, {0x53c1dbd8beebf1a1, 0x3982f01fa64ab8c0}},
		{8, {0x61f55862baa9623b, 0xb49714f364e2830f}},
		{15, {0x11a8b03399e99354, 0xd9c3cf970fec087e}},
		{63, {0x4a83502f77d15051, 0x7cbd3f979a063e50}},
	};
	const uint64_t key[2] = {0x0706050403020100, 0x0f0e0d0c0b0a0908};
	uint64_t digest[2];
	uint8_t input[64];

	for (size_t i = 0; i < sizeof(input); i++)
		input[i] = (uint8_t)i;
	for (size_t i = 0; i < COUNT(vectors); i++) {
		rt_siphash(key, input, vectors[i].size, digest);
		assert_memory_equal(digest, vectors[i].digest, sizeof(digest));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {cmocka_unit_test(it_gives_the_published_values)};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
