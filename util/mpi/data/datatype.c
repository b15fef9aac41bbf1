/*
 * Programs such as Global Arrays make a datatype for each call, so a simple one is read afresh with
 * no allocation. The shape of any other is kept in an attribute, since handles are reused.
 */
#include "util/mpi/data/datatype.h"

#include "util/mpi/abi/error.h"

enum {
	/* Words, which hold the arguments of a subarray in any likely number of dimensions. */
	SMALL_CONTENTS = 32
};

/* A constructor's arguments. In a large-count datatype, the counts are all in `larges`. */
struct contents {
	int combiner;
	int64_t integer_count, address_count, large_count, type_count;
	int *integers;
	int64_t *addresses;
	int64_t *larges;
	void *types;
	int64_t small[SMALL_CONTENTS];
};

static int key;
static bool has_key;

static int decode(handle_t type, struct shape *shape, int64_t *extent, bool *is_element);

static void read_envelope(handle_t type, struct contents *contents)
{
	int integers, addresses, types;

	/* MPICH's older call refuses a datatype that a large-count call has made. */
	if (mpi.Type_get_envelope_c) {
		mpi.Type_get_envelope_c(type, &contents->integer_count, &contents->address_count,
					&contents->large_count, &contents->type_count,
					&contents->combiner);
		return;
	}
	mpi.Type_get_envelope(type, &integers, &addresses, &types, &contents->combiner);
	contents->integer_count = integers;
	contents->address_count = addresses;
	contents->large_count = 0;
	contents->type_count = types;
}

static int read_contents(handle_t type, struct contents *contents)
{
	int64_t words = contents->address_count + contents->large_count + contents->type_count +
			(contents->integer_count + 1) / 2;

	contents->addresses = words <= SMALL_CONTENTS
				      ? contents->small
				      : reallocarray(NULL, (size_t)words, sizeof(int64_t));
	if (!contents->addresses)
		return FAIL_FOR_MEMORY();
	contents->larges = contents->addresses + contents->address_count;
	contents->types = contents->larges + contents->large_count;
	contents->integers =
		(int *)(contents->larges + contents->large_count + contents->type_count);
	if (mpi.Type_get_contents_c)
		mpi.Type_get_contents_c(type, contents->integer_count, contents->address_count,
					contents->large_count, contents->type_count,
					contents->integers, contents->addresses, contents->larges,
					contents->types);
	else
		mpi.Type_get_contents(type, (int)contents->integer_count,
				      (int)contents->address_count, (int)contents->type_count,
				      contents->integers, contents->addresses, contents->types);
	return 0;
}

/* Counts, lengths, strides and displacements, in the order of the constructor's arguments. */
static int64_t number_at(const struct contents *contents, int64_t index)
{
	if (contents->large_count)
		return contents->larges[index];
	return index < contents->integer_count
		       ? contents->integers[index]
		       : contents->addresses[index - contents->integer_count];
}

/* NOLINTBEGIN(misc-no-recursion): a datatype is a tree. */

/* Reads a datatype that the contents name, and frees the reference that came with them. */
static int decode_part(const struct contents *contents, int64_t index, struct shape *part,
		       int64_t *extent)
{
	handle_t type = handle_load(contents->types, (size_t)index);
	bool is_element;
	int ret = decode(type, part, extent, &is_element);

	if (!is_element)
		mpi.Type_free(&type);
	return ret;
}

static int build_vector(const struct contents *contents, struct shape *shape, int64_t extent)
{
	int64_t unit = contents->combiner == MPI(COMBINER_VECTOR) ? extent : 1;
	int ret = shape_repeat(shape, number_at(contents, 1), extent);

	return ret ? ret
		   : shape_repeat(shape, number_at(contents, 0), number_at(contents, 2) * unit);
}

static int build_subarray(const struct contents *contents, struct shape *shape, int64_t stride)
{
	int64_t count = contents->integers[0], first = !contents->large_count;
	bool is_c = contents->integers[contents->integer_count - 1] == MPI(ORDER_C);
	int ret = 0;

	for (int64_t i = 0; i < count && !ret; i++) {
		int64_t at = first + (is_c ? count - 1 - i : i);

		ret = shape_repeat(shape, number_at(contents, at + count), stride);
		if (!ret)
			ret = shape_shift(shape, number_at(contents, at + 2 * count) * stride);
		stride *= number_at(contents, at);
	}
	return ret;
}

/* Keeps one process's blocks of one dimension. */
static int distribute(struct shape *shape, int64_t length, int64_t stride, int64_t block,
		      int64_t processes, int64_t coordinate)
{
	struct shape part = *shape;
	int ret = 0;

	shape_init(shape);
	for (int64_t start = coordinate * block; start < length && !ret; start += processes * block)
		ret = shape_append(shape, &part, length - start < block ? length - start : block,
				   stride, start * stride);
	shape_release(&part);
	return ret;
}

/* The grid of processes is in C's order, whatever that of the array. */
static int build_darray(const struct contents *contents, struct shape *shape, int64_t stride)
{
	int count = contents->integers[2];
	const int *kinds = contents->integers + 3 + (contents->large_count ? 0 : count);
	const int *arguments = kinds + count, *grid = arguments + count;
	int ret = 0;

	for (int i = 0; i < count && !ret; i++) {
		int at = grid[count] == MPI(ORDER_C) ? count - 1 - i : i,
		    rank = contents->integers[1];
		int64_t length = number_at(contents, contents->large_count ? at : 3 + at);
		int64_t block = arguments[at];

		for (int later = at + 1; later < count; later++)
			rank /= grid[later];
		if (kinds[at] == MPI(DISTRIBUTE_CYCLIC))
			block = block == MPI(DISTRIBUTE_DFLT_DARG) ? 1 : block;
		else if (kinds[at] != MPI(DISTRIBUTE_BLOCK) || block == MPI(DISTRIBUTE_DFLT_DARG))
			block = (length + grid[at] - 1) / grid[at];
		ret = distribute(shape, length, stride, block, grid[at], rank % grid[at]);
		stride *= length;
	}
	return ret;
}

static int build_indexed(const struct contents *contents, struct shape *shape, int64_t extent)
{
	int combiner = contents->combiner;
	bool has_one_length =
		combiner == MPI(COMBINER_INDEXED_BLOCK) || combiner == MPI(COMBINER_HINDEXED_BLOCK);
	int64_t unit = combiner == MPI(COMBINER_INDEXED) || combiner == MPI(COMBINER_INDEXED_BLOCK)
			       ? extent
			       : 1;
	int64_t count = number_at(contents, 0), displacements = has_one_length ? 2 : 1 + count;
	struct shape part = *shape;
	int ret = 0;

	shape_init(shape);
	for (int64_t i = 0; i < count && !ret; i++)
		ret = shape_append(shape, &part, number_at(contents, has_one_length ? 1 : 1 + i),
				   extent, number_at(contents, displacements + i) * unit);
	shape_release(&part);
	return ret;
}

/* It goes on after a failure, since each part must be freed. */
static int build_struct(const struct contents *contents, struct shape *shape)
{
	int ret = 0;

	for (int64_t i = 0, count = contents->type_count; i < count; i++) {
		struct shape part;
		int64_t extent;
		int failure;

		shape_init(&part);
		failure = decode_part(contents, i, &part, &extent);
		if (!ret)
			ret = failure ? failure
				      : shape_append(shape, &part, number_at(contents, 1 + i),
						     extent, number_at(contents, 1 + count + i));
		shape_release(&part);
	}
	return ret;
}

static int build(const struct contents *contents, struct shape *shape)
{
	int combiner = contents->combiner, ret;
	int64_t extent;

	if (combiner == MPI(COMBINER_STRUCT) || !contents->type_count)
		return build_struct(contents, shape);
	ret = decode_part(contents, 0, shape, &extent);
	if (ret || combiner == MPI(COMBINER_DUP) || combiner == MPI(COMBINER_RESIZED))
		return ret;
	if (combiner == MPI(COMBINER_VECTOR) || combiner == MPI(COMBINER_HVECTOR))
		return build_vector(contents, shape, extent);
	if (combiner == MPI(COMBINER_SUBARRAY))
		return build_subarray(contents, shape, extent);
	if (combiner == MPI(COMBINER_CONTIGUOUS))
		return shape_repeat(shape, number_at(contents, 0), extent);
	if (combiner == MPI(COMBINER_DARRAY))
		return build_darray(contents, shape, extent);
	if (combiner == MPI(COMBINER_INDEXED) || combiner == MPI(COMBINER_HINDEXED) ||
	    combiner == MPI(COMBINER_INDEXED_BLOCK) || combiner == MPI(COMBINER_HINDEXED_BLOCK))
		return build_indexed(contents, shape, extent);
	return FAIL(TYPE, "the datatype has combiner %d, which Ratchet does not know", combiner);
}

static bool is_f90(int combiner)
{
	return combiner == MPI(COMBINER_F90_REAL) || combiner == MPI(COMBINER_F90_COMPLEX) ||
	       combiner == MPI(COMBINER_F90_INTEGER);
}

/* `extent` may be NULL. */
static int decode(handle_t type, struct shape *shape, int64_t *extent, bool *is_element)
{
	const struct element *element = element_find(type);
	struct contents contents;
	int64_t low;
	int ret = 0;

	*is_element = true;
	if (!element)
		read_envelope(type, &contents);
	if (!element && contents.combiner == MPI(COMBINER_NAMED)) {
		ret = element_add_named(type, &element);
	} else if (!element) {
		*is_element = is_f90(contents.combiner);
		ret = read_contents(type, &contents);
		if (!ret)
			ret = *is_element ? element_add_f90(type, contents.combiner,
							    contents.integers[0], &element)
					  : build(&contents, shape);
		if (contents.addresses != contents.small)
			free(contents.addresses);
	}
	if (ret)
		return ret;
	if (extent && element)
		*extent = element->extent;
	else if (extent)
		mpi.Type_get_extent(type, &low, extent);
	return element ? shape_set_element(shape, element) : 0;
}

/* NOLINTEND(misc-no-recursion) */

static int forget(handle_t type, int type_key, void *kept, void *extra)
{
	(void)type, (void)type_key, (void)extra;
	shape_release(kept);
	free(kept);
	return 0;
}

static bool recall(handle_t type, struct shape *shape)
{
	struct shape *kept;
	int is_kept = 0;

	if (has_key)
		mpi.Type_get_attr(type, key, &kept, &is_kept);
	if (is_kept) {
		*shape = *kept;
		shape->capacity = 0;
	}
	return is_kept;
}

/* It is only a cache, so it may fail. */
static void keep(handle_t type, struct shape *shape)
{
	struct shape *kept = malloc(sizeof(*kept));

	if (!kept)
		return;
	if (!has_key)
		mpi.Type_create_keyval(library_copy_no_attribute, forget, &key, NULL);
	has_key = true;
	*kept = *shape;
	shape->capacity = 0;
	mpi.Type_set_attr(type, key, kept);
}

int datatype_describe(handle_t type, int64_t count, struct shape *shape)
{
	bool is_element = element_find(type);
	int64_t low, extent = 0;
	int ret;

	if (count < 0)
		return FAIL(COUNT, "a count is negative");
	/* Programs pass no datatype for no data, and libraries let them. */
	if (!count)
		return 0;
	if (!type || type == HANDLE(DATATYPE_NULL))
		return FAIL(TYPE, "a datatype is null");
	if (is_element || !recall(type, shape)) {
		ret = decode(type, shape, count > 1 ? &extent : NULL, &is_element);
		if (ret)
			return ret;
		if (!is_element && shape->capacity)
			keep(type, shape);
	} else if (count > 1) {
		mpi.Type_get_extent(type, &low, &extent);
	}
	return shape_repeat(shape, count, extent);
}

void datatype_finish(void)
{
	if (has_key)
		mpi.Type_free_keyval(&key);
	has_key = false;
}
