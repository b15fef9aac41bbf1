/* Starting and stopping it. */
#include "fabtests/common/remote.h"

#include <sys/wait.h>

struct child process_start(void)
{
	struct child child = child_start();

	if (!child.pid)
		setenv("CMOCKA_TEST_ABORT", "1", 1);
	return child;
}

struct remote remote_start(size_t size)
{
	struct remote remote = {.child = process_start()};
	struct node *node;

	if (remote.child.pid) {
		HEAR(remote.child.socket, remote.name);
		HEAR(remote.child.socket, remote.key);
		return remote;
	}
	node = node_open(NULL);
	remote.name = node_name(node);
	remote.key = node_register(node, fixture_memory(size), size, REMOTE_ACCESS);
	TELL(remote.child.socket, remote.name);
	TELL(remote.child.socket, remote.key);
	for (;;)
		fixture_progress();
}

void process_stop(pid_t pid)
{
	int status;

	assert_ok(kill(pid, SIGSTOP));
	assert_int_equal(waitpid(pid, &status, WUNTRACED), pid);
	assert_true(WIFSTOPPED(status));
}
