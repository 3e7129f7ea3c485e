/* The records that every subject stores, and the check of what it gives back.
 *
 * Record N is the window that starts at byte N of one random stream. So all differ, and making one
 * costs nothing that would blur the ratio between two fast subjects. */
#ifndef BENCH_RECORDS_H
#define BENCH_RECORDS_H

#include "system.h"

#include <inttypes.h>
#include <stdbool.h>
#include <string.h>

#define MAX_PARTITIONS 1000

struct workload {
    uint64_t records;
    uint64_t records_per_ack; /* a thread waits after this many; 0 waits once, at its end */
    size_t key_bytes;
    size_t value_bytes;
    unsigned partitions; /* more than one needs a key */
    unsigned threads;
    unsigned readers;      /* threads that each get every record, where there are several */
    unsigned connections;  /* to the broker */
    double max_seconds;    /* unless 0, threads stop after this long, even with records left */
    bool has_input;        /* each acknowledgement is of a `struct transaction` */
    unsigned char *stream; /* set by records_make() */
};

void records_make(struct workload *work);
void records_free(struct workload *work);

/* The key, with the value right after it. */
static inline unsigned char *record_at(const struct workload *work, uint64_t number)
{
    return work->stream + number;
}

static inline size_t record_bytes(const struct workload *work)
{
    return work->key_bytes + work->value_bytes;
}

/* For subjects with no partitioner of their own. Keys are random, so they need no hash. */
static inline unsigned record_partition(const struct workload *work, uint64_t number)
{
    uint32_t bits;
    memcpy(&bits, record_at(work, number), sizeof bits);
    return (unsigned)((uint64_t)bits * work->partitions >> 32);
}

struct tally {
    const struct workload *work;
    const char *subject;
    bool ordered; /* one thread wrote one partition, so the next record is known */
    uint64_t count;
    uint64_t digest; /* otherwise: a sum of hashes, which any order gives */
};

struct tally tally_start(const struct workload *work, const char *subject);

uint64_t record_hash(const void *record, size_t size);

/* Takes a key and value laid out as record_at() has them. */
static inline void tally_add(struct tally *tally, const void *record, size_t size)
{
    const struct workload *work = tally->work;
    if (!tally->ordered)
        tally->digest += record_hash(record, size);
    else if (tally->count >= work->records || size != record_bytes(work) ||
             memcmp(record, record_at(work, tally->count), size) != 0)
        die("%s: record %" PRIu64 " is not what was written", tally->subject, tally->count);
    tally->count++;
}

/* Adds the records that lie end to end in the first `file_bytes` of a file. */
void tally_add_file(struct tally *tally, int file, size_t file_bytes);

/* The records [first, end). */
struct range {
    uint64_t first;
    uint64_t end;
};

/* Ends the program unless exactly the records in these ranges were added. */
void tally_finish_ranges(const struct tally *tally, const struct range *ranges, size_t count);

/* The same for the whole workload. */
void tally_finish(const struct tally *tally);

#endif
