/* Each communication call, in each of its forms and at sizes that take each path. */
#include "fabtests/layer/cases/arena.h"

enum {
	/* Words: more than is injected, and more than is copied. */
	MEDIUM = 700,
	LARGE = 40000,
	REQUESTS = 8,
};

enum form {
	PLAIN,
	REQUEST,
#if MPI_VERSION >= 4
	PLAIN_LARGE,
	REQUEST_LARGE,
#endif
	FORMS
};

#if MPI_VERSION >= 4
#define CALL_LARGE(form, name, request_name, ...) \
	((form) == PLAIN_LARGE ? name##_c(__VA_ARGS__) : request_name##_c(__VA_ARGS__, &request))
#else
#define CALL_LARGE(...) MPI_ERR_OTHER
#endif

/* Returns once the buffers may be used again. */
#define CALL(form, name, request_name, ...) \
	do { \
		MPI_Request request = MPI_REQUEST_NULL; \
\
		expect_equal((form) == PLAIN ? name(__VA_ARGS__, window) \
			     : (form) == REQUEST \
				     ? request_name(__VA_ARGS__, window, &request) \
				     : CALL_LARGE(form, name, request_name, __VA_ARGS__, window), \
			     MPI_SUCCESS); \
		complete_locally(&request, owner, window); \
	} while (0)

/* clang-tidy's model of MPI has no one-sided requests. */
/* NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker) */
static void complete_locally(MPI_Request *request, int owner, MPI_Win window)
{
	if (*request == MPI_REQUEST_NULL)
		MPI_Win_flush_local(owner, window);
	else
		MPI_Wait(request, MPI_STATUS_IGNORE);
}

static void fill(int64_t *words, int count, int64_t factor)
{
	for (int i = 0; i < count; i++)
		words[i] = factor * (i + 0x0102030405);
}

static void expect_filled(const int64_t *words, int count, int64_t factor)
{
	for (int i = 0; i < count; i++)
		expect_equal(words[i], factor * (i + 0x0102030405));
}

/* The operands are overwritten as soon as MPI allows it. */
static void use_each_call(const struct arena *arena, enum form form, int owner, int count)
{
	static int64_t operands[LARGE], results[LARGE];
	MPI_Aint at = arena_word(arena, owner, owner == rank ? LARGE : 0);
	MPI_Datatype type = MPI_INT64_T;
	MPI_Win window = arena->window;

	fill(operands, count, 1);
	CALL(form, MPI_Put, MPI_Rput, operands, count, type, owner, at, count, type);
	fill(operands, count, 2);
	MPI_Win_flush(owner, window);
	CALL(form, MPI_Accumulate, MPI_Raccumulate, operands, count, type, owner, at, count, type,
	     MPI_SUM);
	fill(operands, count, 4);
	CALL(form, MPI_Get_accumulate, MPI_Rget_accumulate, operands, count, type, results, count,
	     type, owner, at, count, type, MPI_SUM);
	expect_filled(results, count, 3);
	fill(operands, count, 0);
	MPI_Win_flush(owner, window);
	CALL(form, MPI_Get, MPI_Rget, results, count, type, owner, at, count, type);
	expect_filled(results, count, 7);
}

/* Accumulates keep their order with no flush, whatever their sizes. */
static void use_words_after_vector(const struct arena *arena, int owner)
{
	static int64_t operands[LARGE];
	int64_t values[] = {5, 11, 13, 16}, fetched[4];
	int first = owner == rank ? LARGE : 0;
	MPI_Aint last = arena_word(arena, owner, first + LARGE - 1);
	MPI_Win window = arena->window;

	operands[LARGE - 1] = values[0];
	MPI_Accumulate(operands, LARGE, MPI_INT64_T, owner, arena_word(arena, owner, first), LARGE,
		       MPI_INT64_T, MPI_REPLACE, window);
	MPI_Fetch_and_op(&values[1], &fetched[0], MPI_INT64_T, owner, last, MPI_SUM, window);
	MPI_Compare_and_swap(&values[1], &values[0], &fetched[1], MPI_INT64_T, owner, last, window);
	MPI_Compare_and_swap(&values[2], &values[3], &fetched[2], MPI_INT64_T, owner, last, window);
	MPI_Fetch_and_op(NULL, &fetched[3], MPI_INT64_T, owner, last, MPI_NO_OP, window);
	MPI_Win_flush_local_all(window);
	expect_equal(fetched[0], 5);
	expect_equal(fetched[1], 16);
	expect_equal(fetched[2], 16);
	expect_equal(fetched[3], 13);
}

static void test_calls(struct arena *arena)
{
	const int counts[] = {1, MEDIUM, LARGE}, owners[] = {rank, NEXT};

	MPI_Win_lock_all(0, arena->window);
	for (int owner = 0; owner < LENGTH(owners); owner++) {
		for (enum form form = PLAIN; form < FORMS; form++)
			for (int count = 0; count < LENGTH(counts); count++)
				use_each_call(arena, form, owners[owner], counts[count]);
		use_words_after_vector(arena, owners[owner]);
	}
	MPI_Win_unlock_all(arena->window);
}

void case_calls(void)
{
	arena_run("calls", sizeof(int64_t) * 2 * LARGE, test_calls);
}

static void finish_some(int way, MPI_Request *requests)
{
	MPI_Status statuses[REQUESTS];
	int indices[REQUESTS], flag = 0;

	switch (way) {
	case 0:
		MPI_Waitall(REQUESTS, requests, statuses);
		break;
	case 1:
		MPI_Testall(REQUESTS, requests, &flag, statuses);
		break;
	case 2:
		MPI_Waitany(REQUESTS, requests, indices, statuses);
		break;
	case 3:
		MPI_Testany(REQUESTS, requests, indices, &flag, statuses);
		break;
	case 4:
		MPI_Waitsome(REQUESTS, requests, &flag, indices, statuses);
		break;
	case 5:
		MPI_Testsome(REQUESTS, requests, &flag, indices, statuses);
		break;
	default:
		for (int i = 0; i < REQUESTS; i++) {
			for (flag = 0; !flag;)
				MPI_Request_get_status(requests[i], &flag, statuses);
			MPI_Wait(&requests[i], statuses);
		}
	}
}

static void mix_requests(const struct arena *arena, int way)
{
	static int64_t vector[LARGE];
	int64_t sent = way, received = -1, one = 1, fetched = -1, word = 0;
	MPI_Aint data = arena_word(arena, NEXT, 0), counter = arena_word(arena, NEXT, LARGE);
	MPI_Datatype type = MPI_INT64_T;
	MPI_Request requests[REQUESTS];
	MPI_Win window = arena->window;

	fill(vector, LARGE, 0);
	MPI_Irecv(&received, 1, type, PREVIOUS, 0, MPI_COMM_WORLD, &requests[0]);
	MPI_Rget(vector, LARGE, type, NEXT, data, LARGE, type, window, &requests[1]);
	MPI_Raccumulate(&one, 1, type, NEXT, counter, 1, type, MPI_SUM, window, &requests[2]);
	MPI_Isend(&sent, 1, type, NEXT, 0, MPI_COMM_WORLD, &requests[3]);
	MPI_Rget_accumulate(&one, 1, type, &fetched, 1, type, NEXT, counter, 1, type, MPI_SUM,
			    window, &requests[4]);
	MPI_Rput(&one, 1, type, MPI_PROC_NULL, 0, 1, type, window, &requests[5]);
	MPI_Rget(&word, 1, type, rank, arena_word(arena, rank, 0), 1, type, window, &requests[6]);
	MPI_Ibarrier(MPI_COMM_WORLD, &requests[7]);
	for (int i = 0; i < REQUESTS; i++)
		while (requests[i] != MPI_REQUEST_NULL)
			finish_some(way, requests);
	expect_filled(vector, LARGE, NEXT + 1);
	expect_filled(&word, 1, rank + 1);
	expect_equal(received, way);
	expect_equal(fetched, 2 * way + 1);
}

/* Programs free these although MPI forbids it. Others are waited for after their epoch. */
static void test_requests(struct arena *arena)
{
	int64_t words[2] = {0};
	MPI_Request freed, late;

	MPI_Win_lock_all(0, arena->window);
	fill(arena->base, LARGE, rank + 1);
	arena_settle(arena);
	for (int way = 0; way < 7; way++)
		mix_requests(arena, way);
	MPI_Rget(&words[0], 1, MPI_INT64_T, NEXT, arena_word(arena, NEXT, 0), 1, MPI_INT64_T,
		 arena->window, &freed);
	MPI_Request_free(&freed);
	MPI_Rget(&words[1], 1, MPI_INT64_T, NEXT, arena_word(arena, NEXT, 1), 1, MPI_INT64_T,
		 arena->window, &late);
	MPI_Win_unlock_all(arena->window);
	expect_filled(words, 2, NEXT + 1);
	MPI_Wait(&late, MPI_STATUS_IGNORE);
}
/* NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker) */

void case_requests(void)
{
	arena_run("requests", sizeof(int64_t) * (LARGE + 1), test_requests);
}

/* The words cross cache lines and pages, and the last ends where the window does. */
static void test_unaligned(struct arena *arena)
{
	const size_t offsets[] = {1, 61, 4093, arena->bytes - sizeof(double)};
	double half = 0.5, sum;

	MPI_Win_fence(0, arena->window);
	for (int i = 0; i < LENGTH(offsets); i++)
		for (int owner = 0; owner < ranks; owner++)
			MPI_Accumulate(&half, 1, MPI_DOUBLE, owner,
				       arena->starts[owner] + (MPI_Aint)offsets[i], 1, MPI_DOUBLE,
				       MPI_SUM, arena->window);
	MPI_Put(NULL, 0, MPI_INT, NEXT, arena->starts[NEXT], 0, MPI_INT, arena->window);
	MPI_Get(NULL, 0, MPI_INT, NEXT, arena->starts[NEXT], 0, MPI_INT, arena->window);
	MPI_Accumulate(&half, 1, MPI_DOUBLE, MPI_PROC_NULL, 0, 1, MPI_DOUBLE, MPI_SUM,
		       arena->window);
	MPI_Win_fence(0, arena->window);
	for (int i = 0; i < LENGTH(offsets); i++) {
		memcpy(&sum, (char *)arena->base + offsets[i], sizeof(sum));
		expect_equal(2 * sum, ranks);
	}
}

/* Rank 0 has no memory, each has its own unit, and the communicator reverses the ranks. */
static void use_unlike_ranks(bool allocates)
{
	int own = ranks - 1 - rank, unit = (int)sizeof(int) * (own + 1), *base = NULL;
	MPI_Aint bytes = own ? (MPI_Aint)unit * ranks : 0;
	MPI_Comm reversed;
	MPI_Win window;

	MPI_Comm_split(MPI_COMM_WORLD, 0, own, &reversed);
	if (own && !allocates)
		base = job_allocate((size_t)bytes, 1);
#if MPI_VERSION >= 4
	if (allocates)
		MPI_Win_allocate_c(bytes, unit, MPI_INFO_NULL, reversed, &base, &window);
	else
		MPI_Win_create_c(base, bytes, unit, MPI_INFO_NULL, reversed, &window);
#else
	if (allocates)
		MPI_Win_allocate(bytes, unit, MPI_INFO_NULL, reversed, &base, &window);
	else
		MPI_Win_create(base, bytes, unit, MPI_INFO_NULL, reversed, &window);
#endif
	MPI_Comm_free(&reversed);
	MPI_Win_fence(0, window);
	for (int owner = 1; owner < ranks; owner++)
		MPI_Put(&unit, 1, MPI_INT, owner, own, 1, MPI_INT, window);
	MPI_Win_fence(0, window);
	for (int origin = 0; own && origin < ranks; origin++)
		expect_equal(base[(size_t)origin * (size_t)(own + 1)],
			     (int)sizeof(int) * (origin + 1));
	MPI_Win_free(&window);
	if (!allocates)
		free(base);
}

/* Each of several windows has memory of its own. */
static void test_second_window(struct arena *first)
{
	struct arena second = arena_open(first->flavor, sizeof(int64_t), MPI_COMM_WORLD);

	MPI_Win_lock_all(0, first->window);
	MPI_Win_lock_all(0, second.window);
	expect_equal(arena_fetch(first, NEXT, 0, MPI_SUM, 1), 0);
	expect_equal(arena_fetch(&second, NEXT, 0, MPI_SUM, 1), 0);
	MPI_Win_unlock_all(first->window);
	MPI_Win_unlock_all(second.window);
	arena_close(&second);
}

void case_two_windows(void)
{
	arena_run("two-windows", sizeof(int64_t), test_second_window);
}

void case_edges(void)
{
	use_unlike_ranks(true);
	use_unlike_ranks(false);
	arena_run("edges", 8195, test_unaligned);
}
