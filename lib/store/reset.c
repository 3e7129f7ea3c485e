/* Changing the commits of a group that has no members. */
#include "store/private.h"

#include <stdlib.h>

struct reset {
    int64_t to;
    struct libmq_reset_options options;
};

struct target {
    struct lmq_log *log;
    int64_t offset;
};

struct targets {
    struct lmq_table topics; /* each with a reference */
    struct target *items;
    size_t count;
    size_t capacity;
};

LMQ_LOCKED static bool has_transaction(const struct lmq_group *group)
{
    for (size_t i = 0; i < lmq_group_topics(group)->count; i++) {
        const struct lmq_group_topic *group_topic = lmq_table_item(lmq_group_topics(group), i);
        for (int32_t k = 0; k < lmq_group_topic_partition_count(group_topic); k++)
            if (lmq_group_partition_is_in_transaction(lmq_group_topic_partition(group_topic, k)))
                return true;
    }
    return false;
}

LMQ_LOCKED static int check_idle(const struct libmq_store *store, const char *name,
                                 struct libmq_error *err)
{
    const struct lmq_group *group = lmq_table_find(lmq_groups_by_name(store->groups), name);
    if (group && lmq_group_members(group) > 0)
        return lmq_fail(err, LIBMQ_EBUSY, "group %s has members; close them first",
                        lmq_quote(name).text);
    if (group && has_transaction(group))
        return lmq_fail(err, LIBMQ_EBUSY,
                        "group %s has offsets in a prepared transaction; resolve that first",
                        lmq_quote(name).text);
    return 0;
}

LMQ_MAY_UNLOCK static int gather_topics(struct libmq_store *store, const char *group,
                                        const char *topic, struct lmq_table *topics,
                                        struct libmq_error *err)
{
    struct lmq_topic *found;
    int rc = lmq_follow_journal(store, err);
    if (rc != 0 || !topic)
        return rc != 0 ? rc : lmq_gather_group_topics(store, group, topics, err);
    if (!lmq_table_reserve(topics, 1))
        return lmq_fail_memory(err);
    if ((rc = lmq_store_topic(store, topic, &found, err)) == 0)
        lmq_table_add(topics, lmq_topic_name(found), found);
    return rc;
}

/* With no `reset`, the commit is to be deleted. */
LMQ_MAY_UNLOCK static int add_target(struct libmq_store *store, struct lmq_log *log,
                                     const struct reset *reset, struct targets *targets,
                                     struct libmq_error *err)
{
    int64_t offset = reset ? reset->to : LIBMQ_OFFSET_NONE;
    int rc = lmq_check_in_reach(log, err);
    if (rc != 0)
        return rc;
    if (reset && reset->options.by_time)
        rc = lmq_find_time(store, log, LIBMQ_READ_COMMITTED, reset->to, &offset, err);
    else if (reset && (rc = lmq_follow_log(store, log, err)) == 0)
        rc = lmq_log_resolve(log, LIBMQ_READ_COMMITTED, &offset, err);
    if (rc == 0 &&
        !lmq_grow(&targets->items, &targets->capacity, targets->count + 1, sizeof *targets->items))
        rc = lmq_fail_memory(err);
    if (rc == 0)
        targets->items[targets->count++] = (struct target){log, offset};
    return rc;
}

LMQ_MAY_UNLOCK static int add_targets(struct libmq_store *store, int32_t partition,
                                      const struct reset *reset, struct targets *targets,
                                      struct libmq_error *err)
{
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < targets->topics.count; i++) {
        const struct lmq_topic *topic = lmq_table_item(&targets->topics, i);
        if (partition == LIBMQ_ALL_PARTITIONS)
            for (int32_t k = 0; rc == 0 && k < lmq_topic_partitions(topic); k++)
                rc = add_target(store, lmq_topic_log(topic, k), reset, targets, err);
        else if ((rc = lmq_topic_check_partition(topic, partition, err)) == 0)
            rc = add_target(store, lmq_topic_log(topic, partition), reset, targets, err);
    }
    return rc;
}

LMQ_MAY_UNLOCK static int store_targets(struct libmq_store *store, const char *group,
                                        const struct targets *targets, struct libmq_error *err)
{
    struct lmq_plan plan = {0};
    int rc = check_idle(store, group, err);
    for (size_t i = 0; rc == 0 && i < targets->count; i++) {
        const struct target *target = &targets->items[i];
        if (lmq_catalogue_find_id(store->catalogue, &lmq_log_identity(target->log)->topic))
            rc = lmq_plan_add_for(&plan, store->groups, group, target->log, target->offset, NULL,
                                  err);
    }
    if (rc == 0 && (rc = lmq_plan_check_no_transaction(&plan, err)) == 0)
        rc = lmq_plan_commit(&plan, store->groups, err);
    lmq_plan_free(&plan);
    return rc;
}

LMQ_UNLOCKED static int change_commits(struct libmq_store *store, const char *group,
                                       const char *topic, int32_t partition,
                                       const struct reset *reset, struct libmq_position **positions,
                                       struct libmq_error *err)
{
    const bool dry_run = reset && reset->options.dry_run;
    int rc = lmq_enter_for_group(store, group, err);
    if (rc != 0)
        return rc;
    struct targets targets = {0};
    struct lmq_chain chain = {0};
    if ((dry_run || (rc = lmq_check_writable(store, err)) == 0) &&
        (rc = gather_topics(store, group, topic, &targets.topics, err)) == 0)
        rc = add_targets(store, partition, reset, &targets, err);
    for (size_t i = 0; rc == 0 && positions && i < targets.count; i++)
        rc = lmq_list_position(&chain, targets.items[i].log, targets.items[i].offset, NULL)
                 ? 0
                 : lmq_fail_memory(err);
    if (rc == 0 && !dry_run)
        while ((rc = store_targets(store, group, &targets, err)) == LIBMQ_EFULL &&
               lmq_journal_make_room(store->journal))
            continue;

    for (size_t i = 0; i < targets.topics.count; i++)
        lmq_topic_drop(lmq_table_item(&targets.topics, i));
    lmq_table_free(&targets.topics);
    free(targets.items);
    return lmq_leave(store, positions ? lmq_chain_finish(&chain, rc, positions, err) : rc);
}

int libmq_group_reset(struct libmq_store *store, const char *group, const char *topic,
                      int32_t partition, int64_t to, const struct libmq_reset_options *options,
                      struct libmq_position **positions, struct libmq_error *err)
{
    struct reset reset = {.to = to};
    if (positions)
        *positions = NULL;
    if (lmq_is_sender(store))
        return lmq_ask_for_list(store,
                                &(struct lmq_call){.kind = LMQ_CALL_GROUP_RESET,
                                                   .name = group,
                                                   .topic = topic,
                                                   .partition = partition,
                                                   .number = to,
                                                   .reset_options = options},
                                positions, err);
    const int rc =
        lmq_sized_read(&reset.options, sizeof reset.options, options, "libmq_reset_options", err);
    return rc != 0 ? rc : change_commits(store, group, topic, partition, &reset, positions, err);
}

int libmq_group_delete(struct libmq_store *store, const char *group, struct libmq_error *err)
{
    if (lmq_is_sender(store))
        return lmq_ask(store, &(struct lmq_call){.kind = LMQ_CALL_GROUP_DELETE, .name = group},
                       err);
    return change_commits(store, group, NULL, LIBMQ_ALL_PARTITIONS, NULL, NULL, err);
}
