/* The public calls that describe groups. */
#include "client/store.h"

#include <stdlib.h>

int libmq_group_list(struct libmq_store *store, struct libmq_group_info **groups,
                     struct libmq_error *err)
{
    if (!groups)
        return lmq_fail_null(err, "groups");
    *groups = NULL;
    int rc = lmq_enter(store, err);
    if (rc != 0)
        return rc;
    struct lmq_chain chain = {0};
    const struct lmq_table *table = &store->offsets.groups.by_name;
    rc = lmq_follow_journal(store, err);
    for (size_t i = 0; rc == 0 && i < table->count; i++) {
        const struct lmq_group *group = table->rows[i].item;
        struct libmq_group_info *info =
            lmq_chain_add(&chain, sizeof *info, strlen(group->name) + 1);
        if (info)
            *info = (struct libmq_group_info){.name = lmq_chain_text(&chain, group->name),
                                              .members = group->members};
    }
    return lmq_leave(store, lmq_chain_finish(&chain, rc, groups, err));
}

struct libmq_position *lmq_list_position(struct lmq_chain *chain, const struct lmq_log *log,
                                         int64_t offset, const char *metadata)
{
    metadata = metadata ? metadata : "";
    struct libmq_position *position =
        lmq_chain_add(chain, sizeof *position, strlen(log->topic) + strlen(metadata) + 2);
    if (!position)
        return NULL;
    position->topic = lmq_chain_text(chain, log->topic);
    position->metadata = lmq_chain_text(chain, metadata);
    position->partition = log->identity.partition;
    position->offset = offset;
    position->end_offset = lmq_log_end(log, LIBMQ_READ_COMMITTED);
    position->lag = lmq_log_backlog(log, LIBMQ_READ_COMMITTED, offset);
    position->lag_bytes = position->lag_ms = -1;
    return position;
}

/* Where the next record can't be read, both stay unknown. */
static int measure_lag(struct lmq_log *log, struct libmq_position *position,
                       struct libmq_error *err)
{
    struct lmq_io *io = log->engine->io;
    const int64_t offset = LMQ_MAX(position->offset, log->start);
    int64_t bytes = 0;
    int64_t timestamp = -1;
    int rc = 0;
    if (position->lag > 0 && log->memory) {
        rc = lmq_memory_lag(log, offset, &bytes, &timestamp, NULL);
    } else if (position->lag > 0) {
        lmq_unlock(log->engine);
        rc = lmq_log_lag(log, offset, &bytes, &timestamp, NULL);
        lmq_lock(log->engine);
    }
    if (rc == 0) {
        const int64_t date = io->date(io);
        position->lag_bytes = bytes;
        position->lag_ms = timestamp < 0 ? 0 : LMQ_MAX(date - timestamp, 0);
    }
    return rc == LIBMQ_ENOMEM ? lmq_fail_memory(err) : 0;
}

int lmq_group_find(const struct libmq_store *store, const char *name, struct lmq_group **group,
                   struct libmq_error *err)
{
    if ((*group = lmq_table_find(&store->offsets.groups.by_name, name)))
        return 0;
    return lmq_fail(err, LIBMQ_ENOGROUP, "there is no group %s: none has a member or a commit",
                    lmq_quote(name).text);
}

int lmq_group_topics(struct libmq_store *store, const char *name, struct lmq_table *topics,
                     struct libmq_error *err)
{
    struct lmq_group *group;
    const int rc = lmq_group_find(store, name, &group, err);
    if (rc != 0)
        return rc;
    if (!lmq_table_reserve(topics, group->shares.count))
        return lmq_fail_memory(err);
    for (size_t i = 0; i < group->shares.count; i++) {
        const struct lmq_share *share = group->shares.rows[i].item;
        struct lmq_topic *topic = lmq_catalogue_find_id(&store->catalogue, &share->topic);
        if (topic) {
            topic->references++;
            lmq_table_add(topics, topic->entry.name, topic);
        }
    }
    return 0;
}

static int list_topic(struct libmq_store *store, const char *name, const struct lmq_topic *topic,
                      struct lmq_chain *chain, struct libmq_error *err)
{
    int rc = 0;
    for (int32_t i = 0; rc == 0 && i < topic->entry.partitions; i++) {
        if ((rc = lmq_follow_log(topic->logs[i], err)) != 0)
            break;
        /* Looked up each time, since the lock has been released. */
        const struct lmq_group *group = lmq_table_find(&store->offsets.groups.by_name, name);
        const struct lmq_share *share =
            group ? lmq_table_find(&group->shares, topic->id_text.text) : NULL;
        const struct lmq_seat *seat =
            share && (size_t)i < share->seat_count ? &share->seats[i] : NULL;
        struct libmq_position *position =
            lmq_list_position(chain, topic->logs[i], seat ? seat->committed : LIBMQ_OFFSET_NONE,
                              seat ? seat->metadata : NULL);
        rc = position ? measure_lag(topic->logs[i], position, err) : lmq_fail_memory(err);
    }
    return rc;
}

int libmq_group_positions(struct libmq_store *store, const char *group,
                          struct libmq_position **positions, struct libmq_error *err)
{
    if (!positions)
        return lmq_fail_null(err, "positions");
    *positions = NULL;
    int rc = lmq_group_name_check(group, err);
    if (rc != 0 || (rc = lmq_enter(store, err)) != 0)
        return rc;
    struct lmq_chain chain = {0};
    struct lmq_table topics = {0};
    if ((rc = lmq_follow_journal(store, err)) == 0)
        rc = lmq_group_topics(store, group, &topics, err);
    for (size_t i = 0; i < topics.count; i++) {
        if (rc == 0)
            rc = list_topic(store, group, topics.rows[i].item, &chain, err);
        lmq_topic_drop(topics.rows[i].item);
    }
    lmq_table_free(&topics);
    return lmq_leave(store, lmq_chain_finish(&chain, rc, positions, err));
}
