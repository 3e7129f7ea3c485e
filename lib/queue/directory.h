/* Finds a queue's entries by their records, while the journal is replayed. There may be millions,
 * so it takes only a few bytes for each: they are chained through `next_unsaved`. */
#ifndef LMQ_QUEUE_DIRECTORY_H
#define LMQ_QUEUE_DIRECTORY_H

#include "queue/entries.h"

/* Zeroed, it is empty. */
struct lmq_job_directory {
    lmq_job_handle *chains;
    size_t size; /* a power of two */
};

/* Returns 0 if the record has no entry. */
lmq_job_handle lmq_job_directory_find(const struct lmq_job_directory *directory,
                                      const struct lmq_job_entries *entries, int32_t partition,
                                      int64_t offset);

/* These call lmq_job_entry_new() and lmq_job_entry_free(). No job's entry may be made, freed or
 * touched in another way until the directory is freed. */
lmq_job_handle lmq_job_directory_add(struct lmq_job_directory *directory,
                                     struct lmq_job_entries *entries, int32_t partition,
                                     int64_t offset);
void lmq_job_directory_remove(const struct lmq_job_directory *directory,
                              struct lmq_job_entries *entries, lmq_job_handle handle);

void lmq_job_directory_free(struct lmq_job_directory *directory);

#endif
