/* A worker's life, and the ways in which it ends a test. */
#include "util/check/rank.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "util/check/canary.h"
#include "util/common/socket.h"

void rank_await_end(void)
{
	for (;;)
		pause();
}

void rank_conclude(struct rank *self, const struct verdict *verdict)
{
	static atomic_flag concluded = ATOMIC_FLAG_INIT;

	if (!atomic_flag_test_and_set(&concluded))
		socket_send(self->supervisor, verdict, sizeof(*verdict));
	rank_await_end();
}

#define CONCLUDE_WITH_SENTENCE(self, verdict, format) \
	do { \
		va_list arguments; \
\
		va_start(arguments, format); \
		vsnprintf((verdict).sentence, sizeof((verdict).sentence), format, arguments); \
		va_end(arguments); \
		rank_conclude(self, &(verdict)); \
	} while (0)

void rank_skip(struct rank *self, const char *format, ...)
{
	struct verdict verdict = {.outcome = OUTCOME_SKIPPED};

	CONCLUDE_WITH_SENTENCE(self, verdict, format);
}

void rank_violation(struct rank *self, const char *diagnosis, const char *format, ...)
{
	struct verdict verdict = {.outcome = OUTCOME_VIOLATION};

	snprintf(verdict.diagnosis, sizeof(verdict.diagnosis), "%s", diagnosis);
	CONCLUDE_WITH_SENTENCE(self, verdict, format);
}

void rank_announce(struct rank *self, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(self->activity, ACTIVITY_SIZE, format, arguments);
	va_end(arguments);
}

void rank_require(struct rank *self, const struct endpoint *endpoint, int ret)
{
	if (ret)
		rank_skip(self, "%s: %s", endpoint->failed_call, fi_strerror(-ret));
}

void rank_store(struct rank *self, ptrdiff_t offset, size_t size)
{
	if (self->device_memory)
		self->gpu->upload(self->device_memory + offset, self->memory + offset, size);
}

void rank_load(struct rank *self, ptrdiff_t offset, size_t size)
{
	if (self->device_memory)
		self->gpu->download(self->memory + offset, self->device_memory + offset, size);
}

void *rank_allocate_on_device(struct rank *self, size_t size)
{
	const char *reason;

	if (!self->gpu)
		self->gpu = gpu_open(&reason);
	if (!self->gpu)
		rank_skip(self, "no GPU: %s", reason);
	return self->gpu->allocate(size);
}

void rank_serve_queue(struct rank *self, struct fid_cq *cq)
{
	struct fi_cq_err_entry entry = {0};
	ssize_t ret = fi_cq_read(cq, &entry, 1);

	if (ret == -FI_EAVAIL)
		fi_cq_readerr(cq, &entry, 0);
	if (ret > 0)
		rank_violation(
			self, "extra-completion",
			"A queue got a completion, though no call had been made that reports to it.");
}

uint64_t rank_total(struct rank *self, uint64_t count)
{
	struct team *team = &self->team;

	if (team->rank)
		team_send(team, 0, &count, sizeof(count));
	for (unsigned int rank = 1; !team->rank && rank < team->size; rank++) {
		uint64_t more;

		team_receive(team, rank, &more, sizeof(more));
		count += more;
	}
	return count;
}

void rank_main(const struct options *options, const struct test *test, struct team team,
	       int supervisor, char *activity, struct docket *docket)
{
	static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGABRT};
	static struct rank self;

	self.options = options;
	self.test = test;
	self.team = team;
	self.supervisor = supervisor;
	self.activity = activity;
	self.docket = docket;

	/* Whatever a provider prints must not end up inside a report on standard output. */
	dup2(STDERR_FILENO, STDOUT_FILENO);

	/* Some of libfabric's dependencies catch these, leave a file behind and hide the cause. */
	for (size_t i = 0; i < sizeof(faults) / sizeof(faults[0]); i++)
		signal(faults[i], SIG_DFL);

	rank_announce(&self, "opening endpoints");
	if (!test->preset) {
		rank_open(&self);
		if (!test->needs.solo)
			canary_warm_up(&self);
		rank_announce(&self, team.rank ? "making calls" : "serving calls");
	}
	test->run(&self);
	if (self.verdict.outcome >= OUTCOME_VIOLATION)
		rank_conclude(&self, &self.verdict);

	if (!test->preset)
		rank_close(&self);
	if (!team.rank)
		rank_conclude(&self, &self.verdict);
	rank_await_end();
}
