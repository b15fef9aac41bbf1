/* A test's own folder of traces, and nodes that write to it. */
#ifndef FABTESTS_COMMON_TRACE_FOLDER_H
#define FABTESTS_COMMON_TRACE_FOLDER_H

#include "fabtests/common/fixture.h"

extern char trace_folder[64];

int trace_folder_make(void **state);
int trace_folder_remove(void **state);

#define folder_test(function) \
	cmocka_unit_test_setup_teardown(function, trace_folder_make, trace_folder_remove)

struct node *node_open_traced(bool is_traced, const struct node_options *options);

/* Removes this many traces, and returns the atomics that they count. */
uint64_t trace_folder_empty(size_t expected);

#endif
