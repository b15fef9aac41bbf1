/* Messages that bypass the log level. */
#include "prov/base/log.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

struct fi_provider rt_provider = {.name = "ratchet"};

void rt_tell_user(const char *format, ...)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static char last[512];
	char line[sizeof(last)];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);

	/* MPI libraries call fi_getinfo many times, and each call meets the same mistake. */
	pthread_mutex_lock(&lock);
	if (strcmp(line, last) != 0)
		fprintf(stderr, "libfabric:ratchet: %s\n", line);
	memcpy(last, line, strlen(line) + 1);
	pthread_mutex_unlock(&lock);
}
