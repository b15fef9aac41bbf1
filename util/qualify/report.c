/* The report. Its own lines start in the first column, and what it quotes is indented. */
#include <limits.h>
#include <stdlib.h>

#include "util/common/output.h"
#include "util/common/text.h"
#include "util/qualify/page.h"
#include "util/qualify/qualify.h"

const char *const outcome_words[OUTCOME_COUNT] = {
	[OUTCOME_NOT_RUN] = "not run",
	[OUTCOME_INTERRUPTED] = "interrupted",
	[OUTCOME_PASS] = "pass",
	[OUTCOME_SKIPPED] = "skipped",
	[OUTCOME_INCONCLUSIVE] = "inconclusive",
	[OUTCOME_FAILED] = "FAILED",
};

/* The file itself, behind any symbolic link, and the mode that it had. */
static char real_path[PATH_MAX];
static mode_t mode;

static void write_notes(const struct run *run, FILE *file)
{
	if (!run->descriptions[SIDE_FOLLOWER])
		return;
	if (strcmp(run->nodes[SIDE_LEADER].host, run->nodes[SIDE_FOLLOWER].host) == 0)
		fputs("Note: both nodes have one name, so the traffic may never have left a machine.\n",
		      file);
	for (enum side side = 0; side < SIDE_COUNT; side++) {
		const struct node *node = &run->nodes[side];

		if (node->status)
			fprintf(file, "Note: fi_ratchet_info failed on node %d.\n", side + 1);
		for (size_t i = 0; !run->nodes[!side].status && i < node->rail_count; i++)
			if (!plan_has_paired(run, side, &node->rails[i]))
				fprintf(file, "Note: %s on node %d has no partner.\n",
					node->rails[i].name, side + 1);
	}
}

void report_write_summary(const struct run *run, FILE *file)
{
	const struct step *end = run->steps + run->step_count;
	int width = 0;

	fprintf(file, "Conclusion: %s\n", run->conclusion ? run->conclusion : "interrupted");
	write_notes(run, file);
	for (const struct step *step = run->steps; step < end; step++)
		width = (int)strlen(step->title) > width ? (int)strlen(step->title) : width;
	for (const struct step *step = run->steps; step < end; step++)
		fprintf(file, "%s%-*s  %-12s %6.1f s%s%s\n", step == run->steps ? "\n" : "", width,
			step->title, outcome_words[step->outcome], step->seconds,
			*step->reason ? "  " : "", step->reason);
}

static void write_report(const struct run *run, FILE *file)
{
	char began[32];
	struct tm parts;

	strftime(began, sizeof(began), "%F %T UTC", gmtime_r(&run->began, &parts));
	fprintf(file, "Ratchet " RATCHET_VERSION " on two nodes: a %s run, begun %s\n\n",
		run->options->is_quick ? "quick" : "full", began);
	report_write_summary(run, file);
	for (enum side side = 0; side < SIDE_COUNT; side++) {
		if (!run->descriptions[side])
			continue;
		fprintf(file, "\n=== node %d, %s, which has the %s\n\n", side + 1,
			run->nodes[side].host, side == SIDE_LEADER ? "targets" : "origins");
		page_quote(file, run->descriptions[side]);
	}
	for (const struct step *step = run->steps; step < run->steps + run->step_count; step++)
		if (step->account)
			fprintf(file, "\n=== %s: %s\n%s", step->title, outcome_words[step->outcome],
				step->account);
	fputs("\n=== end of the report\n", file);
}

bool report_save(const struct run *run)
{
	char *draft = text_format("%s.XXXXXX", real_path);
	int fd = mkostemp(draft, O_CLOEXEC);
	struct output output = {fd < 0 ? NULL : fdopen(fd, "w"), run->options->output};
	bool is_saved = false;

	if (output.file) {
		fchmod(fd, mode);
		write_report(run, output.file);
		is_saved = output_close(output);
	}
	if (!output.file || (is_saved && rename(draft, real_path))) {
		warn("cannot write %s", output.name);
		is_saved = false;
	}
	if (fd >= 0 && !is_saved)
		unlink(draft);
	free(draft);
	return is_saved;
}

void report_open(const struct run *run)
{
	const char *path = run->options->output;
	struct output output;
	struct stat file;

	if (!stat(path, &file) && !S_ISREG(file.st_mode))
		fatal(EXIT_MISUSE, "cannot write %s: the report must be a regular file", path);
	output = output_open(path);
	if (!output.file || fstat(fileno(output.file), &file) || !realpath(path, real_path))
		fatal(EXIT_MISUSE, "cannot write %s: %s", path, strerror(errno));
	mode = file.st_mode & 0777;
	fclose(output.file);
	if (!report_save(run))
		exit(EXIT_MISUSE);
}
