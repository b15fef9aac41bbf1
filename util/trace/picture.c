/* Time is summed into a grid, in which neighbouring processes share a row if there are too many. */
#include "util/trace/picture.h"

#include <stdlib.h>

#include "util/common/fatal.h"
#include "util/common/text.h"

#define PATH_COLOUR "#e8590c"

enum {
	COLUMNS = 1000,
	ROWS_MAX = 256,
	/* In pixels. */
	MARGIN = 90,
	AXIS = 36,
	HEIGHT = 512,
	ROW_HEIGHT_MAX = 36,
	LABEL_SPACING = 16,
	NAMED_WIDTH = 4,
	SHADES = 5,
	TICKS = 5,
};

struct grid {
	const struct run *run;
	FILE *file;
	size_t rows;
	size_t row_height;
	/* Of the timeline. */
	uint64_t length;
	/* Rows of COLUMNS, each the part of its cell that was spent so. */
	double *waiting;
	double *on_path;
};

static const char *const shades[SHADES] = {"#eef2f6", "#c6dbef", "#86b6db", "#3f87bf", "#0b4a8b"};

static struct grid grid_of(const struct run *run, FILE *file)
{
	size_t rows = run->process_count < ROWS_MAX ? run->process_count : ROWS_MAX;

	return (struct grid){.run = run,
			     .file = file,
			     .rows = rows,
			     .row_height = HEIGHT / rows < ROW_HEIGHT_MAX ? HEIGHT / rows
									  : ROW_HEIGHT_MAX};
}

static size_t row_of(const struct grid *grid, const struct process *process)
{
	return (size_t)(process - grid->run->processes) * grid->rows / grid->run->process_count;
}

static size_t first_in_row(const struct grid *grid, size_t row)
{
	return (row * grid->run->process_count + grid->rows - 1) / grid->rows;
}

static const char *name_of_row(const struct grid *grid, size_t row)
{
	return grid->run->processes[first_in_row(grid, row)].name;
}

static size_t shade_of(double part)
{
	return part >= 1 ? SHADES - 1 : (size_t)(part * (SHADES - 1) + 0.5);
}

static size_t rows_between_labels(const struct grid *grid)
{
	return (LABEL_SPACING + grid->row_height - 1) / grid->row_height;
}

static void label_rows(const struct grid *grid)
{
	for (size_t row = 0; row < grid->rows; row += rows_between_labels(grid))
		fprintf(grid->file,
			"<text x=\"-6\" y=\"%zu\" dy=\".35em\" text-anchor=\"end\">%s</text>\n",
			row * grid->row_height + grid->row_height / 2, name_of_row(grid, row));
}

static double column_at(const struct grid *grid, uint64_t moment)
{
	double column =
		(double)(int64_t)(moment - grid->run->start) * COLUMNS / (double)grid->length;

	return column < 0 ? 0 : column > COLUMNS ? COLUMNS : column;
}

static void cover(const struct grid *grid, double *cells, const struct leg *leg, uint64_t start,
		  uint64_t end)
{
	double from = column_at(grid, start), to = column_at(grid, end);

	cells += row_of(grid, leg->trace->process) * COLUMNS;
	for (size_t column = (size_t)from; column < COLUMNS && (double)column < to; column++) {
		double left = (double)column, right = left + 1;

		cells[column] += (to < right ? to : right) - (from > left ? from : left);
	}
}

static void cover_wait(void *context, const struct leg *leg)
{
	struct grid *grid = context;

	cover(grid, grid->waiting, leg, leg->resumed - leg->communication, leg->resumed);
}

static void cover_path(void *context, const struct leg *leg)
{
	struct grid *grid = context;

	cover(grid, grid->on_path, leg, leg->resumed - leg->communication,
	      leg->resumed + leg->computation + leg->brief);
}

static void draw_waiting(const struct grid *grid, size_t row)
{
	double processes = (double)(first_in_row(grid, row + 1) - first_in_row(grid, row));
	const double *cells = grid->waiting + row * COLUMNS;

	for (size_t shade = 0; shade < SHADES; shade++) {
		fprintf(grid->file, "<path stroke=\"%s\" d=\"", shades[shade]);
		for (size_t start = 0, end; start < COLUMNS; start = end + 1) {
			for (end = start;
			     end < COLUMNS && shade_of(cells[end] / processes) == shade;)
				end++;
			if (end > start)
				fprintf(grid->file, "M%zu %zu.5h%zu", start, row, end - start);
		}
		fputs("\"/>", grid->file);
	}
	fputc('\n', grid->file);
}

/* In each column, it is in the row that has most of it. */
static void draw_path(const struct grid *grid)
{
	size_t last = SIZE_MAX;

	fputs("<path class=\"path\" fill=\"none\" stroke=\"" PATH_COLOUR
	      "\" stroke-width=\"2\" d=\"",
	      grid->file);
	for (size_t column = 0; column < COLUMNS; column++) {
		const double *cells = grid->on_path + column;
		size_t best = 0;

		for (size_t row = 1; row < grid->rows; row++)
			best = cells[row * COLUMNS] > cells[best * COLUMNS] ? row : best;
		if (cells[best * COLUMNS] <= 0)
			best = SIZE_MAX;
		else if (last == SIZE_MAX)
			fprintf(grid->file, "M%zu %zuh1", column,
				best * grid->row_height + grid->row_height / 2);
		else
			fprintf(grid->file, "V%zuh1",
				best * grid->row_height + grid->row_height / 2);
		last = best;
	}
	fputs("\"/>\n", grid->file);
}

static void name_stretch(const struct grid *grid, const struct leg *leg, bool is_wait)
{
	uint64_t length = is_wait ? leg->communication : leg->computation + leg->brief;
	uint64_t start = leg->resumed - (is_wait ? length : 0);
	double from = column_at(grid, start), width = column_at(grid, start + length) - from;

	if (width < NAMED_WIDTH)
		return;
	fprintf(grid->file,
		"<path stroke=\"" PATH_COLOUR
		"\" stroke-width=\"6\" d=\"M%.1f %zuh%.1f\"><title>%s: %.6f s %s %s",
		from, row_of(grid, leg->trace->process) * grid->row_height + grid->row_height / 2,
		width, leg->trace->process->name, seconds(length),
		is_wait ? "in" : "of computation after", leg->operation);
	if (leg->window) {
		fputs(" on ", grid->file);
		text_write_xml(grid->file, leg->window);
	}
	fputs("</title></path>\n", grid->file);
}

static void name_stretches(void *context, const struct leg *leg)
{
	name_stretch(context, leg, true);
	name_stretch(context, leg, false);
}

static uint64_t length_of(const struct run *run)
{
	uint64_t length = 1;

	for (const struct trace *trace = run->traces; trace < run->traces + run->trace_count;
	     trace++)
		if (trace->end.moment + trace->shift > run->start + length)
			length = trace->end.moment + trace->shift - run->start;
	return length;
}

static void start_picture(const struct grid *grid, const char *label, size_t width, size_t top,
			  size_t bottom)
{
	size_t height = top + grid->rows * grid->row_height + bottom;

	fprintf(grid->file,
		"<svg role=\"img\" aria-label=\"%s\" width=\"%zu\" height=\"%zu\" viewBox=\"%d -%zu %zu %zu\">\n",
		label, MARGIN + width, height, -MARGIN, top, MARGIN + width, height);
	label_rows(grid);
}

void picture_timeline(const struct summary *summary, FILE *file)
{
	const struct run *run = summary->run;
	struct grid grid = grid_of(run, file);

	grid.length = length_of(run);
	grid.waiting = allocate(grid.rows * COLUMNS, sizeof(double));
	grid.on_path = allocate(grid.rows * COLUMNS, sizeof(double));
	for (size_t i = 0; i < run->trace_count; i++)
		summary->view->walk_trace(run, &run->traces[i], cover_wait, &grid);
	summary->view->walk_path(run, cover_path, &grid);

	start_picture(&grid, "the timeline", COLUMNS + AXIS, LABEL_SPACING / 2, AXIS);
	fprintf(file,
		"<g transform=\"scale(1 %zu)\" stroke-width=\"%s\" shape-rendering=\"crispEdges\">\n",
		grid.row_height, grid.row_height < LABEL_SPACING / 2 ? "1" : ".9");
	for (size_t row = 0; row < grid.rows; row++)
		draw_waiting(&grid, row);
	fputs("</g>\n", file);
	draw_path(&grid);
	summary->view->walk_path(run, name_stretches, &grid);
	for (int tick = 0; tick <= TICKS; tick++)
		fprintf(file, "<text x=\"%d\" y=\"%zu\" text-anchor=\"middle\">%.3g s</text>\n",
			tick * COLUMNS / TICKS, grid.rows * grid.row_height + LABEL_SPACING,
			seconds(grid.length) * tick / TICKS);
	fputs("</svg>\n", file);
	free(grid.waiting);
	free(grid.on_path);
}

static void draw_cell(const struct grid *grid, size_t row, size_t column, uint64_t time,
		      uint64_t most)
{
	size_t shade = shade_of((double)time / (double)most), side = grid->row_height;

	if (!shade && side < LABEL_SPACING)
		return;
	fprintf(grid->file,
		"<rect x=\"%zu\" y=\"%zu\" width=\"%zu\" height=\"%zu\" fill=\"%s\"><title>%s waited %.6f s for %s</title></rect>\n",
		column * side, row * side, side, side, shades[shade], name_of_row(grid, row),
		seconds(time), name_of_row(grid, column));
}

void picture_matrix(const struct summary *summary, FILE *file)
{
	struct grid grid = grid_of(summary->run, file);
	uint64_t *times = allocate(grid.rows * grid.rows, sizeof(*times)), most = 1;
	size_t side = grid.rows * grid.row_height;

	for (const struct pair *pair = summary->pairs; pair < summary->pairs + summary->pair_count;
	     pair++) {
		uint64_t *time =
			&times[row_of(&grid, pair->waiter) * grid.rows + row_of(&grid, pair->peer)];

		*time += pair->time;
		most = *time > most ? *time : most;
	}
	start_picture(&grid, "who waited for whom", side + MARGIN, MARGIN, AXIS);
	fprintf(file, "<rect width=\"%zu\" height=\"%zu\" fill=\"%s\"/>\n", side, side, shades[0]);
	for (size_t cell = 0; cell < grid.rows * grid.rows; cell++)
		if (times[cell])
			draw_cell(&grid, cell / grid.rows, cell % grid.rows, times[cell], most);
	for (size_t column = 0; column < grid.rows; column += rows_between_labels(&grid))
		fprintf(file,
			"<text transform=\"rotate(-90)\" x=\"6\" y=\"%zu\" dy=\".35em\">for %s</text>\n",
			column * grid.row_height + grid.row_height / 2, name_of_row(&grid, column));
	fprintf(file, "<text y=\"%zu\">The darkest is %.3g s.</text>\n</svg>\n",
		side + LABEL_SPACING, seconds(most));
	free(times);
}
