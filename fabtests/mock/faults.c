/* The faults. Races are forced: a whole round trip and a yield lie between a read and its write. */
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "fabtests/mock/faulty.h"
#include "util/common/reference.h"

enum {
	/* The rarer faults strike once in this many calls. */
	PERIOD = 37,
	WORDS_MAX = 64,
	POLLS_BEFORE_RELEASE = 3,
};

static bool is_read(const struct call *call)
{
	return call->op == FI_ATOMIC_READ;
}

static bool is_on_words(const struct call *call)
{
	return call->datatype == FI_UINT64 && call->count <= WORDS_MAX && !is_read(call);
}

static struct call as(const struct call *call, enum fi_op op, void *operands, void *results)
{
	struct call changed = *call;

	changed.op = op;
	changed.operands = operands;
	changed.compares = NULL;
	changed.results = results;
	return changed;
}

/* Reads the elements, computes their new values here, and writes those back if asked to. */
static int read_modify(struct port *port, const struct call *call, bool writes)
{
	uint64_t values[WORDS_MAX];
	struct call step = as(call, FI_ATOMIC_READ, NULL, values);
	int error = port_run(port, &step);

	if (error)
		return error;
	if (call->results)
		memcpy(call->results, values, call->count * sizeof(*values));
	for (size_t i = 0; i < call->count; i++)
		reference_apply(FI_UINT64, call->op, &values[i], (uint64_t *)call->operands + i,
				call->compares ? (uint64_t *)call->compares + i : NULL);
	sched_yield();
	step = as(call, FI_ATOMIC_WRITE, values, NULL);
	return writes ? port_run(port, &step) : 0;
}

/* Origins exclude each other only if they use the same lock. */
static int read_modify_locked(struct port *port, const struct call *call, uint64_t lock)
{
	struct flock range = {.l_type = F_WRLCK, .l_start = (off_t)(lock >> 2), .l_len = 1};
	int file = open("/dev/null", O_WRONLY), error;

	while (fcntl(file, F_OFD_SETLK, &range))
		port_drive(port);
	error = read_modify(port, call, true);
	close(file);
	sched_yield();
	return error;
}

static int swap_in_halves(struct port *port, const struct call *call)
{
	int error = 0;

	for (size_t offset = 0; offset < sizeof(uint64_t) && !error; offset += sizeof(uint32_t)) {
		struct call half = as(call, FI_ATOMIC_WRITE, (char *)call->operands + offset,
				      (char *)call->results + offset);

		half.datatype = FI_UINT32;
		half.address += offset;
		error = port_run(port, &half);
		sched_yield();
	}
	return error;
}

static int run_twice(struct port *port, const struct call *call)
{
	uint64_t ignored[WORDS_MAX];
	struct call again = *call;

	again.results = call->results ? ignored : NULL;
	port_run(port, call);
	return port_run(port, &again);
}

static int fetch_new_values(struct port *port, const struct call *call)
{
	int error = port_run(port, call);

	for (size_t i = 0; i < call->count; i++)
		reference_apply(FI_UINT64, call->op, (uint64_t *)call->results + i,
				(uint64_t *)call->operands + i,
				call->compares ? (uint64_t *)call->compares + i : NULL);
	return error;
}

static int write_a_byte_too_many(struct port *port, const struct call *call)
{
	uint8_t zero = 0;
	struct call extra = as(call, FI_ATOMIC_WRITE, &zero, NULL);

	extra.datatype = FI_UINT8;
	extra.address += call->count * reference_size(call->datatype);
	extra.count = 1;
	port_run(port, &extra);
	return port_run(port, call);
}

/* The sum itself is atomic, so a byte that all origins share stays right if it is the first. */
static int add_and_rewrite_next(struct port *port, const struct call *call)
{
	uint8_t next[3];
	struct call step = as(call, FI_ATOMIC_READ, NULL, next);

	step.address++;
	step.count = sizeof(next);
	port_run(port, &step);
	port_run(port, call);
	/* Long enough for another origin to begin, on a busy machine too. */
	usleep(2000);
	step = as(&step, FI_ATOMIC_WRITE, next, NULL);
	return port_run(port, &step);
}

/* Legal: only each element is atomic, and elements have no order. */
static int run_backwards(struct port *port, const struct call *call)
{
	int error = 0;

	for (size_t offset = call->count * sizeof(uint64_t); offset && !error;) {
		struct call one = *call;

		offset -= sizeof(uint64_t);
		one.count = 1;
		one.address += offset;
		one.operands = (char *)call->operands + offset;
		one.compares = call->compares ? (char *)call->compares + offset : NULL;
		one.results = call->results ? (char *)call->results + offset : NULL;
		error = port_run(port, &one);
	}
	return error;
}

static int run_on_words(struct port *port, const struct call *call, bool strikes)
{
	if (faulty_mode_is("non-atomic"))
		return read_modify(port, call, true);
	if (faulty_mode_is("lock-per-rail"))
		return read_modify_locked(port, call, port->peer);
	if (faulty_mode_is("legal-one-lock"))
		return read_modify_locked(port, call, (uint64_t)getppid() << 2);
	if (faulty_mode_is("mixed-actors") && call->count > 1)
		return read_modify_locked(port, call, port->peer);
	if (faulty_mode_is("legal-split-vectors"))
		return run_backwards(port, call);
	if (faulty_mode_is("dropped") && strikes)
		return read_modify(port, call, false);
	if (faulty_mode_is("replayed") && strikes)
		return run_twice(port, call);
	if (faulty_mode_is("torn") && call->op == FI_ATOMIC_WRITE && call->results &&
	    call->count == 1)
		return swap_in_halves(port, call);
	if (faulty_mode_is("fetch-new") && call->results)
		return fetch_new_values(port, call);
	if (faulty_mode_is("wrong-counter") && !call->results) {
		uint64_t ignored[WORDS_MAX];
		struct call fetching = as(call, call->op, call->operands, ignored);

		return port_run(port, &fetching);
	}
	return port_run(port, call);
}

static void run(struct port *port, const struct call *call)
{
	bool strikes = ++port->calls % PERIOD == 0;
	int error;

	/* At once in a race of swaps and reads, where a starved origin may make only a few calls.
	 */
	if (faulty_mode_is("crash") && (strikes || is_read(call) || call->op == FI_ATOMIC_WRITE))
		raise(SIGSEGV);
	while (faulty_mode_is("stuck") && strikes)
		pause();

	if (faulty_mode_is("wide-write") && call->datatype == FI_INT16 && !is_read(call))
		error = write_a_byte_too_many(port, call);
	else if (faulty_mode_is("stale-neighbour") && call->datatype == FI_UINT8 &&
		 call->op == FI_SUM && call->count == 1 && !call->results)
		error = add_and_rewrite_next(port, call);
	else
		error = is_on_words(call) ? run_on_words(port, call, strikes)
					  : port_run(port, call);

	if (faulty_mode_is("early-fetch") && strikes && call->results)
		memset(call->results, 0xa5, call->count * reference_size(call->datatype));
	if (faulty_mode_is("double-completion") && strikes)
		port_finish(port, call->context, error);
	if (!faulty_mode_is("lost-completion") || !strikes)
		port_finish(port, call->context, faulty_mode_is("false-success") ? 0 : error);
}

static void release(struct port *port)
{
	if (!port->is_holding)
		return;
	port->is_holding = false;
	if (faulty_mode_is("early-completion"))
		port_run(port, &port->held);
	else
		run(port, &port->held);
}

static bool may_pass(const struct call *first, const struct call *second)
{
	static const char *const modes[2][2] = {{"reorder-waw", "reorder-raw"},
						{"reorder-war", "reorder-rar"}};

	if (second->flags & FI_FENCE)
		return faulty_mode_is("ignore-fence");
	return faulty_mode_is("legal-unordered") ||
	       faulty_mode_is(modes[is_read(first)][is_read(second)]);
}

static bool reorders(void)
{
	static const struct call read = {.op = FI_ATOMIC_READ}, write = {.op = FI_SUM};

	return may_pass(&read, &read) || may_pass(&read, &write) || may_pass(&write, &read) ||
	       may_pass(&write, &write) || faulty_mode_is("ignore-fence");
}

static void hold(struct port *port, const struct call *call)
{
	port->held = *call;
	port->is_holding = true;
	port->polls_held = 0;
}

void faults_post(struct port *port, const struct call *call)
{
	if (port->is_holding && may_pass(&port->held, call)) {
		run(port, call);
		sched_yield();
		release(port);
		return;
	}

	release(port);
	if (reorders()) {
		hold(port, call);
	} else if (faulty_mode_is("early-completion") && is_on_words(call) && !call->results &&
		   call->count == 1) {
		hold(port, call);
		port->held_operand = *(uint64_t *)call->operands;
		port->held.operands = &port->held_operand;
		port_finish(port, call->context, 0);
	} else {
		run(port, call);
	}
}

void faults_poll(struct port *port)
{
	if (++port->polls_held > POLLS_BEFORE_RELEASE)
		release(port);
}
