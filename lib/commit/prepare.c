/* The work before a write that may take long: a roll, refilling the reserve, and compression. It
 * runs on a background thread, so that it delays no other log. */
#include "commit/private.h"

#include <errno.h>

void lmq_writer_end_roll(struct lmq_writer *writer, const struct libmq_error *failure)
{
    struct lmq_committer_listener *listener = writer->committer->listener;
    if (!writer->roll_due)
        return;
    writer->roll_due = false;
    writer->roll_failure = !failure ? 0 : failure->system_error ? failure->system_error : ENOMEM;
    listener->roll_ended(listener, writer->log, failure);
    lmq_signal_progress(writer->runtime);
}

LMQ_MAY_UNLOCK static int draw_on_reserve(struct lmq_writer *writer, struct libmq_error *err)
{
    writer->needs_reserve = false;
    lmq_unlock(writer->runtime);
    const bool has_drawn = lmq_reserve_draw(writer->committer->space, LIBMQ_ENOSPC);
    lmq_lock(writer->runtime);
    return has_drawn
               ? 0
               : lmq_fail_system(err, ENOSPC, "cannot write to %s", lmq_log_name(writer->log));
}

LMQ_MAY_UNLOCK static void prepare(struct lmq_writer *writer)
{
    struct lmq_active_io *active = writer->active;
    struct libmq_error cause;
    const bool was_due = writer->roll_due;
    const bool refills = lmq_must_refill(writer);
    /* While the reserve is short, only a roll that the cleaner wants may use what is left of it. */
    const bool roll = was_due ? lmq_files_written(writer->files)->end.position > 0
                              : lmq_needs_new_segment(writer) && !refills;
    int rc = writer->needs_reserve ? draw_on_reserve(writer, &cause) : 0;
    if (rc == 0)
        rc = lmq_log_prepare(writer->log, roll, &active->segment, &active->write.fd, &cause);
    active->sync.fd = active->write.fd;
    const bool is_prepared = rc == 0;
    if (is_prepared && refills) {
        lmq_unlock(writer->runtime);
        rc = lmq_reserve_refill(writer->committer->space, &cause);
        lmq_lock(writer->runtime);
    }
    if (was_due)
        lmq_writer_end_roll(writer, is_prepared ? NULL : &cause);
    if (rc != 0 && !lmq_log_problem(writer->log) && writer->queue.first)
        lmq_writer_retry_or_reject(writer, &cause);
}

/* A batch that was collected is not yet compressed, since collecting is done under the lock. */
LMQ_MAY_UNLOCK static void compress_queued(struct lmq_writer *writer)
{
    const struct lmq_link *last = writer->queue.last;
    for (struct lmq_link *link = writer->queue.first; link;
         link = link == last ? NULL : link->next) {
        struct lmq_append *append = LMQ_OWNER(link, struct lmq_append, link);
        const int64_t size = append->batch.size;
        if (!append->codec)
            continue;
        lmq_unlock(writer->runtime);
        lmq_append_compress(append);
        lmq_lock(writer->runtime);
        writer->queued_bytes += append->batch.size - size;
    }
}

LMQ_MAY_UNLOCK static void get_ready(struct lmq_writer *writer)
{
    const bool is_wanted = !lmq_log_problem(writer->log);
    if (is_wanted && writer->active->compressing)
        compress_queued(writer);
    else if (is_wanted)
        prepare(writer);
    writer->active->preparing = false;
}

void lmq_preparation_run(struct lmq_task *task)
{
    struct lmq_writer *writer = LMQ_OWNER(task, struct lmq_writer, preparation);
    get_ready(writer);
    lmq_writer_kick(writer->log);
}

void lmq_preparation_start(struct lmq_writer *writer, bool compresses, bool by_caller)
{
    const bool is_quick =
        !compresses && lmq_files_are_ready(writer->files) && !lmq_needs_preparing(writer);
    writer->active->preparing = true;
    writer->active->compressing = compresses;
    /* Slow work holds up the I/O thread only if no other thread can be started. */
    if (by_caller || is_quick || !lmq_task_try_background(writer->runtime, &writer->preparation))
        get_ready(writer);
}
