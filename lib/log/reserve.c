#include "log/reserve.h"

#include "log/engine.h"

#include <errno.h>
#include <stdio.h>

/* Small, since another program that is filling the disk takes what we leave of each. */
#define PIECE_BYTES (64 * LMQ_KIB)

/* Enough for a trim to start a new segment while the journal is compacted. */
#define SPARE_INODES 8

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

static void set_size(struct lmq_engine *engine, int64_t size, bool is_short)
{
    lmq_lock(engine);
    engine->reserve.size = size;
    engine->reserve.is_short = is_short;
    lmq_unlock(engine);
}

static int resize(struct lmq_engine *engine, int64_t size)
{
    struct lmq_io *io = engine->io;
    const int64_t before = engine->reserve.size;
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

void lmq_reserve_open(struct lmq_engine *engine, int64_t goal)
{
    const int64_t found = engine->io->size(engine->io, LMQ_RESERVE_NAME);
    engine->reserve.goal = goal;
    set_size(engine, LMQ_MAX(found, 0), found < goal);
    if (found > goal && resize(engine, goal) == 0)
        set_size(engine, goal, false);
}

static bool lacks_space(int result)
{
    return result == -ENOSPC || result == -EDQUOT;
}

/* It keeps whatever it can get, or another program would wear it down by taking what was drawn and
 * then freed. */
static int grow(struct lmq_engine *engine)
{
    const struct lmq_reserve *reserve = &engine->reserve;
    for (int64_t step = reserve->goal - reserve->size; reserve->size < reserve->goal;) {
        const int64_t size = LMQ_MIN(reserve->size + step, reserve->goal);
        const int result = resize(engine, size);
        if (result == 0)
            set_size(engine, size, size < reserve->goal);
        else if (lacks_space(result) && step > lmq_file_cost(1))
            step = lmq_file_cost(step / 2);
        else
            return result;
    }
    return 0;
}

int lmq_reserve_refill(struct lmq_engine *engine, struct libmq_error *err)
{
    struct lmq_reserve *reserve = &engine->reserve;
    pthread_mutex_lock(&reserve->lock);
    const int grown = grow(engine);
    const int result = grown != 0 || reserve->goal == 0 ? grown : make_spares(engine->io);
    const bool is_short = lacks_space(result);
    set_size(engine, reserve->size, is_short);
    pthread_mutex_unlock(&reserve->lock);
    return is_short ? lmq_fail_system(err, -result, "the disk has only the store's reserve left")
                    : 0;
}

bool lmq_reserve_draw(struct lmq_engine *engine, int rc)
{
    struct lmq_reserve *reserve = &engine->reserve;
    if (rc != LIBMQ_ENOSPC)
        return false;
    pthread_mutex_lock(&reserve->lock);
    const int64_t rest = LMQ_MAX(reserve->size - PIECE_BYTES, 0);
    /* Producers must have stopped by the time that there is room. */
    set_size(engine, reserve->size, true);
    const bool freed_blocks = reserve->size > 0 && resize(engine, rest) == 0;
    if (freed_blocks)
        set_size(engine, rest, true);
    /* ENOSPC does not say which of the two has run out. */
    const bool freed_inode = remove_spare(engine->io);
    pthread_mutex_unlock(&reserve->lock);
    return freed_blocks || freed_inode;
}

int lmq_reserve_put(struct lmq_engine *engine, lmq_put_fn *put, const char *path,
                    const struct lmq_buffer *contents, enum lmq_sync_site site,
                    struct libmq_error *err)
{
    int rc;
    do
        rc = put(engine->io, path, contents, site, err);
    while (lmq_reserve_draw(engine, rc));
    return rc;
}
