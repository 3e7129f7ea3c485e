/* An intrusive list. Zeroed memory is an empty list, or a link that is on none. */
#ifndef LMQ_BASE_LIST_H
#define LMQ_BASE_LIST_H

#include <stdbool.h>
#include <stddef.h>

struct lmq_list;

struct lmq_link {
    struct lmq_link *next;
    struct lmq_link *previous;
    struct lmq_list *list;
};

struct lmq_list {
    struct lmq_link *first;
    struct lmq_link *last;
};

static inline void *lmq_enclosing(void *member, size_t offset)
{
    return member ? (char *)member - offset : NULL;
}

/* The `type` that holds `pointer` as its `member`; NULL for NULL. */
#define LMQ_OWNER(pointer, type, member) ((type *)lmq_enclosing(pointer, offsetof(type, member)))

/* The body must leave the current item on the list. */
/* NOLINTBEGIN(bugprone-macro-parentheses): it declares `item` */
#define LMQ_LIST_EACH(item, list, type, member)                                                    \
    for (type *item = LMQ_OWNER((list)->first, type, member); item;                                \
         item = LMQ_OWNER(item->member.next, type, member))
/* NOLINTEND(bugprone-macro-parentheses) */

/* Puts `link` after `previous`, or first if that is NULL. */
static inline void lmq_list_insert(struct lmq_list *list, struct lmq_link *previous,
                                   struct lmq_link *link)
{
    struct lmq_link **from_before = previous ? &previous->next : &list->first;
    *link = (struct lmq_link){.next = *from_before, .previous = previous, .list = list};
    *(link->next ? &link->next->previous : &list->last) = link;
    *from_before = link;
}

static inline void lmq_list_push(struct lmq_list *list, struct lmq_link *link)
{
    lmq_list_insert(list, list->last, link);
}

/* Takes `link` off its list, if it is on one. */
static inline void lmq_list_remove(struct lmq_link *link)
{
    if (!link->list)
        return;
    *(link->previous ? &link->previous->next : &link->list->first) = link->next;
    *(link->next ? &link->next->previous : &link->list->last) = link->previous;
    *link = (struct lmq_link){0};
}

static inline struct lmq_link *lmq_list_pop(struct lmq_list *list)
{
    struct lmq_link *link = list->first;
    if (!link)
        return NULL;
    list->first = link->next;
    *(link->next ? &link->next->previous : &list->last) = NULL;
    *link = (struct lmq_link){0};
    return link;
}

#define LMQ_LIST_FIRST(list, type, member) LMQ_OWNER((list)->first, type, member)
#define LMQ_LIST_POP(list, type, member) LMQ_OWNER(lmq_list_pop(list), type, member)

#endif
