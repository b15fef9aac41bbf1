/* Tells memory that only this process can change from memory that others may map. */
#ifndef RT_ATOMICS_MAPPING_H
#define RT_ATOMICS_MAPPING_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/*
 * True if private mappings cover the whole range. A hole may be filled with anything later, so it
 * counts as shared, as does a range that cannot be looked up. This reads a file: keep the answer.
 */
bool rt_mapping_is_private(uintptr_t start, size_t length);

#endif
