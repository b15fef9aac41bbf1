/* MPI_Win_get_info gives every hint that the layer knows, and no others. */
#include "util/mpi/window/hints.h"

#include <stdio.h>
#include <stdlib.h>

#include "util/mpi/abi/error.h"

#define ALL_ORDERS "rar,raw,war,waw"
#define ALIGNMENT_MAX ((size_t)1 << 30)

static const struct {
	const char *key;
	const char *usual;
	const char *other;
} known[HINT_COUNT] = {
	{"accumulate_ordering", ALL_ORDERS, "none"},
	{"accumulate_ops", "same_op_no_op", "same_op"},
	{"no_locks", "false", "true"},
	{"same_size", "false", "true"},
	{"same_disp_unit", "false", "true"},
	{"alloc_shared_noncontig", "false", "true"},
};

static bool get(handle_t info, const char *key, char value[HINT_SIZE])
{
	int is_set = 0;

	if (info != HANDLE(INFO_NULL))
		mpi.Info_get(info, key, HINT_SIZE - 1, value, &is_set);
	return is_set;
}

/* Writes them in the usual order, and nothing if the text names none. */
static void read_orders(const char *text, char value[HINT_SIZE])
{
	static const char *const orders[] = {"rar", "raw", "war", "waw"};
	int used = 0;

	for (size_t i = 0; i < sizeof(orders) / sizeof(*orders); i++)
		if (strstr(text, orders[i]))
			used += snprintf(value + used, (size_t)(HINT_SIZE - used), "%s%s",
					 used ? "," : "", orders[i]);
}

void hints_read(struct hints *hints, handle_t info)
{
	for (size_t i = 0; i < HINT_COUNT; i++) {
		char value[HINT_SIZE] = "";

		if (!get(info, known[i].key, value))
			continue;
		if (!strcmp(value, known[i].usual) || !strcmp(value, known[i].other))
			memcpy(hints->values[i], value, HINT_SIZE);
		else if (!strcmp(known[i].usual, ALL_ORDERS))
			read_orders(value, hints->values[i]);
	}
}

int hints_write(const struct hints *hints, void *info)
{
	handle_t made = 0;

	if (!info)
		return FAIL(ARG, "there is no place for the info");
	mpi.Info_create(&made);
	for (size_t i = 0; i < HINT_COUNT; i++)
		mpi.Info_set(made, known[i].key,
			     *hints->values[i] ? hints->values[i] : known[i].usual);
	mpi.Info_set(made, "mpi_accumulate_granularity", "0");
	mpi.Info_set(made, "mpi_memory_alloc_kinds", "mpi,system");
	handle_store(info, made);
	return 0;
}

size_t hints_alignment(handle_t info)
{
	char value[HINT_SIZE] = "";
	size_t alignment =
		get(info, "mpi_minimum_memory_alignment", value) ? strtoul(value, NULL, 10) : 1;

	return alignment && alignment <= ALIGNMENT_MAX && !(alignment & (alignment - 1)) ? alignment
											 : 1;
}
