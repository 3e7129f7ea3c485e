/* Threads that wait for a sync of the write-ahead log.
 *
 * A thread that is woken usually comes straight back with its next write. If the next sync began at
 * once, it would leave all those threads out, and two halves of them would take turns. So the next
 * frame waits until every woken thread has run.
 *
 * If they have lately all come straight back, it also waits until they have done so again. The last
 * of them then writes and syncs for all, which saves the wake-ups of the I/O thread and its worker.
 * A timer ends both waits. */
#include "commit/private.h"

#define TICK_NS 500000
#define MAX_WAKING_NS 2000000

/* A thread that is not back this soon after it has run has other work to do. */
#define PROMPT_NS 100000

/* The score rises by one for each sync whose threads all come straight back, and otherwise falls by
 * more. They are waited for while it is above half. A wait in vain costs several syncs' time, and
 * so takes the score below 0. */
#define MAX_SCORE 16
#define SCORE_LOST 4

/* The timer is not withdrawn when the threads are back, since setting it again would wake the I/O
 * thread. */
LMQ_LOCKED static void set_timer(struct lmq_committer *committer)
{
    lmq_task_post_soon(committer->runtime, &committer->frames.waiters.timer, TICK_NS);
}

/* A lone thread says nothing about the others. */
static void note_round(struct lmq_waiters *waiters, bool was_prompt)
{
    if (was_prompt && waiters->has_company)
        waiters->score = LMQ_MIN(waiters->score + 1, MAX_SCORE);
    else if (!was_prompt && waiters->score > 0)
        waiters->score -= SCORE_LOST;
}

static bool expects_return(const struct lmq_waiters *waiters)
{
    return waiters->score > MAX_SCORE / 2;
}

void lmq_waiters_note_synced(struct lmq_committer *committer, bool by_caller, int64_t now)
{
    struct lmq_waiters *waiters = &committer->frames.waiters;
    if (waiters->absent > 0)
        note_round(waiters, false);
    waiters->absent = by_caller;
    waiters->last_ran_ns = now;
    waiters->has_company = waiters->sleeping + by_caller > 1;
    waiters->awaits_absent = by_caller && waiters->has_company && expects_return(waiters);
    if (waiters->awaits_absent)
        set_timer(committer);
}

void lmq_committer_wake(struct lmq_committer *committer, struct lmq_waiter *waiter)
{
    struct lmq_waiters *waiters = &committer->frames.waiters;
    if (!lmq_waiter_finish(committer->runtime, waiter))
        return;

    /* A thread that needed only a write, as for a buffered topic, will need no sync next either. */
    waiter->holds_next_sync = !waiters->is_after_write;
    if (!waiter->holds_next_sync)
        return;
    waiters->absent++;
    waiters->awaits_absent = expects_return(waiters);
    if (waiters->waking++ > 0)
        return;
    waiters->last_ran_ns = waiters->waking_since_ns = lmq_now_ns(committer->runtime);
    set_timer(committer);
}

static bool are_late(const struct lmq_waiters *waiters, int64_t now)
{
    return waiters->waking == 0 && now - waiters->last_ran_ns > PROMPT_NS;
}

void lmq_waiters_arrive(struct lmq_committer *committer)
{
    struct lmq_waiters *waiters = &committer->frames.waiters;
    if (waiters->absent == 0 || --waiters->absent > 0)
        return;
    waiters->awaits_absent = false;
    note_round(waiters, !are_late(waiters, lmq_now_ns(committer->runtime)));
}

void lmq_waiters_sleep(struct lmq_committer *committer, struct lmq_waiter *waiter)
{
    struct lmq_frames *frames = &committer->frames;
    struct lmq_waiters *waiters = &frames->waiters;
    const uint64_t next_sync = (uint64_t)frames->counters.syncs + (frames->syncing_lsn > 0);
    waiters->sleeping++;
    const bool has_slept = lmq_waiter_wait(committer->runtime, waiter, next_sync);
    waiters->sleeping--;
    if (!has_slept || !waiter->holds_next_sync)
        return;
    waiters->last_ran_ns = lmq_now_ns(committer->runtime);
    if (waiters->waking > 0 && --waiters->waking == 0)
        lmq_committer_kick(committer);
}

void lmq_on_gather_timer(struct lmq_task *task)
{
    struct lmq_committer *committer = LMQ_OWNER(task, struct lmq_committer, frames.waiters.timer);
    struct lmq_waiters *waiters = &committer->frames.waiters;
    const int64_t now = lmq_now_ns(committer->runtime);
    if (now - waiters->last_ran_ns >= TICK_NS || now - waiters->waking_since_ns >= MAX_WAKING_NS)
        waiters->waking = 0;
    if (waiters->awaits_absent && are_late(waiters, now)) {
        waiters->awaits_absent = false;
        waiters->score = -MAX_SCORE / 2;
    }
    if (lmq_waiters_are_gathering(waiters))
        set_timer(committer);
    lmq_committer_kick(committer);
}
