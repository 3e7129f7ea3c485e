#include "log/space.h"

#include "log/log.h"

#include <inttypes.h>

#define BLOCK_BYTES 4096
/* A segment's share of its directory, and of the manifest. */
#define NAMES_BYTES 512
/* The most that one roll adds: a seal, an index, names, and two last blocks that are part empty. */
#define ROLL_BYTES (4 * BLOCK_BYTES + NAMES_BYTES)
/* A roll by age may follow every write, and a write that leaves batches behind takes 128. */
#define AGE_ROLL_BYTES (ROLL_BYTES / 128)
/* Its directory, its lock, its last downtime, and the last blocks of the catalogue and its draft.
 */
#define STORE_BYTES (5 * BLOCK_BYTES)
/* In an internal log's segments: what it may grow by until it is compacted, with one for that. */
#define RESERVE_SEGMENTS 4
#define COMMIT_SEGMENTS 6
/* The most that a queue stores about a record when it looks at it: a job, and an id. */
#define JOB_BYTES 128

int64_t lmq_file_cost(int64_t bytes)
{
    return (bytes + BLOCK_BYTES - 1) / BLOCK_BYTES * BLOCK_BYTES;
}

int64_t lmq_segment_cost(int64_t bytes)
{
    const int64_t index = bytes < LMQ_INDEX_INTERVAL ? 0 : BLOCK_BYTES + bytes / 1024;
    return lmq_file_cost(bytes) + BLOCK_BYTES + NAMES_BYTES + index;
}

void lmq_space_configure(struct lmq_engine *engine, struct lmq_space *space, int64_t cap)
{
    space->cap = LMQ_MAX(cap, 0);
    lmq_space_wake(engine);
}

int64_t lmq_internal_segment_bytes(const struct lmq_engine *engine)
{
    int64_t bytes = 256 * LMQ_KIB;
    if (engine->space.cap > 0)
        bytes = LMQ_MIN(bytes, engine->space.cap / 64);
    if (engine->disk_size > 0)
        bytes = LMQ_MIN(bytes, engine->disk_size / 64);
    return LMQ_MAX(bytes, 16 * LMQ_KIB);
}

void lmq_space_open(struct lmq_engine *engine, int64_t cap)
{
    const int64_t disk_size = engine->io->disk_size(engine->io);
    lmq_lock(engine);
    engine->disk_size = disk_size;
    lmq_space_configure(engine, &engine->space, cap);
    const int64_t segment_bytes = lmq_internal_segment_bytes(engine);
    const int64_t reserve_bytes = RESERVE_SEGMENTS * segment_bytes;
    engine->space.for_commits = COMMIT_SEGMENTS * lmq_segment_cost(segment_bytes);
    lmq_space_add(engine, NULL, STORE_BYTES + lmq_file_cost(reserve_bytes), 0);
    lmq_unlock(engine);
    if (!engine->read_only)
        lmq_reserve_open(engine, reserve_bytes);
}

static int64_t free_in(const struct lmq_space *space)
{
    /* A rewrite packs records anew, and may come out a little larger. */
    const int64_t share = lmq_cap_share(space->cap);
    const int64_t for_rewrite = LMQ_MAX(lmq_segment_cost(share + share / 8), space->rewritten);
    return space->cap - space->for_commits - for_rewrite - space->stored;
}

bool lmq_space_is_blocked(const struct lmq_space *space)
{
    return space && space->wanted > 0 && free_in(space) < space->wanted;
}

bool lmq_log_is_blocked(const struct lmq_log *log)
{
    return lmq_space_is_blocked(log->space) || lmq_space_is_blocked(&log->engine->space);
}

bool lmq_log_is_pressed(const struct lmq_log *log)
{
    return lmq_space_is_pressed(log->space) || lmq_space_is_pressed(&log->engine->space);
}

bool lmq_space_is_pressed(const struct lmq_space *space)
{
    return space && space->cap > 0 &&
           free_in(space) < LMQ_MAX(space->pending, lmq_cap_share(space->cap)) + space->wanted;
}

void lmq_space_add(struct lmq_engine *engine, struct lmq_space *topic, int64_t stored,
                   int64_t pending)
{
    engine->space.stored += stored;
    engine->space.pending += pending;
    if (topic) {
        topic->stored += stored;
        topic->pending += pending;
    }
    if (stored > 0 && (lmq_space_is_pressed(topic) || lmq_space_is_pressed(&engine->space)))
        lmq_cleaner_relieve(engine);
    if (stored < 0 || pending < 0)
        lmq_space_wake(engine);
}

int64_t lmq_log_cap(const struct lmq_log *log)
{
    const int64_t of_store = log->engine->space.cap;
    const int64_t of_topic = log->space ? log->space->cap : 0;
    return of_store && of_topic ? LMQ_MIN(of_store, of_topic) : of_store + of_topic;
}

void lmq_log_count_debt(struct lmq_log *log)
{
    const int64_t written = log->segment_count > 0 ? lmq_log_last(log)->summary.end.offset : 0;
    /* No wait would bring a queue past an unfinished transaction. */
    const int64_t stable = log->holds.first ? lmq_log_end(log, LIBMQ_READ_COMMITTED) : 0;
    const int64_t end = stable < log->visible.offset ? stable : written;
    const int64_t before = log->owed;
    log->owed = 0;
    LMQ_LIST_EACH (hold, &log->holds, struct lmq_hold, link)
        log->owed +=
            JOB_BYTES * LMQ_MIN(LMQ_MAX(end - LMQ_MAX(hold->head, log->start), 0), INT32_MAX);
    log->engine->space.owed += log->owed - before;
    if (log->owed < before)
        lmq_space_wake(log->engine);
}

void lmq_log_count_growth(struct lmq_log *log)
{
    int64_t cost = 0;
    if (log->segment_count > 0)
        cost = LMQ_LOG_COST + log->aside_cost + log->sealed_cost +
               lmq_segment_cost(LMQ_MAX(lmq_log_last(log)->summary.end.position, log->padded_to));
    /* A ledger has a draft too. */
    if (log->segment_count > 0 && log->ledger)
        cost += 2 * lmq_file_cost(lmq_ledger_size(log->ledger));
    const int64_t growth = cost - log->cost;
    log->cost = cost;
    lmq_log_count_debt(log);
    lmq_space_add(log->engine, log->space, growth, 0);
}

void lmq_log_recount(struct lmq_log *log)
{
    log->sealed_cost = 0;
    for (size_t i = 0; i + 1 < log->segment_count; i++)
        log->sealed_cost += lmq_segment_cost(log->segments[i]->summary.end.position);
    lmq_log_count_growth(log);
}

int64_t lmq_log_claim_for(const struct lmq_log *log, size_t size)
{
    /* Any two segments in a row hold more than one segment's bytes. */
    const int64_t bytes = (int64_t)size;
    const int64_t rolls =
        2 * ROLL_BYTES * LMQ_MIN(bytes, log->settings.segment_bytes) / log->settings.segment_bytes;
    return log->memory ? 0 : bytes + bytes / 1024 + AGE_ROLL_BYTES + rolls;
}

static enum lmq_room room_in(const struct lmq_space *space, int64_t claim)
{
    if (!space || space->cap == 0 || claim == 0)
        return LMQ_ROOM_NOW;
    if (claim > free_in(space))
        return LMQ_ROOM_NONE;
    /* Else a burst would claim the whole cap, and all that is stored would be dropped for it. */
    return claim + space->pending + space->departing > free_in(space) ||
                   space->pending >= lmq_cap_share(space->cap)
               ? LMQ_ROOM_SOON
               : LMQ_ROOM_NOW;
}

/* The account that keeps the claim out. The topic's is first, since nothing that the store could
 * drop would help there. */
static struct lmq_space *obstacle(const struct lmq_log *log, int64_t claim)
{
    struct lmq_space *store = &log->engine->space;
    return log->space && room_in(log->space, claim) >= room_in(store, claim) ? log->space : store;
}

size_t lmq_log_fit_batch(const struct lmq_log *log, size_t least, size_t wanted)
{
    for (; wanted > least && lmq_log_cap(log) > 0; wanted /= 2) {
        const int64_t claim = lmq_log_claim_for(log, wanted);
        if (room_in(obstacle(log, claim), claim) != LMQ_ROOM_NONE)
            break;
    }
    return LMQ_MAX(wanted, least);
}

/* Near the cap, producers keep in step with the queues. Else a delayed job could be accepted with
 * no room left for its state, and its queue could never look past it. A record with terms is larger
 * than half of JOB_BYTES. */
static bool must_await_queues(const struct lmq_log *log, int64_t claim)
{
    const struct lmq_space *store = &log->engine->space;
    int64_t debt = store->owed;
    if (store->cap == 0 || claim == 0)
        return false;
    LMQ_LIST_EACH (hold, &log->holds, struct lmq_hold, link)
        debt += 2 * store->pending;
    return debt > 0 && claim + store->pending + debt > free_in(store);
}

enum lmq_room lmq_log_room(struct lmq_log *log, int64_t claim)
{
    struct lmq_space *space = obstacle(log, claim);
    const enum lmq_room room = room_in(space, claim);
    if (room == LMQ_ROOM_NOW && must_await_queues(log, claim))
        return LMQ_ROOM_SOON;
    if (room == LMQ_ROOM_NONE && claim > space->wanted) {
        space->wanted = claim;
        lmq_cleaner_press(log->engine, space);
    }
    return room;
}

static bool could_fit_in(const struct lmq_engine *engine, const struct lmq_space *space,
                         int64_t claim)
{
    return room_in(space, claim) != LMQ_ROOM_NONE ||
           claim <= free_in(space) + lmq_cleaner_droppable(engine, space);
}

bool lmq_log_could_fit(const struct lmq_log *log, int64_t claim)
{
    return could_fit_in(log->engine, log->space, claim) &&
           could_fit_in(log->engine, &log->engine->space, claim);
}

void lmq_space_wake(struct lmq_engine *engine)
{
    for (struct lmq_link *link = engine->space_waiters.first, *next; link; link = next) {
        struct lmq_space_waiter *waiter = LMQ_OWNER(link, struct lmq_space_waiter, link);
        const enum lmq_room room =
            waiter->log->problem ? LMQ_ROOM_NOW : lmq_log_room(waiter->log, waiter->claim);
        next = link->next;
        if (waiter->cond && room != LMQ_ROOM_SOON) {
            pthread_cond_broadcast(waiter->cond);
        } else if (room == LMQ_ROOM_NOW) {
            lmq_list_remove(link);
            waiter->notify(waiter);
        }
    }
}

void lmq_space_watch(struct lmq_space_waiter *waiter)
{
    lmq_list_push(&waiter->log->engine->space_waiters, &waiter->link);
}

int lmq_space_await(struct lmq_log *log, int64_t claim, pthread_cond_t *cond, int64_t deadline)
{
    struct lmq_engine *engine = log->engine;
    struct lmq_space_waiter waiter = {.log = log, .claim = claim, .cond = cond};
    int rc = 0;
    lmq_space_watch(&waiter);
    for (enum lmq_room room; rc == 0 && !log->problem && (room = lmq_log_room(log, claim));) {
        /* A log that is yet to be made has no policy. */
        const bool is_patient =
            log->settings.when_full && log->settings.when_full != LIBMQ_FULL_REJECT;
        const bool is_in_vain =
            !is_patient && room == LMQ_ROOM_NONE && !lmq_log_could_fit(log, claim);
        if (is_in_vain || !lmq_engine_wait(engine, cond, deadline))
            rc = LIBMQ_EFULL;
        else if (engine->closing)
            rc = LIBMQ_ECLOSED;
    }
    lmq_list_remove(&waiter.link);
    return rc;
}

int lmq_space_fail(const struct lmq_log *log, int64_t claim, const char *what,
                   struct libmq_error *err)
{
    const bool awaits_queues = log->engine->space.owed > 0 && must_await_queues(log, claim);
    const struct lmq_space *space = obstacle(log, claim);
    const bool is_topic = space == log->space;
    if (room_in(space, claim) != LMQ_ROOM_NONE)
        return lmq_fail(
            err, LIBMQ_EFULL, "%s: no room for %s yet, as %s", log->directory, what,
            awaits_queues
                ? "the store is near its cap, and its queues have records to look at first"
                : "the disk is not keeping up");
    return lmq_fail(err, LIBMQ_EFULL,
                    "%s: no room for %s: the %s has reached its cap of %" PRId64
                    " bytes; trim it, give it retention, or raise its %s",
                    log->directory, what, is_topic ? "topic" : "store", space->cap,
                    is_topic ? "max.bytes" : "cap");
}

void lmq_log_count_draft(struct lmq_log *log, int64_t bytes)
{
    log->engine->space.rewritten += bytes;
    if (log->space)
        log->space->rewritten += bytes;
    if (bytes < 0)
        lmq_space_wake(log->engine);
}

static bool is_within(const struct lmq_space *space, int64_t more)
{
    return !space || space->cap == 0 || lmq_space_used(space) + space->pending + more <= space->cap;
}

bool lmq_log_is_within_caps(const struct lmq_log *log, int64_t more)
{
    return is_within(log->space, more) && is_within(&log->engine->space, more);
}

bool lmq_log_has_reserved_room(const struct lmq_log *log, int64_t bytes)
{
    const struct lmq_space *space = &log->engine->space;
    const int64_t share = space->for_commits - space->for_commits / COMMIT_SEGMENTS;
    /* The second holds in a store that was past its cap when it got it. */
    return space->cap == 0 || space->pending + bytes <= free_in(space) + share ||
           log->cost + log->queued_bytes + bytes <= share;
}
