/* What the rest of an engine asks of its progress thread. Called under the engine's lock. */
#ifndef RT_STATE_WAKEUP_H
#define RT_STATE_WAKEUP_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum rt_keeper_state {
	/* Looking in on the application at long intervals. */
	RT_KEEPER_DOZING,
	/* Looking in at short intervals, since something may not wait. */
	RT_KEEPER_ALERT,
	/* Asleep on the armed rails. Entered under the engine's lock. */
	RT_KEEPER_WATCHING,
};

struct rt_keeper {
	pthread_t thread;
	int wake_fd;
	/* Ends a doze. The application puts it off no sooner than `next_delay`, which the lock
	 * guards. */
	int timer_fd;
	uint64_t next_delay;
	_Atomic enum rt_keeper_state state;
	/* Requests to the thread, which clears them. */
	atomic_bool application_polled;
	atomic_bool alerted;
	/* One short interval, where an alert brings many. */
	atomic_bool glance_due;
	atomic_bool stopping;
	/* A request from the thread: the application's next poll should tend the rails. */
	atomic_bool tend_due;
};

void rt_keeper_rouse(struct rt_keeper *keeper);

/* Something is left to send, so the keeper must notice soon if the application goes away. */
void rt_keeper_alert(struct rt_keeper *keeper);

/* A rail may have been disarmed, so a keeper that sleeps on it must look again soon. */
void rt_keeper_rearm(struct rt_keeper *keeper);

/* The application is about to sleep, so the keeper should take over now. */
void rt_keeper_invite(struct rt_keeper *keeper);

/*
 * The application is still polling, and tends the rails at this interval. A system call of its own
 * costs it less than being preempted.
 */
void rt_keeper_delay(struct rt_keeper *keeper, uint64_t now, uint64_t interval);

/* The application is polling the rails, which disarms them. */
static inline void rt_keeper_relieve(struct rt_keeper *keeper)
{
	atomic_store_explicit(&keeper->application_polled, true, memory_order_relaxed);
	if (atomic_load_explicit(&keeper->state, memory_order_relaxed) == RT_KEEPER_WATCHING)
		rt_keeper_rouse(keeper);
}

/* For the thread, which needs no lock. */
void rt_keeper_set_timer(struct rt_keeper *keeper, uint64_t duration);

#endif
