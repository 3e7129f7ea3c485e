/* The public calls that change and describe topics. */
#include "store/private.h"

#include <inttypes.h>

LMQ_UNLOCKED static int alter(struct libmq_store *store, struct lmq_topic *topic,
                              const struct libmq_topic_options *options, struct libmq_error *err)
{
    int rc = 0;
    if (options->partitions > lmq_topic_partitions(topic) && !options->force) {
        lmq_lock(store->runtime);
        rc = store->queue_hooks->check_growth(topic, err);
        lmq_unlock(store->runtime);
    }
    if (rc == 0)
        return lmq_catalogue_alter(store->catalogue, topic, options, err);
    lmq_error_prefix(err, "cannot add partitions to topic \"%s\"", lmq_topic_name(topic));
    return rc;
}

LMQ_UNLOCKED static int apply(struct libmq_store *store, enum lmq_call_kind change,
                              const char *name, const struct libmq_topic_options *options,
                              struct libmq_error *err)
{
    struct lmq_catalogue *catalogue = store->catalogue;
    struct lmq_topic *topic = lmq_catalogue_find(catalogue, name);
    if (!topic && (change == LMQ_CALL_TOPIC_CREATE || change == LMQ_CALL_TOPIC_ENSURE))
        return lmq_catalogue_create(catalogue, name, options, err);
    if (!topic)
        return lmq_fail(err, LIBMQ_ENOTOPIC, "there is no topic \"%s\"", name);
    if (change == LMQ_CALL_TOPIC_CREATE)
        return lmq_fail(err, LIBMQ_EEXIST, "topic \"%s\" already exists", name);
    if (change == LMQ_CALL_TOPIC_ENSURE)
        return lmq_settings_match(lmq_topic_entry(topic), options, err);
    if (change == LMQ_CALL_TOPIC_ALTER)
        return alter(store, topic, options, err);
    return lmq_catalogue_delete(catalogue, topic, err);
}

LMQ_UNLOCKED static int change_topic(struct libmq_store *store, enum lmq_call_kind change,
                                     const char *name, const struct libmq_topic_options *options,
                                     struct libmq_error *err)
{
    struct libmq_topic_options ours;
    int rc = lmq_topic_name_check(name, err);
    if (rc != 0 || (rc = lmq_options_read(&ours, options, err)) != 0)
        return rc;
    if (lmq_is_sender(store))
        return lmq_ask(store,
                       &(struct lmq_call){.kind = change, .topic = name, .topic_options = options},
                       err);
    rc = lmq_enter(store, err);
    if (rc != 0)
        return rc;
    if ((rc = lmq_check_writable(store, err)) == 0) {
        lmq_unlock(store->runtime);
        lmq_store_lock_topics(store);
        rc = apply(store, change, name, &ours, err);
        lmq_store_unlock_topics(store);
        lmq_lock(store->runtime);
    }
    return lmq_leave(store, rc);
}

int libmq_topic_create(struct libmq_store *store, const char *topic,
                       const struct libmq_topic_options *options, struct libmq_error *err)
{
    return change_topic(store, LMQ_CALL_TOPIC_CREATE, topic, options, err);
}

int libmq_topic_ensure(struct libmq_store *store, const char *topic,
                       const struct libmq_topic_options *options, struct libmq_error *err)
{
    return change_topic(store, LMQ_CALL_TOPIC_ENSURE, topic, options, err);
}

int libmq_topic_alter(struct libmq_store *store, const char *topic,
                      const struct libmq_topic_options *options, struct libmq_error *err)
{
    return change_topic(store, LMQ_CALL_TOPIC_ALTER, topic, options, err);
}

int libmq_topic_delete(struct libmq_store *store, const char *topic, struct libmq_error *err)
{
    return change_topic(store, LMQ_CALL_TOPIC_DELETE, topic, NULL, err);
}

struct topic_item {
    struct libmq_topic_info info;
    struct libmq_topic_options options;
    struct libmq_setting settings[LMQ_SETTING_COUNT];
    struct lmq_setting_text values[LMQ_SETTING_COUNT];
    struct lmq_id_text id;
};

static void list_topic(struct lmq_chain *chain, const struct lmq_topic *topic)
{
    const struct lmq_entry *entry = lmq_topic_entry(topic);
    const char *notes = entry->notes.data ? entry->notes.data : "";
    struct topic_item *item =
        lmq_chain_add(chain, sizeof *item, strlen(entry->name) + 1 + strlen(notes) + 1);
    if (!item)
        return;
    item->options = lmq_settings_as_options(entry);
    item->options.notes = lmq_chain_text(chain, notes);
    item->id = lmq_id_text(lmq_topic_id(topic));
    for (enum lmq_setting_id i = 0; i < LMQ_SETTING_COUNT; i++) {
        item->values[i] = lmq_setting_text(i, entry->settings[i]);
        item->settings[i] = (struct libmq_setting){lmq_setting_name(i), item->values[i].text,
                                                   entry->settings[i] == lmq_setting_default(i)};
    }
    item->info = (struct libmq_topic_info){
        .name = lmq_chain_text(chain, lmq_topic_name(topic)),
        .id = item->id.text,
        .options = &item->options,
        .settings = item->settings,
        .setting_count = LMQ_SETTING_COUNT,
    };
}

int libmq_topic_list(struct libmq_store *store, struct libmq_topic_info **topics,
                     struct libmq_error *err)
{
    if (!topics)
        return lmq_fail_null(err, "topics");
    *topics = NULL;
    int rc = lmq_enter(store, err);
    if (rc != 0)
        return rc;
    struct lmq_chain chain = {0};
    const struct lmq_table *table = lmq_catalogue_topics(store->catalogue);
    rc = lmq_follow_topics(store, err);
    for (size_t i = 0; rc == 0 && i < table->count; i++)
        if (lmq_topic_exists(lmq_table_item(table, i)))
            list_topic(&chain, lmq_table_item(table, i));
    return lmq_leave(store, lmq_chain_finish(&chain, rc, topics, err));
}

int libmq_topic_describe(struct libmq_store *store, const char *topic,
                         struct libmq_topic_info **info, struct libmq_error *err)
{
    if (!info)
        return lmq_fail_null(err, "info");
    *info = NULL;
    int rc = lmq_enter(store, err);
    if (rc != 0)
        return rc;
    struct lmq_chain chain = {0};
    struct lmq_topic *found;
    if ((rc = lmq_store_topic(store, topic, &found, err)) == 0) {
        list_topic(&chain, found);
        lmq_topic_drop(found);
    }
    return lmq_leave(store, lmq_chain_finish(&chain, rc, info, err));
}

LMQ_MAY_UNLOCK static int list_partition(struct libmq_store *store, struct lmq_chain *chain,
                                         const struct lmq_topic *topic, int32_t partition,
                                         struct libmq_error *err)
{
    struct lmq_log *log = lmq_topic_log(topic, partition);
    struct libmq_error problem;
    struct libmq_error move;
    const int rc = lmq_follow_log(store, log, err);
    if (lmq_log_problem(log))
        lmq_log_fail(log, &problem);
    const bool has_moved = lmq_topic_check_owned(topic, partition, &move) != 0;
    struct libmq_partition_info *info =
        lmq_chain_add(chain, sizeof *info,
                      (lmq_log_problem(log) ? strlen(problem.message) + 1 : 0) +
                          (has_moved ? strlen(move.message) + 1 : 0));
    if (info)
        *info = (struct libmq_partition_info){
            .partition = lmq_log_partition(log),
            .segments = (uint32_t)lmq_log_segment_count(log),
            .start_offset = lmq_log_start(log),
            .end_offset = lmq_log_high_watermark(log),
            .synced_offset = lmq_log_safe_end(log),
            .bytes = (uint64_t)lmq_log_bytes(log),
            .problem = lmq_log_problem(log) ? lmq_chain_text(chain, problem.message) : NULL,
            .records = lmq_log_records(log),
            .has_transactions = lmq_log_producer_table(log) &&
                                lmq_log_producer_table(log)->transactions_end > lmq_log_start(log),
            .stable_offset = lmq_log_end(log, LIBMQ_READ_COMMITTED),
            .moved = has_moved ? lmq_chain_text(chain, move.message) : NULL,
        };
    return rc;
}

int libmq_partition_describe(struct libmq_store *store, const char *topic, int32_t partition,
                             struct libmq_partition_info **partitions, struct libmq_error *err)
{
    if (!partitions)
        return lmq_fail_null(err, "partitions");
    *partitions = NULL;
    if (lmq_is_sender(store))
        return lmq_ask_for_list(store,
                                &(struct lmq_call){.kind = LMQ_CALL_PARTITION_DESCRIBE,
                                                   .topic = topic,
                                                   .partition = partition},
                                partitions, err);
    int rc = lmq_enter(store, err);
    if (rc != 0)
        return rc;
    struct lmq_topic *found;
    if ((rc = lmq_store_topic(store, topic, &found, err)) != 0)
        return lmq_leave(store, rc);

    struct lmq_chain chain = {0};
    if (partition == LIBMQ_ALL_PARTITIONS)
        for (int32_t i = 0; rc == 0 && i < lmq_topic_partitions(found); i++)
            rc = list_partition(store, &chain, found, i, err);
    else if ((rc = lmq_topic_check_partition(found, partition, err)) == 0)
        rc = list_partition(store, &chain, found, partition, err);
    rc = lmq_store_confirm(store, found, rc, err);
    lmq_topic_drop(found);
    return lmq_leave(store, lmq_chain_finish(&chain, rc, partitions, err));
}

int lmq_find_time(struct libmq_store *store, struct lmq_log *log, enum libmq_isolation isolation,
                  int64_t timestamp, int64_t *offset, struct libmq_error *err)
{
    if (timestamp < 0)
        return lmq_fail(err, LIBMQ_EINVAL,
                        "a timestamp can't be %" PRId64 ": use milliseconds since 1970", timestamp);
    const int rc = lmq_follow_log(store, log, err);
    return rc != 0 ? rc : lmq_log_find_time(log, isolation, timestamp, offset, err);
}

int libmq_offset_at_time(struct libmq_store *store, const char *topic, int32_t partition,
                         int64_t timestamp, int64_t *offset, struct libmq_error *err)
{
    if (!offset)
        return lmq_fail_null(err, "offset");
    if (lmq_is_sender(store))
        return lmq_ask_for_number(store,
                                  &(struct lmq_call){.kind = LMQ_CALL_OFFSET_AT_TIME,
                                                     .topic = topic,
                                                     .partition = partition,
                                                     .number = timestamp},
                                  offset, err);
    int rc = lmq_enter(store, err);
    if (rc != 0)
        return rc;
    struct lmq_topic *found;
    if ((rc = lmq_store_topic(store, topic, &found, err)) != 0)
        return lmq_leave(store, rc);
    if ((rc = lmq_topic_check_partition(found, partition, err)) == 0)
        rc = lmq_find_time(store, lmq_topic_log(found, partition), LIBMQ_READ_COMMITTED, timestamp,
                           offset, err);
    rc = lmq_store_confirm(store, found, rc, err);
    lmq_topic_drop(found);
    return lmq_leave(store, rc);
}
