/* libmq_produce() takes a timestamp of 0 for now. Only a ready-made batch can say 1970. */
#ifndef MQCTL_BATCH_H
#define MQCTL_BATCH_H

#include <libmq.h>

/* Returns a batch of that one record, stamped 0, to free(); or NULL when out of memory. */
void *batch_at_epoch(const struct libmq_record *record, size_t *size);

#endif
