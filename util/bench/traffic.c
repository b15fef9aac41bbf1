/* The timed loops, and the checks that the operations really happened. */
#include <inttypes.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <string.h>
#include <unistd.h>

#include "util/bench/worker.h"
#include "util/common/clock.h"
#include "util/common/random.h"

enum {
	TAG_DATA = 1,
	TAG_END = 2,
	COMPLETIONS_PER_POLL = 64,
	/* Small operations between looks at the clock. */
	CLOCK_STRIDE = 64,
	/* The same for those that take a few nanoseconds. */
	QUICK_CLOCK_STRIDE = 1024,
	/* Larger operations are each followed by a look. */
	CLOCKED_SIZE = 8 * 1024,
};

static bool is_message(const struct worker *worker)
{
	return worker->bench_case->action == ACTION_PING_PONG ||
	       worker->bench_case->action == ACTION_SEND;
}

static int64_t burst_time(const struct worker *worker)
{
	return worker->bench_case->activity == ACTIVITY_BURSTS ? COMPUTE_TIME / 10 : 0;
}

static size_t word_count(const struct worker *worker)
{
	return worker_span(worker) / sizeof(uint64_t);
}

static uint64_t pattern(size_t index)
{
	return (index + 1) * UINT64_C(0x0102030405060709);
}

static double addend(size_t index)
{
	return (double)(index % 7 + 1);
}

static size_t atomic_call_size(struct worker *worker)
{
	enum action action = worker->bench_case->action;
	struct fid_ep *ep = worker->ep;
	size_t count;
	int ret = action == ACTION_FETCH_ADD
			  ? fi_fetch_atomicvalid(ep, FI_UINT64, FI_SUM, &count)
			  : fi_atomicvalid(ep, action == ACTION_SUM ? FI_UINT64 : FI_DOUBLE, FI_SUM,
					   &count);

	if (ret || !count)
		worker_give_up(worker, OUTCOME_UNSUPPORTED, "the atomic is not offered");
	return (count < word_count(worker) ? count : word_count(worker)) * sizeof(uint64_t);
}

static void describe_rows(struct worker *worker)
{
	size_t row_size = ROW_LENGTH * sizeof(double);

	worker->rows = (struct fi_ratchet_layout){
		.block_length = row_size,
		.dimension_count = 1,
		.dimensions = {{worker->bench_case->size / row_size,
				MATRIX_WIDTH * sizeof(double)}},
	};
	worker->rows_call = (struct fi_ratchet_strided){
		.size = sizeof(worker->rows_call),
		.datatype = FI_DOUBLE,
		.op = FI_SUM,
		.dest_addr = worker->peer,
		.addr = worker->peer_memory.address,
		.key = worker->peer_memory.key,
		.remote_layout = &worker->rows,
		.buf = worker->data,
		.desc = worker->registration.descriptor,
		.buf_layout = &worker->rows,
	};
}

void traffic_prepare(struct worker *worker, enum role role)
{
	enum action action = worker->bench_case->action;
	bool is_atomic = action <= ACTION_SUM_DOUBLES;
	uint64_t *words = (uint64_t *)worker->data;

	worker->call_size = is_atomic && !worker->copies_back ? atomic_call_size(worker)
							      : worker->bench_case->size;
	if (worker->has_rows)
		describe_rows(worker);
	if (worker->contender->variants[VARIANT_HANDLE] && role == ROLE_ORIGIN)
		at_once_prepare(worker);
	if (role != (action == ACTION_READ ? ROLE_TARGET : ROLE_ORIGIN))
		return;
	for (size_t i = 0; i < word_count(worker); i++) {
		if (action == ACTION_SUM_DOUBLES)
			((double *)worker->data)[i] = addend(i);
		else
			words[i] = is_atomic ? 1 : pattern(i);
	}
	if (worker->device_data && role == ROLE_TARGET)
		worker->gpu->upload(worker->device_data, worker->data, worker->bench_case->size);
}

void traffic_poll(struct worker *worker)
{
	struct fi_cq_entry entries[COMPLETIONS_PER_POLL];
	ssize_t count = worker->copies_back
				? 0
				: fi_cq_read(worker->endpoint.cq, entries, COMPLETIONS_PER_POLL);

	if (count == -FI_EAVAIL) {
		struct fi_cq_err_entry error = {0};

		fi_cq_readerr(worker->endpoint.cq, &error, 0);
		count = -error.err;
	}
	if (count < 0 && count != -FI_EAGAIN)
		worker_give_up(worker, OUTCOME_FAILED, "completion: %s", fi_strerror((int)-count));

	for (ssize_t i = 0; i < count; i++) {
		struct slot *slot = entries[i].op_context;

		if (!slot || worker->free_count == worker->slot_count)
			worker_give_up(worker, OUTCOME_FAILED, "a completion that nothing caused");
		if (slot == worker->end)
			worker->end = NULL;
		worker->fetched_total += slot->fetched;
		slot->fetched = 0;
		worker->free_slots[worker->free_count++] = slot;
	}
}

static void wait_for_room(struct worker *worker, size_t window)
{
	while (worker->slot_count - worker->free_count >= window)
		traffic_poll(worker);
}

static void drain(struct worker *worker)
{
	wait_for_room(worker, 1);
}

/* Repeats a call until it is accepted. The call names its context `slot`. */
#define POST(worker, call) \
	do { \
		struct slot *slot = (worker)->free_slots[--(worker)->free_count]; \
		ssize_t ret; \
\
		while ((ret = (call)) == -FI_EAGAIN) \
			traffic_poll(worker); \
		if (ret) \
			worker_give_up(worker, OUTCOME_FAILED, "post: %s", \
				       fi_strerror((int)-ret)); \
	} while (0)

struct buffer {
	void *address;
	void *descriptor;
};

/* What the provider is given for a place in the worker's memory. */
static struct buffer buffer_at(const struct worker *worker, void *place)
{
	if (!worker->device_data || place == worker->control)
		return (struct buffer){place, worker->registration.descriptor};
	return (struct buffer){worker->device_data + ((uint8_t *)place - worker->data),
			       worker->device_registration.descriptor};
}

/* A connected endpoint has no tags, and its only message is the one that ends a round. */
static void send_tagged(struct worker *worker, void *from, size_t size, uint64_t tag)
{
	struct buffer buffer = buffer_at(worker, from);

	if (endpoint_is_connected(&worker->endpoint))
		POST(worker, fi_send(worker->ep, buffer.address, size, buffer.descriptor, 0, slot));
	else
		POST(worker, fi_tsend(worker->ep, buffer.address, size, buffer.descriptor,
				      worker->peer, tag, slot));
}

static void receive_tagged(struct worker *worker, void *to, size_t size, uint64_t tag)
{
	struct buffer buffer = buffer_at(worker, to);

	if (endpoint_is_connected(&worker->endpoint))
		POST(worker, fi_recv(worker->ep, buffer.address, size, buffer.descriptor, 0, slot));
	else
		POST(worker, fi_trecv(worker->ep, buffer.address, size, buffer.descriptor,
				      FI_ADDR_UNSPEC, tag, 0, slot));
}

static ssize_t call_one_sided(struct worker *worker, size_t offset, size_t size, struct slot *slot)
{
	struct fid_ep *ep = worker->ep;
	void *local = worker->data + offset, *descriptor = worker->registration.descriptor;
	uint64_t address = worker->peer_memory.address + offset, key = worker->peer_memory.key;
	enum action action = worker->bench_case->action;

	if (action == ACTION_FETCH_ADD)
		return fi_fetch_atomic(ep, local, 1, descriptor, &slot->fetched, descriptor,
				       worker->peer, address, key, FI_UINT64, FI_SUM, slot);
	if (action == ACTION_WRITE)
		return fi_write(ep, local, size, descriptor, worker->peer, address, key, slot);
	if (action == ACTION_READ)
		return fi_read(ep, local, size, descriptor, worker->peer, address, key, slot);
	if (worker->has_rows) {
		worker->rows_call.context = slot;
		return worker->strided_ops->atomic(ep, &worker->rows_call,
						   FI_COMPLETION | FI_DELIVERY_COMPLETE);
	}
	return fi_atomic(ep, local, size / sizeof(uint64_t), descriptor, worker->peer, address, key,
			 action == ACTION_SUM ? FI_UINT64 : FI_DOUBLE, FI_SUM, slot);
}

/* An operation past the provider's count is split into calls, as an application would have to. */
static void one_sided(struct worker *worker)
{
	size_t size = worker->bench_case->size;

	for (size_t offset = 0; offset < size; offset += worker->call_size) {
		size_t part = size - offset < worker->call_size ? size - offset : worker->call_size;

		wait_for_room(worker, worker->bench_case->window);
		POST(worker, call_one_sided(worker, offset, part, slot));
	}
}

/* Messages leave from the first half of the data and arrive in the second. */
static uint64_t *inbox(const struct worker *worker)
{
	return (uint64_t *)(worker->data + worker->bench_case->size);
}

static void operate_once(struct worker *worker)
{
	const struct bench_case *bench_case = worker->bench_case;

	if (worker->copies_back) {
		copy_back_operate(worker);
	} else if (bench_case->action == ACTION_PING_PONG) {
		receive_tagged(worker, inbox(worker), bench_case->size, TAG_DATA);
		send_tagged(worker, worker->data, bench_case->size, TAG_DATA);
		drain(worker);
	} else if (bench_case->action == ACTION_SEND) {
		wait_for_room(worker, bench_case->window);
		send_tagged(worker, worker->data, bench_case->size, TAG_DATA);
	} else {
		one_sided(worker);
	}
}

/* The last is an ordinary call, whose completion shows that the stream has arrived. */
static void inject(struct worker *worker, size_t count)
{
	while (count > 1) {
		ssize_t ret = fi_inject_atomic(worker->ep, worker->data, 1, worker->peer,
					       worker->peer_memory.address, worker->peer_memory.key,
					       FI_UINT64, FI_SUM);

		if (ret == -FI_EAGAIN)
			traffic_poll(worker);
		else if (ret)
			worker_give_up(worker, OUTCOME_FAILED, "inject: %s",
				       fi_strerror((int)-ret));
		else
			count--;
	}
	one_sided(worker);
}

static void operate(struct worker *worker, size_t count)
{
	if (worker->handle)
		at_once_operate(worker, count);
	else if (worker->bench_case->is_injected && !worker->copies_back)
		inject(worker, count);
	else
		while (count--)
			operate_once(worker);
}

static void expect(struct worker *worker, const char *what, uint64_t found, uint64_t expected)
{
	if (found != expected)
		worker_give_up(worker, OUTCOME_FAILED,
			       "wrong result: %s is %" PRIu64 ", not %" PRIu64, what, found,
			       expected);
}

/* Clears the words, so that the next round must write them again. */
static void expect_pattern(struct worker *worker, uint64_t *words)
{
	for (size_t i = 0; i < word_count(worker); i++) {
		expect(worker, "a copied word", words[i], pattern(i));
		words[i] = 0;
	}
}

static void verify_at_origin(struct worker *worker)
{
	enum action action = worker->bench_case->action;
	uint64_t count = worker->operations;

	if (action == ACTION_FETCH_ADD)
		expect(worker, "the sum of fetched values", worker->fetched_total,
		       count % 2 ? (count - 1) / 2 * count : count / 2 * (count - 1));
	else if (action == ACTION_READ)
		expect_pattern(worker, (uint64_t *)worker->data);
	else if (action == ACTION_PING_PONG)
		expect_pattern(worker, inbox(worker));
}

static bool is_between_rows(const struct worker *worker, size_t index)
{
	return worker->has_rows && index % MATRIX_WIDTH >= ROW_LENGTH;
}

static void verify_sums(struct worker *worker, const void *sums, uint64_t count)
{
	for (size_t i = 0; i < word_count(worker); i++)
		if (worker->bench_case->action != ACTION_SUM_DOUBLES)
			expect(worker, "a counter", ((const uint64_t *)sums)[i], count);
		else
			expect(worker, "a sum", (uint64_t)((const double *)sums)[i],
			       is_between_rows(worker, i) ? 0 : count * (uint64_t)addend(i));
}

static void verify_at_target(struct worker *worker)
{
	enum action action = worker->bench_case->action;
	size_t size = 2 * worker->bench_case->size;
	uint64_t count = *worker->control;

	if (worker->device_data)
		worker->gpu->download(worker->data, worker->device_data, size);
	if (action <= ACTION_SUM_DOUBLES)
		verify_sums(worker, worker->data, count);
	else if (action == ACTION_WRITE)
		expect_pattern(worker, (uint64_t *)worker->data);
	else if (is_message(worker))
		expect(worker, "the number of messages", worker->operations, count);
	if (action == ACTION_SEND)
		expect_pattern(worker, inbox(worker));
	if (worker->device_data)
		worker->gpu->upload(worker->device_data, worker->data, size);
}

static size_t clock_stride(const struct worker *worker)
{
	if (worker->bench_case->size > CLOCKED_SIZE ||
	    worker->bench_case->activity != ACTIVITY_POLL)
		return 1;
	return worker->handle || worker->bench_case->is_injected ? QUICK_CLOCK_STRIDE
								 : CLOCK_STRIDE;
}

static void time_back_to_back(struct worker *worker, struct note *note)
{
	size_t stride = clock_stride(worker);
	int64_t start = clock_now();

	do {
		operate(worker, stride);
		note->operations += stride;
	} while (clock_now() - start < worker->options->round_time);
	drain(worker);
	note->elapsed = clock_now() - start;
}

/* A reply may come only as the target polls, so a pause must spread over the whole of its cycle. */
static void time_spaced(struct worker *worker, struct note *note)
{
	int64_t cycle = COMPUTE_TIME + burst_time(worker),
		end = clock_now() + worker->options->round_time;
	uint64_t seed = worker->operations;

	do {
		int64_t start =
			clock_now() + COMPUTE_TIME + (int64_t)random_below(&seed, (uint64_t)cycle);

		while (clock_now() < start)
			traffic_poll(worker);
		start = clock_now();
		operate(worker, 1);
		drain(worker);
		note->elapsed += clock_now() - start;
		note->operations++;
	} while (clock_now() < end);
}

void traffic_originate(struct worker *worker, struct note *note)
{
	/* Untimed: the first operation may have to connect, or to wake something. */
	operate(worker, 1);
	drain(worker);

	if (worker->bench_case->is_spaced)
		time_spaced(worker, note);
	else if (worker->bench_case->activity != ACTIVITY_SLEEP)
		time_back_to_back(worker, note);

	worker->operations += note->operations + 1;
	verify_at_origin(worker);
	if (worker->copies_back) {
		worker->gpu->download(inbox(worker), worker->device_data, worker->bench_case->size);
		verify_sums(worker, inbox(worker), worker->operations);
		return;
	}
	*worker->control = worker->operations;
	send_tagged(worker, worker->control, sizeof(*worker->control), TAG_END);
	drain(worker);
}

/* Keeps a window of receives posted from round to round. Each one that completes counts 1. */
static void keep_receiving(struct worker *worker)
{
	const struct bench_case *bench_case = worker->bench_case;

	while (worker->receives_posted - worker->fetched_total < bench_case->window &&
	       worker->free_count) {
		worker->free_slots[worker->free_count - 1]->fetched = 1;
		receive_tagged(worker, inbox(worker), bench_case->size, TAG_DATA);
		worker->receives_posted++;
	}
	if (bench_case->action != ACTION_PING_PONG) {
		worker->operations = worker->fetched_total;
	} else if (worker->operations < worker->fetched_total && worker->free_count) {
		send_tagged(worker, inbox(worker), bench_case->size, TAG_DATA);
		worker->operations++;
	}
}

static void compute_and_poll(struct worker *worker)
{
	int64_t end = clock_now() + COMPUTE_TIME;

	while (clock_now() < end)
		continue;
	do
		traffic_poll(worker);
	while (clock_now() < end + burst_time(worker));
}

static int64_t time_of_other_threads(void)
{
	struct timespec own, all;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &own);
	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &all);
	return (all.tv_sec - own.tv_sec) * SECOND + all.tv_nsec - own.tv_nsec;
}

static void time_sleep(struct note *note)
{
	int64_t start = clock_now(), used = time_of_other_threads();

	sleep(1);
	used = time_of_other_threads() - used;
	/* The two clocks are not read at one instant. */
	note->processor_time = used > 0 ? used : 0;
	note->elapsed = clock_now() - start;
}

void traffic_serve(struct worker *worker, struct note *note)
{
	enum activity activity = worker->bench_case->activity;

	wait_for_room(worker, worker->slot_count);
	worker->end = worker->free_slots[worker->free_count - 1];
	receive_tagged(worker, worker->control, sizeof(*worker->control), TAG_END);
	while (worker->end || (is_message(worker) && worker->operations < *worker->control)) {
		if (activity == ACTIVITY_COMPUTE || activity == ACTIVITY_BURSTS)
			compute_and_poll(worker);
		else
			traffic_poll(worker);
		if (is_message(worker))
			keep_receiving(worker);
	}
	if (activity == ACTIVITY_SLEEP)
		time_sleep(note);
	verify_at_target(worker);
}
