/* Messages that bypass the log level. */
#include "prov/base/log.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "prov/base/lock.h"

struct fi_provider rt_provider = {.name = "ratchet"};

/* Guards the last line that was printed. */
static struct rt_lock lock;
static char last[512];

static void start_child(void)
{
	rt_lock_reset(&lock);
	*last = '\0';
}

static __attribute__((constructor)) void watch_forks(void)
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
