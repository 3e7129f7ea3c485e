/* The binary heaps of delayed entries. */
#include "queue/entries.h"

#include "base/buffer.h"

static struct lmq_job_heap *heap_of(struct lmq_job_entries *entries, lmq_job_handle handle)
{
    return &entries->heaps[lmq_job_entry_at(entries, handle)->priority];
}

static bool is_sooner(const struct lmq_job_entries *entries, lmq_job_handle one,
                      lmq_job_handle other)
{
    return lmq_job_entry_is_sooner(lmq_job_entry_at(entries, one),
                                   lmq_job_entry_at(entries, other));
}

static void put(const struct lmq_job_entries *entries, const struct lmq_job_heap *heap, size_t at,
                lmq_job_handle handle)
{
    heap->handles[at] = handle;
    lmq_job_entry_at(entries, handle)->heap_index = (uint32_t)at;
}

/* Puts the entry into the gap at `at`, or as far above it as it belongs. */
static void rise(const struct lmq_job_entries *entries, const struct lmq_job_heap *heap, size_t at,
                 lmq_job_handle handle)
{
    for (; at > 0 && is_sooner(entries, handle, heap->handles[(at - 1) / 2]); at = (at - 1) / 2)
        put(entries, heap, at, heap->handles[(at - 1) / 2]);
    put(entries, heap, at, handle);
}

bool lmq_heap_reserve(struct lmq_job_entries *entries, uint8_t priority)
{
    struct lmq_job_heap *heap = &entries->heaps[priority];
    return lmq_grow(&heap->handles, &heap->capacity, entries->last, sizeof *heap->handles);
}

void lmq_heap_push(struct lmq_job_entries *entries, lmq_job_handle handle)
{
    struct lmq_job_heap *heap = heap_of(entries, handle);
    rise(entries, heap, heap->size++, handle);
}

bool lmq_heap_remove(struct lmq_job_entries *entries, lmq_job_handle handle)
{
    struct lmq_job_heap *heap = heap_of(entries, handle);
    const lmq_job_handle *handles = heap->handles;
    size_t at = lmq_job_entry_at(entries, handle)->heap_index;
    if (at >= heap->size || handles[at] != handle)
        return false;
    /* The gap sinks to the bottom, and the last entry fills it from there. */
    const lmq_job_handle last = handles[--heap->size];
    for (size_t child; (child = 2 * at + 1) < heap->size; at = child) {
        child += child + 1 < heap->size && is_sooner(entries, handles[child + 1], handles[child]);
        put(entries, heap, at, handles[child]);
    }
    if (last != handle)
        rise(entries, heap, at, last);
    return true;
}

void lmq_heaps_rebuild(struct lmq_job_entries *entries)
{
    for (struct lmq_job_heap *heap = entries->heaps; heap < entries->heaps + LMQ_PRIORITIES; heap++)
        for (size_t at = 1; at < heap->size; at++)
            rise(entries, heap, at, heap->handles[at]);
}
