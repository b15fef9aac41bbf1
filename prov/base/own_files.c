/* Keeps the set of descriptors that a forked child gives up as it starts. */
#include "prov/base/own_files.h"

#include <fcntl.h>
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

/* Their numbers stay taken, in case the child's exit handlers close what it has inherited. */
static void disown_all(void)
{
	int nothing = files.count ? open("/dev/null", O_RDWR | O_CLOEXEC) : -1;

	rt_table_each(slot, &files)
		if (dup3(nothing, (int)slot->key, O_CLOEXEC) < 0)
			close((int)slot->key);
	close(nothing);
	rt_table_clear(&files);
	release();
}

static __attribute__((constructor)) void register_fork_handlers(void)
{
	pthread_atfork(hold, release, disown_all);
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
