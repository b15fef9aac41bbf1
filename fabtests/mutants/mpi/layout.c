/* Faults in addressing: the wrong place in a buffer, in a window or in the group. */
#include <string.h>

#include "fabtests/mutants/mpi/operation.h"
#include "fabtests/mutants/mpi/variant.h"

/* The blocks that the imagined library decodes at a time. */
enum {
	BLOCK_BATCH = 64
};

/* Whether the buffer has a derived type and is one run of bytes. */
static bool buffer_is_one_run(struct buffer buffer)
{
	return buffer.count && type_is_derived(buffer.type) && type_is_dense(buffer.type) &&
	       (buffer.count == 1 || type_extent(buffer.type) == type_size(buffer.type));
}

static void flatten_from_first_byte(struct buffer *buffer)
{
	uintptr_t first = (uintptr_t)buffer->address + type_first_byte(buffer->type);

	*buffer = buffer_flat(*buffer);
	buffer->address = (void *)first;
}

static void ignore_pair_padding(struct operation *operation)
{
	const char *given = operation->origin.address;
	size_t size = type_size(operation->origin.type);
	size_t extent = type_extent(operation->origin.type);
	char *copy;

	if (size == extent || !operation_is_flat(operation))
		return;
	copy = operation_copy_origin(operation);
	for (int index = 1; index < operation->origin.count; index++)
		memcpy(copy + index * extent, given + index * size, size);
}

static void use_own_unit(struct operation *operation)
{
	const struct window *window = operation->window;
	MPI_Aint own = window->peers[window->rank].unit;
	MPI_Aint theirs = window->peers[operation->rank].unit;

	if (own < theirs)
		operation->displacement = operation->displacement * own / theirs;
}

/* The shortcut is taken only under a lock on all, where the real library lets it pass. */
static void mistake_self(struct operation *operation)
{
	const struct window *window = operation->window;
	int world_rank;

	PMPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
	if (operation->rank == world_rank && window->locks_held == window->size &&
	    window->peers[window->rank].bytes >= window->peers[operation->rank].bytes &&
	    window->flavor != MPI_WIN_FLAVOR_DYNAMIC)
		operation->rank = window->rank;
}

static bool types_look_alike(MPI_Datatype one, MPI_Datatype other)
{
	MPI_Aint firsts[2], spans[2];

	PMPI_Type_get_true_extent(one, &firsts[0], &spans[0]);
	PMPI_Type_get_true_extent(other, &firsts[1], &spans[1]);
	return firsts[0] == firsts[1] && spans[0] == spans[1] &&
	       type_size(one) == type_size(other) && type_extent(one) == type_extent(other) &&
	       buffer_flat((struct buffer){NULL, 1, one}).type ==
		       buffer_flat((struct buffer){NULL, 1, other}).type;
}

static void use_cached_layout(struct window *window, MPI_Datatype *type)
{
	int index = 0;

	pthread_mutex_lock(&window->mutex);
	while (index < window->layout_count && !types_look_alike(window->layouts[index], *type))
		index++;
	if (index < window->layout_count)
		*type = window->layouts[index];
	else if (index < CACHED_LAYOUTS)
		PMPI_Type_dup(*type, &window->layouts[window->layout_count++]);
	pthread_mutex_unlock(&window->mutex);
}

static void drop_operand(struct operation *operation)
{
	operation->op = MPI_NO_OP;
	operation->origin = (struct buffer){NULL, 0, buffer_flat(operation->target).type};
}

static void use_target_bound(struct operation *operation)
{
	struct buffer *origin = &operation->origin;

	if (buffer_is_one_run(*origin) && buffer_is_one_run(operation->target))
		origin->address =
			(void *)((uintptr_t)origin->address - type_first_byte(origin->type) +
				 type_first_byte(operation->target.type));
}

/* Returns the elements in a batch of a vector type's blocks, or zero if one batch holds them all.
 */
static int type_batch_elements(MPI_Datatype type)
{
	int integer_count, address_count, type_count, combiner, integers[3];
	MPI_Datatype child;
	MPI_Aint stride;

	PMPI_Type_get_envelope(type, &integer_count, &address_count, &type_count, &combiner);
	if (combiner != MPI_COMBINER_VECTOR && combiner != MPI_COMBINER_HVECTOR)
		return 0;
	PMPI_Type_get_contents(type, integer_count, address_count, 1, integers, &stride, &child);
	if (type_is_derived(child))
		PMPI_Type_free(&child);
	if (integers[0] <= BLOCK_BATCH)
		return 0;
	return buffer_flat((struct buffer){NULL, 1, type}).count / integers[0] * BLOCK_BATCH;
}

static void restart_each_batch(struct operation *operation)
{
	int batch = type_batch_elements(operation->target.type);
	size_t extent;
	char *copy;

	if (!batch)
		return;
	copy = operation_copy_origin(operation);
	extent = type_extent(operation->origin.type);
	for (int index = batch; index < operation->origin.count; index++)
		memcpy(copy + index * extent, copy + (index % batch) * extent, extent);
}

void layout_mutate(struct operation *operation)
{
	struct buffer *target = &operation->target;

	switch (variant) {
	case VARIANT_RESULT_PACKED:
		if (operation->result.count)
			flatten_from_first_byte(&operation->result);
		break;
	case VARIANT_READ_RESULT_PACKED:
		if (operation->result.count && operation->op == MPI_NO_OP)
			flatten_from_first_byte(&operation->result);
		break;
	case VARIANT_LOWER_BOUND_IGNORED:
		if (buffer_is_one_run(*target) && type_first_byte(target->type) > 0)
			*target = buffer_flat(*target);
		break;
	case VARIANT_EXTENT_IGNORED:
		if (target->count > 1 && type_is_dense(target->type) &&
		    !type_first_byte(target->type))
			*target = buffer_flat(*target);
		break;
	case VARIANT_PERMUTATION_IGNORED:
		if (buffer_is_one_run(operation->origin))
			flatten_from_first_byte(&operation->origin);
		break;
	case VARIANT_PAIR_PADDING_IGNORED:
		ignore_pair_padding(operation);
		break;
	case VARIANT_OWN_DISPLACEMENT_UNIT:
		use_own_unit(operation);
		break;
	case VARIANT_SELF_BY_WORLD_RANK:
		mistake_self(operation);
		break;
	case VARIANT_LAYOUT_CACHE_COLLIDES:
		if (type_is_derived(target->type))
			use_cached_layout(operation->window, &target->type);
		break;
	case VARIANT_BOTTOM_TAKEN_FOR_ABSENT:
		if (operation->call == CALL_GET_ACCUMULATE &&
		    operation->origin.address == MPI_BOTTOM)
			drop_operand(operation);
		break;
	case VARIANT_SCATTERED_PAIR_REPLACES:
		if (buffer_has_holes(operation->origin) && buffer_has_holes(*target))
			operation->op = MPI_REPLACE;
		break;
	case VARIANT_ORIGIN_TAKES_TARGET_BOUND:
		use_target_bound(operation);
		break;
	case VARIANT_BLOCK_BATCH_RESTARTS:
		if (operation->origin.count && buffer_has_holes(*target))
			restart_each_batch(operation);
		break;
	default:
		break;
	}
}
