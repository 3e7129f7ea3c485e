/* A small store on the simulated disk, and a fuzzer's input read as edits to its files. */
#ifndef TEST_FUZZ_EDITS_H
#define TEST_FUZZ_EDITS_H

#include "sim/scene.h"

#define EDITS_RETENTION_MS INT64_C(10000)

/* Seeds each kind of edit to each file. */
void edits_seed(void);

/* Starts a machine with the store, edited. It has the topic "t" with the group "g", and the
 * topic "c" with compaction, a cap and that retention. */
void edits_apply(struct sim *sim, const uint8_t *data, size_t size);

#endif
