/*
 * What the one-sided chapter allows a program to do. Calls overlap only if they are accumulates of
 * one operation or MPI_NO_OP, and then only if they commute or their one origin's order is
 * promised. Any other two have a flush between them, or a phase's end, at which all ranks
 * synchronize.
 */
#include "util/check_mpi/plan.h"

#include "util/check_mpi/layout.h"
#include "util/check_mpi/types.h"
#include "util/common/random.h"

enum {
	/* Each costs a synchronization of all ranks. */
	PHASES_MAX = 4,
	ACTIVE_LAPS = 3,
	/* So that a race has no more than 255 origins. */
	THREADED_RANKS_MAX = 64,
};

enum epoch program_epoch(const struct program *program)
{
	uint32_t epoch = program->manner & (EPOCHS_PASSIVE | EPOCHS_ACTIVE);

	return epoch ? (enum epoch)epoch : EPOCH_LOCK_ALL;
}

int library_rank_of(const struct library *library, uint32_t origin)
{
	return (int)(library->test->has_threads ? origin / 2 : origin);
}

const char *step_function(const struct step *step)
{
	static const char *const names[FORM_COUNT][2] = {{"MPI_Accumulate", "MPI_Get_accumulate"},
							 {NULL, "MPI_Fetch_and_op"},
							 {"MPI_Raccumulate", "MPI_Rget_accumulate"},
							 {"MPI_Put", "MPI_Get"},
							 {"MPI_Rput", "MPI_Rget"}};

	return step->call == CALL_COMPARE ? "MPI_Compare_and_swap" : names[step->form][step->call];
}

size_t step_offset(const struct program *program, const struct step *step)
{
	const struct zone *zone = step_zone(program, step);

	return zone->offset + step->ranges[0].first * value_size(zone->datatype);
}

static bool takes_one_element(const struct step *step)
{
	return step->call == CALL_COMPARE || step->form == FORM_FETCH_AND_OP;
}

/* Half of the programs have no local completions, which would keep queues short. */
static void dress(const struct subject *subject, struct program *program, struct step *step,
		  uint64_t *seed)
{
	const struct library *library = (const struct library *)subject;
	bool is_passive = program_epoch(program) & EPOCHS_PASSIVE;
	bool may_transfer = program->rule == RULE_SERIAL &&
			    (step->op == FI_ATOMIC_READ ||
			     (step->op == FI_ATOMIC_WRITE && step->call == CALL_PLAIN));

	step->form = is_passive && random_one_in(seed, 3) ? FORM_REQUEST : FORM_USUAL;
	if (may_transfer && random_one_in(seed, 4))
		step->form = step->form == FORM_REQUEST ? FORM_REQUESTED_TRANSFER : FORM_TRANSFER;
	else if (step->call == CALL_FETCH && step_count_elements(step) == 1 &&
		 random_one_in(seed, 2))
		step->form = FORM_FETCH_AND_OP;
	if (step->call == CALL_COMPARE)
		step->form = FORM_USUAL;
	step->flags = is_passive && program->seed % 2 && random_one_in(seed, 4) ? STEP_LOCAL : 0;
	step->flags |= random_one_in(seed, 2) ? STEP_BARE : 0;
	step->wrong = 0;
	if (program->rule == RULE_SERIAL && random_one_in(seed, 24))
		step->wrong = takes_one_element(step) || random_one_in(seed, 2) ? VOID_TARGET
										: VOID_COUNT;
	for (enum list list = 0; list < LIST_COUNT; list++)
		step->layouts[list] = library->test->has_derived_types &&
						      !takes_one_element(step) &&
						      random_one_in(seed, 2)
					      ? (uint8_t)random_below(seed, LAYOUT_CHOICES)
					      : 0;
}

static bool is_allowed(const struct library *library, const struct program *program,
		       const struct step *step)
{
	const struct zone *zone = step_zone(program, step);
	const struct window *window = &library->windows[zone->memory];
	bool is_passive = program_epoch(program) & EPOCHS_PASSIVE;

	for (size_t i = 1; i < step->range_count; i++)
		if (program->zones[step->ranges[i].zone].memory != zone->memory ||
		    program->zones[step->ranges[i].zone].target != zone->target ||
		    ((window->traits & WINDOW_BARE) &&
		     step->ranges[i].zone != step->ranges[0].zone))
			return false;
	if (step_count_elements(step) >
		    library->offer.kinds[zone->kind].limits[step->call][step->op] ||
	    (is_passive ? library->windows[0].traits & WINDOW_NO_LOCKS
			: step_has_request(step) || (step->flags & STEP_LOCAL)))
		return false;
	if (program->rule != RULE_SERIAL && step->op == FI_ATOMIC_READ &&
	    (window->traits & WINDOW_SAME_OP))
		return false;
	if (step->form >= FORM_TRANSFER)
		return step->op == FI_ATOMIC_READ || step->call == CALL_PLAIN;
	return !takes_one_element(step) ||
	       (step->call != CALL_PLAIN && step_count_elements(step) == 1 &&
		step_offset(program, step) % (size_t)window_unit(window, zone->target) == 0);
}

static bool may_overlap(const struct window *window, const struct program *program,
			const struct step *first, const struct step *second)
{
	bool has_read = first->op == FI_ATOMIC_READ || second->op == FI_ATOMIC_READ;

	if (first->form >= FORM_TRANSFER || second->form >= FORM_TRANSFER)
		return first->op == FI_ATOMIC_READ && second->op == FI_ATOMIC_READ;
	if (first->op != second->op && (!has_read || (window->traits & WINDOW_SAME_OP)))
		return false;
	return steps_commute(program, first, second) ||
	       (first->origin == second->origin &&
		!(steps_need_orders(first, second) & window->traits));
}

static bool share_path(const struct program *program, const struct step *first,
		       const struct step *second)
{
	const struct zone *zones[] = {step_zone(program, first), step_zone(program, second)};

	return first->origin == second->origin && zones[0]->target == zones[1]->target &&
	       zones[0]->memory == zones[1]->memory;
}

static bool plan(const struct subject *subject, struct program *program, uint32_t index)
{
	const struct library *library = (const struct library *)subject;
	struct step *step = &program->steps[index];
	const struct window *window = &library->windows[step_zone(program, step)->memory];
	uint32_t phases = 0, start = 0, flushed = 0;

	step->flags &= (uint16_t) ~(STEP_FLUSHES | STEP_OPENS_PHASE);
	if (!is_allowed(library, program, step) || program->rule != RULE_SERIAL)
		return is_allowed(library, program, step);
	for (uint32_t i = index; i--;) {
		const struct step *earlier = &program->steps[i];
		bool is_own = !phases && share_path(program, earlier, step);

		if (!phases && !(is_own && flushed) && steps_overlap(earlier, step) &&
		    !may_overlap(window, program, earlier, step))
			step->flags |= is_own && (program_epoch(program) & EPOCHS_PASSIVE)
					       ? STEP_FLUSHES
					       : STEP_OPENS_PHASE;
		if (is_own && !flushed && (earlier->flags & STEP_FLUSHES))
			flushed = i;
		if ((earlier->flags & STEP_OPENS_PHASE) && !phases++)
			start = i;
	}
	step->awaits = (uint16_t)(step->flags & (STEP_FLUSHES | STEP_OPENS_PHASE) ? index
				  : flushed					  ? flushed
										  : start);
	return !(step->flags & STEP_OPENS_PHASE) || phases + 1 < PHASES_MAX;
}

void library_init(struct library *library, uint32_t window_count)
{
	const struct mpi_test *test = library->test;
	uint32_t ranks = (uint32_t)library->job->ranks;

	types_make_offer(&library->offer, test->has_padding);
	library->subject = (struct subject){
		.offer = &library->offer,
		.origins = test->has_threads
				   ? 2 * (ranks < THREADED_RANKS_MAX ? ranks : THREADED_RANKS_MAX)
				   : ranks,
		.targets = ranks - !!(test->windows[0] & WINDOW_LAST_EMPTY),
		.memories = window_count,
		.ranges = test->has_derived_types ? RANGES_MAX : 1,
		.has_strides = test->has_derived_types,
		.dress = dress,
		.plan = plan,
	};
}

bool library_generate(const struct library *library, struct program *program, uint64_t seed,
		      uint32_t number)
{
	const struct mpi_test *test = library->test;
	uint64_t choices = random_scramble(seed ^ (uint64_t)number << 32);
	struct recipe recipe = test->recipe;
	uint32_t epoch;

	do
		epoch = 1U << random_below(&choices, 5);
	while (!(epoch & test->epochs));
	program->manner = epoch == EPOCH_LOCK_ALL ? 0 : epoch;
	if (recipe.pattern != PATTERN_PAIRS) {
		program->manner |= random_one_in(&choices, 2) ? MANNER_ASSERTS : 0;
		program->manner |= random_one_in(&choices, 2) ? MANNER_WATCHFUL : 0;
	}
	if (recipe.pattern == PATTERN_RACE)
		program->manner |= number % 4 == 0 ? MANNER_CANARY : 0;
	else if (random_one_in(&choices, epoch & EPOCHS_ACTIVE ? 2 : 8))
		program->manner |= MANNER_STRAGGLER;
	program->manner |= random_one_in(&choices, 4) ? 0 : test->manner;
	program->manner |= test->has_threads && random_one_in(&choices, 3) ? MANNER_HANDS_OVER : 0;
	if (epoch & EPOCHS_ACTIVE)
		recipe.laps = ACTIVE_LAPS;
	return program_generate(program, &library->subject, &recipe, seed, number);
}
