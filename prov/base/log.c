/* The debug level, and messages that bypass the log. */
#include "prov/base/log.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "prov/base/lock.h"

struct fi_provider rt_provider = {.name = "ratchet"};
atomic_bool rt_debug_level;

void rt_log_read_level(void)
{
	atomic_store(&rt_debug_level, fi_log_enabled(&rt_provider, FI_LOG_DEBUG, FI_LOG_EP_DATA));
}

/* Guards the last line that was printed. */
static struct rt_lock lock;
static char last[512];

static void start_child(void)
{
	rt_lock_reset(&lock);
	*last = '\0';
}

static __attribute__((constructor)) void register_fork_handlers(void)
{
	pthread_atfork(NULL, NULL, start_child);
}

void rt_tell_user(const char *format, ...)
{
	char line[sizeof(last)];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);

	/* MPI libraries call fi_getinfo many times, and each call meets the same mistake. */
	rt_lock(&lock);
	if (strcmp(line, last) != 0)
		fprintf(stderr, "libfabric:ratchet: %s\n", line);
	memcpy(last, line, strlen(line) + 1);
	rt_unlock(&lock);
}
