/* Items in the order of their due times, and else in the order in which they were added. It is a
 * pairing heap, whose nodes the items embed, so no call allocates or fails. */
#ifndef LMQ_BASE_TIMER_HEAP_H
#define LMQ_BASE_TIMER_HEAP_H

#include <stdint.h>

/* Zeroed, it is in no heap. Others may read the first two fields. */
struct lmq_timer_node {
    struct lmq_timer_heap *heap; /* or NULL */
    int64_t due;
    uint64_t serial;
    struct lmq_timer_node *child; /* the first */
    struct lmq_timer_node *next;
    struct lmq_timer_node *previous; /* the parent, for a first child */
};

/* Zeroed, it is empty. Others may read `first`. */
struct lmq_timer_heap {
    struct lmq_timer_node *first;
    uint64_t added;
};

/* The node must be in no heap. */
void lmq_timer_heap_add(struct lmq_timer_heap *heap, struct lmq_timer_node *node, int64_t due);

/* Does nothing if the node is in no heap. */
void lmq_timer_heap_remove(struct lmq_timer_node *node);

/* Returns INT64_MAX if the heap is empty. */
static inline int64_t lmq_timer_heap_due(const struct lmq_timer_heap *heap)
{
    return heap->first ? heap->first->due : INT64_MAX;
}

#endif
