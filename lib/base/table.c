#include "base/table.h"

#include "base/buffer.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

static size_t first_not_before(const struct lmq_table *table, const char *name)
{
    size_t low = 0;
    size_t high = table->count;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (strcmp(table->rows[middle].name, name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void *lmq_table_find(const struct lmq_table *table, const char *name)
{
    const size_t at = first_not_before(table, name);
    if (at == table->count || strcmp(table->rows[at].name, name) != 0)
        return NULL;
    return table->rows[at].item;
}

bool lmq_table_reserve(struct lmq_table *table, size_t more)
{
    return lmq_grow(&table->rows, &table->capacity, table->count + more, sizeof *table->rows);
}

bool lmq_table_add(struct lmq_table *table, const char *name, void *item)
{
    if (!lmq_table_reserve(table, 1))
        return false;
    const size_t at = first_not_before(table, name);
    memmove(table->rows + at + 1, table->rows + at, (table->count - at) * sizeof *table->rows);
    table->rows[at] = (struct lmq_row){name, item};
    table->count++;
    return true;
}

void lmq_table_remove(struct lmq_table *table, const char *name)
{
    const size_t at = first_not_before(table, name);
    assert(at < table->count && strcmp(table->rows[at].name, name) == 0);
    table->count--;
    memmove(table->rows + at, table->rows + at + 1, (table->count - at) * sizeof *table->rows);
}

void lmq_table_free(struct lmq_table *table)
{
    free(table->rows);
    *table = (struct lmq_table){0};
}
