/* A step in libfabric's terms. The run and the standalone program both follow this. */
#include "util/check/programs/terms.h"

#include "util/common/random.h"

enum {
	PIECE_GAP = 32
};

static uint32_t threads_per_rank(const struct terms *terms)
{
	return terms->arrangement == SERVERS_THREADS ? 2 : 1;
}

uint32_t terms_count_origins(const struct terms *terms)
{
	if (!terms->races)
		return terms->port_count;
	return (terms->ranks - 1) * threads_per_rank(terms) +
	       !!(terms->features & FEATURE_OWN_CALLS);
}

uint32_t terms_rank_of(const struct terms *terms, uint32_t origin)
{
	if (!terms->races)
		return !(terms->features & FEATURE_OWN_CALLS);
	return (1 + origin / threads_per_rank(terms)) % terms->ranks;
}

uint32_t terms_port_of(const struct terms *terms, const struct step *step)
{
	return terms->races ? 0 : step->origin;
}

uint32_t terms_server_of(const struct terms *terms, const struct program *program,
			 const struct step *step)
{
	return terms->races ? step->origin % terms->server_count : step_zone(program, step)->target;
}

size_t program_batch(const struct program *program)
{
	return program->manner & MANNER_SINGLE_ENTRIES ? 1
	       : program->manner & MANNER_MANY_ENTRIES ? BATCH_MAX
						       : 5;
}

bool step_arrives_as(const struct terms *terms, const struct step *step, bool is_read)
{
	if (terms->features & FEATURE_REGION_COUNTER)
		return !is_read && step->op != FI_ATOMIC_READ;
	return is_read == (step->call != CALL_PLAIN);
}

bool step_has_entry(const struct terms *terms, const struct step *step)
{
	uint32_t traits = terms->ports[terms_port_of(terms, step)].traits;

	if (step->form == FORM_INJECT)
		return false;
	if (!(traits & TRAIT_SELECTIVE))
		return true;
	return step->form == FORM_MESSAGE ? !(step->flags & STEP_QUIET) : traits & TRAIT_COMPLETION;
}

bool step_is_injected(const struct terms *terms, const struct step *step)
{
	if (step->form == FORM_MESSAGE)
		return step->flags & STEP_INJECTED;
	return step->form == FORM_INJECT ||
	       (terms->ports[terms_port_of(terms, step)].traits & TRAIT_INJECT);
}

/* FI_MORE promises another call on the endpoint at once. */
static bool has_follower(const struct terms *terms, const struct program *program, uint32_t index)
{
	const struct step *step = &program->steps[index], *next = step + 1,
			  *end = program->steps + program->step_count;

	while (terms->races && next < end && next->origin != step->origin)
		next++;
	return next < end && next->origin == step->origin && next->awaits == step->awaits &&
	       !program_may_fail(terms, program);
}

uint64_t step_flags(const struct terms *terms, const struct program *program, uint32_t index)
{
	const struct step *step = &program->steps[index];
	uint64_t flags = step->flags & STEP_TRANSMIT_COMPLETE ? FI_TRANSMIT_COMPLETE
			 : step->flags & STEP_INJECT_COMPLETE ? FI_INJECT_COMPLETE
			 : terms->has_delivery		      ? FI_DELIVERY_COMPLETE
							      : 0;

	if ((step->flags & STEP_MORE) && has_follower(terms, program, index))
		flags |= FI_MORE;
	return flags | (step->flags & STEP_QUIET ? 0 : FI_COMPLETION) |
	       (step->flags & STEP_FENCED ? FI_FENCE : 0) |
	       (step->flags & STEP_INJECTED ? FI_INJECT : 0);
}

const char *step_function(const struct step *step)
{
	static const char *const names[CALL_CLASSES][FORM_INJECT] = {
		{"fi_atomic", "fi_atomicmsg", "fi_atomicv"},
		{"fi_fetch_atomic", "fi_fetch_atomicmsg", "fi_fetch_atomicv"},
		{"fi_compare_atomic", "fi_compare_atomicmsg", "fi_compare_atomicv"},
	};

	return step->form == FORM_INJECT ? "fi_inject_atomic" : names[step->call][step->form];
}

/* `later` pieces have yet to get theirs, from the `left` elements. */
static uint32_t draw_piece_length(uint64_t *seed, uint32_t left, uint32_t later, bool is_gapped)
{
	if (is_gapped)
		return random_below(seed, 2) ? 0 : (uint32_t)random_below(seed, left + 1);
	return 1 + (uint32_t)random_below(seed, (left - later + 1) / 2);
}

/* Pieces lie in falling order, so none can be found by going on from the one before. */
void step_lay_out(const struct program *program, const struct step *step, size_t start,
		  struct buffers *buffers)
{
	const struct value_type *type = &value_types[step_zone(program, step)->datatype];
	uint32_t count = step_count_elements(step);
	size_t offset = buffers->start = start;
	bool is_gapped = step->flags & STEP_GAPPED;

	for (enum list list = 0; list < LIST_COUNT; list++) {
		bool exists = list == LIST_OPERANDS ||
			      step->call >= (list == LIST_RESULTS ? CALL_FETCH : CALL_COMPARE);
		uint64_t seed = (uint64_t)step->seed * LIST_COUNT + list;
		uint32_t left = count, pieces = step->layouts[list] < count || is_gapped
							? step->layouts[list] + 1U
							: count;

		buffers->piece_counts[list] = exists ? pieces : 0;
		buffers->results_start = offset;
		for (uint32_t i = exists ? pieces : 0; i--;) {
			uint32_t length = i ? draw_piece_length(&seed, left, i, is_gapped) : left;

			offset = (offset + PIECE_GAP + random_below(&seed, 16)) / type->alignment *
				 type->alignment;
			left -= length;
			buffers->pieces[list][i] = (struct piece){offset, left, length};
			offset += (size_t)length * type->size;
		}
	}
	buffers->end = offset + GUARD_SIZE;
}

/* Only the last range is wrong. */
struct fi_rma_ioc step_aim(const struct program *program, const struct step *step, size_t range,
			   struct zone_address zone)
{
	const struct range *aimed = &step->ranges[range];
	uint64_t size = value_size(program->zones[aimed->zone].datatype),
		 end = zone.address + zone_bytes(&program->zones[aimed->zone]);
	struct fi_rma_ioc aim = {zone.address + aimed->first * size, aimed->count, zone.key};

	switch (range + 1 == step->range_count ? step->wrong : WRONG_NOTHING) {
	case WRONG_KEY:
		aim.key ^= zone.wrong_bits;
		break;
	case WRONG_HIGH_KEY:
		aim.key ^= UINT64_C(1) << 50;
		break;
	case WRONG_PAST_END:
		aim.addr = end;
		break;
	case WRONG_OVER_END:
		aim.addr = end - (aimed->count - 1) * size;
		break;
	case WRONG_OVER_START:
		aim.addr = zone.address - size;
		break;
	case WRONG_FAR:
		aim.addr += UINT64_C(1) << 32;
		break;
	case WRONG_WRAP:
		aim.addr = -size;
		break;
	default:
		break;
	}
	return aim;
}

bool step_may_apply_in_part(const struct step *step)
{
	return step->range_count > 1 || step->wrong == WRONG_OVER_END ||
	       step->wrong == WRONG_OVER_START || step->wrong == WRONG_WRAP;
}

uint64_t zone_access(const struct zone *zone)
{
	return (zone->rights == RIGHTS_WRITE ? 0 : FI_REMOTE_READ) |
	       (zone->rights == RIGHTS_READ ? 0 : FI_REMOTE_WRITE);
}

/* The same in every program. One is 0, and wide ones have the low bits of a standing region's. */
uint64_t zone_key(const struct terms *terms, uint32_t zone)
{
	if (zone == 1)
		return 0;
	return terms->has_wide_keys ? (zone + UINT64_C(1)) << 40 | 1 : 128 + zone;
}

static bool step_may_fail(const struct terms *terms, const struct program *program,
			  const struct step *step)
{
	uint32_t limit =
		terms->offer.kinds[step_zone(program, step)->kind].limits[step->call][step->op];
	uint64_t inject_size = terms->ports[terms_port_of(terms, step)].inject_size;

	return step->wrong || step_count_elements(step) > limit || (step->flags & STEP_GAPPED) ||
	       ((step->flags & STEP_INJECTED) && step->call == CALL_COMPARE &&
		2 * step_bytes(program, step) >= inject_size);
}

bool program_may_fail(const struct terms *terms, const struct program *program)
{
	/* Such a program is short. */
	for (uint32_t i = 0; program->step_count < 16 && i < program->step_count; i++)
		if (step_may_fail(terms, program, &program->steps[i]))
			return true;
	return false;
}

bool program_is_loose(const struct program *program)
{
	for (uint32_t i = 0; i < program->step_count; i++)
		if (program->steps[i].is_loose && !program->steps[i].covered_by)
			return true;
	return false;
}
