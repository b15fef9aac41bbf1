/*
 * A fetch-add is one cache line's round trip, or 8 bytes' over a socket. A sum is copied into a
 * ring or a socket, and added from there. Both sides spin, as providers do. In the plain loop, the
 * origin updates shared memory itself, with no lock.
 */
#include "util/bench/bare.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "util/common/child.h"
#include "util/common/clock.h"
#include "util/common/fatal.h"

enum {
	CHUNK = 8192,
	SLOTS = 8,
	CLOCK_STRIDE = 64,
	LOOP_CLOCK_STRIDE = 1024,
	/* In case both processes are on one core. */
	SPINS_BEFORE_YIELD = 1 << 14,
};

struct bare_memory {
	/* The origin makes `turn` odd, and the target even. */
	_Alignas(128) _Atomic uint64_t turn;
	uint64_t word;
	_Alignas(128) _Atomic uint64_t filled;
	_Alignas(128) _Atomic uint64_t emptied;
	_Alignas(128) double slots[SLOTS][CHUNK];
};

struct side {
	struct bare_memory *memory;
	int socket;
	uint64_t turns;
	uint64_t chunks;
	size_t chunks_per_sum;
	double *data;
	/* Operations of all rounds. */
	uint64_t count;
	/* NULL except in the plain loop. */
	void *sums;
};

static void connect_on_loopback(int sockets[ROLE_COUNT])
{
	struct sockaddr_in address = {.sin_family = AF_INET,
				      .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
	int listener = socket(AF_INET, SOCK_STREAM, 0), on = 1;
	socklen_t size = sizeof(address);

	sockets[ROLE_ORIGIN] = socket(AF_INET, SOCK_STREAM, 0);
	if (bind(listener, (struct sockaddr *)&address, size) || listen(listener, 1) ||
	    getsockname(listener, (struct sockaddr *)&address, &size) ||
	    connect(sockets[ROLE_ORIGIN], (struct sockaddr *)&address, size))
		fatal(1, "cannot connect on loopback: %s", strerror(errno));
	sockets[ROLE_TARGET] = accept(listener, NULL, NULL);
	close(listener);
	for (enum role role = 0; role < ROLE_COUNT; role++)
		setsockopt(sockets[role], IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
}

static void *share(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		fatal(1, "no shared memory for %zu bytes", size);
	return memory;
}

void bare_open(struct bare_channel *channel, const struct contender *contender, size_t size)
{
	*channel = (struct bare_channel){.sockets = {-1, -1}};
	if (contender->limit == LIMIT_TCP) {
		connect_on_loopback(channel->sockets);
		return;
	}
	channel->memory = share(sizeof(*channel->memory));
	if (contender->limit == LIMIT_LOOP) {
		channel->sums = share(size);
		channel->sums_size = size;
	}
}

void bare_close(struct bare_channel *channel)
{
	if (channel->sums)
		munmap(channel->sums, channel->sums_size);
	if (channel->memory)
		munmap(channel->memory, sizeof(*channel->memory));
	for (enum role role = 0; !channel->memory && role < ROLE_COUNT; role++)
		close(channel->sockets[role]);
}

static void await_value(_Atomic uint64_t *word, uint64_t least)
{
	for (size_t spins = 1; atomic_load_explicit(word, memory_order_acquire) < least; spins++)
		if (spins % SPINS_BEFORE_YIELD == 0)
			sched_yield();
}

static void stream(const struct side *side, void *bytes, size_t size, bool sends)
{
	for (size_t done = 0, spins = 1; done < size; spins++) {
		ssize_t moved =
			sends ? send(side->socket, (char *)bytes + done, size - done,
				     MSG_DONTWAIT | MSG_NOSIGNAL)
			      : recv(side->socket, (char *)bytes + done, size - done, MSG_DONTWAIT);

		if (!moved || (moved < 0 && errno != EAGAIN))
			exit(1);
		done += moved > 0 ? (size_t)moved : 0;
		if (spins % SPINS_BEFORE_YIELD == 0)
			sched_yield();
	}
}

/* The two sides give words in turn. */
static void give_word(struct side *side, uint64_t word)
{
	if (!side->memory) {
		stream(side, &word, sizeof(word), true);
		return;
	}
	side->memory->word = word;
	atomic_store_explicit(&side->memory->turn, ++side->turns, memory_order_release);
}

static uint64_t take_word(struct side *side)
{
	uint64_t word = 0;

	if (!side->memory) {
		stream(side, &word, sizeof(word), false);
		return word;
	}
	await_value(&side->memory->turn, ++side->turns);
	return side->memory->word;
}

static void give_chunks(struct side *side, double *chunks, size_t count)
{
	struct bare_memory *memory = side->memory;

	if (!memory)
		stream(side, chunks, count * CHUNK * sizeof(double), true);
	for (size_t i = 0; memory && i < count; i++) {
		await_value(&memory->emptied, side->chunks < SLOTS ? 0 : side->chunks - SLOTS + 1);
		memcpy(memory->slots[side->chunks % SLOTS], chunks + i * CHUNK,
		       CHUNK * sizeof(double));
		atomic_store_explicit(&memory->filled, ++side->chunks, memory_order_release);
	}
}

#ifdef __x86_64__
__attribute__((target_clones("avx512f", "avx2", "default")))
#endif
static void
add(double *restrict sums, const double *restrict addends)
{
	for (size_t i = 0; i < CHUNK; i++)
		sums[i] += addends[i];
}

/* Returns false for a chunk of zeros, which ends a round. */
static bool add_chunk(struct side *side, double *sums)
{
	static double received[CHUNK];
	const double *chunk = side->memory ? side->memory->slots[side->chunks % SLOTS] : received;
	bool goes_on;

	if (side->memory)
		await_value(&side->memory->filled, side->chunks + 1);
	else
		stream(side, received, sizeof(received), false);
	goes_on = chunk[0] != 0;
	add(sums, chunk);
	if (side->memory)
		atomic_store_explicit(&side->memory->emptied, ++side->chunks, memory_order_release);
	return goes_on;
}

/* These return whether the results were right. */
static bool originate(struct side *side, const struct options *options, struct note *note)
{
	static double zeros[CHUNK];
	bool is_right = true;
	int64_t start;

	give_word(side, 0);
	take_word(side);
	start = clock_now();
	while (clock_now() - start < options->round_time) {
		for (size_t i = 0; !side->data && i < CLOCK_STRIDE; i++) {
			give_word(side, 1);
			is_right &= take_word(side) == side->count + note->operations++;
		}
		if (side->data) {
			give_chunks(side, side->data, side->chunks_per_sum);
			note->operations++;
		}
	}
	if (side->data)
		give_chunks(side, zeros, 1);
	else
		give_word(side, 0);
	side->count += note->operations;
	is_right &= take_word(side) == side->count;
	note->elapsed = clock_now() - start;
	return is_right;
}

static bool serve(struct side *side)
{
	size_t chunk = 0;

	take_word(side);
	give_word(side, 0);
	while (!side->data && take_word(side))
		give_word(side, side->count++);
	while (side->data && add_chunk(side, side->data + chunk % side->chunks_per_sum * CHUNK))
		side->count += ++chunk % side->chunks_per_sum == 0;
	give_word(side, side->count);
	return !side->data || side->data[side->chunks_per_sum * CHUNK - 1] == (double)side->count;
}

static bool loop(struct side *side, const struct options *options, struct note *note)
{
	size_t length = side->data ? side->chunks_per_sum * CHUNK : 0;
	uint64_t count = side->count, wrong = 0;
	int64_t start = clock_now();
	double *sums = side->sums;

	do {
		for (size_t i = 0; !length && i < LOOP_CLOCK_STRIDE; i++)
			wrong |= atomic_fetch_add((_Atomic uint64_t *)side->sums, 1) ^ count++;
		for (size_t i = 0; i < length; i += CHUNK)
			add(sums + i, side->data + i);
		count += length != 0;
		note->elapsed = clock_now() - start;
	} while (note->elapsed < options->round_time);
	note->operations = count - side->count;
	side->count = count;
	for (size_t i = 0; i < length; i++)
		wrong |= sums[i] != (double)count;
	give_word(side, 0);
	return !wrong;
}

static bool run_round(struct side *side, const struct options *options, enum role role,
		      struct note *note)
{
	if (role == ROLE_ORIGIN)
		return side->sums ? loop(side, options, note) : originate(side, options, note);
	/* In the plain loop the target only spins, as a provider's does. */
	return side->sums ? !take_word(side) : serve(side);
}

void bare_main(const struct options *options, const struct bench_case *bench_case,
	       const struct bare_channel *channel, enum role role, int parent)
{
	static struct side side;
	bool is_fetch_add = bench_case->action == ACTION_FETCH_ADD && bench_case->window == 1 &&
			    bench_case->activity == ACTIVITY_POLL;
	struct note note = {0};
	char order;

	side = (struct side){.memory = channel->memory,
			     .socket = channel->sockets[role],
			     .sums = channel->sums,
			     .chunks_per_sum = bench_case->size / sizeof(double) / CHUNK};
	child_bind_processor(role);
	if (bench_case->action == ACTION_SUM_DOUBLES && !bench_case->has_rows &&
	    !bench_case->is_swept)
		side.data = allocate(bench_case->size, 1);
	else if (!is_fetch_add)
		note = (struct note){.outcome = OUTCOME_UNSUPPORTED,
				     .problem = "it is for fetch-add and sum-1m"};
	for (size_t i = 0; side.data && role == ROLE_ORIGIN && i < side.chunks_per_sum * CHUNK; i++)
		side.data[i] = 1;
	socket_send(parent, &note, sizeof(note));
	if (note.outcome || !socket_receive(parent, &note, sizeof(note), NO_DEADLINE))
		exit(0);

	while (socket_receive(parent, &order, 1, NO_DEADLINE)) {
		note = (struct note){0};
		if (!run_round(&side, options, role, &note))
			note = (struct note){.outcome = OUTCOME_FAILED, .problem = "wrong result"};
		socket_send(parent, &note, sizeof(note));
		socket_receive(parent, &order, 1, NO_DEADLINE);
	}
	exit(0);
}
