/* What the kernel says backs an address, by each of the ways to ask it. */
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "atomics/mapping.h"
#include "fabtests/common/confinement.h"
#include "fabtests/common/test.h"
#include "util/common/child.h"

/* A multiple of every page size. */
#define STEP (64 * KIB)

enum {
	NOT_ALLOWED = 77
};

#define EXPECT(condition) ((condition) ? (void)0 : fatal(1, "expected %s", #condition))

static void map_at(char *address, int flags, int file, off_t offset)
{
	EXPECT(mmap(address, STEP, PROT_READ | PROT_WRITE, MAP_FIXED | flags, file, offset) ==
	       address);
}

/* Private, then the second step of a shared file, then that file privately, then a hole. */
static void look_around(bool may_probe)
{
	char *area =
		mmap(NULL, 5 * STEP, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	uintptr_t start = (uintptr_t)area;
	int file = memfd_create("shared", 0);
	struct rt_mapping found;
	struct stat status;

	EXPECT(!ftruncate(file, 2 * STEP) && !fstat(file, &status));
	memset(area, 1, 2 * STEP);
	map_at(area + STEP, MAP_SHARED, file, STEP);
	map_at(area + 2 * STEP, MAP_PRIVATE, file, 0);
	memset(area + STEP, 1, STEP);

	found = rt_mapping_probe(start + 1, 2 * STEP);
	EXPECT(!may_probe || (found.sharing == RT_SHARING_PRIVATE && found.end == start + STEP));
	EXPECT(rt_mapping_probe(start + STEP, STEP).sharing != RT_SHARING_PRIVATE);

	found = rt_mapping_search(start + STEP + 1, 2 * STEP);
	EXPECT(found.sharing == RT_SHARING_SHARED && found.offset == STEP);
	EXPECT(found.start == start + STEP && found.end == start + 2 * STEP);
	EXPECT(found.device == status.st_dev && found.inode == status.st_ino);
	EXPECT(rt_mapping_search(start + 2 * STEP, 1).sharing == RT_SHARING_PRIVATE);

	EXPECT(!munmap(area + 3 * STEP, STEP));
	EXPECT(rt_mapping_probe(start + 3 * STEP, 1).sharing == RT_SHARING_UNKNOWN);
	EXPECT(rt_mapping_search(STEP, 1).sharing == RT_SHARING_UNKNOWN);
}

/* The parent has asked before, so a child that used its descriptor would get its answers. */
static void assert_seen_by_child(confinement *confine, bool may_probe)
{
	struct child child;
	int status;

	rt_mappings_open();
	child = child_start();
	if (!child.pid) {
		if (!confine())
			_exit(NOT_ALLOWED);
		look_around(may_probe);
		_exit(0);
	}
	status = child_finish(&child, PATIENCE);
	rt_mappings_close();
	if (WEXITSTATUS(status) == NOT_ALLOWED)
		skip();
	assert_ok(status);
}

static void mappings_are_told_apart(void **state)
{
	assert_seen_by_child(stay_unconfined, true);
}

static void mappings_are_told_apart_on_an_old_kernel(void **state)
{
	assert_seen_by_child(pretend_old_kernel, true);
}

static void a_search_needs_no_pagemap(void **state)
{
	assert_seen_by_child(become_nobody_on_old_kernel, false);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(mappings_are_told_apart),
		cmocka_unit_test(mappings_are_told_apart_on_an_old_kernel),
		cmocka_unit_test(a_search_needs_no_pagemap),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
