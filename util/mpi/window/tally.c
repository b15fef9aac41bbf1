/* docs/mpi-layer.md explains the output. Each report is one write, so that none is interleaved. */
#include "util/mpi/window/tally.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "util/common/clock.h"

struct tally tally;
bool tally_is_wanted;

static const struct {
	const char *key;
	const char *text;
} objections[OBJECTION_END] = {
	[OBJECTION_UNREACHABLE] = {"unreachable", "Ratchet cannot join its hosts"},
	[OBJECTION_SLOW_RAIL] =
		{"slow_rail",
		 "a host has an RDMA device that Ratchet cannot use; FI_RATCHET_RAILS=auto overrides this"},
	[OBJECTION_MEMORY] = {"memory", "Ratchet cannot allocate or register its memory"},
	[OBJECTION_NIC_DYNAMIC] = {"nic_dynamic",
				   "it is dynamic, which FI_RATCHET_ROUTE=nic does not allow"},
	[OBJECTION_MANUAL] = {"manual",
			      "FI_RATCHET_PROGRESS=manual would leave a busy target unserved"},
	[OBJECTION_PROVIDER] = {"provider", "Ratchet cannot be opened"},
	[OBJECTION_GPU] = {"gpu",
			   "a rank has loaded a GPU's driver, so its buffers may be on a GPU"},
	[OBJECTION_SIZE] = {"size", "it has more than 65,535 ranks"},
	[OBJECTION_OTHER_JOB] = {"other_job", "it has spawned or connected processes"},
	[OBJECTION_SHARED] = {"shared", "it is from MPI_Win_allocate_shared"},
};

const char *objection_text(enum objection objection)
{
	return objections[objection].text;
}

void tally_count(const struct target *target, size_t length, const struct element *element)
{
	enum actor actor = ACTOR_NONE;
	enum path path = target->path;

	if (element && network.nic_datatypes >> element->datatype & 1)
		actor = ACTOR_NIC;
	else if (element)
		actor = network.datatypes >> element->datatype & 1 ? ACTOR_CPU : ACTOR_LOCK;
	if (actor == ACTOR_NIC && path == PATH_MAPPED)
		path = PATH_HOST;
	tally.moved[path][actor].operations++;
	tally.moved[path][actor].bytes += length;
}

static uint64_t operations_of(const struct tally *counts)
{
	uint64_t operations = 0;

	for (enum path path = 0; path < PATH_END; path++)
		for (enum actor actor = 0; actor < ACTOR_END; actor++)
			operations += counts->moved[path][actor].operations;
	return operations;
}

static uint64_t declined_of(const struct tally *counts)
{
	uint64_t windows = 0;

	for (enum objection objection = OBJECTION_NONE + 1; objection < OBJECTION_END; objection++)
		windows += counts->windows[objection];
	return windows;
}

static void write_line(FILE *out, const struct tally *counts, int rank)
{
	char host[HOST_NAME_MAX + 1] = "";

	gethostname(host, sizeof(host) - 1);
	fprintf(out,
		"ratchet-mpi: rank=%d host=%s windows_served=%" PRIu64 " windows_declined=%" PRIu64,
		rank, host, counts->windows[OBJECTION_NONE], declined_of(counts));
	for (enum objection objection = OBJECTION_NONE + 1; objection < OBJECTION_END; objection++)
		if (counts->windows[objection])
			fprintf(out, " declined_%s=%" PRIu64, objections[objection].key,
				counts->windows[objection]);
	fprintf(out, " operations_served=%" PRIu64 " operations_declined=%" PRIu64 "\n",
		operations_of(counts), counts->calls_declined);
}

static void write_paths(FILE *out, const struct tally *total)
{
	static const char *const paths[] = {"mapped memory", "frames within a host",
					    "between hosts"};
	static const char *const actors[] = {"none (put, get)", "cpu", "nic",
					     "origin, under a lock"};

	fprintf(out, "  %-22s %-22s %14s %18s\n", "path", "actor", "operations", "bytes");
	for (enum path path = 0; path < PATH_END; path++)
		for (enum actor actor = 0; actor < ACTOR_END; actor++)
			if (total->moved[path][actor].operations)
				fprintf(out, "  %-22s %-22s %14" PRIu64 " %18" PRIu64 "\n",
					paths[path], actors[actor],
					total->moved[path][actor].operations,
					total->moved[path][actor].bytes);
}

static void write_summary(FILE *out, const struct tally *total, int ranks)
{
	char rails[256];

	fprintf(out, "fi_ratchet_run: report for %d ranks\n", ranks);
	fprintf(out, "  windows: %" PRIu64 " served, %" PRIu64 " declined\n",
		total->windows[OBJECTION_NONE], declined_of(total));
	for (enum objection objection = OBJECTION_NONE + 1; objection < OBJECTION_END; objection++)
		if (total->windows[objection])
			fprintf(out, "    %" PRIu64 " since %s\n", total->windows[objection],
				objection_text(objection));
	fprintf(out, "  operations: %" PRIu64 " served, %" PRIu64 " left to the MPI library\n",
		operations_of(total), total->calls_declined);
	if (operations_of(total))
		write_paths(out, total);
	if (network.ep) {
		network_list_rails(rails, sizeof(rails));
		fprintf(out, "  rails of rank 0: %s\n", rails);
	}
	fprintf(out, "  waiting: %.3f s for each rank, on average\n",
		(double)total->waited / SECOND / ranks);
}

static void print(void (*write)(FILE *, const struct tally *, int), const struct tally *counts,
		  int number)
{
	char *text = NULL;
	size_t size = 0;
	FILE *out = open_memstream(&text, &size);

	if (!out)
		return;
	write(out, counts, number);
	if (!fclose(out))
		fwrite(text, 1, size, stderr);
	free(text);
}

void tally_print_line(int rank)
{
	print(write_line, &tally, rank);
}

void tally_print_summary(const struct tally *total, int ranks)
{
	print(write_summary, total, ranks);
}
