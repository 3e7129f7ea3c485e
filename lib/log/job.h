/* Work for one of the engine's threads. */
#ifndef LMQ_LOG_JOB_H
#define LMQ_LOG_JOB_H

#include "base/list.h"

#include <stdint.h>

struct lmq_job {
    struct lmq_link link;
    int64_t due;
    uint32_t runs; /* as a chore, in progress now */
    /* Called with the engine lock, which it may release for a while. */
    void (*run)(struct lmq_job *job);
};

#endif
