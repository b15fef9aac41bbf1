/* What the libFuzzer targets share. Each aborts if something that must hold does not. */
#ifndef FABTESTS_FUZZ_FUZZ_H
#define FABTESTS_FUZZ_FUZZ_H

#include <stdio.h>

#include "fabtests/sim/simulator.h"
#include "prov/wireup/peers.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

struct input {
	const uint8_t *bytes;
	size_t size;
};

/* Past the input's end come zeros. */
static inline void take(struct input *input, void *to, size_t size)
{
	size_t given = rt_min(size, input->size);

	memset(to, 0, size);
	memcpy(to, input->bytes, given);
	input->bytes += given;
	input->size -= given;
}

static inline uint8_t take_byte(struct input *input)
{
	uint8_t byte;

	take(input, &byte, sizeof(byte));
	return byte;
}

/* Small numbers of either sign take one byte, and those near a power of two take three. */
static inline uint64_t take_number(struct input *input)
{
	uint8_t choice = take_byte(input);
	uint64_t number;

	if (choice < 192)
		return choice < 128 ? choice % 16 : (choice - UINT64_C(128)) * 8;
	if (choice < 224)
		return (UINT64_C(191) - choice) * (choice % 2 ? 8 : 1);
	if (choice < 248) {
		number = UINT64_C(1) << take_byte(input) % 64;
		return number + take_byte(input) % 8 - 4;
	}
	take(input, &number, sizeof(number));
	return number;
}

#define must_hold(condition) \
	((condition) ? (void)0 : (fprintf(stderr, "expected %s\n", #condition), abort()))

/* For a call into the provider that its entry points would make under the engine's lock. */
#define UNDER_LOCK(host, call) \
	do { \
		rt_lock(&(host)->engine.lock); \
		call; \
		rt_unlock(&(host)->engine.lock); \
	} while (0)

/* Two hosts on two planes with RDMA, which know each other's addresses and have yet to connect. */
static inline void begin_pair(struct rt_engine_options options)
{
	simulator_begin(1);
	simulator.plane_count = 2;
	simulator.link_depth = 8;
	simulator.has_rdma = true;
	simulator.delays[0] = simulator.delays[1] = RT_MICROSECOND;
	options.transmit_depth = 16;
	options.timeout = RT_SECOND;
	simulator_add_host(options);
	simulator_add_host(options);
	simulator_introduce();
}

/* Without the wait for peers to confirm. */
static inline void end_pair(void)
{
	for (size_t i = 0; i < simulator.host_count; i++)
		rt_list_each(node, &simulator.hosts[i].engine.peers.all)
			UNDER_LOCK(&simulator.hosts[i],
				   rt_peer_hang_up(rt_container(node, struct rt_peer, node)));
	simulator_end();
}

#endif
