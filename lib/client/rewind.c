/* Commits and records are synced independently, so at open each is checked against the other.
 *
 * A commit of synced records proves that they are no torn tail. A commit of buffered ones may have
 * outlived them; their offsets will be used again, so it is moved back before any append. */
#include "client/store.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

static void vouch(void *context, struct lmq_share *share)
{
    const struct lmq_topic *topic = lmq_catalogue_find_id(context, &share->topic);
    if (!topic) {
        lmq_share_forget(share);
        return;
    }
    /* Only an old copy of the catalogue has fewer partitions than were committed. */
    while (share->seat_count > (size_t)topic->entry.partitions)
        free(share->seats[--share->seat_count].metadata);
    for (size_t i = 0; i < share->seat_count; i++)
        if (share->seats[i].vouches)
            topic->logs[i]->vouched = LMQ_MAX(topic->logs[i]->vouched, share->seats[i].committed);
}

void lmq_commits_vouch(struct libmq_store *store)
{
    lmq_lock(&store->engine);
    lmq_groups_visit(&store->offsets.groups, vouch, &store->catalogue);
    lmq_unlock(&store->engine);
}

struct rewinds {
    const struct lmq_catalogue *catalogue;
    struct lmq_new_commit *commits;
    size_t count;
    size_t capacity;
    bool failed;
};

static void find_rewinds(void *context, struct lmq_share *share)
{
    struct rewinds *rewinds = context;
    const struct lmq_topic *topic = lmq_catalogue_find_id(rewinds->catalogue, &share->topic);
    for (size_t i = 0; i < share->seat_count; i++) {
        const struct lmq_log *log = topic->logs[i];
        if (log->problem || share->seats[i].committed <= log->visible.offset)
            continue;
        if (lmq_grow(&rewinds->commits, &rewinds->capacity, rewinds->count + 1,
                     sizeof *rewinds->commits))
            rewinds->commits[rewinds->count++] =
                (struct lmq_new_commit){share, (int32_t)i, log->visible.offset, true, NULL};
        else
            rewinds->failed = true;
    }
}

static struct lmq_log *log_of(const struct libmq_store *store, const struct lmq_new_commit *commit)
{
    return lmq_catalogue_find_id(&store->catalogue, &commit->share->topic)->logs[commit->partition];
}

static void report_rewind(struct libmq_store *store, const struct lmq_new_commit *commit)
{
    const struct lmq_log *log = log_of(store, commit);
    struct libmq_finding finding = lmq_finding(LIBMQ_FOUND_REWOUND, log->topic, commit->partition);
    finding.first_offset = commit->offset;
    finding.end_offset = commit->share->seats[commit->partition].committed;
    lmq_report(&store->engine, finding,
               "%s: buffered records were lost, so the commit of group %s went from %" PRId64
               " back to %" PRId64,
               log->directory, lmq_quote(commit->share->group->name).text, finding.end_offset,
               finding.first_offset);
}

/* New records would be skipped by the old commit if it came back, so the log must take none. */
static void freeze(struct libmq_store *store, const struct lmq_new_commit *commit, int number)
{
    struct lmq_log *log = log_of(store, commit);
    struct libmq_error failure;
    lmq_lock(&store->engine);
    lmq_writer_halt(log, LMQ_PROBLEM_UNRECOVERED, number);
    lmq_log_fail(log, &failure);
    lmq_unlock(&store->engine);
    lmq_report(&store->engine, lmq_finding(LIBMQ_FOUND_UNAVAILABLE, log->topic, commit->partition),
               "%s", failure.message);
}

static void store_rewinds(struct libmq_store *store, const struct rewinds *rewinds)
{
    struct libmq_error failure;
    for (size_t i = 0; i < rewinds->count; i++)
        report_rewind(store, &rewinds->commits[i]);
    lmq_lock(&store->engine);
    const int rc = lmq_offsets_commit(&store->offsets, rewinds->commits, rewinds->count, &failure);
    lmq_unlock(&store->engine);
    for (size_t i = 0; rc != 0 && i < rewinds->count; i++)
        freeze(store, &rewinds->commits[i], rc == LIBMQ_ENOMEM ? ENOMEM : failure.system_error);
}

int lmq_commits_rewind(struct libmq_store *store, struct libmq_error *err)
{
    struct rewinds rewinds = {.catalogue = &store->catalogue};
    lmq_lock(&store->engine);
    lmq_groups_visit(&store->offsets.groups, find_rewinds, &rewinds);
    lmq_unlock(&store->engine);
    if (rewinds.count > 0 && !rewinds.failed)
        store_rewinds(store, &rewinds);
    free(rewinds.commits);
    return rewinds.failed ? lmq_fail_memory(err) : 0;
}
