/* A consumer's parts.
 *
 *   consumer.c       its life cycle, and its timers
 *   subscription.c   which topics it reads          cursor.c     which partitions it holds
 *   rebalance.c      telling its host of those      commit.c     storing where it is
 *   poll.c           reading them in turn           position.c   seeking, pausing and describing
 *
 * Everything here needs the engine lock. Within a run of batches, a poll takes none.
 */
#ifndef LMQ_CLIENT_CONSUMER_H
#define LMQ_CLIENT_CONSUMER_H

#include "client/ahead.h"
#include "client/events.h"
#include "format/decoder.h"

#include <regex.h>

#define LMQ_MAX_PENDING_COMMITS 1024

struct lmq_pledge;
struct lmq_subscription;

/* A partition that the consumer holds. Unless it is the current one, or paused, its watch is on the
 * consumer's `ready` list or on its log. */
struct lmq_cursor {
    struct lmq_watch watch;
    struct lmq_subscription *subscription;
    struct lmq_topic *topic; /* a reference, once it is on the consumer's `lost` list */
    struct lmq_log *log;
    int64_t offset;
    int64_t delivered;      /* from here up to `offset` there was no message */
    int64_t resume_offset;  /* where another member would go on */
    uint64_t aborts_before; /* the store's count of aborts when it moved on from there, or seeked */
    size_t pledged;         /* its number, from 1, in the plan of the consumer's pledge; or 0 */
    uint32_t tenure;
    bool paused;
    bool told;    /* the host has heard that it was assigned, and not yet that it is revoked */
    bool leaving; /* it is to be revoked */
    struct lmq_place place;
};

struct lmq_subscription {
    struct libmq_consumer *consumer;
    struct lmq_topic *topic;
    struct lmq_link link;    /* on a memory topic's list */
    struct lmq_share *share; /* NULL without a group */
    struct lmq_subscriber subscriber;
    bool assigned;
    bool by_pattern;
    bool unwanted;
    struct lmq_cursor **cursors; /* by partition; NULL where not held */
    size_t cursor_capacity;
    int32_t partitions;
};

/* Where a consumer starts in a partition that has no commit. */
enum lmq_start {
    LMQ_START_EARLIEST,
    LMQ_START_END,
    LMQ_START_ZERO /* the partition came after the subscription, so what it has lost is reported */
};

/* What the end of a transaction asks of its consumer. */
enum lmq_verdict_due {
    LMQ_NO_VERDICT,
    LMQ_RELAX,
    LMQ_REWIND
};

struct libmq_consumer {
    struct lmq_handle handle;
    struct lmq_decoder decoder; /* on the current cursor's run, else on an empty one */
    struct libmq_message message;
    struct lmq_cursor *current;
    struct lmq_cursor *handed; /* whose message the host may still be working on */
    struct lmq_topic *named;   /* these two are references to what the messages point into */
    struct lmq_block *block;
    struct lmq_buffer window;
    struct libmq_message *messages;
    size_t message_capacity;

    struct libmq_consumer_options options; /* but for its texts */
    struct lmq_member member;
    struct lmq_table subscriptions;
    regex_t pattern;
    bool has_pattern;
    struct lmq_link pattern_link; /* on the store's list, while it has one */
    struct lmq_buffer bindings;
    struct lmq_list ready;
    struct lmq_list lost; /* cursors that went before the host could be told */
    struct lmq_ahead ahead;

    bool reassigned; /* the cursors may not match the seats */
    bool has_news;   /* the host's picture may not match the cursors */
    bool has_deleted_topic;
    bool woken;
    bool expired; /* it stalled, and is out of the group until it polls */
    bool in_call;
    bool in_callback;
    bool owes_poll;       /* its last poll did not run dry, or something has happened since */
    int64_t gather_until; /* a deadline, after a busy producer's batch; or 0 */
    atomic_bool nudged;   /* for a poll that spins */
    struct lmq_post poll_post;
    struct lmq_post assignment_post;
    struct lmq_job stall_timer;
    int quiet_ticks;

    struct lmq_job commit_timer;
    bool commit_due;
    bool handed_is_committed; /* the host has itself said how far it got in its latest poll */
    size_t pending_commits;
    /* `code` is 0 in these two if there is none. */
    struct libmq_error commit_failure;      /* of libmq_commit_async(), not yet returned */
    struct libmq_error auto_commit_failure; /* of the latest, as each makes up for those before */

    struct lmq_pledge *pledge; /* in its latest transaction, or NULL */
    enum lmq_verdict_due verdict_due;
    bool has_lost_input; /* another may be given messages that its host has had */
    bool has_polled;     /* since its last transaction was stored */
};

/* ---- consumer.c ---- */

/* Enters the store, and brings the cursors up to date. The second is for calls that a callback may
 * not make. */
int lmq_consumer_enter(struct libmq_consumer *consumer, struct libmq_error *err);
int lmq_consumer_enter_alone(struct libmq_consumer *consumer, struct libmq_error *err);
int lmq_consumer_leave(struct libmq_consumer *consumer, int rc);

/* Says that a poll has something to do: to a poll that waits, to the events, and to the stall
 * timer. */
void lmq_consumer_nudge(struct libmq_consumer *consumer);

/* Has an automatic commit made in due time, if the consumer has those. */
void lmq_consumer_plan_commit(struct libmq_consumer *consumer);

/* Keeps alive what the next messages will point into. Takes over the reference to `block`. */
void lmq_consumer_lend(struct libmq_consumer *consumer, struct lmq_topic *topic,
                       struct lmq_block *block);

/* ---- cursor.c ---- */

int lmq_consumer_refresh(struct libmq_consumer *consumer, struct libmq_error *err);

/* Makes the cursors match what is held. `start` applies to partitions that are new to it. */
bool lmq_subscription_update(struct lmq_subscription *subscription, enum lmq_start start);
bool lmq_subscription_make_room(struct lmq_subscription *subscription);
bool lmq_cursor_add(struct lmq_subscription *subscription, int32_t partition, enum lmq_start start);
void lmq_cursor_drop(struct lmq_subscription *subscription, int32_t partition);

static inline bool lmq_subscription_is_shared(const struct lmq_subscription *subscription)
{
    return subscription->share && !subscription->assigned;
}

/* Gives the consumer's cursors one by one. Start with a zeroed walk. */
struct lmq_walk {
    size_t topic;
    int32_t partition;
};
struct lmq_cursor *lmq_cursor_next(const struct libmq_consumer *consumer, struct lmq_walk *walk);

/* Brings the current cursor's offset up to its run's. */
void lmq_consumer_note_offset(struct libmq_consumer *consumer);

/* Whether a commit of `offset` covers just the messages that the cursor has delivered. */
static inline bool lmq_cursor_rests_at(const struct lmq_cursor *cursor, int64_t offset)
{
    return offset >= cursor->delivered && offset <= cursor->offset;
}

/* Ends the current run, if any. Messages already handed out stay valid. */
void lmq_consumer_park(struct libmq_consumer *consumer);

/* The group's seat for a cursor, or NULL without a group; and NULL unless the cursor owns it. */
struct lmq_seat *lmq_cursor_seat(const struct lmq_cursor *cursor);
struct lmq_seat *lmq_cursor_owned_seat(const struct lmq_cursor *cursor);

/* The first keeps the partition from passing to another member. The second lets it pass, unless
 * the cursor has moved since the last commit. */
void lmq_cursor_claim(struct lmq_cursor *cursor);
void lmq_cursor_relax(const struct lmq_cursor *cursor);

/* Puts the cursor last in line to be read. */
void lmq_cursor_requeue(struct lmq_cursor *cursor);

/* Puts a cursor that is not the current one at `offset`. On a memory topic that counts as a commit.
 */
void lmq_cursor_move(struct lmq_cursor *cursor, int64_t offset);

/* Lets a memory topic's partitions drop what all its subscriptions have passed. */
void lmq_topic_reclaim(const struct lmq_topic *topic);

/* ---- subscription.c ---- */

/* On a read-only store, looks for new records and topics, releasing the lock meanwhile. */
int lmq_consumer_follow(struct libmq_consumer *consumer, struct libmq_error *err);

int lmq_subscription_find(const struct libmq_consumer *consumer, const char *topic,
                          struct lmq_subscription **subscription, struct libmq_error *err);
void lmq_subscription_drop(struct lmq_subscription *subscription);

/* Subscribes to the topics that the pattern matches, and are new. */
bool lmq_consumer_match(struct libmq_consumer *consumer, enum lmq_start start);

/* A consumer learns of a new topic in its next call. These say whether one whose pattern matches
 * the topic has yet to, and so may need all its records: any such consumer, or a member of a group.
 */
bool lmq_topic_awaits_subscriber(const struct libmq_store *store, const struct lmq_topic *topic);
bool lmq_topic_awaits_group(const struct libmq_store *store, const struct lmq_topic *topic);

/* Has every topic let go of what it has kept for a consumer that will no longer subscribe. */
void lmq_topics_reclaim(const struct libmq_store *store);

void lmq_consumer_drop_pattern(struct libmq_consumer *consumer);

/* ---- rebalance.c: these step out of the store for callbacks ---- */

/* Runs the group's assignor callback, if that is due. */
int lmq_consumer_assign(struct libmq_consumer *consumer, struct libmq_error *err);

/* Inside a poll: rejoins, lets go of what others are to have, and tells the host. It returns early,
 * with the consumer expired, if a callback stalls. */
int lmq_consumer_rebalance(struct libmq_consumer *consumer, struct libmq_error *err);

/* Lets go, in the same way, of the cursors that are marked as leaving. */
int lmq_consumer_revoke(struct libmq_consumer *consumer, struct libmq_error *err);

/* The first takes a member that has stalled out of its group; the second brings it back. */
void lmq_consumer_expire(struct libmq_consumer *consumer);
void lmq_consumer_rejoin(struct libmq_consumer *consumer);

/* ---- commit.c ---- */

struct lmq_plan {
    struct lmq_new_commit *commits;
    size_t count;
    size_t capacity;
};

/* Adds the offsets, or with NULL the positions that have moved. Free it even after a failure. */
int lmq_plan_make(struct libmq_consumer *consumer, const struct libmq_offset *offsets, size_t count,
                  struct lmq_plan *plan, struct libmq_error *err);
void lmq_plan_free(const struct lmq_plan *plan);

/* The parts of that. The second accepts an offset from 0 to the end. */
int lmq_plan_add(struct lmq_plan *plan, struct lmq_share *share, const struct lmq_log *log,
                 int64_t offset, const char *metadata, struct libmq_error *err);
int lmq_check_commit(const struct lmq_log *log, const struct libmq_offset *chosen,
                     struct libmq_error *err);

/* Refuses a plan that would come between a transaction and its offsets. */
int lmq_plan_check_unpledged(const struct lmq_plan *plan, struct libmq_error *err);

/* NULL if the consumer no longer holds the commit's partition. */
struct lmq_cursor *lmq_commit_cursor(const struct libmq_consumer *consumer,
                                     const struct lmq_new_commit *commit);

/* Lets each partition pass that has nothing uncommitted. */
void lmq_consumer_relax(struct libmq_consumer *consumer);

/* Commits, without waiting, what the host has moved past: everywhere, or on the leaving cursors. */
int lmq_consumer_auto_commit(struct libmq_consumer *consumer, bool leaving_only,
                             struct libmq_error *err);

#endif
