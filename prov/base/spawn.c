/* A thread with a stack of known size, and no signals. */
#include "prov/base/spawn.h"

#include <errno.h>
#include <link.h>
#include <rdma/fi_errno.h>
#include <signal.h>
#include <string.h>

#include "prov/base/log.h"

/* Ample for the core providers and a GPU's driver. The default is `ulimit -s`, often gigabytes. */
#define STACK_SIZE ((size_t)2 << 20)

static int add_thread_locals(struct dl_phdr_info *object, size_t size, void *total)
{
	(void)size;
	for (size_t i = 0; i < object->dlpi_phnum; i++)
		if (object->dlpi_phdr[i].p_type == PT_TLS)
			*(size_t *)total +=
				object->dlpi_phdr[i].p_memsz + object->dlpi_phdr[i].p_align;
	return 0;
}

int rt_spawn(pthread_t *thread, void *(*run)(void *), void *argument)
{
	size_t stack_size = STACK_SIZE;
	pthread_attr_t attributes;
	sigset_t all, previous;
	int ret;

	/*
	 * They are carved from the stack, and a Fortran program's threadprivate arrays are among
	 * them.
	 */
	dl_iterate_phdr(add_thread_locals, &stack_size);
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, stack_size);

	/* The thread inherits this mask, and so takes none of the application's signals. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &previous);
	ret = pthread_create(thread, &attributes, run, argument);
	pthread_sigmask(SIG_SETMASK, &previous, NULL);
	pthread_attr_destroy(&attributes);
	if (ret)
		rt_tell_user("cannot start an endpoint's thread: %s; see ulimit -u and -v",
			     strerror(ret));
	/* To the application, -FI_EAGAIN would mean that progress will help. */
	return ret == EAGAIN ? -FI_ENOMEM : -ret;
}
