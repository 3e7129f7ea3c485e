#include "log/ledger.h"

#include "log/log.h"

#include <stdlib.h>

/* The source whose aborted ranges are everybody's. */
#define ANYBODY INT64_MAX

/* Where the source is, or would go. */
static size_t rank_of(const struct lmq_ledger *ledger, int64_t id)
{
    size_t low = 0;
    for (size_t high = ledger->count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (ledger->sources[middle]->id < id)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct lmq_source *lmq_source_find(const struct lmq_ledger *ledger, int64_t id)
{
    const size_t rank = ledger ? rank_of(ledger, id) : 0;
    return ledger && rank < ledger->count && ledger->sources[rank]->id == id ? ledger->sources[rank]
                                                                             : NULL;
}

void lmq_ledger_purge(struct lmq_ledger *ledger, lmq_source_test *unwanted, const void *context)
{
    size_t kept = 0;
    for (size_t i = 0; i < ledger->count; i++) {
        struct lmq_source *source = ledger->sources[i];
        if (source->pins > 0 || source->open_records > 0 || source->aborted_count > 0 ||
            !unwanted(context, source)) {
            ledger->sources[kept++] = source;
            continue;
        }
        free(source->aborted);
        free(source);
        ledger->is_dirty = true;
    }
    ledger->count = kept;
}

static int64_t last_seen(const struct lmq_source *source)
{
    return source->recent_count ? source->recent[source->recent_count - 1].offset : -1;
}

static bool is_unnamed_and_before(const void *offset, const struct lmq_source *source)
{
    return source->id < LIBMQ_FIRST_NAMED_ID && last_seen(source) < *(const int64_t *)offset;
}

static size_t count_unnamed_from(const struct lmq_ledger *ledger, int64_t offset)
{
    size_t count = 0;
    for (size_t i = 0; i < ledger->count && ledger->sources[i]->id < LIBMQ_FIRST_NAMED_ID; i++)
        count += last_seen(ledger->sources[i]) >= offset;
    return count;
}

/* It is done for many at once, so that a stream of new producers costs little for each. */
static void forget_the_quietest(struct lmq_ledger *ledger)
{
    int64_t low = 0;
    for (int64_t high = ledger->end; high - low > 1;) {
        const int64_t middle = low + (high - low) / 2;
        *(count_unnamed_from(ledger, middle) >= LMQ_KEPT_SOURCES ? &low : &high) = middle;
    }
    lmq_ledger_purge(ledger, is_unnamed_and_before, &low);
    ledger->purge_at = ledger->count + ledger->count / 4;
}

struct lmq_source *lmq_source_get(struct lmq_ledger **place, int64_t id)
{
    struct lmq_source *source = lmq_source_find(*place, id);
    if (source || (!*place && !(*place = calloc(1, sizeof **place))))
        return source;
    struct lmq_ledger *ledger = *place;
    if (ledger->count > LMQ_MAX(ledger->purge_at, LMQ_KEPT_SOURCES))
        forget_the_quietest(ledger);
    if (!lmq_grow(&ledger->sources, &ledger->capacity, ledger->count + 1,
                  sizeof(struct lmq_source *)) ||
        !(source = calloc(1, sizeof *source)))
        return NULL;
    const size_t rank = rank_of(ledger, id);
    memmove(ledger->sources + rank + 1, ledger->sources + rank,
            (ledger->count++ - rank) * sizeof(struct lmq_source *));
    source->id = id;
    return ledger->sources[rank] = source;
}

bool lmq_source_reserve(struct lmq_source *source)
{
    return lmq_grow(&source->aborted, &source->aborted_capacity, source->aborted_count + 1,
                    sizeof *source->aborted);
}

static void note_commit_before(struct lmq_source *later, int64_t end)
{
    const int64_t idle = LMQ_MAX(later->open.first - end, 0);
    later->idle_before = LMQ_MIN(later->idle_before, idle);
}

void lmq_source_conclude(struct lmq_ledger *ledger, struct lmq_source *source, bool commits)
{
    if (source->open_records == 0)
        return;
    if (commits) {
        source->records += source->open_records;
        ledger->committed_end = LMQ_MAX(ledger->committed_end, source->open.end);
        for (struct lmq_link *link = source->open_link.next; link; link = link->next)
            note_commit_before(LMQ_OWNER(link, struct lmq_source, open_link), source->open.end);
    } else {
        source->aborted[source->aborted_count++] = source->open;
        ledger->aborted_count++;
        ledger->aborted_end = LMQ_MAX(ledger->aborted_end, source->open.end);
    }
    source->open_records = 0;
    lmq_list_remove(&source->open_link);
    ledger->is_dirty = true;
}

static void post_records(struct lmq_ledger *ledger, struct lmq_source *source,
                         const struct lmq_posting *posting)
{
    const int64_t count = LMQ_MIN(posting->range.end - posting->range.first, INT32_MAX);
    if (posting->stamp.epoch != source->epoch)
        source->recent_count = 0;
    if (source->recent_count == LMQ_RECENT_BATCHES)
        memmove(source->recent, source->recent + 1,
                --source->recent_count * sizeof *source->recent);
    source->epoch = posting->stamp.epoch;
    source->recent[source->recent_count++] =
        (struct lmq_recent_batch){posting->stamp.sequence, (int32_t)count, posting->range.first};
    if (!posting->stamp.kind) {
        source->records += count;
        return;
    }
    if (source->open_records == 0) {
        source->open.first = posting->range.first;
        source->idle_before = LMQ_MAX(source->open.first - ledger->committed_end, 0);
        lmq_list_push(&ledger->open, &source->open_link);
    }
    source->open_records += count;
    ledger->records_end = source->open.end = posting->range.end;
}

void lmq_ledger_post(struct lmq_ledger *ledger, struct lmq_source *source,
                     const struct lmq_posting *posting)
{
    if (posting->stamp.kind) {
        /* What lies between is plain. */
        if (posting->range.first > ledger->transactions_end)
            ledger->records_end = ledger->committed_end = posting->range.first;
        ledger->transactions_end = posting->range.end;
    }
    if (posting->stamp.kind & LMQ_BATCH_CONTROL)
        lmq_source_conclude(ledger, source, posting->commits);
    else
        post_records(ledger, source, posting);
    ledger->end = posting->range.end;
    ledger->unsaved_bytes += posting->size;
    ledger->is_dirty = true;
}

bool lmq_ledger_post_unseen(struct lmq_ledger **ledger, struct lmq_range range)
{
    struct lmq_source *source = lmq_source_get(ledger, ANYBODY);
    if (!source || !lmq_source_reserve(source))
        return false;
    source->open = range;
    source->open_records = 1;
    lmq_source_conclude(*ledger, source, false);
    (*ledger)->end = (*ledger)->transactions_end = range.end;
    (*ledger)->records_end = (*ledger)->committed_end = range.end;
    return true;
}

/* The number of the source's first aborted transaction that ends after `offset`. */
static size_t first_aborted_after(const struct lmq_source *source, int64_t offset)
{
    size_t low = 0;
    for (size_t high = source->aborted_count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (source->aborted[middle].end <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void lmq_ledger_prune(struct lmq_log *log)
{
    struct lmq_ledger *ledger = log->ledger;
    size_t first = 0;
    if (!ledger || ledger->aborted_count == 0)
        return;
    /* A file that is missing may yet be restored. */
    while (first + 1 < log->segment_count && log->segments[first]->summary.stamped_end == 0 &&
           log->segments[first]->summary.end.offset == log->segments[first + 1]->summary.base)
        first++;
    for (size_t i = 0; i < ledger->count; i++) {
        struct lmq_source *source = ledger->sources[i];
        const size_t gone = first_aborted_after(source, log->segments[first]->summary.base);
        if (gone == 0)
            continue;
        source->aborted_count -= gone;
        ledger->aborted_count -= gone;
        ledger->is_dirty = true;
        memmove(source->aborted, source->aborted + gone,
                source->aborted_count * sizeof *source->aborted);
    }
}

static const struct lmq_range *aborted_at(const struct lmq_ledger *ledger, int64_t id,
                                          int64_t offset)
{
    const struct lmq_source *source = lmq_source_find(ledger, id);
    const size_t at = source ? first_aborted_after(source, offset) : 0;
    return source && at < source->aborted_count && source->aborted[at].first <= offset
               ? &source->aborted[at]
               : NULL;
}

const struct lmq_range *lmq_log_aborted(const struct lmq_log *log, const struct lmq_batch *batch)
{
    if (lmq_batch_kind(batch) != LMQ_BATCH_TRANSACTIONAL || !log->ledger ||
        batch->base_offset >= log->ledger->aborted_end)
        return NULL;
    const struct lmq_range *range = aborted_at(log->ledger, batch->producer_id, batch->base_offset);
    return range ? range : aborted_at(log->ledger, ANYBODY, batch->base_offset);
}

int64_t lmq_log_removable_end(const struct lmq_log *log)
{
    const struct lmq_source *oldest =
        log->ledger ? LMQ_LIST_FIRST(&log->ledger->open, struct lmq_source, open_link) : NULL;
    return oldest ? LMQ_MAX(oldest->open.first, log->start) : INT64_MAX;
}

int64_t lmq_log_end(const struct lmq_log *log, enum libmq_isolation isolation)
{
    const int64_t limit =
        isolation == LIBMQ_READ_COMMITTED ? lmq_log_removable_end(log) : INT64_MAX;
    return LMQ_MIN(limit, log->visible.offset);
}

int64_t lmq_log_records_end(const struct lmq_log *log, enum libmq_isolation isolation)
{
    const struct lmq_ledger *ledger = log->ledger;
    const int64_t end = lmq_log_end(log, isolation);
    if (!ledger || end > ledger->transactions_end)
        return end;
    if (isolation != LIBMQ_READ_COMMITTED)
        return LMQ_MIN(end, ledger->records_end);
    const struct lmq_source *oldest = LMQ_LIST_FIRST(&ledger->open, struct lmq_source, open_link);
    const int64_t committed_end =
        oldest ? oldest->open.first - oldest->idle_before : ledger->committed_end;
    return LMQ_MIN(end, committed_end);
}

int64_t lmq_log_backlog(const struct lmq_log *log, enum libmq_isolation isolation, int64_t offset)
{
    const int64_t end = lmq_log_records_end(log, isolation);
    const int64_t first = LMQ_MAX(offset, log->start);
    return first < end ? end - first : 0;
}
