/*
 * FI_RATCHET_TRACE: the longest dependent path that ends at this endpoint. The engine's lock guards
 * it. Apart from the first two, these are for an engine that has a trace.
 */
#ifndef RT_STATE_TRACE_H
#define RT_STATE_TRACE_H

#include "prov/state/operation.h"
#include "prov/state/peer.h"

int rt_trace_open(struct rt_engine *engine);
void rt_trace_close(struct rt_engine *engine);

/* Each of these three begins a call of the application's, and rt_trace_leave ends it. */
void rt_trace_enter_poll(struct rt_trace *trace);
void rt_trace_enter_post(struct rt_trace *trace);
/* Returns false, and begins nothing, for a notice, or a step that the progress thread takes. */
bool rt_trace_enter_transmit(struct rt_peer *peer, const struct rt_post *post);
void rt_trace_leave(struct rt_trace *trace, bool did_something);

/* A poll has found its engine busy, so this one is called without the lock. */
void rt_trace_refuse_poll(void);

/* Until its next call, the application waits in the kernel. */
void rt_trace_sleep(struct rt_trace *trace);

/* An operation with these flags has succeeded, or a peek has found its message. */
void rt_trace_complete(struct rt_peer *peer, uint64_t flags, unsigned int datatype, size_t bytes);
/* The application may just have woken, or read of one that the progress thread completed. */
void rt_trace_see(struct rt_trace *trace);

/* For a frame to a peer that traces too, and from one. */
void rt_trace_write_stamp(struct rt_peer *peer, void *to);
void rt_trace_read_stamp(struct rt_peer *peer, const void *from);

#endif
