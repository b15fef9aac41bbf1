/* The summary, for people and as JSON. */
#include <inttypes.h>

#include "util/common/text.h"
#include "util/trace/summary.h"

enum {
	JSON_FORMAT = 1,
	ROWS_SHOWN = 20,
};

static const char *const table_names[TABLE_KINDS] = {"rank", "operation", "rail", "actor"};

static double seconds(uint64_t time)
{
	return (double)time / 1e9;
}

static uint64_t elapsed_of(const struct summary *summary)
{
	return summary->totals.computation + summary->totals.communication;
}

static const char *target_of(const struct summary *summary, const struct hot_address *address)
{
	const struct trace *trace = run_find(summary->run, address->place.target);

	return trace ? trace->process->name : "untraced";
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
	if (summary->unrecorded)
		printf("  %.6f s of the path is in no file\n", seconds(summary->unrecorded));
	putchar('\n');
}

static void print_table(const struct summary *summary, enum table_kind kind)
{
	const struct table *table = &summary->tables[kind];

	if (!table->count)
		return;
	printf("\nBy %-13s %6s %15s %17s %9s\n", table_names[kind], "share",
	       kind == BY_RANK ? "computation, s" : "", "communication, s", "waits");
	for (size_t i = 0; i < table->count && i < ROWS_SHOWN; i++) {
		const struct row *row = &table->rows[i];

		printf("  %-14s %5.1f%%", row->name,
		       100 * seconds(row->computation + row->communication) /
			       seconds(elapsed_of(summary)));
		if (kind == BY_RANK)
			printf(" %15.6f", seconds(row->computation));
		else
			printf(" %15s", "");
		printf(" %17.6f %9" PRIu64 "\n", seconds(row->communication), row->waits);
	}
	if (table->count > ROWS_SHOWN)
		printf("  and %zu more, which --json lists\n", table->count - ROWS_SHOWN);
}

static void print_addresses(const struct summary *summary)
{
	if (summary->address_count)
		printf("\nMost contended   %18s %18s %7s %12s\n", "key", "address", "origins",
		       "atomics");
	for (size_t i = 0; i < summary->address_count; i++) {
		const struct hot_address *address = &summary->addresses[i];

		printf("  %-14s %#18" PRIx64 " %#18" PRIx64 " %7" PRIu64 " %12" PRIu64 "\n",
		       target_of(summary, address), address->place.key, address->place.address,
		       address->origins, address->place.calls);
	}
}

void summary_print(const struct summary *summary)
{
	const struct rt_path_totals *totals = &summary->totals;

	if (summary->is_partial)
		print_flaws(summary);
	printf("Traces of %zu endpoints in %zu processes", summary->run->trace_count,
	       summary->run->process_count);
	if (summary->run->earlier_count)
		printf("; %zu of earlier runs are left out", summary->run->earlier_count);
	printf("\nCritical path: %.6f s (computation %.6f s, communication %.6f s), %" PRIu64
	       " messages, %" PRIu64 " bytes\n",
	       seconds(elapsed_of(summary)), seconds(totals->computation),
	       seconds(totals->communication), totals->messages, totals->bytes);
	for (enum table_kind kind = 0; kind < TABLE_KINDS; kind++)
		print_table(summary, kind);
	print_addresses(summary);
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
			       row->process->header->rank, row->process->header->pid);
			text_write_json(stdout, row->process->header->host);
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
		       ", \"atomics\": %" PRIu64 "}",
		       i ? "," : "", target_of(summary, address), address->place.key,
		       address->place.address, address->origins, address->place.calls);
	}
	putchar(']');
}

void summary_print_json(const struct summary *summary)
{
	const struct rt_path_totals *totals = &summary->totals;

	printf("{\"format\": %d, \"partial\": %s, \"endpoints\": %zu, \"earlier_files\": %zu,\n",
	       JSON_FORMAT, summary->is_partial ? "true" : "false", summary->run->trace_count,
	       summary->run->earlier_count);
	printf(" \"elapsed\": %.9f, \"computation\": %.9f, \"communication\": %.9f, \"unrecorded\": %.9f,\n"
	       " \"messages\": %" PRIu64 ", \"bytes\": %" PRIu64,
	       seconds(elapsed_of(summary)), seconds(totals->computation),
	       seconds(totals->communication), seconds(summary->unrecorded), totals->messages,
	       totals->bytes);
	for (enum table_kind kind = 0; kind < TABLE_KINDS; kind++)
		print_json_table(&summary->tables[kind], kind);
	print_json_addresses(summary);
	print_json_flaws(summary->run);
	puts("}");
}
