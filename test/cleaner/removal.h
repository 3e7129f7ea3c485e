/* What the tests of retention, compaction and caps share. They work on the topic "t". */
#ifndef TEST_LOG_REMOVAL_H
#define TEST_LOG_REMOVAL_H

#include "sim/scene.h"
#include "support/query.h"

#define KIB INT64_C(1024)
#define MIB (1024 * KIB)
#define MINUTE_MS INT64_C(60000)
#define HOUR_MS (60 * MINUTE_MS)
#define YEAR_MS (8766 * HOUR_MS)

int64_t start_of(struct libmq_store *store);

/* Asserts that t-0 holds the records from `start` up to `end`, each numbered as its offset. */
void assert_range(struct libmq_store *store, int64_t start, int64_t end);

/* Asserts that the store's counts of records add up, and returns the one with this name. */
int64_t counted(struct libmq_store *store, const char *name);

/* Asserts that verify finds nothing at all in the simulated store. */
void assert_verifies(struct sim *sim);

#endif
