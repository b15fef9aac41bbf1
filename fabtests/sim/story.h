/* One seeded run: programs, faults, and the judgement. */
#ifndef FABTESTS_SIM_STORY_H
#define FABTESTS_SIM_STORY_H

#include "fabtests/sim/program.h"

/* What the runs came upon, which shows that they were not too gentle. */
struct tally {
	uint64_t operations;
	uint64_t frames_reordered;
	uint64_t retransmissions;
	uint64_t links_lost;
	uint64_t bytes_moved;
	uint64_t peers_lost;
	uint64_t timeouts;
	uint64_t failed_allocations;
	uint64_t failed_registrations;
	uint64_t failed_calls;
	uint64_t stops;
	/* Messages that arrived after their sender had begun to close. */
	uint64_t parting_messages;
	uint64_t digest;
};

/* Adds to the tally, and leaves its verdict in program_verdict. */
void story_run(uint64_t seed, enum sabotage sabotage, bool is_traced, struct tally *tally);

#endif
