/* Where a key lives. Stored data depends on these never changing. */
#ifndef LMQ_TOPIC_PARTITIONER_H
#define LMQ_TOPIC_PARTITIONER_H

#include <libmq.h>

int32_t lmq_partition_of(enum libmq_partitioner partitioner, struct libmq_bytes key,
                         int32_t partitions);

#endif
