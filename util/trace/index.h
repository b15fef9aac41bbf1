/* Finds traces and other items by a key. An index is a tsearch tree, and starts as NULL. */
#ifndef UTIL_TRACE_INDEX_H
#define UTIL_TRACE_INDEX_H

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "util/common/fatal.h"
#include "util/trace/trace.h"

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* Returns the first item that was added with this one's key. */
static inline void *index_add(void **index, const void *item, comparison_fn_t compare)
{
	void **found = tsearch(item, index, compare);

	if (!found)
		fatal(EXIT_MISUSE, "no memory for an index of the traces");
	return *found;
}

/* Returns NULL if there is none. */
static inline void *index_find(void *const *index, const void *key, comparison_fn_t compare)
{
	void **found = tfind(key, index, compare);

	return found ? *found : NULL;
}

static inline void index_keep_item(void *item)
{
	(void)item;
}

static inline void index_free(void *index)
{
	tdestroy(index, index_keep_item);
}

static inline int by_identity(const void *first, const void *second)
{
	return COMPARE(((const struct trace *)first)->header.identity,
		       ((const struct trace *)second)->header.identity);
}

static inline int by_rank(const void *first, const void *second)
{
	return COMPARE(((const struct trace *)first)->header.rank,
		       ((const struct trace *)second)->header.rank);
}

static inline int by_process(const void *first, const void *second)
{
	const struct rt_trace_header *one = &((const struct trace *)first)->header;
	const struct rt_trace_header *other = &((const struct trace *)second)->header;

	if (one->rank != other->rank)
		return COMPARE(one->rank, other->rank);
	if (one->pid != other->pid)
		return COMPARE(one->pid, other->pid);
	return strcmp(one->host, other->host);
}

#endif
