/* Windows of each flavor behind one interface. */
#include "fabtests/layer/cases/arena.h"

#include <link.h>
#include <sched.h>
#include <stdatomic.h>
#include <unistd.h>

/* Of the window that arena_run has open. */
static const char *flavor_name = "a";

void arena_expect_equal(int64_t actual, int64_t expected, const char *text, const char *file,
			int line)
{
	expect(actual == expected, "%s:%d, in %s window: %s is %lld, expected %lld", file, line,
	       flavor_name, text, (long long)actual, (long long)expected);
}

struct arena arena_open(int flavor, size_t bytes, MPI_Comm comm)
{
	struct arena arena = {.flavor = flavor, .bytes = bytes};
	MPI_Aint start = 0;

	arena.starts = job_allocate((size_t)ranks, sizeof(MPI_Aint));
	if (flavor == MPI_WIN_FLAVOR_ALLOCATE) {
		MPI_Win_allocate((MPI_Aint)bytes, 1, window_info, comm, &arena.base, &arena.window);
		memset(arena.base, 0, bytes);
	} else if (flavor == MPI_WIN_FLAVOR_CREATE) {
		arena.base = job_allocate(bytes, 1);
		MPI_Win_create(arena.base, (MPI_Aint)bytes, 1, window_info, comm, &arena.window);
	} else {
		arena.base = job_allocate(bytes, 1);
		MPI_Win_create_dynamic(window_info, comm, &arena.window);
		MPI_Win_attach(arena.window, arena.base, (MPI_Aint)bytes);
		MPI_Get_address(arena.base, &start);
	}
	MPI_Allgather(&start, 1, MPI_AINT, arena.starts, 1, MPI_AINT, comm);
	return arena;
}

/* Freeing a window detaches its memory. */
void arena_close(struct arena *arena)
{
	MPI_Win_free(&arena->window);
	expect(arena->window == MPI_WIN_NULL, "a freed window's handle is not null");
	if (arena->flavor != MPI_WIN_FLAVOR_ALLOCATE)
		free(arena->base);
	free(arena->starts);
}

void arena_pass(const char *name)
{
	arena_meet();
	if (!rank)
		printf("passed: %s\n", name);
}

/* The NIC route leaves dynamic windows to the library. */
void arena_run(const char *name, size_t bytes, void (*test)(struct arena *))
{
	static const char *const names[] = {"an allocated", "a created", "a dynamic"};
	const int flavors[] = {MPI_WIN_FLAVOR_ALLOCATE, MPI_WIN_FLAVOR_CREATE,
			       MPI_WIN_FLAVOR_DYNAMIC};
	const char *route = getenv("FI_RATCHET_ROUTE");

	for (int i = 0; i < LENGTH(flavors) - (route && !strcmp(route, "nic")); i++) {
		struct arena arena = arena_open(flavors[i], bytes, MPI_COMM_WORLD);

		flavor_name = names[i];
		test(&arena);
		arena_close(&arena);
	}
	flavor_name = "a";
	arena_pass(name);
}

int64_t arena_fetch(const struct arena *arena, int owner, int index, MPI_Op op, int64_t operand)
{
	int64_t fetched = -1;

	MPI_Fetch_and_op(&operand, &fetched, MPI_INT64_T, owner, arena_word(arena, owner, index),
			 op, arena->window);
	MPI_Win_flush(owner, arena->window);
	return fetched;
}

void arena_await(const struct arena *arena, int index, int64_t value)
{
	const _Atomic int64_t *word = (_Atomic int64_t *)arena->base + index;
	int64_t deadline = clock_now() + PATIENCE;

	while (*word != value && clock_now() < deadline)
		usleep(100);
	expect_equal(*word, value);
}

void arena_meet(void)
{
	MPI_Request request;

	MPI_Ibarrier(MPI_COMM_WORLD, &request);
	for (int is_done = 0; !is_done; sched_yield())
		MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
}

void arena_settle(const struct arena *arena)
{
	MPI_Win_flush_all(arena->window);
	MPI_Win_sync(arena->window);
	arena_meet();
	MPI_Win_sync(arena->window);
}

MPI_Group arena_group(int count, const int *members)
{
	MPI_Group world, group;

	MPI_Comm_group(MPI_COMM_WORLD, &world);
	MPI_Group_incl(world, count, members, &group);
	MPI_Group_free(&world);
	return group;
}

static int is_provider(struct dl_phdr_info *object, size_t size, void *unused)
{
	(void)size, (void)unused;
	return strstr(object->dlpi_name, "libratchet-fi") != NULL;
}

bool arena_has_provider(void)
{
	return dl_iterate_phdr(is_provider, NULL);
}
