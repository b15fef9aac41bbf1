/* Writes a program as a standalone C file that needs only libfabric, for a bug report. */
#include "util/program/source.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "util/check/programs/docket.h"
#include "util/common/clock.h"
#include "util/common/text.h"

SOURCE_EMBED(standalone_sides, "util/check/programs/standalone/sides.h");
SOURCE_EMBED(standalone_connected, "util/check/programs/standalone/connected.h");
SOURCE_EMBED(standalone_connectionless, "util/check/programs/standalone/connectionless.h");
SOURCE_EMBED(standalone_calls, "util/check/programs/standalone/calls.h");
SOURCE_EMBED(standalone_named, "util/check/programs/standalone/named.h");

#define USAGE \
	"Build it with: cc -O2 -pthread FILE.c -lfabric -lm\n" \
	"It runs on one machine, for 10 s or as many as its argument says. It exits with 1 on the failure,\n" \
	"and otherwise with 0. The calls are at the end."
#define LINE(indent, ...) source_write_line(page->file, indent, __VA_ARGS__)

struct page {
	FILE *file;
	const struct options *options;
	const struct terms *terms;
	const struct program *program;
	struct model model;
	struct buffers buffers[STEPS_MAX];
	bool may_fail;
	bool has_own_calls;
	uint32_t origin_processes;
	/* Servers that are processes of their own. */
	uint32_t server_processes;
};

struct words {
	char text[256];
};

static struct words flag_words(uint64_t flags, enum fi_type type)
{
	struct words words = {"0"};
	size_t length = 0;

	for (const char *letter = flags ? fi_tostr(&flags, type) : "";
	     *letter && length + 3 < sizeof(words.text); letter++)
		length +=
			(size_t)sprintf(words.text + length, *letter == ',' ? " |" : "%c", *letter);
	return words;
}

/* The numbers of libfabric 2.x have no names in older headers. */
static struct words pair_words(int datatype, int op)
{
	struct words words;
	int length = datatype < REFERENCE_FLOAT16
			     ? sprintf(words.text, "%s, ", fi_tostr(&datatype, FI_TYPE_ATOMIC_TYPE))
			     : sprintf(words.text, "%d /* %s */, ", datatype,
				       reference_datatype_name(datatype));

	if (op < REFERENCE_DIFF)
		sprintf(words.text + length, "%s", fi_tostr(&op, FI_TYPE_ATOMIC_OP));
	else
		sprintf(words.text + length, "%d /* FI_DIFF */", op);
	return words;
}

static struct words buffer_at(size_t offset)
{
	struct words words;

	sprintf(words.text, "buffers + %zu", offset);
	return words;
}

static uint32_t side_of(const struct page *page, const struct step *step)
{
	uint32_t rank = terms_rank_of(page->terms, step->origin);

	return rank ? page->terms->server_count + (page->terms->races ? rank - 1 : step->origin)
		    : 0;
}

static void write_directions(struct page *page)
{
	const struct program *program = page->program;
	bool checks = page->terms->features & FEATURE_ENTRY_FLAGS;

	fprintf(page->file, "#define CHECKS_FLAGS %d\n#define WRONG_DIRECTIONS ", checks);
	for (const struct step *step = program->steps;
	     checks && step < program->steps + program->step_count; step++)
		fputs(step->call == CALL_PLAIN	   ? "FI_READ, "
		      : step->op == FI_ATOMIC_READ ? "FI_WRITE, "
						   : "UINT64_MAX, ",
		      page->file);
	LINE(0, "%s", checks ? "" : "0");
}

static void write_provider(FILE *file, const struct options *options, const struct terms *terms)
{
	fputs("\n#define PROVIDER ", file);
	source_write_string(file, options->provider);
	fputs("\n#define SOURCE ", file);
	source_write_string(file, options->source);
	source_write_line(file, 0, "\n#define SOURCE_FLAGS %s",
			  options->source ? "FI_SOURCE" : "0");
	source_write_line(file, 0, "#define ENDPOINT_TYPE %s",
			  terms->is_connected ? "FI_EP_MSG" : "FI_EP_RDM");
	source_write_line(
		file, 0,
		"#define DOMAIN_HINTS .threading = %s, .data_progress = %s, .resource_mgmt = %s",
		terms->threading == FI_THREAD_SAFE ? "FI_THREAD_SAFE" : "FI_THREAD_DOMAIN",
		terms->progress == FI_PROGRESS_AUTO ? "FI_PROGRESS_AUTO"
		: terms->progress		    ? "FI_PROGRESS_MANUAL"
						    : "0",
		terms->resource_management ? "FI_RM_ENABLED" : "0");
	source_write_line(file, 0, "#define TIMEOUT %g", (double)options->plan.timeout / SECOND);
}

static void write_prelude(FILE *file, const struct terms *terms)
{
	source_write_line(file, 0, "\n%s\n%s\n%s", standalone_sides,
			  terms->is_connected ? standalone_connected : standalone_connectionless,
			  standalone_calls);
}

static void write_settings(struct page *page)
{
	const struct terms *terms = page->terms;
	const struct program *program = page->program;
	uint32_t ports =
		terms->races ? page->origin_processes : page->origin_processes * terms->port_count;

	write_provider(page->file, page->options, terms);
	write_directions(page);
	LINE(0, "#define PACE %s",
	     terms->races		       ? "racing_pace()"
	     : (program->manner & MANNER_LAZY) ? "NAPPING"
					       : "POLLING");
	LINE(0, "enum { SERVERS = %u, SIDES = %u, PARTIES = %u, PROCESSES = %u, CALLS = %u };",
	     terms->server_count, terms->server_count + ports, 1 + page->origin_processes,
	     1 + page->origin_processes + page->server_processes, program->step_count);
	LINE(0, "enum { MAY_FAIL = %d, HAS_OWN_CALLS = %d, BATCH = %zu, NAPS = %d };",
	     page->may_fail, page->has_own_calls, program_batch(program),
	     !!(program->manner & MANNER_SLEEPY));
	write_prelude(page->file, terms);
	LINE(0, "static _Alignas(64) uint8_t buffers[%zu];\nstatic int shared_file = -1;\n",
	     page->buffers[program->step_count - 1].end);
	LINE(0,
	     "#define RANGE(server, vector, offset, count) \\\n\t(struct fi_rma_ioc){shared->vectors[server][vector].addr + (offset), count, shared->vectors[server][vector].key}");
}

static void write_opening(struct page *page, const char *index, const struct wish *wish,
			  const char *host, const char *domain)
{
	static const char *const formats[] = {"CONTEXT", "CONTEXT", "MSG", "DATA", "TAGGED"};
	static const char *const counted[] = {[COUNT_NOTHING] = "0",
					      [COUNT_APART] = "FI_WRITE, FI_READ",
					      [COUNT_TOGETHER] = "FI_WRITE | FI_READ",
					      [COUNT_WRITES] = "FI_WRITE",
					      [COUNT_ARRIVALS] = "FI_REMOTE_WRITE, FI_REMOTE_READ"};

	LINE(1, "sides[%s] = (struct side){\n\t\t.caps = %s,", index,
	     flag_words(wish->caps, FI_TYPE_CAPS).text);
	LINE(2, ".orders = %s,", flag_words(wish->orders, FI_TYPE_MSG_ORDER).text);
	if (wish->is_strict || wish->queues.binding || wish->queues.are_shared)
		LINE(2, ".comp_order = %#x, .binding = %d, .is_twin = %d,",
		     wish->is_strict ? OLD_ORDER_STRICT : 0, wish->queues.binding,
		     wish->queues.are_shared);
	LINE(2, ".%s_flags = %s,", wish->has_late_flags ? "late" : "op",
	     flag_words(wish->op_flags, FI_TYPE_OP_FLAGS).text);
	LINE(2, ".bind_flags = %s,", wish->queues.is_selective ? "FI_SELECTIVE_COMPLETION" : "0");
	LINE(2, ".counted = {%s},", counted[wish->queues.counting]);
	LINE(2, ".cq_attr = {.size = %zu, .format = FI_CQ_FORMAT_%s, .wait_obj = %s},",
	     wish->queues.size ? wish->queues.size : ENDPOINT_QUEUE_SIZE,
	     formats[wish->queues.format], wish->queues.wait ? "FI_WAIT_UNSPEC" : "FI_WAIT_NONE");
	fputs("\t\t.domain_name = ", page->file);
	source_write_string(page->file, domain);
	LINE(0, ",\n\t\t.host = %s,\n\t};\n\topen_side(%s);", host, index);
}

static void write_range(struct page *page, uint32_t index, size_t range)
{
	const struct step *step = &page->program->steps[index];
	struct fi_rma_ioc aim =
		step_aim(page->program, step, range, (struct zone_address){.wrong_bits = 0x55});
	bool is_wrapped = step->wrong == WRONG_WRAP && range + 1 == step->range_count;

	LINE(2, "ranges[%zu] = RANGE(%u, %u, %" PRId64 ", %zu);", range,
	     terms_server_of(page->terms, page->program, step), step->ranges[range].zone,
	     is_wrapped ? 0 : (int64_t)aim.addr, aim.count);
	if (is_wrapped)
		LINE(2, "ranges[%zu].addr = %#" PRIx64 ";", range, aim.addr);
	if (aim.key)
		LINE(2, "ranges[%zu].key ^= %#" PRIx64 ";", range, aim.key);
}

static void write_arguments(struct page *page, uint32_t index)
{
	static const char *const names[LIST_COUNT] = {"operands", "compares", "results"};
	const struct step *step = &page->program->steps[index];
	const struct buffers *buffers = &page->buffers[index];

	for (enum list list = 0; list < LIST_COUNT; list++) {
		for (size_t i = 0; i < buffers->piece_counts[list]; i++)
			fprintf(page->file, "%s{%s, %u}%s",
				i ? ", "
				  : (fprintf(page->file, "\t\tstruct fi_ioc %s[] = {", names[list]),
				     ""),
				(step->flags & STEP_BARE) && step->op == FI_ATOMIC_READ &&
						list == LIST_OPERANDS
					? "NULL"
					: buffer_at(buffers->pieces[list][i].offset).text,
				buffers->pieces[list][i].count,
				i + 1 == buffers->piece_counts[list] ? "};\n" : "");
	}
	LINE(2, "struct fi_rma_ioc ranges[%u];\n", step->range_count);
	for (size_t i = 0; i < step->range_count; i++)
		write_range(page, index, i);
}

static void write_function(struct page *page, uint32_t index, const char *context)
{
	static const char *const simple[CALL_CLASSES] = {
		"", "results->addr, *side->descs, ",
		"compares->addr, *side->descs, results->addr, *side->descs, "};
	const struct step *step = &page->program->steps[index];
	const size_t *counts = page->buffers[index].piece_counts;
	uint32_t server = terms_server_of(page->terms, page->program, step);
	struct words pair = pair_words(step_zone(page->program, step)->datatype, step->op);
	char lists[128] = "";

	if (step->call == CALL_COMPARE)
		sprintf(lists, "compares, side->descs, %zu, ", counts[LIST_COMPARES]);
	if (step->call != CALL_PLAIN)
		sprintf(lists + strlen(lists), "results, side->descs, %zu, ", counts[LIST_RESULTS]);
	fprintf(page->file, "\t\t     %s(side->ep, ", step_function(step));
	if (step->form == FORM_MESSAGE)
		LINE(0, "&message, %s%s));", lists,
		     flag_words(step_flags(page->terms, page->program, index), FI_TYPE_OP_FLAGS)
			     .text);
	else if (step->form == FORM_INJECT)
		LINE(0,
		     "operands->addr, operands->count, side->peers[%u], ranges->addr, ranges->key, %s));",
		     server, pair.text);
	else if (step->form == FORM_VECTOR)
		LINE(0,
		     "operands, side->descs, %zu, %sside->peers[%u], ranges->addr, ranges->key, %s, %s));",
		     counts[LIST_OPERANDS], lists, server, pair.text, context);
	else
		LINE(0,
		     "operands->addr, operands->count, *side->descs, %sside->peers[%u], ranges->addr, ranges->key, %s, %s));",
		     simple[step->call], server, pair.text, context);
}

static void write_operands(struct page *page, uint32_t index, bool is_check)
{
	const struct buffers *buffers = &page->buffers[index];
	int datatype = step_zone(page->program, &page->program->steps[index])->datatype;

	for (enum list list = 0; list < LIST_RESULTS; list++)
		for (const struct piece *piece = buffers->pieces[list];
		     piece < buffers->pieces[list] + buffers->piece_counts[list]; piece++)
			if (piece->count)
				(is_check ? source_write_operand_check : source_write_fill)(
					page->file, 1, page->program, datatype,
					buffer_at(piece->offset).text,
					page->model.lists[index][list] +
						piece->first * value_size(datatype),
					piece->count);
}

static void write_reclaiming(struct page *page, uint32_t index, const struct verdict *verdict)
{
	const struct buffers *buffers = &page->buffers[index];
	size_t size = value_size(step_zone(page->program, &page->program->steps[index])->datatype);

	if (!strcmp(verdict->diagnosis, "changed-operand"))
		write_operands(page, index, true);
	for (enum list list = 0; list < LIST_RESULTS; list++)
		for (const struct piece *piece = buffers->pieces[list];
		     piece < buffers->pieces[list] + buffers->piece_counts[list]; piece++)
			if (piece->count)
				LINE(1, "memset(%s, 0xa5, %zu); /* ours again */",
				     buffer_at(piece->offset).text, piece->count * size);
}

static void write_call(struct page *page, uint32_t index, const struct verdict *verdict)
{
	const struct step *step = &page->program->steps[index];
	bool has_entry = step_has_entry(page->terms, step);
	uint32_t server = terms_server_of(page->terms, page->program, step);
	char context[32] = "NULL";

	if (has_entry || !(step->flags & STEP_BARE))
		sprintf(context, "&calls[%u]", index);
	if (step->wrong == WRONG_CLOSED)
		LINE(1,
		     "meet(1, POLLING); /* the target closes the region */\n\tmeet(1, POLLING);");
	LINE(1, "{%s%s%s", step->wrong ? " /* " : "", step->wrong ? wrong_words[step->wrong] : "",
	     step->wrong ? " */" : "");
	write_arguments(page, index);
	if (step->form == FORM_MESSAGE)
		LINE(2,
		     "struct fi_msg_atomic message = {operands, sides[%u].descs, %zu, sides[%u].peers[%u], ranges, %u, %s, %s, 0};",
		     side_of(page, step), page->buffers[index].piece_counts[LIST_OPERANDS],
		     side_of(page, step), server, step->range_count,
		     pair_words(step_zone(page->program, step)->datatype, step->op).text, context);
	LINE(2, "POST(%u, %u, %u, %d, %s,", index, side_of(page, step), server,
	     step->call != CALL_PLAIN,
	     has_entry			 ? "AWAITS_ENTRY"
	     : step->form == FORM_INJECT ? "DONE"
					 : "AWAITS_COUNT");
	write_function(page, index, context);
	if (step->form == FORM_MESSAGE || step->form == FORM_VECTOR)
		LINE(2,
		     "explicit_bzero(operands, sizeof(operands));\n\t\texplicit_bzero(ranges, sizeof(ranges));%s%s",
		     step->call == CALL_COMPARE
			     ? "\n\t\texplicit_bzero(compares, sizeof(compares));"
			     : "",
		     step->call != CALL_PLAIN ? "\n\t\texplicit_bzero(results, sizeof(results));"
					      : "");
	LINE(1, "}");
	if (step_is_injected(page->terms, step))
		write_reclaiming(page, index, verdict);
}

/* It adds nothing, to the word in which the first zone begins. */
static void write_next_call(struct page *page, uint32_t index)
{
	LINE(1,
	     "POST(%u, %u, 0, 1, AWAITS_ENTRY, fi_fetch_atomic(side->ep, memset(buffers, 0, 8), 1, *side->descs, buffers + 8, *side->descs, side->peers[0], shared->vectors[0][0].addr & ~7ull, shared->vectors[0][0].key, FI_UINT64, FI_SUM, call));",
	     index, side_of(page, &page->program->steps[index]));
	LINE(1, "if (!await(%u))\n\t\tFAIL(\"the valid call after call %u failed too\");", index,
	     index);
}

static void write_awaiting(struct page *page, uint32_t index, const struct verdict *verdict)
{
	const struct step *step = &page->program->steps[index];
	const struct buffers *buffers = &page->buffers[index];

	if (step->wrong) {
		LINE(1, "if (await(%u))\n\t\tFAIL(\"call %u succeeded\");", index, index);
		if (!strcmp(verdict->diagnosis, "inherited-error"))
			write_next_call(page, index);
		return;
	}
	if (page->may_fail)
		LINE(1,
		     "if (!await(%u)) {\n\t\tshared->balance = 1; /* the memory is now unknown */\n\t\treturn NULL;\n\t}",
		     index);
	else
		LINE(1, "await(%u);", index);
	for (const struct piece *piece = buffers->pieces[LIST_RESULTS];
	     piece < buffers->pieces[LIST_RESULTS] + buffers->piece_counts[LIST_RESULTS]; piece++) {
		if (!piece->count)
			continue;
		source_write_result_check(page->file, 1, &page->model, index,
					  buffer_at(piece->offset).text, piece->first,
					  piece->count);
		LINE(1, "memset(%s, 0xa5, %zu);", buffer_at(piece->offset).text,
		     piece->count * value_size(step_zone(page->program, step)->datatype));
	}
	if (!step_is_injected(page->terms, step))
		write_reclaiming(page, index, verdict);
}

/* The calls of one origin of a race, or all those of a serial program. */
static void write_origin(struct page *page, uint32_t origin, const struct verdict *verdict)
{
	const struct program *program = page->program;
	uint32_t settled = 0;

	LINE(0, "\nstatic void *make_calls_%u(void *unused)\n{\n\t(void)unused;", origin);
	for (uint32_t i = 0; i < program->step_count; i++) {
		if (page->terms->races && program->steps[i].origin != origin)
			continue;
		LINE(1, "memset(%s, 0xa5, %zu);", buffer_at(page->buffers[i].start).text,
		     page->buffers[i].end - page->buffers[i].start);
		write_operands(page, i, false);
	}
	for (uint32_t i = 0; i <= program->step_count; i++) {
		const struct step *step = &program->steps[i];

		if (i == program->step_count && page->terms->races &&
		    terms_rank_of(page->terms, origin))
			LINE(1, "poll_sides();\n\tshared->posters++;");
		for (; settled <
		       (i == program->step_count || step->wrong == WRONG_CLOSED ? i : step->awaits);
		     settled++)
			if (!page->terms->races || program->steps[settled].origin == origin)
				write_awaiting(page, settled, verdict);
		if (i < program->step_count && (!page->terms->races || step->origin == origin))
			write_call(page, i, verdict);
	}
	if (!page->terms->races && !page->may_fail)
		LINE(1, "expect(\"the origin's memory\", buffers, sizeof(buffers), \"a5\");");
	LINE(1, "return NULL;\n}");
}

/* One round at a rank that makes calls. Its ports are sides from `first` on. */
static void write_round(struct page *page, uint32_t rank, uint32_t first, uint32_t ports)
{
	uint32_t origins[2], count = 0;

	for (uint32_t origin = 0;
	     origin < (page->terms->races ? terms_count_origins(page->terms) : 1); origin++)
		if (terms_rank_of(page->terms, origin) == rank)
			origins[count++] = origin;
	for (uint32_t i = 0; (page->program->manner & MANNER_HIGH_COUNTS) && i < ports; i++)
		LINE(2,
		     "for (int i = 0; i < 2 && sides[%u].counters[i]; i++)\n\t\t\tfi_cntr_set(sides[%u].counters[i], sides[%u].posted[i] = %#" PRIx64
		     ");",
		     first + i, first + i, first + i, HIGH_COUNT);
	if (page->program->manner & MANNER_NEW_ADDRESSES)
		LINE(2, "renew_addresses(&sides[%u]);", first);
	if (page->terms->races)
		LINE(2, "for (int lap = 0; lap < %u; lap++) {", page->program->laps);
	if (count > 1)
		LINE(3,
		     "pthread_t thread;\n\n\t\t\tpthread_create(&thread, NULL, make_calls_%u, NULL);",
		     origins[1]);
	if (count)
		LINE(2 + page->terms->races, "make_calls_%u(NULL);%s", origins[0],
		     count > 1 ? "\n\t\t\tpthread_join(thread, NULL);" : "");
	if (page->terms->races)
		LINE(2, "}");
	for (uint32_t i = 0; i < ports; i++)
		LINE(2, "await_counts(&sides[%u]);", first + i);
	if (page->program->rule == RULE_BALANCE)
		LINE(2, "shared->balance += atomic_exchange(&balance, 0);");
}

static const char *domain_of(const struct page *page, uint32_t index)
{
	const struct options *options = page->options;

	return options->domain_name_count
		       ? options->domain_names[index % options->domain_name_count]
		       : NULL;
}

static void write_origin_process(struct page *page, uint32_t rank)
{
	const struct terms *terms = page->terms;
	uint32_t first = terms->server_count + rank - 1,
		 ports = terms->races ? 1 : terms->port_count;
	const char *pace = program_is_loose(page->program) || terms->races ? "POLLING" : "AWAY";
	char index[16], host[32];

	LINE(0, "\nstatic void origin_%u(int process)\n{\n\t(void)process;", rank);
	for (uint32_t i = 0; i < ports; i++) {
		sprintf(index, "%u", first + i);
		sprintf(host,
			i && (terms->ports[i].traits & (TRAIT_SIBLING | TRAIT_TWIN)) ? "&sides[%u]"
										     : "NULL",
			first + i - 1);
		write_opening(page, index, &terms->ports[i].wish, host, domain_of(page, 0));
		if (terms->ports[i].is_strict && !terms->races && !page->may_fail)
			LINE(1, "sides[%s].is_strict = 1;", index);
	}
	LINE(1, "introduce();");
	for (uint32_t i = 0; i < ports; i++)
		LINE(1, "give_buffers(&sides[%u], buffers, sizeof(buffers));", first + i);
	LINE(1, "do {\n\t\tmeet(1, POLLING);");
	write_round(page, rank, first, ports);
	if (!(terms->features & FEATURE_TARGET_COUNTERS))
		LINE(2, "meet(1, %s);", pace);
	LINE(2, "meet(1, %s);\n\t} while (!MAY_FAIL);\n}",
	     terms->features & FEATURE_TARGET_COUNTERS ? "POLLING" : pace);
}

/* Each memory is one region. In a race every server has the first one's memories. */
static void write_server(struct page *page, uint32_t index, bool is_alone)
{
	const struct terms *terms = page->terms;
	size_t size = terms->lead + recipe_memory_size(&terms->recipe);
	uint32_t owner = terms->races && !is_alone ? 0 : index;
	char name[16];

	sprintf(name, "%u", index);
	write_opening(page, name, &terms->server_wish,
		      index && terms->arrangement == SERVERS_ENDPOINTS ? "sides" : "NULL",
		      domain_of(page, terms->races && terms->arrangement != SERVERS_ENDPOINTS
					      ? index
					      : 0));
	for (uint32_t kind = 0; kind < MEMORY_KINDS; kind++) {
		bool is_used = false;

		for (uint32_t i = 0; i < page->program->zone_count; i++) {
			const struct zone *zone = &page->program->zones[i];

			if (zone->memory != kind || (!terms->races && zone->target != index))
				continue;
			if (!is_used && owner == index)
				LINE(1, "uint8_t *memory_%u_%u = map(%zu, %s, shared_file);", index,
				     kind, size + (size_t)index * 4096,
				     kind || page->server_processes ? "MAP_SHARED" : "MAP_PRIVATE");
			if (!is_used)
				LINE(1,
				     "struct fid_mr *region_%u_%u = enroll(&sides[%u], memory_%u_%u, %zu, FI_REMOTE_READ | FI_REMOTE_WRITE, %u);",
				     index, kind, index, owner, kind, size,
				     1 + index * MEMORY_KINDS + kind);
			LINE(1, "publish(%u, %u, region_%u_%u, memory_%u_%u, %" PRIu64 ");", index,
			     i, index, kind, owner, kind, terms->lead + zone->offset);
			if (!is_used && (terms->features & FEATURE_REGION_COUNTER))
				LINE(1,
				     "TRY(fi_cntr_open(sides->domain, &(struct fi_cntr_attr){0}, sides->counters, NULL));\n\tTRY(fi_mr_bind(region_0_0, &sides->counters[0]->fid, FI_REMOTE_WRITE));");
			is_used = true;
		}
	}
}

static struct words zone_words(const struct page *page, const struct zone *zone)
{
	struct words words;

	sprintf(words.text, "memory_%u_%u + %" PRIu64, zone->target, zone->memory,
		page->terms->lead + zone->offset);
	return words;
}

static void write_setting_of_zones(struct page *page)
{
	for (uint32_t i = 0; i < page->program->zone_count; i++) {
		const struct zone *zone = &page->program->zones[i];

		source_write_zone_fill(page->file, 2, &page->model, i, zone_words(page, zone).text);
		if (!zone->rights || !zone->count)
			continue;
		LINE(2, "struct fid_mr *own_%u = enroll(&sides[%u], %s, %zu, %s, %#" PRIx64 ");", i,
		     zone->target, zone_words(page, zone).text, zone_bytes(zone),
		     flag_words(zone_access(zone), FI_TYPE_CAPS).text, zone_key(page->terms, i));
		LINE(2, "publish(%u, %u, own_%u, %s, 0);", zone->target, i, i,
		     zone_words(page, zone).text);
	}
}

static void write_arrivals(struct page *page)
{
	const struct program *program = page->program;

	for (const struct step *step = program->steps; step < program->steps + program->step_count;
	     step++)
		for (int is_read = 0; is_read < 2; is_read++)
			if (step_arrives_as(page->terms, step, is_read))
				LINE(2, "sides[%u].posted[%d]++;", step_zone(program, step)->target,
				     is_read);
	LINE(2, "for (int i = 0; i < SERVERS; i++)\n\t\t\tawait_counts(&sides[i]);");
}

static void write_judging(struct page *page)
{
	const struct program *program = page->program;
	bool is_loose =
		program_is_loose(program) && !(page->terms->features & FEATURE_TARGET_COUNTERS);

	if (page->may_fail)
		LINE(2, "if (shared->balance) {\n\t\t\tmeet(1, POLLING);\n\t\t\treturn;\n\t\t}");
	if (is_loose)
		LINE(2,
		     "mismatches = 1; /* some calls may still be on their way */\n\t\tfor (double start = now(); mismatches; poll_sides()) {\n"
		     "\t\t\tis_patient = now() - start < TIMEOUT;\n\t\t\tmismatches = 0;");
	for (uint32_t i = 0; i < program->zone_count; i++) {
		bool is_unknown = false;

		for (const struct step *step = program->steps;
		     step < program->steps + program->step_count; step++)
			is_unknown |= step->wrong && step->ranges[0].zone == i &&
				      step_may_apply_in_part(step);
		source_write_guard_check(page->file, 2 + is_loose, program, i,
					 zone_words(page, &program->zones[i]).text);
		if (!is_unknown)
			source_write_zone_check(page->file, 2 + is_loose, &page->model, i,
						zone_words(page, &program->zones[i]).text);
	}
	if (is_loose)
		LINE(2, "}");
	if (program->rule == RULE_BALANCE)
		LINE(2,
		     "if (atomic_exchange(&balance, 0) + atomic_exchange(&shared->balance, 0))\n\t\t\tFAIL(\"the values seen are not those that were left\");");
	for (uint32_t i = 0; i < program->zone_count && !page->may_fail; i++)
		if (program->zones[i].rights && program->zones[i].count)
			LINE(2, "TRY(fi_close(&own_%u->fid));", i);
}

static void write_target(struct page *page)
{
	const struct terms *terms = page->terms;
	const struct program *program = page->program;

	for (uint32_t i = 1; i <= page->server_processes; i++) {
		LINE(0, "\nstatic void server_%u(int process)\n{\n\t(void)process;", i);
		write_server(page, i, true);
		LINE(1, "introduce();\n\tserve(&sides[%u]);\n}", i);
	}
	LINE(0, "\nstatic void target(int process)\n{\n\t(void)process;");
	for (uint32_t i = 0; i < terms->server_count - page->server_processes; i++)
		write_server(page, i, false);
	LINE(1, "introduce();%s",
	     page->has_own_calls ? "\n\tgive_buffers(sides, buffers, sizeof(buffers));" : "");
	for (uint32_t i = terms->arrangement != SERVERS_THREADS;
	     terms->races && i < terms->server_count - page->server_processes; i++)
		LINE(1,
		     "sides[%u].has_thread = %d;\n\tpthread_create(&(pthread_t){0}, NULL, serve, &sides[%u]);",
		     i, i > 0, i);
	LINE(1, "%sdo {", terms->arrangement >= SERVERS_ENDPOINTS ? "bind_processor(0);\n\t" : "");
	write_setting_of_zones(page);
	if (terms->races)
		LINE(2, "shared->posters = 0;\n\t\tshared->release = now() + 0.003;");
	LINE(2, "meet(1, AWAY);");
	for (const struct step *step = program->steps; step < program->steps + program->step_count;
	     step++)
		if (step->wrong == WRONG_CLOSED)
			LINE(2,
			     "meet(1, POLLING);\n\t\tTRY(fi_close(&own_%u->fid));\n\t\tmeet(1, POLLING);",
			     step->ranges[0].zone);
	if (page->has_own_calls && terms->races)
		LINE(2, "do\n\t\t\tpause_for(PACE);\n\t\twhile (is_held());");
	if (page->has_own_calls)
		write_round(page, 0, 0, 1);
	if (terms->features & FEATURE_TARGET_COUNTERS)
		write_arrivals(page);
	else
		LINE(2, "meet(1, PACE);");
	write_judging(page);
	LINE(2, "shared->rounds++;\n\t\tmeet(1, POLLING);\n\t} while (!MAY_FAIL);\n}");
}

static void write_main(struct page *page)
{
	LINE(0, "\nint main(int argc, char **argv)\n{");
	fputs("\tstatic void (*const functions[])(int) = {target", page->file);
	for (uint32_t i = 1; i <= page->origin_processes; i++)
		fprintf(page->file, ", origin_%u", i);
	for (uint32_t i = 1; i <= page->server_processes; i++)
		fprintf(page->file, ", server_%u", i);
	LINE(0, "};\n");
	if (page->server_processes)
		LINE(1,
		     "shared_file = memfd_create(\"target\", 0);\n\tTRY(ftruncate(shared_file, %zu));",
		     recipe_memory_size(&page->terms->recipe));
	LINE(1,
	     "unsetenv(\"FI_PROVIDER\");\n\treturn supervise(functions, argc > 1 ? strtod(argv[1], NULL) : 10);\n}");
}

static void write_start(FILE *file, const struct options *options, const struct program *program,
			const struct verdict *verdict)
{
	char *subject = text_format("libfabric's provider %s, as fi_ratchet_check %s found it:",
				    options->provider, RATCHET_VERSION);

	source_write_start(file, program, subject, verdict, USAGE);
	free(subject);
}

void docket_write_source(FILE *file, const struct docket *docket, const struct options *options,
			 const struct verdict *verdict)
{
	static struct page page;
	const struct terms *terms = page.terms = &docket->terms;
	const struct program *program = page.program = &docket->shrinker.best;

	page.file = file;
	page.options = options;
	page.may_fail = program_may_fail(terms, program);
	page.has_own_calls = terms->features & FEATURE_OWN_CALLS;
	page.origin_processes = terms->races ? terms->ranks - 1 : !page.has_own_calls;
	page.server_processes =
		terms->arrangement == SERVERS_PROCESSES ? terms->server_count - 1 : 0;
	model_start(&page.model, program);
	model_advance(&page.model, program->step_count);
	for (uint32_t i = 0; i < program->step_count; i++) {
		step_lay_out(program, &program->steps[i], i ? page.buffers[i - 1].end : 0,
			     &page.buffers[i]);
		if (terms->races)
			model_draw_race_step(&page.model, i);
	}

	write_start(file, options, program, verdict);
	write_settings(&page);
	for (uint32_t origin = 0; origin < (terms->races ? terms_count_origins(terms) : 1);
	     origin++)
		write_origin(&page, origin, verdict);
	for (uint32_t rank = 1; rank <= page.origin_processes; rank++)
		write_origin_process(&page, rank);
	write_target(&page);
	write_main(&page);
}

void source_write_named_test(FILE *file, const struct test *test, const struct options *options,
			     const struct verdict *verdict)
{
	struct terms terms = {.is_connected = options->plan.endpoint_type == FI_EP_MSG,
			      .threading = test->needs.sleepers ? FI_THREAD_SAFE : FI_THREAD_DOMAIN,
			      .progress = test->needs.automatic_progress ? FI_PROGRESS_AUTO
									 : options->plan.progress};

	write_start(file, options, NULL, verdict);
	write_provider(file, options, &terms);
	fputs("#define DOMAIN_NAME ", file);
	source_write_string(file, options->domain_names[0]);
	source_write_line(
		file, 0,
		"\n#define TEST %s\n#define CHECKS_FLAGS 0\n#define WRONG_DIRECTIONS 0\n#define PACE POLLING",
		test->name);
	source_write_line(
		file, 0,
		"enum { SERVERS = 1, SIDES = 2, PARTIES = 2, PROCESSES = 2, CALLS = 1, MAY_FAIL = 0, HAS_OWN_CALLS = 0 };\nenum { HAS_SLEEPERS = %d, BATCH = 1, NAPS = 0 };",
		test->needs.sleepers);
	write_prelude(file, &terms);
	fputs(standalone_named, file);
}
