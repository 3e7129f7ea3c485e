/* Removes records: by retention, by compaction, and to make room. It works in short background
 * tasks, so that it delays no append. A store with nothing to remove does not wake. */
#ifndef LMQ_CLEANER_CLEANER_H
#define LMQ_CLEANER_CLEANER_H

#include "commit/commit.h"

struct lmq_cleaner;

/* How long after a failure cleaning is tried again. */
#define LMQ_CLEANER_RETRY_MS 5000

/* What the cleaner needs of the store. Each is called with the lock. */
struct lmq_cleaner_listener {
    /* The offset that every group has committed in this log, or 0 if there is no group. */
    int64_t (*committed)(struct lmq_cleaner_listener *listener, const struct lmq_log *log);
    /* Whether a record of the journal belongs to nothing any more. */
    bool (*is_obsolete)(struct lmq_cleaner_listener *listener, const struct libmq_message *message);
    /* Records are being dated or judged by the store's clock, so its reading should be stored. */
    void (*clock_used)(struct lmq_cleaner_listener *listener);
};

/* It looks after every log that the committer makes. Returns NULL if there is no memory. */
struct lmq_cleaner *lmq_cleaner_new(struct lmq_committer *committer,
                                    const struct lmq_journal *journal,
                                    struct lmq_cleaner_listener *listener);
void lmq_cleaner_free(struct lmq_cleaner *cleaner);

/* Start and end its background tasks. */
LMQ_LOCKED void lmq_cleaner_start(struct lmq_cleaner *cleaner);
LMQ_MAY_UNLOCK void lmq_cleaner_stop(struct lmq_cleaner *cleaner);
LMQ_LOCKED bool lmq_cleaner_is_running(const struct lmq_cleaner *cleaner);

/* Has it look at the log, after this delay at the latest. */
LMQ_LOCKED void lmq_cleaner_call(struct lmq_log *log, int64_t delay_ms);

/* The same for a log in which a group has committed. It looks at once if space is short. */
LMQ_LOCKED void lmq_cleaner_note_commit(struct lmq_log *log);

/* Records before this are needed by no transaction and no hold. It may be INT64_MAX. */
LMQ_LOCKED int64_t lmq_log_cleanable_end(const struct lmq_log *log);

/* Whether any record may be needed by a queue or group that a damaged journal has lost. Until a
 * repair, records then go only by dropping the oldest. The second describes that. */
LMQ_LOCKED bool lmq_log_has_unknown_holds(const struct lmq_log *log);
int lmq_log_fail_unknown_holds(const struct lmq_log *log, struct libmq_error *err);

/* ---- Cleaning on the caller's thread ---- */

/* libmq_trim() and libmq_clean() for one log on disk. */
LMQ_MAY_UNLOCK int lmq_log_trim(struct lmq_log *log, int64_t offset, struct libmq_error *err);
LMQ_MAY_UNLOCK int lmq_log_clean(struct lmq_log *log, struct libmq_error *err);

/* For a closing store: does what the cleaner would do next. */
LMQ_MAY_UNLOCK void lmq_log_clean_at_close(struct lmq_log *log);

/* For a repair: counts the records that it gave up as removed. */
LMQ_MAY_UNLOCK int lmq_log_count_lost_records(struct lmq_log *log, struct libmq_error *err);

/* For whoever has just written to the journal: compacts it, if the cleaner is far behind. */
LMQ_MAY_UNLOCK void lmq_journal_keep_up(const struct lmq_journal *journal);

/* Compacts it, after a write was refused for want of room. Returns whether anything has changed, so
 * that another try may succeed. */
LMQ_MAY_UNLOCK bool lmq_journal_make_room(const struct lmq_journal *journal);

/* Does that until the cap has room for this many bytes, or returns LIBMQ_EFULL. */
LMQ_MAY_UNLOCK int lmq_journal_await_room(const struct lmq_journal *journal, int64_t bytes,
                                          struct libmq_error *err);

#endif
