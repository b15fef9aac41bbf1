/* Preloaded under MPICH, for two faults in its use of UCX that have nothing to do with the layer.
 */
#include <dlfcn.h>
#include <sched.h>
#include <stddef.h>

void *ucp_disconnect_nb(void *endpoint);
unsigned int ucp_worker_progress(void *worker);

/* MPI_Finalize would flush each connection, and over tcp often wait for a peer that has stopped
 * polling. */
void *ucp_disconnect_nb(void *endpoint)
{
	(void)endpoint;
	return NULL;
}

/* A rank that waits never yields, so with more ranks than cores each collective takes milliseconds.
 */
unsigned int ucp_worker_progress(void *worker)
{
	static __typeof__(ucp_worker_progress) *_Atomic real;
	unsigned int events;

	if (!real)
		real = dlsym(RTLD_NEXT, "ucp_worker_progress");
	events = real(worker);
	if (!events)
		sched_yield();
	return events;
}
