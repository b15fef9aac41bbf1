/* The server's orders, and the client that follows them. */
#include "util/bench/hosts.h"

#include <stdio.h>
#include <unistd.h>

#include "util/common/child.h"
#include "util/common/fatal.h"
#include "util/common/meeting.h"

/* "RTBENCH" and a version. */
#define MAGIC UINT64_C(0x0148434e45425452)
#define PATIENCE (60 * SECOND)

enum command {
	COMMAND_START,
	COMMAND_FINISH,
	COMMAND_DISMISS,
};

struct order {
	uint32_t command;
	uint32_t place;
	/* The case to start, or the exit status. */
	uint32_t number;
	uint8_t shared_memory;
	uint8_t cuda;
	uint8_t automatic_progress;
	/* That of a round, or the grace to finish in. */
	int64_t time;
	char label[LABEL_SIZE];
};

static struct meeting meeting;
static int control;

static void meet(const struct options *options)
{
	meeting = (struct meeting){.magic = MAGIC,
				   .port = options->port,
				   .is_server = options->is_server,
				   .server = options->server};
	control = meeting_begin(&meeting);
}

static void require_contact(bool has_contact)
{
	if (!has_contact)
		fatal(1, "lost contact with the other host");
}

/* The client answers each order, so a server does not wait for the origin of one that has gone. */
static void give(const struct order *order)
{
	char answer;

	require_contact(socket_send(control, order, sizeof(*order)) &&
			socket_receive(control, &answer, 1, clock_now() + PATIENCE));
}

static int connection(void)
{
	int socket = meeting_connect(&meeting);

	require_contact(socket >= 0);
	return socket;
}

void hosts_await_client(const struct options *options)
{
	meet(options);
}

int hosts_start_origin(const struct options *options, size_t place,
		       const struct bench_case *bench_case, struct team *team)
{
	struct order order = {.command = COMMAND_START,
			      .place = (uint32_t)place,
			      .number = (uint32_t)(bench_case - bench_cases),
			      .shared_memory = options->shared_memory,
			      .cuda = options->cuda,
			      .automatic_progress = options->automatic_progress,
			      .time = options->round_time};

	snprintf(order.label, sizeof(order.label), "%s", options->contenders[place].label);
	give(&order);
	*team = (struct team){
		.rank = ROLE_TARGET, .size = ROLE_COUNT, .sockets[ROLE_ORIGIN] = connection()};
	return connection();
}

void hosts_finish_origin(size_t place, int socket, int64_t grace)
{
	/* Later targets hold this socket too, so closing it alone would not be seen. */
	shutdown(socket, SHUT_RDWR);
	close(socket);
	give(&(struct order){.command = COMMAND_FINISH, .place = (uint32_t)place, .time = grace});
}

void hosts_dismiss_client(int status)
{
	struct order order = {.command = COMMAND_DISMISS, .number = (uint32_t)status};

	socket_send(control, &order, sizeof(order));
}

static struct child start_origin(struct options *options, struct order *order)
{
	struct team team = {
		.rank = ROLE_ORIGIN, .size = ROLE_COUNT, .sockets[ROLE_TARGET] = connection()};
	int server = connection();
	struct child origin = child_start();

	if (!origin.pid) {
		struct contender contender = {0};

		order->label[LABEL_SIZE - 1] = '\0';
		contender_parse(&contender, order->label);
		options->round_time = order->time;
		options->shared_memory = order->shared_memory;
		options->cuda = order->cuda;
		options->automatic_progress = order->automatic_progress;
		worker_main(options, &contender, &bench_cases[order->number], team, server);
	}
	close(team.sockets[ROLE_TARGET]);
	close(server);
	return origin;
}

static bool is_sound(const struct order *order, const struct child origins[])
{
	if (order->place >= CONTENDERS_MAX)
		return false;
	if (order->command == COMMAND_START)
		return order->number < bench_case_count && !origins[order->place].pid;
	return order->command == COMMAND_FINISH && origins[order->place].pid && order->time >= 0 &&
	       order->time < PATIENCE;
}

int hosts_run_client(struct options *options)
{
	struct child origins[CONTENDERS_MAX] = {{0}};
	struct order order;

	meet(options);
	for (;;) {
		require_contact(socket_receive(control, &order, sizeof(order), NO_DEADLINE));
		if (order.command == COMMAND_DISMISS)
			return (int)order.number;
		if (!is_sound(&order, origins))
			fatal(EXIT_MISUSE, "the server is not this version of fi_ratchet_bench");
		if (order.command == COMMAND_FINISH) {
			child_finish(&origins[order.place], order.time);
			origins[order.place].pid = 0;
		}
		require_contact(socket_send(control, "", 1));
		if (order.command == COMMAND_START)
			origins[order.place] = start_origin(options, &order);
	}
}
