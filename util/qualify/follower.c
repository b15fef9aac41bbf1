/* The second node, which runs the origins as the leader orders. */
#include <netdb.h>
#include <stdlib.h>

#include "util/common/fatal.h"
#include "util/common/socket.h"
#include "util/qualify/crew.h"
#include "util/qualify/page.h"
#include "util/qualify/qualify.h"
#include "util/qualify/stop.h"
#include "util/qualify/talk.h"

#define PATIENCE (30 * SECOND)
/* The longest that the options allow. */
#define DEADLINE_MAX (604800 * SECOND)

static void require_contact(bool has_contact)
{
	stop_obey();
	if (!has_contact)
		fatal(1, "lost contact with the other node, which has the report");
}

static void run_task(const struct meeting *meeting, int socket, struct task *task)
{
	struct command command = {0};
	char leader[NI_MAXHOST], *account;
	struct result result;

	if (task->deadline < 0 || task->deadline > DEADLINE_MAX ||
	    getnameinfo((const struct sockaddr *)&meeting->address, meeting->address_size, leader,
			sizeof(leader), NULL, 0, NI_NUMERICHOST))
		fatal(EXIT_MISUSE, "the other node does not run this version of the command");
	page_make_plain(task->rails, sizeof(task->rails));
	page_make_plain(task->domain, sizeof(task->domain));
	task_begin_command(task, &command);
	command_add(&command, "%s", leader);

	/* A race needs two origins. */
	account =
		task_run(task, &command, task->tool == TOOL_CHECK ? CREW_MAX : 1, socket, &result);
	stop_obey();
	require_contact(talk_send(socket, &result, sizeof(result), account));
	free(account);
}

int follower_run(struct options *options)
{
	int socket = meeting_begin(&options->meeting);
	struct order order;
	struct node node;
	char *description;

	stop_defer();
	description = node_survey(&node, options->argv);
	stop_obey();
	require_contact(talk_send(socket, &node, sizeof(node), description));
	free(description);

	for (;;) {
		require_contact(
			talk_await(socket, NO_DEADLINE) &&
			socket_receive(socket, &order, sizeof(order), clock_now() + PATIENCE));
		if (order.kind == ORDER_DISMISS)
			return (int)order.status;
		if (order.kind == ORDER_START)
			run_task(&options->meeting, socket, &order.task);
	}
}
