/* Any bytes as a saved history. One that loads is judged. */
#include <sys/mman.h>
#include <unistd.h>

#include "fabtests/fuzz/fuzz.h"
#include "util/consistency/history.h"

enum {
	ELEMENTS = 3
};

static char path[64];
static int file = -1;

static void judge_file(void)
{
	struct verdict verdict = {0};
	struct history history;

	if (history_load(&history, path))
		return;
	must_hold(!history_flaw(&history));
	history_check(&history, &verdict);
	must_hold(verdict.outcome <= OUTCOME_VIOLATION);
	must_hold(verdict.outcome != OUTCOME_VIOLATION || verdict.diagnosis[0]);
	history_free(&history);
}

/* A changed file fails its checksum, so the input is also saved as the content of a whole one. */
static void save_as_content(struct input input)
{
	struct element elements[ELEMENTS];
	struct history history = {
		.header = {.ordered = take_byte(&input) & 1, .element_count = ELEMENTS},
		.elements = elements};

	take(&input, elements, sizeof(elements));
	for (size_t i = 0; i < ELEMENTS; i++)
		elements[i].model += i;
	history.header.operation_count = input.size / sizeof(struct operation);
	history.operations = simulator_allocate(input.size + 1);
	take(&input, history.operations, input.size);
	must_hold(!history_save(&history, path));
	free(history.operations);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	if (file < 0) {
		file = memfd_create("history", 0);
		snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
	}
	must_hold(!ftruncate(file, 0) && pwrite(file, bytes, size, 0) == (ssize_t)size);
	judge_file();
	save_as_content((struct input){bytes, size});
	judge_file();
	return 0;
}
