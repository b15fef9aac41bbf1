/* A forked child, with its parent's endpoints and with its own. */
#include <pthread.h>
#include <sanitizer/lsan_interface.h>
#include <stdatomic.h>
#include <unistd.h>

#include "fabtests/common/remote.h"

enum {
	ELEMENTS = 64 * 1024,
	FORKS = 40,
};

static bool is_child;

/* LeakSanitizer asks this at exit. */
__attribute__((visibility("default"))) int __lsan_is_turned_off(void)
{
	return is_child;
}

static void assert_refused(ssize_t ret)
{
	assert_int_equal(ret, -FI_EOPBADSTATE);
}

/* It runs Ratchet's exit handler. The parent's endpoints stay open in a child, and are no leak. */
static _Noreturn void exit_child(void)
{
	is_child = true;
	exit(0);
}

static _Noreturn void use_and_close_everything(uint64_t key)
{
	uint64_t word = 1;

	assert_refused(fi_send(origin->ep, &word, 8, NULL, to_target, NULL));
	assert_refused(fi_recv(target->ep, &word, 8, NULL, to_origin, NULL));
	assert_refused(fi_inject_write(origin->ep, &word, 8, to_target, 0, key));
	assert_refused(
		fi_inject_atomic(origin->ep, &word, 1, to_target, 0, key, FI_UINT64, FI_SUM));
	fixture_progress_for(10 * MILLISECOND);
	fi_av_remove(origin->av, &to_target, 1, 0);
	fixture_close(NULL);
	exit_child();
}

/* The sum is in flight, and its frame there for the taking, while the child runs. */
static void nothing_that_a_child_does_harms_its_parent(void **state)
{
	uint64_t *word = fixture_memory(8), key = node_register(target, word, 8, REMOTE_ACCESS);
	const uint64_t one = 1;

	fetch_add(origin, to_target, 0, key, 1);
	for (int closes = 0; closes < 2; closes++) {
		struct child child;

		POST(fi_atomic(origin->ep, &one, 1, NULL, to_target, 0, key, FI_UINT64, FI_SUM,
			       NULL));
		child = process_start();
		if (!child.pid && closes)
			use_and_close_everything(key);
		if (!child.pid)
			exit_child();
		assert_ok(child_finish(&child, PATIENCE));
		await_completion(origin);
	}
	assert_int_equal(fetch_add(origin, to_target, 0, key, 1), 3);
	origin = node_open(NULL);
	assert_int_equal(fetch_add(origin, node_add(origin, target), 0, key, 1), 4);
}

/* With nothing in flight, a short atomic takes the fast path. */
static void a_child_cannot_post_on_an_idle_endpoint_either(void **state)
{
	uint64_t *word = fixture_memory(8), key = node_register(target, word, 8, REMOTE_ACCESS);
	struct child child;

	for (int i = 0; i < 3; i++)
		fetch_add(origin, to_target, 0, key, 1);
	child = process_start();
	if (!child.pid) {
		assert_refused(fi_atomic(origin->ep, word, 1, NULL, to_target, 0, key, FI_UINT64,
					 FI_SUM, NULL));
		exit_child();
	}
	assert_ok(child_finish(&child, PATIENCE));
	assert_int_equal(fetch_add(origin, to_target, 0, key, 1), 3);
}

/* The parent's endpoint is open in the child too, and is not the child's to report. */
static void an_exit_prints_the_statistics_of_what_is_still_open(void **state)
{
	struct child child;
	const char *lines;
	pid_t pid;

	target = node_open(&(struct node_options){.stats = true});
	capture_begin();
	child = process_start();
	if (!child.pid) {
		setenv("PMIX_RANK", "7", 1);
		origin = node_open(&(struct node_options){.stats = true});
		exit_child();
	}
	pid = child.pid;
	assert_ok(child_finish(&child, PATIENCE));
	lines = capture_end();
	assert_int_equal(stat_of(lines, " pid"), pid);
	assert_int_equal(stat_of(lines, " rank"), 7);
	assert_non_null(strstr(lines, " host="));
}

static void post_sums(const double *ones, uint64_t key)
{
	POST(fi_atomic(origin->ep, ones, ELEMENTS, NULL, to_target, 0, key, FI_DOUBLE, FI_SUM,
		       NULL));
}

static _Noreturn void add_to_own_copy(double *array, const double *ones)
{
	double before = array[0];

	origin = node_open(NULL);
	to_target = node_add(origin, origin);
	post_sums(ones, node_register(origin, array, ELEMENTS * sizeof(*array), REMOTE_ACCESS));
	await_completion(origin);
	_exit(array[0] != before + 1);
}

static void a_child_opens_endpoints_while_its_parent_s_thread_applies_sums(void **state)
{
	const size_t size = ELEMENTS * sizeof(double), depth = 8;
	double *array = fixture_memory(size), *ones = fixture_memory(size);
	uint64_t key;

	for (size_t i = 0; i < ELEMENTS; i++)
		ones[i] = 1;
	fixture_open_pair(&(struct node_options){.progress = FI_PROGRESS_AUTO});
	key = node_register(target, array, size, REMOTE_ACCESS);
	target->paused = true;
	for (size_t i = 0; i < FORKS; i++) {
		struct child child;

		for (size_t j = 0; j < depth; j++)
			post_sums(ones, key);
		await_completion(origin);
		child = process_start();
		if (!child.pid)
			add_to_own_copy(array, ones);
		await_completions(origin, depth - 1);
		assert_ok(child_finish(&child, PATIENCE));
	}
	node_close_endpoint(target);
	assert_true(array[0] == FORKS * depth && array[ELEMENTS - 1] == FORKS * depth);
}

/* Each function takes the object's lock, and says whether it got the right answer. */
struct locking_call {
	bool (*in_thread)(void *object);
	bool (*in_child)(void *object);
	void *object;
	atomic_bool is_done;
};

static void *repeat(void *argument)
{
	struct locking_call *call = argument;

	while (!atomic_load(&call->is_done))
		if (!call->in_thread(call->object))
			return call;
	return NULL;
}

static void fork_beside(struct locking_call *call)
{
	pthread_t thread;
	void *failure;

	assert_ok(pthread_create(&thread, NULL, repeat, call));
	for (size_t i = 0; i < FORKS; i++) {
		struct child child = process_start();

		if (!child.pid)
			_exit(!call->in_child(call->object));
		assert_ok(child_finish(&child, PATIENCE));
	}
	atomic_store(&call->is_done, true);
	pthread_join(thread, &failure);
	assert_null(failure);
}

static bool is_empty(void *eq)
{
	struct fi_eq_entry entry;
	uint32_t kind;

	return fi_eq_read(eq, &kind, &entry, sizeof(entry), 0) == -FI_EAGAIN;
}

static bool passes_an_event(void *eq)
{
	struct fi_eq_entry entry = {0};

	return fi_eq_write(eq, FI_NOTIFY, &entry, sizeof(entry), 0) > 0 && !is_empty(eq);
}

static void a_child_finds_an_event_queue_empty_that_its_parent_s_thread_was_using(void **state)
{
	struct fi_eq_attr attr = {.flags = FI_WRITE, .wait_obj = FI_WAIT_UNSPEC};
	struct fid_eq *eq;

	assert_ok(fi_eq_open(origin->fabric, &attr, &eq, NULL));
	fork_beside(&(struct locking_call){
		.in_thread = passes_an_event, .in_child = is_empty, .object = eq});
	assert_ok(fi_close(&eq->fid));
}

static bool has_its_context_open(void *scalable)
{
	struct fid_ep *context;

	return fi_tx_context(scalable, 0, NULL, &context, NULL) == -FI_EBUSY;
}

static void a_child_is_answered_by_a_scalable_endpoint_that_was_in_use(void **state)
{
	struct fid_ep *scalable, *context;

	assert_ok(fi_scalable_ep(origin->domain, origin->info, &scalable, NULL));
	assert_ok(fi_tx_context(scalable, 0, NULL, &context, NULL));
	fork_beside(&(struct locking_call){.in_thread = has_its_context_open,
					   .in_child = has_its_context_open,
					   .object = scalable});
	assert_ok(fi_close(&context->fid));
	assert_ok(fi_close(&scalable->fid));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(nothing_that_a_child_does_harms_its_parent),
		fixture_test(a_child_cannot_post_on_an_idle_endpoint_either),
		bare_test(an_exit_prints_the_statistics_of_what_is_still_open),
		bare_test(a_child_opens_endpoints_while_its_parent_s_thread_applies_sums),
		fixture_test(a_child_finds_an_event_queue_empty_that_its_parent_s_thread_was_using),
		fixture_test(a_child_is_answered_by_a_scalable_endpoint_that_was_in_use),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
