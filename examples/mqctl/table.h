/* Aligned columns on standard output. Cells are escaped, so a row is always one line. */
#ifndef MQCTL_TABLE_H
#define MQCTL_TABLE_H

#include "report.h"

#define MAX_COLUMNS 9

/* Initialise with the headings alone. Cells are then added from left to right, row by row. */
struct table {
    const char *headings[MAX_COLUMNS];
    char **cells;
    size_t count;
    size_t capacity;
    bool out_of_memory;
};

void table_text(struct table *table, const char *text);

/* A negative number, which stands for none, is shown as "-". */
void table_number(struct table *table, int64_t number);

/* Prints the table if `status` says that it is complete, and releases it either way. */
enum status table_finish(struct table *table, enum status status);

#endif
