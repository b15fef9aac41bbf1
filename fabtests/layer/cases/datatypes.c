/*
 * Random derived datatypes at both ends, against MPI_Pack and MPI_Unpack. The window info's keys
 * `seed` and `trials` choose other runs.
 */
#include "fabtests/layer/cases/arena.h"

enum {
	/* Each trial has a region of its own, and its buffers start in the middle of theirs. */
	REGION = 8192,
	MIDDLE = REGION / 2,
	PARTS = 3,
	COMBINERS = 12,
	USUAL_TRIALS = 200,
};

enum action {
	PUT,
	GET,
	ACCUMULATE,
	GET_ACCUMULATE,
	ACTIONS
};

struct buffer {
	MPI_Datatype type;
	int count;
};

struct trial {
	_Alignas(int) unsigned char source[REGION];
	unsigned char result[REGION];
	unsigned char target[REGION];
	unsigned char expected_result[REGION];
	unsigned char expected_target[REGION];
};

static unsigned short state[3];

static int between(int low, int high)
{
	return low + (int)(nrand48(state) % (high - low + 1));
}

static int size_of(struct buffer buffer)
{
	int size;

	MPI_Type_size(buffer.type, &size);
	return size * buffer.count;
}

static void free_type(MPI_Datatype *type, const MPI_Datatype *leaves)
{
	if (*type != leaves[0] && *type != leaves[1])
		MPI_Type_free(type);
}

#if MPI_VERSION >= 4
#define MAKE(name, small, large) (between(0, 2) ? name small : name##_c large)
#else
#define MAKE(name, small, large) name small
#endif

/* The same numbers, as each constructor takes them. */
struct numbers {
	int small[PARTS];
	MPI_Aint addresses[PARTS];
	MPI_Count large[PARTS];
};

static void set_number(struct numbers *numbers, int index, MPI_Aint value)
{
	numbers->small[index] = (int)value;
	numbers->addresses[index] = value;
	numbers->large[index] = value;
}

/* Intel MPI packs some distributed arrays of several dimensions wrongly. */
static int most_dimensions(bool is_distributed)
{
	char version[MPI_MAX_LIBRARY_VERSION_STRING];
	int length;

	MPI_Get_library_version(version, &length);
	return is_distributed && strstr(version, "Intel(R) MPI") ? 1 : PARTS;
}

static void make_array(MPI_Datatype part, bool is_distributed, MPI_Datatype *made)
{
	int dimensions = between(1, most_dimensions(is_distributed)),
	    order = between(0, 1) ? MPI_ORDER_C : MPI_ORDER_FORTRAN;
	const int choices[] = {MPI_DISTRIBUTE_NONE, MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC};
	int kinds[PARTS], blocks[PARTS], grid[PARTS], processes = 1, process;
	struct numbers sizes, lengths, starts;

	for (int i = 0; i < dimensions; i++) {
		set_number(&sizes, i, between(1, 5));
		set_number(&lengths, i, between(1, sizes.small[i]));
		set_number(&starts, i, between(0, sizes.small[i] - lengths.small[i]));
		kinds[i] = choices[between(0, 2)];
		grid[i] = kinds[i] == MPI_DISTRIBUTE_NONE ? 1 : between(1, 2);
		blocks[i] = kinds[i] == MPI_DISTRIBUTE_CYCLIC
				    ? between(1, 2)
				    : (sizes.small[i] + grid[i]) / grid[i];
		if (between(0, 1))
			blocks[i] = MPI_DISTRIBUTE_DFLT_DARG;
		processes *= grid[i];
	}
	process = between(0, processes - 1);
	if (is_distributed)
		MAKE(MPI_Type_create_darray,
		     (processes, process, dimensions, sizes.small, kinds, blocks, grid, order, part,
		      made),
		     (processes, process, dimensions, sizes.large, kinds, blocks, grid, order, part,
		      made));
	else
		MAKE(MPI_Type_create_subarray,
		     (dimensions, sizes.small, lengths.small, starts.small, order, part, made),
		     (dimensions, sizes.large, lengths.large, starts.large, order, part, made));
}

/* `parts` has two datatypes, of which only a struct uses the second. */
static void make_list(int kind, const MPI_Datatype *parts, MPI_Aint step, MPI_Datatype *made)
{
	MPI_Datatype part = *parts, members[PARTS] = {parts[0], parts[1], parts[0]};
	int count = between(1, PARTS), length = between(1, 2);
	struct numbers lengths, places, bytes;

	for (int i = 0; i < count; i++) {
		set_number(&lengths, i, between(0, 2));
		set_number(&places, i, between(-4, 6));
		set_number(&bytes, i, places.small[i] * step);
	}
	if (kind == 0)
		MAKE(MPI_Type_indexed, (count, lengths.small, places.small, part, made),
		     (count, lengths.large, places.large, part, made));
	else if (kind == 1)
		MAKE(MPI_Type_create_hindexed, (count, lengths.small, bytes.addresses, part, made),
		     (count, lengths.large, bytes.large, part, made));
	else if (kind == 2)
		MAKE(MPI_Type_create_indexed_block, (count, length, places.small, part, made),
		     (count, length, places.large, part, made));
	else if (kind == 3)
		MAKE(MPI_Type_create_hindexed_block, (count, length, bytes.addresses, part, made),
		     (count, length, bytes.large, part, made));
	else
		MAKE(MPI_Type_create_struct, (count, lengths.small, bytes.addresses, members, made),
		     (count, lengths.large, bytes.large, members, made));
}

/* NOLINTBEGIN(misc-no-recursion) */
static MPI_Datatype make_type(const MPI_Datatype *leaves, int depth);

/* Libraries refuse some datatypes that have an empty one within, and pack others wrongly. */
static MPI_Datatype make_part(const MPI_Datatype *leaves, int depth)
{
	for (;;) {
		MPI_Datatype part = make_type(leaves, depth);

		if (size_of((struct buffer){part, 1}))
			return part;
		free_type(&part, leaves);
	}
}

static MPI_Datatype make_type(const MPI_Datatype *leaves, int depth)
{
	int combiner = between(0, COMBINERS - 1), count = between(1, 4), length = between(1, 2),
	    stride = between(-4, 5);
	MPI_Datatype parts[2], made = MPI_DATATYPE_NULL;
	MPI_Aint low, extent, step;

	if (!depth)
		return leaves[between(0, 1)];
	parts[0] = make_part(leaves, depth - 1);
	parts[1] = make_part(leaves, between(0, depth - 1));
	MPI_Type_get_extent(*parts, &low, &extent);
	step = extent + (MPI_Aint)sizeof(int) * between(0, 1);
	if (combiner == 0)
		MPI_Type_dup(*parts, &made);
	else if (combiner == 1)
		MAKE(MPI_Type_contiguous, (count, *parts, &made), (count, *parts, &made));
	else if (combiner == 2)
		MAKE(MPI_Type_vector, (count, length, stride, *parts, &made),
		     (count, length, stride, *parts, &made));
	else if (combiner == 3)
		MAKE(MPI_Type_create_hvector, (count, length, stride * step, *parts, &made),
		     (count, length, stride * step, *parts, &made));
	else if (combiner == 4)
		MAKE(MPI_Type_create_resized, (*parts, -step, step * length, &made),
		     (*parts, -step, step * length, &made));
	else if (combiner < 7)
		make_array(*parts, combiner == 6, &made);
	else
		make_list(combiner - 7, parts, step, &made);
	free_type(&parts[0], leaves);
	free_type(&parts[1], leaves);
	return made;
}
/* NOLINTEND(misc-no-recursion) */

static void pack(const unsigned char *region, struct buffer buffer, void *packed)
{
	int position = 0;

	MPI_Pack(region + MIDDLE, buffer.count, buffer.type, packed, REGION, &position,
		 MPI_COMM_SELF);
}

/* Changes only the first `size` bytes of the buffer's data. */
static void unpack(const void *packed, int size, unsigned char *region, struct buffer buffer)
{
	unsigned char whole[REGION];
	int position = 0;

	pack(region, buffer, whole);
	memcpy(whole, packed, (size_t)size);
	MPI_Unpack(whole, REGION, &position, region + MIDDLE, buffer.count, buffer.type,
		   MPI_COMM_SELF);
}

static bool fits(struct buffer buffer)
{
	MPI_Aint low, span, ignored, extent;

	MPI_Type_get_true_extent(buffer.type, &low, &span);
	MPI_Type_get_extent(buffer.type, &ignored, &extent);
	return size_of(buffer) && size_of(buffer) <= MIDDLE &&
	       labs(low) + span + labs(extent) * buffer.count < MIDDLE;
}

static bool overlaps(struct buffer buffer)
{
	unsigned char ones[REGION], region[REGION] = {0};
	int touched = 0;

	memset(ones, 1, sizeof(ones));
	unpack(ones, size_of(buffer), region, buffer);
	for (int i = 0; i < REGION; i++)
		touched += region[i];
	return touched != size_of(buffer);
}

/* A buffer with at least `least` bytes, or at most `most` if that is not 0. */
static struct buffer make_buffer(const MPI_Datatype *leaves, int least, int most, bool is_written)
{
	for (;;) {
		struct buffer buffer = {make_type(leaves, between(0, 3)), 1};
		int size = size_of(buffer);

		MPI_Type_commit(&buffer.type);
		if (size)
			buffer.count = most    ? most / size
				       : least ? (least + size - 1) / size
					       : between(1, 3);
		if (fits(buffer) && !(is_written && overlaps(buffer)))
			return buffer;
		free_type(&buffer.type, leaves);
	}
}

/* Sometimes moves the buffer's address into its datatype. Returns the address to pass. */
static void *choose_address(unsigned char *region, struct buffer *buffer,
			    const MPI_Datatype *leaves)
{
	MPI_Datatype relative = buffer->type;
	MPI_Aint address;

	if (between(0, 3))
		return region + MIDDLE;
	MPI_Get_address(region + MIDDLE, &address);
	MPI_Type_create_hindexed(1, &buffer->count, &address, relative, &buffer->type);
	MPI_Type_commit(&buffer->type);
	buffer->count = 1;
	free_type(&relative, leaves);
	return MPI_BOTTOM;
}

static void scribble(unsigned char *region, size_t salt)
{
	for (size_t i = 0; i < REGION; i++)
		region[i] = (unsigned char)((i + salt) * 2654435761U >> 15);
}

static void predict(struct trial *trial, enum action action, struct buffer source,
		    struct buffer result, struct buffer target)
{
	unsigned int old[REGION / sizeof(int)], operands[REGION / sizeof(int)];

	pack(trial->expected_target, target, old);
	pack(trial->source, source, operands);
	if (action == GET || action == GET_ACCUMULATE)
		unpack(old, size_of(target), trial->expected_result, result);
	for (size_t i = 0; action >= ACCUMULATE && i < (size_t)size_of(source) / sizeof(int); i++)
		operands[i] += old[i];
	if (action != GET)
		unpack(operands, size_of(source), trial->expected_target, target);
}

/* A put or a get may mix predefined datatypes, and then has the same datatype at both ends. */
static void start_trial(const struct arena *arena, struct trial *trial, int number)
{
	enum action action = (enum action)between(0, ACTIONS - 1);
	bool is_mixed = action < ACCUMULATE && !between(0, 2);
	const MPI_Datatype leaves[] = {is_mixed ? MPI_SHORT_INT : MPI_UNSIGNED,
				       is_mixed ? MPI_SHORT : MPI_UNSIGNED};
	struct buffer target = make_buffer(leaves, 0, 0, true), source = target, result = target;
	int owner = (rank + number) % ranks;
	MPI_Aint at = arena->starts[owner] + (MPI_Aint)number * REGION + MIDDLE;
	void *from, *to;

	if (is_mixed) {
		MPI_Type_dup(target.type, &source.type);
		MPI_Type_dup(target.type, &result.type);
	} else {
		source = make_buffer(leaves, 0, size_of(target), false);
		result = make_buffer(leaves, size_of(target), 0, true);
	}
	scribble(trial->source, 77777 + (size_t)number);
	scribble(trial->expected_target, (size_t)number);
	predict(trial, action, source, result, target);
	from = choose_address(trial->source, &source, leaves);
	to = choose_address(trial->result, &result, leaves);
	if (action == PUT)
		MPI_Put(from, source.count, source.type, owner, at, target.count, target.type,
			arena->window);
	else if (action == GET)
		MPI_Get(to, result.count, result.type, owner, at, target.count, target.type,
			arena->window);
	else if (action == ACCUMULATE)
		MPI_Accumulate(from, source.count, source.type, owner, at, target.count,
			       target.type, MPI_SUM, arena->window);
	else
		MPI_Get_accumulate(from, source.count, source.type, to, result.count, result.type,
				   owner, at, target.count, target.type, MPI_SUM, arena->window);
	free_type(&source.type, leaves);
	free_type(&result.type, leaves);
	free_type(&target.type, leaves);
}

static int setting(const char *key, int usual)
{
	char value[16] = "";
	int is_set;

	MPI_Info_get(window_info, key, sizeof(value) - 1, value, &is_set);
	return is_set ? (int)strtol(value, NULL, 10) : usual;
}

static void test_datatypes(struct arena *arena)
{
	int count = (int)(arena->bytes / REGION);
	struct trial *trials = job_allocate((size_t)count, sizeof(*trials));

	for (size_t i = 0; i < (size_t)count; i++)
		scribble((unsigned char *)arena->base + i * REGION, i);
	MPI_Win_fence(0, arena->window);
	for (int i = 0; i < count; i++)
		start_trial(arena, &trials[i], i);
	MPI_Win_fence(0, arena->window);
	for (int i = 0; i < count; i++) {
		int owner = (rank + i) % ranks;

		MPI_Get(trials[i].target, REGION, MPI_BYTE, owner,
			arena->starts[owner] + (MPI_Aint)i * REGION, REGION, MPI_BYTE,
			arena->window);
	}
	MPI_Win_fence(0, arena->window);
	for (int i = 0; i < count; i++) {
		expect(!memcmp(trials[i].target, trials[i].expected_target, REGION),
		       "trial %d in flavor %d: the target is not as MPI_Unpack leaves it", i,
		       arena->flavor);
		expect(!memcmp(trials[i].result, trials[i].expected_result, REGION),
		       "trial %d in flavor %d: the result is not as MPI_Unpack leaves it", i,
		       arena->flavor);
	}
	free(trials);
}

void case_datatypes(void)
{
	state[1] = (unsigned short)rank;
	state[2] = (unsigned short)setting("seed", 1);
	arena_run("datatypes", (size_t)setting("trials", USUAL_TRIALS) * REGION, test_datatypes);
}
