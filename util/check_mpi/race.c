/* The workload as MPI calls, in batches that each end with the epoch's own synchronisation. */
#include <stdlib.h>
#include <string.h>

#include "util/check_mpi/job.h"
#include "util/common/clock.h"
#include "util/common/random.h"
#include "util/consistency/workload.h"

enum {
	BATCH = 16,
	/* Outside fence epochs, ranks meet only this often, to see whether time is up. */
	BATCHES_PER_MEETING = 8,
	MEMORY_SIZE = ELEMENT_COUNT * sizeof(uint64_t),
};

struct race {
	const struct job *job;
	const struct mpi_test *test;
	MPI_Win window;
	uint64_t *memory;
	MPI_Aint base;
	struct workload workload;
	struct verdict *verdict;
};

/* The user's info may waive promises too. Any ordering of theirs is taken as no order. */
static struct mpi_test with_users_info(const struct job *job, const struct mpi_test *test)
{
	char value[MPI_MAX_INFO_VAL + 1];
	struct mpi_test changed = *test;
	int found;

	MPI_Info_get(job->info, "accumulate_ordering", MPI_MAX_INFO_VAL, value, &found);
	changed.unordered |= found;
	MPI_Info_get(job->info, "accumulate_ops", MPI_MAX_INFO_VAL, value, &found);
	changed.same_op |= found && strcmp(value, "same_op") == 0;
	return changed;
}

static void open_window(struct race *race)
{
	const struct mpi_test *test = race->test;
	MPI_Info info;

	MPI_Info_dup(race->job->info, &info);
	if (test->unordered)
		MPI_Info_set(info, "accumulate_ordering", "none");
	if (test->same_op)
		MPI_Info_set(info, "accumulate_ops", "same_op");

	if (test->window == WINDOW_ALLOCATED)
		MPI_Win_allocate(MEMORY_SIZE, 1, info, MPI_COMM_WORLD, &race->memory,
				 &race->window);
	else
		MPI_Alloc_mem(MEMORY_SIZE, MPI_INFO_NULL, &race->memory);
	if (test->window == WINDOW_CREATED)
		MPI_Win_create(race->memory, MEMORY_SIZE, 1, info, MPI_COMM_WORLD, &race->window);
	if (test->window == WINDOW_DYNAMIC) {
		MPI_Win_create_dynamic(info, MPI_COMM_WORLD, &race->window);
		MPI_Win_attach(race->window, race->memory, MEMORY_SIZE);
		MPI_Get_address(race->memory, &race->base);
	}
	MPI_Info_free(&info);

	MPI_Win_lock(MPI_LOCK_EXCLUSIVE, race->job->rank, 0, race->window);
	workload_initial_values(race->memory);
	MPI_Win_unlock(race->job->rank, race->window);
	MPI_Bcast(&race->base, 1, MPI_AINT, 0, MPI_COMM_WORLD);
	MPI_Barrier(MPI_COMM_WORLD);
}

static void close_window(struct race *race, uint64_t finals[ELEMENT_COUNT])
{
	MPI_Barrier(MPI_COMM_WORLD);
	MPI_Win_lock(MPI_LOCK_EXCLUSIVE, race->job->rank, 0, race->window);
	memcpy(finals, race->memory, MEMORY_SIZE);
	MPI_Win_unlock(race->job->rank, race->window);

	if (race->test->window == WINDOW_DYNAMIC)
		MPI_Win_detach(race->window, race->memory);
	MPI_Win_free(&race->window);
	if (race->test->window != WINDOW_ALLOCATED)
		MPI_Free_mem(race->memory);
}

static void post(struct race *race, struct request *request)
{
	MPI_Op op = request->kind == KIND_READ	 ? MPI_NO_OP
		    : request->kind == KIND_SWAP ? MPI_REPLACE
						 : MPI_SUM;
	MPI_Aint place = MPI_Aint_add(race->base, (MPI_Aint)(request->element * sizeof(uint64_t)));
	int count = (int)request->count, target_count = count;
	MPI_Datatype word = MPI_UINT64_T, target_type = word;

	if (request->stride > 1) {
		MPI_Type_vector(count, 1, (int)request->stride, word, &target_type);
		MPI_Type_commit(&target_type);
		target_count = 1;
	}
	if (request->kind == KIND_COMPARE_SWAP)
		MPI_Compare_and_swap(request->operands, &request->compare, request->results, word,
				     0, place, race->window);
	else if (request->kind == KIND_SUM)
		MPI_Accumulate(request->operands, count, word, 0, place, target_count, target_type,
			       op, race->window);
	else if (count == 1 && request->sequence % 4)
		MPI_Fetch_and_op(request->operands, request->results, word, 0, place, op,
				 race->window);
	else
		MPI_Get_accumulate(request->operands, count, word, request->results, count, word, 0,
				   place, target_count, target_type, op, race->window);
	if (request->stride > 1)
		MPI_Type_free(&target_type);
}

/* Returns false if this rank cannot go on. */
static bool run_batch(struct race *race)
{
	struct workload *workload = &race->workload;
	uint32_t settled = workload->next_sequence;
	struct request requests[BATCH];
	size_t count = 0;

	if (race->test->epoch == EPOCH_LOCK)
		MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, race->window);
	while (count < BATCH && workload_next(workload, settled, &requests[count]))
		post(race, &requests[count++]);

	if (race->test->epoch == EPOCH_LOCK)
		MPI_Win_unlock(0, race->window);
	else if (race->test->epoch == EPOCH_FENCE)
		MPI_Win_fence(0, race->window);
	else
		MPI_Win_flush(0, race->window);

	for (size_t i = 0; i < count && race->verdict->outcome == OUTCOME_PASS; i++)
		workload_finish(workload, &requests[i], race->verdict);
	return count == BATCH && race->verdict->outcome == OUTCOME_PASS;
}

static void run_batches(struct race *race)
{
	int64_t end = clock_now() + race->job->duration;
	int going = 1;

	if (race->test->epoch == EPOCH_LOCK_ALL)
		MPI_Win_lock_all(0, race->window);
	else if (race->test->epoch == EPOCH_FENCE)
		MPI_Win_fence(MPI_MODE_NOPRECEDE, race->window);
	while (going) {
		for (int i = 0; i < BATCHES_PER_MEETING; i++)
			going &= run_batch(race);
		going &= clock_now() < end;
		MPI_Allreduce(MPI_IN_PLACE, &going, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
	}
	if (race->test->epoch == EPOCH_LOCK_ALL)
		MPI_Win_unlock_all(race->window);
	else if (race->test->epoch == EPOCH_FENCE)
		MPI_Win_fence(MPI_MODE_NOSUCCEED, race->window);
}

static void gather(struct race *race, const uint64_t finals[ELEMENT_COUNT], struct history *history)
{
	int sizes[HISTORY_ORIGINS_MAX], starts[HISTORY_ORIGINS_MAX], total = 0;
	int size = (int)(race->workload.count * sizeof(struct operation));

	MPI_Allgather(&size, 1, MPI_INT, sizes, 1, MPI_INT, MPI_COMM_WORLD);
	for (int rank = 0; rank < race->job->ranks; rank++) {
		starts[rank] = total;
		total += sizes[rank];
	}
	*history = (struct history){
		.header = {.seed = race->job->seed, .ordered = !race->test->unordered}};
	if (!race->job->rank)
		workload_open_history(history, finals, (size_t)total / sizeof(struct operation));
	MPI_Gatherv(race->workload.operations, size, MPI_BYTE, history->operations, sizes, starts,
		    MPI_BYTE, 0, MPI_COMM_WORLD);
}

bool race_run(const struct job *job, const struct mpi_test *test, struct history *history,
	      struct verdict *verdict)
{
	struct mpi_test effective = with_users_info(job, test);
	struct race race = {.job = job, .test = &effective, .verdict = verdict};
	uint64_t finals[ELEMENT_COUNT];
	int accuser;

	/* Under same_op, even a read is another operation. */
	race.workload = (struct workload){
		.origin = (unsigned int)job->rank,
		.ingredients = USE_FETCH_ADD | USE_SWAP | USE_COMPARE_SWAP | USE_SUM | USE_VECTORS |
			       (effective.same_op ? 0 : USE_READS) |
			       (test->strided ? USE_STRIDES : 0),
		.seed = random_scramble(job->seed + (uint64_t)job->rank),
		.vector_limit = VECTOR_MAX,
		.capacity = OPERATIONS_MAX / (size_t)job->ranks,
	};
	*verdict = (struct verdict){0};
	open_window(&race);
	run_batches(&race);
	close_window(&race, finals);

	accuser = verdict->outcome == OUTCOME_PASS ? -1 : job->rank;
	MPI_Allreduce(MPI_IN_PLACE, &accuser, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
	if (accuser < 0)
		gather(&race, finals, history);
	else
		MPI_Bcast(verdict, sizeof(*verdict), MPI_BYTE, accuser, MPI_COMM_WORLD);
	free(race.workload.operations);
	return accuser < 0;
}
