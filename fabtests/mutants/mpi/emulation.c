/*
 * Faults that build an operation from reads and writes of the target. They need a flush between the
 * steps, so they strike only under a lock.
 */
#include <stdlib.h>
#include <string.h>

#include "fabtests/mutants/mpi/operation.h"
#include "fabtests/mutants/mpi/variant.h"

enum {
	WORD = sizeof(uint32_t)
};

static int run_now(struct operation step)
{
	int ret;

	step.request = NULL;
	ret = operation_issue(&step);
	return ret ? ret : PMPI_Win_flush(step.rank, step.handle);
}

static int target_read(struct operation step, struct buffer into)
{
	step.call = CALL_GET_ACCUMULATE;
	step.op = MPI_NO_OP;
	step.origin = step.result = into;
	step.origin.address = NULL;
	return run_now(step);
}

static int target_update(struct operation step, struct buffer from, MPI_Op op)
{
	step.call = CALL_ACCUMULATE;
	step.op = op;
	step.origin = from;
	return run_now(step);
}

/* Returns whether the value has to be written back. */
static bool combine(struct operation *operation, struct buffer value)
{
	void *operand = operation_copy_origin(operation);

	if (operation->call == CALL_COMPARE_AND_SWAP &&
	    memcmp(value.address, operation->compare, type_size(value.type)) != 0)
		return false;
	if (operation->call == CALL_COMPARE_AND_SWAP || operation->op == MPI_REPLACE)
		buffer_copy(value, operation->origin);
	else
		PMPI_Reduce_local(operand, value.address, value.count, value.type, operation->op);
	return true;
}

static int read_modify_write(struct operation *operation)
{
	struct buffer value = buffer_allocate_like(operation->target);
	int ret = target_read(*operation, value);

	if (!ret && operation->result.count)
		buffer_copy(operation->result, value);
	if (!ret && combine(operation, value))
		ret = target_update(*operation, value, MPI_REPLACE);
	free(value.address);
	return ret;
}

static int read_modify_write_guarded(struct operation *operation)
{
	struct window *window = operation->window;
	char byte;
	int ret;

	pthread_mutex_lock(&window->mutex);
	PMPI_Win_lock(MPI_LOCK_EXCLUSIVE, operation->rank, 0, window->guard);
	/* A lock is certain to be held only once an access under it has completed. */
	PMPI_Get(&byte, 1, MPI_BYTE, operation->rank, 0, 1, MPI_BYTE, window->guard);
	PMPI_Win_flush(operation->rank, window->guard);
	ret = read_modify_write(operation);
	PMPI_Win_unlock(operation->rank, window->guard);
	pthread_mutex_unlock(&window->mutex);
	return ret;
}

static int swap_on_low_half(struct operation *operation)
{
	struct operation step = *operation;
	uint64_t expected, found = 0;
	int ret;

	memcpy(&expected, operation->compare, sizeof(expected));
	step.compare = &expected;
	step.result.address = &found;
	while (!(ret = run_now(step)) && found != expected && (uint32_t)found == (uint32_t)expected)
		expected = found;
	memcpy(operation->result.address, &found, sizeof(found));
	return ret;
}

/* Returns the element's offset in its word, or -1 if no word of the window can be named for it. */
static int offset_in_word(const struct operation *operation)
{
	const struct peer *peer = &operation->window->peers[operation->rank];
	MPI_Aint place = operation->displacement * peer->unit;
	int offset = (int)(place % WORD);

	if (offset % peer->unit || place - offset + WORD > peer->bytes ||
	    offset + type_size(operation->target.type) > WORD)
		return -1;
	return offset;
}

static int update_whole_word(struct operation *operation)
{
	struct operation step = *operation;
	int offset = offset_in_word(operation);
	uint32_t word = 0;
	struct buffer value = {&word, 1, MPI_UINT32_T};
	int ret = MPI_SUCCESS;

	step.target = value;
	step.displacement -= offset / operation->window->peers[operation->rank].unit;
	if (operation->op == MPI_REPLACE)
		ret = target_read(step, value);
	memcpy((char *)&word + offset, operation->origin.address, buffer_bytes(operation->origin));
	return ret ? ret : target_update(step, value, operation->op);
}

static int keep_last_on_tie(struct operation *operation)
{
	size_t value_bytes = type_size(operation->target.type) - sizeof(int);
	struct buffer old = buffer_allocate_like(operation->target);
	struct operation step = *operation;
	int ret;

	operation_copy_origin(operation);
	step.call = CALL_GET_ACCUMULATE;
	step.result = old;
	ret = run_now(step);
	if (!ret && memcmp(old.address, operation->copy, value_bytes) == 0)
		ret = target_update(step, operation->origin, MPI_REPLACE);
	if (operation->result.count)
		buffer_copy(operation->result, old);
	free(old.address);
	return ret;
}

typedef int emulator(struct operation *operation);

static emulator *choose_for_element(const struct operation *operation)
{
	bool updates = operation->call == CALL_ACCUMULATE;
	bool swaps = operation->call == CALL_COMPARE_AND_SWAP;
	MPI_Datatype type = operation->target.type;
	MPI_Op op = operation->op;

	if (variant == VARIANT_DYNAMIC_SWAP_NOT_ATOMIC && swaps &&
	    operation->window->flavor == MPI_WIN_FLAVOR_DYNAMIC)
		return read_modify_write;
	if (variant == VARIANT_COMPARE_LOW_HALF && swaps && type_size(type) == sizeof(uint64_t))
		return swap_on_low_half;
	if (variant == VARIANT_NARROW_REWRITES_WORD && updates && op == MPI_REPLACE &&
	    type_size(type) < WORD && offset_in_word(operation) >= 0)
		return update_whole_word;
	if (variant == VARIANT_NARROW_SUM_CARRIES && updates && op == MPI_SUM &&
	    (type == MPI_UINT16_T || type == MPI_UNSIGNED_SHORT) && offset_in_word(operation) >= 0)
		return update_whole_word;
	if (variant == VARIANT_LOCATION_TIE_LAST && (op == MPI_MAXLOC || op == MPI_MINLOC))
		return keep_last_on_tie;
	return NULL;
}

static emulator *choose(const struct operation *operation)
{
	struct buffer target = operation->target;

	if (!operation->window->locks_held || !buffer_bytes(operation->origin))
		return NULL;
	if (variant == VARIANT_SELF_NOT_ATOMIC && operation->rank == operation->window->rank)
		return read_modify_write;
	if (variant == VARIANT_PRODUCT_NOT_ATOMIC && operation->op == MPI_PROD)
		return read_modify_write;
	if (variant == VARIANT_STRIDED_NOT_ATOMIC && type_is_derived(target.type) &&
	    !type_is_dense(target.type))
		return read_modify_write;
	if (variant == VARIANT_TWO_ATOMIC_DOMAINS && buffer_flat(target).count > 1)
		return read_modify_write_guarded;
	if (variant == VARIANT_LONG_ACCUMULATE_APART && operation->call == CALL_ACCUMULATE &&
	    buffer_bytes(target) > EAGER_LIMIT)
		return read_modify_write_guarded;
	return target.count == 1 && operation_is_flat(operation) ? choose_for_element(operation)
								 : NULL;
}

bool emulation_run(struct operation *operation, int *ret)
{
	emulator *emulate = choose(operation);

	if (!emulate)
		return false;
	*ret = emulate(operation);
	free(operation->copy);
	operation_complete_request(operation);
	return true;
}
