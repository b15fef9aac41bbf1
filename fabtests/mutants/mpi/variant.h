/* Which variant the environment variable MUTANT has turned on. */
#ifndef MUTANT_VARIANT_H
#define MUTANT_VARIANT_H

#include <stddef.h>

#pragma GCC visibility push(hidden)

enum variant {
	VARIANT_NONE,
#define FAULT(identifier, name, what, why) VARIANT_##identifier,
#define LEGAL FAULT
#include "fabtests/mutants/mpi/variants.def"
#undef LEGAL
#undef FAULT
	VARIANT_COUNT
};

/* Set as the library is loaded, and constant from then on. */
extern enum variant variant;

/* Returns zeroed memory, or aborts. */
void *must_allocate(size_t count, size_t size);

#pragma GCC visibility pop

#endif
