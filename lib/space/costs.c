/* The most that each kind of file can take of the disk. */
#include "space/private.h"

#include "format/partition.h"

/* A segment's share of its directory, and of the manifest. */
#define NAMES_BYTES 512
/* The most that one roll adds: a seal, an index, names, and two last blocks that are part empty. */
#define ROLL_BYTES (4 * LMQ_DISK_BLOCK_BYTES + NAMES_BYTES)
/* A roll by age may follow every write. A write takes at least 128 batches if there are more. */
#define AGE_ROLL_BYTES (ROLL_BYTES / 128)
/* Each segment costs the same syncs to finish and to compact, so a busy journal has larger ones. */
#define BUSY_JOURNAL_FACTOR 4

int64_t lmq_file_cost(int64_t bytes)
{
    return (bytes + LMQ_DISK_BLOCK_BYTES - 1) / LMQ_DISK_BLOCK_BYTES * LMQ_DISK_BLOCK_BYTES;
}

int64_t lmq_segment_cost(int64_t bytes)
{
    const int64_t index = bytes < LMQ_INDEX_INTERVAL ? 0 : LMQ_DISK_BLOCK_BYTES + bytes / 1024;
    return lmq_file_cost(bytes) + LMQ_DISK_BLOCK_BYTES + NAMES_BYTES + index;
}

int64_t lmq_partition_cost(void)
{
    return LMQ_LOG_COST + lmq_segment_cost(0);
}

int64_t lmq_usage_claim_for(const struct lmq_usage *usage, size_t size)
{
    if (usage->segment_bytes == 0)
        return 0;
    /* Any two segments in a row hold more than one segment's bytes. */
    const int64_t bytes = (int64_t)size;
    const int64_t rolls =
        2 * ROLL_BYTES * LMQ_MIN(bytes, usage->segment_bytes) / usage->segment_bytes;
    return bytes + bytes / 1024 + AGE_ROLL_BYTES + rolls;
}

int64_t lmq_space_journal_segment_bytes(const struct lmq_space *space, bool is_busy)
{
    const int64_t cap = space->account.cap;
    int64_t bytes = 256 * LMQ_KIB;
    if (cap > 0)
        bytes = LMQ_MIN(bytes, cap / 64);
    if (space->disk_size > 0)
        bytes = LMQ_MIN(bytes, space->disk_size / 64);
    bytes = LMQ_MAX(bytes, 16 * LMQ_KIB);
    if (space->reserve_is_short)
        return bytes;
    const bool may_grow = is_busy && cap == 0 &&
                          space->reserve_size >= BUSY_JOURNAL_FACTOR * bytes &&
                          (space->disk_size == 0 || space->disk_size >= LMQ_GIB);
    return LMQ_MAX(may_grow ? BUSY_JOURNAL_FACTOR * bytes : bytes, space->large_journal_segment);
}
