/*
 * One process after another adds to a long vector through a handle, and is killed. The survivor's
 * calls must then complete, and find in each element a whole number of the victim's sums.
 */
#include <inttypes.h>
#include <sys/mman.h>
#include <unistd.h>

#include "util/check/ratchet/paths.h"
#include "util/common/child.h"
#include "util/common/clock.h"
#include "util/common/random.h"

/* Every byte of an element changes, so half of a sum would show. */
#define ADDEND UINT64_C(0x0101010101010101)

enum {
	WORDS = CALL_SIZE / sizeof(uint64_t),
	VICTIMS_MIN = 6,
	LIFE_MICROSECONDS_MAX = 300,
};

struct tally {
	uint64_t victims;
	/* Those that left a vector half applied. */
	uint64_t interrupted;
};

static void add_to_all(struct origin *origin, enum call_class kind, uint64_t addend)
{
	struct call *call = origin_prepare(origin, 0, kind, FI_SUM, 0, WORDS);

	for (size_t i = 0; i < WORDS; i++)
		((uint64_t *)call->operands)[i] = addend;
	origin_run(origin, call);
}

static _Noreturn void live(struct origin *origin, int parent, _Atomic uint64_t *sums)
{
	origin_reopen(origin);
	paths_verify(origin);
	paths_take(origin, PATH_HANDLE);
	add_to_all(origin, CALL_PLAIN, ADDEND);
	++*sums;
	socket_send(parent, "", 1);
	for (;;) {
		origin_run(origin, &origin->calls[0]);
		++*sums;
	}
}

/* Returns whether the call that the victim was making is in some elements and not in others. */
static bool judge_vector(struct origin *origin, uint64_t before[WORDS], uint64_t sums)
{
	size_t ahead = 0;

	for (size_t i = 0; i < WORDS; i++) {
		uint64_t found = ((const uint64_t *)origin->calls[0].results)[i];
		uint64_t expected = before[i] + sums * ADDEND;

		if (found != expected && found != expected + ADDEND)
			rank_violation(origin->owner, "wrong-sum",
				       "An origin was killed after %" PRIu64 " sums of %#" PRIx64
				       ", and element %zu went from %#" PRIx64 " to %#" PRIx64 ".",
				       sums, ADDEND, i, before[i], found);
		ahead += found != expected;
		before[i] = found;
	}
	return ahead && ahead < WORDS;
}

/* The first call does not wait for the victim's end, and so may meet a lock that is still held. */
static void outlive_one(struct origin *origin, enum path path, _Atomic uint64_t *sums,
			uint64_t *seed)
{
	struct rank *self = origin->owner;
	struct child victim = child_start();
	char byte;

	if (!victim.pid)
		live(origin, victim.socket, sums);
	if (!socket_receive(victim.socket, &byte, 1, NO_DEADLINE))
		rank_violation(self, "failed-call",
			       "An origin ended before its first sum was done.");
	usleep((useconds_t)random_below(seed, LIFE_MICROSECONDS_MAX));
	kill(victim.pid, SIGKILL);

	paths_take(origin, path);
	add_to_all(origin, CALL_PLAIN, 0);
	child_finish(&victim, 0);
	add_to_all(origin, CALL_FETCH, 0);
}

static struct tally outlive_many(struct origin *origin)
{
	static const enum path paths[] = {PATH_HANDLE, PATH_DIRECT, PATH_FRAMES};
	static uint64_t values[WORDS];
	const struct plan *plan = &origin->owner->options->plan;
	_Atomic uint64_t *sums = mmap(NULL, sizeof(*sums), PROT_READ | PROT_WRITE,
				      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	int64_t end = clock_now() + plan->duration;
	uint64_t seed = plan->seed;
	struct tally tally = {0};

	if (sums == MAP_FAILED)
		rank_skip(origin->owner, "no memory");
	rank_announce(origin->owner, "updating a vector after killing an origin that updated it");
	while (tally.victims < VICTIMS_MIN || clock_now() < end) {
		*sums = 0;
		outlive_one(origin, paths[tally.victims++ % 3], sums, &seed);
		tally.interrupted += judge_vector(origin, values, *sums);
	}
	munmap(sums, sizeof(*sums));
	return tally;
}

void test_killed(struct rank *self)
{
	struct tally tally = {0};

	if (self->origin_count) {
		paths_verify(&self->origins[0]);
		if (self->origins[0].handle)
			tally = outlive_many(&self->origins[0]);
	}
	tally.victims = rank_total(self, tally.victims);
	tally.interrupted = rank_total(self, tally.interrupted);
	self->verdict.operations = tally.victims;
	verdict_weigh_contention(&self->verdict, tally.interrupted);
	if (tally.victims)
		verdict_say(&self->verdict, self->verdict.outcome,
			    "%" PRIu64 " origins killed, %" PRIu64 " in the middle of a vector",
			    tally.victims, tally.interrupted);
	else
		verdict_say(&self->verdict, OUTCOME_INCONCLUSIVE, "no origin could map the region");
}
