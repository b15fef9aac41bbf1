/* Prints the survey, for people or as JSON. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "util/common/text.h"
#include "util/info/survey.h"

enum {
	JSON_FORMAT_VERSION = 1
};

static const char *const roles[] = {[FI_RATCHET_ROLE_UNUSED] = "unused",
				    [FI_RATCHET_ROLE_STANDBY] = "standby",
				    [FI_RATCHET_ROLE_ACTIVE] = "active"};

static const char *const methods[] = {[FI_RATCHET_METHOD_SOFTWARE] = "software",
				      [FI_RATCHET_METHOD_NATIVE] = "native",
				      [FI_RATCHET_METHOD_EMULATED] = "emulated"};

static void print_rail(const struct fi_ratchet_rail *rail)
{
	printf("  %-20s %-8s %s\n", rail->name, roles[rail->role], rail->reason);
	if (!rail->distance[0])
		return;
	printf("  %29s ", "");
	if (rail->address[0])
		printf("%s, ", rail->address);
	if (rail->speed)
		printf("%g Gbit/s, ", (double)rail->speed / 1e9);
	if (rail->bus_id[0])
		printf("PCI %s, ", rail->bus_id);
	if (rail->numa_node >= 0)
		printf("NUMA node %d, ", rail->numa_node);
	printf("distance: %s\n", rail->distance);
	if (rail->self_test[0])
		printf("  %29s atomics: %s\n", "", rail->self_test);
}

/* The conditional swaps stand beside cswap, and need only their conditions. */
static const char *column_name(int op)
{
	const char *name = reference_op_name(op);

	return op > FI_CSWAP && op < FI_MSWAP ? name + strlen("cswap_") : name;
}

/* Every datatype that is offered can be summed. */
static const struct fi_ratchet_answer *sum_of(const struct actor_table *table, int datatype)
{
	const struct fi_ratchet_answer *sum = &table->pairs[datatype][FI_SUM];

	return sum->actor ? sum : NULL;
}

static void print_table(const struct actor_table *table)
{
	if (table->domain[0])
		printf("\nHost memory in domain %s: %s\n", table->domain, table->reason);
	else
		printf("\nMemory of %s, in any domain: %s\n", table->memory, table->reason);
	printf("  %-19s", "");
	for (int op = 0; op < REFERENCE_OPS; op++)
		printf(" %s", column_name(op));
	puts("  actor");

	for (int datatype = 0; datatype < REFERENCE_DATATYPES; datatype++) {
		if (!sum_of(table, datatype))
			continue;
		printf("  %-19s", reference_datatype_name(datatype));
		for (int op = 0; op < REFERENCE_OPS; op++) {
			const struct fi_ratchet_answer *pair = &table->pairs[datatype][op];

			printf(" %-*c", (int)strlen(column_name(op)),
			       pair->actor ? methods[pair->method][0] : '-');
		}
		printf("  %s\n", sum_of(table, datatype)->actor_name);
	}
}

static void print_trial(const char *name, const struct trial *trial)
{
	printf("%s: %s; %s\n", name, trial->works ? "yes" : "no", trial->finding);
}

void survey_print(const struct survey *survey)
{
	printf("Ratchet on libfabric %u.%u\n\nRails\n", FI_MAJOR(fi_version()),
	       FI_MINOR(fi_version()));
	for (size_t i = 0; i < survey->rail_count; i++)
		print_rail(&survey->rails[i]);

	printf("\nDomains:");
	for (size_t i = 0; i < survey->table_count - survey->gpu_count; i++)
		printf(" %s", survey->tables[i].domain);
	putchar('\n');
	for (size_t i = 0; i < 2; i++) {
		const struct default_domain *one = &survey->defaults[i];

		printf("  with %s progress, the default is %s: %s\n", one->progress,
		       one->domain[0] ? one->domain : "none", one->reason);
	}
	printf("GPUs: %zu\n", survey->gpu_count);
	print_trial("Mapped regions", &survey->mapped);
	print_trial("Strided operations", &survey->strided);

	for (size_t i = 0; i < survey->table_count; i++)
		print_table(&survey->tables[i]);
	puts("\ns: software, on the processor   n: native   e: emulated by compare-and-swap   -: not offered");
}

/* Empty text stands for null. */
static void put_field(const char *before, const char *name, const char *text)
{
	printf("%s\"%s\": ", before, name);
	if (text[0])
		text_write_json(stdout, text);
	else
		printf("null");
}

static void put_rail(const struct fi_ratchet_rail *rail)
{
	put_field("\n {", "name", rail->name);
	put_field(", ", "role", roles[rail->role]);
	put_field(", ", "reason", rail->reason);
	put_field(", ", "address", rail->address);
	put_field(", ", "bus_id", rail->bus_id);
	put_field(", ", "distance", rail->distance);
	put_field(", ", "self_test", rail->self_test);
	printf(", \"numa_node\": %d, \"speed\": %" PRIu64 "}", rail->numa_node, rail->speed);
}

static void put_datatype(const struct actor_table *table, int datatype)
{
	const struct fi_ratchet_answer *sum = sum_of(table, datatype);
	const char *before = "";

	printf("\n  \"%s\": ", reference_datatype_name(datatype));
	put_field("{", "actor", sum->actor_name);
	printf(", \"host_coherent\": %s, \"passive_target\": %s, \"ops\": {",
	       sum->properties & FI_RATCHET_HOST_COHERENT ? "true" : "false",
	       sum->properties & FI_RATCHET_PASSIVE_TARGET ? "true" : "false");
	for (int op = 0; op < REFERENCE_OPS; op++) {
		if (!table->pairs[datatype][op].actor)
			continue;
		put_field(before, reference_op_name(op),
			  methods[table->pairs[datatype][op].method]);
		before = ", ";
	}
	printf("}}");
}

static void put_table(const struct actor_table *table)
{
	const char *before = "";

	put_field("\n {", "domain", table->domain);
	put_field(", ", "memory", table->memory);
	put_field(", ", "reason", table->reason);
	printf(", \"datatypes\": {");
	for (int datatype = 0; datatype < REFERENCE_DATATYPES; datatype++) {
		if (!sum_of(table, datatype))
			continue;
		printf("%s", before);
		put_datatype(table, datatype);
		before = ",";
	}
	printf("}}");
}

static void put_trial(const char *name, const struct trial *trial)
{
	printf(",\n\"%s\": {\"works\": %s", name, trial->works ? "true" : "false");
	put_field(", ", "finding", trial->finding);
	putchar('}');
}

void survey_print_json(const struct survey *survey)
{
	printf("{\"format\": %d, \"libfabric\": \"%u.%u\", \"rails\": [", JSON_FORMAT_VERSION,
	       FI_MAJOR(fi_version()), FI_MINOR(fi_version()));
	for (size_t i = 0; i < survey->rail_count; i++) {
		printf("%s", i ? "," : "");
		put_rail(&survey->rails[i]);
	}
	printf("\n], \"domains\": [");
	for (size_t i = 0; i < survey->table_count - survey->gpu_count; i++) {
		printf("%s", i ? ", " : "");
		text_write_json(stdout, survey->tables[i].domain);
	}
	printf("], \"defaults\": [");
	for (size_t i = 0; i < 2; i++) {
		put_field(i ? ",\n {" : "\n {", "progress", survey->defaults[i].progress);
		put_field(", ", "domain", survey->defaults[i].domain);
		put_field(", ", "reason", survey->defaults[i].reason);
		putchar('}');
	}
	printf("\n], \"actors\": [");
	for (size_t i = 0; i < survey->table_count; i++) {
		printf("%s", i ? "," : "");
		put_table(&survey->tables[i]);
	}
	printf("\n]");
	put_trial("mapped_regions", &survey->mapped);
	put_trial("strided_operations", &survey->strided);
	puts("}");
}
