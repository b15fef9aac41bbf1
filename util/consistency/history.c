/* History files. docs/checking.md gives the format. */
#include "util/consistency/history.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "util/common/fatal.h"
#include "util/consistency/token.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "history files are little-endian");
_Static_assert(sizeof(struct operation) == 32, "history files have no padding");

enum {
	FORMAT_VERSION = 1
};

struct preamble {
	char magic[8];
	uint64_t version;
	uint64_t checksum;
};

static const char magic[8] = "RTHIST\r\n";

void history_free(struct history *history)
{
	free(history->elements);
	free(history->operations);
	history->elements = NULL;
	history->operations = NULL;
}

static uint64_t add_to_checksum(uint64_t checksum, const void *bytes, size_t size)
{
	for (size_t offset = 0; offset < size; offset += sizeof(uint64_t)) {
		uint64_t word;

		memcpy(&word, (const char *)bytes + offset, sizeof(word));
		checksum = random_scramble(checksum + word) + 1;
	}
	return checksum;
}

static size_t elements_size(const struct history *history)
{
	return history->header.element_count * sizeof(struct element);
}

static size_t operations_size(const struct history *history)
{
	return history->header.operation_count * sizeof(struct operation);
}

static uint64_t checksum_of(const struct history *history)
{
	uint64_t checksum = add_to_checksum(0, &history->header, sizeof(history->header));

	checksum = add_to_checksum(checksum, history->elements, elements_size(history));
	return add_to_checksum(checksum, history->operations, operations_size(history));
}

const char *history_save(const struct history *history, const char *path)
{
	struct preamble preamble = {.version = FORMAT_VERSION, .checksum = checksum_of(history)};
	FILE *file = fopen(path, "wbe");
	bool failed;

	if (!file)
		return strerror(errno);
	memcpy(preamble.magic, magic, sizeof(magic));
	fwrite(&preamble, sizeof(preamble), 1, file);
	fwrite(&history->header, sizeof(history->header), 1, file);
	fwrite(history->elements, 1, elements_size(history), file);
	fwrite(history->operations, 1, operations_size(history), file);
	failed = ferror(file);
	return fclose(file) || failed ? strerror(errno) : NULL;
}

static const char *operation_flaw(const struct history *history, const struct operation *operation)
{
	if (operation->element >= history->header.element_count ||
	    operation->origin >= HISTORY_ORIGINS_MAX || operation->kind >= KIND_END ||
	    operation->settled > operation->sequence)
		return "an operation has a field out of range";
	if ((operation->kind == KIND_SUM) !=
	    (history->elements[operation->element].model == MODEL_TALLY))
		return "an operation does not fit its element";
	return NULL;
}

static bool is_in_order(const struct operation *before, const struct operation *after)
{
	if (before->origin != after->origin)
		return before->origin < after->origin;
	return before->sequence <= after->sequence && before->settled <= after->settled;
}

const char *history_flaw(const struct history *history)
{
	const char *flaw = NULL;

	for (size_t i = 0; i < history->header.element_count; i++)
		if (history->elements[i].model >= MODEL_END)
			return "an element has an unknown model";
	for (size_t i = 0; i < history->header.operation_count && !flaw; i++) {
		flaw = operation_flaw(history, &history->operations[i]);
		if (i && !is_in_order(&history->operations[i - 1], &history->operations[i]))
			flaw = "the operations are out of order";
	}
	return flaw;
}

static const char *read_headers(FILE *file, struct preamble *preamble, struct history *history)
{
	struct history_header *header = &history->header;
	struct stat status;

	if (fstat(fileno(file), &status) || !S_ISREG(status.st_mode))
		return "it is not a regular file";
	if (fread(preamble, sizeof(*preamble), 1, file) != 1 ||
	    memcmp(preamble->magic, magic, sizeof(magic)) != 0)
		return "it is not a history file";
	if (preamble->version != FORMAT_VERSION)
		return "its format version is not one that this release reads";
	if (fread(header, sizeof(*header), 1, file) != 1)
		return "it is cut short";
	if (header->element_count > HISTORY_ELEMENTS_MAX ||
	    header->operation_count > HISTORY_OPERATIONS_MAX)
		return "it is damaged: its counts are past the limits";
	if ((size_t)status.st_size !=
	    sizeof(*preamble) + sizeof(*header) + elements_size(history) + operations_size(history))
		return "it is cut short or damaged: its size does not match its counts";
	return NULL;
}

struct stored_value {
	uint64_t element;
	uint64_t value;
	/* What an addition made it from. Two alike are a lost update, which the checker finds. */
	uint64_t source;
	uint64_t is_sum;
};

/* Whether the origin chose the value that it wrote. The result of an addition is the provider's. */
static bool stores_operand(const struct operation *operation)
{
	return operation->kind == KIND_SWAP ||
	       ((operation->kind == KIND_COMPARE_SWAP || operation->kind == KIND_FETCH_MAX) &&
		operation->written != operation->seen);
}

static bool is_fresh_token(uint64_t value)
{
	return token_is_whole(value) && !token_addition(value);
}

static int by_bytes(const void *first, const void *second)
{
	return memcmp(first, second, sizeof(struct stored_value));
}

/*
 * The checker needs each value to name its writer, which only the project's own races ensure. Sums
 * cannot reach a value twice while they only rise, or rise a little from tokens.
 */
static bool repeats_a_value(const struct history *history)
{
	const struct history_header *header = &history->header;
	const struct operation *end = history->operations + header->operation_count;
	struct stored_value *values =
		allocate_lazily(header->element_count + header->operation_count, sizeof(*values));
	bool may_return[HISTORY_ELEMENTS_MAX] = {false}, repeats = false;
	size_t count = 0;

	for (size_t i = 0; i < header->element_count; i++)
		values[count++] = (struct stored_value){i, history->elements[i].initial, 0, false};
	for (const struct operation *operation = history->operations; operation < end;
	     operation++) {
		if (stores_operand(operation))
			may_return[operation->element] |= !is_fresh_token(operation->written);
		else if (history->elements[operation->element].model == MODEL_TOKEN)
			may_return[operation->element] |=
				operation->written - operation->seen > UINT16_MAX;
		else if (operation->kind != KIND_SUM)
			may_return[operation->element] |= operation->written < operation->seen;
	}
	for (const struct operation *operation = history->operations; operation < end;
	     operation++) {
		bool is_sum =
			operation->kind == KIND_FETCH_ADD && operation->written != operation->seen;

		if (stores_operand(operation) || (is_sum && may_return[operation->element]))
			values[count++] =
				(struct stored_value){operation->element, operation->written,
						      is_sum ? operation->seen : 0, is_sum};
	}
	qsort(values, count, sizeof(*values), by_bytes);
	for (const struct stored_value *value = values + 1; value < values + count; value++)
		repeats |= value->element == value[-1].element && value->value == value[-1].value &&
			   (!value->is_sum || by_bytes(value, value - 1));
	free(values);
	return repeats;
}

static const char *read_history(FILE *file, struct history *history)
{
	struct history_header *header = &history->header;
	struct preamble preamble;
	const char *problem = read_headers(file, &preamble, history);

	if (problem)
		return problem;
	history->elements = allocate(header->element_count, sizeof(struct element));
	history->operations = allocate(header->operation_count, sizeof(struct operation));
	if (fread(history->elements, 1, elements_size(history), file) != elements_size(history) ||
	    fread(history->operations, 1, operations_size(history), file) !=
		    operations_size(history))
		return "it cannot be read to its end";
	if (checksum_of(history) != preamble.checksum)
		return "it is damaged: its checksum does not match";
	header->subject[HISTORY_NAME_SIZE - 1] = '\0';
	header->test[HISTORY_NAME_SIZE - 1] = '\0';
	problem = history_flaw(history);
	if (!problem && repeats_a_value(history))
		return "an element takes one value twice in it, so its order cannot be told";
	return problem;
}

const char *history_load(struct history *history, const char *path)
{
	/* Without blocking, in case the path is a pipe. */
	int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	FILE *file = fd < 0 ? NULL : fdopen(fd, "rb");
	const char *problem;

	*history = (struct history){0};
	if (!file)
		return strerror(errno);
	problem = read_history(file, history);
	fclose(file);
	if (problem)
		history_free(history);
	return problem;
}
