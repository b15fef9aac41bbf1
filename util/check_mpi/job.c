/* What the ranks say to each other beside their one-sided calls. */
#include "util/check_mpi/job.h"

#include <sched.h>
#include <string.h>

/* There may be more ranks than processors, and most libraries only spin. */
static void await(MPI_Request *request)
{
	for (int is_done = 0; !MPI_Test(request, &is_done, MPI_STATUS_IGNORE) && !is_done;)
		sched_yield();
}

void job_barrier(void)
{
	MPI_Request request;

	MPI_Ibarrier(MPI_COMM_WORLD, &request);
	await(&request);
}

void job_add_up(uint64_t counts[], int count)
{
	MPI_Request request;

	MPI_Iallreduce(MPI_IN_PLACE, counts, count, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD,
		       &request);
	await(&request);
}

/* A call that was refused explains what others then find wrong, so a skip comes first. */
bool job_share_verdict(const struct job *job, struct verdict *verdict)
{
	int speaker = verdict->outcome == OUTCOME_PASS
			      ? -1
			      : job->rank + (verdict->outcome == OUTCOME_SKIPPED) * job->ranks;

	MPI_Allreduce(MPI_IN_PLACE, &speaker, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
	if (speaker >= 0)
		MPI_Bcast(verdict, sizeof(*verdict), MPI_BYTE, speaker % job->ranks,
			  MPI_COMM_WORLD);
	return speaker >= 0;
}

/* Whether the error says that the library cannot do what was asked. */
static bool is_refusal(int error)
{
	int class = MPI_ERR_UNKNOWN;

	MPI_Error_class(error, &class);
	return class == MPI_ERR_OP || class == MPI_ERR_TYPE ||
	       class == MPI_ERR_UNSUPPORTED_OPERATION;
}

void job_note_error(int error, const char *function, struct verdict *verdict)
{
	int name_length = (int)strcspn(function, "("), length;
	char text[MPI_MAX_ERROR_STRING] = "";

	if (!error || verdict->outcome != OUTCOME_PASS)
		return;
	MPI_Error_string(error, text, &length);
	text[strcspn(text, "\n")] = '\0';
	if (is_refusal(error))
		verdict_say(verdict, OUTCOME_SKIPPED, "%.*s: %.200s", name_length, function, text);
	else
		verdict_violation(verdict, "failed-call", "A valid %.*s failed: %.200s.",
				  name_length, function, text);
}
