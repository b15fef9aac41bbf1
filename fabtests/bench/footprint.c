/* The time to open an endpoint, and what a large sum costs for each byte and in memory. */
#include <stdio.h>
#include <unistd.h>

#include "fabtests/common/remote.h"
#include "util/common/median.h"

enum {
	OPENINGS = 21,
	ROUNDS = 5,
};

#define GIB (1024 * MIB)

/* Each in a process of its own, in which libfabric has already loaded its providers. */
static double time_opening(const char *provider)
{
	struct child child = child_start();
	struct endpoint endpoint = {0};
	struct fi_info *hints;
	double time = 0;
	int64_t start;

	if (child.pid) {
		HEAR(child.socket, time);
		child_finish(&child, 0);
		return time;
	}
	fi_getinfo(FI_VERSION(1, 17), NULL, NULL, FI_PROV_ATTR_ONLY, NULL, &hints);
	hints = endpoint_hints(provider, FI_TAGGED | FI_ATOMIC);
	start = clock_now();
	assert_ok(endpoint_find(&endpoint, hints, NULL));
	assert_ok(endpoint_open(&endpoint));
	time = (double)(clock_now() - start) / MILLISECOND;
	TELL(child.socket, time);
	exit(0);
}

static void compare_openings(void)
{
	double own[OPENINGS], stock[OPENINGS], ratios[OPENINGS];

	for (size_t i = 0; i < OPENINGS; i++) {
		own[i] = time_opening("ratchet");
		stock[i] = time_opening("tcp;ofi_rxm");
		ratios[i] = own[i] / stock[i];
	}
	printf("fi_getinfo to fi_enable: %.2f ms, and %.2f ms on tcp;ofi_rxm, %.2fx\n",
	       median(own, OPENINGS), median(stock, OPENINGS), median(ratios, OPENINGS));
}

/* Every size passes over the whole buffer, so that the caches help none of them. In ns a KiB. */
static double time_sums(const struct remote *remote, const double *addends, size_t size)
{
	int64_t start = clock_now();

	for (size_t offset = 0; offset < GIB; offset += size) {
		POST(fi_atomic(origin->ep, (char *)addends + offset, size / sizeof(double), NULL, 0,
			       offset, remote->key, FI_DOUBLE, FI_SUM, NULL));
		await_completion(origin);
	}
	return (double)(clock_now() - start) / (double)MIB;
}

/* The peak of resident memory, in MiB. */
static double peak_of(pid_t pid)
{
	char line[128];
	double peak = 0;
	FILE *status;

	snprintf(line, sizeof(line), "/proc/%d/status", pid);
	status = fopen(line, "r");
	while (status && fgets(line, sizeof(line), status))
		if (!strncmp(line, "VmHWM:", strlen("VmHWM:")))
			peak = strtod(line + strlen("VmHWM:"), NULL) / 1024;
	assert_true(status && !fclose(status));
	return peak;
}

static void compare_sizes(void)
{
	static const size_t sizes[] = {MIB, 32 * MIB, GIB};
	struct remote remote = remote_start(GIB);
	double times[COUNT(sizes)][ROUNDS], before[2], *addends = fixture_memory(GIB), total = 0;

	origin = node_open(NULL);
	node_add_name(origin, &remote.name);
	before[0] = peak_of(getpid()) + 1024;
	before[1] = peak_of(remote.child.pid) + 1024;
	for (size_t i = 0; i < GIB / sizeof(double); i++)
		addends[i] = 1;
	for (size_t round = 0; round < ROUNDS; round++)
		for (size_t i = 0; i < COUNT(sizes); i++)
			times[i][round] = time_sums(&remote, addends, sizes[i]);
	POST(fi_read(origin->ep, &total, sizeof(total), NULL, 0, GIB - sizeof(total), remote.key,
		     NULL));
	await_completion(origin);
	assert_int_equal((size_t)total, ROUNDS * COUNT(sizes));

	for (size_t i = 0; i < COUNT(sizes); i++)
		printf("sums of %zu MiB: %.0f ns a KiB\n", sizes[i] / MIB,
		       median(times[i], ROUNDS));
	printf("extra memory: %.1f MiB at the origin, %.1f MiB at the target\n",
	       peak_of(getpid()) - before[0], peak_of(remote.child.pid) - before[1]);
	child_finish(&remote.child, 0);
}

int main(void)
{
	compare_openings();
	compare_sizes();
	return fixture_close(NULL);
}
