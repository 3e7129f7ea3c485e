#include "base/table.h"

#include "base/buffer.h"
#include "base/bytes.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

static size_t first_not_before(const struct lmq_table *table, const char *name)
{
    size_t low = 0;
    size_t high = table->count;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (strcmp(lmq_table_name(table, middle), name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void *lmq_table_find(const struct lmq_table *table, const char *name)
{
    const size_t at = first_not_before(table, name);
    if (at == table->count || strcmp(lmq_table_name(table, at), name) != 0)
        return NULL;
    return lmq_table_item(table, at);
}

bool lmq_table_reserve(struct lmq_table *table, size_t more)
{
    const size_t need = table->count + more;
    if (need <= LMQ_TABLE_BLOCK)
        return lmq_grow(&table->rows, &table->capacity, need, sizeof *table->rows);

    /* A ring uses the whole of its block. */
    const size_t rings = (need - 1) / LMQ_TABLE_BLOCK;
    if (rings <= table->rings)
        return true;
    uint16_t *turns =
        lmq_grow(&table->rows, &table->capacity, (rings + 1) * LMQ_TABLE_BLOCK, sizeof *table->rows)
            ? realloc(table->turns, rings * sizeof *turns)
            : NULL;
    if (!turns)
        return false;
    memset(turns + table->rings, 0, (rings - table->rings) * sizeof *turns);
    table->turns = turns;
    table->rings = rings;
    return true;
}

/* Returns the last row of the block that row `number` is in, or else row `count`. */
static size_t end_of_shift(const struct lmq_table *table, size_t number)
{
    return LMQ_MIN(table->count, number | (LMQ_TABLE_BLOCK - 1));
}

bool lmq_table_add(struct lmq_table *table, const char *name, void *item)
{
    if (!lmq_table_reserve(table, 1))
        return false;
    const size_t at = first_not_before(table, name);
    for (size_t block = table->count / LMQ_TABLE_BLOCK; block > at / LMQ_TABLE_BLOCK; block--) {
        const size_t first = block * LMQ_TABLE_BLOCK;
        table->turns[block - 1]--;
        *lmq_table_row(table, first) = *lmq_table_row(table, first - 1);
    }
    for (size_t i = end_of_shift(table, at); i > at; i--)
        *lmq_table_row(table, i) = *lmq_table_row(table, i - 1);
    *lmq_table_row(table, at) = (struct lmq_row){name, item};
    table->count++;
    return true;
}

void lmq_table_remove(struct lmq_table *table, const char *name)
{
    const size_t at = first_not_before(table, name);
    assert(at < table->count && strcmp(lmq_table_name(table, at), name) == 0);
    table->count--;
    for (size_t i = at, end = end_of_shift(table, at); i < end; i++)
        *lmq_table_row(table, i) = *lmq_table_row(table, i + 1);
    for (size_t block = at / LMQ_TABLE_BLOCK + 1; block <= table->count / LMQ_TABLE_BLOCK;
         block++) {
        const size_t first = block * LMQ_TABLE_BLOCK;
        *lmq_table_row(table, first - 1) = *lmq_table_row(table, first);
        table->turns[block - 1]++;
    }
}

void lmq_table_free(struct lmq_table *table)
{
    free(table->rows);
    free(table->turns);
    *table = (struct lmq_table){0};
}
