/* One allgather, and for a window with several hosts one allreduce, once those have been tried. */
#include "util/mpi/window/vote.h"

#include <rdma/fi_errno.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/common/clock.h"
#include "util/mpi/abi/error.h"
#include "util/mpi/transport/lock.h"

#define CONTACT_TIME (10 * SECOND)

/* Hosts that this process has reached, and failed to. */
static void *reached, *unreached;

static uint64_t mix(uint64_t hash, uint64_t value)
{
	return (hash ^ value) * UINT64_C(0x100000001b3);
}

uint64_t vote_host(void)
{
	static uint64_t host;
	struct stat status;
	FILE *file;

	if (host)
		return host;
	host = mix(1, geteuid());
	file = fopen("/proc/sys/kernel/random/boot_id", "re");
	for (int letter; file && (letter = getc(file)) != EOF;)
		host = mix(host, (uint64_t)letter);
	if (file)
		fclose(file);
	host = mix(host, stat("/proc/self/ns/net", &status) ? (uint64_t)getpid() : status.st_ino) |
	       1;
	return host;
}

static int compare_hosts(const void *first, const void *second)
{
	return (first > second) - (first < second);
}

static bool is_among(uint64_t host, void **hosts)
{
	return tfind((void *)host, hosts, compare_hosts);
}

static void add_host(uint64_t host, void **hosts)
{
	tsearch((void *)host, hosts, compare_hosts);
}

static void keep_nothing(void *host)
{
	(void)host;
}

static int ask(const struct target *target)
{
	const struct fi_ratchet_question question = {sizeof(question), FI_UINT8, FI_SUM, 0, 1};
	struct fi_ratchet_answer answer = {.size = sizeof(answer)};

	return network.query->peer(network.ep, target->address, FI_KEY_NOTAVAIL, &question,
				   &answer);
}

static bool can_reach(const struct target *target, uint64_t host)
{
	int64_t deadline = clock_now() + CONTACT_TIME;
	struct wait wait = {0};
	int ret;

	if (is_among(host, &reached) || is_among(host, &unreached))
		return is_among(host, &reached);
	while ((ret = ask(target)) == -FI_EAGAIN && clock_now() < deadline)
		progress_step(&wait);
	add_host(host, ret ? &unreached : &reached);
	return !ret;
}

/* The ranks of a host share out the other hosts, so that none has links to them all. */
static enum objection try_hosts(const struct ballot *ballots, const struct window *window)
{
	uint64_t own = ballots[window->rank].host;
	int neighbours = 0, turn = 0, hosts = 0;
	bool are_reached = true;
	void *seen = NULL;

	for (int rank = 0; rank < window->size; rank++) {
		neighbours += ballots[rank].host == own;
		turn += ballots[rank].host == own && rank < window->rank;
	}
	add_host(own, &seen);
	for (int rank = 0; rank < window->size && are_reached; rank++) {
		if (is_among(ballots[rank].host, &seen))
			continue;
		add_host(ballots[rank].host, &seen);
		if (neighbours && hosts++ % neighbours == turn)
			are_reached = can_reach(&window->targets[rank], ballots[rank].host);
	}
	tdestroy(seen, keep_nothing);
	return are_reached ? OBJECTION_NONE : OBJECTION_UNREACHABLE;
}

/* The others may go on without a further word, so a failure here cannot be undone. */
static void fill_targets(const struct ballot *ballots, struct window *window)
{
	window->datatypes = UINT32_MAX;
	for (int rank = 0; rank < window->size; rank++) {
		const struct ballot *ballot = &ballots[rank];
		struct target *target = &window->targets[rank];
		int ret;

		*target = (struct target){
			.start = ballot->start,
			.size = ballot->size,
			.unit = ballot->unit,
			.data.key = ballot->data_key,
			.control.key = ballot->control_key,
			.pending.target = target,
			.traffic = &window->traffic,
			.rank = rank,
			.is_self = rank == window->rank,
			.path = ballot->host == ballots[window->rank].host ? PATH_HOST
									   : PATH_NETWORK,
		};
		window->datatypes &= ballot->datatypes;
		ret = network_address_of(&ballot->name, &target->address);
		if (ret)
			error_abort("cannot take the address of rank %d of a window: %s", rank,
				    network_error_text(ret));
	}
}

static struct verdict count(const struct ballot *ballots, int size, bool *has_hosts)
{
	struct verdict verdict = {0};

	*has_hosts = false;
	for (int rank = 0; rank < size; rank++)
		*has_hosts |= ballots[rank].host != ballots->host;
	for (int rank = 0; rank < size; rank++) {
		enum objection objection = ballots[rank].objection;

		if (!objection && *has_hosts)
			objection = ballots[rank].remote_objection;
		if (objection > verdict.objection) {
			verdict.objection = objection;
			verdict.rank = rank;
		}
		verdict.is_required |= ballots[rank].requires;
	}
	return verdict;
}

struct verdict vote(handle_t comm, int size, struct ballot *own, struct window *window)
{
	struct ballot *ballots = reallocarray(NULL, (size_t)size, sizeof(*ballots));
	handle_t byte = mpi.datatypes[TYPE_BYTE];
	int objector = -1, last = -1;
	struct verdict verdict;
	bool has_hosts;

	if (!ballots)
		error_abort("there is no memory for the ranks of a window");
	mpi.Allgather(own, sizeof(*own), byte, ballots, sizeof(*own), byte, comm);
	verdict = count(ballots, size, &has_hosts);
	if (window && !verdict.objection) {
		lock_take();
		fill_targets(ballots, window);
		if (has_hosts && try_hosts(ballots, window))
			objector = window->rank;
		lock_release();
		if (has_hosts)
			mpi.Allreduce(&objector, &last, 1, mpi.datatypes[TYPE_INT], mpi.ops[OP_MAX],
				      comm);
		if (last >= 0)
			verdict =
				(struct verdict){OBJECTION_UNREACHABLE, last, verdict.is_required};
	}
	free(ballots);
	return verdict;
}
