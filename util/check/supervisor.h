/* Runs each test in fresh processes, so that a provider's crash or hang is only a verdict. */
#ifndef UTIL_CHECK_SUPERVISOR_H
#define UTIL_CHECK_SUPERVISOR_H

#include "util/check/network.h"

struct docket;

/* `network` is NULL when every rank is on this machine. */
void supervise_test(const struct options *options, struct network *network, size_t test,
		    struct docket *docket, struct verdict *verdict);

/* A client's whole life: one rank of each test that the server names. Returns the exit status. */
int supervise_for_server(struct options *options);

#endif
