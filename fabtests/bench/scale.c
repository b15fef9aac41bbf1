/* What addresses and idle peers cost, on the rail that FI_RATCHET_RAILS names. */
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "fabtests/bench/latency_pair.h"
#include "util/common/clock.h"
#include "util/common/fatal.h"
#include "util/common/random.h"

enum {
	ADDRESSES = 1000000,
	PEERS = 1000,
	/* Enough to go round a local ring, so that all its pages count. */
	OPERATIONS_PER_PEER = 300,
	IDENTITY_OFFSET = 8,
};

/* Resident bytes, shared pages and page tables included. */
static double memory_of(pid_t pid)
{
	char path[64], line[128];
	double kibibytes = 0;
	FILE *file;

	snprintf(path, sizeof(path), "/proc/%d/status", pid);
	file = fopen(path, "re");
	if (!file)
		fatal(EXIT_FAILURE, "cannot read %s", path);
	while (fgets(line, sizeof(line), file))
		if (!strncmp(line, "VmRSS:", 6) || !strncmp(line, "VmPTE:", 6))
			kibibytes += strtod(line + 6, NULL);
	fclose(file);
	return kibibytes * 1024;
}

static double descriptors_of(pid_t pid)
{
	char pattern[64];
	glob_t found;
	size_t count;

	snprintf(pattern, sizeof(pattern), "/proc/%d/fd/*", pid);
	if (glob(pattern, GLOB_NOSORT, NULL, &found))
		fatal(EXIT_FAILURE, "cannot list %s", pattern);
	count = found.gl_pathc;
	globfree(&found);
	return (double)count;
}

/* One real peer comes last and is used, so that whatever is kept by index counts too. */
static void measure_addresses(void)
{
	static struct endpoint endpoint, other;
	struct target_address address = open_endpoint(&endpoint, FI_PROGRESS_AUTO),
			      real = open_endpoint(&other, FI_PROGRESS_AUTO);
	double memory = memory_of(getpid()), descriptors = descriptors_of(getpid());
	uint64_t seed = 1;

	for (size_t i = 1; i < ADDRESSES; i++) {
		uint64_t identity = random_next(&seed) | 1;

		memcpy(address.name.bytes + IDENTITY_OFFSET, &identity, sizeof(identity));
		add_peer(&endpoint, &address);
	}
	descriptors = descriptors_of(getpid()) - descriptors;
	fetch_add(&endpoint, add_peer(&endpoint, &real), &real);
	printf("%d addresses: %.0f bytes each, %.0f descriptors opened\n", ADDRESSES,
	       (memory_of(getpid()) - memory) / ADDRESSES, descriptors);
}

static _Noreturn void be_crowd(int parent, const struct latency_pair *pair)
{
	struct endpoint *endpoints = allocate(PEERS, sizeof(*endpoints));

	for (size_t i = 0; i < PEERS; i++) {
		endpoints[i].host = i ? endpoints : NULL;
		open_endpoint(&endpoints[i], FI_PROGRESS_MANUAL);
		for (size_t part = 0; part < 2; part++) {
			fi_addr_t peer = add_peer(&endpoints[i], &pair->addresses[part]);

			for (int j = 0; j < OPERATIONS_PER_PEER; j++)
				fetch_add(&endpoints[i], peer, &pair->addresses[part]);
		}
	}
	socket_send(parent, "", 1);
	for (;;)
		pause();
}

static void measure_peers(void)
{
	struct latency_pair crowded = latency_pair_start(FI_PROGRESS_AUTO),
			    alone = latency_pair_start(FI_PROGRESS_AUTO);
	pid_t target = crowded.children[1].pid;
	double memory = memory_of(target), descriptors = descriptors_of(target);
	struct child crowd = child_start();
	char byte;

	if (!crowd.pid)
		be_crowd(crowd.socket, &crowded);
	if (!socket_receive(crowd.socket, &byte, 1, clock_now() + 600 * SECOND))
		fatal(EXIT_FAILURE, "the peers did not all connect");
	sleep(3);
	printf("%d idle peers: %.1f KiB and %.1f descriptors each\n", PEERS,
	       (memory_of(target) - memory) / PEERS / 1024,
	       (descriptors_of(target) - descriptors) / PEERS);
	latency_pair_compare("with them on both sides, against without", &crowded, &alone);
	child_finish(&crowd, 0);
	latency_pair_end(&crowded);
	latency_pair_end(&alone);
}

int main(void)
{
	struct rlimit limit;

	getrlimit(RLIMIT_NOFILE, &limit);
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
	measure_peers();
	measure_addresses();
	return 0;
}
