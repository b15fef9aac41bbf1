/* Formats an engine's statistics. docs/settings.md lists the keys. */
#include "prov/engine/stats.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "prov/common/launcher.h"
#include "prov/device/gpu_queue.h"

static void print_atomics(FILE *line, const struct rt_stats *stats)
{
	uint64_t total = 0;

	for (size_t i = 0; i < RT_DATATYPE_COUNT; i++)
		total += stats->atomics_by_datatype[i];
	fprintf(line, " atomics_issued=%" PRIu64 " atomics_cpu=%" PRIu64,
		stats->atomics_issued + stats->atomics_at_once,
		total - stats->atomics_gpu - stats->atomics_loopback);
	for (size_t i = 0; i < RT_DATATYPE_COUNT; i++)
		if (stats->atomics_by_datatype[i])
			fprintf(line, " atomics_%s=%" PRIu64, rt_datatypes[i].name,
				stats->atomics_by_datatype[i]);
}

static void print_rail(FILE *line, const struct rt_rail *rail)
{
	fprintf(line, " %s_frames_sent=%" PRIu64, rail->name, rail->stats.frames_sent);
	fprintf(line, " %s_bytes_sent=%" PRIu64, rail->name, rail->stats.bytes_sent);
	fprintf(line, " %s_frames_received=%" PRIu64, rail->name, rail->stats.frames_received);
	fprintf(line, " %s_bytes_received=%" PRIu64, rail->name, rail->stats.bytes_received);
	if (rail->rdma_limit)
		fprintf(line, " %s_bytes_moved=%" PRIu64, rail->name, rail->stats.bytes_moved);
}

static void print_process(FILE *line)
{
	char host[HOST_NAME_MAX + 1] = "";

	gethostname(host, sizeof(host) - 1);
	fprintf(line, "ratchet: pid=%ld host=%s", (long)getpid(), host);
	if (rt_launcher_rank() >= 0)
		fprintf(line, " rank=%" PRId32, rt_launcher_rank());
}

void rt_stats_print(struct rt_engine *engine)
{
	char *text = NULL;
	size_t size = 0;
	FILE *line = engine->options.print_stats ? open_memstream(&text, &size) : NULL;

	if (!line)
		return;
	engine->options.print_stats = false;
	print_process(line);
	fprintf(line, " kernels=%s", engine->target.cpu.set->name);
	print_atomics(line, &engine->stats);
	for (size_t i = 0; i < engine->rails.count; i++)
		print_rail(line, engine->rails.all[i]);
	fprintf(line, " atomics_gpu=%" PRIu64 " gpu_launches=%" PRIu64, engine->stats.atomics_gpu,
		rt_gpu_queues_launches(&engine->gpu_queues));
	fprintf(line, " atomics_nic=%" PRIu64 " atomics_nic_direct=%" PRIu64 " nic_steps=%" PRIu64,
		engine->stats.atomics_loopback + engine->stats.atomics_offloaded,
		engine->stats.atomics_offloaded, engine->stats.nic_steps);
	fprintf(line, " handovers=%" PRIu64, engine->stats.handovers);
	fprintf(line, " atomics_mapped=%" PRIu64 " bytes_mapped=%" PRIu64 " nudges=%" PRIu64,
		engine->stats.atomics_mapped + engine->stats.atomics_at_once,
		engine->stats.bytes_mapped + engine->stats.bytes_at_once, engine->stats.nudges);
	fprintf(line, " frames_reordered=%" PRIu64, engine->stats.frames_reordered);
	fprintf(line, " idle_closes=%" PRIu64, engine->stats.idle_closes);
	fprintf(line, " links_lost=%" PRIu64 " retransmissions=%" PRIu64 "\n",
		engine->stats.links_lost, engine->stats.retransmissions);

	/* One write, so that the lines of an MPI job's ranks do not mix. */
	if (!fclose(line))
		fwrite(text, 1, size, stderr);
	free(text);
}
