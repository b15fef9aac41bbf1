/* The names of contenders. */
#include <string.h>
#include <strings.h>

#include "util/bench/bench.h"
#include "util/common/fatal.h"
#include "util/common/text.h"

static const struct {
	const char *name;
	const char *description;
} variants[VARIANT_COUNT] = {
	[VARIANT_CONNECTED] = {"msg", "a connected endpoint, for fetch-adds"},
	[VARIANT_AUTOMATIC] = {"auto", "automatic progress"},
	[VARIANT_MANUAL] = {"manual", "manual progress, in spite of --auto-progress"},
	[VARIANT_MAPPED] = {"mapped", "the target's memory is a mapped region"},
	[VARIANT_HANDLE] = {"handle", "the same, with the calls that apply at once"},
	[VARIANT_CONTIGUOUS] = {"contiguous", "in sum-rows, an ordinary sum of as many doubles"},
	[VARIANT_NIC] = {"nic", "Ratchet's NIC route"},
};

void contender_list_variants(void)
{
	for (size_t i = 0; i < VARIANT_COUNT; i++)
		printf("  /%-13s %s\n", variants[i].name, variants[i].description);
}

void contender_parse(struct contender *contender, char *argument)
{
	char *rest, *name;

	contender->label = text_trim(argument);
	rest = memcpy(allocate(strlen(contender->label) + 1, 1), contender->label,
		      strlen(contender->label));
	name = strsep(&rest, "@");
	contender->provider = text_trim(strsep(&name, "/"));
	while (name)
		text_choose(strsep(&name, "/"), "variant", variants, sizeof(*variants),
			    VARIANT_COUNT, contender->variants);
	contender->paths[0] = strsep(&rest, "@");
	contender->paths[1] = rest ? rest : contender->paths[0];
	contender->is_ucx = !strcasecmp(contender->provider, "ucx_perftest");
	if (!strcasecmp(contender->provider, "bare-loop"))
		contender->limit = LIMIT_LOOP;
	if (!strcasecmp(contender->provider, "bare-memory"))
		contender->limit = LIMIT_MEMORY;
	if (!strcasecmp(contender->provider, "bare-tcp"))
		contender->limit = LIMIT_TCP;
	if (!*contender->provider)
		fatal(EXIT_MISUSE, "-p needs a provider's name");
}
