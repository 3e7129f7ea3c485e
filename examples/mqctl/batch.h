/* Kafka's record batches, where mqctl must make or change them itself. */
#ifndef MQCTL_BATCH_H
#define MQCTL_BATCH_H

#include <libmq.h>

/* Returns a batch of that one record, to free(); or NULL when out of memory. Only that can keep a
 * timestamp of 0 or -1, as imported records may have: libmq_produce() takes the first for now. */
void *batch_of_one(const struct libmq_record *record, size_t *size);

/* Takes the producers off verified batches of committed transactions. Without their markers they
 * would pass for unfinished. */
void batches_make_plain(unsigned char *data, size_t size);

#endif
