/* Storing commits in the journal. Each takes effect in its partition once it is durable. */
#include "group/private.h"

#include <stdlib.h>

static void free_call(struct lmq_commit_call *call, const struct libmq_error *failure)
{
    (void)failure;
    free(call);
}

LMQ_LOCKED static bool lacks_start(const struct lmq_group_topic *group_topic,
                                   const struct lmq_group_partition *part)
{
    return !group_topic->transient && !group_topic->forgotten && part->initial > 0 &&
           part->committed == LIBMQ_OFFSET_NONE && part->committing == 0;
}

/* Once a group has a commit, it reads any partition without one from the earliest record. So the
 * ends at which it started are committed right after its first commit. If that fails, the group
 * only reads more records. */
LMQ_LOCKED static void store_starts(struct lmq_groups *groups, struct lmq_group *group)
{
    struct lmq_commit_call *call = calloc(1, sizeof *call);
    group->has_unstored_starts = false;
    if (!call)
        return;
    for (size_t i = 0; i < group->topics_read.count; i++) {
        struct lmq_group_topic *group_topic = lmq_table_item(&group->topics_read, i);
        for (size_t k = 0; k < group_topic->partition_count; k++)
            if (lacks_start(group_topic, &group_topic->partitions[k]))
                lmq_plan_push(&call->plan, (struct lmq_new_commit){
                                               .group_topic = group_topic,
                                               .partition = (int32_t)k,
                                               .offset = group_topic->partitions[k].initial});
    }
    call->done = free_call;
    lmq_commit_call_start(call, groups);
}

LMQ_LOCKED static void apply(const struct lmq_groups *groups, struct lmq_new_commit *commit)
{
    struct lmq_group_topic *group_topic = commit->group_topic;
    if (group_topic->forgotten)
        return;
    lmq_group_partition_commit(lmq_commit_partition(commit), commit->offset, commit->is_synced,
                               commit->metadata);
    commit->metadata = NULL;
    group_topic->group->commits++;
    const struct lmq_topic *topic = lmq_catalogue_find_id(groups->catalogue, &group_topic->topic);
    if (topic && commit->partition < lmq_topic_partitions(topic))
        lmq_cleaner_note_commit(lmq_topic_log(topic, commit->partition));
}

void lmq_commit_apply(struct lmq_groups *groups, struct lmq_new_commit *commit)
{
    struct lmq_group *group = commit->group_topic->group;
    apply(groups, commit);
    if (group->has_unstored_starts && !commit->group_topic->forgotten &&
        commit->offset != LIBMQ_OFFSET_NONE)
        store_starts(groups, group);
}

LMQ_LOCKED static int enqueue(const struct lmq_groups *groups, const struct lmq_plan *plan,
                              struct lmq_journal_write *write, struct libmq_error *err)
{
    struct lmq_buffer pairs = {0};
    lmq_plan_encode(plan, &pairs);
    const int rc = lmq_journal_enqueue(groups->journal, write, &pairs, err);
    lmq_buffer_free(&pairs);
    return rc;
}

static bool only_deletes(const struct lmq_plan *plan)
{
    for (size_t i = 0; i < plan->count; i++)
        if (plan->commits[i].offset != LIBMQ_OFFSET_NONE)
            return false;
    return plan->count > 0;
}

LMQ_LOCKED static int check_room(const struct lmq_groups *groups, const struct lmq_plan *plan,
                                 int64_t bytes, struct libmq_error *err)
{
    struct lmq_log *log = lmq_journal_log(groups->journal);
    const struct lmq_usage *usage = lmq_log_usage(log);
    const int64_t for_rewrite = lmq_segment_cost(lmq_log_settings(log)->segment_bytes);
    if (lmq_log_problem(log))
        return lmq_log_fail(log, err);
    /* Deleting commits frees room, so it may use all the room except what a rewrite needs. */
    if (lmq_journal_has_room(groups->journal, bytes) ||
        (only_deletes(plan) && (lmq_usage_is_within_caps(usage, bytes + for_rewrite) ||
                                !lmq_usage_is_within_caps(usage, 0))))
        return 0;
    /* The last segment may hold outdated commits, and no write will come to finish it. */
    if (lmq_log_last_summary(log).end.position > 0)
        lmq_writer_ask_roll(log);
    return lmq_fail(
        err, LIBMQ_EFULL,
        "commits have taken all the room that the store's cap leaves them; trim a topic "
        "or delete a group");
}

/* Queues the commits that are on disk, and applies those in memory. Returns 1 if any was queued. */
LMQ_LOCKED static int begin(struct lmq_groups *groups, struct lmq_plan *plan,
                            struct lmq_journal_write *write, struct libmq_error *err)
{
    const int64_t bytes = lmq_plan_bytes(plan);
    int rc = bytes > 0 ? check_room(groups, plan, bytes, err) : 0;
    if (rc != 0 || (bytes > 0 && (rc = enqueue(groups, plan, write, err)) != 0))
        return rc;
    for (size_t i = 0; i < plan->count; i++) {
        struct lmq_new_commit *commit = &plan->commits[i];
        /* A memory topic's commit applies now. Its partition may have another owner by the time
         * that the write ends. */
        if (commit->group_topic->transient) {
            apply(groups, commit);
        } else {
            lmq_commit_partition(commit)->committing++;
            lmq_commit_partition(commit)->latest = commit;
        }
    }
    return bytes > 0;
}

LMQ_LOCKED static void end(struct lmq_commit_call *call, bool is_stored)
{
    for (size_t i = 0; i < call->plan.count; i++) {
        struct lmq_new_commit *commit = &call->plan.commits[i];
        if (commit->group_topic->transient)
            continue;
        if (is_stored)
            lmq_commit_apply(call->groups, commit);
        if (lmq_commit_partition(commit)->latest == commit)
            lmq_commit_partition(commit)->latest = NULL;
        lmq_group_partition_end_commit(lmq_commit_partition(commit));
    }
}

LMQ_LOCKED static void on_written(struct lmq_journal_write *write,
                                  const struct libmq_error *failure)
{
    struct lmq_commit_call *call = LMQ_OWNER(write, struct lmq_commit_call, write);
    end(call, !failure);
    /* A call that is awaited has only borrowed its plan. */
    if (call->done) {
        lmq_plan_free(&call->plan);
        call->done(call, failure);
    }
}

void lmq_commit_call_start(struct lmq_commit_call *call, struct lmq_groups *groups)
{
    struct libmq_error failure;
    call->groups = groups;
    call->write = (struct lmq_journal_write){.done = on_written};
    const int rc = begin(groups, &call->plan, &call->write, &failure);
    if (rc == 1) {
        lmq_journal_start(groups->journal);
        return;
    }
    lmq_plan_free(&call->plan);
    call->done(call, rc == 0 ? NULL : &failure);
}

int lmq_plan_commit(struct lmq_plan *plan, struct lmq_groups *groups, struct libmq_error *err)
{
    struct lmq_commit_call call = {.plan = *plan, .groups = groups, .write.done = on_written};
    int rc = begin(groups, plan, &call.write, err);
    if (rc != 1)
        return rc;
    rc = lmq_journal_await(&call.write, err);
    struct lmq_log *log = lmq_journal_log(groups->journal);
    if (only_deletes(plan) &&
        !lmq_journal_has_room(groups->journal, lmq_log_settings(log)->segment_bytes))
        lmq_log_clean(log, NULL);
    else
        lmq_journal_keep_up(groups->journal);
    return rc;
}

/* An enrolment is no pending commit, since a member must get its partitions without waiting for the
 * disk. */
LMQ_LOCKED static void on_enrolled(struct lmq_journal_write *write,
                                   const struct libmq_error *failure)
{
    struct lmq_commit_call *call = LMQ_OWNER(write, struct lmq_commit_call, write);
    struct lmq_group_partition *part = lmq_commit_partition(&call->plan.commits[0]);
    part->enrolled = part->enrolled && !failure;
    lmq_plan_free(&call->plan);
    free(call);
}

LMQ_LOCKED static void enrol(const struct lmq_groups *groups, struct lmq_group_topic *group_topic)
{
    struct lmq_commit_call *call = calloc(1, sizeof *call);
    if (!call)
        return;
    call->write.done = on_enrolled;
    if (lmq_plan_push(&call->plan, (struct lmq_new_commit){.group_topic = group_topic,
                                                           .offset = LMQ_ENROLMENT}) &&
        lmq_journal_has_room(groups->journal, lmq_plan_bytes(&call->plan)) &&
        enqueue(groups, &call->plan, &call->write, NULL) == 0) {
        group_topic->partitions[0].enrolled = true;
        lmq_journal_start(groups->journal);
        return;
    }
    lmq_plan_free(&call->plan);
    free(call);
}

void lmq_groups_enrol(struct lmq_groups *groups, const struct lmq_topic *topic)
{
    for (size_t i = 0; i < groups->by_name.count; i++) {
        struct lmq_group_topic *group_topic =
            lmq_group_find_topic(lmq_table_item(&groups->by_name, i), topic);
        /* A group topic with no reader is about to be freed. */
        if (group_topic && group_topic->readers > 0 && group_topic->partition_count > 0 &&
            group_topic->partitions[0].committing == 0 && !group_topic->transient &&
            !group_topic->forgotten && !lmq_group_topic_is_stored(group_topic))
            enrol(groups, group_topic);
    }
}
