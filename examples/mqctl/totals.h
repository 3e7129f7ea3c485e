/* What the partitions held before a command, so that it can say what it removed. */
#ifndef MQCTL_TOTALS_H
#define MQCTL_TOTALS_H

#include "report.h"

struct totals;

/* Of one topic, or with NULL of all. Call totals_free() whatever this returns. */
enum status totals_take(struct libmq_store *store, const char *topic, int32_t partition,
                        struct totals **totals);

/* Prints each partition that holds less by now, and the total: also if the removal failed part of
 * the way. Takes the removal's status, and returns the final one. */
enum status totals_conclude(const struct totals *totals, struct libmq_store *store,
                            enum status status);

void totals_free(struct totals *totals);

#endif
