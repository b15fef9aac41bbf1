/* Where threads and buffers go. The rails suite runs this on the topology two-packages.xml. */
#include <glob.h>
#include <sched.h>
#include <stdio.h>

#include "fabtests/common/fixture.h"

static size_t count_lines(const char *path, const char *text)
{
	FILE *file = fopen(path, "r");
	size_t count = 0;
	char line[512];

	assert_non_null(file);
	while (fgets(line, sizeof(line), file))
		count += strstr(line, text) != NULL;
	fclose(file);
	return count;
}

static void bind_to(uint64_t mask)
{
	assert_ok(sched_setaffinity(0, sizeof(mask), (cpu_set_t *)&mask));
}

static void assert_progress_thread_on(const char *rails, const char *line)
{
	size_t matches = 0;
	glob_t threads;

	node_open(&(struct node_options){.rails = rails});
	fixture_progress_for(20 * MILLISECOND);
	assert_ok(glob("/proc/self/task/*/status", 0, NULL, &threads));
	for (size_t i = 0; i < threads.gl_pathc; i++)
		matches += count_lines(threads.gl_pathv[i], "Name:\tratchet\n") *
			   count_lines(threads.gl_pathv[i], line);
	globfree(&threads);
	assert_int_equal(matches, 1);
	fixture_close(NULL);
}

static void the_thread_goes_near_its_nic_but_stays_where_the_process_may_run(void **state)
{
	bind_to(0x3);
	assert_progress_thread_on("tcp:rail0", "Cpus_allowed_list:\t0\n");
	assert_progress_thread_on("tcp:rail3", "Cpus_allowed_list:\t0-1\n");
	bind_to(0x2);
	assert_progress_thread_on("tcp:rail0", "Cpus_allowed_list:\t1\n");
}

static void buffers_prefer_the_node_of_their_nic(void **state)
{
	node_open(&(struct node_options){.rails = "tcp:lo"});
	assert_int_equal(count_lines("/proc/self/numa_maps", " prefer"), 0);
	node_open(&(struct node_options){.rails = "tcp:rail0"});
	assert_true(count_lines("/proc/self/numa_maps", " prefer") > 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		bare_test(the_thread_goes_near_its_nic_but_stays_where_the_process_may_run),
		bare_test(buffers_prefer_the_node_of_their_nic),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
