/* Whether the caps have room for a batch, and waiting until they do. */
#include "space/private.h"

#include <inttypes.h>

enum room {
    ROOM_NOW,
    ROOM_SOON, /* there may be room once pending writes and deletions end */
    ROOM_NONE
};

int64_t lmq_account_free_bytes(const struct lmq_account *account)
{
    /* A rewrite packs records anew, and may come out a little larger. */
    const int64_t share = lmq_cap_share(account->cap);
    const int64_t for_rewrite = LMQ_MAX(lmq_segment_cost(share + share / 8), account->temporary);
    return account->cap - account->for_commits - for_rewrite - account->stored;
}

LMQ_LOCKED static enum room room_in(const struct lmq_account *account, int64_t claim)
{
    if (!account || account->cap == 0 || claim == 0)
        return ROOM_NOW;
    const int64_t free_bytes = lmq_account_free_bytes(account);
    if (claim > free_bytes)
        return ROOM_NONE;
    /* Unwritten batches are limited to a part of the cap. Otherwise a burst could claim all of it,
     * and every stored record would be dropped to make room. */
    return claim + account->claimed + account->deleting > free_bytes ||
                   account->claimed >= lmq_cap_share(account->cap)
               ? ROOM_SOON
               : ROOM_NOW;
}

/* Returns the account with less room. In a tie that is the topic's, since dropping the records of
 * other topics would not help it. */
LMQ_LOCKED static struct lmq_account *tighter_account(const struct lmq_usage *usage, int64_t claim)
{
    struct lmq_account *store = &usage->space->account;
    return usage->topic && room_in(usage->topic, claim) >= room_in(store, claim) ? usage->topic
                                                                                 : store;
}

size_t lmq_usage_fit_batch(const struct lmq_usage *usage, size_t least, size_t wanted)
{
    for (; wanted > least; wanted /= 2) {
        const int64_t claim = lmq_usage_claim_for(usage, wanted);
        if (room_in(tighter_account(usage, claim), claim) != ROOM_NONE)
            break;
    }
    return LMQ_MAX(wanted, least);
}

/* Near the cap, producers keep in step with the queues. Otherwise a delayed job could be accepted
 * with no room left for its state, and its queue could never look past it. A queue writes at most
 * twice the size of such a record about it. */
LMQ_LOCKED static bool must_await_queues(const struct lmq_usage *usage, int64_t claim)
{
    const struct lmq_account *store = &usage->space->account;
    if (store->cap == 0 || claim == 0)
        return false;
    const int64_t for_queues = usage->space->for_queues + 2 * store->claimed * usage->queues;
    return for_queues > 0 && claim + store->claimed + for_queues > lmq_account_free_bytes(store);
}

LMQ_LOCKED static enum room ask_for_room(struct lmq_usage *usage, int64_t claim)
{
    struct lmq_account *account = tighter_account(usage, claim);
    const enum room room = usage->is_stopped ? ROOM_NOW : room_in(account, claim);
    if (room == ROOM_NOW && !usage->is_stopped && must_await_queues(usage, claim))
        return ROOM_SOON;
    if (room == ROOM_NONE && claim > account->wanted) {
        account->wanted = claim;
        usage->space->listener->at_cap(usage->space->listener, account);
    }
    return room;
}

bool lmq_usage_has_room(struct lmq_usage *usage, int64_t claim)
{
    return ask_for_room(usage, claim) == ROOM_NOW;
}

LMQ_LOCKED static bool could_fit_in(const struct lmq_account *account, int64_t claim)
{
    if (room_in(account, claim) != ROOM_NONE)
        return true;
    struct lmq_space_listener *cleaner = account->space->listener;
    return claim <= lmq_account_free_bytes(account) + cleaner->droppable(cleaner, account);
}

bool lmq_usage_could_fit(const struct lmq_usage *usage, int64_t claim)
{
    return could_fit_in(usage->topic, claim) && could_fit_in(&usage->space->account, claim);
}

void lmq_space_wake(struct lmq_space *space)
{
    for (struct lmq_link *link = space->waiters.first, *next; link; link = next) {
        struct lmq_room_waiter *waiter = LMQ_OWNER(link, struct lmq_room_waiter, link);
        const enum room room = ask_for_room(waiter->usage, waiter->bytes);
        next = link->next;
        if (waiter->cond && room != ROOM_SOON) {
            pthread_cond_broadcast(waiter->cond);
        } else if (room == ROOM_NOW) {
            lmq_list_remove(link);
            waiter->notify(waiter);
        }
    }
}

bool lmq_space_has_waiters(const struct lmq_space *space)
{
    return space->waiters.first;
}

void lmq_usage_watch(struct lmq_usage *usage, int64_t claim, struct lmq_room_waiter *waiter)
{
    if (waiter->link.list)
        return;
    waiter->usage = usage;
    waiter->budget = NULL;
    waiter->bytes = claim;
    lmq_list_push(&usage->space->waiters, &waiter->link);
}

int lmq_usage_await_room(struct lmq_usage *usage, int64_t claim, pthread_cond_t *cond,
                         int64_t deadline)
{
    struct lmq_runtime *runtime = usage->space->runtime;
    struct lmq_room_waiter waiter = {.cond = cond};
    int rc = 0;
    lmq_usage_watch(usage, claim, &waiter);
    for (enum room room; rc == 0 && (room = ask_for_room(usage, claim)) != ROOM_NOW;) {
        const bool may_wait = usage->when_full && usage->when_full != LIBMQ_FULL_REJECT;
        const bool is_in_vain =
            !may_wait && room == ROOM_NONE && !lmq_usage_could_fit(usage, claim);
        if (is_in_vain || !lmq_wait(runtime, cond, deadline))
            rc = LIBMQ_EFULL;
        else if (lmq_runtime_is_closing(runtime))
            rc = LIBMQ_ECLOSED;
    }
    lmq_list_remove(&waiter.link);
    return rc;
}

int lmq_usage_fail_full(const struct lmq_usage *usage, int64_t claim, const char *what,
                        struct libmq_error *err)
{
    const bool awaits_queues = usage->space->for_queues > 0 && must_await_queues(usage, claim);
    const struct lmq_account *account = tighter_account(usage, claim);
    const bool is_topic = account == usage->topic;
    if (room_in(account, claim) != ROOM_NONE)
        return lmq_fail(
            err, LIBMQ_EFULL, "%s: no room for %s yet, as %s", usage->name, what,
            awaits_queues
                ? "the store is near its cap, and its queues have records to look at first"
                : "the disk is not keeping up");
    return lmq_fail(err, LIBMQ_EFULL,
                    "%s: no room for %s: the %s has reached its cap of %" PRId64
                    " bytes; trim it, give it retention, or raise its %s",
                    usage->name, what, is_topic ? "topic" : "store", account->cap,
                    is_topic ? "max.bytes" : "cap");
}

void lmq_usage_excuse_journal(struct lmq_usage *usage)
{
    const struct lmq_account *store = &usage->space->account;
    if (store->cap > 0 && lmq_account_free_bytes(store) + store->for_commits < 0)
        usage->excused = usage->stored;
}

bool lmq_usage_has_journal_room(struct lmq_usage *usage, int64_t queued, int64_t bytes)
{
    const struct lmq_account *store = &usage->space->account;
    const int64_t share = store->for_commits - store->for_commits / LMQ_JOURNAL_SEGMENTS;
    if (store->cap == 0)
        return true;
    usage->excused = lmq_account_free_bytes(store) < 0 ? LMQ_MIN(usage->excused, usage->stored) : 0;
    /* The last condition lets commits go on in a store that was given a cap below its size. */
    return store->claimed + bytes <= lmq_account_free_bytes(store) + share ||
           usage->stored + queued + bytes <= usage->excused + share;
}
