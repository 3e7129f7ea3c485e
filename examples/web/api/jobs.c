#include "../../mqctl/jobs.h"
#include "api.h"

#include <string.h>

#define USUAL_LIMIT 50
#define MAX_LIMIT 1000

static int find_jobs(struct request *request, struct libmq_job **jobs)
{
    const char *queue = parameter_required(request, "queue");
    const char *name = parameter_text(request, "state");
    const struct libmq_job_filter filter = {.size = sizeof filter,
                                            .id = parameter_text(request, "id")};
    const int64_t limit = parameter_number(request, "limit", MAX_LIMIT, USUAL_LIMIT);
    enum libmq_job_state state;
    if (!job_state_parse(name, &state))
        refuse(request, "\"state\" takes ready, leased, delayed or dead");
    if (has_failed(request))
        return request->error.code;
    if (!filter.id)
        return outcome(request, libmq_queue_peek(request->store, queue, state, (size_t)limit, jobs,
                                                 &request->cause));
    if (outcome(request, libmq_job_find(request->store, queue, &filter, jobs, &request->cause)) ==
        LIBMQ_ENOTFOUND)
        request->error.code = 0;
    return request->error.code;
}

json_t *list_jobs(struct request *request)
{
    struct libmq_job *list = NULL;
    if (find_jobs(request, &list) != 0)
        return NULL;
    json_t *jobs = json_array();
    for (const struct libmq_job *each = list; each; each = each->next) {
        const char *state = each->dead_lettered ? "dead-lettered" : job_state_name(each->state);
        jobs = document_append(jobs, document_set(job_describe(each, preview_record(each->message)),
                                                  "state", json_string(state)));
    }
    libmq_free(list);
    return json_pack("{s:o}", "jobs", jobs);
}

static bool read_filter(struct request *request, struct libmq_job_filter *filter)
{
    const int64_t offset = field_number(request, "offset", 0, INT64_MAX - 1, -1);
    *filter = (struct libmq_job_filter){
        .size = sizeof *filter,
        .id = field_text(request, json_object_get(request->body, "id"), "id"),
        .by_offset = offset >= 0,
        .partition = (int32_t)field_number(request, "partition", 0, LIBMQ_MAX_PARTITIONS - 1, 0),
        .offset = offset >= 0 ? offset : 0};
    if (!filter->id && !filter->by_offset)
        refuse(request, "give the job's \"id\", or its \"partition\" and \"offset\"");
    return !has_failed(request);
}

static json_t *control(struct request *request, enum libmq_job_action action,
                       enum libmq_job_action forced)
{
    const char *queue = parameter_required(request, "queue");
    const bool forces = field_switch(request, "force");
    struct libmq_job_filter filter;
    int64_t count;
    if (!read_filter(request, &filter) ||
        outcome(request, libmq_job_control(request->store, queue, &filter, forces ? forced : action,
                                           &count, &request->cause)) != 0)
        return NULL;
    return json_pack("{s:I}", "jobs", (json_int_t)count);
}

json_t *retry_job(struct request *request)
{
    return control(request, LIBMQ_JOB_RETRY, LIBMQ_JOB_FORCE_RETRY);
}

json_t *cancel_job(struct request *request)
{
    return control(request, LIBMQ_JOB_CANCEL, LIBMQ_JOB_FORCE_CANCEL);
}

json_t *foresee_cancel_job(struct request *request)
{
    const char *queue = parameter_required(request, "queue");
    struct libmq_job_filter filter;
    struct libmq_job *jobs;
    if (!read_filter(request, &filter) ||
        outcome(request, libmq_job_find(request->store, queue, &filter, &jobs, &request->cause)) !=
            0)
        return NULL;
    int64_t count = 0;
    bool is_leased = false;
    for (const struct libmq_job *each = jobs; each; each = each->next) {
        count++;
        is_leased |= each->state == LIBMQ_JOB_LEASED;
    }
    libmq_free(jobs);
    return json_sprintf("This deletes %s.%s", counted(count, "job").text,
                        is_leased ? " A worker is running it, and is not stopped." : "");
}
