/* Reads the launchers' variables, and writes and reads the meeting file. */
#include "util/common/launch.h"

#include <errno.h>
#include <limits.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "util/common/fatal.h"

/*
 * mpiexec comes first, since it may itself run under Slurm. Its ranks then need not share a step:
 * Open MPI starts those of its own node itself, and the others through srun.
 */
static const struct launcher {
	const char *rank;
	const char *size;
	/* Together they name the job. */
	const char *job[2];
} launchers[] = {
	{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", {"PMIX_NAMESPACE"}},
	{"PMI_RANK", "PMI_SIZE", {"PMI_JOBID", "SLURM_JOB_ID"}},
	{"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", {"SLURM_JOB_ID", "SLURM_STEP_ID"}},
	{0},
};

static const char *value_of(const char *variable)
{
	const char *value = variable ? getenv(variable) : NULL;

	return value ? value : "";
}

static const char *name_meeting_file(const struct launcher *launcher)
{
	static char name[NAME_MAX];

	snprintf(name, sizeof(name), ".%.50s.%.100s.%.20s", program_invocation_short_name,
		 value_of(launcher->job[0]), value_of(launcher->job[1]));
	for (char *slash; (slash = strchr(name, '/'));)
		*slash = '_';
	return name;
}

bool launch_notice(unsigned int ranks_max, struct launch *launch)
{
	const struct launcher *launcher = launchers;

	while (launcher->rank && !(getenv(launcher->rank) && getenv(launcher->size)))
		launcher++;
	if (!launcher->rank)
		return false;
	launch->ranks =
		(unsigned int)parse_number(launcher->size, value_of(launcher->size), 1, ranks_max);
	if (launch->ranks == 1)
		return false;
	launch->rank = (unsigned int)parse_number(launcher->rank, value_of(launcher->rank), 0,
						  launch->ranks - 1);
	launch->meeting_file = name_meeting_file(launcher);
	return true;
}

void launch_forget(void)
{
	for (const struct launcher *launcher = launchers; launcher->rank; launcher++)
		unsetenv(launcher->size);
}

void launch_publish(const char *meeting_file, const char *host, int listener)
{
	struct launch_address own = {0};
	struct sockaddr_storage address;
	socklen_t size = sizeof(address);
	FILE *file;

	gethostname(own.host, sizeof(own.host) - 1);
	getsockname(listener, (struct sockaddr *)&address, &size);
	getnameinfo((struct sockaddr *)&address, size, NULL, 0, own.port, sizeof(own.port),
		    NI_NUMERICSERV);
	file = fopen(meeting_file, "we");
	if (!file || fprintf(file, "%s %s end\n", host ? host : own.host, own.port) < 0 ||
	    fclose(file))
		fatal(EXIT_MISUSE,
		      "cannot write %s: %s. Run in a folder that all hosts share, or give rank 0's address",
		      meeting_file, strerror(errno));
}

bool launch_look_up(const char *meeting_file, struct launch_address *address)
{
	FILE *file = fopen(meeting_file, "re");
	char end[4];
	bool is_whole =
		file && fscanf(file, "%255s %15s %3s", address->host, address->port, end) == 3;

	if (file)
		fclose(file);
	return is_whole;
}
