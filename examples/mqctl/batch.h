/* Kafka's record batches, where mqctl must change them itself. */
#ifndef MQCTL_BATCH_H
#define MQCTL_BATCH_H

#include <libmq.h>

/* Takes the producers off verified batches of committed transactions. Without their markers they
 * would pass for unfinished. */
void batches_make_plain(unsigned char *data, size_t size);

#endif
