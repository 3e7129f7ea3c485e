#include "../../mqctl/exposition.h"
#include "../../mqctl/moment.h"
#include "api.h"

#include <string.h>
#include <sys/statvfs.h>

static json_t *describe_disk(const char *path)
{
    struct statvfs disk;
    if (statvfs(path, &disk) != 0 || disk.f_blocks == 0)
        return json_null();
    return json_pack("{s:I, s:I}", "bytes", (json_int_t)disk.f_blocks * (json_int_t)disk.f_frsize,
                     "free_bytes", (json_int_t)disk.f_bavail * (json_int_t)disk.f_frsize);
}

/* clang-format off */
static json_t *describe_replica(const struct libmq_replica_info *replica)
{
    if (!replica || replica->role == LIBMQ_STANDALONE)
        return json_null();
    json_t *followers = json_array();
    for (const struct libmq_follower_info *each = replica->followers; each; each = each->next)
        followers = document_append(followers,
                                    json_pack("{s:s, s:b, s:b, s:b, s:I, s:o}",
                                              "id", each->id,
                                              "connected", each->is_connected,
                                              "in_sync", each->is_awaited,
                                              "caught_up", each->is_caught_up,
                                              "lag", (json_int_t)each->lag,
                                              "lag_ms", document_number(each->lag_ms)));
    return json_pack("{s:s, s:b, s:s, s:I, s:I, s:o}",
                     "role", replica->role == LIBMQ_LEADER ? "leader" : "follower",
                     "ready", replica->is_ready,
                     "id", replica->id,
                     "epoch", (json_int_t)replica->epoch,
                     "committed_update", (json_int_t)replica->committed_update,
                     "followers", followers);
}

json_t *show_overview(struct request *request)
{
    static const char *const hosts[] = {[HOST_RUNNING] = "running", [HOST_STOPPED] = "stopped",
                                        [HOST_SILENT] = "silent", [HOST_UNREACHABLE] = "unreachable"};
    const struct web *web = request->web;
    struct snapshot *snapshot = web_snapshot(request->web);
    json_t *metrics = json_object_get(snapshot->rows[SCOPE_STORE], "");
    struct libmq_replica_info *replica = NULL;
    if (figure(metrics, "replica_epoch") > 0 || figure(metrics, "replica_role") > LIBMQ_STANDALONE)
        outcome(request, libmq_replica_describe(request->store, &replica, &request->cause));
    json_t *disk = describe_disk(web->handles.path);
    json_t *problems = find_problems(snapshot, disk, replica);
    json_t *object = json_pack("{s:o, s:s, s:b, s:s, s:I, s:b, s:o, s:o, s:I, s:o, s:o}",
                               "store", document_path(web->handles.path),
                               "version", libmq_version(),
                               "read_only", web->is_read_only,
                               "host", hosts[snapshot->host],
                               "age_ms", (json_int_t)(clock_ms(CLOCK_MONOTONIC) - snapshot->taken_ms),
                               "healthy", json_array_size(problems) == 0,
                               "problems", problems,
                               "metrics", metrics ? json_incref(metrics) : json_object(),
                               "queues", (json_int_t)json_object_size(snapshot->rows[SCOPE_QUEUE]),
                               "disk", disk,
                               "replica", describe_replica(replica));
    libmq_free(replica);
    snapshot_drop(snapshot);
    return object;
}
/* clang-format on */

json_t *show_history(struct request *request)
{
    struct web *web = request->web;
    enum scope scope = SCOPE_QUEUE;
    const char *name = NULL;
    while (scope > SCOPE_STORE && !(name = parameter_text(request, scope_names[scope])))
        scope--;
    pthread_mutex_lock(&web->lock);
    json_t *history = history_describe(&web->history, scope, name ? name : "");
    pthread_mutex_unlock(&web->lock);
    return history;
}

json_t *show_metrics(struct request *request)
{
    const char *prefixes = parameter_text(request, "prefixes");
    struct libmq_metric *metrics;
    if (has_failed(request) ||
        outcome(request,
                libmq_metrics_select(request->store, prefixes, &metrics, &request->cause)) != 0)
        return NULL;
    FILE *stream = open_memstream(&request->bytes, &request->size);
    const bool is_printed = stream && exposition_print(stream, metrics) == STATUS_OK;
    if (!stream || fclose(stream) != 0 || !is_printed)
        refuse_as(request, MHD_HTTP_INTERNAL_SERVER_ERROR, "out of memory");
    request->content_type = "text/plain; version=0.0.4; charset=utf-8";
    libmq_free(metrics);
    return NULL;
}
