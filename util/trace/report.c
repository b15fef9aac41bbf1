/* The summary, for people and as JSON. */
#include <inttypes.h>

#include "util/common/text.h"
#include "util/trace/summary.h"

enum {
	JSON_FORMAT = 1,
	PAIRS_SHOWN = 10,
	NAME_WIDTH = 24,
};

/* A program's name may hold what a terminal would obey. */
static void print_name(const char *name)
{
	int width = 0;

	for (; *name; name++) {
		putchar((unsigned char)*name < ' ' || *name == 0x7f ? '?' : *name);
		width += ((unsigned char)*name & 0xc0) != 0x80;
	}
	printf("%*s", width < NAME_WIDTH ? NAME_WIDTH - width : 0, "");
}

static void print_flaws(const struct summary *summary)
{
	const struct run *run = summary->run;

	puts("This report is partial:");
	for (size_t i = 0; i < run->trace_count; i++)
		if (run->traces[i].flaw)
			printf("  %s (%s): %s\n", run->traces[i].path, run->traces[i].process->name,
			       run->traces[i].flaw);
	if (run->headless_count)
		printf("  files that are truncated inside their headers: %zu\n",
		       run->headless_count);
	if (summary->path.unrecorded)
		printf("  %.6f s of the path is in no file\n", seconds(summary->path.unrecorded));
	putchar('\n');
}

static void print_table(const struct summary *summary, enum table_kind kind)
{
	const struct table *table = &summary->tables[kind];

	if (!table->count)
		return;
	printf("\nBy %-*s %6s %15s %17s %9s\n", NAME_WIDTH - 1, table_names[kind], "share",
	       kind == BY_RANK ? "computation, s" : "", "communication, s", "waits");
	for (size_t i = 0; i < table->count && i < ROWS_SHOWN; i++) {
		const struct row *row = &table->rows[i];

		fputs("  ", stdout);
		print_name(row->name);
		printf(" %5.1f%%", summary_percent(summary, row_time(row)));
		if (kind == BY_RANK)
			printf(" %15.6f", seconds(row->computation));
		else
			printf(" %15s", "");
		printf(" %17.6f %9" PRIu64 "\n", seconds(row->communication), row->waits);
	}
	if (table->count > ROWS_SHOWN)
		printf("  and %zu more, which --json lists\n", table->count - ROWS_SHOWN);
}

static void print_pairs(const struct summary *summary)
{
	if (summary->pair_count)
		printf("\n%-16s %-14s %12s %9s\n", "Waiting", "for", "seconds", "waits");
	for (size_t i = 0; i < summary->pair_count && i < PAIRS_SHOWN; i++) {
		const struct pair *pair = &summary->pairs[i];

		printf("  %-14s %-14s %12.6f %9" PRIu64 "\n", pair->waiter->name, pair->peer->name,
		       seconds(pair->time), pair->waits);
	}
	if (summary->pair_count > PAIRS_SHOWN)
		printf("  and %zu more, which --json lists\n", summary->pair_count - PAIRS_SHOWN);
}

static void print_elements(const struct summary *summary)
{
	if (summary->address_count)
		printf("\nMost contended   %-*s %14s %7s %12s\n", NAME_WIDTH, "window",
		       "displacement", "origins", "atomics");
	for (size_t i = 0; i < summary->address_count; i++) {
		const struct hot_address *address = &summary->addresses[i];

		printf("  %-14s ", address->names.target);
		print_name(address->names.window);
		printf(" %14" PRIu64 " %7" PRIu64 " %12" PRIu64 "\n", address->place.address,
		       address->origins, address->place.calls);
	}
}

static void print_addresses(const struct summary *summary)
{
	if (summary->address_count)
		printf("\nMost contended   %18s %18s %7s %12s\n", "key", "address", "origins",
		       "atomics");
	for (size_t i = 0; i < summary->address_count; i++) {
		const struct hot_address *address = &summary->addresses[i];

		printf("  %-14s %#18" PRIx64 " %#18" PRIx64 " %7" PRIu64 " %12" PRIu64 "\n",
		       address->names.target, address->place.key, address->place.address,
		       address->origins, address->place.calls);
	}
}

void summary_print(const struct summary *summary)
{
	const struct rt_path_totals *totals = &summary->path.totals;
	bool has_calls = summary->run->has_calls;

	if (summary->is_partial)
		print_flaws(summary);
	if (has_calls)
		printf("MPI calls of %zu ranks", summary->run->process_count);
	else
		printf("Traces of %zu endpoints in %zu processes", summary->run->trace_count,
		       summary->run->process_count);
	if (summary->run->earlier_count)
		printf("; %zu of earlier runs are left out", summary->run->earlier_count);
	printf("\nCritical path: %.6f s (computation %.6f s, communication %.6f s), ",
	       seconds(summary_elapsed(summary)), seconds(totals->computation),
	       seconds(totals->communication));
	if (has_calls)
		printf("%" PRIu64 " steps between ranks\n", totals->messages);
	else
		printf("%" PRIu64 " messages, %" PRIu64 " bytes\n", totals->messages,
		       totals->bytes);
	if (!has_calls && !summary_elapsed(summary))
		puts("The endpoints traced no operation. Calls on a mapped region's handle leave no record.");
	printf("Unexplained: %.1f%%\n", summary_percent(summary, summary->unexplained));
	for (enum table_kind kind = 0; kind < TABLE_KINDS; kind++)
		print_table(summary, kind);
	print_pairs(summary);
	if (has_calls)
		print_elements(summary);
	else
		print_addresses(summary);
}

static void print_json_pairs(const struct summary *summary)
{
	printf(",\n \"waits\": [");
	for (const struct pair *pair = summary->pairs; pair < summary->pairs + summary->pair_count;
	     pair++)
		printf("%s\n  {\"waiter\": \"%s\", \"peer\": \"%s\", \"seconds\": %.9f, \"waits\": %" PRIu64
		       "}",
		       pair > summary->pairs ? "," : "", pair->waiter->name, pair->peer->name,
		       seconds(pair->time), pair->waits);
	putchar(']');
}

static void print_json_table(const struct table *table, enum table_kind kind)
{
	printf(",\n \"by_%s\": [", table_names[kind]);
	for (size_t i = 0; i < table->count; i++) {
		const struct row *row = &table->rows[i];

		printf("%s\n  {\"name\": ", i ? "," : "");
		text_write_json(stdout, row->name);
		if (row->process) {
			printf(", \"rank\": %d, \"pid\": %" PRIu64 ", \"host\": ",
			       row->process->rank, row->process->pid);
			text_write_json(stdout, row->process->host);
			printf(", \"computation\": %.9f", seconds(row->computation));
		}
		printf(", \"communication\": %.9f, \"waits\": %" PRIu64 "}",
		       seconds(row->communication), row->waits);
	}
	putchar(']');
}

static void print_json_flaws(const struct run *run)
{
	size_t count = 0;

	printf(",\n \"headless_files\": %zu, \"flaws\": [", run->headless_count);
	for (size_t i = 0; i < run->trace_count; i++) {
		if (!run->traces[i].flaw)
			continue;
		printf("%s\n  {\"file\": ", count++ ? "," : "");
		text_write_json(stdout, run->traces[i].path);
		printf(", \"flaw\": \"%s\"}", run->traces[i].flaw);
	}
	putchar(']');
}

/* Keys and addresses are strings, since JSON's readers round large numbers. */
static void print_json_addresses(const struct summary *summary)
{
	printf(",\n \"addresses\": [");
	for (size_t i = 0; i < summary->address_count; i++) {
		const struct hot_address *address = &summary->addresses[i];

		printf("%s\n  {\"target\": \"%s\", \"key\": \"0x%" PRIx64
		       "\", \"address\": \"0x%" PRIx64 "\", \"origins\": %" PRIu64
		       ", \"atomics\": %" PRIu64,
		       i ? "," : "", address->names.target, address->place.key,
		       address->place.address, address->origins, address->place.calls);
		if (address->names.window) {
			printf(", \"displacement\": %" PRIu64 ", \"window\": ",
			       address->place.address);
			text_write_json(stdout, address->names.window);
		}
		putchar('}');
	}
	putchar(']');
}

void summary_print_json(const struct summary *summary)
{
	const struct rt_path_totals *totals = &summary->path.totals;

	printf("{\"format\": %d, \"partial\": %s, \"endpoints\": %zu, \"earlier_files\": %zu,\n",
	       JSON_FORMAT, summary->is_partial ? "true" : "false", summary->run->trace_count,
	       summary->run->earlier_count);
	printf(" \"elapsed\": %.9f, \"computation\": %.9f, \"communication\": %.9f, \"unrecorded\": %.9f,\n"
	       " \"messages\": %" PRIu64 ", \"bytes\": %" PRIu64,
	       seconds(summary_elapsed(summary)), seconds(totals->computation),
	       seconds(totals->communication), seconds(summary->path.unrecorded), totals->messages,
	       totals->bytes);
	printf(", \"unexplained\": %.9f, \"view\": \"%s\"", seconds(summary->unexplained),
	       summary->run->has_calls ? "calls" : "endpoints");
	for (enum table_kind kind = 0; kind < TABLE_KINDS; kind++)
		print_json_table(&summary->tables[kind], kind);
	print_json_pairs(summary);
	print_json_addresses(summary);
	print_json_flaws(summary->run);
	puts("}");
}
