/* What the rest of an engine asks of its progress thread. Called under the engine's lock. */
#ifndef RT_STATE_WAKEUP_H
#define RT_STATE_WAKEUP_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "prov/base/clock.h"

/* It takes up to two ticks to see that the application has gone. */
#define RT_ALERT_TICK (400 * RT_MICROSECOND)

enum rt_thread_state {
	/* Checking that the application still polls, at long intervals. */
	RT_THREAD_IDLE,
	/* Checking at short intervals, since something may not wait. */
	RT_THREAD_ALERT,
	/* Asleep on the armed rails. Entered under the engine's lock. */
	RT_THREAD_ARMED,
};

struct rt_progress_thread {
	pthread_t id;
	int wake_fd;
	/* Ends a tick. The application last put it off at `postponed_at`, which the lock guards. */
	int timer_fd;
	uint64_t postponed_at;
	_Atomic enum rt_thread_state state;
	_Atomic uint64_t alert_until;
	/*
	 * While it is armed, under the lock: when it wakes by itself, when the application last
	 * polled, and how many of its polls have come close together.
	 */
	uint64_t sleeps_until;
	uint64_t last_poll;
	unsigned int dense_polls;
	/* Requests to the thread, which clears them. */
	atomic_bool application_polled;
	atomic_bool alerted;
	/* One short interval, where an alert brings many. */
	atomic_bool one_tick_due;
	atomic_bool stopping;
	/*
	 * A request from the thread: the application's next poll should do the rails' housekeeping.
	 */
	atomic_bool housekeeping_due;
};

void rt_thread_wake(struct rt_progress_thread *thread);

/*
 * Something is left to send, so the progress thread must notice soon if the application goes away.
 */
void rt_thread_alert(struct rt_progress_thread *thread);

/* A rail may have been disarmed, so a progress thread that sleeps on it must look again soon. */
void rt_thread_rearm(struct rt_progress_thread *thread);

/* The application is about to sleep, so the progress thread should take over now. */
void rt_thread_take_over(struct rt_progress_thread *thread);

/*
 * The application is still polling, and does the rails' housekeeping at this interval. This resets
 * the thread's timer, which costs the application less than being preempted.
 */
void rt_thread_postpone(struct rt_progress_thread *thread, uint64_t now, uint64_t interval);

static inline bool rt_thread_is_armed(const struct rt_progress_thread *thread)
{
	return atomic_load_explicit(&thread->state, memory_order_relaxed) == RT_THREAD_ARMED;
}

/* The application is polling the rails, which disarms them. */
static inline void rt_thread_note_poll(struct rt_progress_thread *thread)
{
	atomic_store_explicit(&thread->application_polled, true, memory_order_relaxed);
	if (rt_thread_is_armed(thread))
		rt_thread_wake(thread);
}

/* For the thread, which needs no lock. */
void rt_thread_set_timer(struct rt_progress_thread *thread, uint64_t duration);

#endif
