/* Ranks that are elsewhere, spin, have threads, or are within another call of MPI's. */
#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include "fabtests/layer/cases/arena.h"

enum {
	/* Bytes, which no library sends without further calls. */
	LONG_MESSAGE = 1 << 20,
	THREADS = 3,
	THREAD_ROUNDS = 10,
	FILE_WORDS = 16,
};

/* Each of the others takes rank 0's lock and counts, while rank 0 makes no call and then while it
 * is in one. */
static void test_absence(struct arena *arena)
{
	for (int index = 0; index < 2; index++) {
		if (rank) {
			MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, arena->window);
			arena_fetch(arena, 0, index, MPI_SUM, 1);
			MPI_Win_unlock(0, arena->window);
		} else if (!index) {
			arena_await(arena, index, ranks - 1);
		}
	}
	if (rank)
		MPI_Send(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
	for (int origin = 1; !rank && origin < ranks; origin++)
		MPI_Recv(NULL, 0, MPI_BYTE, origin, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	if (!rank)
		arena_await(arena, 1, ranks - 1);
}

void case_absence(void)
{
	arena_run("absence", 2 * sizeof(int64_t), test_absence);
}

enum spin {
	ON_SYNC,
	ON_OWN_WORD,
	ON_OTHER_WORD,
	ON_REQUESTS,
	SPINS
};

static bool is_raised(const struct arena *arena, enum spin spin)
{
	MPI_Request request;
	int64_t word;

	if (spin == ON_SYNC) {
		MPI_Win_sync(arena->window);
		return ((volatile int64_t *)arena->base)[spin];
	}
	if (spin != ON_REQUESTS)
		return arena_fetch(arena, spin == ON_OTHER_WORD, (int)spin, MPI_NO_OP, 0);
	MPI_Rget_accumulate(NULL, 0, MPI_INT64_T, &word, 1, MPI_INT64_T, 0,
			    arena_word(arena, 0, (int)spin), 1, MPI_INT64_T, MPI_NO_OP,
			    arena->window, &request);
	/* NOLINTNEXTLINE(clang-analyzer-optin.mpi.MPI-Checker): it knows no one-sided requests. */
	MPI_Wait(&request, MPI_STATUS_IGNORE);
	return word;
}

/* Rank 1 raises the flag only when its send has been matched, for which rank 0's library must run.
 */
static void spin_with_message(const struct arena *arena, enum spin spin)
{
	static char message[LONG_MESSAGE];
	int64_t deadline = clock_now() + PATIENCE;
	MPI_Request request;

	if (rank == 1) {
		MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
		usleep(2000);
		MPI_Ssend(message, LONG_MESSAGE, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
		arena_fetch(arena, spin == ON_OTHER_WORD, (int)spin, MPI_REPLACE, 1);
	} else if (!rank) {
		MPI_Irecv(message, LONG_MESSAGE, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request);
		MPI_Send(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
		while (!is_raised(arena, spin) && clock_now() < deadline)
			;
		MPI_Wait(&request, MPI_STATUS_IGNORE);
		expect(clock_now() < deadline, "spin %d starves the library's messages", spin);
	}
}

static void test_spinning(struct arena *arena)
{
	MPI_Win_lock_all(0, arena->window);
	for (enum spin spin = ON_SYNC; spin < SPINS; spin++)
		spin_with_message(arena, spin);
	MPI_Win_unlock_all(arena->window);
	arena_meet();
}

void case_spinning(void)
{
	arena_run("spinning", SPINS * sizeof(int64_t), test_spinning);
}

struct worker {
	pthread_t thread;
	const struct arena *common;
	MPI_Comm comm;
};

/* All threads use one window, and each also makes its own. */
static void *work(void *argument)
{
	const struct worker *worker = argument;
	const struct arena *common = worker->common;
	struct arena own = arena_open(common->flavor, sizeof(int64_t), worker->comm);
	int64_t ones[] = {1, 1}, fetched[2], last = -1;
	MPI_Datatype scattered;
	MPI_Request request;

	for (int round = 0; round < THREAD_ROUNDS; round++) {
		MPI_Type_create_indexed_block(2, 1, (int[]){2, 0}, MPI_INT64_T, &scattered);
		MPI_Type_commit(&scattered);
		MPI_Rget_accumulate(ones, 2, MPI_INT64_T, fetched, 2, MPI_INT64_T, 0,
				    common->starts[0], 1, scattered, MPI_SUM, common->window,
				    &request);
		MPI_Type_free(&scattered);
		for (int is_done = 0; !is_done; sched_yield())
			MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
		expect(*fetched > last, "a counter has gone back");
		last = *fetched;
		arena_fetch(common, 0, 0, MPI_SUM, 1);
		MPI_Win_lock(MPI_LOCK_EXCLUSIVE, NEXT, 0, own.window);
		expect_equal(arena_fetch(&own, NEXT, 0, MPI_SUM, 1), round);
		MPI_Win_unlock(NEXT, own.window);
	}
	arena_close(&own);
	return NULL;
}

static void test_threads(struct arena *arena)
{
	const int64_t *words = arena->base;
	struct worker workers[THREADS];

	MPI_Win_lock_all(0, arena->window);
	for (int i = 0; i < THREADS; i++) {
		workers[i].common = arena;
		MPI_Comm_dup(MPI_COMM_WORLD, &workers[i].comm);
	}
	for (int i = 0; i < THREADS; i++)
		expect(!pthread_create(&workers[i].thread, NULL, work, &workers[i]), "no thread");
	for (int i = 0; i < THREADS; i++)
		pthread_join(workers[i].thread, NULL);
	for (int i = 0; i < THREADS; i++)
		MPI_Comm_free(&workers[i].comm);
	arena_settle(arena);
	expect_equal(words[0], rank ? 0 : 2 * THREADS * THREAD_ROUNDS * ranks);
	expect_equal(words[2], rank ? 0 : THREADS * THREAD_ROUNDS * ranks);
	MPI_Win_unlock_all(arena->window);
}

void case_layer_threads(void)
{
	arena_run("threads", 3 * sizeof(int64_t), test_threads);
}

/* With these hints, ROMIO gathers a collective write in windows of its own. */
void case_files(void)
{
	char path[] = "/tmp/ratchet-file-XXXXXX";
	int64_t words[FILE_WORDS], back[FILE_WORDS] = {0};
	MPI_Datatype interleaved;
	MPI_Info info;
	MPI_File file;

	if (!rank)
		close(mkstemp(path));
	MPI_Bcast(path, sizeof(path), MPI_CHAR, 0, MPI_COMM_WORLD);
	MPI_Info_create(&info);
	MPI_Info_set(info, "romio_cb_write", "enable");
	MPI_Info_set(info, "romio_write_aggmethod", "1");
	MPI_Info_set(info, "romio_read_aggmethod", "1");
	MPI_Type_vector(FILE_WORDS, 1, ranks, MPI_INT64_T, &interleaved);
	MPI_Type_commit(&interleaved);
	for (int i = 0; i < FILE_WORDS; i++)
		words[i] = i * ranks + rank;
	expect_equal(MPI_File_open(MPI_COMM_WORLD, path, MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE,
				   info, &file),
		     MPI_SUCCESS);
	MPI_File_set_view(file, rank * (MPI_Offset)sizeof(int64_t), MPI_INT64_T, interleaved,
			  "native", info);
	MPI_File_write_at_all(file, 0, words, FILE_WORDS, MPI_INT64_T, MPI_STATUS_IGNORE);
	MPI_File_sync(file);
	MPI_File_read_at_all(file, 0, back, FILE_WORDS, MPI_INT64_T, MPI_STATUS_IGNORE);
	MPI_File_close(&file);
	expect(!memcmp(words, back, sizeof(words)), "the file does not hold what was written");
	MPI_Type_free(&interleaved);
	MPI_Info_free(&info);
	arena_pass("files");
}

/* It also makes a window that it never frees. */
static int finish(MPI_Comm comm, int key, void *value, void *extra)
{
	static struct arena last;
	struct arena *arena = value;
	MPI_Request request;
	int64_t word = -1;

	(void)comm, (void)key, (void)extra;
	arena_fetch(arena, NEXT, 0, MPI_SUM, 1);
	MPI_Rget(&word, 1, MPI_INT64_T, NEXT, arena->starts[NEXT], 1, MPI_INT64_T, arena->window,
		 &request);
	/* NOLINTNEXTLINE(clang-analyzer-optin.mpi.MPI-Checker): it knows no one-sided requests. */
	MPI_Wait(&request, MPI_STATUS_IGNORE);
	expect_equal(word, 1);
	MPI_Win_unlock_all(arena->window);
	arena_close(arena);
	last = arena_open(MPI_WIN_FLAVOR_CREATE, sizeof(int64_t), MPI_COMM_WORLD);
	MPI_Win_lock(MPI_LOCK_SHARED, NEXT, 0, last.window);
	expect_equal(arena_fetch(&last, NEXT, 0, MPI_SUM, 1), 0);
	MPI_Win_unlock(NEXT, last.window);
	arena_pass("finalize");
	return MPI_SUCCESS;
}

void case_finalize(void)
{
	static struct arena arena;
	int key;

	arena = arena_open(MPI_WIN_FLAVOR_CREATE, sizeof(int64_t), MPI_COMM_WORLD);
	MPI_Win_lock_all(0, arena.window);
	MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, finish, &key, NULL);
	MPI_Comm_set_attr(MPI_COMM_SELF, key, &arena);
	MPI_Comm_free_keyval(&key);
}
