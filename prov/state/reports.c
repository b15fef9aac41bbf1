/* Lists an endpoint's wait sets. */
#include "prov/state/reports.h"

size_t rt_reports_waitsets(const struct rt_reports *reports,
			   struct rt_waitset *waitsets[RT_WAITSETS_MAX])
{
	size_t count = 0;

	if (reports->transmit)
		waitsets[count++] = &reports->transmit->waitset;
	if (reports->receive)
		waitsets[count++] = &reports->receive->waitset;
	for (size_t i = 0; i < RT_COUNTED_END; i++)
		if (reports->counters[i])
			waitsets[count++] = &reports->counters[i]->waitset;
	return count;
}
