/* libmq_produce() takes a timestamp of 0 for now, and refuses -1, which is Kafka's for none.
 * Imported records may have either, and only a ready-made batch can keep it. */
#ifndef MQCTL_BATCH_H
#define MQCTL_BATCH_H

#include <libmq.h>

/* Returns a batch of that one record, to free(); or NULL when out of memory. */
void *batch_of_one(const struct libmq_record *record, size_t *size);

#endif
