/* wake.c          telling the host to poll       consumer.c     life cycle and timers
 * pattern.c       which topics match             commit.c       committing its positions
 * ahead.c         reading ahead                  rebalance.c    assigning and revoking
 * removals.c      what a memory log has removed  subscribe.c    choosing what it reads
 * cursor.c        the partitions that it holds   position.c     seeking, pausing, describing
 * evict.c         room in a full memory topic    poll.c         reading partitions in turn
 * subscription.c  the topics that it reads       transaction.c  its part in a transaction
 * call.c          entering a call
 *
 * Only one thread at a time calls a consumer. Within a run of batches, a poll takes no lock. */
#ifndef LMQ_CONSUMER_PRIVATE_H
#define LMQ_CONSUMER_PRIVATE_H

#include "consumer/ahead.h"
#include "consumer/consumer.h"
#include "format/decoder.h"

#include <regex.h>

/* The stall timer ticks this often per timeout, so a stall is noticed at most a quarter late. */
#define LMQ_STALL_TICKS 4

#define LMQ_MAX_PENDING_COMMITS 1024

struct lmq_subscription;

/* A cursor is the consumer's position in a partition that it holds. Its watch is on the consumer's
 * `ready` list or on its log, unless the cursor is current or paused. */
struct lmq_cursor {
    struct lmq_watch watch;
    struct lmq_subscription *subscription;
    struct lmq_topic *topic; /* a reference, once it is on the consumer's `lost` list */
    struct lmq_log *log;
    int64_t offset;
    int64_t delivered;      /* from here up to `offset` there was no message */
    int64_t resume_offset;  /* where another member would go on */
    uint64_t aborts_before; /* the store's count of aborts when it left `resume_offset` */
    size_t input_number;    /* its number, from 1, among the offsets of its transaction; or 0 */
    int32_t partition;
    uint32_t owner_epoch;
    bool paused;
    bool told;    /* the host has heard that it was assigned, and not yet that it is revoked */
    bool leaving; /* it is to be revoked */
    struct lmq_place place;
};

struct lmq_subscription {
    struct libmq_consumer *consumer;
    struct lmq_topic *topic;
    struct lmq_link link;                /* on a memory topic's list */
    struct lmq_group_topic *group_topic; /* NULL without a group */
    struct lmq_subscriber subscriber;
    bool assigned;
    bool by_pattern;
    bool unwanted;
    struct lmq_cursor **cursors; /* by partition; NULL where not held */
    size_t cursor_capacity;
    int32_t partitions;
    /* By partition, unless the group has them. Producers' threads use and grow this too. */
    struct lmq_removals *removals LMQ_GUARDED;
    size_t removal_count LMQ_GUARDED;
};

/* Where a consumer starts in a partition that has no commit. */
enum lmq_start {
    LMQ_START_EARLIEST,
    LMQ_START_END,
    LMQ_START_ZERO /* the partition came after the subscription, so what it has lost is reported */
};

/* What the end of a transaction asks of its consumer. */
enum lmq_outcome_due {
    LMQ_NOTHING_DUE,
    LMQ_YIELD,
    LMQ_REWIND
};

/* After more changes between two calls, a consumer looks at every topic. */
#define LMQ_MAX_NOTED_CHANGES 16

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
    struct lmq_table subscriptions LMQ_GUARDED;
    regex_t pattern;
    bool has_pattern;
    struct lmq_task match_task; /* subscribes it to new memory topics between its calls */
    struct lmq_buffer bindings;
    struct lmq_list ready LMQ_GUARDED;
    struct lmq_list lost LMQ_GUARDED; /* cursors that went before the host could be told */
    struct lmq_ahead ahead;

    /* The topics whose subscriptions the next call must update. It holds a reference to each. */
    struct lmq_topic *changed[LMQ_MAX_NOTED_CHANGES] LMQ_GUARDED;
    size_t changed_count LMQ_GUARDED;
    bool any_may_have_changed LMQ_GUARDED;

    bool reassigned LMQ_GUARDED; /* the cursors may not match the partitions */
    bool has_news LMQ_GUARDED;   /* the host may not have heard of a change */
    bool has_deleted_topic LMQ_GUARDED;
    bool woken LMQ_GUARDED;
    bool expired LMQ_GUARDED; /* it stalled, and is out of the group until it polls */
    bool in_call LMQ_GUARDED;
    bool in_callback;
    bool owes_poll LMQ_GUARDED; /* its last poll did not run dry, or something has happened since */
    atomic_bool notified;       /* for a poll that spins */
    struct lmq_post poll_post;
    struct lmq_post assignment_post;
    struct lmq_task stall_timer;
    int quiet_ticks LMQ_GUARDED;

    struct lmq_task commit_timer;
    bool commit_due LMQ_GUARDED;
    bool handed_is_committed; /* the host has itself said how far it got in its latest poll */
    size_t pending_commits LMQ_GUARDED;
    /* `code` is 0 in these two if there is none. */
    struct libmq_error commit_failure LMQ_GUARDED; /* of libmq_commit_async(), not yet returned */
    struct libmq_error auto_commit_failure LMQ_GUARDED; /* only the latest matters */

    struct lmq_txn_input *input LMQ_GUARDED; /* in its latest transaction, or NULL */
    enum lmq_outcome_due outcome_due LMQ_GUARDED;
    bool has_lost_input LMQ_GUARDED; /* another may be given messages that its host has had */
    bool has_polled LMQ_GUARDED;     /* since its last transaction was stored */
};

struct lmq_txn_input {
    struct lmq_txn_offsets_listener listener;
    struct lmq_txn_offsets *offsets;
    struct lmq_groups *groups;
    struct libmq_consumer *consumer LMQ_GUARDED;
    bool is_chosen; /* else the consumer's positions are taken at the end */
    bool is_by_proxy;
    bool is_over LMQ_GUARDED;
};

static inline struct lmq_runtime *lmq_consumer_runtime(const struct libmq_consumer *consumer)
{
    return lmq_store_runtime(consumer->handle.store);
}

/* Whether a full memory topic may evict some records that the consumer has not passed. */
static inline bool lmq_consumer_allows_eviction(const struct libmq_consumer *consumer)
{
    return consumer->options.may_miss || consumer->options.binding_count > 0;
}

static inline bool lmq_subscription_is_shared(const struct lmq_subscription *subscription)
{
    return subscription->group_topic && !subscription->assigned;
}

/* ---- wake.c ---- */

/* Starts the stall timer, if the consumer has a stall timeout and owes a poll. */
LMQ_LOCKED void lmq_consumer_watch_for_stall(struct libmq_consumer *consumer);

/* Says that a poll has work. This wakes a waiting poll, posts an event, and starts the stall
 * timer. */
LMQ_LOCKED void lmq_consumer_wake(struct libmq_consumer *consumer);

/* Schedules an automatic commit, if the consumer makes those. */
LMQ_LOCKED void lmq_consumer_plan_commit(struct libmq_consumer *consumer);

/* Keeps alive what the next messages will point into. Takes over the reference to `block`. */
LMQ_LOCKED void lmq_consumer_keep_alive(struct libmq_consumer *consumer, struct lmq_topic *topic,
                                        struct lmq_block *block);

/* ---- pattern.c ---- */

bool lmq_consumer_matches(const struct libmq_consumer *consumer, const struct lmq_topic *topic);

/* This is the `awaits_topic` callback of the consumer's handle. */
LMQ_LOCKED bool lmq_consumer_awaits_topic(const struct lmq_handle *handle,
                                          const struct lmq_topic *topic, bool groups_only);

/* ---- removals.c ---- */

/* Returns the group's state for a partition, or NULL unless the subscription shares one. */
LMQ_LOCKED struct lmq_group_partition *
lmq_subscription_shared_partition(const struct lmq_subscription *subscription, int32_t partition);

/* Returns NULL if there is no memory. The result lasts until the next call for this subscription,
 * and not past a release of the lock. */
LMQ_LOCKED struct lmq_removals *lmq_subscription_removals(struct lmq_subscription *subscription,
                                                          int32_t partition);

/* Returns where a new reader starts in a memory log: at any kept blocks, or else at its start. */
LMQ_LOCKED int64_t lmq_subscription_start_earliest(struct lmq_subscription *subscription,
                                                   int32_t partition);

/* Counts as missed whatever the log has removed, from the reader's `offset` on, that nobody checked
 * for it. */
LMQ_LOCKED void lmq_removals_catch_up(struct lmq_removals *removals, const struct lmq_log *log,
                                      int64_t offset);

/* Extends one of the reader's ranges over `added`, and forgets what lies before its `offset`. */
void lmq_removals_extend(struct lmq_range *range, int64_t offset, struct lmq_range added);

/* What a cursor before a memory log's start meets next. */
enum lmq_next {
    LMQ_NEXT_KEPT,   /* a kept block */
    LMQ_NEXT_MISSED, /* the offsets in `*missed` */
    LMQ_NEXT_START   /* nothing that it wants */
};
LMQ_LOCKED enum lmq_next lmq_cursor_look_ahead(const struct lmq_cursor *cursor,
                                               struct lmq_range *missed);

/* ---- cursor.c ---- */

/* Makes the cursors match the partitions that the consumer holds. `start` applies to new ones. */
LMQ_LOCKED bool lmq_subscription_update(struct lmq_subscription *subscription,
                                        enum lmq_start start);
LMQ_LOCKED bool lmq_subscription_make_room(struct lmq_subscription *subscription);
LMQ_LOCKED bool lmq_cursor_add(struct lmq_subscription *subscription, int32_t partition,
                               enum lmq_start start);
LMQ_LOCKED void lmq_cursor_drop(struct lmq_subscription *subscription, int32_t partition);

/* Returns the first offset of a memory topic's partition that the subscription has not passed, or
 * INT64_MAX if it does not read there. */
LMQ_LOCKED int64_t lmq_subscription_hold(const struct lmq_subscription *subscription,
                                         int32_t partition);

/* A walk iterates over the consumer's cursors. It starts zeroed. */
struct lmq_walk {
    size_t topic;
    int32_t partition;
};
LMQ_LOCKED struct lmq_cursor *lmq_cursor_next(const struct libmq_consumer *consumer,
                                              struct lmq_walk *walk);

/* Brings the current cursor's offset up to its run's. */
void lmq_consumer_note_offset(struct libmq_consumer *consumer);

/* Whether a commit of `offset` covers just the messages that the cursor has delivered. */
static inline bool lmq_cursor_rests_at(const struct lmq_cursor *cursor, int64_t offset)
{
    return offset >= cursor->delivered && offset <= cursor->offset;
}

/* Ends the current run, if any. Messages already handed out stay valid. */
LMQ_LOCKED void lmq_consumer_end_run(struct libmq_consumer *consumer);

/* These return the group's state for the cursor's partition, or NULL without a group. The owned
 * partition is also NULL unless the cursor owns it. */
LMQ_LOCKED struct lmq_group_partition *lmq_cursor_partition(const struct lmq_cursor *cursor);
LMQ_LOCKED struct lmq_group_partition *lmq_cursor_owned_partition(const struct lmq_cursor *cursor);

/* A claim keeps the partition from passing to another member. Relaxing lets it pass, unless the
 * cursor has moved since the last commit. */
LMQ_LOCKED void lmq_cursor_claim(struct lmq_cursor *cursor);
LMQ_LOCKED void lmq_cursor_yield(const struct lmq_cursor *cursor);

/* Puts the cursor last in line to be read. */
LMQ_LOCKED void lmq_cursor_requeue(struct lmq_cursor *cursor);

/* Puts a cursor that is not the current one at `offset`. On a memory topic that counts as a commit.
 */
LMQ_LOCKED void lmq_cursor_move(struct lmq_cursor *cursor, int64_t offset);

/* Lets a memory topic's partitions drop what all its subscriptions have passed. */
LMQ_LOCKED void lmq_topic_reclaim(struct lmq_topic *topic);

/* Relaxes every cursor, so that partitions with nothing uncommitted can pass to other members. */
LMQ_LOCKED void lmq_consumer_yield(struct libmq_consumer *consumer);

/* ---- evict.c ---- */

/* Has a memory topic consult its subscriptions from now on, when it is full or drops records. */
LMQ_LOCKED void lmq_topic_enable_eviction(struct lmq_topic *topic);

/* ---- subscription.c ---- */

int lmq_subscription_find(const struct libmq_consumer *consumer, const char *topic,
                          struct lmq_subscription **subscription, struct libmq_error *err);

/* Returns NULL if there is no memory. */
LMQ_LOCKED struct lmq_subscription *lmq_subscription_new(struct libmq_consumer *consumer,
                                                         struct lmq_topic *topic, bool assigned);
/* Returns the subscription to this topic, or NULL. It drops one to a deleted topic of the same
 * name. */
LMQ_LOCKED struct lmq_subscription *lmq_subscription_current(const struct libmq_consumer *consumer,
                                                             const struct lmq_topic *topic);
LMQ_LOCKED void lmq_subscription_drop(struct lmq_subscription *subscription);

/* These subscribe to one topic or to each, if the pattern matches it and it is new. */
LMQ_LOCKED bool lmq_consumer_match_topic(struct libmq_consumer *consumer, struct lmq_topic *topic,
                                         enum lmq_start start);
LMQ_LOCKED bool lmq_consumer_match(struct libmq_consumer *consumer, enum lmq_start start);

/* Subscribes to the new memory topics that the pattern matches, from another thread. The consumer
 * must be in no call or callback. Its next call adds the cursors. */
LMQ_LOCKED void lmq_consumer_match_in_memory(struct libmq_consumer *consumer);

/* Frees what memory topics have kept for a consumer that will no longer subscribe to them. */
LMQ_LOCKED void lmq_topics_reclaim(const struct libmq_store *store);

LMQ_LOCKED void lmq_consumer_drop_pattern(struct libmq_consumer *consumer);

/* ---- call.c ---- */

/* Has the next refresh look at the topic, or at every topic if it is NULL. */
LMQ_LOCKED void lmq_consumer_note_change(struct libmq_consumer *consumer, struct lmq_topic *topic);

/* Does what the end of a transaction asks of the consumer. */
LMQ_LOCKED void lmq_consumer_follow_outcome(struct libmq_consumer *consumer);

/* Follows the outcome of any transaction, and brings the cursors up to date with the group and the
 * topics. */
LMQ_LOCKED int lmq_consumer_refresh(struct libmq_consumer *consumer, struct libmq_error *err);

/* Looks for new records and topics, if the store is read-only. */
LMQ_MAY_UNLOCK int lmq_consumer_follow(struct libmq_consumer *consumer, struct libmq_error *err);

/* These enter the store, and bring the cursors up to date. Entering alone fails inside a
 * callback. */
LMQ_ACQUIRES_IF_OK int lmq_consumer_enter(struct libmq_consumer *consumer, struct libmq_error *err);
LMQ_ACQUIRES_IF_OK int lmq_consumer_enter_alone(struct libmq_consumer *consumer,
                                                struct libmq_error *err);

int lmq_consumer_check_not_in_callback(const struct libmq_consumer *consumer,
                                       struct libmq_error *err);

/* ---- commit.c ---- */

/* Adds the offsets to the plan, or for NULL the positions that have moved. The caller frees the
 * plan even after a failure. */
LMQ_MAY_UNLOCK int lmq_plan_make(struct libmq_consumer *consumer,
                                 const struct libmq_offset *offsets, size_t count,
                                 struct lmq_plan *plan, struct libmq_error *err);
/* Returns NULL if the consumer no longer holds the commit's partition. */
struct lmq_cursor *lmq_commit_cursor(const struct libmq_consumer *consumer,
                                     const struct lmq_new_commit *commit);

/* Commits the messages that the host has finished with, and does not wait. With `leaving_only`, it
 * commits only on partitions that are being revoked. */
LMQ_LOCKED int lmq_consumer_auto_commit(struct libmq_consumer *consumer, bool leaving_only,
                                        struct libmq_error *err);

/* ---- rebalance.c: these step out of the store for callbacks ---- */

/* Runs the group's assignor callback, if that is due. */
LMQ_MAY_UNLOCK int lmq_consumer_assign(struct libmq_consumer *consumer, struct libmq_error *err);

/* A poll calls this to rejoin the group, give up revoked partitions, and tell the host. If a
 * callback stalls, it returns early with the consumer expired. */
LMQ_MAY_UNLOCK int lmq_consumer_rebalance(struct libmq_consumer *consumer, struct libmq_error *err);

/* Gives up the cursors that are marked as leaving, and tells the host. */
LMQ_MAY_UNLOCK int lmq_consumer_revoke(struct libmq_consumer *consumer, struct libmq_error *err);

/* A member that has stalled expires, and is out of its group until it rejoins. */
LMQ_LOCKED void lmq_consumer_expire(struct libmq_consumer *consumer);
LMQ_LOCKED void lmq_consumer_rejoin(struct libmq_consumer *consumer);

#endif
