/* An intrusive, circular, doubly linked list. A node that is on no list points to itself. */
#ifndef RT_BASE_LIST_H
#define RT_BASE_LIST_H

#include <stdbool.h>
#include <stddef.h>

#define rt_container(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

struct rt_list {
	struct rt_list *next;
	struct rt_list *prev;
};

/* The body may remove `node`, but no other. */
#define rt_list_each(node, list) \
	for (struct rt_list *node = (list)->next, *node##_after = node->next; node != (list); \
	     node = node##_after, node##_after = node->next)

#define rt_list_first(list, type, member) rt_container((list)->next, type, member)

static inline void rt_list_init(struct rt_list *list)
{
	list->next = list;
	list->prev = list;
}

static inline bool rt_list_empty(const struct rt_list *list)
{
	return list->next == list;
}

static inline bool rt_list_linked(const struct rt_list *node)
{
	return node->next != node;
}

/* Given a node in place of a list, this inserts before that node. */
static inline void rt_list_append(struct rt_list *list, struct rt_list *node)
{
	node->prev = list->prev;
	node->next = list;
	list->prev->next = node;
	list->prev = node;
}

static inline void rt_list_remove(struct rt_list *node)
{
	node->prev->next = node->next;
	node->next->prev = node->prev;
	rt_list_init(node);
}

/* Removes and returns the first node of a list that has one. */
static inline struct rt_list *rt_list_pop(struct rt_list *list)
{
	struct rt_list *node = list->next;

	list->next = node->next;
	node->next->prev = list;
	rt_list_init(node);
	return node;
}

/* Makes `node` the first, without touching those before it. It may be the list itself. */
static inline void rt_list_drop_until(struct rt_list *list, struct rt_list *node)
{
	list->next = node;
	node->prev = list;
}

static inline void rt_list_append_once(struct rt_list *list, struct rt_list *node)
{
	if (!rt_list_linked(node))
		rt_list_append(list, node);
}

static inline void rt_list_move(struct rt_list *list, struct rt_list *node)
{
	rt_list_remove(node);
	rt_list_append(list, node);
}

#endif
