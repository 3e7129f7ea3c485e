/* Each recipe leaves a store on a new simulated machine, whose clock and ids come from a seed. So
 * the same library always makes the same bytes. */
#ifndef TEST_STORED_RECIPES_H
#define TEST_STORED_RECIPES_H

#include "sim/scene.h"

void make_v2(struct sim *sim);
void make_v2_buckets(struct sim *sim);

#endif
