/* Requests to the progress thread. */
#include "prov/state/wakeup.h"

#include <sys/eventfd.h>
#include <sys/timerfd.h>

#include "prov/base/clock.h"

void rt_keeper_rouse(struct rt_keeper *keeper)
{
	atomic_store(&keeper->state, RT_KEEPER_DOZING);
	eventfd_write(keeper->wake_fd, 1);
}

void rt_keeper_alert(struct rt_keeper *keeper)
{
	if (atomic_load_explicit(&keeper->alerted, memory_order_relaxed))
		return;
	atomic_store(&keeper->alerted, true);
	if (atomic_load(&keeper->state) != RT_KEEPER_ALERT)
		rt_keeper_rouse(keeper);
}

void rt_keeper_rearm(struct rt_keeper *keeper)
{
	if (atomic_load_explicit(&keeper->state, memory_order_relaxed) != RT_KEEPER_WATCHING)
		return;
	/* It stands by for a tick first, so that a burst of sends wakes it only once. */
	atomic_store(&keeper->application_polled, true);
	atomic_store(&keeper->glance_due, true);
	rt_keeper_rouse(keeper);
}

void rt_keeper_invite(struct rt_keeper *keeper)
{
	atomic_store(&keeper->application_polled, false);
	if (atomic_load(&keeper->state) != RT_KEEPER_WATCHING)
		rt_keeper_rouse(keeper);
}

void rt_keeper_set_timer(struct rt_keeper *keeper, uint64_t duration)
{
	timerfd_settime(keeper->timer_fd, 0,
			&(struct itimerspec){.it_value = rt_timespec(duration)}, NULL);
}

void rt_keeper_delay(struct rt_keeper *keeper, uint64_t now, uint64_t interval)
{
	if (now < keeper->next_delay ||
	    atomic_load_explicit(&keeper->state, memory_order_relaxed) != RT_KEEPER_DOZING)
		return;
	keeper->next_delay = now + 2 * interval;
	rt_keeper_set_timer(keeper, 4 * interval);
}
