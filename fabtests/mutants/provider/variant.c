/* Chooses the variant from the environment. */
#include "fabtests/mutants/provider/variant.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum variant variant_chosen;

static const char *const names[VARIANT_COUNT] = {
#define FAULT(identifier, name, what, why) [VARIANT_##identifier] = name,
#define LEGAL FAULT
#include "fabtests/mutants/provider/variants.def"
};

void variant_choose(void)
{
	const char *name = getenv("MUTANT");

	if (!name || !*name)
		return;
	for (int i = VARIANT_NONE + 1; i < VARIANT_COUNT; i++) {
		if (!strcmp(name, names[i])) {
			variant_chosen = i;
			return;
		}
	}
	fprintf(stderr, "mutant: MUTANT=%s is not a name in variants.def\n", name);
	/* A handler that another provider installed could hang in exit() while libfabric loads. */
	signal(SIGABRT, SIG_DFL);
	abort();
}
