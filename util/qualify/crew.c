/* Their output is read as it comes, so that none of them waits to write. */
#include "util/qualify/crew.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "util/common/fatal.h"
#include "util/common/text.h"
#include "util/qualify/stop.h"

/* From SIGTERM to SIGKILL. The checker ends its workers in good order meanwhile. */
#define LAST_GRACE (2 * SECOND)

static _Noreturn void run(const char *const argv[])
{
	char own[PATH_MAX] = "", *path;

	if (readlink("/proc/self/exe", own, sizeof(own) - 1) < 0)
		fatal(EXIT_MISUSE, "cannot find this command's folder: %s", strerror(errno));
	path = text_format("%.*s/%s", (int)(strrchr(own, '/') - own), own, argv[0]);
	execv(path, (char *const *)argv);
	fatal(EXIT_MISUSE, "cannot run %s: %s", path, strerror(errno));
}

void crew_start(struct crew *crew, const char *const argv[], int output)
{
	struct child child = child_start();

	if (!child.pid) {
		dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
		dup2(output < 0 ? child.socket : output, STDOUT_FILENO);
		dup2(child.socket, STDERR_FILENO);
		run(argv);
	}
	crew->members[crew->count++] = (struct member){.child = child};
}

/* Returns false if nobody had anything to say in that time. */
static bool listen_for(struct crew *crew, int64_t time)
{
	struct pollfd wanted[CREW_MAX];

	for (size_t i = 0; i < crew->count; i++)
		wanted[i] = (struct pollfd){
			crew->members[i].is_silent ? -1 : crew->members[i].child.socket, POLLIN, 0};
	if (poll(wanted, crew->count, (int)(time / MILLISECOND)) <= 0)
		return false;
	for (size_t i = 0; i < crew->count; i++) {
		char bytes[16 * 1024];
		ssize_t size;

		if (!wanted[i].revents)
			continue;
		size = read(wanted[i].fd, bytes, sizeof(bytes));
		if (size > 0)
			transcript_add(&crew->transcript, &crew->members[i].line, bytes,
				       (size_t)size);
		crew->members[i].is_silent = size <= 0;
	}
	return true;
}

static size_t count_ended(const struct crew *crew)
{
	size_t count = 0;

	for (size_t i = 0; i < crew->count; i++)
		count += child_await(&crew->members[i].child, 0, NULL);
	return count;
}

bool crew_await(struct crew *crew, int socket, int64_t deadline)
{
	while (!count_ended(crew) && !stop_signal() && !socket_is_readable(socket, 0)) {
		if (clock_now() > deadline)
			return false;
		listen_for(crew, STOP_INTERVAL);
	}
	return true;
}

int crew_finish(struct crew *crew, int64_t grace)
{
	int64_t deadline = clock_now() + grace;
	int status = 0;

	while (count_ended(crew) < crew->count && clock_now() < deadline && !stop_signal())
		listen_for(crew, STOP_INTERVAL);
	for (size_t i = 0; i < crew->count; i++)
		kill(crew->members[i].child.pid, SIGTERM);
	deadline = clock_now() + LAST_GRACE;
	while (clock_now() < deadline && count_ended(crew) < crew->count)
		listen_for(crew, STOP_INTERVAL);
	while (clock_now() < deadline && listen_for(crew, 0))
		continue;

	while (crew->count) {
		struct member *member = &crew->members[--crew->count];

		if (member->line.length)
			transcript_add(&crew->transcript, &member->line, "\n", 1);
		status = child_finish(&member->child, 0);
	}
	return status;
}
