/*
 * A run across two hosts. The server has the targets and decides everything. Its client starts and
 * ends each origin, which talks to the server as a worker does to its parent.
 */
#ifndef UTIL_BENCH_HOSTS_H
#define UTIL_BENCH_HOSTS_H

#include "util/bench/worker.h"

/* The server's side. These end the process if the client has gone. */
void hosts_await_client(const struct options *options);

/* Returns the socket to the origin, and gives the target's team. `place` is the contender's. */
int hosts_start_origin(const struct options *options, size_t place,
		       const struct bench_case *bench_case, struct team *team);
void hosts_finish_origin(size_t place, int socket, int64_t grace);
void hosts_dismiss_client(int status);

/* The client's side. Returns the server's exit status. */
int hosts_run_client(struct options *options);

#endif
