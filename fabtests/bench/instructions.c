/*
 * Counts the instructions of the main paths, both sides together and with no empty poll, by
 * stepping through them. It exits with 1 if one is over its budget, which is for gcc 12 on x86-64.
 * Usage: instructions [PATH COUNT]   With those it only repeats that path, for a profiler.
 */
#include <poll.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fabtests/bench/latency_pair.h"
#include "util/common/fatal.h"
#include "util/common/text.h"

enum {
	/* Some passes also read the clock or keep house, so the fewest of several counts. */
	TRIALS = 4,
	WARM_UP = 300,
	BATCH = 64,
	STEPS_MAX = 200 * 1000,
};

static struct endpoint origin, target;
static struct remote_memory word;
static uint64_t operand = 1, result;
static atomic_bool is_frozen;

/* Progress threads would take the slow stepping for an application that has left. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
__attribute__((visibility("default"))) int
ppoll(struct pollfd *fds, nfds_t count, const struct timespec *timeout, const sigset_t *mask)
{
	struct timespec left = timeout ? *timeout : (struct timespec){0};
	int ret =
		(int)syscall(SYS_ppoll, fds, count, timeout ? &left : NULL, mask, sizeof(uint64_t));

	while (atomic_load(&is_frozen))
		pause();
	return ret;
}

static void require(ssize_t ret)
{
	if (ret)
		fatal(EXIT_FAILURE, "a call failed: %s", fi_strerror((int)-ret));
}

/* Polls the target and then the origin, until they have had this many completions in all. */
static void complete(ssize_t count)
{
	struct fi_cq_entry entries[BATCH];

	while (count > 0) {
		ssize_t there = fi_cq_read(target.cq, entries, BATCH);
		ssize_t here = fi_cq_read(origin.cq, entries, BATCH);

		require(there == -FI_EAVAIL || here == -FI_EAVAIL ? -FI_EAVAIL : 0);
		count -= (there > 0 ? there : 0) + (here > 0 ? here : 0);
	}
}

static void fetch_one(void)
{
	require(fi_fetch_atomic(origin.ep, &operand, 1, NULL, &result, NULL, 0, word.address,
				word.key, FI_UINT64, FI_SUM, NULL));
	complete(1);
}

static void sum_a_batch(void)
{
	for (int i = 0; i < BATCH; i++)
		require(fi_atomic(origin.ep, &operand, 1, NULL, 0, word.address, word.key,
				  FI_UINT64, FI_SUM, NULL));
	complete(BATCH);
}

static void write_one(void)
{
	require(fi_write(origin.ep, &operand, sizeof(operand), NULL, 0, word.address, word.key,
			 NULL));
	complete(1);
}

static void read_one(void)
{
	require(fi_read(origin.ep, &result, sizeof(result), NULL, 0, word.address, word.key, NULL));
	complete(1);
}

static void send_one(void)
{
	require(fi_trecv(target.ep, &result, sizeof(result), NULL, FI_ADDR_UNSPEC, 0, 0, NULL));
	require(fi_tsend(origin.ep, &operand, sizeof(operand), NULL, 0, 0, NULL));
	complete(2);
}

static const struct path {
	const char *name;
	void (*run)(void);
	long budget;
} paths[] = {
	{"fetch-add", fetch_one, 1100}, {"sum-64", sum_a_batch, 28900}, {"write", write_one, 2310},
	{"read", read_one, 2630},	{"tagged", send_one, 2700},
};

static void set_up(void)
{
	struct target_address address;

	open_endpoint(&origin, FI_PROGRESS_MANUAL);
	address = open_endpoint(&target, FI_PROGRESS_MANUAL);
	word = address.word;
	add_peer(&origin, &address);
	for (int i = 0; i < WARM_UP; i++)
		fetch_one();
	atomic_store(&is_frozen, true);
	/* Longer than a new peer hurries housekeeping, and than a thread's pass takes. */
	usleep(100 * 1000);
}

static void do_nothing(void)
{
}

static _Noreturn void be_traced(void (*run)(void))
{
	set_up();
	if (ptrace(PTRACE_TRACEME, 0, NULL, NULL))
		fatal(EXIT_NOTHING_RAN, "this process may not be traced");
	for (;;) {
		for (int i = 0; i <= WARM_UP; i++)
			run();
		raise(SIGSTOP);
		run();
		raise(SIGSTOP);
	}
}

static int await_stop(pid_t child)
{
	int status;

	if (waitpid(child, &status, 0) != child || !WIFSTOPPED(status))
		fatal(EXIT_FAILURE, "the traced process has ended");
	return WSTOPSIG(status);
}

static long count_steps(void (*run)(void))
{
	struct child child = child_start();
	long fewest = STEPS_MAX;

	if (!child.pid)
		be_traced(run);
	for (int trial = 0; trial < TRIALS; trial++) {
		long steps = 0;

		await_stop(child.pid);
		do {
			if (++steps == STEPS_MAX ||
			    ptrace(PTRACE_SINGLESTEP, child.pid, NULL, NULL))
				fatal(EXIT_FAILURE, "stepping has failed after %ld instructions",
				      steps);
		} while (await_stop(child.pid) == SIGTRAP);
		fewest = steps < fewest ? steps : fewest;
		ptrace(PTRACE_CONT, child.pid, NULL, NULL);
	}
	await_stop(child.pid);
	child_finish(&child, 0);
	return fewest;
}

static _Noreturn void repeat(char *name, const char *count)
{
	bool chosen[sizeof(paths) / sizeof(*paths)] = {false};

	text_choose(name, "path", paths, sizeof(*paths), sizeof(chosen), chosen);
	set_up();
	for (size_t i = 0; i < sizeof(chosen); i++)
		for (uint64_t left = parse_number("COUNT", count, 1, INT32_MAX); chosen[i] && left;
		     left--)
			paths[i].run();
	_exit(0);
}

int main(int argc, char **argv)
{
	bool is_over = false;
	long overhead;

	setenv("FI_RATCHET_RAILS", "local", 1);
	if (argc == 3)
		repeat(argv[1], argv[2]);
	overhead = count_steps(do_nothing);
	for (size_t i = 0; i < sizeof(paths) / sizeof(*paths); i++) {
		long count = count_steps(paths[i].run) - overhead;

		printf("%s: %ld instructions, of a budget of %ld\n", paths[i].name, count,
		       paths[i].budget);
		fflush(stdout);
		is_over |= count > paths[i].budget;
	}
	return is_over;
}
