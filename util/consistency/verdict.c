/* Filling in verdicts. */
#include "util/consistency/verdict.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "util/common/clock.h"

void verdict_say(struct verdict *verdict, enum outcome outcome, const char *format, ...)
{
	va_list arguments;

	verdict->outcome = outcome;
	va_start(arguments, format);
	vsnprintf(verdict->sentence, sizeof(verdict->sentence), format, arguments);
	va_end(arguments);
}

bool verdict_violation(struct verdict *verdict, const char *diagnosis, const char *format, ...)
{
	va_list arguments;

	verdict->outcome = OUTCOME_VIOLATION;
	snprintf(verdict->diagnosis, sizeof(verdict->diagnosis), "%s", diagnosis);
	va_start(arguments, format);
	vsnprintf(verdict->sentence, sizeof(verdict->sentence), format, arguments);
	va_end(arguments);
	return false;
}

void verdict_add_evidence(struct verdict *verdict, const char *format, ...)
{
	size_t used = strlen(verdict->evidence);
	va_list arguments;

	if (used && used + 1 < sizeof(verdict->evidence))
		verdict->evidence[used++] = '\n';
	va_start(arguments, format);
	vsnprintf(verdict->evidence + used, sizeof(verdict->evidence) - used, format, arguments);
	va_end(arguments);
}

void verdict_weigh_contention(struct verdict *verdict, uint64_t contention)
{
	verdict->races = true;
	verdict->contention = contention;
	if (verdict->outcome == OUTCOME_PASS && !contention)
		verdict_say(verdict, OUTCOME_INCONCLUSIVE, "no two origins were seen to race");
}

void verdict_weigh_canary(struct verdict *verdict, uint64_t losses)
{
	verdict->races = true;
	verdict->has_canary = true;
	verdict->canary = losses;
	if (verdict->outcome == OUTCOME_PASS && !losses)
		verdict_say(verdict, OUTCOME_INCONCLUSIVE,
			    "a non-atomic canary lost nothing either");
}

bool verdict_prolongs(const struct verdict *verdict, int64_t *duration)
{
	if (verdict->outcome != OUTCOME_INCONCLUSIVE || !verdict->has_canary || verdict->canary ||
	    *duration >= SECOND)
		return false;
	*duration = *duration < SECOND / 4 ? 4 * *duration + MILLISECOND : SECOND;
	return true;
}

void verdict_sanitize(struct verdict *verdict)
{
	if ((unsigned int)verdict->outcome >= OUTCOME_END)
		verdict->outcome = OUTCOME_CRASH;
	verdict->diagnosis[sizeof(verdict->diagnosis) - 1] = '\0';
	verdict->sentence[sizeof(verdict->sentence) - 1] = '\0';
	verdict->evidence[sizeof(verdict->evidence) - 1] = '\0';
}
