/*
 * SipHash-2-4 with a 128-bit result, by Aumasson and Bernstein: a keyed hash that cannot be forged.
 */
#ifndef RT_BASE_SIPHASH_H
#define RT_BASE_SIPHASH_H

#include <stddef.h>
#include <stdint.h>

void rt_siphash(const uint64_t key[2], const void *bytes, size_t size, uint64_t digest[2]);

#endif
