/* Items sorted by name, which makes listings and replays come out the same each time. */
#ifndef LMQ_BASE_TABLE_H
#define LMQ_BASE_TABLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct lmq_row {
    const char *name; /* borrowed from the item */
    void *item;
};

/* The rows lie in blocks, and each block but the first is a ring. To make room for a row, the later
 * blocks only turn by one, so a large table need not move half of its rows. */
#define LMQ_TABLE_BLOCK 512

/* Zeroed, it is empty. Other modules may read `count`. */
struct lmq_table {
    struct lmq_row *rows;
    uint16_t *turns; /* of each ring */
    size_t rings;
    size_t count;
    size_t capacity;
};

static inline struct lmq_row *lmq_table_row(const struct lmq_table *table, size_t number)
{
    const size_t block = number / LMQ_TABLE_BLOCK;
    const size_t turn = block > 0 ? table->turns[block - 1] : 0;
    return &table->rows[block * LMQ_TABLE_BLOCK + (number + turn) % LMQ_TABLE_BLOCK];
}

/* Rows are numbered from 0, in the order of their names. */
static inline void *lmq_table_item(const struct lmq_table *table, size_t number)
{
    return lmq_table_row(table, number)->item;
}

static inline const char *lmq_table_name(const struct lmq_table *table, size_t number)
{
    return lmq_table_row(table, number)->name;
}

void *lmq_table_find(const struct lmq_table *table, const char *name);

/* The name must be new. Fails only for lack of memory, and never after lmq_table_reserve(). */
bool lmq_table_add(struct lmq_table *table, const char *name, void *item);
bool lmq_table_reserve(struct lmq_table *table, size_t more);

/* The name must be there. */
void lmq_table_remove(struct lmq_table *table, const char *name);

/* Frees the rows, not the items. */
void lmq_table_free(struct lmq_table *table);

#endif
