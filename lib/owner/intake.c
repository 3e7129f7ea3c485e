/* Taking records in, a round at a time. A round reads the files that are due, stores their records
 * with their new positions, and removes the files that are finished. */
#include "owner/private.h"

#include <errno.h>
#include <stdlib.h>

static struct lmq_inbox_positions *positions_of(const struct lmq_owner *owner)
{
    return lmq_store_inbox_positions(owner->store);
}

static bool has_moved(const struct lmq_owner *owner, const struct lmq_inbox_file *file)
{
    const struct lmq_inbox_position stored =
        lmq_inbox_position_get(positions_of(owner), file->name);
    return file->next.frame != stored.frame || file->next.records != stored.records;
}

/* The position's record is made first, so that it can't fail once the round is stored. */
LMQ_MAY_UNLOCK static void read_file(struct lmq_owner *owner, struct lmq_inbox_file *file,
                                     int64_t *budget)
{
    const bool may_be_finished = file->may_be_finished;
    struct libmq_error failure;
    file->may_be_finished = false;
    file->next = lmq_inbox_position_get(positions_of(owner), file->name);
    int rc = lmq_inbox_position_set(positions_of(owner), file->name, &file->next)
                 ? 0
                 : lmq_fail_memory(&failure);
    lmq_unlock(owner->runtime);
    if (rc == 0)
        rc = lmq_owner_read_file(owner, file, may_be_finished, budget, &failure);
    lmq_lock(owner->runtime);
    if (rc != 0) {
        file->outcome = LMQ_HELD_UP;
        lmq_owner_stall_file(owner, file, &failure);
    }
    file->may_be_finished |= may_be_finished && file->outcome != LMQ_CAUGHT_UP;
}

LMQ_MAY_UNLOCK static int store_round(struct lmq_owner *owner, const struct lmq_list *round,
                                      struct libmq_error *err)
{
    struct lmq_buffer pairs = {0};
    LMQ_LIST_EACH (file, round, struct lmq_inbox_file, in_round)
        if (has_moved(owner, file))
            lmq_inbox_position_encode(file->name, &file->next, &pairs);
    if (pairs.size == 0 && !pairs.failed)
        return 0;
    const int rc = lmq_owner_store(owner, &pairs, err);
    lmq_buffer_free(&pairs);
    return rc;
}

LMQ_MAY_UNLOCK static int remove_file(struct lmq_owner *owner, const struct lmq_inbox_file *file,
                                      struct libmq_error *err)
{
    lmq_unlock(owner->runtime);
    const int result = owner->io->remove(owner->io, file->path.text);
    lmq_lock(owner->runtime);
    return result == -ENOENT ? 0 : lmq_io_check(result, "remove", file->path.text, err);
}

/* The sender's next file may have been waiting. A later scan forgets this one's position. */
LMQ_LOCKED static void move_on(struct lmq_owner *owner, struct lmq_inbox_file *file)
{
    struct lmq_inbox_name next = file->name;
    next.number++;
    if (lmq_table_find(&owner->files, lmq_inbox_path(next).text))
        lmq_owner_note_file(owner, next, true);
    lmq_owner_forget_file(owner, file);
    lmq_owner_scan_later(owner);
}

/* One that waits for its own turn is left alone, or a long line of files would be looked at again
 * and again. */
LMQ_LOCKED static void look_at_predecessor(struct lmq_owner *owner, struct lmq_inbox_name name)
{
    name.number--;
    const struct lmq_inbox_file *file = lmq_table_find(&owner->files, lmq_inbox_path(name).text);
    if (!file || file->outcome != LMQ_NOT_ITS_TURN)
        lmq_owner_note_file(owner, name, true);
}

LMQ_MAY_UNLOCK static void conclude(struct lmq_owner *owner, struct lmq_inbox_file *file)
{
    struct libmq_error failure;
    switch (file->outcome) {
    case LMQ_HAS_MORE:
        lmq_owner_note_file(owner, file->name, false);
        break;
    case LMQ_CAUGHT_UP:
        file->is_awaited = file->is_behind = false;
        break;
    case LMQ_NOT_ITS_TURN:
        look_at_predecessor(owner, file->name);
        break;
    case LMQ_FINISHED:
    case LMQ_GONE:
        if (file->outcome == LMQ_FINISHED && remove_file(owner, file, &failure) != 0)
            lmq_owner_stall_file(owner, file, &failure);
        else
            move_on(owner, file);
        break;
    case LMQ_HELD_UP:
        break;
    }
}

LMQ_MAY_UNLOCK static void take_round(struct lmq_owner *owner)
{
    int64_t budget = lmq_owner_round_bytes(owner);
    struct lmq_list round = {0};
    struct libmq_error failure;
    for (struct lmq_inbox_file *file;
         budget > 0 && (file = LMQ_LIST_FIRST(&owner->due, struct lmq_inbox_file, link)) &&
         !file->in_round.list;) {
        lmq_list_remove(&file->link);
        lmq_list_push(&round, &file->in_round);
        read_file(owner, file, &budget);
    }
    const int rc = store_round(owner, &round, &failure);
    for (struct lmq_inbox_file *file;
         (file = LMQ_LIST_POP(&round, struct lmq_inbox_file, in_round));) {
        if (rc != 0 && has_moved(owner, file)) {
            file->may_be_finished = true;
            lmq_owner_stall_file(owner, file, &failure);
            continue;
        }

        /* Another sender's progress does not mean that the records that wait have room now. */
        if (file->is_behind && has_moved(owner, file))
            owner->retry_ms = 0;
        lmq_inbox_position_set(positions_of(owner), file->name, &file->next);
        conclude(owner, file);
    }
}

/* ---- Taking turns ---- */

/* An open producer would keep a topic with an ordered queue from growing. */
LMQ_MAY_UNLOCK static void end_turn(struct lmq_owner *owner)
{
    if (!owner->due.first || owner->turn_waiters > 0 || owner->is_stopping) {
        lmq_unlock(owner->runtime);
        libmq_producer_close(owner->producer, NULL);
        owner->producer = NULL;
        lmq_decoder_free(&owner->decoder);
        owner->decoder = (struct lmq_decoder){0};
        lmq_lock(owner->runtime);
    }
    owner->is_taking = false;
    if (owner->requests.count > 0)
        lmq_owner_post(owner, &owner->serve_task, 0);
    lmq_owner_post_intake(owner);
    if (owner->turn_waiters > 0)
        lmq_signal_progress(owner->runtime);
}

void lmq_owner_on_intake_task(struct lmq_task *task)
{
    struct lmq_owner *owner = LMQ_OWNER(task, struct lmq_owner, intake_task);

    /* A request that is about to begin goes first, and posts this task again. */
    if (owner->is_taking || owner->turn_waiters > 0 ||
        (owner->requests.count > 0 && owner->serve_task.runs == 0))
        return;
    owner->is_taking = true;
    if (owner->wants_scan)
        lmq_owner_scan(owner, false, NULL);
    if (owner->due.first)
        take_round(owner);
    if (owner->deliveries.count > 0)
        lmq_owner_take_deliveries(owner);
    end_turn(owner);
}

LMQ_LOCKED static bool awaits_a_file(const struct lmq_owner *owner)
{
    LMQ_LIST_EACH (file, &owner->due, struct lmq_inbox_file, link)
        if (file->is_awaited)
            return true;
    return false;
}

/* Finds a file whose records have to wait: of this sender, or with NULL of any. The list of stalled
 * files does not show this, since the retry timer may have emptied it. */
LMQ_LOCKED static int check_stalled(const struct lmq_owner *owner, const struct lmq_id *sender,
                                    int code, struct libmq_error *err)
{
    for (size_t i = 0; i < owner->files.count; i++) {
        const struct lmq_inbox_file *file = lmq_table_item(&owner->files, i);
        if (file->is_behind && (!sender || lmq_id_equal(&file->name.sender, sender)))
            return lmq_fail(
                err, code, "some records are safe in the store's inbox, but have to wait there: %s",
                file->stall ? file->stall : "out of memory");
    }
    return 0;
}

LMQ_MAY_UNLOCK static void await_turn(struct lmq_owner *owner)
{
    owner->turn_waiters++;
    while (owner->is_taking)
        lmq_wait_for_progress(owner->runtime, LMQ_NEVER);
    owner->turn_waiters--;
    owner->is_taking = true;
}

LMQ_MAY_UNLOCK static int take_all(struct lmq_owner *owner, struct libmq_error *err)
{
    const int rc = lmq_owner_scan(owner, true, err);
    while (awaits_a_file(owner))
        take_round(owner);
    return rc;
}

int lmq_owner_catch_up(struct lmq_owner *owner, const struct lmq_id *sender,
                       struct libmq_error *err)
{
    await_turn(owner);
    int rc = take_all(owner, err);
    if (rc == 0 && sender)
        rc = check_stalled(owner, sender, LIBMQ_EAGAIN, err);
    end_turn(owner);
    return rc;
}

/* A record that stayed in the inbox would be on one disk only, though it was acknowledged. */
int lmq_owner_pause(struct lmq_owner *owner, struct libmq_error *err)
{
    await_turn(owner);
    if (lmq_owner_has_role(owner))
        return 0;
    int rc = lmq_owner_raise_fence(owner, err);
    if (rc == 0 && (rc = take_all(owner, err)) == 0)
        rc = check_stalled(owner, NULL, LIBMQ_EBUSY, err);
    if (rc != 0)
        lmq_error_prefix(err, "cannot lead before the inbox is empty");
    return rc;
}

void lmq_owner_resume(struct lmq_owner *owner)
{
    lmq_owner_lower_fence(owner);
    end_turn(owner);
}
