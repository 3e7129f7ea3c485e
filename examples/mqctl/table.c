#include "table.h"

#include "escape.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define GUTTER 2

static bool make_room(struct table *table)
{
    if (table->count < table->capacity)
        return true;
    const size_t capacity = 2 * table->capacity + MAX_COLUMNS;
    char **cells = (char **)reallocarray((void *)table->cells, capacity, sizeof *cells);
    if (!cells)
        return false;
    table->cells = cells;
    table->capacity = capacity;
    return true;
}

void table_text(struct table *table, const char *text)
{
    char *copy = make_room(table) ? strdup(text) : NULL;
    if (copy)
        table->cells[table->count++] = copy;
    else
        table->out_of_memory = true;
}

void table_number(struct table *table, int64_t number)
{
    char text[24];
    snprintf(text, sizeof text, "%" PRId64, number);
    table_text(table, number < 0 ? "-" : text);
}

/* Counts through the headings, then the cells. */
static const char *cell_at(const struct table *table, size_t columns, size_t index)
{
    return index < columns ? table->headings[index] : table->cells[index - columns];
}

static void print(const struct table *table)
{
    size_t columns = 1;
    while (columns < MAX_COLUMNS && table->headings[columns])
        columns++;

    size_t widths[MAX_COLUMNS] = {0};
    for (size_t i = 0; i < columns + table->count; i++) {
        const size_t width = escape(NULL, cell_at(table, columns, i), ESCAPE_REVERSIBLY);
        if (width > widths[i % columns])
            widths[i % columns] = width;
    }
    for (size_t i = 0; i < columns + table->count; i++) {
        const size_t width = escape(stdout, cell_at(table, columns, i), ESCAPE_REVERSIBLY);
        if (i % columns == columns - 1)
            putchar('\n');
        else
            printf("%*s", (int)(widths[i % columns] - width + GUTTER), "");
    }
}

enum status table_finish(struct table *table, enum status status)
{
    if (status == STATUS_OK && table->out_of_memory)
        status = FAIL("out of memory");
    if (status == STATUS_OK)
        print(table);
    for (size_t i = 0; i < table->count; i++)
        free(table->cells[i]);
    free((void *)table->cells);
    return status;
}
