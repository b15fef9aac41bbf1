/* A signal to stop waits until the step has been ended and the report written. */
#ifndef UTIL_QUALIFY_STOP_H
#define UTIL_QUALIFY_STOP_H

#include "util/common/clock.h"

/* The longest that a wait may go without a look at stop_signal. */
#define STOP_INTERVAL (50 * MILLISECOND)

void stop_defer(void);

/* Returns 0 if none has come. */
int stop_signal(void);

/* Ends the process by the signal, if one has come. */
void stop_obey(void);

#endif
