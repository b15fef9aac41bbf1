/*
 * What a job's launcher tells a process about itself. The commands and the MPI layer use this too.
 */
#ifndef RT_COMMON_LAUNCHER_H
#define RT_COMMON_LAUNCHER_H

#include <stdint.h>
#include <stdlib.h>

/* Returns -1 if none gave a rank. Slurm's comes last, since mpiexec inside a job inherits one. */
static inline int32_t rt_launcher_rank(void)
{
	static const char *const variables[] = {
		"PMIX_RANK",   "PMI_RANK",	 "OMPI_COMM_WORLD_RANK",
		"PALS_RANKID", "FLUX_TASK_RANK", "SLURM_PROCID"};

	for (size_t i = 0; i < sizeof(variables) / sizeof(*variables); i++) {
		const char *value = getenv(variables[i]);

		if (value)
			return (int32_t)strtol(value, NULL, 10);
	}
	return -1;
}

#endif
