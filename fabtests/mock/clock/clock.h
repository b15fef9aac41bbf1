/* A program that links this can give each thread a wrong monotonic clock, which the provider reads.
 */
#ifndef FABTESTS_MOCK_CLOCK_CLOCK_H
#define FABTESTS_MOCK_CLOCK_CLOCK_H

#include <stdint.h>

struct clock_fault {
	int64_t offset;
	/* Its gain for each unit of true time. */
	double drift;
	/* The thread is held up for this long at each reading. */
	int64_t delay;
};

void clock_set_fault(struct clock_fault fault);
int64_t clock_true(void);

#endif
