/* Reads MUTANT as the library is loaded. */
#include "fabtests/mutants/mpi/variant.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum variant variant;

static const char *const names[VARIANT_COUNT] = {
#define FAULT(identifier, name, what, why) [VARIANT_##identifier] = name,
#define LEGAL FAULT
#include "fabtests/mutants/mpi/variants.def"
};

__attribute__((constructor)) static void variant_choose(void)
{
	const char *name = getenv("MUTANT");

	if (!name || !*name)
		return;
	for (int index = VARIANT_NONE + 1; index < VARIANT_COUNT; index++) {
		if (strcmp(name, names[index]) == 0) {
			variant = index;
			return;
		}
	}
	fprintf(stderr, "mutant-mpi: MUTANT=%s is not a name in variants.def\n", name);
	abort();
}

void *must_allocate(size_t count, size_t size)
{
	void *memory = calloc(count ? count : 1, size ? size : 1);

	if (!memory) {
		fputs("mutant-mpi: out of memory\n", stderr);
		abort();
	}
	return memory;
}
