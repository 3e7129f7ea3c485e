/* Creating, growing and deleting topics. Each change is one frame of the write-ahead log. A
 * partition has no directory until it has something to hold, so only a deletion takes more:
 *
 *   store "no partitions, N directories"; remove those; store that the topic is gone
 */
#include "topic/private.h"

#include <errno.h>

/* A new partition waits this long for the oldest records of other topics to be dropped. */
#define ROOM_TIMEOUT_MS 30000

struct entry_write {
    struct lmq_topic_write write;
    struct lmq_catalogue *catalogue;
    struct lmq_topic *topic;
    struct lmq_entry copy; /* which has its own bytes until the topic takes them */
};

LMQ_LOCKED static void on_stored(struct lmq_topic_write *write)
{
    struct entry_write *change = LMQ_OWNER(write, struct entry_write, write);
    lmq_topic_set_stored(change->topic, &change->copy, change->catalogue->space);
    change->copy.notes = change->copy.moves = (struct libmq_bytes){0};
    lmq_catalogue_touch(change->catalogue);
}

LMQ_UNLOCKED static int save_as(struct lmq_catalogue *catalogue, struct lmq_topic *topic,
                                const struct lmq_entry *entry, struct libmq_error *err)
{
    struct entry_write change = {
        {.entry = &change.copy, .stored = on_stored}, catalogue, topic, *entry};
    int rc = 0;
    if (!lmq_entry_copy_bytes(&change.copy))
        return lmq_fail_memory(err);
    lmq_lock(catalogue->runtime);
    if (lmq_runtime_is_diskless(catalogue->runtime))
        on_stored(&change.write);
    else
        rc = lmq_committer_change_topic(catalogue->committer, &change.write, err);
    lmq_unlock(catalogue->runtime);
    lmq_entry_free_bytes(&change.copy);
    return rc;
}

/* Removes the directories that an intent names, then the intent, then a topic with nothing left. */
LMQ_UNLOCKED static int sweep(struct lmq_catalogue *catalogue, struct lmq_topic *topic,
                              struct libmq_error *err)
{
    struct lmq_io *io = catalogue->io;
    struct lmq_entry entry = topic->stored;
    int rc = 0;
    if (entry.directories > entry.partitions && lmq_entry_is_in_memory(&entry)) {
        entry.directories = entry.partitions;
        rc = save_as(catalogue, topic, &entry, err);
    } else if (entry.directories > entry.partitions) {
        for (; rc == 0 && entry.directories > entry.partitions; entry.directories--)
            rc = lmq_partition_remove(io, catalogue->space, entry.name,
                                      &(struct lmq_identity){entry.id, entry.directories - 1},
                                      entry.deleting ? LMQ_REMOVE_IF_OURS : LMQ_REMOVE_IF_EMPTY,
                                      err);
        if (rc == 0)
            rc = lmq_directory_sync(io, ".", LMQ_SYNC_SWEEP, err);
        if (rc == 0)
            rc = save_as(catalogue, topic, &entry, err);
    }
    if (rc == 0 && entry.partitions == 0)
        lmq_catalogue_remove(catalogue, topic);
    return rc;
}

static int check_directories_are_free(const struct lmq_catalogue *catalogue,
                                      const struct lmq_entry *wanted, int32_t first,
                                      struct libmq_error *err)
{
    struct lmq_io *io = catalogue->io;
    for (int32_t i = first; i < wanted->partitions; i++) {
        const struct lmq_path directory = lmq_partition_directory(wanted->name, i);
        const int64_t size = io->size(io, directory.text);
        if (size >= 0)
            return lmq_fail(err, LIBMQ_EEXIST,
                            "the store has a \"%s\" that its catalogue does not list; restore the "
                            "catalogue that does, or move it away",
                            directory.text);
        if (size != -ENOENT)
            return lmq_io_check(size, "look for", directory.text, err);
    }
    return 0;
}

/* Waits for the room that new partitions or notes take, and claims it. */
LMQ_UNLOCKED static int claim_room(const struct lmq_catalogue *catalogue, struct lmq_log *first,
                                   int64_t claim, const char *what, struct libmq_error *err)
{
    struct lmq_usage *usage = lmq_log_usage(first);
    struct lmq_runtime *runtime = catalogue->runtime;
    int rc = lmq_reserve_refill(catalogue->space, err);
    if (rc != 0)
        return rc;
    pthread_cond_t cond;
    lmq_cond_init(&cond);
    lmq_lock(runtime);
    /* A follower can't refuse a committed change, and may have yet to hear of the records that its
     * leader dropped for it. Waiting for room that can never be made would drop all the records of
     * other topics. */
    if (!lmq_runtime_is_passive(runtime))
        rc = lmq_usage_could_fit(usage, claim)
                 ? lmq_usage_await_room(usage, claim, &cond, lmq_deadline(runtime, ROOM_TIMEOUT_MS))
                 : LIBMQ_EFULL;
    if (rc == 0)
        lmq_space_add(catalogue->space, lmq_usage_account(usage), claim);
    else if (rc == LIBMQ_EFULL)
        lmq_usage_fail_full(usage, claim, what, err);
    else
        lmq_error_set(err, rc, "the store is closed");
    lmq_unlock(runtime);
    pthread_cond_destroy(&cond);
    return rc;
}

/* An empty partition counts against a cap as if it had its directory, so that it can always get
 * one. */
LMQ_UNLOCKED static int start_logs(struct lmq_catalogue *catalogue, struct lmq_topic *topic,
                                   int32_t partitions, struct libmq_error *err)
{
    struct lmq_runtime *runtime = catalogue->runtime;
    const int32_t first = topic->stored.partitions;
    int64_t claim = (partitions - first) * lmq_partition_cost();
    int rc = claim_room(catalogue, topic->logs[first], claim, "new partitions", err);
    if (rc != 0)
        return rc;
    for (int32_t i = first; claim > 0; i++) {
        /* A log that was started now counts its own cost, so its claim is given back. */
        const int64_t freed = rc == 0 ? lmq_partition_cost() : claim;
        if (rc == 0 && !lmq_files_start_empty(lmq_log_files(topic->logs[i]), 0))
            rc = lmq_fail_memory(err);
        lmq_lock(runtime);
        lmq_space_add(catalogue->space, topic->account, -freed);
        lmq_unlock(runtime);
        claim -= freed;
    }
    return rc;
}

LMQ_UNLOCKED static void set_cap(struct lmq_runtime *runtime, struct lmq_topic *topic, int64_t cap)
{
    lmq_lock(runtime);
    lmq_account_set_cap(topic->account, cap);
    lmq_unlock(runtime);
}

LMQ_UNLOCKED static int add_logs(struct lmq_catalogue *catalogue, struct lmq_topic *topic,
                                 const struct lmq_entry *wanted, struct libmq_error *err)
{
    const bool in_memory = lmq_entry_is_in_memory(wanted);
    int rc = in_memory
                 ? 0
                 : check_directories_are_free(catalogue, wanted, topic->stored.partitions, err);
    if (rc == 0)
        rc = lmq_topic_add_logs(topic, catalogue, wanted->partitions, err);
    /* A cap that rises with this change is what makes room for it. A lower one waits for the change
     * to hold, since it may drop records. As unsigned, LIBMQ_UNLIMITED is the highest. */
    const int64_t cap = wanted->settings[LMQ_SETTING_MAX_BYTES];
    if (rc == 0 && (uint64_t)cap > (uint64_t)topic->entry.settings[LMQ_SETTING_MAX_BYTES])
        set_cap(catalogue->runtime, topic, cap);
    return rc;
}

static int64_t growth_of_notes(const struct lmq_topic *topic, const struct lmq_entry *wanted)
{
    /* A store that is full must still be able to move a topic away. */
    struct lmq_entry counted = *wanted;
    counted.moves = topic->stored.moves;
    return LMQ_MAX(lmq_entry_cost(&counted) - lmq_entry_cost(&topic->stored), 0);
}

/* New partitions and longer notes must fit under the caps. */
LMQ_UNLOCKED static int make_room(struct lmq_catalogue *catalogue, struct lmq_topic *topic,
                                  const struct lmq_entry *wanted, struct libmq_error *err)
{
    const int64_t growth = growth_of_notes(topic, wanted);
    int rc = wanted->partitions > topic->stored.partitions
                 ? start_logs(catalogue, topic, wanted->partitions, err)
                 : 0;
    if (rc != 0 || growth == 0 ||
        (rc = claim_room(catalogue, topic->logs[0], growth, "the notes", err)) != 0)
        return rc;
    /* The notes are counted once they are stored. */
    lmq_lock(catalogue->runtime);
    lmq_space_add(catalogue->space, topic->account, -growth);
    lmq_unlock(catalogue->runtime);
    return 0;
}

/* Says whether that room could be made, and drops no records to make it. */
LMQ_UNLOCKED static int check_room(const struct lmq_catalogue *catalogue,
                                   const struct lmq_topic *topic, const struct lmq_entry *wanted,
                                   struct libmq_error *err)
{
    const int64_t claim = (wanted->partitions - topic->stored.partitions) * lmq_partition_cost() +
                          growth_of_notes(topic, wanted);
    const struct lmq_usage *usage = lmq_log_usage(topic->logs[0]);
    lmq_lock(catalogue->runtime);
    const int rc = claim == 0 || lmq_usage_could_fit(usage, claim)
                       ? 0
                       : lmq_usage_fail_full(usage, claim, "the change", err);
    lmq_unlock(catalogue->runtime);
    return rc;
}

LMQ_UNLOCKED static int change(struct lmq_catalogue *catalogue, struct lmq_topic *topic,
                               struct lmq_entry wanted, bool is_dry_run, struct libmq_error *err)
{
    int rc = lmq_policy_check(&wanted, err);
    wanted.directories = wanted.partitions;
    if (rc == 0 && wanted.partitions > topic->stored.partitions)
        rc = add_logs(catalogue, topic, &wanted, err);
    if (rc == 0 && !lmq_entry_is_in_memory(&wanted))
        rc = is_dry_run ? check_room(catalogue, topic, &wanted, err)
                        : make_room(catalogue, topic, &wanted, err);
    if (rc == 0 && !is_dry_run && (rc = save_as(catalogue, topic, &wanted, err)) == 0) {
        lmq_catalogue_publish(catalogue, topic);
        return 0;
    }
    lmq_topic_discard_logs(topic);
    set_cap(catalogue->runtime, topic, topic->entry.settings[LMQ_SETTING_MAX_BYTES]);
    sweep(catalogue, topic, NULL);
    return rc;
}

LMQ_UNLOCKED static int add(struct lmq_catalogue *catalogue, struct lmq_entry entry,
                            struct lmq_topic **topic, struct libmq_error *err)
{
    struct lmq_topic *deleted = lmq_table_find(&catalogue->by_name, entry.name);
    const int rc = deleted ? sweep(catalogue, deleted, err) : 0;
    if (rc == 0 && catalogue->by_name.count >= LIBMQ_MAX_TOPICS)
        return lmq_fail(err, LIBMQ_ETOOBIG, "a store has at most %d topics", LIBMQ_MAX_TOPICS);

    /* These come with the change, which finds room for them. */
    entry.notes = entry.moves = (struct libmq_bytes){0};
    entry.partitions = entry.directories = 0;
    return rc != 0 ? rc : lmq_catalogue_add(catalogue, &entry, topic, err);
}

int lmq_catalogue_put(struct lmq_catalogue *catalogue, struct lmq_topic *topic,
                      struct lmq_entry entry, bool is_dry_run, struct libmq_error *err)
{
    const int rc = topic ? sweep(catalogue, topic, err) : add(catalogue, entry, &topic, err);
    return rc != 0 ? rc : change(catalogue, topic, entry, is_dry_run, err);
}

int lmq_catalogue_create(struct lmq_catalogue *catalogue, const char *name,
                         const struct libmq_topic_options *options, struct libmq_error *err)
{
    struct lmq_io *io = catalogue->io;
    struct lmq_entry entry = {0};
    memcpy(entry.name, name, strlen(name) + 1);
    entry.settings[LMQ_SETTING_DURABILITY] =
        lmq_runtime_is_diskless(catalogue->runtime) ? LIBMQ_MEMORY : 0;
    lmq_settings_apply(&entry, options);
    entry.partitions = options->partitions ? options->partitions : 1;
    int rc = lmq_runtime_is_diskless(catalogue->runtime) && !lmq_entry_is_in_memory(&entry)
                 ? lmq_fail(err, LIBMQ_EINVAL, "a store with no directory has only memory topics")
                 : lmq_io_check(io->random(io, &entry.id, sizeof entry.id), "make", "an id", err);
    if (rc == 0)
        rc = lmq_catalogue_put(catalogue, NULL, entry, options->dry_run, err);
    if (rc != 0)
        lmq_error_prefix(err, "cannot create topic \"%s\"", name);
    return rc;
}

int lmq_catalogue_alter(struct lmq_catalogue *catalogue, struct lmq_topic *topic,
                        const struct libmq_topic_options *options, struct libmq_error *err)
{
    struct lmq_entry wanted = topic->entry;
    lmq_settings_apply(&wanted, options);
    wanted.partitions = options->partitions ? options->partitions : wanted.partitions;
    int rc;
    if (wanted.partitions < topic->entry.partitions)
        rc = lmq_fail(err, LIBMQ_EINVAL, "it has %d partitions, and can't lose any",
                      (int)topic->entry.partitions);
    else if (wanted.partitions > topic->entry.partitions && wanted.moves.size > 0)
        rc = lmq_fail(err, LIBMQ_EINVAL,
                      "another store has some of its partitions, so it can't get more");
    else if (wanted.settings[LMQ_SETTING_PARTITIONER] !=
             topic->entry.settings[LMQ_SETTING_PARTITIONER])
        rc = lmq_fail(
            err, LIBMQ_EINVAL,
            "its partitioner is fixed at creation, so that each key stays in its partition");
    else if (lmq_entry_is_in_memory(&wanted) != lmq_entry_is_in_memory(&topic->entry))
        rc = lmq_fail(err, LIBMQ_EINVAL, "its records can't move between memory and the disk");
    else if (wanted.partitions > topic->entry.partitions && lmq_entry_is_compacted(&wanted) &&
             !options->force)
        rc = lmq_fail(err, LIBMQ_EINVAL,
                      "it is compacted, and a key that moves to a new partition would leave its "
                      "old value behind for good; force the change if that is acceptable");
    else
        rc = lmq_catalogue_put(catalogue, topic, wanted, options->dry_run, err);
    if (rc != 0)
        lmq_error_prefix(err, "cannot alter topic \"%s\"", wanted.name);
    return rc;
}

/* The topic's files count against the cap until they are removed, which is after its logs
 * retire. */
LMQ_UNLOCKED static void remove_deleted(struct lmq_catalogue *catalogue, struct lmq_topic *topic)
{
    struct lmq_runtime *runtime = catalogue->runtime;
    const struct lmq_entry entry = topic->stored;
    struct libmq_error failure;
    int64_t cost = 0;
    lmq_lock(runtime);
    for (size_t i = 0; i < topic->log_count; i++)
        cost += lmq_usage_stored(lmq_log_usage(topic->logs[i]));
    lmq_space_add_deleting(catalogue->space, cost);
    lmq_unlock(runtime);
    lmq_catalogue_withdraw(catalogue, topic, true);
    const int rc = sweep(catalogue, topic, &failure);
    lmq_lock(runtime);
    lmq_space_add_deleting(catalogue->space, -cost);
    lmq_space_add(catalogue->space, NULL, rc == 0 ? 0 : cost);
    lmq_space_wake(catalogue->space);
    lmq_committer_erase_later(catalogue->committer);
    if (rc != 0)
        lmq_notice(runtime, LIBMQ_LOG_WARNING,
                   "topic \"%s\" is deleted, and the next open will remove its files: %s",
                   entry.name, failure.message);
    lmq_unlock(runtime);
}

int lmq_catalogue_delete(struct lmq_catalogue *catalogue, struct lmq_topic *topic,
                         struct libmq_error *err)
{
    struct lmq_entry intent = topic->stored;
    intent.partitions = 0;
    intent.deleting = true;
    intent.notes = intent.moves = (struct libmq_bytes){0};
    const int rc = save_as(catalogue, topic, &intent, err);
    if (rc == 0) {
        remove_deleted(catalogue, topic);
        return 0;
    }
    lmq_error_prefix(err, "cannot delete topic \"%s\"", intent.name);
    return rc;
}

LMQ_UNLOCKED static int report_stray(void *context, const char *name)
{
    struct lmq_catalogue *catalogue = context;
    char topic_name[LIBMQ_MAX_TOPIC_NAME + 1];
    int32_t partition;
    if (!lmq_partition_name_parse(name, topic_name, &partition))
        return 0;
    const struct lmq_topic *topic = lmq_table_find(&catalogue->by_name, topic_name);
    struct libmq_finding finding = lmq_finding(LIBMQ_FOUND_STRAY, topic_name, partition);
    finding.file = name;
    if (!topic || partition >= topic->stored.directories || lmq_entry_is_in_memory(&topic->stored))
        lmq_report(catalogue->runtime, finding,
                   "%s is not in the catalogue, which may be an old copy; it was left alone", name);
    return 0;
}

LMQ_UNLOCKED static void finish_change(struct lmq_catalogue *catalogue, struct lmq_topic *topic)
{
    const struct lmq_entry entry = topic->stored;
    struct libmq_error failure;
    const int rc = sweep(catalogue, topic, &failure);
    lmq_report(
        catalogue->runtime, lmq_finding(LIBMQ_FOUND_UNFINISHED_CHANGE, entry.name, -1),
        "topic \"%s\": %s%s%s", entry.name,
        entry.deleting     ? "a deletion was finished"
        : entry.partitions ? "an unfinished addition of partitions was undone"
                           : "an unfinished creation was undone",
        rc == 0 ? "" : ", but its files could not be removed: ", rc == 0 ? "" : failure.message);
}

int lmq_catalogue_recover(struct lmq_catalogue *catalogue, struct libmq_error *err)
{
    struct lmq_runtime *runtime = catalogue->runtime;
    for (size_t i = catalogue->by_name.count; !lmq_runtime_is_read_only(runtime) && i-- > 0;) {
        struct lmq_topic *topic = lmq_table_item(&catalogue->by_name, i);
        if (topic->stored.directories > topic->stored.partitions)
            finish_change(catalogue, topic);
    }
    return lmq_io_check(catalogue->io->list(catalogue->io, ".", report_stray, catalogue), "list",
                        "the store", err);
}
