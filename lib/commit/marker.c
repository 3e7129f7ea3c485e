#include "commit/private.h"

static void on_settled(struct lmq_append *append, const struct libmq_error *failure)
{
    struct lmq_marker_write *write = LMQ_OWNER(append, struct lmq_marker_write, append);
    write->done(write, failure);
}

bool lmq_marker_submit(struct lmq_marker_write *write, struct lmq_log *log,
                       struct lmq_producer_state *state, int16_t epoch, struct lmq_marker marker)
{
    struct lmq_io *io = lmq_log_io(log);
    struct lmq_append *append = &write->append;
    write->buffer = (struct lmq_partition_buffer){.log = log, .settled = on_settled};
    if ((!marker.commits && !lmq_producer_state_reserve(state)) ||
        !lmq_append_start(append, &write->buffer, LMQ_MARKER_BYTES, io->date(io)))
        return false;
    append->codec = LMQ_CODEC_NONE;
    append->durable = true;
    append->commits = marker.commits;
    append->state = state;
    lmq_producer_state_pin(state);
    append->batch.stamp.producer_id = state->id;
    append->batch.stamp.epoch = epoch;
    lmq_marker_encode(&append->batch, marker);
    lmq_partition_buffer_enqueue(append);
    lmq_writer_kick(log);
    return true;
}
