/* The outcome of one test. */
#ifndef UTIL_CONSISTENCY_VERDICT_H
#define UTIL_CONSISTENCY_VERDICT_H

#include <stdbool.h>
#include <stdint.h>

enum outcome {
	OUTCOME_PASS,
	/* Nothing was wrong, but the origins never raced. */
	OUTCOME_INCONCLUSIVE,
	OUTCOME_SKIPPED,
	OUTCOME_VIOLATION,
	OUTCOME_CRASH,
	OUTCOME_HANG,
	OUTCOME_END,
};

/* Plain data, since it travels between processes. */
struct verdict {
	enum outcome outcome;
	/* Whether the test needs contention. */
	bool races;
	bool has_canary;
	/* Its history or its standalone program was to be saved, and could not be. */
	bool is_unsaved;
	/* Its standalone program was saved. */
	bool has_program;
	/* The step of a generated program that is blamed. */
	uint32_t culprit;
	/* The updates that a deliberately non-atomic counter lost in the same race. */
	uint64_t canary;
	/* How often an element passed between origins. */
	uint64_t contention;
	uint64_t operations;
	/* A violation's kind, in one word that scripts can rely on. */
	char diagnosis[32];
	char sentence[400];
	/* The operations involved, one to a line. */
	char evidence[1600];
};

void verdict_say(struct verdict *verdict, enum outcome outcome, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* Returns false, so that a check can end with it. */
bool verdict_violation(struct verdict *verdict, const char *diagnosis, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

void verdict_add_evidence(struct verdict *verdict, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* Records the contention of a test that needs some. Without any, a pass is inconclusive. */
void verdict_weigh_contention(struct verdict *verdict, uint64_t contention);

/* The same for the canary's losses. */
void verdict_weigh_canary(struct verdict *verdict, uint64_t losses);

/* Lengthens a short race whose canary lost nothing. Returns whether to run it again. */
bool verdict_prolongs(const struct verdict *verdict, int64_t *duration);

/* Makes a verdict from another process safe to print. */
void verdict_sanitize(struct verdict *verdict);

#endif
