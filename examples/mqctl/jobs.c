#include "jobs.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum status job_filter_read(const struct arguments *arguments, const char *id, int partition_flag,
                            struct libmq_job_filter *filter)
{
    *filter = (struct libmq_job_filter){
        .size = sizeof *filter, .id = id, .by_offset = flag_text(arguments, partition_flag + 1)};
    if (flag_text(arguments, partition_flag) && !filter->by_offset)
        return MISUSE("--partition needs --offset");
    const enum status status = flag_partition(arguments, partition_flag, &filter->partition);
    return status != STATUS_OK
               ? status
               : flag_number(arguments, partition_flag + 1, 0, INT64_MAX - 1, &filter->offset);
}

const char *job_state_name(enum libmq_job_state state)
{
    static const char *const names[] = {[LIBMQ_JOB_READY] = "ready",
                                        [LIBMQ_JOB_LEASED] = "leased",
                                        [LIBMQ_JOB_DELAYED] = "delayed",
                                        [LIBMQ_JOB_DEAD] = "dead"};
    return names[state];
}

bool job_state_parse(const char *text, enum libmq_job_state *state)
{
    for (*state = LIBMQ_JOB_READY; *state <= LIBMQ_JOB_DEAD; ++*state)
        if (!text || strcmp(text, job_state_name(*state)) == 0)
            return true;
    return false;
}

/* clang-format off */
json_t *job_describe(const struct libmq_job *job, json_t *record)
{
    return json_pack("{s:i, s:i, s:i, s:o, s:o, s:o, s:o, s:o, s:o, s:o}",
                     "partition", job->message->partition,
                     "attempts", job->attempts,
                     "priority", job->priority,
                     "routing_key", document_bytes(job->routing_key),
                     "id", document_bytes(job->id),
                     "due", document_number(job->due ? job->due : -1),
                     "since", document_number(job->since ? job->since : -1),
                     "cause", document_name(job->cause),
                     "reason", document_name(job->reason),
                     "record", record);
}
/* clang-format on */

enum status job_count_report(const char *verb, int64_t count, const char *noun, int rc,
                             const struct libmq_error *err)
{
    if (rc == 0 || count > 0)
        printf("%s %" PRId64 " %s%s\n", verb, count, noun, count == 1 ? "" : "s");
    return check(rc, err);
}
