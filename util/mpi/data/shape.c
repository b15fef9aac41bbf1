/* Blocks that touch are merged, and so are dimensions that continue each other. */
#include "util/mpi/data/shape.h"

#include "util/mpi/abi/error.h"

#define FAIL_FOR_SIZE() FAIL(COUNT, "the data spans more bytes than an address can count")

enum {
	FIRST_CAPACITY = 16
};

static size_t block_count(const struct fi_ratchet_layout *layout)
{
	size_t count = layout->block_length != 0;

	if (layout->blocks)
		return layout->block_count;
	for (size_t i = 0; i < layout->dimension_count; i++)
		count *= layout->dimensions[i].count;
	return count;
}

static inline struct fi_ratchet_block block_at(const struct fi_ratchet_layout *layout, size_t index)
{
	struct fi_ratchet_block block = {0, layout->block_length};

	if (layout->blocks)
		return layout->blocks[index];
	for (const struct fi_ratchet_dimension *dimension = layout->dimensions; index;
	     dimension++) {
		if (index < dimension->count) {
			block.offset += (int64_t)index * dimension->stride;
			break;
		}
		block.offset += (int64_t)(index % dimension->count) * dimension->stride;
		index /= dimension->count;
	}
	return block;
}

/* The shape is empty, or a list of its own from offset 0. */
static int add_block(struct shape *shape, int64_t offset, int64_t length)
{
	struct fi_ratchet_block *blocks = (struct fi_ratchet_block *)shape->layout.blocks;
	size_t count = shape->layout.block_count;

	shape->low = !count || offset < shape->low ? offset : shape->low;
	shape->high = !count || offset + length > shape->high ? offset + length : shape->high;
	shape->size += length;
	if (count && blocks[count - 1].offset + (int64_t)blocks[count - 1].length == offset) {
		blocks[count - 1].length += (uint64_t)length;
		return 0;
	}
	if (count == FI_RATCHET_BLOCKS_MAX)
		return FAIL(COUNT, "irregular data can have at most %d blocks",
			    FI_RATCHET_BLOCKS_MAX);
	if (count == shape->capacity) {
		size_t capacity = count ? 2 * count : FIRST_CAPACITY;

		blocks = reallocarray(blocks, capacity, sizeof(*blocks));
		if (!blocks)
			return FAIL_FOR_MEMORY();
		shape->layout.blocks = blocks;
		shape->capacity = capacity;
	}
	blocks[shape->layout.block_count++] = (struct fi_ratchet_block){offset, (uint64_t)length};
	return 0;
}

/* Adds the first `size` bytes of a part. */
static int add_blocks(struct shape *shape, const struct shape *part, int64_t offset, int64_t size)
{
	int ret = 0;

	for (size_t i = 0; size && !ret; i++) {
		struct fi_ratchet_block block = block_at(&part->layout, i);
		int64_t length = (int64_t)block.length < size ? (int64_t)block.length : size;

		ret = add_block(shape, offset + part->offset + block.offset, length);
		size -= length;
	}
	return ret;
}

/* Makes it a list of `count` copies of its first `size` bytes. */
static int rebuild(struct shape *shape, int64_t size, int64_t count, int64_t stride)
{
	struct shape old = *shape;
	int ret = 0;

	shape_init(shape);
	shape->element = old.element;
	shape->is_mixed = old.is_mixed;
	for (int64_t i = 0; i < count && !ret; i++)
		ret = add_blocks(shape, &old, i * stride, size);
	shape_release(&old);
	return ret;
}

/* The one kind with a hole is a pair whose value is shorter than its int. */
int shape_set_element(struct shape *shape, const struct element *element)
{
	const int64_t index_size = sizeof(int);
	int ret;

	shape->element = element->size ? element : NULL;
	if (element->span <= element->size || !element->size) {
		shape->size = shape->high = element->size;
		shape->layout.block_length = element->size;
		return 0;
	}
	ret = add_block(shape, 0, element->size - index_size);
	return ret ? ret : add_block(shape, element->span - index_size, index_size);
}

/* A list of one block is a pattern again. */
static void simplify(struct shape *shape)
{
	struct fi_ratchet_layout *layout = &shape->layout;

	if (!layout->blocks || layout->block_count != 1)
		return;
	shape_release(shape);
	shape->offset = shape->low;
	layout->blocks = NULL;
	layout->block_count = 0;
	layout->block_length = (uint64_t)shape->size;
}

static bool add_dimension(struct fi_ratchet_layout *layout, int64_t count, int64_t stride)
{
	struct fi_ratchet_dimension *next = &layout->dimensions[layout->dimension_count];
	int64_t reach;

	if (layout->blocks)
		return false;
	if (!layout->dimension_count && stride == (int64_t)layout->block_length)
		layout->block_length *= (uint64_t)count;
	else if (layout->dimension_count &&
		 !__builtin_mul_overflow(next[-1].count, next[-1].stride, &reach) &&
		 reach == stride)
		next[-1].count *= (uint64_t)count;
	else if (layout->dimension_count < FI_RATCHET_DIMENSIONS_MAX)
		layout->dimensions[layout->dimension_count++] =
			(struct fi_ratchet_dimension){(uint64_t)count, stride};
	else
		return false;
	return true;
}

int shape_repeat(struct shape *shape, int64_t count, int64_t stride)
{
	int64_t size, reach, low = shape->low, high = shape->high;

	if (!count || !shape->size) {
		shape_release(shape);
		shape_init(shape);
		return 0;
	}
	simplify(shape);
	if (count == 1)
		return 0;
	if (__builtin_mul_overflow(shape->size, count, &size) ||
	    __builtin_mul_overflow(count - 1, stride, &reach) ||
	    (reach < 0 ? __builtin_add_overflow(low, reach, &low)
		       : __builtin_add_overflow(high, reach, &high)))
		return FAIL_FOR_SIZE();
	if (!add_dimension(&shape->layout, count, stride))
		return rebuild(shape, shape->size, count, stride);
	shape->size = size;
	shape->low = low;
	shape->high = high;
	return 0;
}

int shape_shift(struct shape *shape, int64_t distance)
{
	if (__builtin_add_overflow(shape->low, distance, &shape->low) ||
	    __builtin_add_overflow(shape->high, distance, &shape->high) ||
	    __builtin_add_overflow(shape->offset, distance, &shape->offset))
		return FAIL_FOR_SIZE();
	return 0;
}

int shape_append(struct shape *shape, const struct shape *part, int64_t count, int64_t stride,
		 int64_t offset)
{
	struct shape copies;
	int ret = 0;

	if (!count || !part->size)
		return 0;
	shape->is_mixed |= part->is_mixed || (shape->element && shape->element != part->element);
	if (!shape->size && !part->layout.blocks) {
		*shape = *part;
		ret = shape_repeat(shape, count, stride);
		return ret ? ret : shape_shift(shape, offset);
	}
	if (!shape->element)
		shape->element = part->element;
	if (shape->size && (!shape->capacity || shape->offset))
		ret = rebuild(shape, shape->size, 1, 0);
	if (!ret && !shape_layout(part) && stride == part->size)
		return add_block(shape, offset + part->offset, count * stride);
	copies = *part;
	copies.capacity = 0;
	if (!ret)
		ret = shape_repeat(&copies, count, stride);
	if (!ret)
		ret = add_blocks(shape, &copies, offset, copies.size);
	shape_release(&copies);
	return ret;
}

int shape_truncate(struct shape *shape, int64_t size)
{
	int ret = size < shape->size ? rebuild(shape, size, 1, 0) : 0;

	simplify(shape);
	return ret;
}

void shape_copy(void *to, const struct shape *to_shape, const void *from,
		const struct shape *from_shape)
{
	struct fi_ratchet_block room = {0}, data = {0};
	size_t rooms = 0, datas = 0;

	for (int64_t left = from_shape->size; left;) {
		uint64_t length;

		if (!room.length)
			room = block_at(&to_shape->layout, rooms++);
		if (!data.length)
			data = block_at(&from_shape->layout, datas++);
		length = room.length < data.length ? room.length : data.length;
		/* A buffer may be MPI_BOTTOM, so this cannot be pointer arithmetic. */
		memmove((void *)((uintptr_t)to + (uintptr_t)(to_shape->offset + room.offset)),
			(const void *)((uintptr_t)from +
				       (uintptr_t)(from_shape->offset + data.offset)),
			length);
		room = (struct fi_ratchet_block){room.offset + (int64_t)length,
						 room.length - length};
		data = (struct fi_ratchet_block){data.offset + (int64_t)length,
						 data.length - length};
		left -= (int64_t)length;
	}
}

void layout_gather(void *to, const void *from, const struct fi_ratchet_layout *layout,
		   size_t length)
{
	size_t count = layout ? block_count(layout) : 0;

	if (!layout)
		memcpy(to, from, length);
	for (size_t i = 0; i < count; i++) {
		struct fi_ratchet_block block = block_at(layout, i);

		to = mempcpy(to, (const void *)((uintptr_t)from + (uintptr_t)block.offset),
			     block.length);
	}
}
