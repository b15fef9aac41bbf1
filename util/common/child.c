/* Starting and ending workers. */
#include "util/common/child.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "util/common/clock.h"
#include "util/common/fatal.h"

struct child child_start(void)
{
	pid_t parent = getpid(), pid;
	int sockets[2];

	fflush(NULL);
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets))
		fatal(EXIT_MISUSE, "cannot make a socket: %s", strerror(errno));
	pid = fork();
	if (pid < 0)
		fatal(EXIT_MISUSE, "cannot start a process: %s", strerror(errno));

	if (!pid && (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != parent))
		_exit(1);
	close(sockets[pid ? 1 : 0]);
	return (struct child){pid, sockets[pid ? 0 : 1]};
}

bool child_await(const struct child *child, int64_t time, siginfo_t *end)
{
	int64_t deadline = clock_now() + time;
	siginfo_t found = {0};

	while (!waitid(P_PID, (id_t)child->pid, &found, WEXITED | WNOHANG | WNOWAIT) &&
	       !found.si_pid && clock_now() < deadline)
		usleep(500);
	if (end)
		*end = found;
	return found.si_pid;
}

int child_finish(struct child *child, int64_t grace)
{
	int status = 0;

	/* Later children hold this socket too, so closing it alone would not be seen. */
	shutdown(child->socket, SHUT_RDWR);
	close(child->socket);
	if (!child_await(child, grace, NULL))
		kill(child->pid, SIGKILL);
	waitpid(child->pid, &status, 0);
	return status;
}

void child_bind_processor(unsigned int place)
{
	cpu_set_t allowed, chosen;

	if (sched_getaffinity(0, sizeof(allowed), &allowed))
		return;
	place %= (unsigned int)CPU_COUNT(&allowed);
	CPU_ZERO(&chosen);
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &allowed) && !place--)
			CPU_SET(cpu, &chosen);
	sched_setaffinity(0, sizeof(chosen), &chosen);
}
