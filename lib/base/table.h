/* Items sorted by name, which makes listings and replays come out the same each time. */
#ifndef LMQ_BASE_TABLE_H
#define LMQ_BASE_TABLE_H

#include <stdbool.h>
#include <stddef.h>

struct lmq_row {
    const char *name; /* borrowed from the item */
    void *item;
};

struct lmq_table {
    struct lmq_row *rows;
    size_t count;
    size_t capacity;
};

void *lmq_table_find(const struct lmq_table *table, const char *name);

/* The name must be new. Fails only for lack of memory, and never after lmq_table_reserve(). */
bool lmq_table_add(struct lmq_table *table, const char *name, void *item);
bool lmq_table_reserve(struct lmq_table *table, size_t more);

/* The name must be there. */
void lmq_table_remove(struct lmq_table *table, const char *name);

/* Frees the rows, not the items. */
void lmq_table_free(struct lmq_table *table);

#endif
