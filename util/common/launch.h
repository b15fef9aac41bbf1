/* What mpiexec or srun tells a command's processes, and the file through which they find rank 0. */
#ifndef UTIL_COMMON_LAUNCH_H
#define UTIL_COMMON_LAUNCH_H

#include <stdbool.h>

struct launch {
	unsigned int rank;
	unsigned int ranks;
	/* In the working directory. Every rank of a job has the same name for it. */
	const char *meeting_file;
};

struct launch_address {
	char host[256];
	char port[16];
};

/* Returns false unless this is one of several ranks. Ends the process if there are too many. */
bool launch_notice(unsigned int ranks_max, struct launch *launch);

/* So that a program which this process runs does not take itself for a rank. */
void launch_forget(void);

/* Writes where the listener is, or ends the process. A NULL host stands for this one's name. */
void launch_publish(const char *meeting_file, const char *host, int listener);

/* Returns false until rank 0 has published. */
bool launch_look_up(const char *meeting_file, struct launch_address *address);

#endif
