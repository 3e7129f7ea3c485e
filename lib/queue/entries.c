#include "queue/entries.h"

#include "base/buffer.h"

#include <stdlib.h>

static bool add_page(struct lmq_job_entries *entries)
{
    const size_t number = entries->last / LMQ_ENTRIES_PER_PAGE;
    return entries->last < INT32_MAX - LMQ_ENTRIES_PER_PAGE &&
           lmq_grow(&entries->pages, &entries->page_capacity, number + 1,
                    sizeof(struct lmq_job_entry *)) &&
           (entries->pages[number] = malloc(LMQ_ENTRIES_PER_PAGE * sizeof(struct lmq_job_entry)));
}

lmq_job_handle lmq_job_entry_new(struct lmq_job_entries *entries, int32_t partition, int64_t offset)
{
    lmq_job_handle handle = entries->free;
    if (handle) {
        entries->free = lmq_job_entry_at(entries, handle)->next;
        entries->counts[LMQ_JOB_FREE]--;
    } else if (entries->last % LMQ_ENTRIES_PER_PAGE != 0 || add_page(entries)) {
        handle = ++entries->last;
    } else {
        return 0;
    }
    *lmq_job_entry_at(entries, handle) =
        (struct lmq_job_entry){.offset = offset, .partition = partition, .state = LMQ_JOB_FINISHED};
    entries->counts[LMQ_JOB_FINISHED]++;
    return handle;
}

void lmq_job_entry_cache(struct lmq_job_entries *entries, struct lmq_job_entry *entry,
                         struct libmq_bytes body)
{
    if (!(entry->cached = malloc(sizeof *entry->cached + body.size)))
        return;
    entry->cached->size = (uint32_t)body.size;
    memcpy(entry->cached->data, body.data, body.size);
    entries->cached_bytes += (int64_t)body.size;
}

static void drop_cached(struct lmq_job_entries *entries, struct lmq_job_entry *entry)
{
    if (entry->state != LMQ_JOB_BUCKET && entry->cached) {
        entries->cached_bytes -= entry->cached->size;
        free(entry->cached);
    }
    entry->cached = NULL;
}

void lmq_job_entry_set_state(struct lmq_job_entries *entries, struct lmq_job_entry *entry,
                             enum lmq_job_entry_state state)
{
    if (entry->state == LMQ_JOB_DEAD) {
        free(entry->reason);
        entry->due = 0;
        entry->crashes = 0;
    }
    if (state != LMQ_JOB_DELAYED && state != LMQ_JOB_READY && state != LMQ_JOB_BLOCKED)
        entry->keeps_turn = false;
    if (entry->is_dated && state != LMQ_JOB_DELAYED && !entry->keeps_turn) {
        entry->is_dated = false;
        entries->dated_count--;
    }
    if (state == LMQ_JOB_DEAD) {
        entry->reason = NULL;
        drop_cached(entries, entry);
        lmq_note_clear_failure(&entries->notes, entry);
    } else if (state == LMQ_JOB_FINISHED || state == LMQ_JOB_SKIPPED || state == LMQ_JOB_FREE) {
        drop_cached(entries, entry);
        lmq_note_remove(&entries->notes, entry);
    }
    entries->delayed_bytes += ((state == LMQ_JOB_DELAYED) - (entry->state == LMQ_JOB_DELAYED)) *
                              lmq_job_entry_weight(entry);
    entries->counts[entry->state]--;
    entries->counts[state]++;
    entry->state = state & 0x7f;
}

void lmq_job_entry_free(struct lmq_job_entries *entries, lmq_job_handle handle)
{
    struct lmq_job_entry *entry = lmq_job_entry_at(entries, handle);
    lmq_job_entry_set_state(entries, entry, LMQ_JOB_FREE);
    entry->next = entries->free;
    entries->free = handle;
}

void lmq_job_entries_free(struct lmq_job_entries *entries)
{
    for (lmq_job_handle handle = 1; handle <= entries->last; handle++)
        lmq_job_entry_set_state(entries, lmq_job_entry_at(entries, handle), LMQ_JOB_FREE);
    for (size_t i = 0; i * LMQ_ENTRIES_PER_PAGE < entries->last; i++)
        free(entries->pages[i]);
    free(entries->pages);
    for (int i = 0; i < LMQ_PRIORITIES; i++)
        free(entries->heaps[i].handles);
    lmq_job_notes_free(&entries->notes);
    *entries = (struct lmq_job_entries){0};
}

struct lmq_job_entry lmq_job_entry_copy(const struct lmq_job_entries *entries,
                                        lmq_job_handle handle)
{
    struct lmq_job_entry copy = *lmq_job_entry_at(entries, handle);
    copy.next = handle;
    copy.bucket = 0;
    if (copy.state == LMQ_JOB_DEAD)
        copy.reason = NULL;
    return copy;
}

const struct lmq_job_entry *lmq_job_entry_original(const struct lmq_job_entries *entries,
                                                   const struct lmq_job_entry *copy)
{
    if (copy->next == 0 || copy->next > entries->last)
        return NULL;
    const struct lmq_job_entry *entry = lmq_job_entry_at(entries, copy->next);
    return lmq_job_entry_is_live(entry) && entry->partition == copy->partition &&
                   entry->offset == copy->offset
               ? entry
               : NULL;
}

int lmq_job_place_compare(const void *one, const void *other)
{
    const struct lmq_job_place *a = one;
    const struct lmq_job_place *b = other;
    if (a->body != b->body)
        return a->body < b->body ? -1 : 1;
    if (a->partition != b->partition)
        return a->partition < b->partition ? -1 : 1;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

void lmq_line_push(const struct lmq_job_entries *entries, struct lmq_line *line,
                   lmq_job_handle handle)
{
    lmq_job_entry_at(entries, handle)->next = 0;
    *(line->first ? &lmq_job_entry_at(entries, line->last)->next : &line->first) = handle;
    line->last = handle;
}

void lmq_line_push_front(const struct lmq_job_entries *entries, struct lmq_line *line,
                         lmq_job_handle handle)
{
    lmq_job_entry_at(entries, handle)->next = line->first;
    line->last = line->first ? line->last : handle;
    line->first = handle;
}

void lmq_line_join(const struct lmq_job_entries *entries, struct lmq_line *line,
                   struct lmq_line *more)
{
    if (!more->first)
        return;
    *(line->first ? &lmq_job_entry_at(entries, line->last)->next : &line->first) = more->first;
    line->last = more->last;
    *more = (struct lmq_line){0};
}

lmq_job_handle lmq_line_pop(const struct lmq_job_entries *entries, struct lmq_line *line)
{
    const lmq_job_handle handle = line->first;
    if (handle)
        line->first = lmq_job_entry_at(entries, handle)->next;
    return handle;
}

bool lmq_line_remove(const struct lmq_job_entries *entries, struct lmq_line *line,
                     lmq_job_handle handle)
{
    lmq_job_handle previous = 0;
    lmq_job_handle *link = &line->first;
    for (; *link && *link != handle; link = &lmq_job_entry_at(entries, previous)->next)
        previous = *link;
    if (!*link)
        return false;
    *link = lmq_job_entry_at(entries, handle)->next;
    line->last = line->last == handle ? previous : line->last;
    return true;
}
