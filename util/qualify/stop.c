/* A signal that was ignored at the start, as under nohup, stays ignored. */
#include "util/qualify/stop.h"

#include <signal.h>
#include <stddef.h>

static volatile sig_atomic_t received;

static void note(int number)
{
	received = number;
}

void stop_defer(void)
{
	static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};

	for (size_t i = 0; i < sizeof(numbers) / sizeof(numbers[0]); i++)
		if (signal(numbers[i], note) == SIG_IGN)
			signal(numbers[i], SIG_IGN);
}

int stop_signal(void)
{
	return received;
}

void stop_obey(void)
{
	if (!received)
		return;
	signal(received, SIG_DFL);
	raise(received);
}
