/* Between rounds both processes sleep on their sockets. */
#include "fabtests/bench/latency_pair.h"

#include <stdio.h>
#include <unistd.h>

#include "util/common/clock.h"
#include "util/common/fatal.h"
#include "util/common/median.h"

enum {
	SAMPLES = 1000,
	/* Back to back they are timed in runs, since the clock would weigh too much. */
	RUN = 8,
	ROUNDS = 41,
	POLLS_BETWEEN_LOOKS = 100000,
};

struct order {
	enum activity activity;
	int64_t gap;
};

static void require(const struct endpoint *endpoint, ssize_t ret)
{
	if (ret)
		fatal(EXIT_FAILURE, "%s: %s", endpoint->failed_call, fi_strerror((int)-ret));
}

struct target_address open_endpoint(struct endpoint *endpoint, enum fi_progress progress)
{
	struct fi_info *hints = endpoint_hints("ratchet", FI_ATOMIC | FI_RMA | FI_TAGGED);
	struct registration registration;
	struct target_address address;

	hints->domain_attr->data_progress = progress;
	require(endpoint, endpoint_find(endpoint, hints, NULL));
	fi_freeinfo(hints);
	require(endpoint, endpoint_open(endpoint));
	require(endpoint, endpoint_register(endpoint, allocate(1, 8), 8, FI_HMEM_SYSTEM,
					    FI_REMOTE_READ | FI_REMOTE_WRITE, &registration));
	require(endpoint, endpoint_name(endpoint, &address.name));
	address.word = registration.remote;
	return address;
}

fi_addr_t add_peer(struct endpoint *endpoint, const struct target_address *address)
{
	fi_addr_t peer;

	require(endpoint, endpoint_add_peer(endpoint, &address->name, &peer));
	return peer;
}

void fetch_add(struct endpoint *endpoint, fi_addr_t peer, const struct target_address *address)
{
	uint64_t one = 1, fetched;
	struct fi_cq_entry entry;
	ssize_t ret =
		fi_fetch_atomic(endpoint->ep, &one, 1, NULL, &fetched, NULL, peer,
				address->word.address, address->word.key, FI_UINT64, FI_SUM, NULL);

	while (!ret || ret == -FI_EAGAIN)
		ret = fi_cq_read(endpoint->cq, &entry, 1);
	if (ret != 1)
		fatal(EXIT_FAILURE, "a fetch-add failed: %s", fi_strerror((int)-ret));
}

static double time_round(struct endpoint *endpoint, const struct target_address *target,
			 int64_t gap)
{
	static double samples[SAMPLES];
	int run = gap ? 1 : RUN;

	for (size_t i = 0; i < SAMPLES; i++) {
		int64_t start = clock_now() + gap;

		while (clock_now() < start)
			fi_cq_read(endpoint->cq, NULL, 0);
		start = clock_now();
		for (int j = 0; j < run; j++)
			fetch_add(endpoint, 0, target);
		samples[i] = (double)(clock_now() - start) / MICROSECOND / run;
	}
	return median(samples, SAMPLES);
}

static void pass_time(struct endpoint *endpoint, enum activity activity, int parent)
{
	while (!socket_is_readable(parent, activity == ACTIVITY_SLEEP ? NO_DEADLINE : 0))
		for (volatile int i = 0; i < POLLS_BETWEEN_LOOKS; i++)
			if (activity == ACTIVITY_POLL)
				fi_cq_read(endpoint->cq, NULL, 0);
}

static _Noreturn void play(int parent, unsigned int part, enum fi_progress progress)
{
	static struct endpoint endpoint;
	struct order order;
	struct target_address address;

	child_bind_processor(part);
	address = open_endpoint(&endpoint, progress);
	socket_send(parent, &address, sizeof(address));
	socket_receive(parent, &address, sizeof(address), NO_DEADLINE);
	add_peer(&endpoint, &address);
	while (socket_receive(parent, &order, sizeof(order), NO_DEADLINE)) {
		double latency = 0;

		if (part) {
			pass_time(&endpoint, order.activity, parent);
			socket_receive(parent, &order, sizeof(order), NO_DEADLINE);
		} else {
			latency = time_round(&endpoint, &address, order.gap);
		}
		socket_send(parent, &latency, sizeof(latency));
	}
	_exit(0);
}

static void hear(const struct child *child, void *bytes, size_t size)
{
	if (!socket_receive(child->socket, bytes, size, clock_now() + 60 * SECOND))
		fatal(EXIT_FAILURE, "a process has stopped answering");
}

struct latency_pair latency_pair_start(enum fi_progress progress)
{
	struct latency_pair pair;

	for (unsigned int part = 0; part < 2; part++) {
		pair.children[part] = child_start();
		if (!pair.children[part].pid)
			play(pair.children[part].socket, part, progress);
		hear(&pair.children[part], &pair.addresses[part], sizeof(struct target_address));
	}
	for (unsigned int part = 0; part < 2; part++)
		socket_send(pair.children[part].socket, &pair.addresses[!part],
			    sizeof(struct target_address));
	latency_pair_measure(&pair, ACTIVITY_POLL, 0);
	return pair;
}

double latency_pair_measure(const struct latency_pair *pair, enum activity activity, int64_t gap)
{
	struct order order = {activity, gap};
	double latency, ignored;

	socket_send(pair->children[1].socket, &order, sizeof(order));
	socket_send(pair->children[0].socket, &order, sizeof(order));
	hear(&pair->children[0], &latency, sizeof(latency));
	socket_send(pair->children[1].socket, &order, sizeof(order));
	hear(&pair->children[1], &ignored, sizeof(ignored));
	return latency;
}

void latency_pair_compare(const char *name, const struct latency_pair *first,
			  const struct latency_pair *second)
{
	double firsts[ROUNDS], seconds[ROUNDS], ratios[ROUNDS];

	for (size_t i = 0; i < ROUNDS; i++) {
		firsts[i] = latency_pair_measure(first, ACTIVITY_POLL, 0);
		seconds[i] = latency_pair_measure(second, ACTIVITY_POLL, 0);
		ratios[i] = firsts[i] / seconds[i];
	}
	printf("%s: %.2f us against %.2f us, %.2fx\n", name, median(firsts, ROUNDS),
	       median(seconds, ROUNDS), median(ratios, ROUNDS));
}

void latency_pair_end(struct latency_pair *pair)
{
	for (unsigned int part = 0; part < 2; part++)
		child_finish(&pair->children[part], 0);
}
