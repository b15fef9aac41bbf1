/*
 * What libfabric allows a program to do, and what it must wait for. Two calls overlap only where
 * fi_endpoint(3) or a fence orders them, or where their order cannot matter.
 */
#include "util/check/programs/terms.h"
#include "util/common/random.h"
#include "util/program/model.h"

#define MESSAGE_FLAGS \
	(STEP_FENCED | STEP_MORE | STEP_INJECTED | STEP_QUIET | STEP_TRANSMIT_COMPLETE | \
	 STEP_INJECT_COMPLETE)

static const struct terms *terms_of(const struct subject *subject)
{
	return ((const struct provider *)subject)->terms;
}

/* What the provider has to send. */
static size_t payload_of(const struct program *program, const struct step *step)
{
	return step_bytes(program, step) * (step->call == CALL_COMPARE ? 2 : 1);
}

static uint16_t draw_flags(const struct terms *terms, const struct port_terms *port, uint64_t *seed)
{
	unsigned int flags = 0;

	if ((port->traits & TRAIT_FENCE) && random_one_in(seed, port->traits & ALL_ORDERS ? 8 : 2))
		flags |= STEP_FENCED;
	if ((terms->features & FEATURE_INJECT_FLAG) && random_one_in(seed, 3))
		flags |= STEP_INJECTED;
	if (!(terms->features & FEATURE_FLAGS))
		return (uint16_t)flags;
	flags |= random_one_in(seed, 3) ? STEP_MORE : 0;
	flags |= random_one_in(seed, port->traits & TRAIT_SELECTIVE ? 2 : 4) ? STEP_QUIET : 0;
	flags |= random_one_in(seed, 8)	  ? STEP_TRANSMIT_COMPLETE
		 : random_one_in(seed, 7) ? STEP_INJECT_COMPLETE
					  : 0;
	return (uint16_t)flags;
}

static void dress(const struct subject *subject, struct program *program, struct step *step,
		  uint64_t *seed)
{
	const struct terms *terms = terms_of(subject);
	const struct port_terms *port = &terms->ports[terms_port_of(terms, step)];
	bool has_lists = terms->features & FEATURE_LISTS;
	uint64_t pieces = port->iov_limit < PIECES_MAX ? port->iov_limit : PIECES_MAX;

	step->form = (uint8_t)random_below(seed, has_lists ? FORM_VECTOR + 1 : FORM_MESSAGE + 1);
	if (step->range_count > 1 || random_one_in(seed, 4))
		step->form = FORM_MESSAGE;
	else if ((terms->features & FEATURE_INJECTS) && step->call == CALL_PLAIN &&
		 random_one_in(seed, 3))
		step->form = FORM_INJECT;
	step->flags = step->form == FORM_MESSAGE ? draw_flags(terms, port, seed) : 0;
	/* Fences keep queues short, so half of the programs on an ordered endpoint have none. */
	if ((port->traits & ALL_ORDERS) && program->seed % 2)
		step->flags &= (uint16_t)~STEP_FENCED;
	if ((terms->features & FEATURE_FLAGS) && random_one_in(seed, 2))
		step->flags |= STEP_BARE;
	if (payload_of(program, step) >= port->inject_size)
		step->flags &= (uint16_t)~STEP_INJECTED;
	for (enum list list = 0; list < LIST_COUNT; list++)
		step->layouts[list] =
			has_lists && pieces > 1 &&
					(step->form == FORM_MESSAGE || step->form == FORM_VECTOR)
				? (uint8_t)(random_one_in(seed, 4)
						    ? pieces - 1
						    : random_below(seed, pieces < 4 ? pieces : 4))
				: 0;
}

/* fi_atomic(3) gives FI_INJECT only what is smaller than inject_size. */
static bool has_valid_form(const struct provider *provider, const struct program *program,
			   const struct step *step)
{
	const struct terms *terms = provider->terms;
	const struct port_terms *port = &terms->ports[terms_port_of(terms, step)];
	bool has_pieces = step->layouts[LIST_OPERANDS] || step->layouts[LIST_COMPARES] ||
			  step->layouts[LIST_RESULTS];

	if (step->form != FORM_MESSAGE && ((step->flags & MESSAGE_FLAGS) || step->range_count > 1))
		return false;
	if ((step->form == FORM_SIMPLE || step->form == FORM_INJECT) && has_pieces)
		return false;
	for (enum list list = 0; list < LIST_COUNT; list++)
		if (step->layouts[list] && step->layouts[list] >= port->iov_limit)
			return false;
	if ((step->range_count > 1 && step->range_count > port->rma_iov_limit) ||
	    ((step->flags & STEP_FENCED) && !(port->traits & TRAIT_FENCE)))
		return false;
	if ((port->traits & TRAIT_WRITE_COUNTER) && step->call != CALL_PLAIN &&
	    !step_has_entry(terms, step))
		return false;
	if (step->form == FORM_INJECT)
		return step->call == CALL_PLAIN && payload_of(program, step) <= port->inject_size;
	if ((step->flags & STEP_INJECTED) || (port->traits & TRAIT_INJECT))
		return (provider->oversteps ? step_bytes(program, step)
					    : payload_of(program, step)) < port->inject_size &&
		       !terms->is_on_device;
	return true;
}

/* Whether an update that does not fetch needs FI_REMOTE_READ is left open, except for a write. */
static bool has_rights(const struct zone *zone, const struct step *step)
{
	if (step->wrong == WRONG_NO_WRITE)
		return zone->rights == RIGHTS_READ && step->op != FI_ATOMIC_READ;
	if (step->wrong == WRONG_NO_READ)
		return zone->rights == RIGHTS_WRITE && step->call != CALL_PLAIN;
	if (zone->rights == RIGHTS_READ)
		return step->op == FI_ATOMIC_READ;
	if (zone->rights == RIGHTS_WRITE)
		return step->call == CALL_PLAIN && step->op == FI_ATOMIC_WRITE;
	return !step->wrong || zone->rights;
}

static bool is_allowed(const struct provider *provider, const struct program *program,
		       uint32_t index)
{
	const struct terms *terms = provider->terms;
	const struct step *step = &program->steps[index];
	const struct zone *zone = step_zone(program, step);
	uint32_t limit = terms->offer.kinds[zone->kind].limits[step->call][step->op];

	for (size_t i = 0; i < step->range_count; i++)
		if (program->zones[step->ranges[i].zone].target != zone->target ||
		    !has_rights(&program->zones[step->ranges[i].zone], step))
			return false;
	/* fi_mr(3) counts what modifies a region, which a comparison may not. */
	if ((terms->features & FEATURE_REGION_COUNTER) && step->op != FI_SUM &&
	    step->op != FI_ATOMIC_READ && step->op != FI_ATOMIC_WRITE)
		return false;
	return (step_count_elements(step) <= limit || provider->oversteps) &&
	       has_valid_form(provider, program, step) &&
	       index / (terms->races ? provider->subject.origins : 1) <
		       terms->ports[terms_port_of(terms, step)].call_limit;
}

static bool is_loose(const struct terms *terms, const struct step *step)
{
	if (step->call != CALL_PLAIN)
		return false;
	if (step->form == FORM_INJECT || !terms->has_delivery)
		return true;
	if (step->form == FORM_MESSAGE)
		return step->flags & (STEP_TRANSMIT_COMPLETE | STEP_INJECT_COMPLETE);
	return terms->ports[terms_port_of(terms, step)].traits & TRAIT_NO_LEVEL;
}

static bool share_path(const struct program *program, const struct step *first,
		       const struct step *second)
{
	return first->origin == second->origin &&
	       step_zone(program, first)->target == step_zone(program, second)->target;
}

static bool is_ordered(const struct terms *terms, const struct program *program,
		       const struct step *first, const struct step *second)
{
	const struct port_terms *port = &terms->ports[first->origin];
	unsigned int needed = steps_need_orders(first, second);

	if (!share_path(program, first, second) || (needed & ~port->traits))
		return false;
	for (enum order order = 0; order < ORDER_COUNT; order++)
		if ((needed >> order & 1) &&
		    (payload_of(program, first) >= port->order_sizes[order] ||
		     payload_of(program, second) >= port->order_sizes[order]))
			return false;
	return true;
}

static bool contains(const struct step *outer, const struct step *inner)
{
	for (const struct range *range = inner->ranges; range < inner->ranges + inner->range_count;
	     range++) {
		bool is_inside = false;

		for (const struct range *other = outer->ranges;
		     other < outer->ranges + outer->range_count; other++)
			is_inside |= other->zone == range->zone && other->first <= range->first &&
				     other->first + other->count >= range->first + range->count;
		if (!is_inside)
			return false;
	}
	return true;
}

/* A failure may take other calls with it, so none that it could affect is left in doubt. */
static bool order_steps(const struct terms *terms, struct program *program, uint32_t index)
{
	struct step *step = &program->steps[index];
	bool is_behind_fence = step->flags & STEP_FENCED;

	for (uint32_t i = index; i--;) {
		const struct step *earlier = &program->steps[i];
		bool is_fenced = is_behind_fence && share_path(program, earlier, step);
		uint32_t needed = earlier->is_loose ? earlier->covered_by : i + 1;

		is_behind_fence |=
			(earlier->flags & STEP_FENCED) && share_path(program, earlier, step);
		if (needed && needed <= step->awaits && !earlier->wrong)
			continue;
		if (earlier->wrong || step->wrong) {
			if (earlier->ranges[0].zone != step->ranges[0].zone)
				continue;
			if (earlier->wrong)
				return false;
		} else if (is_fenced || steps_commute(program, earlier, step) ||
			   !steps_overlap(earlier, step) ||
			   is_ordered(terms, program, earlier, step)) {
			continue;
		}
		if (!needed)
			return false;
		step->awaits = (uint16_t)needed;
	}
	return true;
}

static void cover_loose_steps(const struct terms *terms, struct program *program, uint32_t index)
{
	const struct step *step = &program->steps[index];

	for (struct step *earlier = program->steps; !step->is_loose && earlier < step; earlier++)
		if (earlier->is_loose && !earlier->covered_by &&
		    share_path(program, earlier, step) &&
		    ((step->flags & STEP_FENCED) ||
		     (contains(step, earlier) && is_ordered(terms, program, earlier, step))))
			earlier->covered_by = (uint16_t)(index + 1);
}

static bool plan(const struct subject *subject, struct program *program, uint32_t index)
{
	const struct provider *provider = (const struct provider *)subject;
	const struct terms *terms = provider->terms;
	struct step *step = &program->steps[index];

	step->is_loose = is_loose(terms, step);
	step->covered_by = 0;
	step->awaits = index ? step[-1].awaits : 0;
	if (program->depth && index >= program->depth && index + 1U - program->depth > step->awaits)
		step->awaits = (uint16_t)(index + 1 - program->depth);
	if (!is_allowed(provider, program, index))
		return false;
	/* Beside a failure, only an entry tells which call it was. */
	if (provider->expects_failure &&
	    (step->is_loose || (!step->wrong && !step_has_entry(terms, step))))
		return false;
	if (step->is_loose && !model_leaves_trace(program, step) &&
	    (terms->races || !(terms->ports[step->origin].traits & (TRAIT_FENCE | 1 << ORDER_RAW))))
		return false;
	if (terms->races)
		return true;
	if (!order_steps(terms, program, index))
		return false;
	cover_loose_steps(terms, program, index);
	return true;
}

/* The target knows that a loose call has arrived only if the final values need it. */
static bool is_in_doubt(const struct program *program, const struct step *step)
{
	if (!step->is_loose || step->covered_by || program->rule != RULE_SERIAL)
		return false;
	if (!model_leaves_trace(program, step))
		return true;
	for (const struct step *other = program->steps;
	     other < program->steps + program->step_count; other++)
		if (other != step && (other > step || (other->is_loose && !other->covered_by)) &&
		    !steps_commute(program, step, other) && steps_overlap(step, other))
			return true;
	return false;
}

/* A program that exchanges two addresses uses both, so that it can fail when it runs by itself. */
static bool is_sound(const struct subject *subject, const struct program *program)
{
	uint32_t targets = 0;

	for (uint32_t i = 0; i < program->step_count; i++) {
		if (is_in_doubt(program, &program->steps[i]))
			return false;
		targets |= 1U << step_zone(program, &program->steps[i])->target;
	}
	return !(program->manner & MANNER_NEW_ADDRESSES) || targets + 1 == 1U << subject->targets;
}

/* A read of the same elements, ordered or fenced, shows that a loose call has arrived. */
static void remove_doubts(const struct provider *provider, struct program *program)
{
	size_t room = recipe_buffer_size(&provider->terms->recipe);
	struct buffers buffers = {.end = 0};

	for (uint32_t i = 0; i < program->step_count; i++) {
		struct step read = program->steps[i];

		step_lay_out(program, &read, buffers.end, &buffers);
		if (!is_in_doubt(program, &program->steps[i]))
			continue;
		read.call = CALL_FETCH;
		read.op = FI_ATOMIC_READ;
		read.form = FORM_MESSAGE;
		read.flags =
			provider->terms->ports[read.origin].traits & TRAIT_FENCE &&
					(read.seed & 1 || !is_ordered(provider->terms, program,
								      &program->steps[i], &read))
				? STEP_FENCED
				: 0;
		program_append(program, &provider->subject, &read);
	}
	while (program->step_count &&
	       (buffers.end > room || !is_sound(&provider->subject, program))) {
		program->step_count /= 2;
		program_plan(program, &provider->subject);
		buffers.end = 0;
		for (uint32_t i = 0; i < program->step_count; i++)
			step_lay_out(program, &program->steps[i], buffers.end, &buffers);
	}
}

/* Each zone gets a region of its own, with no more rights than its calls need, or none. */
static void draw_rights(const struct provider *provider, struct program *program, uint64_t *seed)
{
	for (uint32_t i = 0; i < program->zone_count; i++) {
		struct zone *zone = &program->zones[i];

		for (zone->rights =
			     (uint8_t)(random_one_in(seed, 4) ? RIGHTS_STANDING : RIGHTS_WRITE);
		     zone->rights > RIGHTS_ALL; zone->rights--)
			if (program_plan(program, &provider->subject))
				break;
	}
	program_plan(program, &provider->subject);
}

void provider_init(struct provider *provider, const struct terms *terms,
		   const struct preset *preset)
{
	uint64_t ranges = terms->features & FEATURE_LISTS ? terms->ports[0].rma_iov_limit : 1;
	bool has_choice = (terms->features & FEATURE_SHARED_MEMORY) && !terms->is_on_device;

	*provider = (struct provider){
		.subject = {.offer = &terms->offer,
			    .origins = terms_count_origins(terms),
			    .targets = terms->races ? 1 : terms->server_count,
			    .memories = has_choice ? MEMORY_KINDS : 1,
			    .ranges = (uint32_t)(ranges < RANGES_MAX ? ranges : RANGES_MAX),
			    .aligns_to_size = terms->is_on_device,
			    .mixes_ops = true,
			    .dress = dress,
			    .plan = plan,
			    .is_sound = is_sound},
		.terms = terms,
		.expects_failure = preset->wrongs,
		.oversteps = preset_oversteps(preset),
	};
}

bool provider_generate(const struct provider *provider, const struct preset *preset,
		       struct program *program, uint64_t seed, uint32_t number)
{
	static const struct recipe prelude = {.steps = 3, .bytes = 64, .is_basic = true};
	const struct terms *terms = provider->terms;
	uint64_t choices = random_scramble(seed ^ (uint64_t)number << 32);

	program->manner =
		(terms->features & FEATURE_LAZY) || (terms->races ? !random_one_in(&choices, 4)
								  : random_one_in(&choices, 8))
			? MANNER_LAZY
			: 0;
	if (!terms->races && terms->recipe.steps > 2 &&
	    random_one_in(&choices, terms->recipe.steps > 48 ? 3 : 16))
		program->manner = MANNER_SLEEPY;
	program->manner |= random_one_in(&choices, 4) ? MANNER_SINGLE_ENTRIES
			   : random_one_in(&choices, 3) && (terms->features & FEATURE_FLAGS)
				   ? MANNER_MANY_ENTRIES
				   : 0;
	program->manner |=
		(terms->features & FEATURE_NEW_ADDRESSES) && number ? MANNER_NEW_ADDRESSES : 0;
	program->manner |= (terms->features & FEATURE_HIGH_COUNTS) && random_one_in(&choices, 4)
				   ? MANNER_HIGH_COUNTS
				   : 0;
	program->manner |= terms->races && number % 5 == 0 ? MANNER_CANARY : 0;
	if (terms->recipe.pattern == PATTERN_PAIRS)
		program->manner = 0;
	if (!program_generate(program, &provider->subject,
			      preset->wrongs ? &prelude : &terms->recipe, seed, number))
		return false;
	if (preset->wrongs)
		wrongs_add(provider, preset, program, number);
	remove_doubts(provider, program);
	if (terms->features & FEATURE_REGIONS)
		draw_rights(provider, program, &choices);
	return true;
}
