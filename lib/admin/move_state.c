/* Copying what the journal has about partitions that move: commits, and producers' names. */
#include "admin/move.h"

LMQ_LOCKED static const struct lmq_group_topic *find_topic(const struct lmq_group *group,
                                                           const struct lmq_log *log)
{
    return lmq_table_find(lmq_group_topics(group), lmq_id_text(&lmq_log_identity(log)->topic).text);
}

/* Returns NULL unless the group has a commit in this log. */
LMQ_LOCKED static const struct lmq_group_partition *find_commit(const struct lmq_group *group,
                                                                const struct lmq_log *log)
{
    const struct lmq_identity *identity = lmq_log_identity(log);
    const struct lmq_group_topic *read = find_topic(group, log);
    if (!read || identity->partition >= lmq_group_topic_partition_count(read))
        return NULL;
    const struct lmq_group_partition *part = lmq_group_topic_partition(read, identity->partition);
    return lmq_group_partition_committed(part) != LIBMQ_OFFSET_NONE ? part : NULL;
}

LMQ_MAY_UNLOCK static int store_plan(struct libmq_store *store, struct lmq_plan *plan, int rc,
                                     struct libmq_error *err)
{
    if (rc == 0 && plan->count > 0)
        while ((rc = lmq_plan_commit(plan, lmq_store_groups(store), err)) == LIBMQ_EFULL &&
               lmq_journal_make_room(lmq_store_journal(store)))
            continue;
    lmq_plan_free(plan);
    return rc;
}

int lmq_transfer_drop_commits(const struct lmq_transfer *transfer, struct libmq_error *err)
{
    struct libmq_store *store = transfer->destination;
    struct lmq_groups *groups = lmq_store_groups(store);
    struct lmq_plan plan = {0};
    int rc = 0;
    lmq_lock(lmq_store_runtime(store));
    const struct lmq_table *by_name = lmq_groups_by_name(groups);
    for (size_t i = 0; rc == 0 && i < by_name->count; i++)
        if (find_commit(lmq_table_item(by_name, i), transfer->to))
            rc = lmq_plan_add_for(&plan, groups, lmq_group_name(lmq_table_item(by_name, i)),
                                  transfer->to, LIBMQ_OFFSET_NONE, NULL, err);
    rc = store_plan(store, &plan, rc, err);
    lmq_unlock(lmq_store_runtime(store));
    return rc;
}

/* With retention.committed, a group that has no commit in the partition is enrolled, so that the
 * destination keeps the records for it too. The source's groups change only when the move follows
 * its journal. */
LMQ_UNLOCKED static int plan_commit(const struct lmq_transfer *transfer,
                                    const struct lmq_group *group, bool enrols,
                                    struct lmq_plan *plan, struct libmq_error *err)
{
    lmq_lock(lmq_store_runtime(transfer->source));
    const struct lmq_group_partition *part = find_commit(group, transfer->from);
    const int64_t offset = part ? lmq_group_partition_committed(part) : LMQ_ENROLMENT;
    const bool is_wanted = part || (enrols && find_topic(group, transfer->from));
    const char *metadata = part ? lmq_group_partition_metadata(part) : NULL;
    lmq_unlock(lmq_store_runtime(transfer->source));
    if (!is_wanted)
        return 0;
    lmq_lock(lmq_store_runtime(transfer->destination));
    const int rc = lmq_plan_add_for(plan, lmq_store_groups(transfer->destination),
                                    lmq_group_name(group), transfer->to, offset, metadata, err);
    lmq_unlock(lmq_store_runtime(transfer->destination));
    return rc;
}

int lmq_transfer_commits(const struct lmq_transfer *transfers, size_t count,
                         struct libmq_error *err)
{
    struct libmq_store *source = transfers->source;
    struct libmq_store *destination = transfers->destination;
    lmq_lock(lmq_store_runtime(source));
    int rc = lmq_follow_journal(source, err);
    const struct lmq_topic *topic =
        lmq_catalogue_find(lmq_store_catalogue(source), lmq_log_topic(transfers->from));
    const bool enrols =
        topic && lmq_topic_entry(topic)->settings[LMQ_SETTING_RETENTION_COMMITTED] == LIBMQ_ON;
    lmq_unlock(lmq_store_runtime(source));
    for (size_t i = 0; rc == 0 && i < count; i++)
        rc = lmq_transfer_drop_commits(&transfers[i], err);
    const struct lmq_table *groups = lmq_groups_by_name(lmq_store_groups(source));
    for (size_t i = 0; rc == 0 && i < groups->count; i++) {
        struct lmq_plan plan = {0};
        for (size_t k = 0; rc == 0 && k < count; k++)
            rc = plan_commit(&transfers[k], lmq_table_item(groups, i), enrols, &plan, err);
        lmq_lock(lmq_store_runtime(destination));
        rc = store_plan(destination, &plan, rc, err);
        lmq_unlock(lmq_store_runtime(destination));
    }
    return rc;
}

LMQ_UNLOCKED static bool has_written(const struct lmq_transfer *transfers, size_t count, int64_t id)
{
    bool is_known = false;
    lmq_lock(lmq_store_runtime(transfers->source));
    for (size_t i = 0; !is_known && i < count; i++)
        is_known = lmq_log_find_producer(transfers[i].from, id) != NULL;
    lmq_unlock(lmq_store_runtime(transfers->source));
    return is_known;
}

int lmq_transfer_names(const struct lmq_transfer *transfers, size_t count, struct libmq_error *err)
{
    struct libmq_store *destination = transfers->destination;
    struct libmq_producer_info *producers;
    int rc = libmq_producer_list(transfers->source, &producers, err);
    for (const struct libmq_producer_info *each = producers; rc == 0 && each; each = each->next) {
        if (!has_written(transfers, count, each->id))
            continue;
        lmq_lock(lmq_store_runtime(destination));
        rc = lmq_name_adopt(lmq_store_coordinator(destination), each, err);
        lmq_unlock(lmq_store_runtime(destination));
    }
    libmq_free(producers);
    return rc;
}
