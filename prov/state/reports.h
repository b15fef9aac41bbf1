/* The queues and counters that an endpoint reports to. */
#ifndef RT_STATE_REPORTS_H
#define RT_STATE_REPORTS_H

#include "prov/state/completions.h"
#include "prov/state/counter.h"

enum rt_counted {
	RT_COUNTED_SEND,
	RT_COUNTED_RECEIVE,
	RT_COUNTED_READ,
	RT_COUNTED_WRITE,
	RT_COUNTED_REMOTE_READ,
	RT_COUNTED_REMOTE_WRITE,
	RT_COUNTED_END,
};

/* Where operations are reported. Any may be NULL. Set before the engine starts. */
struct rt_reports {
	struct rt_completions *transmit;
	struct rt_completions *receive;
	struct rt_counter *counters[RT_COUNTED_END];
};

enum {
	RT_WAITSETS_MAX = 2 + RT_COUNTED_END
};

/* Lists the wait sets of the queues and counters, and returns how many. */
size_t rt_reports_waitsets(const struct rt_reports *reports,
			   struct rt_waitset *waitsets[RT_WAITSETS_MAX]);

#endif
