/* Work queues. Their calls are all public, and the store reaches them through these hooks. */
#ifndef LMQ_QUEUE_QUEUE_H
#define LMQ_QUEUE_QUEUE_H

#include "store/store.h"

extern const struct lmq_queue_hooks lmq_queue_hooks;

#endif
