/* Making it, and emptying it. */
#include "fabtests/common/trace_folder.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "prov/common/trace_format.h"

char trace_folder[64];

int trace_folder_make(void **state)
{
	snprintf(trace_folder, sizeof(trace_folder), "/tmp/ratchet-traces-XXXXXX");
	return !mkdtemp(trace_folder);
}

static uint64_t atomics_in(int file)
{
	struct rt_trace_entry entry;
	uint64_t count = 0;

	lseek(file, sizeof(struct rt_trace_header), SEEK_SET);
	while (read(file, &entry, sizeof(entry)) == sizeof(entry))
		count += entry.kind == RT_TRACE_ADDRESS ? entry.address.calls : 0;
	close(file);
	return count;
}

uint64_t trace_folder_empty(size_t expected)
{
	uint64_t atomics = 0;
	DIR *directory = opendir(trace_folder);
	size_t count = 0;
	struct dirent *entry;

	if (!directory)
		give_up("expected %s", trace_folder);
	while ((entry = readdir(directory))) {
		struct stat status;

		assert_ok(fstatat(dirfd(directory), entry->d_name, &status, 0));
		if (!S_ISREG(status.st_mode))
			continue;
		count++;
		atomics += atomics_in(openat(dirfd(directory), entry->d_name, O_RDONLY));
		assert_ok(unlinkat(dirfd(directory), entry->d_name, 0));
	}
	closedir(directory);
	assert_int_equal(count, expected);
	return atomics;
}

int trace_folder_remove(void **state)
{
	unsetenv("FI_RATCHET_TRACE");
	fixture_close(state);
	return rmdir(trace_folder);
}

struct node *node_open_traced(bool is_traced, const struct node_options *options)
{
	char setting[sizeof(trace_folder) + 4];

	snprintf(setting, sizeof(setting), " %s\r\n", is_traced ? trace_folder : "");
	setenv("FI_RATCHET_TRACE", setting, 1);
	return node_open(options);
}
