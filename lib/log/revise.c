/* Taking segments out of a log, and swapping in a rewritten one. The change takes effect when the
 * manifest is renamed. A manifest that announces a swap has all that the new segment's seal will,
 * so until the swap is finished the file is found under either of its names:
 *
 *   sync the draft; announce it; rename it and seal it; end the announcement; delete the others
 */
#include "log/files.h"
#include "log/pace.h"

#include <errno.h>

struct lmq_change lmq_log_as_it_is(const struct lmq_log *log)
{
    return (struct lmq_change){.start = log->start, .upkeep = log->upkeep};
}

int lmq_segment_file_remove(const struct lmq_log *log, int64_t base, const char *suffix,
                            struct libmq_error *err)
{
    const struct lmq_path path = lmq_segment_path(log->directory, base, suffix);
    const int result = log->engine->io->remove(log->engine->io, path.text);
    return result == -ENOENT ? 0 : lmq_io_check(result, "remove", path.text, err);
}

static int put_in_place(struct lmq_log *log, const struct lmq_summary *swap,
                        struct libmq_error *err)
{
    struct lmq_io *io = log->engine->io;
    const struct lmq_path path = lmq_segment_path(log->directory, swap->base, LMQ_SEGMENT_SUFFIX);
    const int renamed = io->rename(io, lmq_draft_path(log->directory, swap).text, path.text);
    int rc = renamed == -ENOENT ? 0 : lmq_io_check(renamed, "replace", path.text, err);
    if (rc == 0 && (rc = lmq_segment_file_remove(log, swap->base, LMQ_INDEX_SUFFIX, err)) == 0)
        rc = lmq_seal_write(log, swap, err);
    log->names_synced = false;
    return rc != 0 ? rc : lmq_log_sync_names(log, LMQ_SYNC_SWAPPED, err);
}

int lmq_log_finish_swap(struct lmq_log *log, struct libmq_error *err)
{
    struct lmq_change change = lmq_log_as_it_is(log);
    const struct lmq_summary swap = change.upkeep.swap;
    if (swap.edition == 0)
        return 0;
    change.upkeep.swap = (struct lmq_summary){0};
    int rc = lmq_log_sync_names(log, LMQ_SYNC_BEFORE_SWAP, err);
    if (rc == 0 && (rc = put_in_place(log, &swap, err)) == 0)
        rc = lmq_manifest_write(log, &change, err);
    if (rc != 0)
        return rc;
    lmq_lock(log->engine);
    log->upkeep.swap = change.upkeep.swap;
    lmq_unlock(log->engine);
    lmq_index_save(log, log->segments[lmq_log_segment_at(log, swap.base)], &swap);
    return 0;
}

/* The segments that go stay in the accounts, to be let go as ghosts. */
static void apply(struct lmq_log *log, const struct lmq_change *change)
{
    struct lmq_segment **place = log->segments + change->first;
    const size_t count = change->end - change->first;
    const size_t added = change->added != NULL;
    lmq_lock(log->engine);
    for (size_t i = 0; i < count; i++) {
        lmq_segment_retire(place[i]);
        place[i]->cost = lmq_segment_cost(place[i]->summary.end.position);
        log->cost -= place[i]->cost;
        lmq_list_push(&log->unlisted, &place[i]->haunt);
    }
    memmove(place + added, place + count,
            (log->segment_count - change->end) * sizeof(struct lmq_segment *));
    if (change->added)
        *place = change->added;
    log->segment_count += added - count;
    log->start = change->start;
    log->upkeep = change->upkeep;
    lmq_ledger_prune(log);
    lmq_log_recount(log);
    lmq_unlock(log->engine);
}

/* With `files`: makes the manifest that is in place durable, and so all that it says. */
static int settle(struct lmq_log *log, struct libmq_error *err)
{
    return log->upkeep.swap.edition > 0 ? lmq_log_finish_swap(log, err)
                                        : lmq_log_sync_names(log, LMQ_SYNC_BEFORE_TRIM, err);
}

static void open_shredder(const struct lmq_log *log, struct lmq_segment *segment)
{
    if (segment->shredder < 0)
        segment->shredder = lmq_shredder_open(
            log->engine,
            lmq_segment_path(log->directory, segment->summary.base, LMQ_SEGMENT_SUFFIX).text);
}

static bool remove_files(const struct lmq_log *log, struct lmq_segment *segment)
{
    static const char *const suffixes[] = {LMQ_SEGMENT_SUFFIX, LMQ_SEAL_SUFFIX, LMQ_INDEX_SUFFIX};
    bool is_gone = true;
    open_shredder(log, segment);
    for (size_t i = 0; is_gone && i < LMQ_COUNT(suffixes); i++)
        is_gone = lmq_segment_file_remove(log, segment->summary.base, suffixes[i], NULL) == 0;
    return is_gone;
}

/* Deletes the unlisted segments of a settled log. Those that stay are tried again later. */
static void bury(struct lmq_log *log)
{
    struct lmq_list left = {0};
    lmq_lock(log->engine);
    for (struct lmq_segment *s; (s = LMQ_LIST_POP(&log->unlisted, struct lmq_segment, haunt));) {
        const int64_t base = s->summary.base;
        const bool was_replaced =
            log->segments[lmq_log_segment_at(log, base)]->summary.base == base;
        lmq_unlock(log->engine);
        const bool is_gone = was_replaced || remove_files(log, s);
        lmq_lock(log->engine);
        if (is_gone)
            lmq_ghost_add(log->engine, log->space, s, s->cost);
        else
            lmq_list_push(&left, &s->haunt);
    }
    if (left.first)
        lmq_cleaner_call(log, LMQ_CLEANER_RETRY_MS);
    while (left.first)
        lmq_list_push(&log->unlisted, lmq_list_pop(&left));
    lmq_unlock(log->engine);
}

int lmq_log_finish_revision(struct lmq_log *log, struct libmq_error *err)
{
    pthread_mutex_lock(&log->files);
    const int rc = settle(log, err);
    pthread_mutex_unlock(&log->files);
    if (rc == 0)
        bury(log);
    return rc;
}

int lmq_log_revise(struct lmq_log *log, const struct lmq_change *wanted, struct libmq_error *err)
{
    struct lmq_change change = *wanted;
    pthread_mutex_lock(&log->files);
    int rc = lmq_log_finish_swap(log, err);
    if (!change.added)
        change.upkeep.swap = (struct lmq_summary){0};
    if (rc == 0)
        rc = lmq_manifest_write(log, &change, err);
    if (rc != 0) {
        pthread_mutex_unlock(&log->files);
        return rc;
    }
    /* The rename would free the old file's blocks, which takes too long to do under the lock. */
    if (change.added)
        open_shredder(log, log->segments[change.first]);
    apply(log, &change);
    rc = settle(log, err);
    pthread_mutex_unlock(&log->files);
    if (rc == 0)
        bury(log);
    return rc;
}
