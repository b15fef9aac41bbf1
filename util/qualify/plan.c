/* Rails pair as they do in the provider: by their provider, and then by their addresses. */
#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>

#include "util/common/text.h"
#include "util/qualify/qualify.h"

static int common_bits(int family, const char *one, const char *other)
{
	uint8_t first[16] = {0}, second[16] = {0};
	int bits = 0, size = family == AF_INET ? 32 : 128;

	if (inet_pton(family, one, first) != 1 || inet_pton(family, other, second) != 1)
		return 0;
	while (bits < size && !((first[bits / 8] ^ second[bits / 8]) & (0x80 >> bits % 8)))
		bits++;
	return bits;
}

/* Returns -1 for different providers. */
static int likeness(const struct rail *one, const struct rail *other)
{
	int bits;

	if (strncmp(one->name, other->name, strcspn(one->name, ":") + 1) != 0)
		return -1;
	/* Past these lengths lie hosts' numbers, which are alike only by chance. */
	bits = common_bits(AF_INET, one->address, other->address);
	bits = bits > 24 ? 24 : bits;
	if (!bits)
		bits = common_bits(AF_INET6, one->address, other->address);
	return 2 * (bits > 64 ? 64 : bits) + (strcmp(one->name, other->name) == 0);
}

bool plan_has_paired(const struct run *run, enum side side, const struct rail *rail)
{
	for (size_t i = 0; i < run->pair_count; i++)
		if (run->pairs[i].rails[side] == rail)
			return true;
	return false;
}

static bool add_best_pair(struct run *run)
{
	const struct node *leader = &run->nodes[SIDE_LEADER],
			  *follower = &run->nodes[SIDE_FOLLOWER];
	int best = -1;

	for (size_t i = 0; i < leader->rail_count; i++) {
		for (size_t j = 0; j < follower->rail_count; j++) {
			const struct rail *one = &leader->rails[i], *other = &follower->rails[j];

			if (plan_has_paired(run, SIDE_LEADER, one) ||
			    plan_has_paired(run, SIDE_FOLLOWER, other) ||
			    likeness(one, other) <= best)
				continue;
			best = likeness(one, other);
			run->pairs[run->pair_count] = (struct pair){.rails = {one, other}};
		}
	}
	run->pair_count += best >= 0;
	return best >= 0;
}

static int by_leader_rail(const void *one, const void *other)
{
	return (int)(((const struct pair *)one)->rails[SIDE_LEADER] -
		     ((const struct pair *)other)->rails[SIDE_LEADER]);
}

static char *title_of(const struct step *step)
{
	static const char *const kinds[] = {
		[STEP_CONTACT] = "contact", [STEP_CHECK] = "check", [STEP_BENCH] = "bench"};
	const char *names[SIDE_COUNT];

	if (!step->pair)
		return text_format("%s %s", kinds[step->kind],
				   step->subject == SUBJECT_LOCAL ? "local" : "all rails");
	for (enum side side = 0; side < SIDE_COUNT; side++) {
		const struct rail *rail = step->pair->rails[side];

		names[side] =
			step->subject == SUBJECT_NIC && *rail->domain ? rail->domain : rail->name;
	}
	if (strcmp(names[SIDE_LEADER], names[SIDE_FOLLOWER]) == 0)
		return text_format("%s %s", kinds[step->kind], names[SIDE_LEADER]);
	return text_format("%s %s with %s", kinds[step->kind], names[SIDE_LEADER],
			   names[SIDE_FOLLOWER]);
}

static void add_step(struct run *run, struct step step)
{
	step.title = title_of(&step);
	run->steps[run->step_count++] = step;
}

static void add_subject(struct run *run, enum subject subject, struct pair *pair, bool is_thorough)
{
	struct step step = {.subject = subject, .pair = pair, .is_thorough = is_thorough};

	for (step.kind = STEP_CHECK; step.kind <= STEP_BENCH; step.kind++)
		add_step(run, step);
}

/* A node's NICs are mostly alike, so each route gets every test only once. */
void plan_make(struct run *run)
{
	struct pair *end;
	size_t nics = 0;

	while (add_best_pair(run))
		continue;
	qsort(run->pairs, run->pair_count, sizeof(*run->pairs), by_leader_rail);
	end = run->pairs + run->pair_count;

	for (struct pair *pair = run->pairs; pair < end; pair++)
		add_step(run, (struct step){
				      .kind = STEP_CONTACT, .subject = SUBJECT_RAIL, .pair = pair});
	for (struct pair *pair = run->pairs; pair < end; pair++)
		add_subject(run, SUBJECT_RAIL, pair, run->pair_count == 1);
	if (run->pair_count > 1)
		add_subject(run, SUBJECT_ALL_RAILS, NULL, true);
	for (struct pair *pair = run->pairs; pair < end; pair++)
		if (*pair->rails[SIDE_LEADER]->domain || *pair->rails[SIDE_FOLLOWER]->domain)
			add_subject(run, SUBJECT_NIC, pair, !nics++);
	if (run->nodes[SIDE_LEADER].has_local_rail)
		add_subject(run, SUBJECT_LOCAL, NULL, false);
}
