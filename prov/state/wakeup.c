/* Requests to the progress thread. */
#include "prov/state/wakeup.h"

#include <sys/eventfd.h>
#include <sys/timerfd.h>

void rt_thread_wake(struct rt_progress_thread *thread)
{
	atomic_store(&thread->state, RT_THREAD_IDLE);
	eventfd_write(thread->wake_fd, 1);
}

void rt_thread_alert(struct rt_progress_thread *thread)
{
	if (atomic_load_explicit(&thread->alerted, memory_order_relaxed))
		return;
	atomic_store(&thread->alerted, true);
	if (atomic_load(&thread->state) != RT_THREAD_ALERT)
		rt_thread_wake(thread);
}

void rt_thread_rearm(struct rt_progress_thread *thread)
{
	if (!rt_thread_is_armed(thread))
		return;
	/* It stands by for a tick first, so that a burst of sends wakes it only once. */
	atomic_store(&thread->application_polled, true);
	atomic_store(&thread->one_tick_due, true);
	rt_thread_wake(thread);
}

void rt_thread_take_over(struct rt_progress_thread *thread)
{
	atomic_store(&thread->application_polled, false);
	if (atomic_load(&thread->state) != RT_THREAD_ARMED)
		rt_thread_wake(thread);
}

void rt_thread_set_timer(struct rt_progress_thread *thread, uint64_t duration)
{
	timerfd_settime(thread->timer_fd, 0,
			&(struct itimerspec){.it_value = rt_timespec(duration)}, NULL);
}

void rt_thread_postpone(struct rt_progress_thread *thread, uint64_t now, uint64_t interval)
{
	enum rt_thread_state state = atomic_load(&thread->state);

	if (state == RT_THREAD_IDLE && now >= thread->postponed_at + 2 * interval) {
		thread->postponed_at = now;
		rt_thread_set_timer(thread, 4 * interval);
		/* This may have come after the thread's own, shorter setting. */
		if (atomic_load(&thread->state) != RT_THREAD_IDLE)
			rt_thread_set_timer(thread, RT_ALERT_TICK);
	} else if (state == RT_THREAD_ALERT &&
		   now >= thread->postponed_at + RT_ALERT_TICK / 4 * 3 &&
		   now < atomic_load(&thread->alert_until)) {
		thread->postponed_at = now;
		rt_thread_set_timer(thread, RT_ALERT_TICK);
	}
}
