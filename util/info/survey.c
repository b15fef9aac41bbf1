/* Opens each domain, and asks it. */
#include "util/info/survey.h"

#include <stdio.h>
#include <string.h>

#include "util/common/endpoint.h"
#include "util/common/fatal.h"

#define PRINT(array, ...) snprintf(array, sizeof(array), __VA_ARGS__)

struct subject {
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fi_ratchet_query_ops *query;
};

static struct fi_info *make_hints(const char *domain, bool hmem)
{
	struct fi_info *hints = endpoint_hints("ratchet", FI_ATOMIC);

	if (hmem)
		endpoint_ask_for_hmem(hints);
	hints->domain_attr->name = domain ? strdup(domain) : NULL;
	return hints;
}

static int get_info(const struct fi_info *hints, struct fi_info **info)
{
	return fi_getinfo(FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION), NULL, NULL, 0, hints,
			  info);
}

/* Returns false if there is no such domain. */
static bool subject_open(struct subject *subject, const char *domain, bool hmem)
{
	struct fi_info *hints = make_hints(domain, hmem);
	int ret = get_info(hints, &subject->info);

	fi_freeinfo(hints);
	if (ret)
		return false;
	ret = fi_fabric(subject->info->fabric_attr, &subject->fabric, NULL);
	if (!ret)
		ret = fi_domain(subject->fabric, subject->info, &subject->domain, NULL);
	if (!ret)
		ret = fi_open_ops(&subject->domain->fid, FI_RATCHET_QUERY_OPS, 0,
				  (void **)&subject->query, NULL);
	if (ret)
		fatal(1, "cannot open and query domain %s: %s", domain, fi_strerror(-ret));
	return true;
}

static void subject_close(struct subject *subject)
{
	fi_close(&subject->domain->fid);
	fi_close(&subject->fabric->fid);
	fi_freeinfo(subject->info);
}

/* Returns NULL if there is no such device. */
static struct actor_table *add_table(struct survey *survey, const struct subject *subject,
				     enum fi_hmem_iface iface, int device)
{
	struct actor_table *table = &survey->tables[survey->table_count];

	if (survey->table_count == SURVEY_TABLES_MAX)
		fatal(1, "there are more than %d domains and GPUs", SURVEY_TABLES_MAX);
	for (int datatype = 0; datatype < REFERENCE_DATATYPES; datatype++) {
		for (int op = 0; op < REFERENCE_OPS; op++) {
			struct fi_ratchet_answer *answer = &table->pairs[datatype][op];
			struct fi_ratchet_question question = {sizeof(question), datatype, op,
							       op >= FI_CSWAP && op <= FI_MSWAP
								       ? FI_COMPARE_ATOMIC
								       : FI_FETCH_ATOMIC,
							       1};

			answer->size = sizeof(*answer);
			if (subject->query->memory(subject->domain, iface, device, &question,
						   answer) == -FI_ENODEV)
				return NULL;
		}
	}
	survey->table_count++;
	return table;
}

static void add_host_table(struct survey *survey, const struct subject *subject, const char *reason)
{
	struct actor_table *table = add_table(survey, subject, FI_HMEM_SYSTEM, 0);

	if (!table)
		fatal(1, "a domain has no host memory");
	PRINT(table->domain, "%s", subject->info->domain_attr->name);
	PRINT(table->memory, "host");
	table->reason = reason;
}

static void add_nic_tables(struct survey *survey)
{
	for (size_t i = 0; i < survey->rail_count; i++) {
		const char *device = strchr(survey->rails[i].name, ':');
		char name[FI_RATCHET_NAME_SIZE + sizeof("nic-")];
		struct subject subject;

		if (!survey->rails[i].self_test[0] || !device)
			continue;
		PRINT(name, "nic-%s", device + 1);
		if (!subject_open(&subject, name, false))
			continue;
		add_host_table(
			survey, &subject,
			"the NIC has the datatypes that it added and compare-swapped correctly in its self-test");
		subject_close(&subject);
	}
}

static void add_gpu_tables(struct survey *survey)
{
	struct actor_table *table;
	struct subject subject;

	if (!subject_open(&subject, "cpu", true))
		return;
	while ((table = add_table(survey, &subject, FI_HMEM_CUDA, (int)survey->gpu_count))) {
		PRINT(table->memory, "cuda-%zu", survey->gpu_count++);
		table->reason = "only a GPU is atomic against its own kernels";
	}
	subject_close(&subject);
}

/* Rails are near a GPU only once its driver runs, and a question about a GPU starts that. */
static void start_gpu_driver(void)
{
	struct fi_ratchet_question question = {sizeof(question), FI_UINT64, FI_SUM, 0, 1};
	struct fi_ratchet_answer answer = {.size = sizeof(answer)};
	struct subject subject;

	if (!subject_open(&subject, "cpu", true))
		return;
	subject.query->memory(subject.domain, FI_HMEM_CUDA, 0, &question, &answer);
	subject_close(&subject);
}

static void find_default(struct default_domain *found, const struct subject *subject,
			 enum fi_progress progress, bool hmem)
{
	struct fi_info *hints = make_hints(NULL, hmem), *info;

	hints->domain_attr->data_progress = progress;
	found->progress = progress == FI_PROGRESS_AUTO ? "automatic" : "unspecified";
	subject->query->explain_route(hints, found->reason, sizeof(found->reason));
	if (!get_info(hints, &info)) {
		PRINT(found->domain, "%s", info->domain_attr->name);
		fi_freeinfo(info);
	}
	fi_freeinfo(hints);
}

void survey_take(struct survey *survey, bool near_gpu)
{
	struct subject cpu;

	if (!subject_open(&cpu, "cpu", false))
		fatal(1,
		      "libfabric has no ratchet provider with these settings; check FI_PROVIDER_PATH and FI_PROVIDER");
	if (near_gpu) {
		subject_close(&cpu);
		start_gpu_driver();
		if (!subject_open(&cpu, "cpu", true))
			fatal(1, "FI_HMEM is not offered; FI_LOG_LEVEL=info says why");
	}
	for (; survey->rail_count < SURVEY_RAILS_MAX; survey->rail_count++) {
		struct fi_ratchet_rail *rail = &survey->rails[survey->rail_count];

		rail->size = sizeof(*rail);
		if (cpu.query->rail(cpu.domain, survey->rail_count, rail))
			break;
	}
	find_default(&survey->defaults[0], &cpu, FI_PROGRESS_UNSPEC, near_gpu);
	find_default(&survey->defaults[1], &cpu, FI_PROGRESS_AUTO, near_gpu);
	add_host_table(survey, &cpu, "the processor does everything");
	subject_close(&cpu);
	add_nic_tables(survey);
	add_gpu_tables(survey);
	survey_try_extensions(survey);
}
