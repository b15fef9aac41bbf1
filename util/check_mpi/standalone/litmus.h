/*
 * Two tests in plain MPI, on a window of words that start as 0. Each is collective, and takes the
 * number of the round. It returns what is wrong, or NULL, and counts its calls and contention.
 */
#include <mpi.h>
#include <sched.h>
#include <stdint.h>

enum {
	TURNS = 24,
	/* Two counters that are equal outside an exclusive lock, and a canary that has only shared
	 * ones. */
	FIRST_WORD = 0,
	SECOND_WORD = 8,
	CANARY_WORD = 16,
	/* A flag and a datum for each rank. */
	RELAY_WORD = 24,
};

struct litmus {
	MPI_Win win;
	uint64_t *words;
	int rank;
	int ranks;
	uint64_t calls;
	uint64_t contention;
	/* Its updates of the counters on all ranks, and of the canary. */
	uint64_t updates;
	uint64_t canary_updates;
};

static inline uint64_t look(struct litmus *litmus, int target, int word, int way)
{
	uint64_t value = 0;

	if (way % 2)
		MPI_Get(&value, 1, MPI_UINT64_T, target, (MPI_Aint)word * 8, 1, MPI_UINT64_T,
			litmus->win);
	else
		MPI_Fetch_and_op(NULL, &value, MPI_UINT64_T, target, (MPI_Aint)word * 8, MPI_NO_OP,
				 litmus->win);
	MPI_Win_flush(target, litmus->win);
	litmus->calls++;
	return value;
}

static inline void store(struct litmus *litmus, int target, int word, const uint64_t *value,
			 int way)
{
	if (way % 2)
		MPI_Put(value, 1, MPI_UINT64_T, target, (MPI_Aint)word * 8, 1, MPI_UINT64_T,
			litmus->win);
	else
		MPI_Accumulate(value, 1, MPI_UINT64_T, target, (MPI_Aint)word * 8, 1, MPI_UINT64_T,
			       MPI_REPLACE, litmus->win);
	litmus->calls++;
}

static inline void feed_canary(struct litmus *litmus)
{
	uint64_t value = look(litmus, 0, CANARY_WORD, 0) + 1;

	sched_yield();
	store(litmus, 0, CANARY_WORD, &value, 0);
	MPI_Win_flush(0, litmus->win);
	litmus->canary_updates++;
}

/* Others get the processor while the two counters differ. Returns whether they were equal before.
 */
static inline int update_counters(struct litmus *litmus, int target, int way)
{
	int bystander = way & 32 ? (target + 1) % litmus->ranks : -1;
	uint64_t first, second;

	/* A lock on another rank, which nobody wants for itself in this round, changes nothing. */
	if (bystander >= 0)
		MPI_Win_lock(MPI_LOCK_SHARED, bystander, 0, litmus->win);
	MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, litmus->win);
	if (target == litmus->rank && way & 4) {
		first = ++((volatile uint64_t *)litmus->words)[FIRST_WORD];
		sched_yield();
		second = ++((volatile uint64_t *)litmus->words)[SECOND_WORD];
	} else {
		first = look(litmus, target, FIRST_WORD, way) + 1;
		second = look(litmus, target, SECOND_WORD, way) + 1;
		store(litmus, target, FIRST_WORD, &first, way / 2);
		MPI_Win_flush(target, litmus->win);
		sched_yield();
		store(litmus, target, SECOND_WORD, &second, way / 2);
	}
	MPI_Win_unlock(target, litmus->win);
	if (bystander >= 0)
		MPI_Win_unlock(bystander, litmus->win);
	litmus->updates++;
	return first == second;
}

static inline int compare_counters(struct litmus *litmus, int target, int way)
{
	uint64_t first, second;

	if (way & 4)
		MPI_Win_lock_all(0, litmus->win);
	else
		MPI_Win_lock(MPI_LOCK_SHARED, target, 0, litmus->win);
	first = look(litmus, target, FIRST_WORD, way);
	sched_yield();
	second = look(litmus, target, SECOND_WORD, way);
	if (way & 4)
		MPI_Win_unlock_all(litmus->win);
	else
		MPI_Win_unlock(target, litmus->win);
	return first == second;
}

/* An exclusive lock keeps out every other lock, the target's own and MPI_Win_lock_all too. */
static inline const char *run_locks(struct litmus *litmus, unsigned int round)
{
	int target = (int)(round % (unsigned int)litmus->ranks), is_whole = 1;
	uint64_t totals[2] = {0};

	for (unsigned int turn = 0; turn < TURNS; turn++) {
		unsigned int way =
			((round * TURNS + turn) * 251 + (unsigned int)litmus->rank) * 2654435761U >>
			20;

		is_whole &=
			(way & 24 ? update_counters : compare_counters)(litmus, target, (int)way);
	}
	MPI_Barrier(MPI_COMM_WORLD);
	MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, litmus->win);
	feed_canary(litmus);
	MPI_Win_unlock(0, litmus->win);
	MPI_Win_lock(MPI_LOCK_SHARED, litmus->rank, 0, litmus->win);
	totals[0] = litmus->words[FIRST_WORD];
	MPI_Win_unlock(litmus->rank, litmus->win);
	totals[1] = litmus->updates;
	MPI_Allreduce(MPI_IN_PLACE, totals, 2, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
	litmus->contention += TURNS;
	if (!is_whole)
		return "A rank that held a lock saw two counters differ, which only another's exclusive lock lets them do.";
	return totals[0] == totals[1]
		       ? NULL
		       : "A counter lost updates that were each made under an exclusive lock.";
}

/*
 * Each rank stores a datum at the next rank, flushes it, and raises a flag at the one after.
 * Whoever sees the flag must see the datum. A rank that polls its own window lets others' calls
 * through.
 */
static inline const char *run_relay(struct litmus *litmus, unsigned int round)
{
	int ranks = litmus->ranks, own = RELAY_WORD + 2 * litmus->rank, is_fresh = 1;
	int other = (litmus->rank + 1 + (int)(round % (unsigned int)(ranks - 1))) % ranks;
	int polled = RELAY_WORD + 2 * ((litmus->rank + 2 * ranks - 2) % ranks);
	uint64_t value = (uint64_t)round * TURNS, last = 0;

	MPI_Win_lock_all(0, litmus->win);
	for (int turn = 0; turn < TURNS; turn++) {
		uint64_t flag;

		value++;
		store(litmus, (litmus->rank + 1) % ranks, own, &value, 0);
		if (turn % 2)
			MPI_Win_flush_all(litmus->win);
		else
			MPI_Win_flush((litmus->rank + 1) % ranks, litmus->win);
		store(litmus, (litmus->rank + 2) % ranks, own + 1, &value, 0);
		MPI_Win_flush((litmus->rank + 2) % ranks, litmus->win);
		sched_yield();
		flag = look(litmus, (other + 2) % ranks, RELAY_WORD + 2 * other + 1, 0);
		is_fresh &= look(litmus, (other + 1) % ranks, RELAY_WORD + 2 * other, 0) >= flag;
		litmus->contention += turn && flag != last;
		last = flag;
		if (turn % 4 == 0)
			feed_canary(litmus);
	}
	while (look(litmus, litmus->rank, polled + 1, 0) < value)
		sched_yield();
	MPI_Win_unlock_all(litmus->win);
	return is_fresh
		       ? NULL
		       : "A rank saw a flag, and then an older datum than the one that had been flushed before the flag was raised.";
}
