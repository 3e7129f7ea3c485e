#include "group/private.h"

#include "base/buffer.h"
#include "base/error.h"
#include "base/public.h"
#include "format/partition.h"

#include <stdlib.h>

struct lmq_groups *lmq_groups_new(const struct lmq_catalogue *catalogue,
                                  const struct lmq_journal *journal)
{
    struct lmq_groups *groups = malloc(sizeof *groups);
    if (groups)
        *groups = (struct lmq_groups){.runtime = lmq_catalogue_runtime(catalogue),
                                      .catalogue = catalogue,
                                      .journal = journal};
    return groups;
}

LMQ_UNCHECKED void lmq_groups_free(struct lmq_groups *groups)
{
    if (groups)
        lmq_table_free(&groups->by_name);
    free(groups);
}

const struct lmq_table *lmq_groups_by_name(const struct lmq_groups *groups)
{
    return &groups->by_name;
}

int lmq_group_find(const struct lmq_groups *groups, const char *name, struct lmq_group **group,
                   struct libmq_error *err)
{
    if ((*group = lmq_table_find(&groups->by_name, name)))
        return 0;
    return lmq_fail(err, LIBMQ_ENOGROUP, "there is no group %s: none has a member or a commit",
                    lmq_quote(name).text);
}

int lmq_group_name_check(const char *name, struct libmq_error *err)
{
    return lmq_name_check("group", name, LIBMQ_MAX_GROUP_NAME, err);
}

static struct lmq_group *get_group(struct lmq_groups *groups, const char *name)
{
    struct lmq_group *group = lmq_table_find(&groups->by_name, name);
    const size_t size = strlen(name) + 1;
    if (group || !lmq_table_reserve(&groups->by_name, 1) ||
        !(group = calloc(1, sizeof *group + size)))
        return group;
    group->groups = groups;
    memcpy(group->name, name, size);
    lmq_table_add(&groups->by_name, group->name, group);
    return group;
}

LMQ_LOCKED static void release_group(struct lmq_group *group)
{
    if (group->members > 0 || group->topics_read.count > 0)
        return;
    lmq_table_remove(&group->groups->by_name, group->name);
    lmq_table_free(&group->topics_read);
    free(group);
}

static struct lmq_group_topic *get_topic(struct lmq_group *group, const struct lmq_id *topic)
{
    const struct lmq_id_text id_text = lmq_id_text(topic);
    struct lmq_group_topic *group_topic = lmq_table_find(&group->topics_read, id_text.text);
    if (group_topic || !lmq_table_reserve(&group->topics_read, 1) ||
        !(group_topic = malloc(sizeof *group_topic)))
        return group_topic;
    *group_topic = (struct lmq_group_topic){.group = group, .topic = *topic, .id_text = id_text};
    lmq_table_add(&group->topics_read, group_topic->id_text.text, group_topic);
    return group_topic;
}

bool lmq_group_topic_reserve(struct lmq_group_topic *group_topic, int32_t partitions)
{
    if (!lmq_grow(&group_topic->partitions, &group_topic->partition_capacity, (size_t)partitions,
                  sizeof *group_topic->partitions))
        return false;
    while (group_topic->partition_count < (size_t)partitions)
        group_topic->partitions[group_topic->partition_count++] = (struct lmq_group_partition){
            .committed = LIBMQ_OFFSET_NONE, .initial = LIBMQ_OFFSET_NONE};
    return true;
}

bool lmq_group_topic_is_stored(const struct lmq_group_topic *group_topic)
{
    for (size_t i = 0; i < group_topic->partition_count; i++)
        if (group_topic->partitions[i].committed != LIBMQ_OFFSET_NONE ||
            group_topic->partitions[i].enrolled)
            return true;
    return false;
}

bool lmq_group_topic_has_commit(const struct lmq_group_topic *group_topic)
{
    for (size_t i = 0; !group_topic->transient && i < group_topic->partition_count; i++)
        if (group_topic->partitions[i].committed != LIBMQ_OFFSET_NONE)
            return true;
    return false;
}

bool lmq_group_has_commit(const struct lmq_group *group)
{
    for (size_t i = 0; i < group->topics_read.count; i++)
        if (lmq_group_topic_has_commit(lmq_table_item(&group->topics_read, i)))
            return true;
    return false;
}

void lmq_group_topic_release(struct lmq_group_topic *group_topic)
{
    if (group_topic->users > 0 || lmq_group_topic_is_stored(group_topic))
        return;
    struct lmq_group *group = group_topic->group;
    lmq_table_remove(&group->topics_read, group_topic->id_text.text);
    free(group_topic->partitions);
    free(group_topic);
    release_group(group);
}

struct lmq_group_topic *lmq_groups_get_topic(struct lmq_groups *groups, const char *name,
                                             const struct lmq_identity *identity)
{
    struct lmq_group *group = get_group(groups, name);
    struct lmq_group_topic *group_topic = group ? get_topic(group, &identity->topic) : NULL;
    if (group_topic && lmq_group_topic_reserve(group_topic, identity->partition + 1))
        return group_topic;
    if (group_topic)
        lmq_group_topic_release(group_topic);
    else if (group)
        release_group(group);
    return NULL;
}

void lmq_groups_grow_topic(struct lmq_groups *groups, const struct lmq_id *topic,
                           int32_t partitions)
{
    const struct lmq_id_text id_text = lmq_id_text(topic);
    for (size_t i = 0; i < groups->by_name.count; i++) {
        const struct lmq_group *group = lmq_table_item(&groups->by_name, i);
        struct lmq_group_topic *group_topic = lmq_table_find(&group->topics_read, id_text.text);
        /* Without memory now, a subscriber's next call tries again. */
        if (group_topic && group_topic->subscribers.first &&
            lmq_group_topic_reserve(group_topic, partitions))
            lmq_group_topic_assign_new_partitions(group_topic);
    }
}

LMQ_LOCKED static void clear_topic(void *context, struct lmq_group_topic *group_topic)
{
    (void)context;
    for (size_t i = 0; i < group_topic->partition_count; i++)
        lmq_group_partition_commit(&group_topic->partitions[i], LIBMQ_OFFSET_NONE, false, NULL);
    lmq_group_topic_release(group_topic);
}

void lmq_group_topic_forget(struct lmq_group_topic *group_topic)
{
    if (group_topic->subscribers.first && !group_topic->forgotten)
        lmq_group_start_generation(group_topic->group);
    group_topic->forgotten = true;
    clear_topic(NULL, group_topic);
}

void lmq_groups_forget_topic(struct lmq_groups *groups, const struct lmq_id *topic)
{
    const struct lmq_id_text id_text = lmq_id_text(topic);
    for (size_t i = groups->by_name.count; i-- > 0;) {
        const struct lmq_group *group = lmq_table_item(&groups->by_name, i);
        struct lmq_group_topic *group_topic = lmq_table_find(&group->topics_read, id_text.text);
        if (group_topic)
            lmq_group_topic_forget(group_topic);
    }
}

int64_t lmq_groups_least_commit(const struct lmq_groups *groups, const struct lmq_id *topic,
                                int32_t partition)
{
    const struct lmq_id_text id_text = lmq_id_text(topic);
    int64_t least = INT64_MAX;
    for (size_t i = 0; i < groups->by_name.count; i++) {
        const struct lmq_group *group = lmq_table_item(&groups->by_name, i);
        const struct lmq_group_topic *group_topic =
            lmq_table_find(&group->topics_read, id_text.text);
        if (group_topic && (size_t)partition >= group_topic->partition_count)
            return 0;
        if (group_topic)
            least = LMQ_MIN(least, group_topic->partitions[partition].committed);
    }
    return LMQ_MAX(least, 0);
}

void lmq_groups_clear(struct lmq_groups *groups)
{
    lmq_groups_visit(groups, clear_topic, NULL);
}

void lmq_groups_visit(struct lmq_groups *groups, lmq_group_topic_fn *visit, void *context)
{
    /* The loops run backwards, since freeing a group's last group topic frees the group too. */
    for (size_t i = groups->by_name.count; i-- > 0;) {
        const struct lmq_group *group = lmq_table_item(&groups->by_name, i);
        for (size_t k = group->topics_read.count; k-- > 0;)
            visit(context, lmq_table_item(&group->topics_read, k));
    }
}

/* ---- Members, and the group topics that they read ---- */

int lmq_group_join(struct lmq_groups *groups, const char *name, struct lmq_member *member,
                   enum libmq_assignor assignor, struct libmq_error *err)
{
    struct lmq_group *group = get_group(groups, name);
    if (!group)
        return lmq_fail_memory(err);
    if (group->members > 0 && group->assignor != assignor)
        return lmq_fail(
            err, LIBMQ_EINVAL,
            "the members of group %s use another assignor; give every member the same `assignor`",
            lmq_quote(group->name).text);
    group->assignor = assignor;
    lmq_group_start_generation(group);
    group->members++;
    member->group = group;
    member->id = ++group->groups->last_number;
    lmq_list_push(&group->member_list, &member->link);
    return 0;
}

void lmq_group_leave(struct lmq_member *member)
{
    lmq_list_remove(&member->link);
    member->group->members--;
    lmq_group_start_generation(member->group);
    release_group(member->group);
}

struct lmq_group_topic *lmq_group_topic_open(struct lmq_group *group, const struct lmq_topic *topic,
                                             bool subscribes)
{
    struct lmq_group_topic *group_topic = get_topic(group, lmq_topic_id(topic));
    if (group_topic) {
        group_topic->users++;
        group_topic->readers++;
        group_topic->subscriptions += subscribes;
        group_topic->transient = lmq_topic_memory(topic) != NULL;
    }
    return group_topic;
}

void lmq_group_topic_close(struct lmq_group_topic *group_topic, bool subscribes)
{
    if (subscribes)
        lmq_group_topic_drop_subscription(group_topic);
    group_topic->readers--;
    group_topic->users--;
    lmq_group_topic_release(group_topic);
}

void lmq_group_topic_note_polled(struct lmq_group_topic *group_topic, int32_t partition,
                                 int64_t offset)
{
    if (!group_topic->forgotten)
        group_topic->partitions[partition].committed = offset;
}
