/* Frames in the debug log. */
#ifndef RT_WIRE_LOG_H
#define RT_WIRE_LOG_H

#include <stddef.h>
#include <stdint.h>

/* A line for the frame, and one for each record. It reads no payload, and trusts nothing. */
void rt_log_frame(uint64_t peer, const char *action, const char *rail, const void *frame,
		  size_t size);

#endif
