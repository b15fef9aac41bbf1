/* Keeps held operations alive, sends them when they are released, and frees them once complete. */
#include "fabtests/mutants/mpi/queue.h"

#include <stdlib.h>

#include "fabtests/mutants/mpi/variant.h"

static void list_append(struct operation_list *list, struct operation *operation)
{
	operation->next = NULL;
	if (list->last)
		list->last->next = operation;
	else
		list->first = operation;
	list->last = operation;
	list->length++;
}

static struct operation *list_pop(struct operation_list *list)
{
	struct operation *operation = list->first;

	if (!operation)
		return NULL;
	list->first = operation->next;
	if (!list->first)
		list->last = NULL;
	list->length--;
	return operation;
}

static void list_reverse(struct operation_list *list)
{
	struct operation *rest = list->first;

	list->last = rest;
	list->first = NULL;
	while (rest) {
		struct operation *next = rest->next;

		rest->next = list->first;
		list->first = rest;
		rest = next;
	}
}

/* Takes out the operations to the released rank, but not those that keeps, if given, asks for. */
static struct operation_list list_take(struct operation_list *list, struct release release,
				       bool (*keeps)(struct operation *, struct release))
{
	struct operation_list taken = {0}, left = {0};
	struct operation *operation;

	while ((operation = list_pop(list))) {
		bool covered = release.rank == EVERY_RANK || release.rank == operation->rank;

		list_append(covered && !(keeps && keeps(operation, release)) ? &taken : &left,
			    operation);
	}
	*list = left;
	return taken;
}

static void type_retain(MPI_Datatype *type)
{
	if (type_is_derived(*type))
		PMPI_Type_dup(*type, type);
}

static void type_release(MPI_Datatype *type)
{
	if (type_is_derived(*type))
		PMPI_Type_free(type);
}

/* The application may free its datatypes as soon as the call returns. */
static struct operation *operation_clone(const struct operation *operation)
{
	struct operation *clone = must_allocate(1, sizeof(*clone));

	*clone = *operation;
	type_retain(&clone->origin.type);
	type_retain(&clone->result.type);
	type_retain(&clone->target.type);
	return clone;
}

void list_free(struct operation_list *list)
{
	struct operation *operation;

	while ((operation = list_pop(list))) {
		type_release(&operation->origin.type);
		type_release(&operation->result.type);
		type_release(&operation->target.type);
		free(operation->copy);
		free(operation);
	}
}

int queue_hold(const struct operation *operation)
{
	struct operation *clone = operation_clone(operation);
	struct window *window = operation->window;
	struct operation_list lost = {0};
	bool full;

	pthread_mutex_lock(&window->mutex);
	full = window->held.length >= QUEUE_CAPACITY;
	list_append(full && variant == VARIANT_FULL_QUEUE_DROPS ? &lost : &window->held, clone);
	pthread_mutex_unlock(&window->mutex);
	list_free(&lost);
	/* Only this rank is known to be in an epoch now. */
	return full ? queue_release(window, (struct release){CAUSE_FULL, operation->rank, 0})
		    : MPI_SUCCESS;
}

int queue_bypass(const struct operation *operation)
{
	struct window *window = operation->window;
	int ret = operation_issue(operation);

	if (operation->copy) {
		struct operation *clone = operation_clone(operation);

		pthread_mutex_lock(&window->mutex);
		list_append(&window->sent, clone);
		pthread_mutex_unlock(&window->mutex);
	}
	return ret;
}

/* Sends under the mutex, so that another thread's flush cannot come between taking and sending. */
int queue_release(struct window *window, struct release release)
{
	struct operation_list batch;
	struct operation *operation;
	int ret = MPI_SUCCESS;

	pthread_mutex_lock(&window->mutex);
	batch = list_take(&window->held, release, holding_keeps);
	if (holding_reverses(window, &batch))
		list_reverse(&batch);
	while ((operation = list_pop(&batch))) {
		int issued = operation_issue(operation);

		ret = ret ? ret : issued;
		list_append(&window->sent, operation);
	}
	pthread_mutex_unlock(&window->mutex);
	return ret;
}

static int synchronize(MPI_Win handle, struct release release)
{
	bool all = release.rank == EVERY_RANK;

	switch (release.cause) {
	case CAUSE_FLUSH_LOCAL:
		return all ? PMPI_Win_flush_local_all(handle)
			   : PMPI_Win_flush_local(release.rank, handle);
	case CAUSE_FLUSH:
		return all ? PMPI_Win_flush_all(handle) : PMPI_Win_flush(release.rank, handle);
	case CAUSE_UNLOCK:
		return all ? PMPI_Win_unlock_all(handle) : PMPI_Win_unlock(release.rank, handle);
	case CAUSE_FENCE:
		/* The real library takes what is still held only in an epoch, so one stays open. */
		if (variant == VARIANT_CLOSING_FENCE_EARLY)
			release.assertions &= ~MPI_MODE_NOSUCCEED;
		return PMPI_Win_fence(release.assertions, handle);
	default:
		return PMPI_Win_complete(handle);
	}
}

int queue_synchronize(struct window *window, MPI_Win handle, struct release release)
{
	struct operation_list finished;
	int released, ret;

	if (!window)
		return synchronize(handle, release);
	released = queue_release(window, release);
	pthread_mutex_lock(&window->mutex);
	finished = list_take(&window->sent, release, NULL);
	pthread_mutex_unlock(&window->mutex);
	if (release.cause == CAUSE_FENCE)
		window_settle(window);
	ret = synchronize(handle, release);
	list_free(&finished);
	return released ? released : ret;
}
