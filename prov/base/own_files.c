/* The process's set of them, which a child closes as it starts. */
#include "prov/base/own_files.h"

#include <pthread.h>
#include <unistd.h>

#include "prov/base/lock.h"
#include "prov/base/table.h"

static struct rt_lock lock;
static struct rt_table files;

static void hold(void)
{
	rt_lock(&lock);
}

static void release(void)
{
	rt_unlock(&lock);
}

static void close_all(void)
{
	rt_table_each(slot, &files)
		close((int)slot->key);
	rt_table_clear(&files);
	release();
}

static __attribute__((constructor)) void watch_forks(void)
{
	pthread_atfork(hold, release, close_all);
}

int rt_own_files_add(int fd)
{
	int ret;

	hold();
	ret = rt_table_put(&files, (uint64_t)fd, &files);
	release();
	return ret;
}

void rt_own_files_remove(int fd)
{
	hold();
	rt_table_remove(&files, (uint64_t)fd);
	release();
}
