/* A rank waits for a signal in its own memory, and for a lock by reading the target's. */
#include "util/mpi/window/control.h"

#include "util/common/clock.h"

#define PROBE_INTERVAL SECOND
#define GATE_OPEN (UINT64_C(1) << 32)

enum {
	STEPS_BETWEEN_CLOCK_READS = 1024,
	/* Most waits are shorter, and so pay nothing for the gate. */
	STEPS_BEFORE_GATE = 32,
};

struct signal_wait {
	struct wait wait;
	int64_t next_probe;
};

static uint32_t released_in(uint64_t word)
{
	return (uint32_t)(word >> 32) - (uint32_t)word;
}

/* A shared request waits only for the exclusive ones before it. */
static bool has_turn(uint64_t word, uint64_t ticket, enum lock_weight weight)
{
	uint32_t mask = weight == WEIGHT_SHARED ? WEIGHT_SHARED - 1 : UINT32_MAX;

	return !((released_in(word) ^ (uint32_t)(ticket >> 32)) & mask);
}

static int swap_gate(struct target *target, uint64_t expected, uint64_t value, bool *is_swapped)
{
	uint64_t found;
	int ret = transfer_start_atomic(target, &target->control, GATE_AT, FI_UINT64, FI_CSWAP, 1,
					sizeof(found), &value, &expected, &found);

	if (!ret)
		ret = transfer_flush(target);
	*is_swapped = !ret && found == expected;
	return ret;
}

int control_await_turn(struct target *target, uint64_t lock_at, enum lock_weight weight,
		       uint64_t ticket)
{
	bool has_gate = lock_at == EPOCH_LOCK_AT && weight == WEIGHT_EXCLUSIVE, is_open = false;
	struct wait wait = {0};
	uint64_t word = ticket;
	int ret = 0;

	while (!ret && !has_turn(word, ticket, weight)) {
		if (has_gate && !is_open && wait.steps > STEPS_BEFORE_GATE &&
		    has_turn(word, ticket, WEIGHT_SHARED))
			ret = swap_gate(target, 0, GATE_OPEN, &is_open);
		progress_step(&wait);
		if (!ret)
			ret = control_fetch(target, lock_at, FI_ATOMIC_READ, 0, &word);
	}
	for (bool is_shut = !is_open; !ret && !is_shut;) {
		progress_step(&wait);
		ret = swap_gate(target, GATE_OPEN, 0, &is_shut);
	}
	return ret;
}

int control_await_turn_or_gate(struct target *target, uint64_t ticket, bool *is_guest)
{
	uint64_t word = ticket, gate = 0;
	struct wait wait = {0};
	int ret = 0;

	target->turn = (uint16_t)(ticket >> 32);
	while (!ret && !*is_guest && !has_turn(word, ticket, WEIGHT_SHARED)) {
		progress_step(&wait);
		ret = control_fetch(target, EPOCH_LOCK_AT, FI_ATOMIC_READ, 0, &word);
		if (!ret && wait.steps > STEPS_BEFORE_GATE)
			ret = control_fetch(target, GATE_AT, FI_ATOMIC_READ, 0, &gate);
		if (!ret && gate & GATE_OPEN)
			ret = swap_gate(target, gate, gate + 1, is_guest);
	}
	return ret;
}

int control_end_visit(struct target *target)
{
	uint64_t gate;

	return control_fetch(target, GATE_AT, FI_SUM, UINT64_MAX, &gate);
}

int control_test_turn(struct target *target, bool *has_come)
{
	uint64_t word;
	int ret = control_fetch(target, EPOCH_LOCK_AT, FI_ATOMIC_READ, 0, &word);

	*has_come = !ret && (uint16_t)released_in(word) == target->turn;
	return ret;
}

static int add_one(struct target *target, uint64_t at, enum fi_datatype datatype, size_t size)
{
	const uint32_t one = 1;

	return transfer_start_atomic(target, &target->control, at, datatype, FI_SUM, 1, size, &one,
				     NULL, NULL);
}

int control_signal_post(const struct window *window, struct target *origin)
{
	return add_one(origin, offsetof(struct control, posts) + (size_t)window->rank, FI_UINT8,
		       sizeof(uint8_t));
}

int control_signal_complete(struct target *target)
{
	return add_one(target, offsetof(struct control, completes), FI_UINT32, sizeof(uint32_t));
}

/*
 * One round of waiting for a rank's signal. A lost rank shows only if something is asked of it. The
 * caller ignores a failure if the signal has come, since that rank may then have freed the window.
 */
static int poll_for_signal(struct target *awaited, struct signal_wait *waiting)
{
	uint64_t ignored;
	int64_t now;

	progress_step(&waiting->wait);
	if (waiting->wait.steps % STEPS_BETWEEN_CLOCK_READS)
		return 0;
	now = clock_now();
	if (!waiting->next_probe)
		waiting->next_probe = now + PROBE_INTERVAL;
	if (now < waiting->next_probe)
		return 0;
	waiting->next_probe = now + PROBE_INTERVAL;
	return control_fetch(awaited, EPOCH_LOCK_AT, FI_ATOMIC_READ, 0, &ignored);
}

int control_await_post(struct window *window, struct target *target)
{
	struct signal_wait waiting = {0};
	int ret = 0;

	while (window->control->posts[target->rank] == target->posts_seen) {
		if (ret)
			return ret;
		ret = poll_for_signal(target, &waiting);
	}
	target->posts_seen++;
	return 0;
}

/* The count does not show whose signal is missing, so each origin is asked in turn. */
int control_await_completes(struct window *window)
{
	struct signal_wait waiting = {0};
	int ret = 0, turn = 0;

	while (!ret && window->control->completes != window->completes_due &&
	       !window->traffic.failed_count) {
		int64_t next_probe = waiting.next_probe;

		ret = poll_for_signal(&window->targets[window->origin_ranks[turn]], &waiting);
		if (waiting.next_probe != next_probe)
			turn = (turn + 1) % window->origin_count;
	}
	return ret;
}

static int await_round(struct window *window, int round, struct target *awaited)
{
	struct signal_wait waiting = {0};
	int ret = 0;

	while ((int32_t)(window->control->barrier_rounds[round] - window->barriers) < 0) {
		if (ret)
			return ret;
		ret = poll_for_signal(awaited, &waiting);
	}
	return 0;
}

/* A dissemination barrier. */
int control_barrier(struct window *window)
{
	int ret = 0;

	window->barriers++;
	for (int round = 0; 1 << round < window->size && !ret; round++) {
		int distance = 1 << round;

		ret = add_one(&window->targets[(window->rank + distance) % window->size],
			      offsetof(struct control, barrier_rounds) +
				      (size_t)round * sizeof(uint32_t),
			      FI_UINT32, sizeof(uint32_t));
		progress_release();
		if (!ret)
			ret = await_round(
				window, round,
				&window->targets[(window->rank + window->size - distance) %
						 window->size]);
	}
	return ret;
}
