#include "queue/entries.h"

#include "base/buffer.h"

#include <stdlib.h>

static bool add_page(struct lmq_job_entries *entries)
{
    const size_t number = entries->last / LMQ_ENTRIES_PER_PAGE;
    return entries->last < INT32_MAX - LMQ_ENTRIES_PER_PAGE &&
           lmq_grow(&entries->pages, &entries->page_capacity, number + 1,
                    sizeof(struct lmq_job_entry *)) &&
           lmq_grow(&entries->heap, &entries->heap_capacity,
                    (size_t)entries->last + LMQ_ENTRIES_PER_PAGE, sizeof *entries->heap) &&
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

void lmq_job_entry_set_state(struct lmq_job_entries *entries, struct lmq_job_entry *entry,
                             enum lmq_job_entry_state state)
{
    if (entry->state == LMQ_JOB_DEAD) {
        free(entry->reason);
        entry->due = 0;
        entry->crashes = 0;
    }
    if (entry->is_dated && state != LMQ_JOB_DELAYED) {
        entry->is_dated = false;
        entries->dated_count--;
    }
    if (state == LMQ_JOB_DEAD) {
        entry->reason = NULL;
        lmq_note_clear_failure(&entries->notes, entry);
    } else if (state == LMQ_JOB_FINISHED || state == LMQ_JOB_SKIPPED || state == LMQ_JOB_FREE) {
        lmq_note_remove(&entries->notes, entry);
    }
    entries->counts[entry->state]--;
    entries->counts[state]++;
    entry->state = (uint8_t)state;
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
    free(entries->heap);
    lmq_job_notes_free(&entries->notes);
    *entries = (struct lmq_job_entries){0};
}

struct lmq_job_entry lmq_job_entry_copy(const struct lmq_job_entries *entries,
                                        lmq_job_handle handle)
{
    struct lmq_job_entry copy = *lmq_job_entry_at(entries, handle);
    copy.next = handle;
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
    return entry->state != LMQ_JOB_FREE && entry->state != LMQ_JOB_FINISHED &&
                   entry->partition == copy->partition && entry->offset == copy->offset
               ? entry
               : NULL;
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

static bool is_sooner(const struct lmq_job_entries *entries, lmq_job_handle one,
                      lmq_job_handle other)
{
    const struct lmq_job_entry *a = lmq_job_entry_at(entries, one);
    const struct lmq_job_entry *b = lmq_job_entry_at(entries, other);
    return a->due != b->due ? a->due < b->due : a->offset < b->offset;
}

static void put_in_heap(const struct lmq_job_entries *entries, size_t at, lmq_job_handle handle)
{
    entries->heap[at] = handle;
    lmq_job_entry_at(entries, handle)->heap_index = (uint32_t)at;
}

void lmq_heap_push(struct lmq_job_entries *entries, lmq_job_handle handle)
{
    size_t at = entries->heap_size++;
    for (; at > 0 && is_sooner(entries, handle, entries->heap[(at - 1) / 2]); at = (at - 1) / 2)
        put_in_heap(entries, at, entries->heap[(at - 1) / 2]);
    put_in_heap(entries, at, handle);
}

void lmq_heap_rebuild(struct lmq_job_entries *entries)
{
    const size_t size = entries->heap_size;
    for (entries->heap_size = 0; entries->heap_size < size;)
        lmq_heap_push(entries, entries->heap[entries->heap_size]);
}

bool lmq_heap_remove(struct lmq_job_entries *entries, lmq_job_handle handle)
{
    size_t at = lmq_job_entry_at(entries, handle)->heap_index;
    if (at >= entries->heap_size || entries->heap[at] != handle)
        return false;
    /* It rises to the top as if it were due first, and leaves from there. */
    for (; at > 0; at = (at - 1) / 2)
        put_in_heap(entries, at, entries->heap[(at - 1) / 2]);
    lmq_heap_pop(entries);
    return true;
}

lmq_job_handle lmq_heap_pop(struct lmq_job_entries *entries)
{
    if (entries->heap_size == 0)
        return 0;
    const lmq_job_handle *heap = entries->heap;
    const lmq_job_handle first = heap[0];
    const lmq_job_handle sinking = heap[--entries->heap_size];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < entries->heap_size; at = child) {
        child += child + 1 < entries->heap_size && is_sooner(entries, heap[child + 1], heap[child]);
        if (!is_sooner(entries, heap[child], sinking))
            break;
        put_in_heap(entries, at, heap[child]);
    }
    if (entries->heap_size > 0)
        put_in_heap(entries, at, sinking);
    return first;
}

int64_t lmq_heap_due(const struct lmq_job_entries *entries)
{
    return entries->heap_size > 0 ? lmq_job_entry_at(entries, entries->heap[0])->due : INT64_MAX;
}
