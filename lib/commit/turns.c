/* Each active writer holds a descriptor, so their number is limited, and writers take turns. */
#include "commit/private.h"

#include <errno.h>
#include <stdlib.h>

struct lmq_committer *lmq_committer_new(struct lmq_disk *disk)
{
    struct lmq_committer *committer = malloc(sizeof *committer);
    if (committer)
        *committer = (struct lmq_committer){
            .runtime = lmq_disk_runtime(disk),
            .space = lmq_disk_space(disk),
            .disk = disk,
            /* The other half is left to readers. */
            .max_active = lmq_disk_max_open_files(disk) / 2,
        };
    return committer;
}

void lmq_committer_free(struct lmq_committer *committer)
{
    free(committer);
}

struct lmq_disk *lmq_committer_disk(const struct lmq_committer *committer)
{
    return committer->disk;
}

void lmq_committer_listen(struct lmq_committer *committer, struct lmq_committer_listener *listener)
{
    committer->listener = listener;
}

void lmq_committer_drain(struct lmq_committer *committer)
{
    LMQ_LIST_EACH (writer, &committer->active, struct lmq_writer, turn)
        lmq_writer_kick(writer->log);
    while (committer->unsettled > 0 || committer->active_count > 0)
        lmq_wait_for_progress(committer->runtime, LMQ_NEVER);
}

/* Asks one active writer to yield for each that is waiting. */
LMQ_LOCKED static void ask_to_yield(struct lmq_committer *committer)
{
    for (struct lmq_link *link = committer->active.first; link && committer->shortfall > 0;
         link = link->next) {
        struct lmq_writer *writer = LMQ_OWNER(link, struct lmq_writer, turn);
        committer->shortfall -= !writer->active->must_yield;
        writer->active->must_yield = true;
        lmq_writer_kick(writer->log);
    }
}

void lmq_writer_activate(struct lmq_writer *writer)
{
    struct lmq_committer *committer = writer->committer;
    if (committer->active_count >= committer->max_active) {
        lmq_list_push(&committer->waiting, &writer->turn);
        committer->shortfall++;
        ask_to_yield(committer);
        return;
    }
    struct lmq_active_io *active = malloc(sizeof *active);
    if (!active) {
        struct libmq_error cause;
        lmq_error_set_system(&cause, ENOMEM, "cannot start a write");
        lmq_writer_end_roll(writer, &cause);
        lmq_writer_reject(writer, &cause);
        return;
    }
    memset(active, 0, offsetof(struct lmq_active_io, pieces));
    active->writer = writer;
    writer->active = active;
    committer->active_count++;
    lmq_list_push(&committer->active, &writer->turn);
}

/* Fails every unsettled batch of a halted log. None of the log's requests may be running. */
LMQ_LOCKED static void fail_everything(struct lmq_writer *writer)
{
    struct libmq_error failure;
    lmq_log_fail(writer->log, &failure);
    struct libmq_error of_written = failure;
    if (lmq_log_problem(writer->log) == LMQ_PROBLEM_DELETED)
        of_written.code = LIBMQ_ENOTWRITTEN;
    else
        lmq_log_fail_unsynced(writer->log, &of_written);
    /* A batch that lacks only zeros at its end could yet turn out whole. */
    if (writer->active && writer->active->partial > 0)
        lmq_list_push(&writer->unsynced, lmq_list_pop(&writer->queue));
    for (struct lmq_append *a; (a = LMQ_LIST_POP(&writer->unsynced, struct lmq_append, link));)
        lmq_append_settle(a, &of_written);
    lmq_writer_end_roll(writer, &failure);
    lmq_writer_reject(writer, &failure);
}

void lmq_writer_deactivate(struct lmq_writer *writer)
{
    struct lmq_committer *committer = writer->committer;
    const bool has_halted = lmq_log_problem(writer->log) != LMQ_PROBLEM_NONE;
    if (has_halted)
        fail_everything(writer);
    if (writer->active->segment)
        lmq_segment_unpin(writer->active->segment);
    committer->shortfall += writer->active->must_yield;
    free(writer->active);
    writer->active = NULL;
    lmq_list_remove(&writer->turn);
    committer->active_count--;
    if (has_halted || lmq_runtime_is_closing(writer->runtime))
        lmq_signal_progress(writer->runtime);

    while (committer->active_count < committer->max_active && committer->waiting.first) {
        struct lmq_writer *next = LMQ_LIST_POP(&committer->waiting, struct lmq_writer, turn);
        committer->shortfall--;
        lmq_writer_activate(next);
        lmq_writer_kick(next->log);
    }
    ask_to_yield(committer);
}

void lmq_writer_abandon(struct lmq_writer *writer)
{
    if (writer->active) {
        lmq_writer_kick(writer->log);
        return;
    }
    writer->committer->shortfall -= writer->turn.list != NULL;
    lmq_list_remove(&writer->turn);
    fail_everything(writer);
}
