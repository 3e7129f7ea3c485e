#include "routes.h"

#include "../mqctl/store.h"
#include "api/api.h"
#include "web.h"

#include <string.h>

#define QUEUE_FIELDS                                                                               \
    "bindings dead_letter_topic max_attempts lease_ms backoff_ms max_backoff_ms dedupe_ms "

enum source {
    FROM_SNAPSHOT,
    FROM_HOST, /* or from the files, if there is none */
    FROM_FILES
};

static const struct view {
    const char *path;
    enum source source;
    handler_fn *show;
} views[] = {
    {"/metrics", FROM_HOST, show_metrics},         {"/api/overview", FROM_HOST, show_overview},
    {"/api/history", FROM_SNAPSHOT, show_history}, {"/api/topics", FROM_SNAPSHOT, list_topics},
    {"/api/groups", FROM_SNAPSHOT, list_groups},   {"/api/queues", FROM_SNAPSHOT, list_queues},
    {"/api/topic", FROM_HOST, show_topic},         {"/api/records", FROM_FILES, list_records},
    {"/api/record", FROM_FILES, show_record},      {"/api/value", FROM_FILES, show_value},
    {"/api/group", FROM_HOST, show_group},         {"/api/queue", FROM_HOST, show_queue},
    {"/api/jobs", FROM_HOST, list_jobs},
};

static const struct change {
    const char *path;
    const char *fields; /* that its body may have, each followed by a space */
    handler_fn *make;
    handler_fn *foresee; /* or NULL if it never loses data */
} changes[] = {
    {"/api/topic/create", "partitions settings ", create_topic, NULL},
    {"/api/topic/alter", "partitions settings force ", alter_topic, foresee_alter_topic},
    {"/api/topic/delete", "", delete_topic, foresee_delete_topic},
    {"/api/topic/send", "partition key value headers ", send_record, NULL},
    {"/api/group/reset", "topic partition to time ", reset_group, foresee_reset_group},
    {"/api/group/delete", "", delete_group, foresee_delete_group},
    {"/api/queue/create", QUEUE_FIELDS "topic ordered unique_ids start_at_end ", create_queue,
     NULL},
    {"/api/queue/alter", QUEUE_FIELDS, alter_queue, NULL},
    {"/api/queue/delete", "", delete_queue, foresee_delete_queue},
    {"/api/queue/pause", "", pause_queue, NULL},
    {"/api/queue/resume", "", resume_queue, NULL},
    {"/api/queue/purge", "", purge_queue, foresee_purge_queue},
    {"/api/queue/redrive", "", redrive_queue, NULL},
    {"/api/queue/discard", "", discard_dead_jobs, foresee_discard_dead_jobs},
    {"/api/job/retry", "id partition offset force ", retry_job, NULL},
    {"/api/job/cancel", "id partition offset force ", cancel_job, foresee_cancel_job},
};

/* ---- Views ---- */

static json_t *show_through(struct request *request, enum handle_kind kind, handler_fn *show)
{
    if (outcome(request,
                handles_take(&request->web->handles, kind, &request->store, &request->cause)) != 0)
        return NULL;
    json_t *value = show(request);
    handles_give_back(&request->web->handles, kind);
    return value;
}

/* A host that did not answer the last sample would keep every page waiting. */
static json_t *show_live(struct request *request, handler_fn *show)
{
    struct snapshot *snapshot = web_snapshot(request->web);
    const bool asks = snapshot->host == HOST_RUNNING || snapshot->host == HOST_STOPPED;
    snapshot_drop(snapshot);
    json_t *value = asks ? show_through(request, HANDLE_HOST, show) : NULL;
    if (asks && request->error.code != LIBMQ_ENOOWNER && request->error.code != LIBMQ_ETIMEDOUT)
        return value;
    json_decref(value);
    request->error.code = 0;
    return show_through(request, HANDLE_FILES, show);
}

static json_t *run_view(struct request *request, const struct view *view)
{
    if (request->body)
        return refuse_as(request, MHD_HTTP_METHOD_NOT_ALLOWED, "%s takes a GET", view->path);
    if (view->source == FROM_SNAPSHOT)
        return view->show(request);
    return view->source == FROM_HOST ? show_live(request, view->show)
                                     : show_through(request, HANDLE_FILES, view->show);
}

/* ---- Changes ---- */

static bool is_listed(const char *list, const char *word)
{
    for (size_t length; (length = strcspn(list, " ")) > 0; list += length + 1)
        if (length == strlen(word) && memcmp(list, word, length) == 0)
            return true;
    return false;
}

static void check_fields(struct request *request, const char *fields)
{
    for (void *at = json_object_iter(request->body); at;
         at = json_object_iter_next(request->body, at)) {
        const char *name = json_object_iter_key(at);
        if (!is_listed(fields, name) && strcmp(name, "confirm") != 0)
            refuse(request, "unknown field \"%.80s\"; the fields are: %sconfirm", name, fields);
    }
}

/* Fails the request if the change would lose anything. */
static bool is_harmless(struct request *request, handler_fn *foresee)
{
    json_t *loss = show_live(request, foresee);
    if (json_is_string(loss))
        refuse_as(request, MHD_HTTP_PRECONDITION_REQUIRED, "%s", json_string_value(loss));
    const bool is_harmless = json_is_null(loss) && !has_failed(request);
    json_decref(loss);
    return is_harmless;
}

/* As for any command of mqctl, a store with no host is open for writing only for this moment. */
static json_t *make_change(struct request *request, handler_fn *make)
{
    struct web *web = request->web;
    json_t *value = NULL;
    pthread_mutex_lock(&web->change_lock);
    if (outcome(request, store_try_open(web->handles.path, LIBMQ_OPEN_EXISTING, &request->store,
                                        &request->cause)) == 0)
        value = make(request);
    if (store_close(request->store, STATUS_OK) != STATUS_OK)
        refuse_as(request, MHD_HTTP_INTERNAL_SERVER_ERROR,
                  "the store did not close cleanly; the output of mqctl web says why");
    pthread_mutex_unlock(&web->change_lock);
    web_sample(web);
    return value;
}

static json_t *run_change(struct request *request, const struct change *change)
{
    if (!request->body)
        return refuse_as(request, MHD_HTTP_METHOD_NOT_ALLOWED, "%s takes a POST", change->path);
    if (request->web->is_read_only)
        return refuse_as(request, MHD_HTTP_FORBIDDEN, "mqctl web was started with --read-only");
    check_fields(request, change->fields);
    const bool is_confirmed = field_switch(request, "confirm");
    if (has_failed(request) ||
        (change->foresee && !is_confirmed && !is_harmless(request, change->foresee)))
        return NULL;
    return make_change(request, change->make);
}

json_t *routes_run(struct request *request, const char *path)
{
    for (size_t i = 0; i < sizeof views / sizeof *views; i++)
        if (strcmp(path, views[i].path) == 0)
            return run_view(request, &views[i]);
    for (size_t i = 0; i < sizeof changes / sizeof *changes; i++)
        if (strcmp(path, changes[i].path) == 0)
            return run_change(request, &changes[i]);
    return refuse_as(request, MHD_HTTP_NOT_FOUND, "there is nothing at %.200s; see mqctl-web(1)",
                     path);
}
