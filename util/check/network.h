/*
 * A run across hosts. Each client keeps one connection to the server for orders and verdicts, and
 * makes another for each test, which the two workers use. A client that loses its server ends.
 */
#ifndef UTIL_CHECK_NETWORK_H
#define UTIL_CHECK_NETWORK_H

#include <limits.h>
#include <sys/socket.h>

#include "util/check/check.h"
#include "util/common/team.h"

/* The server's side. */
struct network {
	int listener;
	uint64_t ticket;
	unsigned int ranks;
	/* A client has gone, so no further test can run. */
	bool broken;
	/* By rank, from 1. */
	int clients[TEAM_MAX];
	/* Their hosts, each after a space. */
	char hosts[TEAM_MAX * (HOST_NAME_MAX + 1)];
};

void network_gather(const struct options *options, struct network *network);
void network_begin_test(struct network *network, size_t test, const struct plan *plan,
			struct team *team);
void network_hear_client(struct network *network, unsigned int rank, struct verdict *verdict);

/* Waits for every client but the one already heard. */
void network_end_test(struct network *network, struct team *team, unsigned int heard,
		      struct verdict *verdict);
void network_dismiss(struct network *network, int status);

/* A client's side. */
struct membership {
	int server;
	struct sockaddr_storage address;
	socklen_t address_size;
	uint64_t ticket;
	unsigned int rank;
	unsigned int ranks;
};

/* Replaces the options' plan with the server's. */
void network_join(struct options *options, struct membership *membership);

/* Gives the plan for it. Returns false, with the run's exit status, when there are no more. */
bool network_next_test(struct membership *membership, struct plan *plan, size_t *test, int *status);
struct team network_team(struct membership *membership);

/* Once for each test. It returns when the server has ended the test. */
void network_report(struct membership *membership, const struct verdict *verdict);

#endif
