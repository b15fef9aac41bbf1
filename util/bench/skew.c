/* How far apart two processes leave a barrier and a harmonized start, by this machine's clock. */
#include <stdlib.h>

#include "util/bench/bench.h"
#include "util/common/child.h"
#include "util/common/clock.h"
#include "util/common/median.h"
#include "util/common/team.h"

enum {
	STARTS = 5001
};

static void spin(void *unused)
{
	(void)unused;
}

/* At rank 0, returns the microseconds between this moment there and at rank 1. */
static double skew_now(struct team *team)
{
	int64_t own = clock_now(), other = own;

	if (team->rank)
		team_send(team, 0, &own, sizeof(own));
	else
		team_receive(team, 1, &other, sizeof(other));
	return (double)llabs(own - other) / MICROSECOND;
}

static _Noreturn void take_part(struct team *team, int parent)
{
	static double barriers[STARTS], starts[STARTS];
	int64_t end = clock_now() + SECOND;
	struct rt_harmony harmony;
	size_t count = 0;
	struct skews skews;

	child_bind_processor(team->rank);
	team->idle = spin;
	team_start_harmony(team, &harmony);
	for (bool going = true; going; count++) {
		team_barrier(team);
		barriers[count] = skew_now(team);
		rt_harmony_meet(&harmony);
		starts[count] = skew_now(team);
		going = count + 1 < STARTS && clock_now() < end;
		team_broadcast(team, &going, sizeof(going));
	}
	skews = (struct skews){median(starts, count), median(barriers, count)};
	socket_send(parent, &skews, sizeof(skews));
	exit(0);
}

bool skew_measure(struct skews *skews)
{
	struct child children[2];
	struct team teams[2];
	bool measured;

	team_make_local(teams, 2);
	for (unsigned int rank = 0; rank < 2; rank++) {
		children[rank] = child_start();
		if (!children[rank].pid)
			take_part(&teams[rank], children[rank].socket);
	}
	team_close_others(teams, 2, 2);
	measured = socket_receive(children[0].socket, skews, sizeof(*skews),
				  clock_now() + 60 * SECOND);
	for (unsigned int rank = 0; rank < 2; rank++)
		child_finish(&children[rank], 0);
	return measured;
}
