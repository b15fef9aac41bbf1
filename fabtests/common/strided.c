/* The reference lists every element's offset, and takes the elements one at a time. */
#include "fabtests/common/strided.h"

#include "util/common/reference.h"

enum {
	/* More than two of the provider's pieces. */
	BYTES_MAX = 160 * 1024,
	/* Of one dimension. Seven of them and a block fit in a field. */
	REACH_MAX = 40 * 1024,
	/* The provider describes 2,048 in a record. */
	LONG_LIST = 5000,
	BLOCKS_MAX = 2 * LONG_LIST + 2,
	MIDDLE = 1000,
};

struct draw {
	uint64_t seed;
	/* An element's size, and what offsets are multiples of. */
	size_t size, unit;
	size_t elements;
};

/* A layout in a field, and each element's offset in that field. */
struct placement {
	struct fi_ratchet_layout layout;
	struct fi_ratchet_block blocks[BLOCKS_MAX];
	size_t base;
	bool is_packed;
	int32_t offsets[BYTES_MAX];
};

struct trial {
	struct placement remote, source, result;
	uint8_t model[FIELD_SIZE], found[FIELD_SIZE], operands[FIELD_SIZE];
	uint8_t results[FIELD_SIZE], expected_results[FIELD_SIZE];
};

struct fi_ratchet_strided_ops *strided_ops_of(struct node *node)
{
	struct fi_ratchet_strided_ops *ops = NULL;

	assert_ok(fi_open_ops(&node->ep->fid, FI_RATCHET_STRIDED_OPS, 0, (void **)&ops, NULL));
	return ops;
}

struct fi_ratchet_strided strided_sum(uint64_t key, uint64_t address,
				      const struct fi_ratchet_layout *layout)
{
	return (struct fi_ratchet_strided){.size = sizeof(struct fi_ratchet_strided),
					   .datatype = FI_UINT64,
					   .op = FI_SUM,
					   .dest_addr = to_target,
					   .addr = address,
					   .key = key,
					   .remote_layout = layout};
}

static ssize_t start(const struct field *field, enum strided_kind kind,
		     const struct fi_ratchet_strided *call)
{
	struct fi_ratchet_strided_ops *posted = strided_ops_of(origin);
	struct fi_ratchet_mapped_ops *mapped = mapped_ops_of(origin);

	if (kind == STRIDED_WRITE)
		return field->handle ? mapped->write_strided(field->handle, call)
				     : posted->write(origin->ep, call, FI_COMPLETION);
	if (kind == STRIDED_READ)
		return field->handle ? mapped->read_strided(field->handle, call)
				     : posted->read(origin->ep, call, FI_COMPLETION);
	return field->handle ? mapped->atomic_strided(field->handle, call)
			     : posted->atomic(origin->ep, call, FI_COMPLETION);
}

int strided_run(const struct field *field, enum strided_kind kind,
		const struct fi_ratchet_strided *call)
{
	int64_t began = clock_now();
	ssize_t ret;

	while ((ret = start(field, kind, call)) == -FI_EAGAIN) {
		assert_in_time(began);
		fixture_progress();
	}
	return ret || field->handle ? (int)-ret : await_outcome(origin);
}

static void put_field(const struct field *field, const uint8_t *bytes)
{
	if (field->upload)
		field->upload(field->memory, bytes, FIELD_SIZE);
	else
		memcpy(field->memory, bytes, FIELD_SIZE);
}

static void get_field(const struct field *field, uint8_t *bytes)
{
	if (field->download)
		field->download(bytes, field->memory, FIELD_SIZE);
	else
		memcpy(bytes, field->memory, FIELD_SIZE);
}

static size_t below(struct draw *draw, size_t bound)
{
	return random_below(&draw->seed, bound);
}

/* Just clear of what the inner dimensions cover, or anything: also 0, and overlapping. */
static int64_t draw_stride(struct draw *draw, size_t count, size_t covered)
{
	size_t most = REACH_MAX / (count > 1 ? count - 1 : 1);
	size_t clear = covered + draw->unit * below(draw, 4);
	size_t stride =
		below(draw, 4) && clear <= most
			? clear
			: below(draw, most / draw->unit + 1) * draw->unit >> below(draw, 2) * 8;

	stride -= stride % draw->unit;
	return below(draw, 3) ? (int64_t)stride : -(int64_t)stride;
}

/* Deals the prime factors of the number of elements to the block and the dimensions. */
static void draw_pattern(struct draw *draw, struct fi_ratchet_layout *layout)
{
	size_t dimensions = below(draw, FI_RATCHET_DIMENSIONS_MAX + 1), covered;
	size_t counts[FI_RATCHET_DIMENSIONS_MAX + 1] = {1, 1, 1, 1, 1, 1, 1, 1};

	for (size_t rest = draw->elements, factor = 2; rest > 1; factor++)
		for (; rest % factor == 0; rest /= factor)
			counts[below(draw, dimensions + 1)] *= factor;
	if (!draw->elements)
		counts[below(draw, dimensions + 1)] = 0;
	covered = counts[0] * draw->size;
	*layout =
		(struct fi_ratchet_layout){.block_length = covered, .dimension_count = dimensions};
	for (size_t i = 0; i < dimensions; i++) {
		size_t count = counts[i + 1];
		int64_t stride = draw_stride(draw, count, covered);

		layout->dimensions[i] = (struct fi_ratchet_dimension){count, stride};
		covered += count ? (count - 1) * (size_t)llabs(stride) : 0;
	}
}

/* An empty block's offset means nothing. */
static void draw_list(struct draw *draw, struct placement *placement)
{
	size_t longest = below(draw, 2) ? 1 + below(draw, 3) : 1 + draw->elements / 2;
	size_t window = below(draw, 2) ? 256 : 7 * (size_t)REACH_MAX, count = 0;

	for (size_t rest = draw->elements; rest || below(draw, 2); count++) {
		size_t length = count >= LONG_LIST ? rest : below(draw, longest + 1);
		int64_t offset = (int64_t)(below(draw, window / draw->unit) * draw->unit) - 128;

		length = length < rest ? length : rest;
		placement->blocks[count] =
			(struct fi_ratchet_block){length ? offset : INT64_MAX, length * draw->size};
		rest -= length;
	}
	placement->layout =
		(struct fi_ratchet_layout){.blocks = placement->blocks, .block_count = count};
}

static int64_t offset_in_pattern(const struct fi_ratchet_layout *layout, size_t byte)
{
	int64_t offset = (int64_t)(byte % layout->block_length);
	size_t block = byte / layout->block_length;

	for (size_t i = 0; i < layout->dimension_count; i++) {
		offset += (int64_t)(block % layout->dimensions[i].count) *
			  layout->dimensions[i].stride;
		block /= layout->dimensions[i].count;
	}
	return offset;
}

static void list_offsets(const struct draw *draw, struct placement *placement)
{
	const struct fi_ratchet_layout *layout = &placement->layout;
	int32_t *next = placement->offsets;

	for (size_t i = 0; i < layout->block_count; i++)
		for (size_t byte = 0; byte < layout->blocks[i].length; byte += draw->size)
			*next++ = (int32_t)(layout->blocks[i].offset + (int64_t)byte);
	for (size_t i = 0; layout->block_length && i < draw->elements; i++)
		*next++ = (int32_t)offset_in_pattern(layout, i * draw->size);
}

/* Sometimes its lowest byte is the field's first, and sometimes its highest is the last. */
static void place(struct draw *draw, struct placement *placement, bool may_be_packed)
{
	int64_t low = 0, high = 0;
	size_t room;

	placement->is_packed = may_be_packed && !below(draw, 3);
	if (placement->is_packed)
		placement->layout =
			(struct fi_ratchet_layout){.block_length = draw->elements * draw->size};
	else if (below(draw, 3))
		draw_pattern(draw, &placement->layout);
	else
		draw_list(draw, placement);
	list_offsets(draw, placement);
	for (size_t i = 0; i < draw->elements; i++) {
		int64_t offset = placement->offsets[i];

		low = !i || offset < low ? offset : low;
		high = !i || offset > high ? offset : high;
	}
	room = (FIELD_SIZE - draw->size - (size_t)(high - low)) / draw->unit;
	placement->base =
		(below(draw, 4) ? below(draw, room + 1) : below(draw, 2) * room) * draw->unit -
		(size_t)low;
	for (size_t i = 0; i < draw->elements; i++)
		placement->offsets[i] = (int32_t)((size_t)placement->offsets[i] + placement->base);
}

static size_t draw_elements(struct draw *draw, bool may_be_empty, size_t most)
{
	static const size_t factors[] = {2, 2, 2, 3, 3, 5, 7};
	size_t elements = 1;

	if (may_be_empty && !below(draw, 16))
		return 0;
	for (size_t steps = below(draw, below(draw, 5) ? 8 : 24); steps; steps--) {
		size_t more = elements * factors[below(draw, COUNT(factors))];

		elements = more * draw->size <= BYTES_MAX && more <= most ? more : elements;
	}
	return elements;
}

/* Floating-point elements overlap only whole, and are not multiplied, so that they stay numbers. */
static void draw_pair(struct draw *draw, struct fi_ratchet_strided *call, bool fetches)
{
	static const int datatypes[] = {FI_INT8,   FI_UINT16, FI_INT32, FI_UINT64,
					FI_UINT64, FI_INT128, FI_FLOAT, FI_DOUBLE};
	bool is_real;

	call->datatype = datatypes[below(draw, COUNT(datatypes))];
	is_real = call->datatype == FI_FLOAT || call->datatype == FI_DOUBLE;
	do
		call->op = below(draw, 3) ? below(draw, FI_CSWAP) : FI_SUM;
	while (!reference_defines(fetches ? CALL_FETCH : CALL_PLAIN, call->datatype, call->op) ||
	       (is_real && call->op == FI_PROD));
	draw->size = reference_size(call->datatype);
	draw->unit = is_real || below(draw, 2) ? draw->size : 1;
}

static void fill_elements(struct draw *draw, struct trial *trial, int datatype)
{
	uint8_t unused[REFERENCE_SIZE_MAX];

	for (size_t i = 0; i < draw->elements; i++)
		reference_fill(datatype, 1, &draw->seed, trial->model + trial->remote.offsets[i],
			       trial->operands + trial->source.offsets[i], unused);
}

static void apply_reference(const struct draw *draw, struct trial *trial,
			    const struct fi_ratchet_strided *call, bool fetches)
{
	for (size_t i = 0; i < draw->elements; i++) {
		uint8_t *element = trial->model + trial->remote.offsets[i];
		const uint8_t *operand = trial->operands + trial->source.offsets[i];

		if (fetches)
			memcpy(trial->expected_results + trial->result.offsets[i], element,
			       draw->size);
		reference_apply(call->datatype, call->op, element, operand, operand);
	}
}

static void name_buffers(struct trial *trial, struct fi_ratchet_strided *call, bool fetches)
{
	call->addr = trial->remote.base;
	call->buf = (const void *)((uintptr_t)trial->operands + trial->source.base);
	call->buf_layout = trial->source.is_packed ? NULL : &trial->source.layout;
	if (!fetches)
		return;
	call->result = (void *)((uintptr_t)trial->results + trial->result.base);
	call->result_layout = trial->result.is_packed ? NULL : &trial->result.layout;
}

static void check_random_call(const struct field *field, struct trial *trial, uint64_t seed)
{
	struct fi_ratchet_strided call = strided_sum(field->key, 0, &trial->remote.layout);
	struct draw draw = {.seed = seed, .size = 1, .unit = 1};
	enum strided_kind kind = below(&draw, 2) ? STRIDED_ATOMIC : below(&draw, 2);
	bool fetches = kind == STRIDED_ATOMIC ? below(&draw, 2) : kind == STRIDED_READ;
	int error;

	call.datatype = FI_UINT8;
	call.op = fetches ? FI_ATOMIC_READ : FI_ATOMIC_WRITE;
	if (kind == STRIDED_ATOMIC)
		draw_pair(&draw, &call, fetches);
	if (field->needs_alignment)
		draw.unit = draw.size;
	draw.elements = draw_elements(&draw, kind != STRIDED_ATOMIC,
				      field->needs_alignment ? 2 * LONG_LIST : BYTES_MAX);
	place(&draw, &trial->remote, false);
	place(&draw, &trial->source, true);
	place(&draw, &trial->result, true);
	fill_elements(&draw, trial, call.datatype);
	name_buffers(trial, &call, fetches);
	put_field(field, trial->model);

	apply_reference(&draw, trial, &call, fetches);
	error = strided_run(field, kind, &call);
	get_field(field, trial->found);
	if (error || memcmp(trial->found, trial->model, FIELD_SIZE) != 0 ||
	    memcmp(trial->results, trial->expected_results, FIELD_SIZE) != 0)
		give_up("seed %llu, %s on %zu of %s: %s", (unsigned long long)seed,
			reference_op_name(call.op), draw.elements,
			reference_datatype_name(call.datatype),
			error ? fi_strerror(error) : "the bytes differ from the reference");
}

void strided_check_random_calls(const struct field *field, uint64_t count)
{
	struct trial *trial = fixture_memory(sizeof(*trial));

	fill_randomly(trial->model, FIELD_SIZE, 1);
	for (uint64_t seed = 0; seed < count; seed++)
		check_random_call(field, trial, seed);
}

static void assert_refused(const struct field *field, struct fi_ratchet_strided call, int error)
{
	if (error != FI_EINVAL)
		assert_int_equal(strided_run(field, STRIDED_WRITE, &call), error);
	assert_int_equal(strided_run(field, STRIDED_ATOMIC, &call), error);
}

void strided_check_refusals(const struct field *field)
{
	const size_t rows = 20000;
	struct fi_ratchet_block *blocks = fixture_memory(rows * sizeof(*blocks));
	struct fi_ratchet_layout pattern = {.block_length = 8,
					    .dimension_count = 1,
					    .dimensions = {{rows, 16}}},
				 list = {.blocks = blocks, .block_count = rows};
	struct fi_ratchet_strided call = strided_sum(field->key, 0, &pattern);
	uint8_t *bytes = fixture_memory(FIELD_SIZE);

	put_field(field, bytes);
	call.buf = ones_of(rows);
	call.addr = FIELD_SIZE - 16 * (rows - 1);
	assert_refused(field, call, FI_EFAULT);
	pattern.dimensions[0].stride = -16;
	call.addr = 16 * (rows - 1) - 8;
	assert_refused(field, call, FI_EFAULT);

	for (size_t i = 0; i < rows; i++)
		blocks[i] = (struct fi_ratchet_block){16 * (int64_t)i, 8};
	call.remote_layout = &list;
	call.addr = 0;
	blocks[rows - 1].offset = FIELD_SIZE;
	assert_refused(field, call, FI_EFAULT);
	blocks[rows - 1].offset = INT64_MIN;
	assert_refused(field, call, FI_EFAULT);
	blocks[rows - 1].offset = MIDDLE + 1;
	if (field->needs_alignment)
		assert_refused(field, call, FI_EINVAL);
	blocks[rows - 1].offset = MIDDLE;
	call.key ^= 1 << 20;
	if (!field->handle)
		assert_refused(field, call, FI_EKEYREJECTED);
	get_field(field, bytes);
	assert_all_bytes(bytes, FIELD_SIZE, 0);

	call.key = field->key;
	assert_ok(strided_run(field, STRIDED_ATOMIC, &call));
	get_field(field, bytes);
	assert_int_equal(bytes[MIDDLE], 1);
}

void strided_check_order(const struct field *field)
{
	const size_t rounds = 100, rows = 16;
	const struct fi_ratchet_layout layout = {
		.block_length = 8, .dimension_count = 1, .dimensions = {{rows, 64}}};
	struct fi_ratchet_strided_ops *ops = strided_ops_of(origin);
	const uint64_t last = 64 * (rows - 1), *ones = ones_of(rows);
	struct {
		uint64_t written, fetched, read[16];
	} *values = fixture_memory(rounds * sizeof(*values));

	for (size_t i = 0; i < rounds; i++) {
		struct fi_ratchet_strided call = strided_sum(field->key, 0, &layout);

		values[i].written = 10 * i;
		POST(fi_write(origin->ep, &values[i].written, 8, NULL, to_target, last, field->key,
			      NULL));
		call.buf = ones;
		POST(ops->atomic(origin->ep, &call, FI_COMPLETION | (i % 2 ? FI_MORE : 0)));
		POST(fi_fetch_atomic(origin->ep, ones, 1, NULL, &values[i].fetched, NULL, to_target,
				     last, field->key, FI_UINT64, FI_SUM, NULL));
		call.result = values[i].read;
		POST(ops->read(origin->ep, &call, FI_COMPLETION | (i % 10 ? 0 : FI_FENCE)));
	}
	await_completions(origin, 4 * rounds);
	for (size_t i = 0; i < rounds; i++) {
		assert_int_equal(values[i].fetched, 10 * i + 1);
		assert_int_equal(values[i].read[rows - 1], 10 * i + 2);
	}
}
