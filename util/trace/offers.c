/*
 * There was an instant at which all ranks were inside a barrier. Another host's clock is shifted
 * only if its ranks' barriers and the first rank's contradict that.
 */
#include "util/trace/offers.h"

#include "util/trace/index.h"

/* The shifts of a host's clock that its barriers allow. */
struct bounds {
	const char *host;
	int64_t least;
	int64_t most;
};

static int by_host(const void *first, const void *second)
{
	return strcmp(((const struct bounds *)first)->host, ((const struct bounds *)second)->host);
}

static int by_event(const void *first, const void *second)
{
	const struct offer *one = first, *other = second;

	return COMPARE(one->event, other->event) ?: COMPARE(one->moment, other->moment);
}

/* Returns how many come no later than this event at this moment. */
static size_t count_up_to(const struct offers *offers, uint64_t event, uint64_t moment)
{
	struct offer key = {.event = event, .moment = moment};
	size_t low = 0, high = offers->count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (by_event(&offers->all[middle], &key) <= 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static struct offers collect(const struct trace *traces, size_t count)
{
	struct offers offers = {0};
	struct rt_trace_call call;
	size_t steps = 0;

	for (size_t i = 0; i < count; i++)
		steps += traces[i].step_count;
	offers.all = allocate_lazily(steps, sizeof(*offers.all));
	for (const struct trace *trace = traces; trace < traces + count; trace++)
		for (size_t step = 0; step < trace->step_count; step++)
			if (trace_call(trace, step, &call) && call.offers)
				offers.all[offers.count++] =
					(struct offer){call.offers, call.entered, trace, step};
	qsort(offers.all, offers.count, sizeof(*offers.all), by_event);
	return offers;
}

static void narrow(struct bounds *bounds, const struct offers *reference, const struct trace *trace)
{
	struct rt_trace_call own, other;

	for (size_t step = 0; step < trace->step_count; step++) {
		size_t place = trace_call(trace, step, &own) && (own.flags & RT_TRACE_BARRIER)
				       ? count_up_to(reference, own.offers, UINT64_MAX)
				       : 0;
		const struct offer *offer = place ? &reference->all[place - 1] : NULL;

		if (!offer || offer->event != own.offers ||
		    !trace_call(offer->trace, offer->step, &other))
			continue;
		if ((int64_t)(other.entered - own.left) > bounds->least)
			bounds->least = (int64_t)(other.entered - own.left);
		if ((int64_t)(other.left - own.entered) < bounds->most)
			bounds->most = (int64_t)(other.left - own.entered);
	}
}

static void align_clocks(struct run *run)
{
	const struct trace *first = run->traces;
	struct bounds *each = allocate(run->trace_count, sizeof(*each));
	struct offers reference;
	void *hosts = NULL;

	for (size_t i = 0; i < run->trace_count; i++)
		if (run->traces[i].process < first->process)
			first = &run->traces[i];
	reference = collect(first, 1);
	for (size_t i = 0; i < run->trace_count; i++) {
		each[i] = (struct bounds){run->traces[i].header.host, INT64_MIN, INT64_MAX};
		if (strcmp(each[i].host, first->header.host) != 0)
			narrow(index_add(&hosts, &each[i], by_host), &reference, &run->traces[i]);
	}
	run->start = UINT64_MAX;
	for (size_t i = 0; i < run->trace_count; i++) {
		const struct bounds *bounds = index_find(&hosts, &each[i], by_host);
		struct trace *trace = &run->traces[i];

		if (bounds && (bounds->least > 0 || bounds->most < 0))
			trace->shift = (uint64_t)(bounds->least / 2 + bounds->most / 2);
		if (trace->header.opened + trace->shift < run->start)
			run->start = trace->header.opened + trace->shift;
	}
	index_free(hosts);
	free(each);
	free(reference.all);
}

struct offers offers_gather(struct run *run)
{
	align_clocks(run);
	return collect(run->traces, run->trace_count);
}

const struct offer *offers_find(const struct offers *offers, const struct trace *trace,
				const struct rt_trace_call *call)
{
	for (size_t place = count_up_to(offers, call->awaits, call->left); place--;) {
		const struct offer *offer = &offers->all[place];

		if (offer->event != call->awaits || offer->moment <= call->entered)
			break;
		if (offer->trace != trace)
			return offer;
	}
	return NULL;
}
