/* What the standalone programs for libfabric and for MPI have in common. */
#ifndef UTIL_PROGRAM_SOURCE_H
#define UTIL_PROGRAM_SOURCE_H

#include <stdio.h>

#include "util/program/model.h"

/* Puts a file of the source tree into the command, as a string. */
#define SOURCE_EMBED(name, path) \
	__asm__(".pushsection .rodata\n" #name ": .incbin \"" path "\"\n.byte 0\n.popsection"); \
	extern const char name[] __attribute__((visibility("hidden")))

/* False for a race on a type that C lacks, whose balance a short program cannot work out. */
bool source_can_write(const struct program *program);

/* The opening comment, and the functions that fill and check memory. `program` may be NULL. */
void source_write_start(FILE *file, const struct program *program, const char *subject,
			const struct verdict *verdict, const char *usage);

/* In these, `place` is a C expression for the first byte, and `indent` is a number of tabs. */
void source_write_fill(FILE *file, int indent, const struct program *program, int datatype,
		       const char *place, const uint8_t *values, size_t count);

void source_write_operand_check(FILE *file, int indent, const struct program *program, int datatype,
				const char *place, const uint8_t *values, size_t count);

/* Checks `count` results, from the step's element `first` on, as the program's rule says. */
void source_write_result_check(FILE *file, int indent, const struct model *model, uint32_t index,
			       const char *place, uint32_t first, uint32_t count);

/* Sets a zone and its guards, and checks them. */
void source_write_zone_fill(FILE *file, int indent, const struct model *model, uint32_t zone,
			    const char *place);
void source_write_guard_check(FILE *file, int indent, const struct program *program, uint32_t zone,
			      const char *place);
void source_write_zone_check(FILE *file, int indent, const struct model *model, uint32_t zone,
			     const char *place);

/* As a literal, or NULL. */
void source_write_string(FILE *file, const char *text);

void source_write_line(FILE *file, int indent, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

#endif
