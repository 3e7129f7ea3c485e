#include "log/pace.h"

#define REST_PER_STEP 24
#define MAX_REST_MS 50
/* How soon a rest notices that it should end. */
#define NAP_MS 2

struct lmq_step lmq_step_begin(struct lmq_engine *engine)
{
    lmq_lock(engine);
    const struct lmq_step step = {lmq_engine_ticks(engine), engine->syncs, engine->bytes_written};
    lmq_unlock(engine);
    return step;
}

static bool may_rest(const struct lmq_engine *engine, const struct lmq_space *topic)
{
    return !engine->closing && !engine->stepped && !engine->reserve.is_short &&
           !lmq_space_is_pressed(topic) && !lmq_space_is_pressed(&engine->space);
}

void lmq_step_end(struct lmq_engine *engine, struct lmq_space *const *topic, struct lmq_step step,
                  int64_t bytes)
{
    const int64_t ended = lmq_engine_ticks(engine);
    const int64_t until =
        ended + LMQ_MIN((ended - step.began) * REST_PER_STEP, MAX_REST_MS * LMQ_NS_PER_MS);
    lmq_lock(engine);
    const bool met_a_sync = engine->syncs > step.syncs || engine->running_syncs > 0;
    while (met_a_sync && may_rest(engine, *topic) &&
           engine->bytes_written - step.bytes_written < (uint64_t)bytes &&
           lmq_engine_ticks(engine) < until)
        lmq_engine_wait(engine, &engine->quiet,
                        LMQ_MIN(until, lmq_engine_deadline(engine, NAP_MS)));
    lmq_unlock(engine);
}

int lmq_shredder_open(struct lmq_engine *engine, const char *path)
{
    struct lmq_io *io = engine->io;
    return io->size(io, path) > io->folio_bytes ? io->open(io, path, LMQ_OPEN_UPDATE) : -1;
}

void lmq_shredder_close(struct lmq_engine *engine, struct lmq_space *const *topic, int fd)
{
    if (fd < 0)
        return;
    struct lmq_io *io = engine->io;
    /* A cut inside a folio would zero bytes that a socket may still hold. */
    const int64_t unit = io->folio_bytes;
    int64_t size = io->reach(io, fd) == LMQ_REACH_OURS ? io->length(io, fd) : 0;
    while (size > unit) {
        const struct lmq_step step = lmq_step_begin(engine);
        size = (size - 1) / unit * unit;
        if (io->truncate(io, fd, size) != 0)
            break;
        lmq_step_end(engine, topic, step, unit / 2);
    }
    io->close(io, fd);
}
