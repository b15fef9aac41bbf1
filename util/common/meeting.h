/* How a command's processes on two hosts find each other, and connect over TCP. */
#ifndef UTIL_COMMON_MEETING_H
#define UTIL_COMMON_MEETING_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>

/* Set the fields up to `file`, and zero the rest. */
struct meeting {
	/* Names the command, and the version of what it sends. */
	uint64_t magic;
	const char *port;
	bool is_server;
	/* The server's address. */
	const char *server;
	/* Set if a launcher started this process. Ranks that have no address meet through it. */
	const char *file;

	uint64_t ticket;
	/* The server's. */
	int listener;
	/* The client's: where it found the server. */
	struct sockaddr_storage address;
	socklen_t address_size;
};

/* Makes rank 0 of mpiexec or srun the server. Ends the process if there are more than two ranks. */
void meeting_notice_launcher(struct meeting *meeting);

/* Returns the first connection, or ends the process with EXIT_MISUSE. */
int meeting_begin(struct meeting *meeting);

/* Both sides call this, for each further connection. Returns -1 if the other has gone. */
int meeting_connect(struct meeting *meeting);

#endif
