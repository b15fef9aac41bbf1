/* Holds a child still between an update's loads and its first store, by a page fault. */
#ifndef FABTESTS_COMMON_TRAP_H
#define FABTESTS_COMMON_TRAP_H

#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

static struct {
	void *pages;
	size_t size;
	int socket;
} trap;

static inline void trap_spring(int signal_number)
{
	char byte = 0;

	(void)signal_number;
	if (write(trap.socket, &byte, 1) != 1 || read(trap.socket, &byte, 1) != 1)
		_exit(1);
	/* NOLINTNEXTLINE(bugprone-signal-handler): a bare system call. */
	mprotect(trap.pages, trap.size, PROT_READ | PROT_WRITE);
}

/* The next store to these pages sends a byte, and goes ahead when one comes back. */
static inline void trap_set(void *pages, size_t size, int socket)
{
	struct sigaction action = {.sa_handler = trap_spring, .sa_flags = SA_RESETHAND};

	trap.pages = pages;
	trap.size = size;
	trap.socket = socket;
	if (sigaction(SIGSEGV, &action, NULL) || mprotect(pages, size, PROT_READ))
		_exit(1);
}

#endif
