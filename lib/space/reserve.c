/* The files that hold blocks and inodes back for a full disk. */
#include "space/private.h"

#include <errno.h>
#include <stdio.h>

/* A piece is small, since another program that is filling the disk takes what is left of each. */
#define PIECE_BYTES (64 * LMQ_KIB)

/* Enough for a trim to start a new segment while the journal is compacted. */
#define SPARE_INODES 8

/* A large journal has about this many segments, until they have reached their limit. */
#define LARGE_JOURNAL_SEGMENTS 16
#define MAX_JOURNAL_SEGMENT_BYTES (16 * LMQ_MIB)
#define JOURNAL_SEGMENTS_ON_DISK 1024
/* The reserve has room to finish one such segment, and to rewrite another. */
#define SEGMENTS_IN_RESERVE 2

static struct lmq_path spare_path(int number)
{
    struct lmq_path path;
    snprintf(path.text, sizeof path.text, LMQ_RESERVE_NAME ".%d", number);
    return path;
}

static int make_spares(struct lmq_io *io)
{
    for (int i = 1; i <= SPARE_INODES; i++) {
        const struct lmq_path path = spare_path(i);
        if (io->size(io, path.text) >= 0)
            continue;
        const int fd = io->open(io, path.text, LMQ_OPEN_CREATE);
        if (fd < 0)
            return fd;
        io->close(io, fd);
    }
    return 0;
}

static bool remove_spare(struct lmq_io *io)
{
    for (int i = SPARE_INODES; i >= 1; i--)
        if (io->remove(io, spare_path(i).text) == 0)
            return true;
    return false;
}

LMQ_UNLOCKED static void set_size(struct lmq_space *space, int64_t size, bool is_short)
{
    lmq_lock(space->runtime);
    space->reserve_size = size;
    space->reserve_is_short = is_short;
    lmq_unlock(space->runtime);
}

static int resize(struct lmq_space *space, int64_t size)
{
    struct lmq_io *io = lmq_runtime_io(space->runtime);
    const int64_t before = space->reserve_size;
    const int fd = io->open(io, LMQ_RESERVE_NAME, LMQ_OPEN_CREATE);
    if (fd < 0)
        return fd;
    const int result = size > before ? io->allocate(io, fd, size) : io->truncate(io, fd, size);
    /* An allocation that fails may keep what it got. */
    if (result != 0 && size > before)
        io->truncate(io, fd, before);
    io->close(io, fd);
    return result;
}

/* Returns 0 under a cap, which has room only for small segments. */
static int64_t journal_segment_limit(const struct lmq_space *space)
{
    if (space->account.cap > 0)
        return 0;
    return space->disk_size > 0
               ? LMQ_MIN(space->disk_size / JOURNAL_SEGMENTS_ON_DISK, MAX_JOURNAL_SEGMENT_BYTES)
               : MAX_JOURNAL_SEGMENT_BYTES;
}

/* Returns the greatest power of two that is no more than `bytes` and the limit. It returns 0 if the
 * least reserve is enough for that. */
static int64_t large_segment(const struct lmq_space *space, int64_t bytes)
{
    const uint64_t most = (uint64_t)LMQ_MIN(bytes, journal_segment_limit(space));
    const int64_t size = INT64_C(1) << (63 - __builtin_clzll(most | 1));
    return size > LMQ_MAX(space->least_reserve, LMQ_MIB) ? size : 0;
}

void lmq_reserve_open(struct lmq_space *space, int64_t goal)
{
    struct lmq_io *io = lmq_runtime_io(space->runtime);
    const int64_t found = io->size(io, LMQ_RESERVE_NAME);
    space->least_reserve = goal;
    /* Any part of the reserve may have been drawn. So this rounds up. */
    goal += SEGMENTS_IN_RESERVE * large_segment(space, LMQ_MAX(found - goal - 1, 0));
    space->reserve_goal = goal;
    set_size(space, LMQ_MAX(found, 0), found < goal);
    if (found > goal && resize(space, goal) == 0)
        set_size(space, goal, false);
}

static bool lacks_space(int result)
{
    return result == -ENOSPC || result == -EDQUOT;
}

/* The reserve keeps any part that it can get. Otherwise another program would take each piece that
 * was drawn and then freed, until none was left. */
LMQ_UNLOCKED static int grow(struct lmq_space *space)
{
    for (int64_t step = space->reserve_goal - space->reserve_size;
         space->reserve_size < space->reserve_goal;) {
        const int64_t size = LMQ_MIN(space->reserve_size + step, space->reserve_goal);
        const int result = resize(space, size);
        if (result == 0)
            set_size(space, size, size < space->reserve_goal);
        else if (lacks_space(result) && step > lmq_file_cost(1))
            step = lmq_file_cost(step / 2);
        else
            return result;
    }
    return 0;
}

int lmq_reserve_refill(struct lmq_space *space, struct libmq_error *err)
{
    pthread_mutex_lock(&space->reserve_lock);
    const int grown = grow(space);
    const int result = grown != 0 || space->reserve_goal == 0
                           ? grown
                           : make_spares(lmq_runtime_io(space->runtime));
    const bool is_short = lacks_space(result);
    set_size(space, space->reserve_size, is_short);
    pthread_mutex_unlock(&space->reserve_lock);
    return is_short
               ? lmq_fail_system(err, -result, "the disk is full except for the store's reserve")
               : 0;
}

void lmq_reserve_fit_journal(struct lmq_space *space, int64_t bytes, int64_t largest)
{
    /* A segment may end a little past its size. */
    const int64_t needed = large_segment(space, 2 * (largest - largest / 8));
    int64_t wanted = large_segment(space, bytes / LARGE_JOURNAL_SEGMENTS);
    pthread_mutex_lock(&space->reserve_lock);
    int64_t goal = space->least_reserve + SEGMENTS_IN_RESERVE * LMQ_MAX(needed, wanted);
    const bool was_whole = !space->reserve_is_short;
    if (space->least_reserve > 0 && goal != space->reserve_goal) {
        const bool is_resized = was_whole && resize(space, goal) == 0;
        if (!is_resized)
            goal = LMQ_MAX(LMQ_MIN(goal, space->reserve_goal),
                           space->least_reserve + SEGMENTS_IN_RESERVE * needed);
        space->reserve_goal = goal;
        set_size(space, is_resized ? goal : space->reserve_size,
                 !is_resized && (!was_whole || space->reserve_size < goal));
    }
    wanted = LMQ_MIN(wanted, (space->reserve_goal - space->least_reserve) / SEGMENTS_IN_RESERVE);
    lmq_lock(space->runtime);
    space->large_journal_segment = wanted;
    lmq_unlock(space->runtime);
    pthread_mutex_unlock(&space->reserve_lock);
}

bool lmq_reserve_draw(struct lmq_space *space, int rc)
{
    if (rc != LIBMQ_ENOSPC)
        return false;
    pthread_mutex_lock(&space->reserve_lock);
    const int64_t rest = LMQ_MAX(space->reserve_size - PIECE_BYTES, 0);
    /* Producers must have stopped by the time that there is room. */
    set_size(space, space->reserve_size, true);
    const bool freed_blocks = space->reserve_size > 0 && resize(space, rest) == 0;
    if (freed_blocks)
        set_size(space, rest, true);
    /* ENOSPC does not say whether blocks or inodes have run out. */
    const bool freed_inode = remove_spare(lmq_runtime_io(space->runtime));
    pthread_mutex_unlock(&space->reserve_lock);
    return freed_blocks || freed_inode;
}

bool lmq_reserve_take_piece(struct lmq_io *io)
{
    const int fd = io->open(io, LMQ_RESERVE_NAME, LMQ_OPEN_UPDATE);
    const int64_t size = fd < 0 ? 0 : io->size(io, LMQ_RESERVE_NAME);
    const bool freed_block =
        size >= LMQ_DISK_BLOCK_BYTES && io->truncate(io, fd, size - LMQ_DISK_BLOCK_BYTES) == 0;
    if (fd >= 0)
        io->close(io, fd);
    return remove_spare(io) || freed_block;
}

void lmq_reserve_recount(struct lmq_space *space)
{
    struct lmq_io *io = lmq_runtime_io(space->runtime);
    pthread_mutex_lock(&space->reserve_lock);
    const int64_t size = io->size(io, LMQ_RESERVE_NAME);
    if (size >= 0 && size < space->reserve_size)
        set_size(space, size, true);
    pthread_mutex_unlock(&space->reserve_lock);
}

int lmq_reserve_put(struct lmq_space *space, lmq_put_fn *put, const char *path,
                    const struct lmq_buffer *contents, enum lmq_sync_site site,
                    struct libmq_error *err)
{
    int rc;
    do
        rc = put(lmq_runtime_io(space->runtime), path, contents, site, err);
    while (lmq_reserve_draw(space, rc));
    return rc;
}

bool lmq_reserve_is_short(const struct lmq_space *space)
{
    return space->reserve_is_short;
}

bool lmq_reserve_has_blocks(const struct lmq_space *space)
{
    return space->reserve_size > 0;
}
