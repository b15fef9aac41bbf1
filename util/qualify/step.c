/* The leader's side of one step. */
#include <dirent.h>
#include <errno.h>
#include <netinet/in.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "util/common/fatal.h"
#include "util/common/socket.h"
#include "util/common/text.h"
#include "util/qualify/json.h"
#include "util/qualify/page.h"
#include "util/qualify/qualify.h"
#include "util/qualify/stop.h"
#include "util/qualify/talk.h"

/* What a step leaves behind. */
struct findings {
	char *folder;
	struct result results[SIDE_COUNT];
	char *accounts[SIDE_COUNT];
	/* The checker's report, or NULL. */
	char *json;
};

__attribute__((format(printf, 3, 4))) static void conclude(struct step *step, enum outcome outcome,
							   const char *format, ...)
{
	va_list arguments;

	step->outcome = outcome;
	va_start(arguments, format);
	vsnprintf(step->reason, sizeof(step->reason), format, arguments);
	va_end(arguments);
	page_make_plain(step->reason, sizeof(step->reason));
}

static char *make_folder(void)
{
	const char *parent = getenv("TMPDIR");
	char *folder = text_format("%s/ratchet-XXXXXX", parent && *parent ? parent : "/tmp");

	if (!mkdtemp(folder))
		fatal(EXIT_MISUSE, "cannot make %s: %s", folder, strerror(errno));
	return folder;
}

/* While the socket is open no connection takes its port, but a server can still listen there. */
static int reserve_port(uint32_t *port)
{
	struct sockaddr_in address = {.sin_family = AF_INET};
	int holder = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), on = 1;
	socklen_t size = sizeof(address);

	if (holder < 0 || setsockopt(holder, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) ||
	    bind(holder, (struct sockaddr *)&address, size) ||
	    getsockname(holder, (struct sockaddr *)&address, &size))
		fatal(EXIT_MISUSE, "no port is free: %s", strerror(errno));
	*port = ntohs(address.sin_port);
	return holder;
}

static void run_here(const struct run *run, const struct step *step, const struct task *task,
		     int socket, struct findings *findings)
{
	struct command command = {0};

	step_make_command(run, step, task, findings->folder, &command);
	findings->accounts[SIDE_LEADER] =
		task_run(task, &command, 1, socket, &findings->results[SIDE_LEADER]);
}

static void run_on_both(struct run *run, struct step *step, struct task *task,
			struct findings *findings)
{
	struct order order = {.kind = ORDER_START};
	int holder = reserve_port(&task->port);

	step_make_task(run, step, SIDE_FOLLOWER, &order.task);
	order.task.port = task->port;
	socket_send(run->socket, &order, sizeof(order));
	run_here(run, step, task, run->socket, findings);
	close(holder);

	order.kind = ORDER_FINISH;
	socket_send(run->socket, &order, sizeof(order));
	findings->accounts[SIDE_FOLLOWER] =
		talk_receive(run->socket, &findings->results[SIDE_FOLLOWER], sizeof(struct result));
	if (!findings->accounts[SIDE_FOLLOWER]) {
		close(run->socket);
		run->socket = -1;
	}
}

static bool is_failure(const char *test)
{
	const char *verdict = json_member(test, "verdict");

	return json_is_text(verdict, "violation") || json_is_text(verdict, "crash") ||
	       json_is_text(verdict, "hang");
}

/* Returns such as "swap (lost-update), sum (hang)", for free(). */
static char *list_failures(const char *json)
{
	struct page page;
	FILE *file = page_open(&page);

	for (const char *test = json_first(json_member(json, "tests")); test;
	     test = json_next(test)) {
		char name[NAME_SIZE], cause[NAME_SIZE];

		if (!is_failure(test))
			continue;
		json_text(json_member(test, "test"), name, sizeof(name));
		if (!json_text(json_member(test, "diagnosis"), cause, sizeof(cause)) || !*cause)
			json_text(json_member(test, "verdict"), cause, sizeof(cause));
		fprintf(file, "%s%s (%s)", ftell(file) ? ", " : "", name, cause);
	}
	return page_close(&page);
}

static void judge_end(const struct run *run, struct step *step, const struct findings *findings)
{
	const struct result *own = &findings->results[SIDE_LEADER];
	const struct result *other = &findings->results[SIDE_FOLLOWER];
	int status = WIFEXITED(own->status) ? WEXITSTATUS(own->status) : -1;
	char *failures = list_failures(findings->json);

	if (stop_signal() || run->socket < 0)
		conclude(step, *failures ? OUTCOME_FAILED : OUTCOME_INTERRUPTED, "%s", failures);
	else if (status && status != EXIT_NOTHING_RAN && (own->is_late || other->is_late))
		conclude(step, OUTCOME_FAILED, "it did not end within %g s%s%s",
			 (double)run->options->deadline / SECOND, *failures ? "; " : "", failures);
	else if (*failures)
		conclude(step, OUTCOME_FAILED, "%s", failures);
	else if (status == EXIT_NOTHING_RAN)
		conclude(step, OUTCOME_INCONCLUSIVE, "nothing could run, or no race was seen");
	else if (status > 0)
		conclude(step, OUTCOME_FAILED, "its exit status was %d", status);
	else if (status)
		conclude(step, OUTCOME_FAILED, "it was ended by signal %d", WTERMSIG(own->status));
	else if (!own->has_used_rail)
		conclude(step, OUTCOME_INCONCLUSIVE, "nothing was seen to cross the rail");
	else if (step->subject == SUBJECT_NIC && !other->has_used_nic)
		conclude(step, OUTCOME_INCONCLUSIVE,
			 "no atomic was seen to go straight to the NIC");
	else
		conclude(step, OUTCOME_PASS, "%s", "");
	free(failures);
}

/* A wrong value is a finding, and the rail goes on to be checked. */
static void judge_contact(struct step *step, const struct findings *findings)
{
	const char *test = json_first(json_member(findings->json, "tests"));
	struct pair *pair = step->pair;

	pair->is_unreachable = step->outcome == OUTCOME_INCONCLUSIVE ||
			       json_is_text(json_member(test, "verdict"), "hang") ||
			       json_is_text(json_member(test, "diagnosis"), "failed-call");
	if (!pair->is_unreachable)
		return;
	if (pair->rails[SIDE_LEADER]->is_active && pair->rails[SIDE_FOLLOWER]->is_active)
		conclude(step, OUTCOME_FAILED, "the rail does not reach the other node");
	else
		conclude(step, OUTCOME_SKIPPED, "a spare rail that does not reach the other node");
}

static void write_files(FILE *file, const char *folder)
{
	struct dirent **entries = NULL;
	int count = scandir(folder, &entries, NULL, alphasort);

	for (int i = 0; i < count; i++) {
		char *path = text_format("%s/%s", folder, entries[i]->d_name);
		char *text = text_ends_with(path, ".c") ? page_load(path) : NULL;

		if (text) {
			fprintf(file, "\n--- standalone program %s\n", entries[i]->d_name);
			page_quote(file, text);
		}
		if (entries[i]->d_name[0] != '.')
			unlink(path);
		free(text);
		free(path);
		free(entries[i]);
	}
	free(entries);
	rmdir(folder);
}

/* Takes all that the findings hold, files too. */
static char *write_account(const struct run *run, struct findings *findings)
{
	int status = findings->results[SIDE_LEADER].status;
	struct page page;
	FILE *file = page_open(&page);

	for (enum side side = 0; side < SIDE_COUNT; side++) {
		if (!findings->accounts[side])
			continue;
		fprintf(file, "\n--- on node %d, %s\n", side + 1, run->nodes[side].host);
		page_quote(file, findings->accounts[side]);
		free(findings->accounts[side]);
	}
	/* A checker that was cut short has printed no table. */
	if (findings->json && (!WIFEXITED(status) || WEXITSTATUS(status) == EXIT_MISUSE)) {
		fputs("\n--- the verdicts until then\n", file);
		page_quote(file, findings->json);
	}
	write_files(file, findings->folder);
	free(findings->json);
	free(findings->folder);
	return page_close(&page);
}

void step_run(struct run *run, struct step *step)
{
	struct findings findings = {0};
	int64_t start = clock_now();
	struct task task;
	char *path;

	if (!step_make_task(run, step, SIDE_LEADER, &task)) {
		step->outcome = OUTCOME_SKIPPED;
		return;
	}
	findings.folder = make_folder();
	if (step->subject == SUBJECT_LOCAL)
		run_here(run, step, &task, -1, &findings);
	else
		run_on_both(run, step, &task, &findings);
	path = text_format("%s/" STEP_JSON, findings.folder);
	findings.json = page_load(path);
	free(path);

	judge_end(run, step, &findings);
	if (step->kind == STEP_CONTACT)
		judge_contact(step, &findings);
	step->account = write_account(run, &findings);
	step->seconds = (double)(clock_now() - start) / SECOND;
}
