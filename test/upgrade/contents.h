/* The stores under test/stored, which all hold the same, except v2-buckets. */
#ifndef TEST_UPGRADE_CONTENTS_H
#define TEST_UPGRADE_CONTENTS_H

#include "support/query.h"

/* The result lasts until the next call. */
char *stored_path(const char *name);

/* Asserts every topic, record, commit, transaction and job. */
void assert_stored(struct libmq_store *store);

#endif
