/* Lists an endpoint's wait sets. */
#include "prov/state/reports.h"

size_t rt_reports_watches(const struct rt_reports *reports,
			  struct rt_watch *watches[RT_WATCHES_MAX])
{
	size_t count = 0;

	if (reports->transmit)
		watches[count++] = &reports->transmit->watch;
	if (reports->receive)
		watches[count++] = &reports->receive->watch;
	for (size_t i = 0; i < RT_COUNTED_END; i++)
		if (reports->counters[i])
			watches[count++] = &reports->counters[i]->watch;
	return count;
}
