/* MPI's communication calls, each with int counts and with large ones. */
#include "util/mpi/front/export.h"

#include "util/mpi/window/request.h"
#include "util/mpi/window/rma.h"
#include "util/mpi/window/tally.h"

#define UNPACK(...) __VA_ARGS__

#define ORIGIN(count_t) const void *origin, count_t origin_count, handle_t origin_type
#define RESULT(count_t) void *result, count_t result_count, handle_t result_type
#define PLACE(count_t) int rank, int64_t displacement, count_t count, handle_t type
#define ORIGIN_NAMES origin, origin_count, origin_type
#define RESULT_NAMES result, result_count, result_type
#define PLACE_NAMES rank, displacement, count, type
#define THE_ORIGIN ((struct buffer){origin, origin_count, MASKED(origin_type)})
#define THE_RESULT ((struct buffer){result, result_count, MASKED(result_type)})
#define THE_PLACE ((struct place){rank, displacement, count, MASKED(type)})
#define ONE_PLACE ((struct place){rank, displacement, 1, MASKED(type)})

#define COPY event_access(win, rank)
#define ATOMIC event_atomic(win, rank, displacement)

#define OPERATION(name, event, parameters, arguments, work) \
	EXPORT_WITH_EVENT(name, parameters, arguments, event) \
	{ \
		struct window *window = export_enter(win); \
\
		if (window) \
			return export_leave(window, "MPI_" #name, work); \
		if (tally_is_wanted) \
			tally.calls_declined++; \
		return LIBRARY(name) arguments; \
	}

#define WITH_REQUEST(name, request_name, event, parameters, arguments, work) \
	OPERATION(name, event, (UNPACK parameters, handle_t win), (UNPACK arguments, win), work) \
	OPERATION(request_name, event, (UNPACK parameters, handle_t win, void *request), \
		  (UNPACK arguments, win, request), \
		  request ? add_request(window, rank, request, work) \
			  : FAIL(ARG, "there is no place for the request"))

#define OPERATIONS(suffix, count_t) \
	WITH_REQUEST(Put##suffix, Rput##suffix, COPY, (ORIGIN(count_t), PLACE(count_t)), \
		     (ORIGIN_NAMES, PLACE_NAMES), rma_put(window, THE_ORIGIN, THE_PLACE)) \
	WITH_REQUEST(Get##suffix, Rget##suffix, COPY, (RESULT(count_t), PLACE(count_t)), \
		     (RESULT_NAMES, PLACE_NAMES), rma_get(window, THE_RESULT, THE_PLACE)) \
	WITH_REQUEST(Accumulate##suffix, Raccumulate##suffix, ATOMIC, \
		     (ORIGIN(count_t), PLACE(count_t), handle_t op), \
		     (ORIGIN_NAMES, PLACE_NAMES, op), \
		     rma_accumulate(window, THE_ORIGIN, THE_PLACE, MASKED(op))) \
	WITH_REQUEST(Get_accumulate##suffix, Rget_accumulate##suffix, ATOMIC, \
		     (ORIGIN(count_t), RESULT(count_t), PLACE(count_t), handle_t op), \
		     (ORIGIN_NAMES, RESULT_NAMES, PLACE_NAMES, op), \
		     rma_get_accumulate(window, THE_ORIGIN, THE_RESULT, THE_PLACE, MASKED(op)))

static int add_request(struct window *window, int rank, void *request, int ret)
{
	handle_store(request, HANDLE(REQUEST_NULL));
	return ret ? ret : request_start(window, rank, request);
}

/* MPICH 4.0 polls a generalized request in every call but this. */
EXPORT(Request_get_status, (handle_t request, int *is_complete, void *status),
       (request, is_complete, status))
{
	requests_poll();
	return LIBRARY(Request_get_status)(request, is_complete, status);
}

/* clang-format off */
OPERATIONS(, int)
OPERATIONS(_c, int64_t)

OPERATION(Fetch_and_op, ATOMIC,
	  (const void *origin, void *result, handle_t type, int rank, int64_t displacement,
	   handle_t op, handle_t win),
	  (origin, result, type, rank, displacement, op, win),
	  rma_get_accumulate(window, (struct buffer){origin, 1, MASKED(type)},
			     (struct buffer){result, 1, MASKED(type)}, ONE_PLACE, MASKED(op)))

OPERATION(Compare_and_swap, ATOMIC,
	  (const void *origin, const void *compare, void *result, handle_t type, int rank,
	   int64_t displacement, handle_t win),
	  (origin, compare, result, type, rank, displacement, win),
	  rma_compare_and_swap(window, origin, compare, result, ONE_PLACE))
/* clang-format on */
