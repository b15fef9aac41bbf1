/* SipHash-2-4, for a little-endian machine. */
#include "prov/base/siphash.h"

#include <string.h>

static uint64_t rotated(uint64_t word, unsigned int bits)
{
	return word << bits | word >> (64 - bits);
}

static void add_rotate_xor(uint64_t *sum, uint64_t *other, unsigned int bits)
{
	*sum += *other;
	*other = rotated(*other, bits) ^ *sum;
}

static void sip_rounds(uint64_t state[4], unsigned int rounds)
{
	while (rounds--) {
		add_rotate_xor(&state[0], &state[1], 13);
		add_rotate_xor(&state[2], &state[3], 16);
		state[0] = rotated(state[0], 32);
		add_rotate_xor(&state[0], &state[3], 21);
		add_rotate_xor(&state[2], &state[1], 17);
		state[2] = rotated(state[2], 32);
	}
}

static void absorb(uint64_t state[4], uint64_t word)
{
	state[3] ^= word;
	sip_rounds(state, 2);
	state[0] ^= word;
}

static uint64_t squeeze(uint64_t state[4])
{
	sip_rounds(state, 4);
	return state[0] ^ state[1] ^ state[2] ^ state[3];
}

void rt_siphash(const uint64_t key[2], const void *bytes, size_t size, uint64_t digest[2])
{
	uint64_t state[4] = {key[0] ^ 0x736f6d6570736575, key[1] ^ 0x646f72616e646f6d ^ 0xee,
			     key[0] ^ 0x6c7967656e657261, key[1] ^ 0x7465646279746573};
	size_t tail = size % sizeof(uint64_t);
	uint64_t word;

	for (size_t offset = 0; offset < size - tail; offset += sizeof(word)) {
		memcpy(&word, (const char *)bytes + offset, sizeof(word));
		absorb(state, word);
	}
	word = (uint64_t)size << 56;
	memcpy(&word, (const char *)bytes + size - tail, tail);
	absorb(state, word);

	state[2] ^= 0xee;
	digest[0] = squeeze(state);
	state[1] ^= 0xdd;
	digest[1] = squeeze(state);
}
