/*
 * The application's time is cut into spans: a wait, in which it only polls, and then work. A wait
 * continues a peer's path if an operation with that peer completes, and the peer's path ends later
 * than this one would have if it had not waited. docs/tracing.md has the reasons.
 */
#include "prov/state/trace.h"

#include <rdma/fi_errno.h>
#include <stdio.h>
#include <sys/resource.h>

#include "prov/base/log.h"
#include "prov/common/launcher.h"
#include "prov/common/trace_file.h"
#include "prov/common/trace_time.h"

/* A shorter call is not worth a span. */
#define LONG_CALL (2 * RT_MICROSECOND)
#define LONG_WAIT RT_MILLISECOND
#define USAGE_INTERVAL (250 * RT_MICROSECOND)

/* The completion that a wait ends with. */
struct ending {
	/* 0 for none. */
	uint64_t at;
	bool follows_peer;
	struct rt_stamp stamp;
	uint64_t peer;
	uint64_t bytes;
	uint8_t operation;
	uint8_t rail;
	uint8_t actor;
};

struct work {
	uint64_t total;
	uint64_t until;
};

/* Its own times are rt_now's, and `offset` turns them into the moments that others see. */
struct rt_trace {
	uint64_t identity;
	uint64_t offset;
	/* The path, up to the end of the open span's work. */
	struct rt_path_totals path;
	struct rt_trace_span span;
	uint64_t worked_until;
	/* When that span's wait began, and when a post or a completion last ended a whole wait. */
	uint64_t waited_from;
	uint64_t settled_at;
	/* When the path would end, but for the waits since the last post. */
	uint64_t bar;

	uint64_t last_call;
	unsigned int depth;
	bool is_asleep;
	/* The thread has worked at another endpoint, which only `ending` shows so far. */
	bool is_behind;
	struct work missed;
	/* The thread's total at its last call here. */
	uint64_t thread_work;
	struct ending ending;
	/* The progress thread's. It ends no wait if the application goes on to work and to post. */
	struct ending unseen;

	struct rt_trace_end end;
	struct rt_trace_file file;
};

/* A thread that uses several endpoints, as Open MPI's does, takes its path from one to the next. */
static _Thread_local struct {
	uint64_t last_call;
	bool found_nothing;
	struct work work;
	/* Before polls that found their engine busy. No trace has it yet. */
	struct work unrecorded;
	uint64_t settled_at;

	/* The endpoint at which the path last changed, and when. */
	uint64_t identity;
	uint64_t changed_at;
	uint64_t offset;
	uint64_t bar;
	struct ending ending;
	/* Since then. */
	uint64_t interruptions;

	/* What it had used at the last look. */
	uint64_t looked_at;
	uint64_t processor_time;
	long sleeps;
	struct rt_trace_absence absence;
} thread;

_Static_assert((int)RT_RAILS_MAX <= (int)RT_TRACE_RAILS, "the header names every rail");

static int open_file(struct rt_trace *trace, const struct rt_engine *engine)
{
	struct rt_trace_header header = {.version = RT_TRACE_OF_ENDPOINT,
					 .rank = rt_launcher_rank(),
					 .identity = trace->identity,
					 .opened = trace->span.resumed};

	for (size_t i = 0; i < engine->rails.count; i++)
		snprintf(header.rails[i], sizeof(header.rails[i]), "%s",
			 engine->rails.all[i]->name);
	return rt_trace_file_open(&trace->file, engine->options.trace_folder, &header,
				  rt_tell_user);
}

static void write_span(struct rt_trace *trace)
{
	rt_trace_file_add(&trace->file,
			  &(struct rt_trace_entry){RT_TRACE_SPAN, .span = trace->span},
			  trace->span.resumed + trace->span.work);
}

int rt_trace_open(struct rt_engine *engine)
{
	struct rt_trace *trace;
	int ret;

	if (!engine->options.trace_folder)
		return 0;
	trace = calloc(1, sizeof(*trace));
	if (!trace)
		return -FI_ENOMEM;
	trace->waited_from = trace->worked_until = trace->bar = trace->last_call = rt_now();
	trace->span.resumed = rt_trace_clock(CLOCK_REALTIME);
	trace->span.rail = UINT8_MAX;
	trace->identity = engine->address.identity;
	trace->offset = trace->span.resumed - trace->last_call;
	ret = open_file(trace, engine);
	if (ret)
		free(trace);
	else
		engine->trace = trace;
	return ret;
}

static void note_operation(struct rt_trace *trace)
{
	trace->end = (struct rt_trace_end){.moment = trace->worked_until + trace->offset,
					   .span = trace->file.entries,
					   .path = trace->path};
}

static void begin_span(struct rt_trace *trace, const struct ending *ending, uint64_t resumed)
{
	struct rt_trace_span *span = &trace->span;

	if (span->operation == RT_TRACE_POLL && trace->settled_at <= trace->waited_from)
		span->operation = RT_TRACE_PAUSED_POLL;
	write_span(trace);
	*span = (struct rt_trace_span){
		.resumed = resumed + trace->offset,
		.wait = rt_trace_since(trace->worked_until, resumed),
		.before = ending->follows_peer ? ending->stamp.path : trace->path,
		.peer = ending->peer,
		.bytes = ending->bytes,
		.peer_span = ending->stamp.span,
		.follows_peer = ending->follows_peer,
		.operation = ending->operation,
		.rail = ending->operation == RT_TRACE_POLL ? UINT8_MAX : ending->rail,
		.actor = ending->actor,
	};
	span->transit = ending->follows_peer ? rt_trace_since(ending->stamp.end, span->resumed)
					     : span->wait;
	trace->path = span->before;
	trace->path.communication += span->transit;
	trace->path.messages += ending->operation != RT_TRACE_POLL;
	trace->path.bytes += ending->bytes;
	trace->waited_from = trace->worked_until;
	trace->worked_until = resumed;
	if (ending->operation != RT_TRACE_POLL)
		trace->settled_at = rt_max(trace->settled_at, resumed);
}

/* Work at the thread's other endpoints was no waiting here. The path has it from them. */
static void catch_up(struct rt_trace *trace)
{
	uint64_t work = rt_min(trace->missed.total,
			       rt_trace_since(trace->worked_until, trace->missed.until));

	if (work >= RT_TRACE_LONG_GAP) {
		begin_span(trace, &(struct ending){0}, trace->missed.until - work);
		trace->span.work = work;
		trace->worked_until = trace->missed.until;
	}
	trace->missed.total = 0;
	trace->is_behind = false;
}

static void end_wait(struct rt_trace *trace, uint64_t resumed)
{
	struct ending *ending = &trace->ending;

	if (trace->is_behind)
		catch_up(trace);
	if (ending->at) {
		uint64_t ended = resumed - ending->at < RT_TRACE_LONG_GAP ? resumed : ending->at;

		/* The progress thread's may lie inside work that another endpoint saw. */
		begin_span(trace, ending, rt_max(ended, trace->worked_until));
		if (ending->operation != RT_TRACE_POLL)
			note_operation(trace);
		if (ending->follows_peer)
			trace->bar = rt_max(trace->bar, ending->stamp.end - trace->offset);
		*ending = (struct ending){0};
	}
	if (rt_trace_since(trace->worked_until, resumed) >= LONG_CALL)
		begin_span(trace, ending, resumed);
}

static void work_until(struct rt_trace *trace, uint64_t now)
{
	uint64_t work;

	end_wait(trace, rt_max(trace->last_call, trace->ending.at));
	work = rt_trace_since(trace->worked_until, now);
	trace->span.work += work;
	trace->path.computation += work;
	trace->bar += work;
	trace->worked_until = thread.work.until = now;
	thread.work.total += work;
}

/* Looks at what the thread has used, and says whether it ran or slept since `gap_start`. */
static bool has_worked(uint64_t gap_start, uint64_t now, bool may_nap)
{
	uint64_t gap = now - gap_start, processor_time, used, ran_or_slept;
	struct rusage usage;
	bool has_slept;

	if (gap < RT_TRACE_LONG_GAP && now - thread.looked_at < USAGE_INTERVAL)
		return false;
	processor_time = rt_trace_clock(CLOCK_THREAD_CPUTIME_ID);
	getrusage(RUSAGE_THREAD, &usage);
	used = rt_trace_since(rt_trace_since(thread.looked_at, gap_start),
			      processor_time - thread.processor_time);
	ran_or_slept = rt_trace_since(rt_trace_run_delay(&thread.absence, now, processor_time),
				      now - thread.looked_at);
	has_slept = usage.ru_nvcsw != thread.sleeps;
	thread.looked_at = now;
	thread.processor_time = processor_time;
	thread.sleeps = usage.ru_nvcsw;
	if (used >= RT_TRACE_LONG_NAP)
		return true;
	if (has_slept && may_nap && rt_min(gap, ran_or_slept) < RT_TRACE_LONG_NAP)
		return used > RT_TRACE_LONG_GAP + gap / RT_TRACE_WORKING_SHARE;
	return gap >= RT_TRACE_LONG_GAP && (has_slept || used > gap / RT_TRACE_WORKING_SHARE);
}

static struct rt_stamp stamp_of(const struct rt_trace *trace)
{
	return (struct rt_stamp){.sent = trace->last_call + trace->offset,
				 .end = trace->worked_until + trace->offset,
				 .path = trace->path,
				 .span = (uint32_t)trace->file.entries};
}

static void give_to_thread(const struct rt_trace *trace, uint64_t now)
{
	thread.identity = trace->identity;
	thread.changed_at = now;
	thread.interruptions = 0;
	thread.offset = trace->offset;
	thread.bar = trace->bar;
	thread.settled_at = trace->settled_at;
	thread.ending = trace->ending;
	if (thread.ending.follows_peer)
		return;
	thread.ending.at = rt_max(trace->ending.at, trace->worked_until);
	thread.ending.follows_peer = true;
	thread.ending.peer = trace->identity;
	thread.ending.stamp = stamp_of(trace);
}

/* The thread's next ending replaces this one, but a long wait since then keeps its own span. */
static void drop_ending(struct rt_trace *trace)
{
	if (!trace->ending.at || rt_trace_since(trace->ending.at, trace->last_call) < LONG_WAIT)
		return;
	trace->ending = (struct ending){.at = trace->ending.at};
	end_wait(trace, trace->ending.at);
}

static void take_from_thread(struct rt_trace *trace)
{
	if (thread.identity != trace->identity && thread.changed_at > trace->last_call) {
		drop_ending(trace);
		trace->offset = rt_max(trace->offset, thread.offset);
		trace->bar = thread.bar;
		trace->ending = thread.ending;
		trace->settled_at = rt_max(trace->settled_at, thread.settled_at);
		trace->missed.total += rt_trace_since(trace->thread_work, thread.work.total);
		trace->missed.until = thread.work.until;
		trace->is_behind = true;
	}
}

static void keep_better(struct ending *kept, const struct ending *other)
{
	if (!kept->follows_peer || (other->follows_peer && other->stamp.end >= kept->stamp.end))
		*kept = *other;
	else
		kept->at = rt_max(kept->at, other->at);
}

static bool was_only_interrupted(const struct rt_trace *trace, uint64_t now)
{
	return rt_trace_is_interruption(now - trace->last_call, &thread.interruptions,
					now - rt_max(thread.changed_at, trace->worked_until));
}

static bool is_later(const struct rt_trace *trace, const struct rt_stamp *stamp)
{
	return stamp->end > trace->bar + trace->offset;
}

/* Its wait begins after any work at another endpoint. */
static void take_ending(struct rt_trace *trace, const struct ending *ending)
{
	if (trace->is_behind && trace->ending.operation == RT_TRACE_POLL)
		end_wait(trace, trace->ending.at);
	keep_better(&trace->ending, ending);
}

static void take_unseen(struct rt_trace *trace)
{
	trace->unseen.follows_peer = is_later(trace, &trace->unseen.stamp);
	take_ending(trace, &trace->unseen);
}

static void record_earlier_work(struct rt_trace *trace)
{
	uint64_t until = thread.unrecorded.until;

	trace->last_call = rt_max(trace->last_call, until - thread.unrecorded.total);
	thread.unrecorded.total = 0;
	if (until <= trace->last_call || trace->is_asleep || was_only_interrupted(trace, until))
		return;
	work_until(trace, until);
	give_to_thread(trace, until);
}

static void enter(struct rt_trace *trace, bool posts)
{
	uint64_t now = rt_now();
	bool was_working;

	take_from_thread(trace);
	if (thread.unrecorded.total)
		record_earlier_work(trace);
	trace->last_call = rt_max(trace->last_call, thread.last_call);
	was_working = has_worked(trace->last_call, now, thread.found_nothing && !posts) &&
		      !trace->is_asleep && (posts || !was_only_interrupted(trace, now));
	if (trace->unseen.at && !was_working)
		take_unseen(trace);
	if (was_working || posts)
		work_until(trace, now);
	if (posts) {
		trace->bar = trace->settled_at = now;
	} else if (trace->unseen.at && was_working) {
		/* What the progress thread completed during the work counts as this poll's. */
		trace->unseen.at = now;
		take_unseen(trace);
	}
	if (was_working || posts || trace->unseen.at)
		give_to_thread(trace, now);
	trace->unseen.at = 0;
	trace->unseen.follows_peer = false;
	trace->is_asleep = false;
	trace->thread_work = thread.work.total;
	trace->last_call = thread.last_call = now;
	trace->depth++;
}

RT_NOINLINE void rt_trace_enter_poll(struct rt_trace *trace)
{
	enter(trace, false);
}

RT_NOINLINE void rt_trace_enter_post(struct rt_trace *trace)
{
	enter(trace, true);
}

RT_NOINLINE bool rt_trace_enter_transmit(struct rt_peer *peer, const struct rt_post *post)
{
	struct rt_trace *trace = peer->engine->trace;

	if (rt_is_notice(post->flags, post->context) ||
	    ((post->flags & RT_FOR_TASK) && !trace->depth))
		return false;
	enter(trace, true);
	note_operation(trace);
	for (size_t i = 0; (post->flags & FI_ATOMIC) && i < post->remote_count; i++)
		rt_trace_file_count(&trace->file, peer->identity, post->remote[i].key,
				    post->remote[i].addr);
	return true;
}

RT_NOINLINE void rt_trace_leave(struct rt_trace *trace, bool did_something)
{
	trace->depth--;
	thread.found_nothing = !did_something;
	if (did_something)
		trace->last_call = thread.last_call = rt_now();
}

RT_NOINLINE void rt_trace_refuse_poll(void)
{
	uint64_t now = rt_now();

	if (has_worked(thread.last_call, now, thread.found_nothing)) {
		thread.unrecorded.total += now - thread.last_call;
		thread.unrecorded.until = now;
	}
	thread.last_call = now;
	thread.found_nothing = true;
}

void rt_trace_sleep(struct rt_trace *trace)
{
	trace->is_asleep = true;
}

static enum rt_trace_operation operation_of(uint64_t flags)
{
	if (flags & FI_COLLECTIVE)
		return RT_TRACE_COLLECTIVE;
	if (flags & FI_ATOMIC)
		return flags & FI_READ ? RT_TRACE_FETCH : RT_TRACE_ATOMIC;
	if (flags & FI_RMA)
		return flags & FI_READ ? RT_TRACE_READ : RT_TRACE_WRITE;
	return flags & FI_SEND ? RT_TRACE_SEND : RT_TRACE_RECEIVE;
}

static enum rt_trace_actor actor_of(const struct rt_peer *peer, unsigned int datatype)
{
	if (peer->stamp.used_gpu)
		return RT_TRACE_GPU;
	return peer->session.nic_datatypes & (1U << datatype) ? RT_TRACE_NIC : RT_TRACE_CPU;
}

static void flag_waitsets(const struct rt_engine *engine)
{
	struct rt_waitset *waitsets[RT_WAITSETS_MAX];
	size_t count = rt_reports_waitsets(&engine->reports, waitsets);

	for (size_t i = 0; i < count; i++)
		atomic_store(&waitsets[i]->has_unseen, true);
}

RT_NOINLINE void rt_trace_complete(struct rt_peer *peer, uint64_t flags, unsigned int datatype,
				   size_t bytes)
{
	struct rt_trace *trace = peer->engine->trace;
	struct ending ending = {
		.at = rt_now(),
		.follows_peer = is_later(trace, &peer->stamp),
		.stamp = peer->stamp,
		.peer = peer->identity,
		.bytes = bytes,
		.operation = operation_of(flags),
		.rail = peer->links.best ? peer->links.best->rail->index : UINT8_MAX,
		.actor = flags & FI_ATOMIC ? actor_of(peer, datatype) : RT_TRACE_NO_ACTOR,
	};

	if (trace->depth) {
		take_ending(trace, &ending);
		give_to_thread(trace, ending.at);
	} else {
		keep_better(&trace->unseen, &ending);
		flag_waitsets(peer->engine);
	}
}

void rt_trace_see(struct rt_trace *trace)
{
	if (!trace->unseen.at && !trace->is_asleep)
		return;
	enter(trace, false);
	rt_trace_leave(trace, true);
}

RT_NOINLINE void rt_trace_write_stamp(struct rt_peer *peer, void *to)
{
	struct rt_trace *trace = peer->engine->trace;
	struct rt_stamp stamp;

	/*
	 * What the progress thread sends for a sleeping application follows from what it has
	 * received.
	 */
	if (trace->is_asleep && trace->unseen.at) {
		take_ending(trace, &trace->unseen);
		trace->unseen = (struct ending){0};
		trace->is_behind = true;
	}
	if (trace->is_behind)
		end_wait(trace, trace->ending.at);
	stamp = stamp_of(trace);
	stamp.used_gpu = peer->incoming.used_gpu;
	peer->incoming.used_gpu = false;
	memcpy(to, &stamp, sizeof(stamp));
}

RT_NOINLINE void rt_trace_read_stamp(struct rt_peer *peer, const void *from)
{
	struct rt_trace *trace = peer->engine->trace;

	memcpy(&peer->stamp, from, sizeof(peer->stamp));
	if (peer->stamp.sent > trace->last_call + trace->offset)
		trace->offset += rt_trace_since(rt_now() + trace->offset, peer->stamp.sent);
}

void rt_trace_close(struct rt_engine *engine)
{
	struct rt_trace *trace = engine->trace;

	if (!trace)
		return;
	end_wait(trace, trace->ending.at);
	write_span(trace);
	trace->end.closed = rt_now() + trace->offset;
	rt_trace_file_close(&trace->file, trace->end);
	engine->trace = NULL;
	free(trace);
}
