/*
 * Preloaded under MPICH. Its MPI_Finalize has UCX flush each connection, which over tcp needs an
 * answer from a peer that may have stopped polling, and then it hangs. This skips the flush.
 */
#include <stddef.h>

void *ucp_disconnect_nb(void *endpoint);

void *ucp_disconnect_nb(void *endpoint)
{
	(void)endpoint;
	return NULL;
}
