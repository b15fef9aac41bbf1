/* Each rank's actor writes a function, and main calls it round after round. */
#include "util/check_mpi/source.h"

#include <stdlib.h>

#include "util/common/clock.h"
#include "util/common/fatal.h"
#include "util/common/text.h"

SOURCE_EMBED(standalone_job, "util/check_mpi/standalone/job.h");

void source_write_opening(FILE *file, const struct job *job, const struct program *program,
			  const struct verdict *verdict)
{
	char *subject = text_format("%s, as fi_ratchet_check_mpi %s found it:", job->subject,
				    RATCHET_VERSION);
	char *usage = text_format(
		"Build it with: mpicc -O2 -pthread FILE.c -lm\nRun it on %d ranks. It goes on for 10 s or as many as its "
		"argument says.\nIt exits with 1 on the failure, and otherwise with 0. The calls are at the end.",
		job->ranks);

	source_write_start(file, program, subject, verdict, usage);
	source_write_line(file, 0, "\n#define THREAD_LEVEL %s",
			  job->has_threads ? "MPI_THREAD_MULTIPLE" : "MPI_THREAD_FUNNELED");
	source_write_line(file, 0, "enum { RANKS = %d, CALLS = %u, TIMEOUT = %d };\n\n%s",
			  job->ranks, program ? program->step_count + 1 : 1,
			  (int)(job->timeout / SECOND) + 1, standalone_job);
	free(subject);
	free(usage);
}

void source_write_main(FILE *file, const struct window windows[], uint32_t count)
{
	source_write_line(
		file, 0,
		"\nint main(int argc, char **argv)\n{\n\tMPI_Info info;\n\tMPI_Comm comm;\n\n\tstart(&argc, &argv);\n\talarm(TIMEOUT);");
	source_write_line(file, 1, "const int window_count = %u;\n", count);
	for (uint32_t i = 0; i < count; i++)
		window_write(file, &windows[i], (int)i);
}

void source_write_end(FILE *file, const char *balance)
{
	source_write_line(file, 1,
			  "} while (end_round(%s, argc > 1 ? strtod(argv[1], NULL) : 10));",
			  balance);
	source_write_line(
		file, 1,
		"for (int i = 0; i < window_count; i++)\n\t\tMPI_Win_free(&windows[i]);\n\tMPI_Finalize();\n\treturn 0;\n}");
}

void source_write_program(FILE *file, const struct library *library, const struct program *program,
			  const struct verdict *verdict)
{
	struct performance *performance = allocate(1, sizeof(*performance));
	struct actor *actors = allocate(2, sizeof(*actors));

	source_write_opening(file, library->job, program, verdict);
	performance_prepare(performance, library, program);
	source_write_line(file, 0, "_Alignas(64) uint8_t buffers[%zu];",
			  performance->starts[program->step_count]);
	for (int rank = 0; rank < library->job->ranks; rank++) {
		for (uint32_t thread = library->test->has_threads + 1U; thread--;) {
			performance_prepare(performance, library, program);
			actor_init(actors, performance, rank, thread);
			actors->file = file;
			actors->verdict = *verdict;
			source_write_line(
				file, 0,
				thread ? "\nstatic void *second_thread_%d(void *unused)\n{"
				       : "\nstatic void rank_%d(void)\n{",
				rank);
			(thread ? script_perform_second_thread : script_perform)(actors);
			source_write_line(file, 0, thread ? "\treturn unused;\n}" : "}");
		}
	}
	source_write_main(file, library->windows, library->subject.memories);
	source_write_line(file, 1, "do {");
	for (int rank = 0; rank < library->job->ranks; rank++)
		source_write_line(file, 2, "if (rank == %d)\n\t\t\trank_%d();", rank, rank);
	source_write_end(file,
			 program->rule == RULE_BALANCE
				 ? "__atomic_exchange_n((uint64_t *)&balance, 0, __ATOMIC_SEQ_CST)"
				 : "0");
	free(performance->model.pool);
	free(performance->buffers);
	free(performance);
	free(actors);
}
