/* A worker's life, and the ways in which it ends a test. */
#include "util/check/site.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "util/common/child.h"

static _Noreturn void wait_to_be_ended(void)
{
	for (;;)
		pause();
}

void site_conclude(struct site *site, const struct verdict *verdict)
{
	static atomic_flag concluded = ATOMIC_FLAG_INIT;

	if (!atomic_flag_test_and_set(&concluded))
		socket_send(site->supervisor, verdict, sizeof(*verdict));
	wait_to_be_ended();
}

#define CONCLUDE_WITH_SENTENCE(site, verdict, format) \
	do { \
		va_list arguments; \
\
		va_start(arguments, format); \
		vsnprintf((verdict).sentence, sizeof((verdict).sentence), format, arguments); \
		va_end(arguments); \
		site_conclude(site, &(verdict)); \
	} while (0)

void site_skip(struct site *site, const char *format, ...)
{
	struct verdict verdict = {.outcome = OUTCOME_SKIPPED};

	CONCLUDE_WITH_SENTENCE(site, verdict, format);
}

void site_violation(struct site *site, const char *diagnosis, const char *format, ...)
{
	struct verdict verdict = {.outcome = OUTCOME_VIOLATION};

	snprintf(verdict.diagnosis, sizeof(verdict.diagnosis), "%s", diagnosis);
	CONCLUDE_WITH_SENTENCE(site, verdict, format);
}

void site_announce(struct site *site, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(site->activity, ACTIVITY_SIZE, format, arguments);
	va_end(arguments);
}

void site_require(struct site *site, const struct station *station, int ret)
{
	if (ret)
		site_skip(site, "%s: %s", station->failed_call, fi_strerror(-ret));
}

void site_store(struct site *site, ptrdiff_t offset, size_t size)
{
	if (site->device_memory)
		site->gpu->upload(site->device_memory + offset, site->memory + offset, size);
}

void site_load(struct site *site, ptrdiff_t offset, size_t size)
{
	if (site->device_memory)
		site->gpu->download(site->memory + offset, site->device_memory + offset, size);
}

uint64_t site_total(struct site *site, uint64_t count)
{
	struct team *team = &site->team;

	if (team->rank)
		team_send(team, 0, &count, sizeof(count));
	for (unsigned int rank = 1; !team->rank && rank < team->size; rank++) {
		uint64_t more;

		team_receive(team, rank, &more, sizeof(more));
		count += more;
	}
	return count;
}

void site_main(const struct options *options, const struct test *test, struct team team,
	       int supervisor, char *activity)
{
	static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGABRT};
	static struct site site;

	site.options = options;
	site.test = test;
	site.team = team;
	site.supervisor = supervisor;
	site.activity = activity;

	/* Whatever a provider prints must not end up inside a report on standard output. */
	dup2(STDERR_FILENO, STDOUT_FILENO);

	/* Some of libfabric's dependencies catch these, leave a file behind and hide the cause. */
	for (size_t i = 0; i < sizeof(faults) / sizeof(faults[0]); i++)
		signal(faults[i], SIG_DFL);

	site_announce(&site, "opening endpoints");
	site_open(&site);
	site_announce(&site, team.rank ? "making calls" : "serving calls");
	test->run(&site);
	if (site.verdict.outcome >= OUTCOME_VIOLATION)
		site_conclude(&site, &site.verdict);

	site_close(&site);
	if (!team.rank)
		site_conclude(&site, &site.verdict);
	wait_to_be_ended();
}
