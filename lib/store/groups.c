/* The public calls that describe groups. */
#include "store/private.h"

int lmq_enter_for_group(struct libmq_store *store, const char *group, struct libmq_error *err)
{
    const int rc = lmq_group_name_check(group, err);
    if (rc != 0)
        return rc;
    return lmq_enter(store, err);
}

int libmq_group_list(struct libmq_store *store, struct libmq_group_info **groups,
                     struct libmq_error *err)
{
    if (!groups)
        return lmq_fail_null(err, "groups");
    *groups = NULL;
    if (lmq_is_sender(store))
        return lmq_ask_for_list(store, &(struct lmq_call){.kind = LMQ_CALL_GROUP_LIST}, groups,
                                err);
    int rc = lmq_enter(store, err);
    if (rc != 0)
        return rc;
    struct lmq_chain chain = {0};
    const struct lmq_table *table = lmq_groups_by_name(store->groups);
    rc = lmq_follow_journal(store, err);
    for (size_t i = 0; rc == 0 && i < table->count; i++) {
        const struct lmq_group *group = lmq_table_item(table, i);
        struct libmq_group_info *info =
            lmq_chain_add(&chain, sizeof *info, strlen(lmq_group_name(group)) + 1);
        if (info)
            *info = (struct libmq_group_info){.name = lmq_chain_text(&chain, lmq_group_name(group)),
                                              .members = lmq_group_members(group)};
    }
    return lmq_leave(store, lmq_chain_finish(&chain, rc, groups, err));
}

struct libmq_position *lmq_list_position(struct lmq_chain *chain, const struct lmq_log *log,
                                         int64_t offset, const char *metadata)
{
    metadata = metadata ? metadata : "";
    struct libmq_position *position =
        lmq_chain_add(chain, sizeof *position, strlen(lmq_log_topic(log)) + strlen(metadata) + 2);
    if (!position)
        return NULL;
    position->topic = lmq_chain_text(chain, lmq_log_topic(log));
    position->metadata = lmq_chain_text(chain, metadata);
    position->partition = lmq_log_partition(log);
    position->offset = offset;
    position->end_offset = lmq_log_end(log, LIBMQ_READ_COMMITTED);
    position->lag = lmq_log_backlog(log, LIBMQ_READ_COMMITTED, offset);
    position->lag_bytes = position->lag_ms = -1;
    return position;
}

/* If the next record can't be read, the lag in bytes and in time stays unknown. */
LMQ_MAY_UNLOCK static int measure_lag(struct lmq_log *log, struct libmq_position *position,
                                      struct libmq_error *err)
{
    struct lmq_io *io = lmq_log_io(log);
    /* A memory log may keep records before its start. */
    const int64_t offset = LMQ_MAX(position->offset, lmq_log_memory(log) ? 0 : lmq_log_start(log));
    int64_t bytes = 0;
    int64_t timestamp = -1;
    const int rc = position->lag > 0 ? lmq_log_lag(log, offset, &bytes, &timestamp, NULL) : 0;
    if (rc == 0) {
        const int64_t date = io->date(io);
        position->lag_bytes = bytes;
        position->lag_ms = timestamp < 0 ? 0 : LMQ_MAX(date - timestamp, 0);
    }
    return rc == LIBMQ_ENOMEM ? lmq_fail_memory(err) : 0;
}

int lmq_gather_group_topics(struct libmq_store *store, const char *name, struct lmq_table *topics,
                            struct libmq_error *err)
{
    struct lmq_group *group;
    const int rc = lmq_group_find(store->groups, name, &group, err);
    if (rc != 0)
        return rc;
    if (!lmq_table_reserve(topics, lmq_group_topics(group)->count))
        return lmq_fail_memory(err);
    for (size_t i = 0; i < lmq_group_topics(group)->count; i++) {
        const struct lmq_group_topic *group_topic = lmq_table_item(lmq_group_topics(group), i);
        struct lmq_topic *topic =
            lmq_catalogue_find_id(store->catalogue, lmq_group_topic_id(group_topic));
        if (topic) {
            lmq_topic_hold(topic);
            lmq_table_add(topics, lmq_topic_name(topic), topic);
        }
    }
    return 0;
}

LMQ_LOCKED static struct libmq_position *list_commit(const struct libmq_store *store,
                                                     const char *name,
                                                     const struct lmq_topic *topic,
                                                     int32_t partition, struct lmq_chain *chain)
{
    const struct lmq_group *group = lmq_table_find(lmq_groups_by_name(store->groups), name);
    const struct lmq_group_topic *group_topic = lmq_group_find_topic(group, topic);
    const struct lmq_group_partition *part =
        group_topic && partition < lmq_group_topic_partition_count(group_topic)
            ? lmq_group_topic_partition(group_topic, partition)
            : NULL;
    return lmq_list_position(chain, lmq_topic_log(topic, partition),
                             part ? lmq_group_partition_committed(part) : LIBMQ_OFFSET_NONE,
                             part ? lmq_group_partition_metadata(part) : NULL);
}

LMQ_MAY_UNLOCK static int list_topic(struct libmq_store *store, const char *name,
                                     const struct lmq_topic *topic, struct lmq_chain *chain,
                                     struct libmq_error *err)
{
    int rc = 0;
    for (int32_t i = 0; rc == 0 && i < lmq_topic_partitions(topic); i++) {
        if ((rc = lmq_follow_log(store, lmq_topic_log(topic, i), err)) != 0)
            break;
        /* The group is looked up each time, since following the log may release the lock. */
        struct libmq_position *position = list_commit(store, name, topic, i, chain);
        rc = position ? measure_lag(lmq_topic_log(topic, i), position, err) : lmq_fail_memory(err);
    }
    return rc;
}

int libmq_group_positions(struct libmq_store *store, const char *group,
                          struct libmq_position **positions, struct libmq_error *err)
{
    if (!positions)
        return lmq_fail_null(err, "positions");
    *positions = NULL;
    if (lmq_is_sender(store))
        return lmq_ask_for_list(store,
                                &(struct lmq_call){.kind = LMQ_CALL_GROUP_POSITIONS, .name = group},
                                positions, err);
    int rc = lmq_enter_for_group(store, group, err);
    if (rc != 0)
        return rc;
    struct lmq_chain chain = {0};
    struct lmq_table topics = {0};
    if ((rc = lmq_follow_journal(store, err)) == 0)
        rc = lmq_gather_group_topics(store, group, &topics, err);
    for (size_t i = 0; i < topics.count; i++) {
        if (rc == 0)
            rc = list_topic(store, group, lmq_table_item(&topics, i), &chain, err);
        lmq_topic_drop(lmq_table_item(&topics, i));
    }
    lmq_table_free(&topics);
    return lmq_leave(store, lmq_chain_finish(&chain, rc, positions, err));
}

int libmq_group_committed(struct libmq_store *store, const char *group, const char *topic,
                          int32_t partition, struct libmq_position **position,
                          struct libmq_error *err)
{
    if (!position)
        return lmq_fail_null(err, "position");
    *position = NULL;
    if (lmq_is_sender(store))
        return lmq_ask_for_list(store,
                                &(struct lmq_call){.kind = LMQ_CALL_GROUP_COMMITTED,
                                                   .name = group,
                                                   .topic = topic,
                                                   .partition = partition},
                                position, err);
    struct lmq_topic *found;
    struct lmq_chain chain = {0};
    int rc = lmq_enter_for_group(store, group, err);
    if (rc != 0)
        return rc;
    if ((rc = lmq_follow_journal(store, err)) != 0 ||
        (rc = lmq_store_topic(store, topic, &found, err)) != 0)
        return lmq_leave(store, rc);
    if ((rc = lmq_topic_check_partition(found, partition, err)) == 0 &&
        (rc = lmq_follow_log(store, lmq_topic_log(found, partition), err)) == 0)
        list_commit(store, group, found, partition, &chain);
    lmq_topic_drop(found);
    return lmq_leave(store, lmq_chain_finish(&chain, rc, position, err));
}

int libmq_group_describe(struct libmq_store *store, const char *group,
                         struct libmq_group_state **state, struct libmq_error *err)
{
    if (!state)
        return lmq_fail_null(err, "state");
    *state = NULL;
    if (lmq_is_sender(store))
        return lmq_ask_for_list(
            store, &(struct lmq_call){.kind = LMQ_CALL_GROUP_DESCRIBE, .name = group}, state, err);
    struct lmq_group *found;
    int rc = lmq_enter_for_group(store, group, err);
    if (rc != 0)
        return rc;
    if ((rc = lmq_follow_journal(store, err)) == 0 &&
        (rc = lmq_group_find(store->groups, group, &found, err)) == 0)
        rc = lmq_group_state(found, state, err);
    return lmq_leave(store, rc);
}

int libmq_group_assign(struct libmq_store *store, const char *group, uint64_t generation,
                       const struct libmq_placement *placements, struct libmq_error *err)
{
    if (lmq_is_sender(store))
        return lmq_check_not_sender(store, "assign partitions", err);
    struct lmq_group *found;
    int rc = lmq_enter_for_group(store, group, err);
    if (rc != 0)
        return rc;
    if ((rc = lmq_group_find(store->groups, group, &found, err)) == 0 &&
        lmq_group_assignor(found) != LIBMQ_ASSIGN_HOST)
        rc = lmq_fail(err, LIBMQ_EINVAL, "the members of group %s did not choose LIBMQ_ASSIGN_HOST",
                      lmq_quote(group).text);
    return lmq_leave(store, rc != 0 ? rc : lmq_group_place(found, generation, placements, err));
}

LMQ_MAY_UNLOCK static int try_commit(struct libmq_store *store, const char *group,
                                     const struct libmq_offset *offsets, size_t count,
                                     struct libmq_error *err)
{
    struct lmq_plan plan = {0};
    int rc = lmq_plan_with_deletions(&plan, store->groups, group, offsets, count, err);
    if (rc == 0 && (rc = lmq_plan_check_no_transaction(&plan, err)) == 0)
        rc = lmq_plan_commit(&plan, store->groups, err);
    lmq_plan_free(&plan);
    return rc;
}

int libmq_group_commit(struct libmq_store *store, const char *group,
                       const struct libmq_offset *offsets, size_t count, struct libmq_error *err)
{
    if (lmq_is_sender(store))
        return lmq_ask(store,
                       &(struct lmq_call){.kind = LMQ_CALL_GROUP_COMMIT,
                                          .name = group,
                                          .offsets = offsets,
                                          .offset_count = count},
                       err);
    int rc = lmq_enter(store, err);
    if (rc != 0)
        return rc;
    if ((rc = lmq_check_writable(store, err)) == 0)
        while ((rc = try_commit(store, group, offsets, count, err)) == LIBMQ_EFULL &&
               lmq_journal_make_room(store->journal))
            continue;
    return lmq_leave(store, rc);
}
