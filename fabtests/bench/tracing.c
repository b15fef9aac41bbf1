/* What FI_RATCHET_TRACE adds to a fetch-add, on the rail that FI_RATCHET_RAILS names. */
#include <stdlib.h>

#include "fabtests/bench/latency_pair.h"
#include "util/common/fatal.h"

int main(int argc, char **argv)
{
	struct latency_pair plain, traced;

	if (argc != 2)
		fatal(EXIT_MISUSE, "name a folder for the traces");
	plain = latency_pair_start(FI_PROGRESS_MANUAL);
	setenv("FI_RATCHET_TRACE", argv[1], 1);
	traced = latency_pair_start(FI_PROGRESS_MANUAL);
	latency_pair_compare("traced against untraced", &traced, &plain);
	latency_pair_end(&traced);
	latency_pair_end(&plain);
	return 0;
}
