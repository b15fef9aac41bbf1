/* Values for a program's memory and operands. Each follows from a key, so any rank can draw it. */
#ifndef UTIL_PROGRAM_DRAW_H
#define UTIL_PROGRAM_DRAW_H

#include "util/program/value.h"

enum palette {
	/* No float is or becomes infinite, NaN, subnormal or a negative zero. */
	PALETTE_ORDINARY,
	/* All edges but NaN and ties between zeros, of which MPI says nothing. */
	PALETTE_NUMBERS,
	PALETTE_EDGES,
};

enum {
	DRAW_TOKENS = 8
};

void draw_value(int datatype, enum palette palette, uint64_t key, void *value);

/* These often equal the target, or nearly. The outcome of the operation is one that is promised. */
void draw_operand(int datatype, enum palette palette, int op, uint64_t key, const void *target,
		  void *operand);
void draw_compare(int datatype, enum palette palette, uint64_t key, const void *target,
		  void *compare);

/* One of a few fixed values that differ in every part. */
void draw_token(int datatype, uint64_t key, void *value);

/* Sums and products of any number of these are exact, so their order does not matter. */
void draw_exact(int datatype, int op, uint64_t key, void *value);

bool draw_has_neutral(int op);

/* The operand with which the operation changes nothing. */
void draw_neutral(int datatype, int op, void *operand);

#endif
