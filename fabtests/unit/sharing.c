/*
 * The CPU actors of several processes. One adder is held still inside a sum, just before its first
 * store, while another adds: to the same memory without loss, and to other memory without delay.
 */
#include <pthread.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "atomics/cpu.h"
#include "fabtests/common/confinement.h"
#include "fabtests/common/test.h"
#include "fabtests/common/trap.h"
#include "util/common/child.h"
#include "util/common/reference.h"

/* A multiple of every page size. Sums start in a view's first step, and may end in its second. */
#define STEP (64 * KIB)
#define VIEW (2 * STEP)

/* Time enough for an adder that is wrongly let in to finish. */
#define CHANCE (5 * MILLISECOND)

#define EXPECT(condition) ((condition) ? (void)0 : fatal(1, "expected %s", #condition))

struct vector {
	int datatype;
	ptrdiff_t offset;
	size_t count;
};

static const struct vector vectors[] = {
	{FI_DOUBLE, 8, 7},
	{FI_DOUBLE, 0, 1024},
	{FI_DOUBLE_COMPLEX, 16, 1},
	{FI_LONG_DOUBLE, 0, 100},
	{FI_DOUBLE_COMPLEX, 8, 100},
	{FI_LONG_DOUBLE_COMPLEX, 0, 3},
	{FI_FLOAT, 1, 9},
	{FI_DOUBLE, 60, 1},
	{FI_DOUBLE, STEP - 3, 1},
	{FI_FLOAT_COMPLEX, STEP - 1004, 300},
};

static const struct vector locked_vector = {FI_LONG_DOUBLE_COMPLEX, 0, 64};

/* Two mappings of the same bytes. */
struct views {
	char *first;
	char *second;
};

struct adder {
	char *view;
	const struct vector *vector;
	confinement *confine;
	/* If it is not NULL, this runs first, with the actor open. */
	void (*prepare)(struct rt_cpu *cpu, const struct adder *adder);
	struct child child;
};

static char initial[VIEW], operands[VIEW], unused[VIEW];
/* Updates are later pieces of one operation. */
static bool continues;

static char *map(char *address, size_t size, int flags, int file, size_t offset)
{
	char *memory = mmap(address, size, PROT_READ | PROT_WRITE,
			    flags | (address ? MAP_FIXED : 0), file, (off_t)offset);

	EXPECT(memory != MAP_FAILED);
	return memory;
}

static char *map_anonymous(char *address, size_t size, int sharing)
{
	return map(address, size, sharing | MAP_ANONYMOUS, -1, 0);
}

/* The mappings start at different offsets in the file. */
static struct views view_file(int file)
{
	struct views views;

	assert_ok(ftruncate(file, STEP + VIEW));
	views.first = map(NULL, VIEW, MAP_SHARED, file, STEP);
	views.second = map(NULL, STEP + VIEW, MAP_SHARED, file, 0) + STEP;
	close(file);
	return views;
}

static struct views view_memfd(void)
{
	return view_file(memfd_create("shared", 0));
}

static struct views view_posix_memory(void)
{
	return view_file(open("/dev/shm", O_TMPFILE | O_RDWR, 0600));
}

static struct views view_plain_file(void)
{
	char path[] = "/tmp/ratchet-sharing-XXXXXX";
	int file = mkstemp(path);

	assert_ok(unlink(path));
	return view_file(file);
}

static struct views view_system_v_memory(void)
{
	int segment = shmget(IPC_PRIVATE, VIEW, 0600);
	struct views views = {shmat(segment, NULL, 0), shmat(segment, NULL, 0)};

	assert_ok(shmctl(segment, IPC_RMID, NULL));
	return views;
}

static struct views view_anonymous_memory(void)
{
	char *memory = map_anonymous(NULL, VIEW, MAP_SHARED);

	return (struct views){memory, memory};
}

static struct views (*const kinds[])(void) = {
	view_memfd, view_posix_memory, view_plain_file, view_system_v_memory, view_anonymous_memory,
};

static int apply(struct rt_cpu *cpu, char *view, const struct vector *vector, int op, void *result)
{
	struct rt_update update = {.target = view + vector->offset,
				   .operand = op == FI_SUM ? operands : NULL,
				   .result = result,
				   .count = vector->count,
				   .datatype = vector->datatype,
				   .op = op,
				   .continues = continues};
	int ret = rt_cpu_apply(cpu, &update);

	rt_cpu_release(cpu);
	return ret;
}

static bool holds_sums(const char *elements, const struct vector *vector, int sums)
{
	size_t size = reference_size(vector->datatype);

	for (size_t at = 0; at < vector->count * size; at += size) {
		char expected[REFERENCE_SIZE_MAX];

		memcpy(expected, initial + at, size);
		for (int i = 0; i < sums; i++)
			reference_apply(vector->datatype, FI_SUM, expected, operands + at, unused);
		if (!reference_same(vector->datatype, elements + at, expected))
			return false;
	}
	return true;
}

static void fill(char *view, const struct vector *vector)
{
	uint64_t seed = 1;

	/* An operand that changes nothing would hide the loss of a sum. */
	do
		reference_fill(vector->datatype, vector->count + 1, &seed, initial, operands,
			       unused);
	while (holds_sums(initial, &(struct vector){vector->datatype, 0, 1}, 1));
	memcpy(view + vector->offset, initial, vector->count * reference_size(vector->datatype));
}

static void assert_sums(const char *view, const struct vector *vector, int sums)
{
	if (!holds_sums(view + vector->offset, vector, sums))
		give_up("expected %d sums in %zu of %s at offset %td", sums, vector->count,
			reference_datatype_name(vector->datatype), vector->offset);
}

static bool hear(const struct child *child)
{
	bool answer = false;

	assert_true(socket_receive(child->socket, &answer, 1, clock_now() + PATIENCE));
	return answer;
}

static _Noreturn void run_adder(const struct adder *adder, bool is_held)
{
	bool is_confined = !adder->confine || adder->confine();
	int parent = adder->child.socket;
	struct rt_cpu cpu;

	rt_cpu_open(&cpu);
	if (adder->prepare)
		adder->prepare(&cpu, adder);
	if (is_held)
		trap_set(adder->view, VIEW, parent);
	socket_send(parent, &is_confined, 1);
	_exit(apply(&cpu, adder->view, adder->vector, FI_SUM, NULL) != 0);
}

static void start(struct adder *adder, bool is_held)
{
	adder->child = child_start();
	if (!adder->child.pid)
		run_adder(adder, is_held);
	if (!hear(&adder->child)) {
		child_finish(&adder->child, 0);
		skip();
	}
	if (is_held)
		hear(&adder->child);
}

static void finish(struct adder *adder)
{
	assert_ok(child_finish(&adder->child, PATIENCE));
}

static void resume(struct adder *adder)
{
	assert_true(socket_send(adder->child.socket, "", 1));
	finish(adder);
}

static void assert_no_sum_is_lost(struct adder held, struct adder other)
{
	fill(other.view, other.vector);
	start(&held, true);
	start(&other, false);
	child_await(&other.child, CHANCE, NULL);
	resume(&held);
	finish(&other);
	assert_sums(other.view, other.vector, 2);
}

static void assert_one_order(struct views views, confinement *confine)
{
	for (size_t i = 0; i < COUNT(vectors); i++)
		assert_no_sum_is_lost((struct adder){.view = views.first,
						     .vector = &vectors[i],
						     .confine = confine},
				      (struct adder){.view = views.second, .vector = &vectors[i]});
}

static void every_kind_of_memory_has_one_order(void **state)
{
	for (size_t i = 0; i < COUNT(kinds); i++)
		assert_one_order(kinds[i](), NULL);
}

static void containers_have_one_order(void **state)
{
	for (size_t i = 0; i < COUNT(kinds); i++)
		assert_one_order(kinds[i](), enter_container);
}

static void users_have_one_order(void **state)
{
	assert_one_order(view_memfd(), become_nobody);
}

static void an_old_kernel_gives_the_same_order(void **state)
{
	for (size_t i = 0; i < COUNT(kinds); i++)
		assert_one_order(kinds[i](), pretend_old_kernel);
}

static void a_process_without_its_pagemap_keeps_the_order(void **state)
{
	assert_one_order(view_memfd(), become_nobody_on_old_kernel);
}

static void a_process_without_proc_keeps_the_order(void **state)
{
	assert_one_order(view_memfd(), hide_proc);
}

static int window;

/* Uses other memory at the view's address, and then puts the window there. */
static void remap(struct rt_cpu *cpu, const struct adder *adder, int sharing)
{
	memset(map_anonymous(adder->view, VIEW, sharing), 0, VIEW);
	EXPECT(!apply(cpu, adder->view, adder->vector, FI_SUM, NULL));
	map(adder->view, VIEW, MAP_SHARED, window, 0);
}

static void remap_private(struct rt_cpu *cpu, const struct adder *adder)
{
	remap(cpu, adder, MAP_PRIVATE);
}

static void remap_shared(struct rt_cpu *cpu, const struct adder *adder)
{
	remap(cpu, adder, MAP_SHARED);
}

/* The operation's first piece is a single word, for which the actor asks nothing. */
static void remap_and_begin(struct rt_cpu *cpu, const struct adder *adder)
{
	remap_private(cpu, adder);
	EXPECT(!apply(cpu, adder->view, &(struct vector){FI_DOUBLE, 0, 1}, FI_ATOMIC_READ, unused));
	continues = true;
}

static void assert_order_after_remapping(confinement *confine)
{
	struct adder held = {.view = map_anonymous(NULL, VIEW, MAP_PRIVATE), .confine = confine};
	struct adder other = {0};

	window = memfd_create("window", 0);
	assert_ok(ftruncate(window, VIEW));
	other.view = map(NULL, VIEW, MAP_SHARED, window, 0);
	for (size_t i = 0; i < COUNT(vectors); i++) {
		held.vector = other.vector = &vectors[i];
		held.prepare = remap_private;
		assert_no_sum_is_lost(held, other);
		held.prepare = remap_shared;
		assert_no_sum_is_lost(held, other);
		held.prepare = remap_and_begin;
		assert_no_sum_is_lost(held, other);
	}
	close(window);
}

static void a_range_that_is_mapped_anew_has_one_order(void **state)
{
	assert_order_after_remapping(NULL);
}

static void a_range_that_is_mapped_anew_has_one_order_on_an_old_kernel(void **state)
{
	assert_order_after_remapping(pretend_old_kernel);
}

/* The held adder's vector starts in the step before its view, and only then reaches the window. */
static void assert_order_after_a_boundary(int sharing, const struct vector *vector)
{
	size_t size = reference_size(vector->datatype), lead = 32;
	struct vector longer = {vector->datatype, vector->offset - (ptrdiff_t)(lead * size),
				vector->count + lead};
	struct adder held = {.view = map_anonymous(NULL, STEP + VIEW, sharing) + STEP,
			     .vector = &longer};
	struct adder other = {.vector = vector};
	int file = memfd_create("window", 0);

	assert_ok(ftruncate(file, VIEW));
	other.view = map(NULL, VIEW, MAP_SHARED, file, 0);
	map(held.view, VIEW, MAP_SHARED, file, 0);
	close(file);

	/* Each child keeps the operands that it starts with. */
	fill(other.view, vector);
	memmove(operands + lead * size, operands, vector->count * size);
	start(&held, true);
	fill(other.view, vector);
	start(&other, false);
	child_await(&other.child, CHANCE, NULL);
	resume(&held);
	finish(&other);
	assert_sums(other.view, vector, 2);
}

static void a_vector_may_span_mappings(void **state)
{
	for (size_t i = 0; i < COUNT(vectors); i++) {
		if ((size_t)vectors[i].offset >= reference_size(vectors[i].datatype))
			continue;
		assert_order_after_a_boundary(MAP_PRIVATE, &vectors[i]);
		assert_order_after_a_boundary(MAP_SHARED, &vectors[i]);
	}
}

static void *add_in_thread(void *argument)
{
	const struct adder *adder = argument;
	struct rt_cpu cpu;

	rt_cpu_open(&cpu);
	EXPECT(!apply(&cpu, adder->view, adder->vector, FI_SUM, NULL));
	rt_cpu_close(&cpu);
	return NULL;
}

/* Returns when the thread is inside its sum. A byte on `socket` lets it go on. */
static pthread_t start_held_thread(struct adder *adder, int *socket)
{
	pthread_t thread;
	int sockets[2];
	char byte;

	EXPECT(!socketpair(AF_UNIX, SOCK_STREAM, 0, sockets));
	trap_set(adder->view, VIEW, sockets[1]);
	EXPECT(!pthread_create(&thread, NULL, add_in_thread, adder));
	EXPECT(socket_receive(sockets[0], &byte, 1, clock_now() + PATIENCE));
	*socket = sockets[0];
	return thread;
}

static void two_mappings_in_one_process_have_one_order(void **state)
{
	struct views views = view_memfd();

	for (size_t i = 0; i < COUNT(vectors); i++) {
		struct adder held = {.view = views.first, .vector = &vectors[i]};
		struct adder other = {.view = views.second, .vector = &vectors[i]};
		pthread_t threads[2];
		int socket;

		fill(views.second, &vectors[i]);
		held.child = child_start();
		if (!held.child.pid) {
			threads[0] = start_held_thread(&held, &socket);
			EXPECT(!pthread_create(&threads[1], NULL, add_in_thread, &other));
			usleep(CHANCE / 1000);
			socket_send(socket, "", 1);
			_exit(pthread_join(threads[0], NULL) || pthread_join(threads[1], NULL));
		}
		finish(&held);
		assert_sums(views.second, &vectors[i], 2);
	}
}

static void assert_not_held_up(struct adder held, struct adder other)
{
	fill(other.view, other.vector);
	start(&held, true);
	start(&other, false);
	finish(&other);
	resume(&held);
}

static void a_stopped_adder_holds_up_no_other_memory(void **state)
{
	for (size_t kind = 0; kind < COUNT(kinds); kind++) {
		char *own = kinds[kind]().first, *unrelated = kinds[kind]().first;

		for (size_t i = 0; i < COUNT(vectors); i++)
			assert_not_held_up(
				(struct adder){.view = own, .vector = &vectors[i]},
				(struct adder){.view = unrelated, .vector = &vectors[i]});
	}
}

static void a_stopped_adder_holds_up_no_other_range(void **state)
{
	struct vector further = locked_vector;
	struct views views = view_memfd();

	further.offset += STEP;
	assert_not_held_up((struct adder){.view = views.first, .vector = &locked_vector},
			   (struct adder){.view = views.second, .vector = &further});
}

/* The parent's thread holds a stripe and a range. The child outlives it, and needs both. */
static _Noreturn void fork_inside_a_sum(struct adder *adder)
{
	int socket;

	start_held_thread(adder, &socket);
	if (fork())
		_exit(0);
	alarm(PATIENCE / SECOND);
	EXPECT(!mprotect(adder->view, VIEW, PROT_READ | PROT_WRITE));
	add_in_thread(adder);
	socket_send(adder->child.socket, "", 1);
	_exit(0);
}

static void a_child_keeps_none_of_its_parents_locks(void **state)
{
	struct adder adder = {.view = view_memfd().first, .vector = &locked_vector};

	fill(adder.view, adder.vector);
	adder.child = child_start();
	if (!adder.child.pid)
		fork_inside_a_sum(&adder);
	hear(&adder.child);
	finish(&adder);
	assert_sums(adder.view, adder.vector, 1);
}

static void reads_store_nothing(void **state)
{
	struct views views = view_memfd();
	static char result[VIEW];
	struct rt_cpu cpu;

	assert_ok(mprotect(views.first, VIEW, PROT_READ));
	rt_cpu_open(&cpu);
	for (size_t i = 0; i < COUNT(vectors); i++) {
		fill(views.second, &vectors[i]);
		assert_ok(apply(&cpu, views.first, &vectors[i], FI_ATOMIC_READ, result));
		assert_true(holds_sums(result, &vectors[i], 0));
	}
	rt_cpu_close(&cpu);
}

static _Noreturn void add_without_descriptors(char *shared)
{
	char *private = memset(map_anonymous(NULL, VIEW, MAP_PRIVATE), 0, VIEW);
	struct rlimit limit;
	struct rt_cpu cpus[2];

	rt_cpu_open(&cpus[0]);
	EXPECT(!getrlimit(RLIMIT_NOFILE, &limit));
	EXPECT(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, limit.rlim_max}));
	rt_cpu_open(&cpus[1]);
	EXPECT(!apply(&cpus[1], private, &locked_vector, FI_SUM, NULL));
	EXPECT(!apply(&cpus[1], shared, &(struct vector){FI_INT32, STEP, 1024}, FI_SUM, NULL));
	EXPECT(apply(&cpus[1], shared, &locked_vector, FI_SUM, NULL) == -EMFILE);
	EXPECT(!setrlimit(RLIMIT_NOFILE, &limit));
	_exit(apply(&cpus[1], shared, &locked_vector, FI_SUM, NULL) != 0);
}

static void only_a_range_lock_needs_a_descriptor(void **state)
{
	struct adder adder = {.view = view_memfd().first, .vector = &locked_vector};

	fill(adder.view, adder.vector);
	adder.child = child_start();
	if (!adder.child.pid)
		add_without_descriptors(adder.view);
	finish(&adder);
	assert_sums(adder.view, adder.vector, 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_kind_of_memory_has_one_order),
		cmocka_unit_test(containers_have_one_order),
		cmocka_unit_test(users_have_one_order),
		cmocka_unit_test(an_old_kernel_gives_the_same_order),
		cmocka_unit_test(a_process_without_its_pagemap_keeps_the_order),
		cmocka_unit_test(a_process_without_proc_keeps_the_order),
		cmocka_unit_test(a_range_that_is_mapped_anew_has_one_order),
		cmocka_unit_test(a_range_that_is_mapped_anew_has_one_order_on_an_old_kernel),
		cmocka_unit_test(a_vector_may_span_mappings),
		cmocka_unit_test(two_mappings_in_one_process_have_one_order),
		cmocka_unit_test(a_stopped_adder_holds_up_no_other_memory),
		cmocka_unit_test(a_stopped_adder_holds_up_no_other_range),
		cmocka_unit_test(a_child_keeps_none_of_its_parents_locks),
		cmocka_unit_test(reads_store_nothing),
		cmocka_unit_test(only_a_range_lock_needs_a_descriptor),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
