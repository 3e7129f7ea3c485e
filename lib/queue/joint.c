/* A queue's part in a transaction. The outcome's batch marks its jobs as finished, and the board
 * then deletes their records as it does any. Each was saved before it joined, so no older record of
 * it can come after that mark. */
#include "queue/board.h"

#include <stdlib.h>

#define JOB_BYTES 64

struct joint {
    struct lmq_participant participant;
    struct lmq_board *board;
    struct lmq_line tasks;
};

static void encode(const struct lmq_participant *participant, struct lmq_buffer *pairs)
{
    const struct joint *joint = (const struct joint *)participant;
    for (lmq_ticket ticket = joint->tasks.first; ticket;) {
        const struct lmq_task *task = lmq_task(&joint->board->tasks, ticket);
        lmq_job_encode(lmq_task_key(joint->board, task, LMQ_KIND_JOB),
                       &(struct lmq_job_record){.fate = task->state == LMQ_TASK_DEAD
                                                            ? LMQ_FATE_DEAD_LETTERED
                                                            : LMQ_FATE_COMPLETED},
                       pairs);
        ticket = task->next;
    }
}

static void finish(struct lmq_participant *participant, bool committed)
{
    struct joint *joint = (struct joint *)participant;
    struct lmq_board *board = joint->board;
    for (lmq_ticket ticket;
         board->is_live && (ticket = lmq_line_pop(&board->tasks, &joint->tasks));) {
        const bool is_dead = lmq_task(&board->tasks, ticket)->state == LMQ_TASK_DEAD;
        if (committed)
            lmq_task_finish(board, ticket, is_dead ? LMQ_TALLY_DEAD_LETTERED : LMQ_TALLY_COMPLETED);
        else if (is_dead)
            lmq_line_push(&board->tasks, &board->doomed, ticket);
        else if (lmq_board_engine(board)->closing)
            lmq_task_release(board, ticket);
        else
            lmq_task_fail(board, ticket, LMQ_DIED_ABORTED, 0, NULL);
    }
    joint->tasks = (struct lmq_line){0};
    lmq_board_drop(board);
    joint->board = NULL;
}

static void destroy(struct lmq_participant *participant)
{
    free(participant);
}

static struct joint *joint_of(struct lmq_board *board, struct lmq_transaction *transaction)
{
    LMQ_LIST_EACH (participant, &transaction->participants, struct lmq_participant, link)
        if (participant->encode == encode && ((struct joint *)participant)->board == board)
            return (struct joint *)participant;
    struct joint *joint = malloc(sizeof *joint);
    if (!joint)
        return NULL;
    *joint = (struct joint){.participant = {.encode = encode, .finish = finish, .destroy = destroy},
                            .board = board};
    board->references++;
    lmq_list_push(&transaction->participants, &joint->participant.link);
    return joint;
}

bool lmq_task_pledge(struct lmq_board *board, lmq_ticket ticket,
                     struct lmq_transaction *transaction)
{
    struct lmq_task *task = lmq_task(&board->tasks, ticket);
    struct joint *joint = joint_of(board, transaction);
    if (!joint)
        return false;
    if (task->state != LMQ_TASK_DEAD)
        lmq_task_set_state(&board->tasks, task, LMQ_TASK_PLEDGED);
    lmq_line_push(&board->tasks, &joint->tasks, ticket);
    transaction->job_bytes += JOB_BYTES;
    return true;
}

int lmq_queues_restore(struct libmq_store *store, struct lmq_transaction *transaction,
                       const struct libmq_message *message)
{
    struct lmq_queue_key key;
    const int rc = lmq_queue_key_decode(message, &key);
    struct lmq_board *board =
        rc == 0 && store->boards ? lmq_board_by_id(store->boards, key.queue) : NULL;
    if (!board || key.kind != LMQ_KIND_JOB || (size_t)key.partition >= board->feed_count)
        return rc;
    const lmq_ticket ticket =
        (lmq_ticket)lmq_map_get(&board->feeds[key.partition]->tickets, (uint64_t)key.offset);
    struct lmq_task *task = ticket ? lmq_task(&board->tasks, ticket) : NULL;
    if (!task || (task->state != LMQ_TASK_READY && task->state != LMQ_TASK_LEASED))
        return 0;
    /* A close has given its attempt back. */
    task->attempts =
        (uint16_t)LMQ_MIN(task->attempts + (task->state == LMQ_TASK_READY), UINT16_MAX);
    return lmq_task_pledge(board, ticket, transaction) ? 0 : LIBMQ_ENOMEM;
}
