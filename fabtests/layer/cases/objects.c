/* What a window says about itself, and erroneous calls. */
#include "fabtests/layer/cases/arena.h"

enum {
	WORDS = 4,
	ALIGNMENT = 1 << 16
};

/* The call returns that class, having given it to the handler once. */
#define expect_error(class, call) \
	do { \
		handled = 0; \
		expect_equal(call, MPI_ERR_##class); \
		expect_equal(handled, MPI_ERR_##class); \
	} while (0)

static int handled, deletions;

static void *attribute(MPI_Win window, int key)
{
	void *value = NULL;
	int is_set = 0;

	MPI_Win_get_attr(window, key, &value, &is_set);
	expect(is_set, "attribute %d is not set", key);
	return value;
}

static int forget(MPI_Win window, int key, void *value, void *extra)
{
	(void)key, (void)extra;
	expect_equal(*(MPI_Aint *)attribute(window, MPI_WIN_SIZE), *(MPI_Aint *)value);
	deletions++;
	return MPI_SUCCESS;
}

static void expect_hint(MPI_Win window, const char *key, const char *expected)
{
	char value[64] = "";
	MPI_Info info;
	int is_set;

	MPI_Win_get_info(window, &info);
	MPI_Info_get(info, key, sizeof(value) - 1, value, &is_set);
	MPI_Info_free(&info);
	expect(!strcmp(value, expected), "hint %s is \"%s\", expected \"%s\"", key, value,
	       expected);
}

static void use_hints(void)
{
	MPI_Win window;
	MPI_Info info;
	void *base;

	MPI_Info_create(&info);
	MPI_Info_set(info, "accumulate_ordering", "waw,rar");
	MPI_Info_set(info, "mpi_minimum_memory_alignment", "65536");
	MPI_Info_set(info, "unheard_of", "true");
	MPI_Win_allocate(1, 1, info, MPI_COMM_WORLD, &base, &window);
	expect_equal((uintptr_t)base % ALIGNMENT, 0);
	expect_hint(window, "accumulate_ordering", "rar,waw");
	expect_hint(window, "accumulate_ops", "same_op_no_op");
	expect_hint(window, "unheard_of", "");
	MPI_Info_delete(info, "accumulate_ordering");
	MPI_Info_set(info, "no_locks", "true");
	MPI_Win_set_info(window, info);
	expect_hint(window, "no_locks", "true");
	expect_hint(window, "accumulate_ordering", "rar,waw");
	MPI_Info_free(&info);
	MPI_Win_free(&window);
}

static void test_attributes(struct arena *arena)
{
	static MPI_Aint size;
	bool is_dynamic = arena->flavor == MPI_WIN_FLAVOR_DYNAMIC;
	char name[MPI_MAX_OBJECT_NAME];
	MPI_Win window = arena->window;
	MPI_Group group, world;
	int key, likeness, length;

	size = is_dynamic ? 0 : (MPI_Aint)arena->bytes;
	expect(attribute(window, MPI_WIN_BASE) == (is_dynamic ? MPI_BOTTOM : arena->base),
	       "the base is wrong");
	expect_equal(*(MPI_Aint *)attribute(window, MPI_WIN_SIZE), size);
	expect_equal(*(int *)attribute(window, MPI_WIN_DISP_UNIT), 1);
	expect_equal(*(int *)attribute(window, MPI_WIN_CREATE_FLAVOR), arena->flavor);
	expect_equal(*(int *)attribute(window, MPI_WIN_MODEL), MPI_WIN_UNIFIED);
	MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, forget, &key, NULL);
	MPI_Win_set_attr(window, key, &size);
	expect(attribute(window, key) == &size, "the program's attribute has changed");
	MPI_Win_free_keyval(&key);
	MPI_Win_set_name(window, "arena");
	MPI_Win_get_name(window, name, &length);
	expect(!strcmp(name, "arena"), "the name is \"%s\"", name);
	MPI_Comm_group(MPI_COMM_WORLD, &world);
	for (int i = 0; i < 2; i++) {
		MPI_Win_get_group(window, &group);
		MPI_Group_compare(group, world, &likeness);
		expect_equal(likeness, MPI_IDENT);
		MPI_Group_free(&group);
	}
	MPI_Group_free(&world);
}

void case_attributes(void)
{
	use_hints();
	arena_run("attributes", 24 + (size_t)rank, test_attributes);
	expect_equal(deletions, 3);
}

static void note_error(MPI_Win *window, int *code, ...)
{
	(void)window;
	expect(!handled, "the handler is called twice");
	MPI_Error_class(*code, &handled);
}

static void add_nothing(void *operands, void *values, int *count, MPI_Datatype *type)
{
	(void)operands, (void)values, (void)count, (void)type;
}

static void misuse_epochs(MPI_Win window, MPI_Aint at)
{
	MPI_Win copy = window;
	int one = 1, flag;

	expect_error(RMA_SYNC, MPI_Put(&one, 1, MPI_INT, NEXT, at, 1, MPI_INT, window));
	expect_error(RMA_SYNC, MPI_Win_unlock(NEXT, window));
	expect_error(RMA_SYNC, MPI_Win_unlock_all(window));
	expect_error(RMA_SYNC, MPI_Win_flush(NEXT, window));
	expect_error(RMA_SYNC, MPI_Win_flush_local_all(window));
	expect_error(RMA_SYNC, MPI_Win_complete(window));
	expect_error(RMA_SYNC, MPI_Win_wait(window));
	expect_error(RMA_SYNC, MPI_Win_test(window, &flag));
	expect_error(LOCKTYPE, MPI_Win_lock(-77, NEXT, 0, window));
	expect_error(RANK, MPI_Win_lock(MPI_LOCK_SHARED, ranks, 0, window));
	expect_error(ASSERT, MPI_Win_fence(1 << 28, window));
	expect_error(GROUP, MPI_Win_start(MPI_GROUP_NULL, 0, window));
	MPI_Win_lock(MPI_LOCK_SHARED, NEXT, 0, window);
	expect_error(RMA_SYNC, MPI_Win_lock(MPI_LOCK_SHARED, NEXT, 0, window));
	expect_error(RMA_SYNC, MPI_Win_lock_all(0, window));
	expect_error(RMA_SYNC, MPI_Win_start(MPI_GROUP_EMPTY, 0, window));
	expect_error(RMA_SYNC, MPI_Win_fence(0, window));
	expect_error(RMA_SYNC, MPI_Win_flush(rank, window));
	expect_error(RMA_SYNC, MPI_Win_free(&copy));
	expect(copy == window, "a refused MPI_Win_free has changed the handle");
	MPI_Win_unlock(NEXT, window);
}

static void misuse_operations(MPI_Win window, MPI_Aint at)
{
	const MPI_Datatype members[] = {MPI_INT, MPI_FLOAT};
	int64_t ones[WORDS] = {-1, -1, -1, -1}, result = 0;
	MPI_Datatype type = MPI_INT64_T, mixed;
	MPI_Request request;
	MPI_Op own;

	MPI_Op_create(add_nothing, 1, &own);
	MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, sizeof(int)}, members, &mixed);
	MPI_Type_commit(&mixed);
	expect_error(RANK, MPI_Put(ones, 1, type, ranks, at, 1, type, window));
	expect_error(COUNT, MPI_Put(ones, -1, type, NEXT, at, -1, type, window));
	expect_error(TYPE, MPI_Put(ones, 1, MPI_DATATYPE_NULL, NEXT, at, 1, type, window));
	expect_error(BUFFER, MPI_Put(NULL, 1, type, NEXT, at, 1, type, window));
	expect_error(TRUNCATE, MPI_Put(ones, 2, type, NEXT, at, 1, type, window));
	expect_error(TRUNCATE, MPI_Get(&result, 1, type, NEXT, at, 2, type, window));
	expect_error(OP, MPI_Accumulate(ones, 1, type, NEXT, at, 1, type, own, window));
	expect_error(OP, MPI_Accumulate(ones, 1, type, NEXT, at, 1, type, MPI_NO_OP, window));
	expect_error(OP, MPI_Accumulate(ones, 1, type, NEXT, at, 1, type, MPI_MAXLOC, window));
	expect_error(OP, MPI_Fetch_and_op(ones, &result, MPI_DOUBLE, NEXT, at, MPI_BOR, window));
	expect_error(TYPE, MPI_Accumulate(ones, 1, MPI_DOUBLE, NEXT, at, 1, type, MPI_SUM, window));
	expect_error(TYPE, MPI_Accumulate(ones, 1, mixed, NEXT, at, 1, mixed, MPI_SUM, window));
	expect_error(TYPE, MPI_Compare_and_swap(ones, ones, &result, mixed, NEXT, at, window));
	expect_error(RANK, MPI_Rput(ones, 1, type, -77, at, 1, type, window, &request));
	expect(request == MPI_REQUEST_NULL, "a refused call has made a request");
	expect_equal(result, 0);
	MPI_Type_free(&mixed);
	MPI_Op_free(&own);
}

/* The first element of each is within the window. */
static void overstep(const struct arena *arena)
{
	MPI_Datatype type = MPI_INT64_T, backwards, vast;
	int64_t ones[WORDS] = {-1, -1, -1, -1};
	MPI_Win window = arena->window;

	MPI_Type_vector(2, 1, -1, type, &backwards);
	MPI_Type_create_hvector(2, 1, INT64_MAX / 2, type, &vast);
	MPI_Type_commit(&backwards);
	MPI_Type_commit(&vast);
	expect_error(DISP, MPI_Put(ones, 1, type, NEXT, -1, 1, type, window));
	expect_error(RMA_RANGE, MPI_Put(ones, WORDS, type, NEXT, 1, WORDS, type, window));
	expect_error(RMA_RANGE, MPI_Put(ones, WORDS, type, rank, 1, WORDS, type, window));
	expect_error(RMA_RANGE,
		     MPI_Accumulate(ones, 2, type, NEXT, 0, 1, backwards, MPI_SUM, window));
	expect_error(RMA_RANGE, MPI_Put(ones, 2, type, NEXT, 0, 1, vast, window));
	expect_error(RMA_RANGE, MPI_Get(ones, 1, type, NEXT, INT64_MAX, 1, type, window));
	expect_error(RMA_FLAVOR, MPI_Win_attach(window, ones, sizeof(ones)));
	MPI_Type_free(&backwards);
	MPI_Type_free(&vast);
}

static void misuse_attachments(const struct arena *arena)
{
	MPI_Win window = arena->window;
	char *base = arena->base;

	expect_error(RMA_ATTACH, MPI_Win_attach(window, base + 1, 1));
	expect_error(SIZE, MPI_Win_attach(window, &handled, -1));
	expect_error(BASE, MPI_Win_detach(window, base + 1));
	expect_equal(MPI_Win_attach(window, &handled, sizeof(handled)), MPI_SUCCESS);
	expect_equal(MPI_Win_detach(window, &handled), MPI_SUCCESS);
	expect_error(BASE, MPI_Win_detach(window, &handled));
}

static void test_errors(struct arena *arena)
{
	MPI_Errhandler handler;

	MPI_Win_get_errhandler(arena->window, &handler);
	expect(handler == MPI_ERRORS_ARE_FATAL, "a window's errors are not fatal at first");
	MPI_Win_create_errhandler(note_error, &handler);
	MPI_Win_set_errhandler(arena->window, handler);
	MPI_Errhandler_free(&handler);
	misuse_epochs(arena->window, arena->starts[NEXT]);
	MPI_Win_lock_all(0, arena->window);
	misuse_operations(arena->window, arena->starts[NEXT]);
	if (arena->flavor == MPI_WIN_FLAVOR_DYNAMIC)
		misuse_attachments(arena);
	else
		overstep(arena);
	MPI_Win_set_errhandler(arena->window, MPI_ERRORS_RETURN);
	expect_equal(MPI_Win_flush(ranks, arena->window), MPI_ERR_RANK);
	arena_settle(arena);
	for (int i = 0; i < WORDS; i++)
		expect_equal(((int64_t *)arena->base)[i], 0);
	expect_equal(MPI_Win_unlock_all(arena->window), MPI_SUCCESS);
}

void case_errors(void)
{
	arena_run("errors", WORDS * sizeof(int64_t), test_errors);
}

void case_fatal(void)
{
	struct arena arena = arena_open(MPI_WIN_FLAVOR_ALLOCATE, sizeof(int64_t), MPI_COMM_WORLD);

	MPI_Win_lock_all(0, arena.window);
	if (!rank)
		arena_fetch(&arena, NEXT, 1, MPI_SUM, 1);
	arena_pass("fatal");
}
