/* Only files that any user can read, and none that holds a serial number or a key. */
#include "util/qualify/machine.h"

#include <gnu/libc-version.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/utsname.h>

#include "util/common/text.h"
#include "util/consistency/report.h"
#include "util/qualify/page.h"

#define LABEL "%-18s "

#define DEVICE_FILES \
	"/sys/class/{infiniband/*/{node_type,hca_type,board_id,fw_ver," \
	"ports/*/{state,rate,link_layer}},net/*/{operstate,mtu,speed}," \
	"{infiniband,cxi,net}/*/device/{vendor,device,numa_node,current_link_speed," \
	"current_link_width,driver/module/version}}"
#define KERNEL_FILES \
	"/proc/sys/{kernel/yama/ptrace_scope,vm/max_map_count,net/core/somaxconn," \
	"net/ipv4/{ip_local_port_range,tcp_rmem,tcp_wmem}}"
#define COUNTER_FILES \
	"/sys/class/{infiniband/*/ports/*/{counters,hw_counters}/*," \
	"net/*/statistics/{rx,tx}_{errors,dropped}}"

/* From a file of lines such as "MemTotal: 1 kB". */
static void put_entry(FILE *file, const char *label, const char *path, const char *key)
{
	char *text = page_load(path);

	for (char *rest = text; rest;) {
		char *value = strsep(&rest, "\n"), *name = strsep(&value, ":=");

		if (value && strcmp(text_trim(name), key) == 0) {
			fprintf(file, LABEL "%s\n", label, text_trim(value));
			break;
		}
	}
	free(text);
}

static void put_files(FILE *file, const char *pattern)
{
	glob_t paths = {0};

	glob(pattern, GLOB_BRACE, NULL, &paths);
	for (size_t i = 0; i < paths.gl_pathc; i++) {
		char *text = page_load(paths.gl_pathv[i]);

		if (text)
			fprintf(file, "%s: %s\n", paths.gl_pathv[i], text_trim(text));
		free(text);
	}
	globfree(&paths);
}

static void put_limit(FILE *file, const char *label, int resource)
{
	struct rlimit limit;

	if (getrlimit(resource, &limit))
		return;
	if (limit.rlim_cur == RLIM_INFINITY)
		fprintf(file, LABEL "unlimited\n", label);
	else
		fprintf(file, LABEL "%llu\n", label, (unsigned long long)limit.rlim_cur);
}

/* As the checkers give them, with the same variables left out. */
static void put_settings(FILE *file, char *const argv[])
{
	static struct report report;

	report_add_common_facts(&report, argv);
	for (size_t i = 0; i < report.fact_count; i++)
		fprintf(file, LABEL "%s\n", report.facts[i].name, report.facts[i].value);
}

void machine_describe(FILE *file, char *const argv[])
{
	struct utsname system;
	cpu_set_t allowed;

	put_settings(file, argv);
	put_entry(file, "system", "/etc/os-release", "PRETTY_NAME");
	if (!uname(&system))
		fprintf(file, LABEL "%s %s, %s\n", "kernel", system.release, system.version,
			system.machine);
	fprintf(file, LABEL "%s\n", "glibc", gnu_get_libc_version());
	fprintf(file, LABEL "%s\n", "compiler", __VERSION__);
	put_entry(file, "processor", "/proc/cpuinfo", "model name");
	put_entry(file, "processor's part", "/proc/cpuinfo", "CPU part");
	if (!sched_getaffinity(0, sizeof(allowed), &allowed))
		fprintf(file, LABEL "%d of %ld\n", "processors allowed", CPU_COUNT(&allowed),
			sysconf(_SC_NPROCESSORS_ONLN));
	put_entry(file, "memory", "/proc/meminfo", "MemTotal");
	put_limit(file, "locked memory", RLIMIT_MEMLOCK);
	put_limit(file, "address space", RLIMIT_AS);
	put_limit(file, "open files", RLIMIT_NOFILE);
	put_limit(file, "processes", RLIMIT_NPROC);
	fputc('\n', file);
	put_files(file, KERNEL_FILES);
	put_files(file, DEVICE_FILES);
}

static unsigned long long number_in(const char *path)
{
	char *text = page_load(path);
	unsigned long long number = text ? strtoull(text, NULL, 10) : 0;

	free(text);
	return number;
}

void counters_read(struct counters *counters)
{
	*counters = (struct counters){0};
	glob(COUNTER_FILES, GLOB_BRACE, NULL, &counters->paths);
	counters->values = allocate(counters->paths.gl_pathc, sizeof(*counters->values));
	for (size_t i = 0; i < counters->paths.gl_pathc; i++)
		counters->values[i] = number_in(counters->paths.gl_pathv[i]);
}

void counters_write_growth(struct counters *counters, FILE *file)
{
	for (size_t i = 0; i < counters->paths.gl_pathc; i++) {
		unsigned long long now = number_in(counters->paths.gl_pathv[i]);

		if (now > counters->values[i])
			fprintf(file, "%s: +%llu\n", counters->paths.gl_pathv[i],
				now - counters->values[i]);
	}
	globfree(&counters->paths);
	free(counters->values);
}
