/* The mock's locks. A fork waits for them all, since a child would hold them for ever. */
#include <pthread.h>
#include <unistd.h>

#include "fabtests/mock/nic/nic.h"

pthread_mutex_t regions_lock = PTHREAD_MUTEX_INITIALIZER;

/* Between processes, a NIC's lock is the name of a socket. */
static struct {
	pthread_mutex_t mutex;
	int socket;
} nics[NIC_COUNT] = {{.mutex = PTHREAD_MUTEX_INITIALIZER}, {.mutex = PTHREAD_MUTEX_INITIALIZER}};

void lock_nic(uint32_t nic)
{
	pthread_mutex_lock(&nics[nic].mutex);
	nics[nic].socket = listen_at(&(struct name){.nic = nic});
}

void unlock_nic(uint32_t nic)
{
	close(nics[nic].socket);
	pthread_mutex_unlock(&nics[nic].mutex);
}

static void hold_all(void)
{
	for (size_t i = 0; i < NIC_COUNT; i++)
		pthread_mutex_lock(&nics[i].mutex);
	pthread_mutex_lock(&regions_lock);
}

static void release_all(void)
{
	pthread_mutex_unlock(&regions_lock);
	for (size_t i = 0; i < NIC_COUNT; i++)
		pthread_mutex_unlock(&nics[i].mutex);
}

static __attribute__((constructor)) void register_fork_handlers(void)
{
	pthread_atfork(hold_all, release_all, release_all);
}
