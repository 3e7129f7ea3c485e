/* Commits that a host makes for a group, with no member of it. */
#include "client/pledge.h"

static int check_offset(const struct lmq_topic *topic, const struct libmq_offset *offset,
                        struct libmq_error *err)
{
    const int rc = lmq_topic_check_partition(topic, offset->partition, err);
    return rc != 0 ? rc : lmq_check_commit(topic->logs[offset->partition], offset, err);
}

static int add(struct libmq_store *store, const char *name, const struct lmq_topic *topic,
               const struct libmq_offset *offset, struct lmq_plan *plan, struct libmq_error *err)
{
    struct lmq_group *group = lmq_group_get(&store->offsets.groups, name);
    struct lmq_share *share = group ? lmq_share_get(group, &topic->entry.id) : NULL;
    if (!share) {
        if (group)
            lmq_group_release(group);
        return lmq_fail_memory(err);
    }
    share->transient = lmq_entry_is_in_memory(&topic->entry);
    const int rc = lmq_share_reserve(share, offset->partition + 1)
                       ? lmq_plan_add(plan, share, topic->logs[offset->partition], offset->offset,
                                      offset->metadata, err)
                       : lmq_fail_memory(err);
    share->users += rc == 0;
    lmq_share_release(share);
    return rc;
}

int lmq_plan_by_proxy(struct libmq_store *store, const char *group,
                      const struct libmq_offset *offsets, size_t count, struct lmq_plan *plan,
                      struct libmq_error *err)
{
    int rc =
        offsets || count == 0 ? lmq_group_name_check(group, err) : lmq_fail_null(err, "offsets");
    for (size_t i = 0; rc == 0 && i < count; i++) {
        struct lmq_topic *topic;
        if ((rc = lmq_store_topic(store, offsets[i].topic, &topic, err)) != 0)
            break;
        if ((rc = check_offset(topic, &offsets[i], err)) == 0)
            rc = add(store, group, topic, &offsets[i], plan, err);
        lmq_topic_drop(topic);
    }
    return rc;
}

void lmq_plan_let_go(const struct lmq_plan *plan)
{
    for (size_t i = 0; i < plan->count; i++) {
        plan->commits[i].share->users--;
        lmq_share_release(plan->commits[i].share);
    }
}

static int try_commit(struct libmq_store *store, const char *group,
                      const struct libmq_offset *offsets, size_t count, struct libmq_error *err)
{
    struct lmq_plan plan = {0};
    int rc = lmq_plan_by_proxy(store, group, offsets, count, &plan, err);
    const bool is_sent =
        rc == 0 && (rc = lmq_plan_check_unpledged(&plan, err)) == 0 && plan.count > 0;
    if (is_sent) {
        pthread_cond_t cond;
        lmq_cond_init(&cond);
        rc = lmq_offsets_commit(&store->offsets, plan.commits, plan.count, &cond, err);
        pthread_cond_destroy(&cond);
    }
    lmq_plan_let_go(&plan);
    /* A commit that is sent frees its own metadata. */
    plan.count = is_sent ? 0 : plan.count;
    lmq_plan_free(&plan);
    return rc;
}

int libmq_group_commit(struct libmq_store *store, const char *group,
                       const struct libmq_offset *offsets, size_t count, struct libmq_error *err)
{
    int rc = lmq_enter(store, err);
    if (rc != 0)
        return rc;
    if ((rc = lmq_check_writable(store, err)) == 0)
        while ((rc = try_commit(store, group, offsets, count, err)) == LIBMQ_EFULL &&
               lmq_journal_make_room(&store->journal))
            continue;
    return lmq_leave(store, rc);
}
