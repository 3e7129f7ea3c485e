/* Listing metrics. A partition's figures are summed for its topic, and for the store. */
#include "store/private.h"

#include "base/map.h"

#include <assert.h>
#include <stdio.h>

enum figure {
    PRODUCED,
    RECORDS,
    REMOVED,
    FIRST_CAUSE,
    BYTES = FIRST_CAUSE + LMQ_CAUSES,
    DISK_BYTES,
    SEGMENTS,
    UNSYNCED,
    HALTED,
    APPENDED_RECORDS,
    APPENDED_BYTES,
    FAILED_RECORDS,
    READ_BYTES,
    WRITES,
    SYNCS,
    SYNC_TIME,
    SYNC_P50,
    SYNC_P99,
    SYNC_P999,
    SYNC_MAX,
    FIGURES
};

struct meaning {
    const char *name;
    enum libmq_metric_kind kind;
    bool needs_writer;
    const char *help;
};

static const struct meaning meanings[FIGURES] = {
    [PRODUCED] = {"produced_records", LIBMQ_COUNTER, false,
                  "Records ever stored: those held and those removed"},
    [RECORDS] = {"records", LIBMQ_GAUGE, false, "Records held"},
    [REMOVED] = {"removed_records", LIBMQ_COUNTER, false,
                 "Records expired, dropped, trimmed or compacted"},
    [FIRST_CAUSE + LMQ_EXPIRED] = {"expired_records", LIBMQ_COUNTER, false,
                                   "Records removed by retention, or from memory once polled"},
    [FIRST_CAUSE +
        LMQ_DROPPED] = {"dropped_records", LIBMQ_COUNTER, false, "Records dropped to make room"},
    [FIRST_CAUSE +
        LMQ_TRIMMED] = {"trimmed_records", LIBMQ_COUNTER, false, "Records deleted on request"},
    [FIRST_CAUSE + LMQ_COMPACTED] = {"compacted_records", LIBMQ_COUNTER, false,
                                     "Records removed by compaction"},
    [DISK_BYTES] = {"disk_bytes", LIBMQ_GAUGE, false, "Bytes of the disk, as a cap counts them"},
    [BYTES] = {"bytes", LIBMQ_GAUGE, false, "Bytes of batches held"},
    [SEGMENTS] = {"segments", LIBMQ_GAUGE, false, "Segment files"},
    [UNSYNCED] = {"unsynced_records", LIBMQ_GAUGE, true,
                  "Buffered records that a power cut would take"},
    [HALTED] = {"halted_partitions", LIBMQ_GAUGE, true, "Partitions that take no records"},
    [APPENDED_RECORDS] = {"appended_records", LIBMQ_COUNTER, true, "Records acknowledged"},
    [APPENDED_BYTES] = {"appended_bytes", LIBMQ_COUNTER, true, "Bytes of batches acknowledged"},
    [FAILED_RECORDS] = {"failed_records", LIBMQ_COUNTER, true, "Records accepted that then failed"},
    [READ_BYTES] = {"read_bytes", LIBMQ_COUNTER, true, "Bytes given to consumers and slices"},
    [WRITES] = {"writes", LIBMQ_COUNTER, true,
                "Writes to segments; for the store, also to the write-ahead log"},
    [SYNCS] = {"syncs", LIBMQ_COUNTER, true,
               "Syncs of segments; for the store, also of the write-ahead log"},
    [SYNC_TIME] = {"sync_microseconds", LIBMQ_COUNTER, true, "Time of all those syncs together"},
    [SYNC_P50] = {"sync_p50_microseconds", LIBMQ_GAUGE, true, "Median time of a sync"},
    [SYNC_P99] = {"sync_p99_microseconds", LIBMQ_GAUGE, true,
                  "99th percentile of the time of a sync"},
    [SYNC_P999] = {"sync_p999_microseconds", LIBMQ_GAUGE, true,
                   "99.9th percentile of the time of a sync"},
    [SYNC_MAX] = {"sync_max_microseconds", LIBMQ_GAUGE, true, "Longest time of a sync"},
};

struct sum {
    int64_t figures[FIGURES];
    struct lmq_histogram sync_us;
    bool is_stale; /* a partition in it could not be read */
};

struct labels {
    const char *scope;
    const char *topic;
    int32_t partition;
    const char *group;
    const char *queue;
};

/* Metrics are made by subject, but listed by name. So each name has a chain. These are the first
 * chains of each scope. */
enum {
    AT_STORE = 0,
    AT_TOPIC = FIGURES + 27,
    AT_PARTITION = AT_TOPIC + FIGURES + 3,
    AT_GROUP = AT_PARTITION + FIGURES + 3,
    AT_QUEUE = AT_GROUP + 5,
    MAX_NAMES = AT_QUEUE + 15
};

#define MAX_NAME_BYTES 48

enum choice {
    UNDECIDED,
    CHOSEN,
    LEFT_OUT
};

struct listing {
    const struct libmq_store *store;
    const char *prefixes; /* or NULL for all metrics */
    char names[MAX_NAMES][MAX_NAME_BYTES];
    enum choice choices[MAX_NAMES];
    struct lmq_chain chains[MAX_NAMES];
    size_t next;                /* the chain of the next metric */
    bool is_stale;              /* the next metrics rest on something that could not be read */
    struct lmq_map unread_logs; /* by address; the journal's stands for the catalogue too */
    int64_t read_errors;
    struct lmq_inbox_counts inbox;
    bool inbox_is_unread;
    struct libmq_replica_info *replica;
    bool is_unready; /* a replica that is catching up or taking over has nothing to read */
};

/* Whether a prefix starts `name`. With `is_partial`, a prefix may also go on past its end. */
static bool is_chosen(const char *prefixes, const char *name, bool is_partial)
{
    static const char separators[] = ", ";
    if (!prefixes)
        return true;
    for (size_t size; *(prefixes += strspn(prefixes, separators)); prefixes += size) {
        size = strcspn(prefixes, separators);
        if (strncmp(prefixes, name, is_partial ? LMQ_MIN(size, strlen(name)) : size) == 0)
            return true;
    }
    return false;
}

static void add(struct listing *listing, const struct labels *labels, const struct meaning *meaning,
                int64_t value)
{
    const size_t number = listing->next++;
    struct lmq_chain *chain = &listing->chains[number];
    char *name = listing->names[number];
    if (listing->choices[number] == UNDECIDED) {
        snprintf(name, MAX_NAME_BYTES, "%s_%s", labels->scope, meaning->name);
        listing->choices[number] = is_chosen(listing->prefixes, name, false) ? CHOSEN : LEFT_OUT;
    }
    if (listing->choices[number] == LEFT_OUT)
        return;
    struct libmq_metric *metric = lmq_chain_add(
        chain, sizeof *metric,
        strlen(name) + strlen(labels->topic) + strlen(labels->group) + strlen(labels->queue) + 4);
    if (!metric)
        return;
    metric->name = lmq_chain_text(chain, name);
    metric->topic = lmq_chain_text(chain, labels->topic);
    metric->group = lmq_chain_text(chain, labels->group);
    metric->queue = lmq_chain_text(chain, labels->queue);
    metric->partition = labels->partition;
    metric->help = meaning->help;
    metric->kind = meaning->kind;
    metric->known = !listing->is_stale &&
                    (!meaning->needs_writer || !lmq_runtime_is_read_only(listing->store->runtime));
    metric->value = metric->known ? value : 0;
}

static void add_gauge(struct listing *listing, const struct labels *labels, const char *name,
                      bool needs_writer, int64_t value, const char *help)
{
    add(listing, labels, &(struct meaning){name, LIBMQ_GAUGE, needs_writer, help}, value);
}

static void add_sum(struct listing *listing, const struct labels *labels, struct sum *sum,
                    bool in_memory)
{
    sum->figures[SYNC_TIME] = sum->sync_us.total;
    sum->figures[SYNC_P50] = lmq_histogram_quantile(&sum->sync_us, 500);
    sum->figures[SYNC_P99] = lmq_histogram_quantile(&sum->sync_us, 990);
    sum->figures[SYNC_P999] = lmq_histogram_quantile(&sum->sync_us, 999);
    sum->figures[SYNC_MAX] = sum->sync_us.max;
    listing->is_stale = sum->is_stale;
    for (size_t i = 0; i < FIGURES; i++) {
        struct meaning meaning = meanings[i];
        meaning.needs_writer |= in_memory;
        /* A stored count goes with its topic, so the store's sum is lower after the next open. */
        if (!*labels->topic && !meaning.needs_writer)
            meaning.kind = LIBMQ_GAUGE;
        add(listing, labels, &meaning, sum->figures[i]);
    }
    listing->is_stale = false;
}

static void count_counters(struct sum *sum, const struct lmq_log_counters *counters)
{
    sum->figures[APPENDED_RECORDS] += counters->records;
    sum->figures[APPENDED_BYTES] += counters->bytes;
    sum->figures[FAILED_RECORDS] += counters->failed_records;
    sum->figures[READ_BYTES] += counters->bytes_read;
    sum->figures[WRITES] += counters->writes;
    sum->figures[SYNCS] += counters->syncs;
    lmq_histogram_merge(&sum->sync_us, &counters->sync_us);
}

/* Offsets can be near the end of their range, and their sum past it. */
static void count(struct sum *sum, size_t figure, int64_t more)
{
    sum->figures[figure] = (int64_t)((uint64_t)sum->figures[figure] + (uint64_t)more);
}

static void count_removed(struct sum *sum, const int64_t removed[LMQ_CAUSES])
{
    for (size_t i = 0; i < LMQ_CAUSES; i++) {
        count(sum, FIRST_CAUSE + i, removed[i]);
        count(sum, REMOVED, removed[i]);
    }
}

LMQ_LOCKED static void count_log(struct sum *sum, const struct lmq_log *log)
{
    count(sum, PRODUCED, lmq_log_high_watermark(log));
    count(sum, RECORDS, lmq_log_records(log));
    count_removed(sum, lmq_log_removed(log));
    sum->figures[DISK_BYTES] += lmq_usage_stored(lmq_log_usage(log));
    sum->figures[BYTES] += lmq_log_bytes(log);
    sum->figures[SEGMENTS] += (int64_t)lmq_log_segment_count(log);
    sum->figures[UNSYNCED] +=
        lmq_log_memory(log) ? 0 : lmq_log_records_from(log, lmq_log_synced_end(log));
    sum->figures[HALTED] += lmq_log_problem(log) != LMQ_PROBLEM_NONE;
    count_counters(sum, lmq_log_counters(log));
}

static bool is_unread(const struct listing *listing, const struct lmq_log *log)
{
    return listing->is_unready || lmq_map_get(&listing->unread_logs, (uintptr_t)log);
}

LMQ_LOCKED static void list_partition(struct listing *listing, const struct lmq_log *log)
{
    const bool in_memory = lmq_log_memory(log);
    const struct labels labels = {"partition", lmq_log_topic(log), lmq_log_partition(log), "", ""};
    struct sum sum = {.is_stale = is_unread(listing, log)};
    count_log(&sum, log);
    listing->is_stale = sum.is_stale;
    listing->next = AT_PARTITION;
    add_gauge(listing, &labels, "start_offset", in_memory, lmq_log_start(log),
              "Offset of the earliest record held");
    add_gauge(listing, &labels, "end_offset", in_memory, lmq_log_high_watermark(log),
              "Offset of the next record");
    add_gauge(listing, &labels, "stable_offset", in_memory, lmq_log_end(log, LIBMQ_READ_COMMITTED),
              "Where the oldest unfinished transaction starts, or else the end");
    add_sum(listing, &labels, &sum, in_memory);
}

LMQ_LOCKED static void list_topic(struct listing *listing, const struct lmq_topic *topic,
                                  struct sum *of_store)
{
    const bool in_memory = lmq_entry_is_in_memory(lmq_topic_entry(topic));
    const bool lists_partitions = is_chosen(listing->prefixes, "partition_", true);
    struct sum of_topic = {0};
    for (int32_t i = 0; i < lmq_topic_partitions(topic); i++) {
        const struct lmq_log *log = lmq_topic_log(topic, i);
        count_log(&of_topic, log);
        of_topic.is_stale |= is_unread(listing, log);
        if (lists_partitions)
            list_partition(listing, log);
    }
    for (size_t i = 0; i < FIGURES; i++)
        count(of_store, i, of_topic.figures[i]);
    lmq_histogram_merge(&of_store->sync_us, &of_topic.sync_us);
    of_store->is_stale |= of_topic.is_stale;
    const struct labels labels = {"topic", lmq_topic_name(topic), -1, "", ""};
    listing->next = AT_TOPIC;
    add_gauge(listing, &labels, "partitions", false, lmq_topic_partitions(topic), "Partitions");
    const struct lmq_memory *memory = lmq_topic_memory(topic);
    add_gauge(listing, &labels, "memory_bytes", true,
              memory ? (int64_t)lmq_budget_used(lmq_memory_budget(memory)) : 0,
              "Of a memory topic's bound, in use");
    add_gauge(listing, &labels, "max_bytes", false, lmq_account_cap(lmq_topic_account(topic)),
              "The size limit in bytes, or 0 for none");
    of_topic.figures[DISK_BYTES] = lmq_account_used(lmq_topic_account(topic));
    add_sum(listing, &labels, &of_topic, in_memory);
}

LMQ_LOCKED static void list_group(struct listing *listing, const struct lmq_group *group)
{
    const bool has_commits = !is_unread(listing, lmq_journal_log(listing->store->journal));
    bool has_total = has_commits;
    int64_t total_lag = 0;
    for (size_t i = 0; i < lmq_group_topics(group)->count; i++) {
        const struct lmq_group_topic *group_topic = lmq_table_item(lmq_group_topics(group), i);
        const struct lmq_topic *topic =
            lmq_catalogue_find_id(listing->store->catalogue, lmq_group_topic_id(group_topic));
        for (int32_t k = 0; topic && k < lmq_topic_partitions(topic); k++) {
            const int64_t lag = lmq_log_backlog(
                lmq_topic_log(topic, k), LIBMQ_READ_COMMITTED,
                k < lmq_group_topic_partition_count(group_topic)
                    ? lmq_group_partition_committed(lmq_group_topic_partition(group_topic, k))
                    : 0);
            listing->next = AT_GROUP + 4;
            listing->is_stale = !has_commits || is_unread(listing, lmq_topic_log(topic, k));
            has_total = has_total && !listing->is_stale;
            add_gauge(
                listing,
                &(struct labels){"group", lmq_topic_name(topic), k, lmq_group_name(group), ""},
                "partition_lag_records", false, lag,
                "Records after the group's commit on one partition");
            total_lag += lag;
        }
    }
    const struct labels labels = {"group", "", -1, lmq_group_name(group), ""};
    listing->next = AT_GROUP;
    listing->is_stale = !has_total;
    add_gauge(listing, &labels, "members", true, lmq_group_members(group),
              "Consumers open in the group");
    add(listing, &labels,
        &(struct meaning){"rebalances", LIBMQ_COUNTER, true,
                          "Changes to the subscribers or partitions of a topic"},
        lmq_group_rebalances(group));
    add(listing, &labels, &(struct meaning){"commits", LIBMQ_COUNTER, true, "Offsets committed"},
        lmq_group_commits(group));
    add_gauge(listing, &labels, "lag_records", false, total_lag,
              "Records after the group's commits");
    listing->is_stale = false;
}

static void list_queue(void *context, const struct libmq_queue_info *queue, bool is_current)
{
    struct listing *listing = context;
    const struct labels labels = {"queue", queue->topic, -1, "", queue->name};
    const struct {
        struct meaning meaning;
        int64_t value;
        bool needs_records; /* it is right only if the queue has looked at them all */
    } rows[MAX_NAMES - AT_QUEUE] = {
        {{"ready_jobs", LIBMQ_GAUGE, false, "Jobs that wait for a worker"}, queue->ready, true},
        {{"leased_jobs", LIBMQ_GAUGE, false, "Jobs that workers hold"}, queue->leased, false},
        {{"long_held_jobs", LIBMQ_GAUGE, false, "Jobs that have been held for over five minutes"},
         queue->long_held,
         false},
        {{"delayed_jobs", LIBMQ_GAUGE, false, "Jobs that are not due yet"}, queue->delayed, true},
        {{"dead_jobs", LIBMQ_GAUGE, false, "Dead jobs that the queue holds"}, queue->dead, false},
        {{"completed_jobs", LIBMQ_COUNTER, false, "Jobs acknowledged"}, queue->completed, false},
        {{"dead_lettered_jobs", LIBMQ_COUNTER, false, "Jobs moved to the dead-letter topic"},
         queue->dead_lettered,
         false},
        {{"expired_jobs", LIBMQ_COUNTER, false, "Jobs whose time to live ran out"},
         queue->expired,
         true},
        {{"duplicate_jobs", LIBMQ_COUNTER, false, "Records dropped for their ids"},
         queue->duplicates,
         true},
        {{"forgotten_ids", LIBMQ_COUNTER, true, "Ids forgotten before their time"},
         queue->forgotten_ids,
         false},
        {{"lost_jobs", LIBMQ_COUNTER, false, "Jobs whose records were dropped or damaged"},
         queue->lost,
         true},
        {{"unmatched_records", LIBMQ_COUNTER, false, "Records of its topic that no queue took"},
         queue->unmatched,
         true},
        {{"cancelled_jobs", LIBMQ_COUNTER, false, "Jobs cancelled, purged or discarded"},
         queue->cancelled,
         false},
        {{"oldest_ready_age_milliseconds", LIBMQ_GAUGE, false,
          "How long the oldest ready job has been ready"},
         queue->oldest_ready_ms,
         true},
        {{"paused", LIBMQ_GAUGE, false, "1 if the queue hands out no jobs"}, queue->paused, false},
    };
    listing->next = AT_QUEUE;
    listing->read_errors += !is_current;
    for (size_t i = 0; i < LMQ_COUNT(rows); i++) {
        listing->is_stale = !is_current && rows[i].needs_records;
        add(listing, &labels, &rows[i].meaning, rows[i].value);
    }
    listing->is_stale = false;
}

LMQ_LOCKED static void list_inbox(struct listing *listing, const struct labels *labels)
{
    const struct lmq_topic *topic =
        lmq_catalogue_find(listing->store->catalogue, LIBMQ_UNDELIVERED_TOPIC);
    int64_t undelivered = 0;
    for (int32_t i = 0; topic && i < lmq_topic_partitions(topic); i++)
        undelivered += lmq_log_records(lmq_topic_log(topic, i));
    add_gauge(listing, labels, "undelivered_records", false, undelivered,
              "Records from other processes that their topics refused");
    listing->is_stale = listing->inbox_is_unread;
    add_gauge(listing, labels, "inbox_records", false, listing->inbox.records,
              "Records from other processes that wait to be taken in");
    add_gauge(listing, labels, "inbox_bytes", false, listing->inbox.bytes,
              "Bytes of the inbox's files");
    add_gauge(listing, labels, "inbox_damaged_files", false, listing->inbox.damaged,
              "Files of damaged bytes that were set aside in the inbox");
    listing->is_stale = false;
}

/* Only a leader knows the followers, and a read-only store can't tell whether it has one beside it.
 */
static void list_followers(struct listing *listing, const struct labels *labels)
{
    int64_t in_sync = 1;
    int64_t connected = 0;
    int64_t lag = 0;
    int64_t lag_ms = 0;
    bool has_lag_ms = true;
    for (const struct libmq_follower_info *each = listing->replica->followers; each;
         each = each->next) {
        in_sync += each->is_awaited;
        connected += each->is_connected;
        lag = LMQ_MAX(lag, each->lag);
        if (each->is_awaited) {
            lag_ms = LMQ_MAX(lag_ms, each->lag_ms);
            has_lag_ms &= each->lag_ms >= 0;
        }
    }
    listing->is_stale = listing->replica->role == LIBMQ_FOLLOWER;
    add_gauge(listing, labels, "in_sync_replicas", false, in_sync,
              "Replicas that a commit waits for, counting the leader");
    add_gauge(listing, labels, "connected_followers", false, connected,
              "Followers that have a stream");
    add_gauge(listing, labels, "follower_lag_updates", false, lag,
              "Updates that the slowest follower has yet to confirm");
    listing->is_stale |= !has_lag_ms;
    add_gauge(listing, labels, "in_sync_lag_milliseconds", false, lag_ms,
              "Age of the oldest update that an in-sync follower has yet to confirm");
    listing->is_stale = false;
}

static void list_replica(struct listing *listing, const struct labels *labels)
{
    const struct libmq_replica_info *replica = listing->replica;
    add_gauge(listing, labels, "replica_role", replica->role != LIBMQ_STANDALONE, replica->role,
              "1 for a standalone store, 2 for a follower, 3 for a leader");
    add_gauge(listing, labels, "replica_ready", false, replica->is_ready,
              "0 while a follower catches up or a leader takes over");
    add_gauge(listing, labels, "replica_epoch", false, replica->epoch,
              "The highest epoch promised or led");
    add_gauge(listing, labels, "replica_last_update", false, replica->last_update,
              "Number of the last update held");
    add_gauge(listing, labels, "replica_committed_update", false, replica->committed_update,
              "Number of the last update committed");
    list_followers(listing, labels);
}

LMQ_LOCKED static void list_store(struct listing *listing, struct libmq_store *store)
{
    const struct lmq_table *topics = lmq_catalogue_topics(store->catalogue);
    const struct lmq_table *groups = lmq_groups_by_name(store->groups);
    static const struct labels labels = {"store", "", -1, "", ""};
    struct sum sum = {.is_stale = listing->is_unready};
    int64_t topic_count = 0;
    const struct lmq_committer_status wal = lmq_committer_status(store->committer);
    count_counters(&sum, &store->of_deleted_topics);
    count_counters(&sum, wal.counters);
    count_removed(&sum, store->removed_from_deleted_topics);
    count(&sum, PRODUCED, sum.figures[REMOVED]);
    for (size_t i = 0; i < topics->count; i++) {
        if (lmq_topic_exists(lmq_table_item(topics, i))) {
            list_topic(listing, lmq_table_item(topics, i), &sum);
            topic_count++;
        }
    }
    for (size_t i = 0; i < groups->count; i++)
        list_group(listing, lmq_table_item(groups, i));
    listing->next = AT_STORE;
    add_gauge(listing, &labels, "topics", false, topic_count, "Topics");
    add_gauge(listing, &labels, "groups", false, (int64_t)groups->count,
              "Groups with a member or a commit");
    add_gauge(listing, &labels, "memory_bytes", true,
              (int64_t)lmq_budget_used(lmq_space_budget(store->space)),
              "Bytes of the memory budget in use");
    add_gauge(listing, &labels, "memory_limit_bytes", true,
              (int64_t)lmq_budget_limit(lmq_space_budget(store->space)), "The memory budget");
    add_gauge(listing, &labels, "open_files", true, lmq_disk_open_files(store->disk),
              "Descriptors on segments");
    add_gauge(listing, &labels, "io_uring", true,
              lmq_runtime_backend(store->runtime, NULL) == LIBMQ_BACKEND_URING,
              "1 if io_uring is in use");
    add_gauge(listing, &labels, "max_bytes", false, lmq_space_cap(store->space),
              "The size limit in bytes, or 0 for none");
    add_gauge(listing, &labels, "read_errors", false, listing->read_errors,
              "Partitions and queues that could not be read for this listing");
    add_gauge(listing, &labels, "wal_bytes", true, wal.wal_bytes,
              "Bytes of the write-ahead log that an open after a crash would replay");
    add(listing, &labels,
        &(struct meaning){"checkpoints", LIBMQ_COUNTER, true, "Checkpoints saved"},
        (int64_t)wal.checkpoints);
    add(listing, &labels,
        &(struct meaning){"failed_checkpoints", LIBMQ_COUNTER, true, "Checkpoints that failed"},
        (int64_t)wal.failed_checkpoints);
    add_gauge(listing, &labels, "halted", true, wal.is_halted,
              "1 if the store takes no writes until it is reopened");
    const struct lmq_log *journal = lmq_journal_log(store->journal);
    const bool is_halted = journal && lmq_log_problem(journal);
    add_gauge(listing, &labels, "journal_halted", true, is_halted,
              "1 if no commit, job or transaction can be stored");
    sum.figures[HALTED] += is_halted;
    add_gauge(listing, &labels, "journal_damaged", true, lmq_journal_is_damaged(store->journal),
              "1 if no record is removed until a repair");
    list_inbox(listing, &labels);
    list_replica(listing, &labels);
    sum.figures[DISK_BYTES] = lmq_account_used(lmq_space_account(store->space));
    add_sum(listing, &labels, &sum, false);
    assert(listing->next == AT_TOPIC);
}

/* Returns 0 after a failure to read, which costs only the metrics that rest on that log. */
LMQ_LOCKED static int tolerate(struct listing *listing, const struct lmq_log *log, int rc,
                               const struct libmq_error *failure, struct libmq_error *err)
{
    if (rc == LIBMQ_ENOMEM || rc == LIBMQ_ECLOSED)
        return lmq_error_copy(err, failure);
    if (rc == 0 || is_unread(listing, log))
        return 0;
    if (!lmq_map_reserve(&listing->unread_logs))
        return lmq_fail_memory(err);
    lmq_map_set(&listing->unread_logs, (uintptr_t)log, 1);
    listing->read_errors++;
    lmq_notice(lmq_log_runtime(log), LIBMQ_LOG_WARNING, "some metrics are not known: %s",
               failure->message);
    return 0;
}

LMQ_MAY_UNLOCK static void count_inbox(struct listing *listing, struct libmq_store *store)
{
    if (lmq_runtime_is_diskless(store->runtime))
        return;
    lmq_unlock(store->runtime);
    listing->inbox_is_unread =
        lmq_inbox_count(store->runtime, &store->inbox_positions, &listing->inbox, NULL) != 0;
    lmq_lock(store->runtime);
    listing->read_errors += listing->inbox_is_unread;
}

/* Lists the queues, and brings a read-only store up to date for the other metrics. */
LMQ_MAY_UNLOCK static int read_store(struct listing *listing, struct libmq_store *store,
                                     struct libmq_error *err)
{
    const struct lmq_table *topics = lmq_catalogue_topics(store->catalogue);
    const struct lmq_log *journal = lmq_journal_log(store->journal);
    struct libmq_error failure;
    listing->is_unready =
        lmq_runtime_is_read_only(store->runtime)
            ? listing->replica->role == LIBMQ_FOLLOWER && !listing->replica->is_ready
            : lmq_check_serving(store, NULL) != 0;
    listing->inbox_is_unread = listing->is_unready;
    if (listing->is_unready)
        return 0;
    int rc =
        tolerate(listing, journal,
                 store->queue_hooks->measure(store, list_queue, listing, &failure), &failure, err);
    if (rc == 0)
        rc = tolerate(listing, journal, lmq_follow_journal(store, &failure), &failure, err);
    count_inbox(listing, store);
    for (size_t i = 0; rc == 0 && i < topics->count; i++) {
        struct lmq_topic *topic = lmq_table_item(topics, i);
        lmq_topic_hold(topic);
        for (int32_t k = 0; rc == 0 && lmq_topic_exists(topic) && k < lmq_topic_partitions(topic);
             k++) {
            struct lmq_log *log = lmq_topic_log(topic, k);
            rc = tolerate(listing, log, lmq_follow_log(store, log, &failure), &failure, err);
        }
        lmq_topic_drop(topic);
    }
    return rc;
}

int libmq_metrics_select(struct libmq_store *store, const char *prefixes,
                         struct libmq_metric **metrics, struct libmq_error *err)
{
    if (!metrics)
        return lmq_fail_null(err, "metrics");
    *metrics = NULL;
    if (lmq_is_sender(store))
        return lmq_ask_for_list(
            store, &(struct lmq_call){.kind = LMQ_CALL_METRICS, .name = prefixes}, metrics, err);
    int rc = lmq_enter(store, err);
    if (rc != 0)
        return rc;
    struct listing listing = {.store = store, .prefixes = prefixes};
    struct lmq_chain all = {0};
    rc = lmq_store_describe_replica(store, &listing.replica, err);
    if (rc == 0 && (rc = read_store(&listing, store, err)) == 0)
        list_store(&listing, store);
    libmq_free(listing.replica);
    lmq_map_free(&listing.unread_logs);
    for (size_t i = 0; i < MAX_NAMES; i++)
        lmq_chain_join(&all, &listing.chains[i]);
    return lmq_leave(store, lmq_chain_finish(&all, rc, metrics, err));
}

int libmq_metrics(struct libmq_store *store, struct libmq_metric **metrics, struct libmq_error *err)
{
    return libmq_metrics_select(store, NULL, metrics, err);
}
