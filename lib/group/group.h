/* Consumer groups decide who reads which partition, and keep the committed offsets.
 *
 * A group topic is a group's state for one topic, and a group partition is its state for one
 * partition. The assignor gives each partition a target subscriber. The partition's owner reads on
 * until it has nothing uncommitted there, or releases the partition. The target becomes the owner
 * once the old owner's commits are durable. */
#ifndef LMQ_GROUP_GROUP_H
#define LMQ_GROUP_GROUP_H

#include "format/commit.h"
#include "txn/txn.h"

struct lmq_groups;      /* all of a store's */
struct lmq_group;       /* it lasts while it has a member or a commit */
struct lmq_group_topic; /* it lasts while it has a user or a commit */
struct lmq_group_partition;

/* ---- All groups ---- */

/* Returns NULL if there is no memory. The groups must be cleared before they are freed. */
struct lmq_groups *lmq_groups_new(const struct lmq_catalogue *catalogue,
                                  const struct lmq_journal *journal);
void lmq_groups_free(struct lmq_groups *groups);

/* Drops every commit from memory. */
LMQ_LOCKED void lmq_groups_clear(struct lmq_groups *groups);

const struct lmq_table *lmq_groups_by_name(const struct lmq_groups *groups);
int lmq_group_name_check(const char *name, struct libmq_error *err);

/* Returns LIBMQ_ENOGROUP if the group has neither members nor commits. */
int lmq_group_find(const struct lmq_groups *groups, const char *name, struct lmq_group **group,
                   struct libmq_error *err);

/* The store calls these when a topic has new partitions to assign, and when it is deleted. */
LMQ_LOCKED void lmq_groups_grow_topic(struct lmq_groups *groups, const struct lmq_id *topic,
                                      int32_t partitions);
LMQ_LOCKED void lmq_groups_forget_topic(struct lmq_groups *groups, const struct lmq_id *topic);

/* Returns the lowest commit on a partition among the groups that read its topic. A group with no
 * commit there counts as 0. With no such group, the result is INT64_MAX. */
LMQ_LOCKED int64_t lmq_groups_least_commit(const struct lmq_groups *groups,
                                           const struct lmq_id *topic, int32_t partition);

/* Writes an enrolment for each group that reads the topic and has nothing in the journal for it.
 * That keeps the topic's records for the group after a restart. This does not wait for the
 * write. */
LMQ_LOCKED void lmq_groups_enrol(struct lmq_groups *groups, const struct lmq_topic *topic);

/* Whether a record of the journal is a commit of a deleted topic or group. */
bool lmq_groups_is_obsolete(const struct lmq_groups *groups, const struct libmq_message *message);

/* ---- Opening a store, in this order ---- */

/* Applies a record of the journal, and returns a code with no message. */
LMQ_LOCKED int lmq_groups_replay(struct lmq_groups *groups, const struct libmq_message *message);
LMQ_LOCKED void lmq_groups_end_replay(struct lmq_groups *groups);

/* Drops the commits of deleted topics. The other commits tell each log how far it was synced. */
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

/* Returns the group topics, keyed by the text of their topics' ids. */
const struct lmq_table *lmq_group_topics(const struct lmq_group *group);
/* Returns NULL if the group is NULL, or has no state for the topic. */
struct lmq_group_topic *lmq_group_find_topic(const struct lmq_group *group,
                                             const struct lmq_topic *topic);

/* Whether a callback or the host has yet to place the partitions for this generation. */
LMQ_LOCKED bool lmq_group_is_unplaced(const struct lmq_group *group);

/* Whether a member must run the assignor callback. The member that runs it clears this
 * meanwhile. */
LMQ_LOCKED bool lmq_group_awaits_callback(const struct lmq_group *group);
LMQ_LOCKED void lmq_group_set_awaits_callback(struct lmq_group *group, bool awaits);

/* These do the work of libmq_group_describe() and libmq_group_assign(). */
LMQ_LOCKED int lmq_group_state(const struct lmq_group *group, struct libmq_group_state **state,
                               struct libmq_error *err);
LMQ_LOCKED int lmq_group_place(struct lmq_group *group, uint64_t generation,
                               const struct libmq_placement *placements, struct libmq_error *err);

/* ---- Members ----
 *
 * A consumer embeds these two structs. It sets only the first group of fields in each. */

struct lmq_subscriber;

struct lmq_member {
    char name[LIBMQ_MAX_MEMBER_NAME + 1];
    /* The member has gained or lost a partition, or is asked for one. Called with the lock, which
     * it must not release. `subscriber` says of which topic, and is NULL if it could be any. */
    void (*changed)(struct lmq_member *member, struct lmq_subscriber *subscriber);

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

/* ---- A group's state for one topic ---- */

/* A member opens a group topic while it reads the topic. With `subscribes` it takes part in the
 * assignment, and otherwise it has chosen its partitions. Returns NULL if there is no memory. */
LMQ_LOCKED struct lmq_group_topic *
lmq_group_topic_open(struct lmq_group *group, const struct lmq_topic *topic, bool subscribes);
LMQ_LOCKED void lmq_group_topic_close(struct lmq_group_topic *group_topic, bool subscribes);

/* A subscriber is given partitions between these two calls. A stalled subscriber leaves until it
 * polls again. */
LMQ_LOCKED void lmq_group_topic_join(struct lmq_group_topic *group_topic,
                                     struct lmq_subscriber *subscriber);
LMQ_LOCKED void lmq_group_topic_leave(struct lmq_group_topic *group_topic,
                                      struct lmq_subscriber *subscriber);

/* Makes state for this many partitions. Returns false if there is no memory. */
LMQ_LOCKED bool lmq_group_topic_reserve(struct lmq_group_topic *group_topic, int32_t partitions);

/* Sets where subscribers start in a partition with no commit, unless that is already set. A start
 * at the end is stored with the group's first commit. */
LMQ_LOCKED void lmq_group_topic_offer_start(struct lmq_group_topic *group_topic, int32_t partition,
                                            int64_t offset, bool is_end);

/* Runs the assignor if the topic has new partitions. */
LMQ_LOCKED void lmq_group_topic_assign_new_partitions(struct lmq_group_topic *group_topic);

/* On a memory topic, polling counts as committing. */
LMQ_LOCKED void lmq_group_topic_note_polled(struct lmq_group_topic *group_topic, int32_t partition,
                                            int64_t offset);

const struct lmq_id *lmq_group_topic_id(const struct lmq_group_topic *group_topic);
LMQ_LOCKED int32_t lmq_group_topic_partition_count(const struct lmq_group_topic *group_topic);
LMQ_LOCKED struct lmq_group_partition *
lmq_group_topic_partition(const struct lmq_group_topic *group_topic, int32_t partition);
LMQ_LOCKED bool lmq_group_topic_has_commit(const struct lmq_group_topic *group_topic);
LMQ_LOCKED bool lmq_group_topic_has_subscriber(const struct lmq_group_topic *group_topic);
LMQ_LOCKED bool lmq_group_topic_has_several_subscribers(const struct lmq_group_topic *group_topic);

/* Whether the topic is in memory. Its commits are then never stored. */
LMQ_LOCKED bool lmq_group_topic_is_transient(const struct lmq_group_topic *group_topic);

/* ---- A group's state for one partition ---- */

/* The offsets may be LIBMQ_OFFSET_NONE, and the metadata may be NULL. */
LMQ_LOCKED int64_t lmq_group_partition_committed(const struct lmq_group_partition *part);
LMQ_LOCKED int64_t lmq_group_partition_initial(const struct lmq_group_partition *part);
LMQ_LOCKED const char *lmq_group_partition_metadata(const struct lmq_group_partition *part);

/* A partition is committing while any commit is on its way to disk. It is in a transaction if one
 * of those commits is a transaction's. */
LMQ_LOCKED bool lmq_group_partition_is_committing(const struct lmq_group_partition *part);
LMQ_LOCKED bool lmq_group_partition_is_in_transaction(const struct lmq_group_partition *part);

/* Returns the metadata of the latest pending commit if that is of this offset, or else NULL. */
LMQ_LOCKED const char *lmq_group_partition_pending_metadata(const struct lmq_group_partition *part,
                                                            int64_t offset);

/* On a memory topic, the subscribers share this, so that it passes from owner to owner. */
LMQ_LOCKED struct lmq_removals *lmq_group_partition_removals(struct lmq_group_partition *part);

/* The owner and the target may be NULL. The epoch rises with each new owner, so that a subscriber
 * can tell that it lost the partition and got it back. */
LMQ_LOCKED const struct lmq_subscriber *
lmq_group_partition_owner(const struct lmq_group_partition *part);
LMQ_LOCKED const struct lmq_subscriber *
lmq_group_partition_target(const struct lmq_group_partition *part);
LMQ_LOCKED uint32_t lmq_group_partition_owner_epoch(const struct lmq_group_partition *part);

/* Only the owner calls these. It keeps the partition when it reads past the commit, and yields it
 * when it has nothing uncommitted. Once its host was told of the partition, only a release passes
 * it on, since the host must hear of the revocation first. */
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

/* A plan lists commits that are made together. It starts zeroed, and the caller only reads it. Each
 * commit keeps its group topic alive. */
struct lmq_plan {
    struct lmq_new_commit *commits;
    size_t count;
    size_t capacity;
};

/* Free a plan even after a failure. It is then empty, and may be used again. */
LMQ_LOCKED void lmq_plan_free(struct lmq_plan *plan);

/* Adds a commit for a member. */
LMQ_LOCKED int lmq_plan_add(struct lmq_plan *plan, struct lmq_group_topic *group_topic,
                            const struct lmq_log *log, int64_t offset, const char *metadata,
                            struct libmq_error *err);
/* Adds a commit for a group that is given by name. */
LMQ_LOCKED int lmq_plan_add_for(struct lmq_plan *plan, struct lmq_groups *groups, const char *group,
                                const struct lmq_log *log, int64_t offset, const char *metadata,
                                struct libmq_error *err);
/* Checks a caller's offsets, and adds them for a group that is given by name. */
LMQ_LOCKED int lmq_plan_by_proxy(struct lmq_plan *plan, struct lmq_groups *groups,
                                 const char *group, const struct libmq_offset *offsets,
                                 size_t count, struct libmq_error *err);
/* The same, but an offset of LIBMQ_OFFSET_NONE deletes the commit. Not for a transaction. */
LMQ_LOCKED int lmq_plan_with_deletions(struct lmq_plan *plan, struct lmq_groups *groups,
                                       const char *group, const struct libmq_offset *offsets,
                                       size_t count, struct libmq_error *err);

/* Accepts an offset from 0 to the high watermark. */
LMQ_LOCKED int lmq_check_commit(const struct lmq_log *log, const struct libmq_offset *chosen,
                                struct libmq_error *err);

/* Refuses the plan if a transaction is about to commit an offset of one of its partitions. */
LMQ_LOCKED int lmq_plan_check_no_transaction(const struct lmq_plan *plan, struct libmq_error *err);

/* Stores a plan atomically, and waits for that. Each commit then takes effect in its partition. */
LMQ_MAY_UNLOCK int lmq_plan_commit(struct lmq_plan *plan, struct lmq_groups *groups,
                                   struct libmq_error *err);

/* A commit call stores a plan without waiting. The caller embeds it, and sets only `plan` and
 * `done`. */
struct lmq_commit_call {
    struct lmq_plan plan; /* it is freed before `done` */
    /* Called with the lock, which it must not release. It may be called before
     * lmq_commit_call_start() returns. `failure` is NULL on success. */
    void (*done)(struct lmq_commit_call *call, const struct libmq_error *failure);
    struct lmq_groups *groups;
    struct lmq_journal_write write;
};

LMQ_LOCKED void lmq_commit_call_start(struct lmq_commit_call *call, struct lmq_groups *groups);

/* ---- Offsets in a transaction ----
 *
 * These offsets count as pending commits from when the transaction is stored until it is decided.
 * So no new owner starts from an older commit. */

struct lmq_txn_offsets;

/* Both are called with the lock, and must not release it. */
struct lmq_txn_offsets_listener {
    void (*finished)(struct lmq_txn_offsets_listener *listener, bool committed);
    void (*destroyed)(struct lmq_txn_offsets_listener *listener);
};

/* The offsets last as long as the transaction. Returns NULL if there is no memory. */
struct lmq_txn_offsets *lmq_txn_offsets_new(struct lmq_groups *groups,
                                            struct lmq_transaction *transaction,
                                            struct lmq_txn_offsets_listener *listener);
const struct lmq_plan *lmq_txn_offsets_plan(const struct lmq_txn_offsets *offsets);

/* Makes room for `count` commits in all, so that lmq_txn_offsets_put() can't fail. */
int lmq_txn_offsets_reserve(struct lmq_txn_offsets *offsets, size_t count, struct libmq_error *err);
/* Moves a commit in from a plan. It replaces the commit with this number, or else is added last. */
LMQ_LOCKED void lmq_txn_offsets_put(struct lmq_txn_offsets *offsets, size_t number,
                                    struct lmq_plan *from, size_t index);

/* Syncs the records before each offset, so that a power cut can't keep output and lose its
 * input. */
LMQ_MAY_UNLOCK int lmq_txn_offsets_sync_input(struct lmq_txn_offsets *offsets,
                                              struct libmq_error *err);

/* Keeps the partitions from changing owners. It fails if another transaction holds one of them. */
LMQ_LOCKED int lmq_txn_offsets_hold(struct lmq_txn_offsets *offsets, struct libmq_error *err);

/* Discards offsets that have joined a transaction which was already aborted. */
LMQ_LOCKED void lmq_txn_offsets_abort(struct lmq_txn_offsets *offsets);

/* Adds a commit from the record of a prepared transaction. Returns a code with no message. */
LMQ_LOCKED int lmq_txn_offsets_restore(struct lmq_groups *groups,
                                       struct lmq_transaction *transaction,
                                       const struct libmq_message *message);

#endif
