/* A small store on the simulated disk, and a fuzzer's input read as edits to its files. */
#ifndef TEST_FUZZ_EDITS_H
#define TEST_FUZZ_EDITS_H

#include "sim/scene.h"

/* Seeds each kind of edit to each file. */
void edits_seed(void);

/* Starts a machine with the store, edited. Its topic is "t", and its group "g". */
void edits_apply(struct sim *sim, const uint8_t *data, size_t size);

#endif
