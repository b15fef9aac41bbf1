/* Calls that the target must refuse. Each has a test to itself, since an error may end an endpoint.
 */
#include "util/check/rank.h"

static const char *const wrongs[] = {
	[WRONG_KEY] = "with a key that no region has",
	[WRONG_RANGE] = "just past the end of its region",
	[WRONG_RIGHTS] = "on a region without FI_REMOTE_WRITE",
};

static uint64_t unused_key(const struct target_address *address)
{
	uint64_t key = address->memory.key ^ 0x55;

	return key == address->read_only.key ? key ^ 0x80 : key;
}

/* Returns the error. */
static int make_bad_call(struct origin *origin, enum error_variant wrong, enum call_class kind)
{
	struct target_address good = origin->address;
	struct call *call =
		origin_prepare(origin, 0, kind, FI_SUM,
			       wrong == WRONG_RANGE ? MEMORY_SIZE / sizeof(uint64_t) : 0, 1);

	rank_announce(origin->owner, "making a %s sum %s", reference_call_name(kind),
		      wrongs[wrong]);
	if (wrong == WRONG_KEY)
		origin->address.memory.key = unused_key(&good);
	else if (wrong == WRONG_RIGHTS)
		origin->address.memory = good.read_only;
	*(uint64_t *)call->operands = 1;
	origin->expects_errors = true;
	origin_run(origin, call);
	origin->address = good;
	return call->error;
}

struct answer {
	enum call_class kind;
	int error;
};

static struct answer try_bad_calls(struct origin *origin, enum error_variant wrong)
{
	struct answer answer = {CALL_FETCH, 0};

	/* A good call first, so that an error can only come from what is wrong with the next. */
	origin_require(origin, CALL_FETCH, FI_SUM);
	origin_run(origin, origin_prepare(origin, 0, CALL_FETCH, FI_SUM, 0, 1));

	answer.error = make_bad_call(origin, wrong, CALL_FETCH);
	if (answer.error && !endpoint_is_connected(origin->endpoint) &&
	    origin_limit(origin, CALL_PLAIN, FI_UINT64, FI_SUM) &&
	    !make_bad_call(origin, wrong, CALL_PLAIN))
		answer = (struct answer){CALL_PLAIN, 0};
	return answer;
}

void test_error(struct rank *self)
{
	enum error_variant wrong = self->test->variant;
	struct answer answer;

	if (self->origin_count) {
		answer = try_bad_calls(&self->origins[0], wrong);
		team_send(&self->team, 0, &answer, sizeof(answer));
	}
	if (self->team.rank)
		return;

	team_receive(&self->team, 1, &answer, sizeof(answer));
	rank_load(self, -MEMORY_SIZE, (size_t)3 * MEMORY_SIZE);
	for (ptrdiff_t i = -MEMORY_SIZE; i < 2 * (ptrdiff_t)MEMORY_SIZE; i++)
		if (self->memory[i])
			rank_violation(self, "unchecked-access",
				       "A sum %s changed the target's memory.", wrongs[wrong]);
	if (!answer.error)
		rank_violation(self, "false-success",
			       "A %s sum %s completed with success, and was not applied.",
			       reference_call_name(answer.kind), wrongs[wrong]);
	self->verdict.operations = 2;
	verdict_say(&self->verdict, OUTCOME_PASS, "%s", fi_strerror(answer.error));
}
