/* Names from the program pass through text_write_xml, and the page's policy forbids scripts. */
#include "util/trace/page.h"

#include <inttypes.h>

#include "util/common/text.h"
#include "util/trace/picture.h"

static const char head[] =
	"<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
	"<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
	"<meta name=\"viewport\" content=\"width=device-width\">\n<title>Ratchet trace</title>\n<style>\n"
	"body { font: 15px/1.4 sans-serif; max-width: 1120px; margin: 2em auto; padding: 0 1em; color: #1a1a1a; background: white }\n"
	"svg { max-width: 100%; height: auto; font-size: 12px }\n"
	"table { border-collapse: collapse }\n"
	"th, td { padding: 2px 10px; text-align: right; border-bottom: 1px solid #ddd; font-variant-numeric: tabular-nums }\n"
	"th:first-child, .name { text-align: left; overflow-wrap: anywhere }\n"
	".row { display: flex; flex-wrap: wrap; gap: 1em 3em; align-items: flex-start }\n"
	".partial { background: #fff3cd; padding: .5em 1em }\n"
	"</style>\n<h1>What the job was waiting for</h1>\n";

static void write_name(FILE *file, const char *name)
{
	fputs("<td class=\"name\">", file);
	text_write_xml(file, name);
}

static void write_headline(const struct summary *summary, FILE *file)
{
	const struct table *ranks = &summary->tables[BY_RANK];

	if (summary->is_partial)
		fputs("<p class=\"partial\">This report is partial. <code>fi_ratchet_trace</code> lists the files that are cut short.</p>\n",
		      file);
	fprintf(file,
		"<p>The critical path through %zu processes takes <b>%.3f s</b>: %.1f%% computation and %.1f%% communication. ",
		summary->run->process_count, seconds(summary_elapsed(summary)),
		summary_percent(summary, summary->path.totals.computation),
		summary_percent(summary, summary->path.totals.communication));
	if (ranks->count)
		fprintf(file, "The largest share, %.1f%%, is on <b>%s</b>. ",
			summary_percent(summary, row_time(ranks->rows)), ranks->rows->name);
	fprintf(file, "%.1f%% is unexplained.</p>\n",
		summary_percent(summary, summary->unexplained));
}

static void write_table(const struct summary *summary, enum table_kind kind, FILE *file)
{
	const struct table *table = &summary->tables[kind];

	if (!table->count)
		return;
	fprintf(file, "<table>\n<tr><th>By %s<th>Share<th>Seconds\n", table_names[kind]);
	for (const struct row *row = table->rows;
	     row < table->rows + table->count && row < table->rows + ROWS_SHOWN; row++) {
		fputs("<tr>", file);
		write_name(file, row->name);
		fprintf(file, "<td>%.1f%%<td>%.6f\n", summary_percent(summary, row_time(row)),
			seconds(row_time(row)));
	}
	if (table->count > ROWS_SHOWN)
		fprintf(file, "<tr><td class=\"name\" colspan=\"3\">and %zu more\n",
			table->count - ROWS_SHOWN);
	fputs("</table>\n", file);
}

static void write_waits(const struct summary *summary, FILE *file)
{
	fputs("<h2>Who waited for whom</h2>\n<p>All waits count here, on the path or not. A dark column is a process that many waited for.</p>\n<div class=\"row\">\n",
	      file);
	picture_matrix(summary, file);
	fputs("<table>\n<tr><th>Waiting<th class=\"name\">For<th>Seconds\n", file);
	for (size_t i = 0; i < summary->pair_count && i < ROWS_SHOWN; i++) {
		fputs("<tr>", file);
		write_name(file, summary->pairs[i].waiter->name);
		write_name(file, summary->pairs[i].peer->name);
		fprintf(file, "<td>%.6f\n", seconds(summary->pairs[i].time));
	}
	fputs("</table>\n</div>\n", file);
}

static void write_addresses(const struct summary *summary, FILE *file)
{
	bool has_windows = summary->run->has_calls;

	fprintf(file,
		"<h2>The hottest elements</h2>\n<table>\n<tr><th>Target<th class=\"name\">%s<th>%s<th>Origins<th>Atomics\n",
		has_windows ? "Window" : "Key", has_windows ? "Displacement" : "Address");
	for (size_t i = 0; i < summary->address_count; i++) {
		const struct hot_address *address = &summary->addresses[i];

		fputs("<tr>", file);
		write_name(file, address->names.target);
		if (has_windows) {
			write_name(file, address->names.window);
			fprintf(file, "<td>%" PRIu64, address->place.address);
		} else {
			fprintf(file, "<td class=\"name\">%#" PRIx64 "<td>%#" PRIx64,
				address->place.key, address->place.address);
		}
		fprintf(file, "<td>%" PRIu64 "<td>%" PRIu64 "\n", address->origins,
			address->place.calls);
	}
	fputs("</table>\n", file);
}

void page_write(const struct summary *summary, FILE *file)
{
	fputs(head, file);
	write_headline(summary, file);
	fputs("<h2>The critical path</h2>\n<p>A row is darker where its process waited. The orange line is the path; point at a long stretch for what it was.</p>\n",
	      file);
	picture_timeline(summary, file);
	fputs("<div class=\"row\">\n", file);
	for (enum table_kind kind = 0; kind < TABLE_KINDS; kind++)
		write_table(summary, kind, file);
	fputs("</div>\n", file);
	if (summary->pair_count)
		write_waits(summary, file);
	if (summary->address_count)
		write_addresses(summary, file);
	fputs("</html>\n", file);
}
