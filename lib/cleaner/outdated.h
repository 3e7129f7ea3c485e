/* Finds the outdated records of a log that has more keys than a map holds, in time that grows only
 * with the number of records.
 *
 * Each record's hash and offset go into one of many shards on disk, by the hash. So all the records
 * of a key are in one shard, and a shard's keys fit in a map. The outdated offsets that each shard
 * shows go to disk too, sorted into windows of the log. A window is read back as a bitmap.
 *
 * Nothing here locks, and a failure is a negative errno. */
#ifndef LMQ_CLEANER_OUTDATED_H
#define LMQ_CLEANER_OUTDATED_H

#include "cleaner/keymap.h"
#include "cleaner/spool.h"
#include "format/producer_table.h"

struct lmq_outdated;

struct lmq_outdated_options {
    struct lmq_io *io;
    const struct lmq_files *files;
    struct lmq_range offsets;
    int64_t records; /* at most */
    size_t memory;
};

/* The most disk space that this takes for so many records. */
int64_t lmq_outdated_cost(int64_t records);

/* Close it even after a failure. Closing accepts NULL. */
int lmq_outdated_open(const struct lmq_outdated_options *options, struct lmq_outdated **outdated);
void lmq_outdated_close(struct lmq_outdated *outdated);

int lmq_outdated_add(struct lmq_outdated *outdated, const struct lmq_keyed *record);

/* Once every record is added, this deals with one shard at a time. It returns 1 until all are done.
 */
int lmq_outdated_resolve(struct lmq_outdated *outdated);

/* After that, returns 1 if the record at this offset has a later one of its key, and else 0. */
int lmq_outdated_has(struct lmq_outdated *outdated, int64_t offset);

#endif
