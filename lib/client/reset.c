/* Changing the commits of a group that has no members. */
#include "client/store.h"

#include <stdlib.h>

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

static bool has_pledge(const struct lmq_group *group)
{
    for (size_t i = 0; i < group->shares.count; i++) {
        const struct lmq_share *share = group->shares.rows[i].item;
        for (size_t k = 0; k < share->seat_count; k++)
            if (share->seats[k].pledged)
                return true;
    }
    return false;
}

static int check_idle(const struct libmq_store *store, const char *name, struct libmq_error *err)
{
    const struct lmq_group *group = lmq_table_find(&store->offsets.groups.by_name, name);
    if (group && group->members > 0)
        return lmq_fail(err, LIBMQ_EBUSY, "group %s has members; close them first",
                        lmq_quote(name).text);
    if (group && has_pledge(group))
        return lmq_fail(err, LIBMQ_EBUSY,
                        "group %s has offsets in a prepared transaction; resolve that first",
                        lmq_quote(name).text);
    return 0;
}

static int gather_topics(struct libmq_store *store, const char *group, const char *topic,
                         struct lmq_table *topics, struct libmq_error *err)
{
    struct lmq_topic *found;
    int rc = lmq_follow_journal(store, err);
    if (rc != 0 || !topic)
        return rc != 0 ? rc : lmq_group_topics(store, group, topics, err);
    if (!lmq_table_reserve(topics, 1))
        return lmq_fail_memory(err);
    if ((rc = lmq_store_topic(store, topic, &found, err)) == 0)
        lmq_table_add(topics, found->entry.name, found);
    return rc;
}

/* With no `reset`, the commit is to be deleted. */
static int aim(struct lmq_log *log, const struct libmq_reset_options *reset,
               struct targets *targets, struct libmq_error *err)
{
    int64_t offset = reset ? reset->to : LIBMQ_OFFSET_NONE;
    int rc = lmq_check_in_reach(log, err);
    if (rc != 0)
        return rc;
    if (reset && reset->by_time)
        rc = lmq_find_time(log, LIBMQ_READ_COMMITTED, reset->to, &offset, err);
    else if (reset && (rc = lmq_follow_log(log, err)) == 0)
        rc = lmq_log_resolve(log, LIBMQ_READ_COMMITTED, &offset, err);
    if (rc == 0 &&
        !lmq_grow(&targets->items, &targets->capacity, targets->count + 1, sizeof *targets->items))
        rc = lmq_fail_memory(err);
    if (rc == 0)
        targets->items[targets->count++] = (struct target){log, offset};
    return rc;
}

static int aim_all(int32_t partition, const struct libmq_reset_options *reset,
                   struct targets *targets, struct libmq_error *err)
{
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < targets->topics.count; i++) {
        const struct lmq_topic *topic = targets->topics.rows[i].item;
        if (partition == LIBMQ_ALL_PARTITIONS)
            for (int32_t k = 0; rc == 0 && k < topic->entry.partitions; k++)
                rc = aim(topic->logs[k], reset, targets, err);
        else if ((rc = lmq_topic_check_partition(topic, partition, err)) == 0)
            rc = aim(topic->logs[partition], reset, targets, err);
    }
    return rc;
}

static void release_shares(struct lmq_group *group)
{
    group->members++;
    for (size_t i = group->shares.count; i-- > 0;)
        lmq_share_release(group->shares.rows[i].item);
    group->members--;
    lmq_group_release(group);
}

static int store_targets(struct libmq_store *store, const char *name, const struct targets *targets,
                         struct libmq_error *err)
{
    struct lmq_new_commit *commits = calloc(targets->count + 1, sizeof *commits);
    struct lmq_group *group = commits ? lmq_group_get(&store->offsets.groups, name) : NULL;
    size_t count = 0;
    bool has_room = group;
    for (size_t i = 0; has_room && i < targets->count; i++) {
        const struct lmq_log *log = targets->items[i].log;
        const int64_t offset = targets->items[i].offset;
        if (!lmq_catalogue_find_id(&store->catalogue, &log->identity.topic))
            continue;
        struct lmq_share *share = lmq_share_get(group, &log->identity.topic);
        if (!(has_room = share && lmq_share_reserve(share, log->identity.partition + 1)))
            break;
        share->transient = log->memory;
        commits[count++] = (struct lmq_new_commit){share, log->identity.partition, offset,
                                                   offset <= log->synced.end.offset, NULL};
    }
    int rc = has_room ? 0 : lmq_fail_memory(err);
    if (rc == 0 && count > 0) {
        pthread_cond_t cond;
        lmq_cond_init(&cond);
        rc = lmq_offsets_commit(&store->offsets, commits, count, &cond, err);
        pthread_cond_destroy(&cond);
    } else if (group) {
        release_shares(group);
    }
    free(commits);
    return rc;
}

static int change_commits(struct libmq_store *store, const char *group, const char *topic,
                          int32_t partition, const struct libmq_reset_options *reset,
                          struct libmq_position **positions, struct libmq_error *err)
{
    const bool dry_run = reset && reset->dry_run;
    int rc = lmq_group_name_check(group, err);
    if (rc != 0 || (rc = lmq_enter(store, err)) != 0)
        return rc;
    struct targets targets = {0};
    struct lmq_chain chain = {0};
    if ((dry_run || (rc = lmq_check_writable(store, err)) == 0) &&
        (rc = gather_topics(store, group, topic, &targets.topics, err)) == 0)
        rc = aim_all(partition, reset, &targets, err);
    for (size_t i = 0; rc == 0 && positions && i < targets.count; i++)
        rc = lmq_list_position(&chain, targets.items[i].log, targets.items[i].offset, NULL)
                 ? 0
                 : lmq_fail_memory(err);
    if (rc == 0 && !dry_run && (rc = check_idle(store, group, err)) == 0)
        rc = store_targets(store, group, &targets, err);

    for (size_t i = 0; i < targets.topics.count; i++)
        lmq_topic_drop(targets.topics.rows[i].item);
    lmq_table_free(&targets.topics);
    free(targets.items);
    return lmq_leave(store, positions ? lmq_chain_finish(&chain, rc, positions, err) : rc);
}

int libmq_group_reset(struct libmq_store *store, const char *group, const char *topic,
                      int32_t partition, const struct libmq_reset_options *options,
                      struct libmq_position **positions, struct libmq_error *err)
{
    struct libmq_reset_options ours;
    if (positions)
        *positions = NULL;
    const int rc = options ? lmq_sized_read(&ours, sizeof ours, options, "libmq_reset_options", err)
                           : lmq_fail_null(err, "options");
    return rc != 0 ? rc : change_commits(store, group, topic, partition, &ours, positions, err);
}

int libmq_group_delete(struct libmq_store *store, const char *group, struct libmq_error *err)
{
    return change_commits(store, group, NULL, LIBMQ_ALL_PARTITIONS, NULL, NULL, err);
}
