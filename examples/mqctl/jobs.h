/* What the job and queues commands share. */
#ifndef MQCTL_JOBS_H
#define MQCTL_JOBS_H

#include "arguments.h"
#include "document.h"

/* The flags that choose a job by its place. They must be neighbours, in this order. */
#define JOB_PARTITION_FLAG                                                                         \
    {                                                                                              \
        "partition", "N", .help = "the partition of --offset; 0 by default"                        \
    }
#define JOB_OFFSET_FLAG                                                                            \
    {                                                                                              \
        "offset", "N", .help = "choose the job whose record has this offset"                       \
    }

/* Makes a filter from an id, which may be NULL, and those two flags. */
enum status job_filter_read(const struct arguments *arguments, const char *id, int partition_flag,
                            struct libmq_job_filter *filter);

const char *job_state_name(enum libmq_job_state state);

/* NULL stands for ready. */
bool job_state_parse(const char *text, enum libmq_job_state *state);

/* `record` describes the job's record. */
json_t *job_describe(const struct libmq_job *job, json_t *record);

/* Prints a line such as "Cancelled 2 jobs", unless the call failed before it changed any. */
enum status job_count_report(const char *verb, int64_t count, const char *noun, int rc,
                             const struct libmq_error *err);

#endif
