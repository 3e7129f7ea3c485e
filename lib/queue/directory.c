#include "queue/directory.h"

#include "base/map.h"

#include <stdlib.h>

#define LEAST_CHAINS 64

/* Neighbouring offsets share a cache line of chains. */
#define NEIGHBOURS 16

static lmq_job_handle *chain_of(const struct lmq_job_directory *directory, int32_t partition,
                                int64_t offset)
{
    const uint64_t hash =
        lmq_scatter(lmq_scatter((uint64_t)partition) ^ (uint64_t)offset / NEIGHBOURS) +
        (uint64_t)offset % NEIGHBOURS;
    return &directory->chains[hash & (directory->size - 1)];
}

lmq_job_handle lmq_job_directory_find(const struct lmq_job_directory *directory,
                                      const struct lmq_job_entries *entries, int32_t partition,
                                      int64_t offset)
{
    lmq_job_handle handle = directory->chains ? *chain_of(directory, partition, offset) : 0;
    while (handle) {
        const struct lmq_job_entry *entry = lmq_job_entry_at(entries, handle);
        if (entry->offset == offset && entry->partition == partition)
            break;
        handle = entry->next_unsaved;
    }
    return handle;
}

static void chain(const struct lmq_job_directory *directory, const struct lmq_job_entries *entries,
                  lmq_job_handle handle)
{
    struct lmq_job_entry *entry = lmq_job_entry_at(entries, handle);
    lmq_job_handle *first = chain_of(directory, entry->partition, entry->offset);
    entry->next_unsaved = *first;
    *first = handle;
}

static bool grow(struct lmq_job_directory *directory, const struct lmq_job_entries *entries)
{
    const size_t size = directory->size ? 2 * directory->size : LEAST_CHAINS;
    lmq_job_handle *chains = calloc(size, sizeof *chains);
    if (!chains)
        return false;
    free(directory->chains);
    *directory = (struct lmq_job_directory){chains, size};
    for (lmq_job_handle handle = 1; handle <= entries->last; handle++)
        if (lmq_job_entry_at(entries, handle)->state != LMQ_JOB_FREE &&
            lmq_job_entry_at(entries, handle)->state != LMQ_JOB_BUCKET)
            chain(directory, entries, handle);
    return true;
}

lmq_job_handle lmq_job_directory_add(struct lmq_job_directory *directory,
                                     struct lmq_job_entries *entries, int32_t partition,
                                     int64_t offset)
{
    const lmq_job_handle handle = entries->last < directory->size || grow(directory, entries)
                                      ? lmq_job_entry_new(entries, partition, offset)
                                      : 0;
    if (handle)
        chain(directory, entries, handle);
    return handle;
}

void lmq_job_directory_remove(const struct lmq_job_directory *directory,
                              struct lmq_job_entries *entries, lmq_job_handle handle)
{
    const struct lmq_job_entry *entry = lmq_job_entry_at(entries, handle);
    lmq_job_handle *link = chain_of(directory, entry->partition, entry->offset);
    while (*link != handle)
        link = &lmq_job_entry_at(entries, *link)->next_unsaved;
    *link = entry->next_unsaved;
    lmq_job_entry_free(entries, handle);
}

void lmq_job_directory_free(struct lmq_job_directory *directory)
{
    free(directory->chains);
    *directory = (struct lmq_job_directory){0};
}
