/* Data as hexadecimal strings, and the three rules of a race as C. */
#include "util/program/source.h"

#include <float.h>
#include <math.h>
#include <stdarg.h>
#include <string.h>

SOURCE_EMBED(standalone_values, "util/program/standalone/values.h");

enum {
	/* In a string, before it goes on in the next line. */
	LINE_BYTES = 48,
};

/* As fi_atomic(3) gives them. */
static const char *const formulas[REFERENCE_OPS] = {
	[FI_MIN] = "buf < addr ? buf : addr",
	[FI_MAX] = "buf > addr ? buf : addr",
	[FI_SUM] = "addr + buf",
	[FI_PROD] = "addr * buf",
	[FI_LOR] = "addr || buf",
	[FI_LAND] = "addr && buf",
	[FI_BOR] = "addr | buf",
	[FI_BAND] = "addr & buf",
	[FI_LXOR] = "!addr != !buf",
	[FI_BXOR] = "addr ^ buf",
	[FI_ATOMIC_READ] = "addr",
	[FI_ATOMIC_WRITE] = "buf",
	[FI_CSWAP] = "compare == addr ? buf : addr",
	[FI_CSWAP_NE] = "compare != addr ? buf : addr",
	[FI_CSWAP_LE] = "compare <= addr ? buf : addr",
	[FI_CSWAP_LT] = "compare < addr ? buf : addr",
	[FI_CSWAP_GE] = "compare >= addr ? buf : addr",
	[FI_CSWAP_GT] = "compare > addr ? buf : addr",
	[FI_MSWAP] = "(buf & compare) | (addr & ~compare)",
	[REFERENCE_DIFF] = "addr - buf",
};

void source_write_line(FILE *file, int indent, const char *format, ...)
{
	va_list arguments;

	fprintf(file, "%.*s", indent, "\t\t\t\t\t\t");
	va_start(arguments, format);
	vfprintf(file, format, arguments);
	va_end(arguments);
	fputc('\n', file);
}

void source_write_string(FILE *file, const char *text)
{
	fputs(text ? "\"" : "NULL", file);
	for (const char *letter = text; text && *letter; letter++)
		fprintf(file,
			*letter >= ' ' && *letter <= '~' && !strchr("\"\\?", *letter) ? "%c"
										      : "\\%03o",
			(unsigned char)*letter);
	fputs(text ? "\"" : "", file);
}

bool source_can_write(const struct program *program)
{
	return program->rule != RULE_BALANCE || value_types[program->zones[0].datatype].c_name;
}

static bool is_nan(int part, const uint8_t *bytes)
{
	return !value_part_is_integer(part) && isnan(reference_unpack(part, bytes));
}

/* Padding may hold anything, and so may a NaN, which gets a check of its own. */
static bool is_known(const struct value_type *type, const uint8_t *value, size_t byte)
{
	size_t which = type->second_offset && byte >= type->second_offset,
	       start = which * type->second_offset;
	int part = type->parts[which];

	return byte - start < (part == FI_LONG_DOUBLE && LDBL_MANT_DIG == 64 ? EXTENDED_BYTES
									     : value_size(part)) &&
	       !is_nan(part, value + start);
}

static void write_hex(FILE *file, int datatype, const uint8_t *values, size_t count, bool is_check)
{
	size_t size = value_size(datatype);

	fputc('"', file);
	for (size_t i = 0; i < count * size; i++) {
		if (i && i % LINE_BYTES == 0)
			fputs("\"\n\t\t\t\"", file);
		if (is_check && !is_known(&value_types[datatype], values + i - i % size, i % size))
			fputs("xx", file);
		else
			fprintf(file, "%02x", values[i]);
	}
	fputc('"', file);
}

/* One statement for each stretch that repeats with the program's period. */
static void write_data(FILE *file, int indent, const struct program *program, int datatype,
		       const char *start, const char *place, const uint8_t *values, size_t count)
{
	size_t size = value_size(datatype);

	for (size_t first = 0, end; first < count; first = end) {
		size_t period = program->period && program->period < count - first ? program->period
										   : count - first;

		for (end = first + period;
		     end < count &&
		     !memcmp(values + end * size, values + (end - period) * size, size);)
			end++;
		fprintf(file, "%.*s%s%s", indent, "\t\t\t\t\t\t", start, place);
		if (first)
			fprintf(file, " + %zu", first * size);
		fprintf(file, ", %zu, ", (end - first) * size);
		write_hex(file, datatype, values + first * size, period, *start == 'e');
		fprintf(file, ");%s%s%s\n", count == 1 ? " /* " : "",
			count == 1 ? value_describe(datatype, values).words : "",
			count == 1 ? " */" : "");
	}
}

void source_write_fill(FILE *file, int indent, const struct program *program, int datatype,
		       const char *place, const uint8_t *values, size_t count)
{
	write_data(file, indent, program, datatype, "fill(", place, values, count);
}

static void write_expectation(FILE *file, int indent, const struct program *program, int datatype,
			      const char *what, const char *place, const uint8_t *values,
			      size_t count)
{
	const struct value_type *type = &value_types[datatype];
	size_t nans = 0;
	char start[80];

	snprintf(start, sizeof(start), "expect(\"%s\", ", what);
	write_data(file, indent, program, datatype, start, place, values, count);
	for (size_t at = 0; type->c_name && at < count * type->size && nans < LINE_BYTES;
	     at += value_size(type->parts[0])) {
		if (!is_nan(type->parts[0], values + at))
			continue;
		source_write_line(file, indent, "expect_nan(\"%s\", *(%s *)(%s + %zu));", what,
				  value_types[type->parts[0]].c_name, place, at);
		nans++;
	}
}

void source_write_operand_check(FILE *file, int indent, const struct program *program, int datatype,
				const char *place, const uint8_t *values, size_t count)
{
	write_expectation(file, indent, program, datatype, "an operand", place, values, count);
}

static void write_comment(FILE *file, const char *text)
{
	fputs(" * ", file);
	for (; *text; text++) {
		/* No end or start of a comment, and no trigraph that would join lines. */
		if (*text == '\n')
			fputs("\n * ", file);
		else
			fprintf(file,
				(*text == '*' && text[1] == '/') ||
						(*text == '/' && text[1] == '*') || *text == '?' ||
						*text == '\\'
					? "%c "
					: "%c",
				*text);
	}
	fputc('\n', file);
}

static void write_balance(FILE *file, const struct program *program)
{
	const struct value_type *type = &value_types[program->zones[0].datatype];
	uint32_t ops = 0;

	fprintf(file, "\ntypedef %s element;\n\n", type->c_name);
	fputs("/*\n * In any serial order, each value that an element takes is replaced once, or stays. So the hashes\n"
	      " * of the values that were written and of the first ones equal those of the values seen and the last.\n */\n"
	      "static uint64_t hash(element value, size_t place)\n{\n",
	      file);
	if (type->family <= FAMILY_BOOL)
		fputs("\tuint64_t words[3] = {place, (uint64_t)value, (uint64_t)((__int128)value >> 64)}, sum = 0;\n\n",
		      file);
	else
		fputs("\tdouble parts[2] = {(double)creall(value) + 0.0, (double)cimagl(value) + 0.0};\n"
		      "\tuint64_t words[3] = {place}, sum = 0;\n\n\tmemcpy(words + 1, parts, sizeof(parts));\n",
		      file);
	fputs("\tfor (int i = 0; i < 9; i++)\n\t\tsum = ((sum ^ sum >> 31) + words[i % 3] + 1) * 0xd6e8feb86659fd93;\n"
	      "\treturn sum ^ sum >> 32;\n}\n\nstatic _Atomic uint64_t balance;\n\n"
	      "static void weigh(int sign, const uint8_t *bytes, size_t count)\n{\n"
	      "\tfor (size_t i = 0; i < count; i++)\n\t\tbalance += sign * hash(((const element *)bytes)[i], i);\n}\n\n"
	      "static void weigh_call(int op, const uint8_t *results, size_t place, size_t count, const char *operands,\n"
	      "\t\t       const char *compares)\n{\n\telement bufs[count], masks[count];\n\n"
	      "\tfill((uint8_t *)bufs, sizeof(bufs), operands);\n\tfill((uint8_t *)masks, sizeof(masks), compares);\n"
	      "\tfor (size_t i = 0; i < count; i++) {\n"
	      "\t\telement addr = ((const element *)results)[i], buf = bufs[i], compare = masks[i], after = addr;\n\n"
	      "\t\t(void)compare;\n",
	      file);
	for (uint32_t i = 0; i < program->step_count; i++)
		ops |= 1U << program->steps[i].op;
	for (int op = 0; op < REFERENCE_OPS; op++)
		if (ops >> op & 1)
			fprintf(file, "\t\tif (op == %d) /* %s */\n\t\t\tafter = %s;\n", op,
				reference_op_name(op), formulas[op]);
	fputs("\t\tbalance += hash(after, place + i) - hash(addr, place + i);\n\t}\n}\n", file);
}

static void write_tokens(FILE *file, int datatype)
{
	uint8_t token[VALUE_SIZE_MAX];

	fputs("\nstatic const char *const tokens[] = {\n", file);
	for (uint64_t i = 0; i < DRAW_TOKENS; i++) {
		draw_token(datatype, i, token);
		fputc('\t', file);
		write_hex(file, datatype, token, 1, true);
		fputs(",\n", file);
	}
	fputs("\tNULL,\n};\n", file);
}

void source_write_start(FILE *file, const struct program *program, const char *subject,
			const struct verdict *verdict, const char *usage)
{
	fputs("/*\n", file);
	write_comment(file, subject);
	write_comment(file, verdict->sentence);
	fputs(" *\n", file);
	write_comment(file, verdict->evidence);
	fputs(" *\n", file);
	write_comment(file, usage);
	fprintf(file, " */\n#define _GNU_SOURCE\n%s", standalone_values);
	if (program && program->rule == RULE_BALANCE)
		write_balance(file, program);
	if (program && program->rule == RULE_WHOLE)
		write_tokens(file, program->zones[0].datatype);
}

/* One statement for each run of neighbouring elements. */
static void write_weighing(FILE *file, int indent, const struct model *model, uint32_t index,
			   const char *place, uint32_t first, uint32_t count)
{
	const struct step *step = &model->program->steps[index];
	int datatype = step_zone(model->program, step)->datatype;
	size_t size = value_size(datatype), period = model->program->period;
	uint32_t start = 0;

	for (const struct range *range = step->ranges; range < step->ranges + step->range_count;
	     start += range++->count) {
		for (uint32_t i = first > start ? first - start : 0, run;
		     i < range->count && start + i < first + count; i += run) {
			run = range->stride ? range->block - i % range->block : range->count - i;
			run = run < first + count - start - i ? run : first + count - start - i;
			fprintf(file, "%.*sweigh_call(%u, %s + %zu, %u, %u, ", indent,
				"\t\t\t\t\t\t", step->op, place, (start + i - first) * size,
				range_place(range, i), run);
			write_hex(file, datatype,
				  model->lists[index][LIST_OPERANDS] + (start + i) * size,
				  period && period < run ? period : run, false);
			fputs(", ", file);
			if (step->call == CALL_COMPARE)
				write_hex(file, datatype,
					  model->lists[index][LIST_COMPARES] + (start + i) * size,
					  period && period < run ? period : run, false);
			fputs(step->call == CALL_COMPARE ? ");\n" : "\"00\");\n", file);
		}
	}
}

void source_write_result_check(FILE *file, int indent, const struct model *model, uint32_t index,
			       const char *place, uint32_t first, uint32_t count)
{
	const struct program *program = model->program;
	int datatype = step_zone(program, &program->steps[index])->datatype;
	size_t size = value_size(datatype);
	char what[40];

	snprintf(what, sizeof(what), "the result of call %u", index);
	if (program->rule == RULE_SERIAL)
		write_expectation(file, indent, program, datatype, what, place,
				  model->lists[index][LIST_RESULTS] + first * size, count);
	else if (program->rule == RULE_WHOLE)
		source_write_line(file, indent, "expect_one_of(\"%s\", %s, %u, %zu, tokens);", what,
				  place, count, size);
	else if (program->rule == RULE_BALANCE)
		write_weighing(file, indent, model, index, place, first, count);
	if (program->rule != RULE_SERIAL && size >= sizeof(uint64_t))
		source_write_line(
			file, indent,
			"if (compare(%s, %zu, \"a5\") == %zu)\n%.*s\tFAIL(\"%s was not written\");",
			place, size, size, indent, "\t\t\t\t\t\t", what);
}

void source_write_zone_fill(FILE *file, int indent, const struct model *model, uint32_t zone,
			    const char *place)
{
	const struct zone *filled = &model->program->zones[zone];

	source_write_line(file, indent, "fill(%s - %d, %zu, \"a5\");", place, GUARD_SIZE,
			  zone_bytes(filled) + (size_t)2 * GUARD_SIZE);
	source_write_fill(file, indent, model->program, filled->datatype, place,
			  model->initial[zone], filled->count);
	if (model->program->rule == RULE_BALANCE)
		source_write_line(file, indent, "weigh(1, %s, %u);", place, filled->count);
}

void source_write_guard_check(FILE *file, int indent, const struct program *program, uint32_t zone,
			      const char *place)
{
	source_write_line(file, indent,
			  "expect(\"the memory before vector %u\", %s - %d, %d, \"a5\");", zone,
			  place, GUARD_SIZE, GUARD_SIZE);
	source_write_line(file, indent,
			  "expect(\"the memory after vector %u\", %s + %zu, %d, \"a5\");", zone,
			  place, zone_bytes(&program->zones[zone]), GUARD_SIZE);
}

void source_write_zone_check(FILE *file, int indent, const struct model *model, uint32_t zone,
			     const char *place)
{
	const struct program *program = model->program;
	const struct zone *checked = &program->zones[zone];
	char what[40];

	snprintf(what, sizeof(what), "vector %u", zone);
	if (program->rule == RULE_BALANCE)
		source_write_line(file, indent, "weigh(-1, %s, %u);", place, checked->count);
	else if (program->rule == RULE_WHOLE)
		source_write_line(file, indent, "expect_one_of(\"%s\", %s, %u, %zu, tokens);", what,
				  place, checked->count, value_size(checked->datatype));
	else
		write_expectation(file, indent, program, checked->datatype, what, place,
				  model->memory[zone], checked->count);
}
