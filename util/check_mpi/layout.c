/* Each constructor wraps the type so far, which is freed at once, as MPI allows. */
#include "util/check_mpi/layout.h"

#include <stdlib.h>

#include "util/check_mpi/actor.h"
#include "util/check_mpi/types.h"
#include "util/common/fatal.h"

enum {
	LISTED_BLOCKS_MAX = 4096,
	LIST_SIZE = RANGES_MAX + 1,
};

struct maker {
	struct actor *actor;
	struct typed typed;
	int slot;
	MPI_Aint size;
	MPI_Datatype next;
	/* Where the type so far has its first element. */
	MPI_Aint lead;
};

/* In the call, the type so far is OLD. In its text it is the last "%s". */
#define OLD maker->typed.type, &maker->next
#define WRAP(maker, call, format, ...) \
	(ACT((maker)->actor, call, format " %s, &next);", __VA_ARGS__, (maker)->typed.name), \
	 adopt(maker))

static void adopt(struct maker *maker)
{
	layout_free_type(maker->actor, &maker->typed);
	maker->typed.type = maker->next;
	maker->typed.is_derived = true;
	if (maker->actor->file)
		snprintf(maker->typed.name, sizeof(maker->typed.name), "types[%d]", maker->slot);
	ACT(maker->actor, 0, "%s = next;", maker->typed.name);
}

/* Contiguous, rising blocks, falling blocks, or two halves that have changed places. */
struct layout layout_of_buffer(uint32_t count, size_t size, uint8_t choice)
{
	uint32_t shape = choice % LAYOUT_SHAPES, block = count % 3 == 0 ? 3 : 2 - count % 2,
		 blocks = count / block;
	uint32_t gap = shape == 1 || choice / LAYOUT_SHAPES % 2;
	struct layout layout = {.ranges[0].count = count,
				.range_count = 1,
				.style = choice / LAYOUT_SHAPES,
				.span = count};

	if (shape == 3 && count > 1) {
		layout.ranges[0] =
			(struct range){.first = count / 2 + gap, .count = count - count / 2};
		layout.ranges[layout.range_count++].count = count / 2;
		layout.displacements[1] = -(MPI_Aint)(layout.ranges[0].first * size);
		layout.span += gap;
	} else if (shape && blocks > 1) {
		layout.span = blocks * (block + gap);
		layout.ranges[0] = (struct range){
			0, shape == 1 ? 0 : layout.span - block - gap, count, (uint16_t)block,
			(int16_t)(shape == 1 ? (int)block + 1 : -(int)(block + gap))};
	}
	return layout;
}

struct layout layout_of_target(const struct program *program, const struct step *step,
			       uint8_t choice)
{
	struct layout layout = {.range_count = step->range_count, .style = choice % LAYOUT_STYLES};

	for (size_t i = 0; i < step->range_count; i++) {
		const struct zone *zone = &program->zones[step->ranges[i].zone];

		layout.ranges[i] = step->ranges[i];
		layout.displacements[i] =
			(MPI_Aint)(zone->offset +
				   step->ranges[i].first * value_size(zone->datatype)) -
			(MPI_Aint)step_offset(program, step);
	}
	return layout;
}

static void repeat(struct maker *maker, int count)
{
	WRAP(maker, MPI_Type_contiguous(count, OLD), "MPI_Type_contiguous(%d,", count);
}

static void resize(struct maker *maker, MPI_Aint lower, MPI_Aint extent)
{
	ACT(maker->actor, MPI_Type_create_resized(maker->typed.type, lower, extent, &maker->next),
	    "MPI_Type_create_resized(%s, %ld, %ld, &next);", maker->typed.name, (long)lower,
	    (long)extent);
	adopt(maker);
}

/* In Fortran's order it starts a row and a column in, which the caller's displacement offsets. */
static void take_rows(struct maker *maker, int rows, int length, int width, bool is_fortran)
{
	if (!is_fortran) {
		WRAP(maker,
		     MPI_Type_create_subarray(2, (int[]){rows, width}, (int[]){rows, length},
					      (int[]){0, 0}, MPI_ORDER_C, OLD),
		     "MPI_Type_create_subarray(2, (int[]){%d, %d}, (int[]){%d, %d}, (int[]){0, 0}, MPI_ORDER_C,",
		     rows, width, rows, length);
		return;
	}
	WRAP(maker,
	     MPI_Type_create_subarray(2, (int[]){width, rows + 1}, (int[]){length, rows},
				      (int[]){1, 1}, MPI_ORDER_FORTRAN, OLD),
	     "MPI_Type_create_subarray(2, (int[]){%d, %d}, (int[]){%d, %d}, (int[]){1, 1}, MPI_ORDER_FORTRAN,",
	     width, rows + 1, length, rows);
	maker->lead = (width + 1) * maker->size;
}

/* The share of the first of two processes, in blocks that they take in turn. */
static void distribute(struct maker *maker, int blocks, int block)
{
	WRAP(maker,
	     MPI_Type_create_darray(2, 0, 1, (int[]){2 * blocks * block},
				    (int[]){MPI_DISTRIBUTE_CYCLIC}, &block, (int[]){2}, MPI_ORDER_C,
				    OLD),
	     "MPI_Type_create_darray(2, 0, 1, (int[]){%d}, (int[]){MPI_DISTRIBUTE_CYCLIC}, (int[]){%d}, (int[]){2}, MPI_ORDER_C,",
	     2 * blocks * block, block);
}

static void make_contiguous(struct maker *maker, int count, uint32_t style)
{
	maker->typed.count = style == 0 || style == 2 || style == 8 ? count
			     : style == 3 && count % 2 == 0	    ? count / 2
								    : 1;
	if (style == 2)
		WRAP(maker, MPI_Type_dup(OLD), "%s", "MPI_Type_dup(");
	else if (style == 4)
		WRAP(maker, MPI_Type_vector(count, 1, 1, OLD), "MPI_Type_vector(%d, 1, 1,", count);
	else if (style == 5 || style == 6)
		take_rows(maker, 1, count, count + 1, style == 6);
	else if (style == 7)
		distribute(maker, 1, count);
	else if (style == 8)
		resize(maker, -maker->size, maker->size);
	else if (style)
		repeat(maker, count / maker->typed.count);
}

static void list_blocks(struct maker *maker, int blocks, int block, int stride)
{
	int *starts = allocate_lazily((size_t)blocks, sizeof(*starts));

	for (int i = 0; i < blocks; i++)
		starts[i] = i * stride;
	ACT(maker->actor, 0, "for (int i = 0; i < %d; i++)\n\t\t\tstarts[i] = i * %d;", blocks,
	    stride);
	WRAP(maker, MPI_Type_create_indexed_block(blocks, block, starts, OLD),
	     "MPI_Type_create_indexed_block(%d, %d, starts,", blocks, block);
	free(starts);
}

static void make_strided(struct maker *maker, const struct range *range, uint32_t style)
{
	int block = range->block, blocks = (int)range->count / block, stride = range->stride;

	maker->typed.count = 1;
	if (style == 1) {
		WRAP(maker, MPI_Type_create_hvector(blocks, block, stride * maker->size, OLD),
		     "MPI_Type_create_hvector(%d, %d, %ld,", blocks, block,
		     (long)(stride * maker->size));
	} else if (style == 2 && stride > 0) {
		repeat(maker, block);
		resize(maker, 0, stride * maker->size);
		maker->typed.count = blocks;
	} else if (style == 3 && blocks <= LISTED_BLOCKS_MAX) {
		list_blocks(maker, blocks, block, stride);
	} else if ((style == 4 || style == 6) && stride > 0) {
		take_rows(maker, blocks, block, stride, style == 6);
	} else if (style == 7 && stride == 2 * block) {
		distribute(maker, blocks, block);
	} else if (style == 8) {
		repeat(maker, block);
		resize(maker, 0, stride * maker->size);
		maker->typed.count = stride > 0 ? 1 : blocks;
		if (stride > 0)
			repeat(maker, blocks);
	} else {
		maker->typed.count = style >= 5 && stride > 0 && blocks % 2 == 0 ? 2 : 1;
		blocks /= maker->typed.count;
		WRAP(maker, MPI_Type_vector(blocks, block, stride, OLD),
		     "MPI_Type_vector(%d, %d, %d,", blocks, block, stride);
		if (maker->typed.count > 1)
			resize(maker, 0, (MPI_Aint)blocks * stride * maker->size);
	}
}

/* In some styles the second block is empty, and points at the element before the first. */
static void make_listed(struct maker *maker, const struct layout *layout)
{
	int count = 0, lengths[LIST_SIZE] = {0}, starts[LIST_SIZE] = {0};
	MPI_Datatype type = maker->typed.type;
	MPI_Aint places[LIST_SIZE] = {0};
	const char *name = maker->typed.name;
	char lengths_text[96], places_text[160];
	bool is_even = true;

	for (uint32_t i = 0; i < layout->range_count; i++) {
		if (i == 1 && layout->style > LAYOUT_STYLES / 2)
			places[count++] = -maker->size;
		lengths[count] = (int)layout->ranges[i].count;
		places[count++] = layout->displacements[i];
	}
	for (int i = 0; i < count; i++) {
		starts[i] = (int)(places[i] / maker->size);
		is_even &= places[i] % maker->size == 0;
	}
	if (maker->actor->file) {
		sprintf(lengths_text, "%d, (int[]){%d, %d, %d, %d, %d}", count, lengths[0],
			lengths[1], lengths[2], lengths[3], lengths[4]);
		sprintf(places_text, "(MPI_Aint[]){0, %ld, %ld, %ld, %ld}", (long)places[1],
			(long)places[2], (long)places[3], (long)places[4]);
	}
	maker->typed.count = 1;
	if (layout->style % 3 == 1 && is_even) {
		WRAP(maker, MPI_Type_indexed(count, lengths, starts, OLD),
		     "MPI_Type_indexed(%s, (int[]){0, %d, %d, %d, %d},", lengths_text, starts[1],
		     starts[2], starts[3], starts[4]);
	} else if (layout->style % 3 == 2) {
		ACT(maker->actor,
		    MPI_Type_create_struct(count, lengths, places,
					   (MPI_Datatype[]){type, type, type, type, type},
					   &maker->next),
		    "MPI_Type_create_struct(%s, %s, (MPI_Datatype[]){%s, %s, %s, %s, %s}, &next);",
		    lengths_text, places_text, name, name, name, name, name);
		adopt(maker);
	} else {
		WRAP(maker, MPI_Type_create_hindexed(count, lengths, places, OLD),
		     "MPI_Type_create_hindexed(%s, %s,", lengths_text, places_text);
	}
}

struct typed layout_make_type(struct actor *actor, const struct layout *layout,
			      const struct zone *zone, MPI_Aint shift, const char *shift_text,
			      int slot)
{
	struct mpi_type basic = types_of_kind(zone->kind);
	struct maker made = {actor,
			     {.type = basic.handle},
			     slot,
			     (MPI_Aint)value_size(zone->datatype),
			     MPI_DATATYPE_NULL,
			     0},
		     *maker = &made;

	if (actor->file)
		snprintf(made.typed.name, sizeof(made.typed.name), "%s", basic.name);
	if (layout->range_count > 1)
		make_listed(maker, layout);
	else if (layout->ranges[0].stride)
		make_strided(maker, layout->ranges, layout->style);
	else
		make_contiguous(maker, (int)layout->ranges[0].count, layout->style);
	if (shift || made.lead) {
		shift -= made.lead;
		WRAP(maker, MPI_Type_create_hindexed_block(1, made.typed.count, &shift, OLD),
		     "MPI_Type_create_hindexed_block(1, %d, (MPI_Aint[]){%s - %ld},",
		     made.typed.count, shift_text, (long)made.lead);
		made.typed.count = 1;
	}
	if (made.typed.is_derived)
		ACT(actor, MPI_Type_commit(&made.typed.type), "MPI_Type_commit(&%s);",
		    made.typed.name);
	return made.typed;
}

void layout_free_type(struct actor *actor, struct typed *typed)
{
	if (typed->is_derived)
		ACT(actor, MPI_Type_free(&typed->type), "MPI_Type_free(&%s);", typed->name);
}
