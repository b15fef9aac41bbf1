/*
 * Usage: sim FIRST_SEED COUNT [lose|alter]
 * A count of 1 prints every frame and fault. The last word makes the network misbehave once.
 */
#include <inttypes.h>
#include <stdio.h>

#include "fabtests/sim/scenario.h"

#define PRINT(field) printf(" " #field "=%" PRIu64, coverage->field)

static void print_coverage(uint64_t seeds, uint64_t failures, const struct coverage *coverage)
{
	printf("seeds=%" PRIu64 " failures=%" PRIu64, seeds, failures);
	PRINT(operations);
	PRINT(frames_reordered);
	PRINT(retransmissions);
	PRINT(links_lost);
	PRINT(idle_closes);
	PRINT(bytes_moved);
	PRINT(peers_lost);
	PRINT(timeouts);
	PRINT(failed_allocations);
	PRINT(failed_registrations);
	PRINT(failed_calls);
	PRINT(stops);
	PRINT(parting_messages);
	PRINT(strided_posts);
	PRINT(direct_atomics);
	PRINT(direct_bytes);
	PRINT(framed_atomics);
	PRINT(closed_region_errors);
	PRINT(halfway_at_target);
	PRINT(halfway_at_origin);
	PRINT(nudges);
	PRINT(rearming_polls);
	printf(" digest=%016" PRIx64 "\n", coverage->digest);
}

int main(int argc, char **argv)
{
	const char *word = argc == 4 ? argv[3] : "";
	enum frame_fault frame_fault = !strcmp(word, "lose")	? FRAME_FAULT_LOSE
				       : !strcmp(word, "alter") ? FRAME_FAULT_ALTER
								: FRAME_FAULT_NONE;
	uint64_t first, count, failures = 0;
	struct coverage coverage = {0};

	if (argc != 3 + (frame_fault != FRAME_FAULT_NONE))
		fatal(EXIT_MISUSE, "usage: sim FIRST_SEED COUNT [lose|alter]");
	first = parse_number("FIRST_SEED", argv[1], 0, UINT32_MAX);
	count = parse_number("COUNT", argv[2], 1, UINT32_MAX);
	setlinebuf(stdout);
	for (uint64_t seed = first; seed < first + count; seed++) {
		scenario_run(seed, frame_fault, count == 1, &coverage);
		if (program_verdict.outcome != OUTCOME_VIOLATION)
			continue;
		printf("seed %" PRIu64 ": %s: %s\n%s\n", seed, program_verdict.diagnosis,
		       program_verdict.sentence, program_verdict.evidence);
		failures++;
	}
	print_coverage(count, failures, &coverage);
	return failures != 0;
}
