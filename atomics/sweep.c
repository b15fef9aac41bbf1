/* Rows that need a buffer, and runs of rows. */
#include "atomics/sweep.h"

enum {
	/* Whole elements of any datatype, and little of a caller's stack. */
	BUFFER_SIZE = 1024
};

void rt_sweep_fetch_and_update(const struct rt_sweep *sweep, size_t length)
{
	char old[BUFFER_SIZE];

	for (size_t done = 0, part; done < length; done += part) {
		void *target = (void *)(sweep->target.at + done);

		part = rt_min(length - done, sizeof(old));
		memcpy(old, target, part);
		sweep->kernel(target, (const void *)(sweep->operand.at + done),
			      (const void *)(sweep->compare.at + done), part >> sweep->shift);
		memcpy((void *)(sweep->result.at + done), old, part);
	}
}

/* How many rows of this length follow the current one at a constant distance, which it sets. */
static size_t regular_rows(const struct rt_walk *walk, size_t row, uintptr_t *step)
{
	*step = row;
	if (walk->left > row)
		return walk->left / row - 1;
	*step += walk->gap;
	return walk->rows && walk->layout->block_length == row ? walk->rows : 0;
}

static void pass_rows(struct rt_walk *walk, size_t row, size_t count, uintptr_t step)
{
	if (walk->left > row)
		walk->left -= count * row;
	else
		walk->rows -= count;
	walk->at += count * step;
}

/*
 * The common sweep updates or writes rows of one length from rows that are evenly spaced. This
 * takes all but the last of such a run, with no walk for each.
 */
static void apply_regular_rows(struct rt_sweep *sweep, size_t row, size_t limit, uintptr_t low,
			       uintptr_t high)
{
	uintptr_t target = sweep->target.at, operand = sweep->operand.at, target_step, operand_step;
	size_t most = rt_min(rt_min(regular_rows(&sweep->target, row, &target_step),
				    regular_rows(&sweep->operand, row, &operand_step)),
			     limit / row - 1);
	size_t count = 0, elements = row >> sweep->shift;
	rt_kernel *kernel = sweep->kernel;

	for (; count < most && target + target_step - low <= high - low - row; count++) {
		if (kernel)
			kernel((void *)target, (const void *)operand, NULL, elements);
		else
			memmove((void *)target, (const void *)operand, row);
		target += target_step;
		operand += operand_step;
	}
	pass_rows(&sweep->target, row, count, target_step);
	pass_rows(&sweep->operand, row, count, operand_step);
	sweep->left -= count * row;
}

size_t rt_sweep_apply_within(struct rt_sweep *sweep, size_t length, uintptr_t low, uintptr_t high)
{
	size_t before = sweep->left, rest = before - length;

	while (sweep->left > rest) {
		size_t row = rt_min(rt_sweep_peek(sweep), sweep->left - rest);

		if (sweep->target.at < low || sweep->target.at > high ||
		    row > high - sweep->target.at)
			break;
		if (!sweep->fetches && row < sweep->left - rest &&
		    (sweep->target.rows || sweep->operand.rows))
			apply_regular_rows(sweep, row, sweep->left - rest, low, high);
		rt_sweep_apply(sweep, row);
	}
	return before - sweep->left;
}
