/* Consumer groups: who reads which partition, and how far each has been committed.
 *
 * A group has a group topic for each topic that it reads, and a group topic has a partition for
 * each partition. The assignor gives each partition a target. The partition passes from its owner
 * to the target as soon as the owner has nothing of it uncommitted, or lets it go. The owner reads
 * on until then. The target gets it only once the owner's commits are durable. */
#ifndef LMQ_GROUP_GROUP_H
#define LMQ_GROUP_GROUP_H

#include "format/commit.h"
#include "txn/txn.h"

struct lmq_groups;      /* all of a store's */
struct lmq_group;       /* it lasts while it has a member or a commit */
struct lmq_group_topic; /* it lasts while it has a user or a commit */
struct lmq_group_partition;

/* ---- All groups ---- */

/* Returns NULL if there is no memory. Clear them before they are freed. */
struct lmq_groups *lmq_groups_new(const struct lmq_catalogue *catalogue,
                                  const struct lmq_journal *journal);
void lmq_groups_free(struct lmq_groups *groups);

/* Drops every commit from memory. */
LMQ_LOCKED void lmq_groups_clear(struct lmq_groups *groups);

const struct lmq_table *lmq_groups_by_name(const struct lmq_groups *groups);
int lmq_group_name_check(const char *name, struct libmq_error *err);

/* Returns LIBMQ_ENOGROUP if it has neither members nor commits. */
int lmq_group_find(const struct lmq_groups *groups, const char *name, struct lmq_group **group,
                   struct libmq_error *err);

/* Gives a topic's subscribers its new partitions; and drops the commits of a deleted one. */
LMQ_LOCKED void lmq_groups_grow_topic(struct lmq_groups *groups, const struct lmq_id *topic,
                                      int32_t partitions);
LMQ_LOCKED void lmq_groups_forget_topic(struct lmq_groups *groups, const struct lmq_id *topic);

/* The earliest commit on a partition among the groups that read its topic; 0 if one has none there,
 * and INT64_MAX if there is no such group. */
LMQ_LOCKED int64_t lmq_groups_least_commit(const struct lmq_groups *groups,
                                           const struct lmq_id *topic, int32_t partition);

/* Stores, without waiting, that each group which reads the topic does so, unless the journal shows
 * that already. */
LMQ_LOCKED void lmq_groups_enrol(struct lmq_groups *groups, const struct lmq_topic *topic);

/* Whether a record of the journal is a commit that has left the groups, as with its topic. */
bool lmq_groups_is_obsolete(const struct lmq_groups *groups, const struct libmq_message *message);

/* ---- Opening a store, in this order ---- */

/* The first applies a record of the journal, and returns a code with no message. */
LMQ_LOCKED int lmq_groups_replay(struct lmq_groups *groups, const struct libmq_message *message);
LMQ_LOCKED void lmq_groups_end_replay(struct lmq_groups *groups);

/* Drops commits on topics that are gone, and tells each log how far the others show it to be
 * synced. */
LMQ_LOCKED void lmq_groups_expect_synced(struct lmq_groups *groups);

/* Moves back, durably, each commit that a lost tail has left past the end of its log. */
LMQ_MAY_UNLOCK int lmq_groups_rewind(struct lmq_groups *groups, struct libmq_error *err);

/* ---- One group ---- */

const char *lmq_group_name(const struct lmq_group *group);
LMQ_LOCKED uint32_t lmq_group_members(const struct lmq_group *group);
LMQ_LOCKED enum libmq_assignor lmq_group_assignor(const struct lmq_group *group);
LMQ_LOCKED uint64_t lmq_group_generation(const struct lmq_group *group);
LMQ_LOCKED int64_t lmq_group_rebalances(const struct lmq_group *group);
LMQ_LOCKED int64_t lmq_group_commits(const struct lmq_group *group);
LMQ_LOCKED bool lmq_group_has_commit(const struct lmq_group *group);

/* Its topics, by the text of their topics' ids; and one of them. The second accepts a NULL group,
 * and gives NULL if there is none. */
const struct lmq_table *lmq_group_topics(const struct lmq_group *group);
struct lmq_group_topic *lmq_group_find_topic(const struct lmq_group *group,
                                             const struct lmq_topic *topic);

/* Whether a callback or the host has yet to place the partitions for this generation. */
LMQ_LOCKED bool lmq_group_is_unplaced(const struct lmq_group *group);

/* Whether a member is to run the assignor callback. The one that does so clears that meanwhile. */
LMQ_LOCKED bool lmq_group_awaits_callback(const struct lmq_group *group);
LMQ_LOCKED void lmq_group_set_awaits_callback(struct lmq_group *group, bool awaits);

/* libmq_group_describe() and libmq_group_assign(), inside a call. */
LMQ_LOCKED int lmq_group_state(const struct lmq_group *group, struct libmq_group_state **state,
                               struct libmq_error *err);
LMQ_LOCKED int lmq_group_place(struct lmq_group *group, uint64_t generation,
                               const struct libmq_placement *placements, struct libmq_error *err);

/* ---- Members ----
 *
 * A consumer embeds these two structs. It sets only the first group of fields in each. */

struct lmq_member {
    char name[LIBMQ_MAX_MEMBER_NAME + 1];
    /* Called with the lock when it has gained or lost a partition, or is asked for one. */
    void (*changed)(struct lmq_member *member);

    struct lmq_link link;
    struct lmq_group *group;
    uint64_t id;
    int64_t load; /* partitions that it is the target of */
};

/* A member's subscription to one topic. */
struct lmq_subscriber {
    struct lmq_member *member;

    struct lmq_link link;
    int32_t load;
    int32_t surplus; /* while balancing: partitions to give up, or if negative to take */
};

/* Makes the group if need be. The first member chooses the assignor, and a later one that wants
 * another gets LIBMQ_EINVAL. */
LMQ_LOCKED int lmq_group_join(struct lmq_groups *groups, const char *name,
                              struct lmq_member *member, enum libmq_assignor assignor,
                              struct libmq_error *err);
LMQ_LOCKED void lmq_group_leave(struct lmq_member *member);

/* ---- A group's share of one topic ---- */

/* For a member that starts to read the topic, and that stops. One that `subscribes` takes part in
 * the assignment, and any other has chosen its partitions. The first gives NULL if there is no
 * memory. */
LMQ_LOCKED struct lmq_group_topic *
lmq_group_topic_open(struct lmq_group *group, const struct lmq_topic *topic, bool subscribes);
LMQ_LOCKED void lmq_group_topic_close(struct lmq_group_topic *group_topic, bool subscribes);

/* Such a subscriber is given partitions from the first call until the second. It leaves while it
 * stalls.
 */
LMQ_LOCKED void lmq_group_topic_join(struct lmq_group_topic *group_topic,
                                     struct lmq_subscriber *subscriber);
LMQ_LOCKED void lmq_group_topic_leave(struct lmq_group_topic *group_topic,
                                      struct lmq_subscriber *subscriber);

/* Makes sure of a partition for each partition. False if there is no memory. */
LMQ_LOCKED bool lmq_group_topic_reserve(struct lmq_group_topic *group_topic, int32_t partitions);

/* Says where subscribers start in a partition with no commit, unless that is known. An end is
 * stored with the group's first commit. */
LMQ_LOCKED void lmq_group_topic_offer_start(struct lmq_group_topic *group_topic, int32_t partition,
                                            int64_t offset, bool is_end);

/* Has the assignor give out any partitions that are new. */
LMQ_LOCKED void lmq_group_topic_assign_new_partitions(struct lmq_group_topic *group_topic);

/* For a memory topic, on which polling counts as committing. */
LMQ_LOCKED void lmq_group_topic_note_polled(struct lmq_group_topic *group_topic, int32_t partition,
                                            int64_t offset);

const struct lmq_id *lmq_group_topic_id(const struct lmq_group_topic *group_topic);
LMQ_LOCKED int32_t lmq_group_topic_partition_count(const struct lmq_group_topic *group_topic);
LMQ_LOCKED struct lmq_group_partition *
lmq_group_topic_partition(const struct lmq_group_topic *group_topic, int32_t partition);
LMQ_LOCKED bool lmq_group_topic_has_commit(const struct lmq_group_topic *group_topic);
LMQ_LOCKED bool lmq_group_topic_has_subscriber(const struct lmq_group_topic *group_topic);
LMQ_LOCKED bool lmq_group_topic_has_several_subscribers(const struct lmq_group_topic *group_topic);

/* Whether its topic is in memory, and so its commits too. */
LMQ_LOCKED bool lmq_group_topic_is_transient(const struct lmq_group_topic *group_topic);

/* ---- A group's partition at one partition ---- */

/* The first two may be LIBMQ_OFFSET_NONE, and the third NULL. */
LMQ_LOCKED int64_t lmq_group_partition_committed(const struct lmq_group_partition *part);
LMQ_LOCKED int64_t lmq_group_partition_initial(const struct lmq_group_partition *part);
LMQ_LOCKED const char *lmq_group_partition_metadata(const struct lmq_group_partition *part);

/* Whether any commit is on its way to disk; and whether one of those is a transaction's. */
LMQ_LOCKED bool lmq_group_partition_is_committing(const struct lmq_group_partition *part);
LMQ_LOCKED bool lmq_group_partition_is_in_transaction(const struct lmq_group_partition *part);

/* The metadata of the latest commit on its way, if that is of this offset; or NULL. */
LMQ_LOCKED const char *lmq_group_partition_pending_metadata(const struct lmq_group_partition *part,
                                                            int64_t offset);

/* Either may be NULL. The owner_epoch counts owners, so that one who lost and regained it can tell.
 */
LMQ_LOCKED const struct lmq_subscriber *
lmq_group_partition_owner(const struct lmq_group_partition *part);
LMQ_LOCKED const struct lmq_subscriber *
lmq_group_partition_target(const struct lmq_group_partition *part);
LMQ_LOCKED uint32_t lmq_group_partition_owner_epoch(const struct lmq_group_partition *part);

/* The owner says: that it has moved on from the commit; that it has nothing uncommitted; that its
 * host knows of the partition, and must be told before it goes; and that it lets the partition go.
 */
LMQ_LOCKED void lmq_group_partition_keep(struct lmq_group_partition *part);
LMQ_LOCKED void lmq_group_partition_yield(struct lmq_group_partition *part);
LMQ_LOCKED void lmq_group_partition_note_told(struct lmq_group_partition *part);
LMQ_LOCKED void lmq_group_partition_release(struct lmq_group_partition *part);

/* ---- Commits ---- */

struct lmq_new_commit {
    struct lmq_group_topic *group_topic;
    int32_t partition;
    int64_t offset; /* LIBMQ_OFFSET_NONE deletes the commit */
    bool is_synced; /* the records before it were synced */
    char *metadata; /* or NULL */
};

/* Commits that are to be made together. It starts zeroed, and the caller only reads it. Each commit
 * keeps its group topic. */
struct lmq_plan {
    struct lmq_new_commit *commits;
    size_t count;
    size_t capacity;
};

/* Free a plan even after a failure. It is then empty, and may be used again. */
LMQ_LOCKED void lmq_plan_free(struct lmq_plan *plan);

/* These add a commit: for a member; for any group; and several for any group, which it checks. */
LMQ_LOCKED int lmq_plan_add(struct lmq_plan *plan, struct lmq_group_topic *group_topic,
                            const struct lmq_log *log, int64_t offset, const char *metadata,
                            struct libmq_error *err);
LMQ_LOCKED int lmq_plan_add_for(struct lmq_plan *plan, struct lmq_groups *groups, const char *group,
                                const struct lmq_log *log, int64_t offset, const char *metadata,
                                struct libmq_error *err);
LMQ_LOCKED int lmq_plan_by_proxy(struct lmq_plan *plan, struct lmq_groups *groups,
                                 const char *group, const struct libmq_offset *offsets,
                                 size_t count, struct libmq_error *err);

/* Accepts an offset from 0 to the high watermark. */
LMQ_LOCKED int lmq_check_commit(const struct lmq_log *log, const struct libmq_offset *chosen,
                                struct libmq_error *err);

/* Refuses a plan that would come between a transaction and its offsets. */
LMQ_LOCKED int lmq_plan_check_no_transaction(const struct lmq_plan *plan, struct libmq_error *err);

/* Stores a plan atomically, and waits for that. Each commit then takes effect in its partition. */
LMQ_MAY_UNLOCK int lmq_plan_commit(struct lmq_plan *plan, struct lmq_groups *groups,
                                   struct libmq_error *err);

/* The same without waiting. The caller embeds this struct, and sets only `plan` and `done`. */
struct lmq_commit_call {
    struct lmq_plan plan; /* it is freed before `done` */
    /* Called with the lock, maybe before the call returns. `failure` is NULL on success. */
    void (*done)(struct lmq_commit_call *call, const struct libmq_error *failure);
    struct lmq_groups *groups;
    struct lmq_journal_write write;
};

LMQ_LOCKED void lmq_commit_call_start(struct lmq_commit_call *call, struct lmq_groups *groups);

/* ---- Offsets in a transaction ----
 *
 * From when the transaction is stored until it is decided, they hold their partitions as any commit
 * on its way does. So no new owner starts from an older commit. */

struct lmq_txn_offsets;

/* Both are called with the lock. */
struct lmq_txn_offsets_listener {
    void (*finished)(struct lmq_txn_offsets_listener *listener, bool committed);
    void (*destroyed)(struct lmq_txn_offsets_listener *listener);
};

/* They last as long as the transaction. Returns NULL if there is no memory. */
struct lmq_txn_offsets *lmq_txn_offsets_new(struct lmq_groups *groups,
                                            struct lmq_transaction *transaction,
                                            struct lmq_txn_offsets_listener *listener);
const struct lmq_plan *lmq_txn_offsets_plan(const struct lmq_txn_offsets *offsets);

/* Makes room for `count` commits in all, or says why not. The second then moves one in from a plan:
 * in place of the commit with this number, or after the last. */
int lmq_txn_offsets_reserve(struct lmq_txn_offsets *offsets, size_t count, struct libmq_error *err);
LMQ_LOCKED void lmq_txn_offsets_put(struct lmq_txn_offsets *offsets, size_t number,
                                    struct lmq_plan *from, size_t index);

/* Has the records before each offset synced. Output must not outlive the input that it was made of.
 */
LMQ_MAY_UNLOCK int lmq_txn_offsets_sync_input(struct lmq_txn_offsets *offsets,
                                              struct libmq_error *err);

/* Holds the partitions, unless another transaction does. */
LMQ_LOCKED int lmq_txn_offsets_hold(struct lmq_txn_offsets *offsets, struct libmq_error *err);

/* For offsets that join a transaction which is aborted already. */
LMQ_LOCKED void lmq_txn_offsets_abort(struct lmq_txn_offsets *offsets);

/* Adds a commit from the record of a prepared transaction. Returns a code with no message. */
LMQ_LOCKED int lmq_txn_offsets_restore(struct lmq_groups *groups,
                                       struct lmq_transaction *transaction,
                                       const struct libmq_message *message);

#endif
