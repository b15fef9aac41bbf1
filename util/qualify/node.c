/* Only children load libfabric, so a provider that crashes or hangs is one more finding. */
#include "util/qualify/node.h"

#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "util/common/fatal.h"
#include "util/common/launch.h"
#include "util/common/text.h"
#include "util/qualify/crew.h"
#include "util/qualify/json.h"
#include "util/qualify/machine.h"
#include "util/qualify/page.h"

#define INFO "fi_ratchet_info"

struct survey {
	struct crew crew;
	int64_t deadline;
	/* A query has crashed, or has not ended in time. */
	bool is_broken;
};

/* Returns the command's standard output for free(), or NULL. */
static char *ask(struct survey *survey, const char *const argv[])
{
	int output = memfd_create("output", MFD_CLOEXEC);
	char *path = text_format("/proc/self/fd/%d", output), *text;

	if (output < 0)
		fatal(EXIT_MISUSE, "cannot make a file in memory: %s", strerror(errno));
	crew_start(&survey->crew, argv, output);
	crew_await(&survey->crew, -1, survey->deadline);
	survey->is_broken |= !WIFEXITED(crew_finish(&survey->crew, 0));
	text = page_load(path);
	free(path);
	close(output);
	return text;
}

static bool are_rails_named(void)
{
	const char *setting = getenv("FI_RATCHET_RAILS");
	char *copy = text_format("%s", setting ? setting : "");
	bool are_named = *text_trim(copy) && strcasecmp(text_trim(copy), "auto") != 0;

	free(copy);
	return are_named;
}

/* Another process could get this one: on another processor, or with a peer that lacks the rest. */
static bool is_spare(const struct rail *rail, const char *entry)
{
	if (are_rails_named() || text_starts_with(rail->address, "127.") ||
	    strcmp(rail->address, "::1") == 0 || text_starts_with(rail->address, "fe80:"))
		return false;
	return json_is_text(json_member(entry, "role"), "standby") ||
	       !text_starts_with(rail->name, "tcp:");
}

static void find_domain(struct rail *rail, const char *domains)
{
	char *name = text_format("nic-%s", strchr(rail->name, ':') + 1);

	for (const char *domain = json_first(domains); domain; domain = json_next(domain))
		if (json_is_text(domain, name))
			json_text(domain, rail->domain, sizeof(rail->domain));
	free(name);
}

static void read_rails(struct node *node, const char *json)
{
	for (const char *entry = json_first(json_member(json, "rails"));
	     entry && node->rail_count < NODE_RAILS_MAX; entry = json_next(entry)) {
		struct rail rail = {.is_active =
					    json_is_text(json_member(entry, "role"), "active")};

		json_text(json_member(entry, "name"), rail.name, sizeof(rail.name));
		json_text(json_member(entry, "address"), rail.address, sizeof(rail.address));
		node->has_local_rail |= rail.is_active && strcmp(rail.name, "local") == 0;
		if (!strchr(rail.name, ':') || !(rail.is_active || is_spare(&rail, entry)))
			continue;
		if (!text_starts_with(rail.name, "tcp:"))
			find_domain(&rail, json_member(json, "domains"));
		node->rails[node->rail_count++] = rail;
	}
}

/* Open MPI binds each of two ranks to one core, where nothing races. Its daemon has the job's. */
static void unbind(void)
{
	cpu_set_t own, job;

	if (getenv("OMPI_COMM_WORLD_RANK") && !sched_getaffinity(0, sizeof(own), &own) &&
	    !sched_getaffinity(getppid(), sizeof(job), &job) && CPU_COUNT(&job) > CPU_COUNT(&own))
		sched_setaffinity(0, sizeof(job), &job);
}

static void take_survey(struct node *node, struct survey *survey, FILE *file)
{
	static const char *const for_json[] = {INFO, "--json", NULL};
	char *json = ask(survey, for_json), *text;

	text = json && !survey->is_broken ? ask(survey, (const char *[]){INFO, NULL}) : NULL;
	fprintf(file, "\n$ " INFO "\n%s", text ? text : "");
	transcript_write(&survey->crew.transcript, file);
	if (survey->is_broken)
		fputs(INFO " crashed, or did not end in time.\n", file);

	if (survey->is_broken || !json_member(json, "domains"))
		node->status = survey->is_broken ? 1 : EXIT_MISUSE;
	else
		read_rails(node, json);
	free(json);
	free(text);
}

char *node_survey(struct node *node, char *const argv[])
{
	static struct survey survey;
	struct page page;
	FILE *file = page_open(&page);

	*node = (struct node){0};
	gethostname(node->host, sizeof(node->host) - 1);
	unbind();
	machine_describe(file, argv);

	launch_forget();
	/* These would hide what is to be tested. */
	unsetenv("FI_PROVIDER");
	unsetenv("FI_RATCHET_ROUTE");
	survey.deadline = clock_now() + SURVEY_TIME;
	take_survey(node, &survey, file);
	node_sanitize(node);
	return page_close(&page);
}

void node_sanitize(struct node *node)
{
	page_make_plain(node->host, sizeof(node->host));
	if (node->rail_count > NODE_RAILS_MAX)
		node->rail_count = NODE_RAILS_MAX;
	for (struct rail *rail = node->rails; rail < node->rails + node->rail_count; rail++) {
		page_make_plain(rail->name, sizeof(rail->name));
		page_make_plain(rail->address, sizeof(rail->address));
		page_make_plain(rail->domain, sizeof(rail->domain));
	}
}
