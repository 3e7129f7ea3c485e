/* Whether the store is healthy, by the alerts in libmq-operations(7). */
#include "api.h"

#define ERROR "error"
#define WARNING "warning"
#define NEAR_CAP_PERCENT 80
#define LOW_DISK_PERCENT 5
#define LOW_DISK_BYTES (INT64_C(4) << 30)
#define SLOW_FOLLOWER_MS 5000
#define MAX_NAMED_QUEUES 10

/* A figure that should be 0. With a noun, the message starts with its count. */
struct alert {
    const char *figure;
    const char *level;
    const char *noun;
    const char *message;
};

static const struct alert store_alerts[] = {
    {"halted", ERROR, NULL,
     "The store takes no writes, since its write-ahead log has failed. Check the disk, and then "
     "restart the host."},
    {"journal_halted", ERROR, NULL,
     "No commit, job or transaction can be stored. Check the disk, and then restart the host."},
    {"journal_damaged", ERROR, NULL,
     "Commits or the state of queues are damaged, and retention has stopped. Run mqctl repair."},
    {"halted_partitions", ERROR, "partition", "can't take records. The topic's page says why."},
    {"read_errors", ERROR, "read",
     "of a partition or a queue failed, so some figures are missing. Run mqctl verify."},
    {"failed_records", WARNING, "record",
     "could not be written since the host started. The disk may have been full."},
    {"failed_checkpoints", WARNING, "checkpoint",
     "failed since the host started. No record is at risk, but the disk may be full."},
    {"undelivered_records", WARNING, "record",
     "from other processes could not be delivered. See the topic " LIBMQ_UNDELIVERED_TOPIC "."},
    {"inbox_damaged_files", WARNING, "file", "in the inbox had damage. See libmq-senders(7)."},
    {0},
};

static const struct alert queue_alerts[] = {
    {"dead_jobs", WARNING, "job", "failed for good."},
    {"long_held_jobs", WARNING, "job", "stayed with a worker for over five minutes."},
    {0},
};

/* `queue` is the name of the queue that it concerns, or NULL. */
static json_t *add(json_t *problems, const char *level, json_t *message, json_t *queue)
{
    return document_append(problems, json_pack("{s:s, s:o, s:O*}", "level", level, "message",
                                               message, "queue", queue));
}

static json_t *add_alerts(json_t *problems, const struct alert *alert, const json_t *row,
                          json_t *queue)
{
    for (; alert->figure; alert++) {
        const int64_t count = figure(row, alert->figure);
        if (count > 0)
            problems = add(problems, alert->level,
                           alert->noun ? json_sprintf("%s %s", counted(count, alert->noun).text,
                                                      alert->message)
                                       : json_string(alert->message),
                           queue);
    }
    return problems;
}

static json_t *add_space(json_t *problems, const json_t *store, const json_t *disk)
{
    const int64_t cap = figure(store, "max_bytes");
    const int64_t percent = cap > 0 ? figure(store, "disk_bytes") / (cap / 100) : 0;
    const int64_t free_bytes = figure(disk, "free_bytes");
    if (percent >= NEAR_CAP_PERCENT)
        problems = add(problems, WARNING,
                       json_sprintf("The store uses %d%% of its cap. Producers will wait, or "
                                    "records will be dropped.",
                                    (int)percent),
                       NULL);
    if (free_bytes < figure(disk, "bytes") / 100 * LOW_DISK_PERCENT && free_bytes < LOW_DISK_BYTES)
        problems =
            add(problems, WARNING,
                json_sprintf("The disk has only %d MB free.", (int)(free_bytes / 1000000)), NULL);
    return problems;
}

static json_t *add_replicas(json_t *problems, const struct libmq_replica_info *replica)
{
    if (!replica->is_ready)
        problems = add(problems, WARNING,
                       json_string(replica->role == LIBMQ_LEADER
                                       ? "This leader has yet to take over, and serves nothing."
                                       : "This follower is catching up, and serves nothing."),
                       NULL);
    for (const struct libmq_follower_info *each = replica->followers; each; each = each->next) {
        if (each->is_awaited && (!each->is_connected || each->lag_ms > SLOW_FOLLOWER_MS))
            problems =
                add(problems, ERROR,
                    json_sprintf("The in-sync follower %.8s %s, and every write waits for it.",
                                 each->id, each->is_connected ? "is slow" : "is not connected"),
                    NULL);
        else if (!each->is_awaited && !each->is_caught_up)
            problems = add(problems, WARNING,
                           json_sprintf("The follower %.8s is catching up.", each->id), NULL);
    }
    return problems;
}

static json_t *add_host(json_t *problems, const struct snapshot *snapshot, const json_t *store)
{
    const int64_t waiting = figure(store, "inbox_records");
    if (snapshot->error.code != 0)
        problems = add(problems, ERROR, document_message(snapshot->error.message), NULL);
    if (snapshot->host == HOST_SILENT)
        problems = add(problems, ERROR,
                       json_string("The process that has the store open does not answer. It may "
                                   "be stopped or stuck. These figures come from the files."),
                       NULL);
    if (snapshot->host == HOST_STOPPED && waiting > 0)
        problems = add(problems, WARNING,
                       json_sprintf("No host is running to take in %s from other processes.",
                                    counted(waiting, "record").text),
                       NULL);
    return problems;
}

json_t *find_problems(const struct snapshot *snapshot, const json_t *disk,
                      const struct libmq_replica_info *replica)
{
    const json_t *store = json_object_get(snapshot->rows[SCOPE_STORE], "");
    json_t *queues = snapshot->rows[SCOPE_QUEUE];
    json_t *problems = add_host(json_array(), snapshot, store);
    problems = add_space(add_alerts(problems, store_alerts, store, NULL), store, disk);
    if (replica)
        problems = add_replicas(problems, replica);
    const size_t most = json_array_size(problems) + MAX_NAMED_QUEUES;
    for (void *at = json_object_iter(queues); at && json_array_size(problems) < most;
         at = json_object_iter_next(queues, at)) {
        const json_t *row = json_object_iter_value(at);
        problems = add_alerts(problems, queue_alerts, row, json_object_get(row, "name"));
    }
    return problems;
}
