#include "base/timer_heap.h"

#include <stdbool.h>
#include <stddef.h>

/* Makes the later of two roots the first child of the other, which it returns. */
static struct lmq_timer_node *meld(struct lmq_timer_node *a, struct lmq_timer_node *b)
{
    if (!a || !b)
        return a ? a : b;
    const bool is_a_first = a->due != b->due ? a->due < b->due : a->serial < b->serial;
    struct lmq_timer_node *parent = is_a_first ? a : b;
    struct lmq_timer_node *child = is_a_first ? b : a;
    child->previous = parent;
    if ((child->next = parent->child))
        child->next->previous = child;
    parent->child = child;
    return parent;
}

/* Melds siblings in pairs, and then the pairs from the last to the first. */
static struct lmq_timer_node *meld_siblings(struct lmq_timer_node *first)
{
    struct lmq_timer_node *pairs = NULL;
    while (first) {
        struct lmq_timer_node *second = first->next;
        struct lmq_timer_node *rest = second ? second->next : NULL;
        struct lmq_timer_node *pair = meld(first, second);
        pair->next = pairs;
        pairs = pair;
        first = rest;
    }
    struct lmq_timer_node *root = NULL;
    while (pairs) {
        struct lmq_timer_node *rest = pairs->next;
        root = meld(root, pairs);
        pairs = rest;
    }
    return root;
}

void lmq_timer_heap_add(struct lmq_timer_heap *heap, struct lmq_timer_node *node, int64_t due)
{
    *node = (struct lmq_timer_node){.heap = heap, .due = due, .serial = heap->added++};
    heap->first = meld(heap->first, node);
}

void lmq_timer_heap_remove(struct lmq_timer_node *node)
{
    struct lmq_timer_heap *heap = node->heap;
    if (!heap)
        return;
    if (node == heap->first) {
        heap->first = NULL;
    } else {
        *(node->previous->child == node ? &node->previous->child : &node->previous->next) =
            node->next;
        if (node->next)
            node->next->previous = node->previous;
    }
    heap->first = meld(heap->first, meld_siblings(node->child));
    node->heap = NULL;
}
