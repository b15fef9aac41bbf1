/* It sends nothing: fi_ratchet_trace finds out afterwards which call waited for which. */
#include "util/mpi/trace/log.h"

#include <ctype.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "prov/common/trace_time.h"
#include "util/common/clock.h"
#include "util/common/random.h"
#include "util/mpi/abi/error.h"

#define FIRST_BRIEF_TIME (10 * MICROSECOND)

enum {
	ENTRIES_PER_DOUBLING = 64 * 1024,
	DOUBLINGS_MAX = 20,
};

bool log_is_open;
struct rt_trace_call log_call;

static struct rt_trace_file *file;
static pthread_t thread;
static bool is_in_call, is_empty_poll;
static uint64_t brief;
/* The last call in the file is RT_TRACE_PAUSED, so the one that ends that wait must follow it. */
static bool is_paused;

/* Polls that found nothing (none if `left` is 0), and the thread's processor time after them. */
static struct rt_trace_call polls;
static uint64_t used_by_polls;
/* Between those polls. */
static uint64_t interruptions;
static struct rt_trace_absence absence;

/* Real time as of the first call, and steady from then on. */
uint64_t log_now(void)
{
	static uint64_t offset;

	if (!offset)
		offset = rt_trace_clock(CLOCK_REALTIME) - (uint64_t)clock_now();
	return (uint64_t)clock_now() + offset;
}

/* Returns it trimmed, for free(), or NULL. */
static char *trace_folder(void)
{
	const char *value = getenv("FI_RATCHET_TRACE");
	size_t length;

	while (value && isspace((unsigned char)*value))
		value++;
	length = value ? strlen(value) : 0;
	while (length && isspace((unsigned char)value[length - 1]))
		length--;
	return length ? strndup(value, length) : NULL;
}

void log_open(int rank, uint64_t since)
{
	struct rt_trace_header header = {
		.version = RT_TRACE_OF_CALLS,
		.rank = rank,
		.identity = random_scramble(since + random_scramble((uint64_t)rank + 1)),
		.opened = since};
	char *folder = trace_folder();

	if (!folder)
		return;
	file = calloc(1, sizeof(*file));
	if (!file || rt_trace_file_open(file, folder, &header, error_tell))
		error_abort("the trace that FI_RATCHET_TRACE asks for cannot be written");
	free(folder);
	thread = pthread_self();
	log_is_open = true;
}

uint64_t log_brief_time(void)
{
	uint64_t doublings = file->entries / ENTRIES_PER_DOUBLING;

	return FIRST_BRIEF_TIME << (doublings < DOUBLINGS_MAX ? doublings : DOUBLINGS_MAX);
}

static void add(const struct rt_trace_call *call)
{
	struct rt_trace_entry entry = {RT_TRACE_CALL, .call = *call};
	bool ends_pauses = is_paused && !(call->flags & RT_TRACE_PAUSED);

	if (!call->offers && !ends_pauses && call->left - call->entered < log_brief_time()) {
		brief += call->left - call->entered;
		return;
	}
	entry.call.brief = brief;
	brief = 0;
	is_paused = call->flags & RT_TRACE_PAUSED;
	rt_trace_file_add(file, &entry, call->left);
}

void log_close(void)
{
	log_is_open = false;
	/* An error handler may have jumped out of a call, and then none has been entered since. */
	rt_trace_file_close(
		file, (struct rt_trace_end){.closed = log_now(), .spans_dropped = is_in_call});
	free(file);
}

bool log_is_in_call(void)
{
	return log_is_open && pthread_equal(thread, pthread_self()) && is_in_call;
}

bool log_enter(const char *name)
{
	if (!log_is_open || !pthread_equal(thread, pthread_self()) || is_in_call)
		return false;
	is_in_call = true;
	log_call = (struct rt_trace_call){.target = -1};
	memcpy(log_call.name, name, strnlen(name, sizeof(log_call.name) - 1));
	log_call.entered = log_now();
	return true;
}

void log_return(void)
{
	log_call.left = log_now();
}

static bool has_worked_since_polls(uint64_t used, uint64_t run_delay)
{
	uint64_t gap = log_call.entered - polls.left, in_call = log_call.left - log_call.entered;

	if (gap >= RT_TRACE_LONG_NAP && gap + in_call >= run_delay + RT_TRACE_LONG_NAP)
		return true;
	return gap >= RT_TRACE_LONG_GAP &&
	       used - used_by_polls > in_call + RT_TRACE_LONG_GAP + gap / RT_TRACE_WORKING_SHARE &&
	       !rt_trace_is_interruption(gap, &interruptions, log_call.entered - polls.entered);
}

void log_poll(bool has_found)
{
	uint64_t used = polls.left || !has_found ? rt_trace_clock(CLOCK_THREAD_CPUTIME_ID) : 0;
	uint64_t run_delay = used ? rt_trace_run_delay(&absence, log_call.left, used) : 0;

	if (polls.left && !has_worked_since_polls(used, run_delay)) {
		log_call.entered = polls.entered;
		polls.left = 0;
	} else {
		interruptions = 0;
	}
	used_by_polls = used;
	is_empty_poll = !has_found;
}

void log_leave(void)
{
	if (log_call.awaits == polls.awaits && !log_call.offers)
		polls.flags |= RT_TRACE_PAUSED;
	if (polls.left)
		add(&polls);
	polls.left = 0;
	if (is_empty_poll)
		polls = log_call;
	else
		add(&log_call);
	is_in_call = is_empty_poll = false;
}

void log_name(uint64_t window, uint64_t number, const char *text)
{
	struct rt_trace_entry entry = {RT_TRACE_NAME, .name = {.window = window, .number = number}};

	snprintf(entry.name.text, sizeof(entry.name.text), "%s", text ? text : "");
	rt_trace_file_add(file, &entry, log_call.left);
}

void log_count(int target, uint64_t window, uint64_t displacement)
{
	rt_trace_file_count(file, (uint64_t)target, window, displacement);
}
