/* Asks the kernel, through /proc/self, about this process's mappings. */
#include "atomics/mapping.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "prov/base/lock.h"

/* The argument of PROCMAP_QUERY, which headers before Linux 6.11 lack. */
struct query {
	uint64_t size;
	uint64_t wanted;
	uint64_t address;
	uint64_t start;
	uint64_t end;
	uint64_t flags;
	uint64_t page_size;
	uint64_t offset;
	uint64_t inode;
	uint32_t major;
	uint32_t minor;
	uint32_t name_size;
	uint32_t build_id_size;
	uint64_t name;
	uint64_t build_id;
};

#define QUERY _IOWR('f', 17, struct query)
#define QUERY_IS_SHARED 0x8

/* Of an entry in /proc/self/pagemap. */
#define PAGE_IS_PRESENT (UINT64_C(1) << 63)
#define PAGE_IS_FILE (UINT64_C(1) << 61)
#define PAGE_IS_EXCLUSIVE (UINT64_C(1) << 56)

enum {
	PROBE_PAGES_MAX = 129
};

enum source {
	SOURCE_CLOSED,
	SOURCE_QUERY,
	SOURCE_PAGEMAP,
	SOURCE_ABSENT,
};

static const char maps_path[] = "/proc/self/maps";

/* Guards changes to the three below. `source_fd` is constant while `source` names a file. */
static struct rt_lock lock;
static size_t users;
static _Atomic enum source source;
static int source_fd = -1;

static void hold(void)
{
	rt_lock(&lock);
}

static void release(void)
{
	rt_unlock(&lock);
}

static void close_source(void)
{
	if (source_fd >= 0)
		close(source_fd);
	source_fd = -1;
	source = SOURCE_CLOSED;
}

/* An inherited descriptor would go on describing the parent. */
static void start_child(void)
{
	close_source();
	release();
}

static __attribute__((constructor)) void register_fork_handlers(void)
{
	pthread_atfork(hold, release, start_child);
}

static bool query(uintptr_t address, struct rt_mapping *mapping)
{
	struct query answer = {.size = sizeof(answer), .address = address};

	if (ioctl(source_fd, QUERY, &answer))
		return false;
	*mapping = (struct rt_mapping){
		.start = answer.start,
		.end = answer.end,
		.sharing = answer.flags & QUERY_IS_SHARED ? RT_SHARING_SHARED : RT_SHARING_PRIVATE,
		.device = makedev(answer.major, answer.minor),
		.inode = answer.inode,
		.offset = answer.offset,
	};
	return true;
}

static enum source choose_source(void)
{
	struct rt_mapping mapping;

	source_fd = open(maps_path, O_RDONLY | O_CLOEXEC);
	if (source_fd >= 0) {
		if (query((uintptr_t)&users, &mapping))
			return SOURCE_QUERY;
		close(source_fd);
		source_fd = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
	}
	if (source_fd >= 0)
		return SOURCE_PAGEMAP;
	/* A shortage passes, so the next question tries again. */
	return errno == EMFILE || errno == ENFILE || errno == ENOMEM ? SOURCE_CLOSED
								     : SOURCE_ABSENT;
}

static enum source open_source(void)
{
	if (source == SOURCE_CLOSED) {
		hold();
		if (source == SOURCE_CLOSED)
			source = choose_source();
		release();
	}
	return source;
}

void rt_mappings_open(void)
{
	hold();
	users++;
	release();
	/* Later the process may have run out of descriptors, or of the right to its pagemap. */
	open_source();
}

void rt_mappings_close(void)
{
	hold();
	if (!--users)
		close_source();
	release();
}

/* A device's memory is no file's page either, but it is never exclusive. */
static bool is_private_page(uint64_t entry)
{
	return (entry & (PAGE_IS_PRESENT | PAGE_IS_FILE | PAGE_IS_EXCLUSIVE)) ==
	       (PAGE_IS_PRESENT | PAGE_IS_EXCLUSIVE);
}

/* Narrows an unknown range to its first run of pages that are all private, or all unknown. */
static void read_pagemap(struct rt_mapping *mapping)
{
	size_t page_size = (size_t)getpagesize(), first = mapping->start / page_size;
	size_t count = (mapping->end - 1) / page_size - first + 1, alike = 1;
	uint64_t entries[PROBE_PAGES_MAX];

	if (count > PROBE_PAGES_MAX)
		count = PROBE_PAGES_MAX;
	if (pread(source_fd, entries, count * sizeof(*entries),
		  (off_t)(first * sizeof(*entries))) != (ssize_t)(count * sizeof(*entries)))
		return;

	while (alike < count && is_private_page(entries[alike]) == is_private_page(entries[0]))
		alike++;
	mapping->start = first * page_size;
	mapping->end = (first + alike) * page_size;
	if (is_private_page(entries[0]))
		mapping->sharing = RT_SHARING_PRIVATE;
}

struct rt_mapping rt_mapping_probe(uintptr_t address, size_t length)
{
	struct rt_mapping mapping = {.start = address, .end = address + length};
	enum source opened = open_source();

	if (opened == SOURCE_QUERY)
		query(address, &mapping);
	else if (opened == SOURCE_PAGEMAP)
		read_pagemap(&mapping);
	return mapping;
}

/* A line reads "START-END rwxp OFFSET MAJOR:MINOR INODE ...", with "s" for "p" if it is shared. */
static struct rt_mapping parse_line(char *line)
{
	struct rt_mapping mapping;
	unsigned int major, minor;

	mapping.start = strtoull(line, &line, 16);
	mapping.end = strtoull(line + 1, &line, 16);
	mapping.sharing = line[4] == 'p' ? RT_SHARING_PRIVATE : RT_SHARING_SHARED;
	mapping.offset = strtoull(line + 5, &line, 16);
	major = (unsigned int)strtoul(line, &line, 16);
	minor = (unsigned int)strtoul(line + 1, &line, 16);
	mapping.device = makedev(major, minor);
	mapping.inode = strtoull(line, NULL, 10);
	return mapping;
}

static void read_maps(uintptr_t address, struct rt_mapping *mapping)
{
	FILE *maps = fopen(maps_path, "re");
	struct rt_mapping listed = {0};
	size_t capacity = 0;
	char *line = NULL;

	if (!maps)
		return;
	/* A read that fails leaves part of a line. */
	while (listed.end <= address && getline(&line, &capacity, maps) > 0 && !ferror(maps))
		listed = parse_line(line);
	if (listed.start <= address && address < listed.end)
		*mapping = listed;
	free(line);
	fclose(maps);
}

struct rt_mapping rt_mapping_search(uintptr_t address, size_t length)
{
	struct rt_mapping mapping = rt_mapping_probe(address, length);

	if (mapping.sharing == RT_SHARING_UNKNOWN)
		read_maps(address, &mapping);
	return mapping;
}
