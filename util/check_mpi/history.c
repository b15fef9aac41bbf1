/* A history of racing calls on rank 0, in batches that each end with a synchronization. */
#include <stdlib.h>
#include <string.h>

#include "util/check_mpi/watchdog.h"
#include "util/check_mpi/window.h"
#include "util/common/clock.h"
#include "util/common/random.h"
#include "util/consistency/workload.h"

enum {
	BATCH = 16,
	/* Outside fence epochs, ranks meet only this often, to see whether time is up. */
	BATCHES_PER_MEETING = 8,
	MEMORY_SIZE = ELEMENT_COUNT * sizeof(uint64_t),
	CANARY_OFFSET = MEMORY_SIZE + 64,
};

struct race {
	const struct job *job;
	const struct mpi_test *test;
	struct window window;
	struct workload workload;
	struct verdict *verdict;
	/* The canary is read in one batch and written in the next. */
	uint64_t batches;
	uint64_t canary[3];
};

#define CHECK(race, call) job_note_error(call, #call, (race)->verdict)

static void copy_memory(struct race *race, uint64_t values[ELEMENT_COUNT], bool stores)
{
	job_barrier();
	CHECK(race, MPI_Win_lock(MPI_LOCK_EXCLUSIVE, race->job->rank, 0, race->window.win));
	memcpy(stores ? (void *)race->window.memory : values,
	       stores ? (void *)values : race->window.memory, MEMORY_SIZE);
	CHECK(race, MPI_Win_unlock(race->job->rank, race->window.win));
	job_barrier();
}

static void post(struct race *race, struct request *request)
{
	MPI_Op op = request->kind == KIND_READ	 ? MPI_NO_OP
		    : request->kind == KIND_SWAP ? MPI_REPLACE
						 : MPI_SUM;
	MPI_Aint place = MPI_Aint_add(race->window.bases[0],
				      (MPI_Aint)(request->element * sizeof(uint64_t)));
	int count = (int)request->count, target_count = count;
	MPI_Datatype word = MPI_UINT64_T, target_type = word;

	if (request->stride > 1) {
		MPI_Type_vector(count, 1, (int)request->stride, word, &target_type);
		MPI_Type_commit(&target_type);
		target_count = 1;
	}
	if (request->kind == KIND_COMPARE_SWAP)
		CHECK(race,
		      MPI_Compare_and_swap(request->operands, &request->compare, request->results,
					   word, 0, place, race->window.win));
	else if (request->kind == KIND_SUM)
		CHECK(race, MPI_Accumulate(request->operands, count, word, 0, place, target_count,
					   target_type, op, race->window.win));
	else if (count == 1 && request->sequence % 4)
		CHECK(race, MPI_Fetch_and_op(request->operands, request->results, word, 0, place,
					     op, race->window.win));
	else
		CHECK(race, MPI_Get_accumulate(request->operands, count, word, request->results,
					       count, word, 0, place, target_count, target_type, op,
					       race->window.win));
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

	if (race->test->epochs == EPOCH_LOCK)
		CHECK(race, MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, race->window.win));
	while (count < BATCH && workload_next(workload, settled, &requests[count]))
		post(race, &requests[count++]);
	race->canary[1] = race->canary[0] + 1;
	job_note_error(window_touch_canary(&race->window, CANARY_OFFSET,
					   race->batches++ % 2 ? &race->canary[1] : NULL,
					   &race->canary[0], &race->canary[2]),
		       "MPI_Fetch_and_op", race->verdict);

	if (race->test->epochs == EPOCH_LOCK)
		CHECK(race, MPI_Win_unlock(0, race->window.win));
	else if (race->test->epochs == EPOCH_FENCE)
		CHECK(race, MPI_Win_fence(0, race->window.win));
	else
		CHECK(race, MPI_Win_flush(0, race->window.win));

	for (size_t i = 0; i < count && race->verdict->outcome == OUTCOME_PASS; i++)
		workload_finish(workload, &requests[i], race->verdict);
	return count == BATCH && race->verdict->outcome == OUTCOME_PASS;
}

static void run_batches(struct race *race)
{
	int64_t end = clock_now() + race->job->duration / 2;
	uint64_t stops = 0;

	if (race->test->epochs == EPOCH_LOCK_ALL)
		CHECK(race, MPI_Win_lock_all(0, race->window.win));
	else if (race->test->epochs == EPOCH_FENCE)
		CHECK(race, MPI_Win_fence(MPI_MODE_NOPRECEDE, race->window.win));
	while (!stops) {
		for (int i = 0; i < BATCHES_PER_MEETING; i++)
			stops |= !run_batch(race);
		stops |= clock_now() > end;
		job_add_up(&stops, 1);
		watchdog_feed();
	}
	if (race->test->epochs == EPOCH_LOCK_ALL)
		CHECK(race, MPI_Win_unlock_all(race->window.win));
	else if (race->test->epochs == EPOCH_FENCE)
		CHECK(race, MPI_Win_fence(MPI_MODE_NOSUCCEED, race->window.win));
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
	*history = (struct history){.header = {.seed = race->job->seed,
					       .ordered = !(race->window.traits & ALL_ORDERS)}};
	if (!race->job->rank)
		workload_open_history(history, finals, (size_t)total / sizeof(struct operation));
	MPI_Gatherv(race->workload.operations, size, MPI_BYTE, history->operations, sizes, starts,
		    MPI_BYTE, 0, MPI_COMM_WORLD);
}

static void judge(struct race *race, const uint64_t finals[ELEMENT_COUNT])
{
	const struct job *job = race->job;
	uint64_t updates = race->batches / 2, total;
	struct history history;

	gather(race, finals, &history);
	job_add_up(&updates, 1);
	total = window_read_word(&race->window, job->rank, CANARY_OFFSET);
	if (job->rank)
		return;
	/* The time from here on is the checker's own. */
	watchdog_rest();
	report_judge(&history, job->subject, race->test->name, &job->settings, race->verdict);
	verdict_weigh_canary(race->verdict, updates > total ? updates - total : 0);
	history_free(&history);
	watchdog_save_source(race->verdict);
}

void test_history(const struct job *job, const struct mpi_test *test, struct verdict *verdict)
{
	struct race race = {.job = job, .test = test, .verdict = verdict};
	uint64_t values[ELEMENT_COUNT];

	/* Whatever its epoch, it sets and reads its memory under a lock. */
	if (!window_open(&race.window, job, test->windows[0], EPOCH_LOCK,
			 CANARY_OFFSET + sizeof(uint64_t), verdict))
		return;
	/* Under same_op, even a read is another operation. */
	race.workload = (struct workload){
		.origin = (unsigned int)job->rank,
		.ingredients = USE_FETCH_ADD | USE_SWAP | USE_COMPARE_SWAP | USE_SUM | USE_VECTORS |
			       (race.window.traits & WINDOW_SAME_OP ? 0 : USE_READS) |
			       (test->has_derived_types ? USE_STRIDES : 0),
		.seed = random_scramble(job->seed + (uint64_t)job->rank),
		.vector_limit = VECTOR_MAX,
		/* A fast library would otherwise spend most of a short test on being judged. */
		.capacity = (job->duration > SECOND ? OPERATIONS_MAX : OPERATIONS_MAX / 10) /
			    (size_t)job->ranks,
	};
	workload_initial_values(values);
	copy_memory(&race, values, true);
	run_batches(&race);
	copy_memory(&race, values, false);
	if (!job_share_verdict(job, verdict))
		judge(&race, values);
	free(race.workload.operations);
	window_close(&race.window);
}
