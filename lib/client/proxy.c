/* Commits that a host makes for a group, with no member of it. */
#include "client/pledge.h"

static int check_offset(const struct lmq_topic *topic, const struct libmq_offset *offset,
                        struct libmq_error *err)
{
    const int rc = lmq_topic_check_partition(topic, offset->partition, err);
    return rc != 0 ? rc : lmq_check_commit(topic->logs[offset->partition], offset, err);
}

int lmq_plan_add_for(struct lmq_plan *plan, struct libmq_store *store, const char *group,
                     const struct lmq_log *log, int64_t offset, const char *metadata,
                     struct libmq_error *err)
{
    struct lmq_share *share = lmq_groups_seat(&store->offsets.groups, group, &log->identity);
    if (!share)
        return lmq_fail_memory(err);
    share->transient = log->memory;
    const int rc = lmq_plan_add(plan, share, log, offset, metadata, err);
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
            rc = lmq_plan_add_for(plan, store, group, topic->logs[offsets[i].partition],
                                  offsets[i].offset, offsets[i].metadata, err);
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

int lmq_plan_store(struct lmq_plan *plan, struct libmq_store *store, int rc,
                   struct libmq_error *err)
{
    const bool is_sent =
        rc == 0 && (rc = lmq_plan_check_unpledged(plan, err)) == 0 && plan->count > 0;
    if (is_sent)
        rc = lmq_offsets_commit(&store->offsets, plan->commits, plan->count, err);
    lmq_plan_let_go(plan);
    /* A commit that is sent frees its own metadata. */
    plan->count = is_sent ? 0 : plan->count;
    lmq_plan_free(plan);
    return rc;
}

static int try_commit(struct libmq_store *store, const char *group,
                      const struct libmq_offset *offsets, size_t count, struct libmq_error *err)
{
    struct lmq_plan plan = {0};
    const int rc = lmq_plan_by_proxy(store, group, offsets, count, &plan, err);
    return lmq_plan_store(&plan, store, rc, err);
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
