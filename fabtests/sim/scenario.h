/* One seeded run: programs, faults, and the judgement. */
#ifndef FABTESTS_SIM_SCENARIO_H
#define FABTESTS_SIM_SCENARIO_H

#include "fabtests/sim/program.h"

/* What the runs came upon, which shows that they were not too gentle. */
struct coverage {
	uint64_t operations;
	uint64_t frames_reordered;
	uint64_t retransmissions;
	uint64_t links_lost;
	uint64_t idle_closes;
	uint64_t bytes_moved;
	uint64_t peers_lost;
	uint64_t timeouts;
	uint64_t failed_allocations;
	uint64_t failed_registrations;
	uint64_t failed_calls;
	uint64_t stops;
	/* Messages that arrived after their sender had begun to close. */
	uint64_t parting_messages;
	uint64_t strided_posts;
	/* Elements and bytes that origins applied to mapped regions themselves. */
	uint64_t direct_atomics;
	uint64_t direct_bytes;
	/* Elements that the owners of mapped windows applied. */
	uint64_t framed_atomics;
	uint64_t closed_region_errors;
	/* Requests that were seen to wait at a held lock, half applied. */
	uint64_t halfway_at_target;
	uint64_t halfway_at_origin;
	uint64_t nudges;
	uint64_t rearming_polls;
	uint64_t digest;
};

/* Adds to the coverage, and leaves its verdict in program_verdict. */
void scenario_run(uint64_t seed, enum frame_fault frame_fault, bool is_traced,
		  struct coverage *coverage);

#endif
