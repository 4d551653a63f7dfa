/* Doubly linked lists of structs that have a `struct list_link link`. Callers: the loop. */
#pragma once

#include <stddef.h>

struct list_link {
    struct list_link *previous, *next;
};

/* All zero is empty. */
struct list {
    struct list_link *first, *last;
};

static inline void *list_holder(const struct list_link *link, size_t offset)
{
    return link ? (char *)link - offset : NULL;
}

/* These give NULL past the end. */
#define LIST_ITEM(at, type) ((type *)list_holder(at, offsetof(type, link)))
#define LIST_FIRST_OF(list, type) LIST_ITEM((list)->first, type)
#define LIST_AFTER(item) LIST_ITEM((item)->link.next, __typeof__(*(item)))

/* The body may remove `item`, and no other. */
#define LIST_EACH(type, item, list)                               \
    for (type * (item) = LIST_FIRST_OF(list, type), *item##_next; \
         (item) && (item##_next = LIST_AFTER(item), 1); (item) = item##_next)

static inline void list_append(struct list *list, struct list_link *link)
{
    *link = (struct list_link){list->last, NULL};
    *(list->last ? &list->last->next : &list->first) = link;
    list->last = link;
}

static inline void list_remove(struct list *list, struct list_link *link)
{
    *(link->previous ? &link->previous->next : &list->first) = link->next;
    *(link->next ? &link->next->previous : &list->last) = link->previous;
}

/* Removes the first, and gives it. */
#define LIST_TAKE(list, type) LIST_ITEM(list_take(list), type)

static inline struct list_link *list_take(struct list *list)
{
    struct list_link *link = list->first;
    if (link)
        list_remove(list, link);
    return link;
}
