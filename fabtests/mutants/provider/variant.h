/* The variants of variants.def, and the test for the one that MUTANT names. */
#ifndef MUTANT_VARIANT_H
#define MUTANT_VARIANT_H

enum variant {
	VARIANT_NONE,
#define FAULT(identifier, name, what, why) VARIANT_##identifier,
#define LEGAL FAULT
#include "fabtests/mutants/provider/variants.def"
#undef LEGAL
#undef FAULT
	VARIANT_COUNT
};

/* Written once, as the provider loads. */
extern enum variant variant_chosen;

#define variant(identifier) (variant_chosen == VARIANT_##identifier)

void variant_choose(void);

#endif
