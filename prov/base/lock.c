/* Sleeping on a lock that is held. */
#include "prov/base/lock.h"

#include <linux/futex.h>
#include <stddef.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "prov/base/compiler.h"

RT_COLD void rt_lock_wait(struct rt_lock *lock)
{
	/* Only a holder that is preempted inside rt_unlock can miss a sleeper. */
	static const struct timespec longest_sleep = {.tv_nsec = 1000L * 1000};

	/* The lock is taken as awaited, since other threads may be asleep on it too. */
	while (atomic_exchange(&lock->state, RT_LOCK_AWAITED) != RT_LOCK_FREE)
		syscall(SYS_futex, &lock->state, FUTEX_WAIT_PRIVATE, RT_LOCK_AWAITED,
			&longest_sleep);
	rt_lock_note_holder(lock, pthread_self());
}

RT_COLD void rt_lock_wake(struct rt_lock *lock)
{
	syscall(SYS_futex, &lock->state, FUTEX_WAKE_PRIVATE, 1);
}
