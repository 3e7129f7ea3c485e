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
    rc = lmq_follow_offsets(store, err);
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

void lmq_list_position(struct lmq_chain *chain, const struct lmq_log *log, int64_t offset)
{
    struct libmq_position *position =
        lmq_chain_add(chain, sizeof *position, strlen(log->topic) + 1);
    const int64_t end = log->visible.offset;
    if (position)
        *position = (struct libmq_position){
            .topic = lmq_chain_text(chain, log->topic),
            .partition = log->identity.partition,
            .offset = offset,
            .end_offset = end,
            .lag = end - LMQ_MIN(LMQ_MAX(offset, log->start), end),
        };
}

/* Gathers the group's topics by name, each with a reference. */
static int hold_topics(struct libmq_store *store, const char *name, struct lmq_table *topics,
                       struct libmq_error *err)
{
    const struct lmq_group *group = lmq_table_find(&store->offsets.groups.by_name, name);
    if (!group)
        return lmq_fail(err, LIBMQ_ENOGROUP, "there is no group %s: none has a member or a commit",
                        lmq_quote(name).text);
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
    for (int32_t i = 0; rc == 0 && i < topic->entry.partitions; i++)
        rc = lmq_follow_log(topic->logs[i], err);
    /* Looked up again, since following releases the lock. */
    const struct lmq_group *group = lmq_table_find(&store->offsets.groups.by_name, name);
    const struct lmq_share *share =
        group ? lmq_table_find(&group->shares, topic->id_text.text) : NULL;
    for (size_t i = 0; share && i < (size_t)topic->entry.partitions; i++)
        lmq_list_position(chain, topic->logs[i],
                          i < share->seat_count ? share->seats[i].committed : LIBMQ_OFFSET_NONE);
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
    if ((rc = lmq_follow_offsets(store, err)) == 0)
        rc = hold_topics(store, group, &topics, err);
    for (size_t i = 0; i < topics.count; i++) {
        if (rc == 0)
            rc = list_topic(store, group, topics.rows[i].item, &chain, err);
        lmq_topic_drop(topics.rows[i].item);
    }
    lmq_table_free(&topics);
    return lmq_leave(store, lmq_chain_finish(&chain, rc, positions, err));
}
