/* The four flavours of window, and the promises that an info waives. */
#include "util/check_mpi/window.h"

#include <stdlib.h>
#include <string.h>

#include "util/common/fatal.h"
#include "util/program/source.h"

static const char *const order_names[ORDER_COUNT] = {"rar", "raw", "war", "waw"};
static const int units[] = {8, 1, 12, 2};
#define UNITS_TEXT "(int[]){8, 1, 12, 2}[rank % 4]"

static bool is_empty(const struct window *window, int rank)
{
	return (window->traits & WINDOW_LAST_EMPTY) && rank == window->ranks - 1;
}

int window_rank(const struct window *window, int rank)
{
	return window->traits & WINDOW_UNEVEN ? window->ranks - 1 - rank : rank;
}

int window_unit(const struct window *window, int rank)
{
	return (window->traits & WINDOW_UNEVEN) && !(window->traits & WINDOW_DYNAMIC)
		       ? units[rank % 4]
		       : 1;
}

static bool find_info(MPI_Info info, const char *key, char value[MPI_MAX_INFO_VAL + 1])
{
	int found;

	MPI_Info_get(info, key, MPI_MAX_INFO_VAL, value, &found);
	return found;
}

static uint32_t read_info(MPI_Info info)
{
	char value[MPI_MAX_INFO_VAL + 1];
	uint32_t traits = 0;

	if (find_info(info, "accumulate_ordering", value))
		for (enum order order = 0; order < ORDER_COUNT; order++)
			traits |= strcasestr(value, order_names[order]) ? 0 : 1U << order;
	if (find_info(info, "accumulate_ops", value) && !strcasecmp(value, "same_op"))
		traits |= WINDOW_SAME_OP;
	if (find_info(info, "no_locks", value) && !strcasecmp(value, "true"))
		traits |= WINDOW_NO_LOCKS;
	return traits;
}

static MPI_Info make_info(MPI_Info given, uint32_t own, uint32_t all)
{
	char orders[32] = "";
	MPI_Info info;

	MPI_Info_dup(given, &info);
	for (enum order order = 0; order < ORDER_COUNT; order++)
		if (!(all >> order & 1))
			sprintf(strchr(orders, 0), "%s%s", *orders ? "," : "", order_names[order]);
	if (own & ALL_ORDERS)
		MPI_Info_set(info, "accumulate_ordering", *orders ? orders : "none");
	if (own & WINDOW_SAME_OP)
		MPI_Info_set(info, "accumulate_ops", "same_op");
	if (own & WINDOW_NO_LOCKS)
		MPI_Info_set(info, "no_locks", "true");
	return info;
}

static char *describe_info(MPI_Info info)
{
	char key[MPI_MAX_INFO_KEY + 1], value[MPI_MAX_INFO_VAL + 1];
	char *text = NULL;
	size_t size;
	FILE *file = open_memstream(&text, &size);
	int count;

	if (!file)
		fatal(EXIT_MISUSE, "no memory for an info");
	source_write_line(file, 1, "MPI_Info_create(&info);");
	MPI_Info_get_nkeys(info, &count);
	for (int i = 0; i < count; i++) {
		MPI_Info_get_nthkey(info, i, key);
		find_info(info, key, value);
		fputs("\tMPI_Info_set(info, ", file);
		source_write_string(file, key);
		fputs(", ", file);
		source_write_string(file, value);
		fputs(");\n", file);
	}
	fclose(file);
	return text;
}

static bool is_on_one_host(const struct job *job)
{
	MPI_Comm host;
	int size;

	MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
	MPI_Comm_size(host, &size);
	MPI_Comm_free(&host);
	return size == job->ranks;
}

/* No two ranks have one size. */
static int create(struct window *window, int rank)
{
	MPI_Aint size = is_empty(window, rank) ? 0 : (MPI_Aint)window->size + (MPI_Aint)rank * 64;
	int unit = window_unit(window, rank);

	if (window->traits & WINDOW_ALLOCATED)
		return MPI_Win_allocate(size, unit, window->info, window->comm, &window->memory,
					&window->win);
	if (window->traits & WINDOW_SHARED)
		return MPI_Win_allocate_shared(size, unit, window->info, window->comm,
					       &window->memory, &window->win);
	window->memory = size ? allocate((size_t)size, 1) : NULL;
	if (window->traits & WINDOW_CREATED)
		return MPI_Win_create(window->memory, size, unit, window->info, window->comm,
				      &window->win);
	return MPI_Win_create_dynamic(window->info, window->comm, &window->win);
}

static void note_lack(int error, const char *what, bool has_threads, struct verdict *verdict)
{
	char text[MPI_MAX_ERROR_STRING] = "";
	int length;

	if (!error)
		return;
	MPI_Error_string(error, text, &length);
	verdict_say(verdict, OUTCOME_SKIPPED, "the library cannot %s (%.*s)%s", what,
		    (int)strcspn(text, "\n"), text,
		    has_threads ? "; --exclude threads asks for no MPI_THREAD_MULTIPLE" : "");
}

static void clear(struct window *window, int rank, struct verdict *verdict)
{
	bool locks = !(window->traits & WINDOW_NO_LOCKS);

	if (locks)
		job_note_error(
			MPI_Win_lock(MPI_LOCK_EXCLUSIVE, window_rank(window, rank), 0, window->win),
			"MPI_Win_lock", verdict);
	if (!is_empty(window, rank))
		memset(window->memory, 0, 4096 < window->size ? 4096 : window->size);
	if (locks)
		job_note_error(MPI_Win_unlock(window_rank(window, rank), window->win),
			       "MPI_Win_unlock", verdict);
}

/* A window that only some ranks have cannot be freed, and is left. */
bool window_open(struct window *window, const struct job *job, uint32_t traits, uint32_t epochs,
		 size_t size, struct verdict *verdict)
{
	*window = (struct window){.traits = traits | read_info(job->info),
				  .ranks = job->ranks,
				  .size = (size + 63) / 64 * 64};
	if ((window->traits & WINDOW_NO_LOCKS) && (epochs & EPOCHS_PASSIVE))
		verdict_say(verdict, OUTCOME_SKIPPED, "the info no_locks rules out its epochs");
	else if ((traits & WINDOW_SHARED) && !is_on_one_host(job))
		verdict_say(verdict, OUTCOME_SKIPPED, "the ranks share no memory");
	if (job_share_verdict(job, verdict))
		return false;

	window->info = make_info(job->info, traits, window->traits);
	window->info_text = describe_info(window->info);
	MPI_Comm_split(MPI_COMM_WORLD, 0, window_rank(window, job->rank), &window->comm);
	MPI_Comm_set_errhandler(window->comm, MPI_ERRORS_RETURN);
	note_lack(create(window, job->rank), "make such a window", job->has_threads, verdict);
	if (job_share_verdict(job, verdict))
		return false;
	MPI_Win_set_errhandler(window->win, MPI_ERRORS_RETURN);
	if (traits & WINDOW_DYNAMIC)
		MPI_Get_address(window->memory, &window->bases[job->rank]);
	if ((traits & WINDOW_DYNAMIC) && !(traits & WINDOW_BARE))
		note_lack(MPI_Win_attach(window->win, window->memory, (MPI_Aint)window->size),
			  "attach memory", false, verdict);
	MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, window->bases, 1, MPI_AINT,
		      MPI_COMM_WORLD);
	clear(window, job->rank, verdict);
	return !job_share_verdict(job, verdict);
}

void window_close(struct window *window)
{
	job_barrier();
	if ((window->traits & WINDOW_DYNAMIC) && !(window->traits & WINDOW_BARE))
		MPI_Win_detach(window->win, window->memory);
	MPI_Win_free(&window->win);
	if (window->traits & (WINDOW_CREATED | WINDOW_DYNAMIC))
		free(window->memory);
	MPI_Comm_free(&window->comm);
	MPI_Info_free(&window->info);
	free(window->info_text);
}

int window_touch_canary(const struct window *window, size_t offset, const uint64_t *next,
			uint64_t *seen, uint64_t *scratch)
{
	static const uint64_t never = UINT64_MAX;
	MPI_Aint place = window->bases[0] + (MPI_Aint)offset / window_unit(window, 0);
	int rank = window_rank(window, 0);

	if (window->traits & WINDOW_SAME_OP)
		return MPI_Compare_and_swap(next ? next : &never, next ? seen : &never,
					    next ? scratch : seen, MPI_UINT64_T, rank, place,
					    window->win);
	return MPI_Fetch_and_op(next ? next : &never, next ? scratch : seen, MPI_UINT64_T, rank,
				place, next ? MPI_REPLACE : MPI_NO_OP, window->win);
}

uint64_t window_read_word(const struct window *window, int rank, size_t offset)
{
	uint64_t word;

	MPI_Win_lock(MPI_LOCK_SHARED, window_rank(window, rank), 0, window->win);
	memcpy(&word, window->memory + offset, sizeof(word));
	MPI_Win_unlock(window_rank(window, rank), window->win);
	return word;
}

void window_write(FILE *file, const struct window *window, int index)
{
	uint32_t traits = window->traits;
	const char *empty = traits & WINDOW_LAST_EMPTY ? "rank == RANKS - 1 ? 0 : " : "";
	const char *unit = window_unit(window, 0) > 1 ? UNITS_TEXT : "1";

	fputs(window->info_text, file);
	source_write_line(file, 1, "MPI_Comm_split(MPI_COMM_WORLD, 0, %srank, &comm);",
			  traits & WINDOW_UNEVEN ? "RANKS - " : "");
	if (traits & (WINDOW_ALLOCATED | WINDOW_SHARED))
		source_write_line(
			file, 1,
			"MPI_Win_allocate%s(%s%zu + 64 * rank, %s, info, comm, &memories[%d], &windows[%d]);",
			traits & WINDOW_SHARED ? "_shared" : "", empty, window->size, unit, index,
			index);
	else
		source_write_line(file, 1, "memories[%d] = aligned_alloc(4096, %zu);", index,
				  (window->size / 4096 + 5) * 4096);
	if (traits & WINDOW_CREATED)
		source_write_line(
			file, 1,
			"MPI_Win_create(memories[%d], %s%zu + 64 * rank, %s, info, comm, &windows[%d]);",
			index, empty, window->size, unit, index);
	if (!(traits & WINDOW_DYNAMIC))
		return;
	source_write_line(file, 1, "MPI_Win_create_dynamic(info, comm, &windows[%d]);", index);
	if (!(traits & WINDOW_BARE))
		source_write_line(file, 1, "MPI_Win_attach(windows[%d], memories[%d], %zu);", index,
				  index, window->size);
	source_write_line(file, 1, "MPI_Get_address(memories[%d], &bases[%d][rank]);", index,
			  index);
	source_write_line(
		file, 1,
		"MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, bases[%d], 1, MPI_AINT, MPI_COMM_WORLD);",
		index);
}
