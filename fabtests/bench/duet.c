/* Between rounds both processes sleep on their sockets. */
#include "fabtests/bench/duet.h"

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
	enum pastime pastime;
	int64_t gap;
};

static void require(const struct station *station, ssize_t ret)
{
	if (ret)
		fatal(EXIT_FAILURE, "%s: %s", station->failed_call, fi_strerror((int)-ret));
}

struct card open_endpoint(struct station *station, enum fi_progress progress)
{
	struct fi_info *hints = station_hints("ratchet", FI_ATOMIC);
	struct registration registration;
	struct card card;

	hints->domain_attr->data_progress = progress;
	require(station, station_find(station, hints, NULL));
	fi_freeinfo(hints);
	require(station, station_open(station));
	require(station, station_register(station, allocate(1, 8), 8, FI_HMEM_SYSTEM,
					  FI_REMOTE_READ | FI_REMOTE_WRITE, &registration));
	require(station, station_name(station, &card.name));
	card.word = registration.remote;
	return card;
}

fi_addr_t add_peer(struct station *station, const struct card *card)
{
	fi_addr_t peer;

	require(station, station_add_peer(station, &card->name, &peer));
	return peer;
}

void fetch_add(struct station *station, fi_addr_t peer, const struct card *card)
{
	uint64_t one = 1, fetched;
	struct fi_cq_entry entry;
	ssize_t ret = fi_fetch_atomic(station->ep, &one, 1, NULL, &fetched, NULL, peer,
				      card->word.address, card->word.key, FI_UINT64, FI_SUM, NULL);

	while (!ret || ret == -FI_EAGAIN)
		ret = fi_cq_read(station->cq, &entry, 1);
	if (ret != 1)
		fatal(EXIT_FAILURE, "a fetch-add failed: %s", fi_strerror((int)-ret));
}

static double time_round(struct station *station, const struct card *target, int64_t gap)
{
	static double samples[SAMPLES];
	int run = gap ? 1 : RUN;

	for (size_t i = 0; i < SAMPLES; i++) {
		int64_t start = clock_now() + gap;

		while (clock_now() < start)
			fi_cq_read(station->cq, NULL, 0);
		start = clock_now();
		for (int j = 0; j < run; j++)
			fetch_add(station, 0, target);
		samples[i] = (double)(clock_now() - start) / MICROSECOND / run;
	}
	return median(samples, SAMPLES);
}

static void pass_time(struct station *station, enum pastime pastime, int parent)
{
	while (!socket_is_readable(parent, pastime == PASTIME_SLEEP ? NO_DEADLINE : 0))
		for (volatile int i = 0; i < POLLS_BETWEEN_LOOKS; i++)
			if (pastime == PASTIME_POLL)
				fi_cq_read(station->cq, NULL, 0);
}

static _Noreturn void play(int parent, unsigned int part, enum fi_progress progress)
{
	static struct station station;
	struct order order;
	struct card card;

	child_bind_processor(part);
	card = open_endpoint(&station, progress);
	socket_send(parent, &card, sizeof(card));
	socket_receive(parent, &card, sizeof(card), NO_DEADLINE);
	add_peer(&station, &card);
	while (socket_receive(parent, &order, sizeof(order), NO_DEADLINE)) {
		double latency = 0;

		if (part) {
			pass_time(&station, order.pastime, parent);
			socket_receive(parent, &order, sizeof(order), NO_DEADLINE);
		} else {
			latency = time_round(&station, &card, order.gap);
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

struct duet duet_start(enum fi_progress progress)
{
	struct duet duet;

	for (unsigned int part = 0; part < 2; part++) {
		duet.children[part] = child_start();
		if (!duet.children[part].pid)
			play(duet.children[part].socket, part, progress);
		hear(&duet.children[part], &duet.cards[part], sizeof(struct card));
	}
	for (unsigned int part = 0; part < 2; part++)
		socket_send(duet.children[part].socket, &duet.cards[!part], sizeof(struct card));
	duet_measure(&duet, PASTIME_POLL, 0);
	return duet;
}

double duet_measure(const struct duet *duet, enum pastime pastime, int64_t gap)
{
	struct order order = {pastime, gap};
	double latency, ignored;

	socket_send(duet->children[1].socket, &order, sizeof(order));
	socket_send(duet->children[0].socket, &order, sizeof(order));
	hear(&duet->children[0], &latency, sizeof(latency));
	socket_send(duet->children[1].socket, &order, sizeof(order));
	hear(&duet->children[1], &ignored, sizeof(ignored));
	return latency;
}

void duet_compare(const char *name, const struct duet *first, const struct duet *second)
{
	double firsts[ROUNDS], seconds[ROUNDS], ratios[ROUNDS];

	for (size_t i = 0; i < ROUNDS; i++) {
		firsts[i] = duet_measure(first, PASTIME_POLL, 0);
		seconds[i] = duet_measure(second, PASTIME_POLL, 0);
		ratios[i] = firsts[i] / seconds[i];
	}
	printf("%s: %.2f us against %.2f us, %.2fx\n", name, median(firsts, ROUNDS),
	       median(seconds, ROUNDS), median(ratios, ROUNDS));
}

void duet_end(struct duet *duet)
{
	for (unsigned int part = 0; part < 2; part++)
		child_finish(&duet->children[part], 0);
}
