/* What the partitions held before a command, so that it can say what it removed. */
#ifndef MQCTL_CENSUS_H
#define MQCTL_CENSUS_H

#include "report.h"

struct census;

/* Of one topic, or with NULL of all. Call census_free() whatever this returns. */
enum status census_take(struct libmq_store *store, const char *topic, int32_t partition,
                        struct census **census);

/* Prints each partition that holds less by now, and the total: also if the removal failed part of
 * the way. Takes the removal's status, and returns the final one. */
enum status census_conclude(const struct census *census, struct libmq_store *store,
                            enum status status);

void census_free(struct census *census);

#endif
