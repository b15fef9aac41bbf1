/* The device memory that the tests' own kernels work on. Each takes its address. */
#ifndef FABTESTS_GPU_APPLICATION_H
#define FABTESTS_GPU_APPLICATION_H

#include <stdint.h>

/* add_to_all adds 1 to each of these in every round, until `stop` is set. */
struct contested {
	unsigned long long integer;
	double twice;
	float single;
	/* It adds to the low half of this, with a loop. Others add to the bytes above. */
	unsigned int narrow;

	unsigned long long rounds;
	unsigned long long stop;
};

enum {
	SIGNALLED_WORDS = 4096
};

/* For each signal from 1 to `last`, await_signals checks that every word has reached it. */
struct signalled {
	unsigned long long words[SIGNALLED_WORDS];
	unsigned long long signal;
	unsigned long long last;
	unsigned long long checked;
	unsigned long long stale_words;
};

#endif
