/* What FI_RATCHET_TRACE adds to a fetch-add, on the rail that FI_RATCHET_RAILS names. */
#include <stdlib.h>

#include "fabtests/bench/duet.h"
#include "util/common/fatal.h"

int main(int argc, char **argv)
{
	struct duet plain, traced;

	if (argc != 2)
		fatal(EXIT_MISUSE, "name a folder for the traces");
	plain = duet_start(FI_PROGRESS_MANUAL);
	setenv("FI_RATCHET_TRACE", argv[1], 1);
	traced = duet_start(FI_PROGRESS_MANUAL);
	duet_compare("traced against untraced", &traced, &plain);
	duet_end(&traced);
	duet_end(&plain);
	return 0;
}
