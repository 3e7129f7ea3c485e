#include "group/group.h"

#include "base/buffer.h"
#include "base/error.h"
#include "base/public.h"
#include "format/commit.h"
#include "format/partition.h"

#include <stdlib.h>

int lmq_group_name_check(const char *name, struct libmq_error *err)
{
    return lmq_name_check("group", name, LIBMQ_MAX_GROUP_NAME, err);
}

struct lmq_group *lmq_group_get(struct lmq_groups *groups, const char *name)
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

void lmq_group_release(struct lmq_group *group)
{
    if (group->members > 0 || group->shares.count > 0)
        return;
    lmq_table_remove(&group->groups->by_name, group->name);
    lmq_table_free(&group->shares);
    free(group);
}

struct lmq_share *lmq_share_get(struct lmq_group *group, const struct lmq_id *topic)
{
    const struct lmq_id_text id_text = lmq_id_text(topic);
    struct lmq_share *share = lmq_table_find(&group->shares, id_text.text);
    if (share || !lmq_table_reserve(&group->shares, 1) || !(share = malloc(sizeof *share)))
        return share;
    *share = (struct lmq_share){.group = group, .topic = *topic, .id_text = id_text};
    lmq_table_add(&group->shares, share->id_text.text, share);
    return share;
}

bool lmq_share_reserve(struct lmq_share *share, int32_t partitions)
{
    if (!lmq_grow(&share->seats, &share->seat_capacity, (size_t)partitions, sizeof *share->seats))
        return false;
    while (share->seat_count < (size_t)partitions)
        share->seats[share->seat_count++] =
            (struct lmq_seat){.committed = LIBMQ_OFFSET_NONE, .initial = LIBMQ_OFFSET_NONE};
    return true;
}

bool lmq_share_is_stored(const struct lmq_share *share)
{
    for (size_t i = 0; i < share->seat_count; i++)
        if (share->seats[i].committed != LIBMQ_OFFSET_NONE || share->seats[i].enrolled)
            return true;
    return false;
}

bool lmq_share_has_commit(const struct lmq_share *share)
{
    for (size_t i = 0; !share->transient && i < share->seat_count; i++)
        if (share->seats[i].committed != LIBMQ_OFFSET_NONE)
            return true;
    return false;
}

bool lmq_group_has_commit(const struct lmq_group *group)
{
    for (size_t i = 0; i < group->shares.count; i++)
        if (lmq_share_has_commit(group->shares.rows[i].item))
            return true;
    return false;
}

void lmq_share_release(struct lmq_share *share)
{
    if (share->users > 0 || lmq_share_is_stored(share))
        return;
    struct lmq_group *group = share->group;
    lmq_table_remove(&group->shares, share->id_text.text);
    free(share->seats);
    free(share);
    lmq_group_release(group);
}

struct lmq_share *lmq_groups_seat(struct lmq_groups *groups, const char *name,
                                  const struct lmq_identity *identity)
{
    struct lmq_group *group = lmq_group_get(groups, name);
    struct lmq_share *share = group ? lmq_share_get(group, &identity->topic) : NULL;
    if (share && lmq_share_reserve(share, identity->partition + 1))
        return share;
    if (share)
        lmq_share_release(share);
    else if (group)
        lmq_group_release(group);
    return NULL;
}

void lmq_seat_commit(struct lmq_seat *seat, int64_t offset, bool vouches, char *metadata)
{
    free(seat->metadata);
    seat->enrolled = offset == LMQ_ENROLMENT;
    seat->committed = seat->enrolled ? LIBMQ_OFFSET_NONE : offset;
    seat->vouches = vouches;
    seat->metadata = metadata;
}

void lmq_groups_grow_topic(struct lmq_groups *groups, const struct lmq_id *topic,
                           int32_t partitions)
{
    const struct lmq_id_text id_text = lmq_id_text(topic);
    for (size_t i = 0; i < groups->by_name.count; i++) {
        const struct lmq_group *group = groups->by_name.rows[i].item;
        struct lmq_share *share = lmq_table_find(&group->shares, id_text.text);
        /* Without memory now, a subscriber's next call tries again. */
        if (share && share->subscribers.first && lmq_share_reserve(share, partitions) &&
            share->seat_count > share->balanced_count)
            lmq_share_balance(share);
    }
}

void lmq_share_forget(struct lmq_share *share)
{
    if (share->subscribers.first && !share->forgotten)
        lmq_group_start_generation(share->group);
    share->forgotten = true;
    for (size_t i = 0; i < share->seat_count; i++)
        lmq_seat_commit(&share->seats[i], LIBMQ_OFFSET_NONE, false, NULL);
    lmq_share_release(share);
}

void lmq_groups_forget_topic(struct lmq_groups *groups, const struct lmq_id *topic)
{
    const struct lmq_id_text id_text = lmq_id_text(topic);
    for (size_t i = groups->by_name.count; i-- > 0;) {
        const struct lmq_group *group = groups->by_name.rows[i].item;
        struct lmq_share *share = lmq_table_find(&group->shares, id_text.text);
        if (share)
            lmq_share_forget(share);
    }
}

int64_t lmq_groups_least_commit(const struct lmq_groups *groups, const struct lmq_id *topic,
                                int32_t partition)
{
    const struct lmq_id_text id_text = lmq_id_text(topic);
    int64_t least = INT64_MAX;
    for (size_t i = 0; i < groups->by_name.count; i++) {
        const struct lmq_group *group = groups->by_name.rows[i].item;
        const struct lmq_share *share = lmq_table_find(&group->shares, id_text.text);
        const struct lmq_seat *seat =
            share && (size_t)partition < share->seat_count ? &share->seats[partition] : NULL;
        if (share)
            least = LMQ_MIN(least, seat ? seat->committed : 0);
    }
    return LMQ_MAX(least, 0);
}

static void clear_share(void *context, struct lmq_share *share)
{
    (void)context;
    for (size_t i = 0; i < share->seat_count; i++)
        lmq_seat_commit(&share->seats[i], LIBMQ_OFFSET_NONE, false, NULL);
    lmq_share_release(share);
}

void lmq_groups_clear(struct lmq_groups *groups)
{
    lmq_groups_visit(groups, clear_share, NULL);
}

void lmq_groups_visit(struct lmq_groups *groups, lmq_share_fn *visit, void *context)
{
    /* Backwards, and by a count taken first, since forgetting the last share frees the group. */
    for (size_t i = groups->by_name.count; i-- > 0;) {
        const struct lmq_group *group = groups->by_name.rows[i].item;
        for (size_t k = group->shares.count; k-- > 0;)
            visit(context, group->shares.rows[k].item);
    }
}
